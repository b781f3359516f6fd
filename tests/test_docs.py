import re
import runpy
from pathlib import Path

import pytest

from evenhand.methods.registry import METHODS

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_to_pages_and_headings_that_exist(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / file if file else page
        assert target.is_file()
        assert not anchor or anchor in anchors_of(target)


def test_the_readme_links_to_every_page():
    readme = text_of(ROOT / "README.md")
    assert not [page for page in PAGES[1:] if f"({page.relative_to(ROOT).as_posix()}" not in readme]


def test_every_method_is_documented():
    reference = text_of(DOCS / "reference" / "methods.md")
    assert not [name for name in METHODS if f"`{name}`" not in reference]


def test_the_api_reference_matches_the_docstrings():
    script = runpy.run_path(str(DOCS / "build_api.py"))
    assert text_of(script["PAGE"]) == script["page"](), "The page is stale. Run `make docs`."


def test_the_code_map_names_files_that_exist():
    package = ROOT / "src" / "evenhand"
    files = re.findall(r"`([a-z_/]+\.py)`", text_of(DOCS / "code-map.md"))
    assert files
    assert not [file for file in files if not any(package.rglob(file))]
