import json
import os
import re
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.deployment import Deployment
from tests.waiting import wait_until

MARKUP = "<img src=x onerror=\"document.title='run'\">"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


def write(page, code):
    expect(page.locator("#run")).to_be_enabled()
    page.get_by_role("textbox", name="Code").focus()
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(code)


def run(page, code, verdict):
    write(page, code)
    page.keyboard.press("Control+Enter")
    expect(page.locator("#verdict")).to_contain_text(verdict)


def test_a_run_by_keyboard_shows_its_output_verdict_and_use_of_its_limits(visit, server):
    page = visit(server)
    page.get_by_label("Standard input").fill("5")
    page.get_by_label("Memory, MiB").fill("32")
    run(page, "print(int(input()) * 9)\nb'x' * 10**8", "MEMORY_LIMIT_EXCEEDED")
    expect(page.locator("#verdict")).to_contain_text("needed more than")
    expect(page.locator("#output")).to_have_text("45\n")
    expect(page.locator("#gauges")).to_contain_text(re.compile("of 5 s.*of 32 MiB"))
    expect(page.locator(".cm-line")).to_have_count(2)
    expect(page.locator(".cm-editor")).to_have_css("display", "flex")  # so the policy let the editor's styles in
    expect(page.locator(".tok-number").first).to_have_text("9")
    page.keyboard.press("Escape")
    page.keyboard.press("Tab")
    expect(page.get_by_label("Standard input")).to_be_focused()


def test_output_is_live_and_input_can_be_typed_and_the_run_stopped(visit, server):
    page = visit(server)
    page.get_by_label("Type input while it runs").check()
    page.get_by_label("Time, s").fill("200")
    run(page, "print('Hello,', input('Name? '))\ninput()", "RUNNING")
    expect(page.locator("#output")).to_have_text("Name?")
    page.keyboard.type("Zoë\n")
    expect(page.locator("#output")).to_contain_text("Hello, Zoë")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#verdict")).to_contain_text("CANCELLED")
    wait_until(lambda: server.http.get("/api/v1/audit?limit=1").json()["runs"][0]["status"] == "CANCELLED")


def test_a_refusal_and_a_compile_error_are_explained_and_drafts_are_kept(visit, server):
    page = visit(server)
    page.get_by_label("Memory, MiB").fill("999999")
    run(page, "my_draft", "above this server's ceiling")
    page.get_by_label("Memory, MiB").fill("")
    page.get_by_label("Language").select_option("c")
    run(page, "int main(void) { return oops; }", "COMPILE_ERROR")
    expect(page.locator("#output")).to_contain_text("undeclared")
    page.get_by_label("Language").select_option("python")
    page.reload()
    expect(page.get_by_role("textbox", name="Code")).to_have_text("my_draft")


def test_what_a_program_makes_is_only_text_a_raster_image_or_a_download(visit, server):
    page = visit(server)
    page.get_by_label("Return files").fill("*.png *.svg *.html")
    code = f"""import base64
print({MARKUP!r})
open("a.png", "wb").write(base64.b64decode({PIXEL!r}))
for name in "b.svg", "<b>c.html": open(name, "w").write({MARKUP!r})"""
    run(page, code, "SUCCESS")
    expect(page.locator("#output")).to_have_text(MARKUP)
    expect(page.locator("main img")).to_have_count(1)
    expect(page.locator("main img")).to_have_js_property("naturalWidth", 1)
    expect(page.locator("#files")).to_contain_text("<b>c.html")
    link = page.get_by_role("link", name="b.svg")
    with page.expect_download() as saved:  # even when it is opened in a tab
        page.evaluate("url => { location = url }", link.get_attribute("href"))
    assert Path(saved.value.path()).read_text() == MARKUP
    assert page.title() == "Stockade"


def test_the_policy_is_strict_and_its_nonce_is_new_each_time(server):
    first, second = (server.http.get("/").headers["Content-Security-Policy"] for _ in range(2))
    assert first != second
    assert first.startswith("default-src 'none'; script-src 'self';")
    assert "unsafe" not in first


def test_it_asks_for_a_key_and_what_it_copies_runs_without_holding_the_key(visit, tmp_path):
    site = Deployment(tmp_path)
    key = site.key("ann")
    with site.serve() as server:
        page = visit(server)
        field = page.get_by_role("dialog").locator("input")
        field.fill("wrong")
        field.press("Enter")
        expect(page.get_by_role("dialog")).to_contain_text("unknown or revoked")
        field.fill(f" {key} ")
        field.press("Enter")
        page.get_by_label("Time, s").fill("20")
        page.get_by_label("Standard input").fill('it\'s $(id) "😀" \\n')
        run(page, "print(input(), end='!')", "SUCCESS")
        printed = {}
        for kind, program in (("curl", "bash"), ("Python", sys.executable)):
            page.get_by_role("button", name=f"Copy as {kind}").click()
            expect(page.get_by_role("dialog")).to_contain_text("Copied")
            text = page.evaluate("navigator.clipboard.readText()")
            assert key not in text
            env = os.environ | {"STOCKADE_KEY": key, "no_proxy": "127.0.0.1"}
            printed[kind] = subprocess.check_output([program, "-c", text], env=env, text=True)
            page.keyboard.press("Escape")
    expected = 'it\'s $(id) "😀" \\n!'
    assert (json.loads(printed["curl"])["stdout"], printed["Python"]) == (expected, f"SUCCESS {expected}\n")


def test_history_is_searched_and_shows_security_events(visit, server):
    tag = uuid.uuid4().hex
    plain = server.execute("pass", task_id=tag)
    server.execute("import socket; socket.socket()", task_id=f"{tag} {MARKUP}")
    page = visit(server, "history")
    rows = page.locator("#runs tr")
    page.get_by_role("searchbox").fill(plain["id"])
    expect(rows).to_have_text([re.compile("SUCCESS")])
    page.get_by_role("searchbox").fill(f"Python {tag}")
    expect(rows).to_have_count(2)
    page.get_by_label("Security events only").check()
    expect(rows).to_have_text([re.compile("SECURITY_VIOLATION.*socket")])
    rows.get_by_role("button").press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text(MARKUP)


def test_the_plots_follow_the_server(visit, server):
    page = visit(server, "activity")
    expect(page.locator("#plots")).to_contain_text(re.compile(r"slots: \d+"))
    expect(page.locator("#plots")).not_to_contain_text("RUNTIME_ERROR")
    server.execute("exit(1)")
    expect(page.locator("#plots")).to_contain_text("RUNTIME_ERROR")
    median = "import('./console/metrics.js').then(m => m.quantile({'0.1': 0, '1.0': 1, '2.0': 3, '+Inf': 4}, 0.5))"
    assert page.evaluate(median) == 1.5


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_in_either_theme(visit, server, scheme):
    page = visit(server, color_scheme=scheme, viewport={"width": 360, "height": 740})
    run(page, "print('x' * 300)", "SUCCESS")
    for view, sign in (("Playground", "#gauges meter"), ("History", "#runs tr"), ("Activity", ".plot")):
        page.get_by_role("link", name=view).click()
        expect(page.locator(sign).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

    def is_dark():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 128

    assert is_dark() == (scheme == "dark")
    page.get_by_role("button", name="Theme").click()
    page.reload()
    assert is_dark() != (scheme == "dark")
