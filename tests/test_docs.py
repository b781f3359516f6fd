import re
import runpy
import shlex
from pathlib import Path

import pytest

from evenhand.data.sample import scored_forum
from evenhand.methods.registry import METHODS

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


def code_in(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL))


def run_commands_in(page, evenhand):
    for line in code_in(page, "sh").splitlines():
        program, *arguments = shlex.split(line)
        assert program == "evenhand"
        assert evenhand(*arguments).out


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


def test_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code_in(DOCS / "guides" / "python.md", "python"), names)
    assert names["audit"].overall.rows == 1000
    assert names["scores"].min() > 0.8


def test_the_first_examples_of_the_guides_run(evenhand):
    for name in ("audit.md", "explain.md"):
        run_commands_in(DOCS / "guides" / name, evenhand)
    assert Path("audit.html").is_file()


def test_the_python_of_the_repair_guide_runs():
    names = {}
    exec(code_in(DOCS / "guides" / "repair.md", "python"), names)
    assert names["flags"] == names["same"].tolist()


def test_the_readmes_commands_run(evenhand, real_data):
    for seed, name in enumerate(("labelled.csv", "newer.csv")):
        scored_forum(2000, seed).write_csv(name)
    run_commands_in(ROOT / "README.md", evenhand)
    assert all(Path(name).is_file() for name in ("audit.html", "scored.csv", "run/report.html"))
