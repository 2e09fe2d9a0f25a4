import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.needs import need

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    """For one module only: Playwright keeps an event loop running, and `asyncio.run` cannot start beside it."""
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need(found, "Chromium"), args=FLAGS)


@pytest.fixture
def visit(browser):
    """Opens a page. A script's error, a breach of the policy, or a request to another host fails the test."""
    contexts, faults = [], []

    def open_page(server, view="", **options):
        contexts.append(browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda sent: sent.url.removeprefix("blob:").startswith(server.url) or faults.append(sent))
        page.goto(f"{server.url}/#{view}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults
