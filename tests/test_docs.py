"""The manual points only at things that exist, and leaves no setting out."""

import re
from pathlib import Path

import pytest

from stockade.settings import Quota, Settings

CHECKOUT = Path(__file__).parents[1]
DOCS = CHECKOUT / "docs"


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors(page):
    return {
        re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", prose(page))
    }


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_leads_somewhere():
    pages = [*CHECKOUT.glob("*.md"), *DOCS.glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!https?:)(\S+?)\)", prose(page))]
    assert links and [(page.name, link) for page, link in links if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    table = (CHECKOUT / "README.md").read_text().partition("## Manual")[2]
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in table] == []


@pytest.mark.parametrize(("kind", "page"), [(Settings, "configuration.md"), (Quota, "service.md")])
def test_every_setting_is_described(kind, page):
    assert {*kind.__struct_fields__} - {*re.findall(r"`(\w+)", prose(DOCS / page))} == set()


def test_every_guarantee_names_tests_that_exist():
    sources = [*CHECKOUT.glob("tests/containment/*.py"), *CHECKOUT.glob("src/stockade/doctor/suite/*.py")]
    defined = {name for source in sources for name in re.findall(r"(?m)^def (\w+)", source.read_text())}
    rows = re.findall(r"(?m)^\| (?!Guarantee).* \| (.*) \|$", prose(DOCS / "security.md"))
    named = [re.findall(r"`(\w+)`", row) for row in rows]
    assert named and all(named)
    assert {name for names in named for name in names} - defined == set()
