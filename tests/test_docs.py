import re
import shlex
from pathlib import Path

import polars as pl
import pytest

from evenhand.methods.registry import METHODS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


def python_in(name):
    return "\n".join(re.findall(r"```python\n(.*?)```", text_of(ROOT / "docs" / name), re.DOTALL))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings_that_exist(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / file if file else page
        assert target.is_file()
        assert not anchor or anchor in anchors_of(target)


def test_every_method_is_documented():
    manual = "".join(map(text_of, PAGES))
    assert not [name for name in METHODS if f"`{name}`" not in manual]


def test_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(python_in("python.md"), names)
    assert names["audit"].overall.rows == 1000
    assert names["scores"].min() > 0.8


def test_the_readmes_commands_run(evenhand, real_data, forum_file):
    forum = pl.read_csv(forum_file)
    forum.write_csv("comments.csv")
    forum.with_columns(flagged=pl.col("label").shuffle(0)).write_csv("log.csv")
    blocks = re.findall(r"```sh\n(.*?)```", text_of(ROOT / "README.md"), re.DOTALL)
    for line in "".join(blocks).splitlines():
        program, *arguments = shlex.split(line)
        assert program == "evenhand"
        assert evenhand(*arguments).out
    assert all(Path(name).is_file() for name in ("audit.html", "scored.csv", "run/report.html"))
