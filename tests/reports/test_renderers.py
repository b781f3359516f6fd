"""Each renderer shows any report, and each result has all three forms."""

import polars as pl
import pytest
from reports.markup import parse
from reports.results import MARKUP, SHOWN
from reports.test_markdown import rendered

import evenhand
from evenhand.report.document import Finding, Quote, Report, ReportTable, Section
from evenhand.report.html import render_html
from evenhand.report.markdown import render_markdown
from evenhand.report.terminal import as_text, render_terminal

READERS = {
    "terminal": lambda report: as_text(render_terminal(report)),
    "markdown": lambda report: rendered(render_markdown(report)).text,
    "html": lambda report: parse(render_html(report)).one("body").text,
}
PARTS = [
    "heading",
    "paragraph",
    "item",
    "cell",
    "quote",
    "fact",
    "beside",
    "reason",
    "step",
    "notice",
    "answer",
    "who",
    "certainty",
    "volume",
]


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_every_part_is_shown_once_and_stays_text(read):
    text = {part: f"{part} {MARKUP}" for part in PARTS}
    section = Section(
        text["heading"],
        [text["paragraph"]],
        items=[text["item"]],
        tables=[ReportTable("", ["a"], [[text["cell"]]])],
        quotes=[Quote([("added", text["quote"])], [text["fact"]], [("Then", text["beside"])])],
    )
    first_screen = {part: text[part] for part in ("answer", "who", "certainty", "volume")}
    finding = Finding("Failed", "bad", "", [text["reason"]], **first_screen)
    shown = read(Report("Title", "", [section], finding, (), [text["step"]], text["notice"]))
    assert [part for part in PARTS if shown.count(f"{part} {SHOWN}") != 1] == []


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_section_with_nothing_to_show_is_left_out(read):
    empty = Section("Unseen", [""], [None], [None, ReportTable("Bare", ["a"], [])])
    shown = read(Report("Title", sections=[None, empty, Section("Seen", ["Words."])]))
    assert ("Seen" in shown, "Unseen" in shown, "Bare" in shown) == (True, False, False)


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_line_breaks_in_a_text_are_not_spelled_out(read):
    quote = Quote([("kept", "one\r\n\ntwo\tthree")], [], [("Then", "four\nfive")])
    shown = " ".join(read(Report("Title", sections=[Section(quotes=[quote])])).split())
    assert ("one two three" in shown, "four five" in shown) == (True, True)


def gate_of(**options):
    rows = pl.DataFrame(
        {
            "text": [f"private words {at}" for at in range(200)],
            "label": [0, 0, 0, 1] * 50,
            "town": ["north"] * 100 + ["south"] * 100,
            "old": [0, 0, 0, 1] * 50,
            "new": [1, 0, 0, 1] * 50,
        }
    )
    return evenhand.gate(data=rows, groups="town", **options)


@pytest.mark.parametrize(
    ("options", "outcome", "quotes"),
    [
        ({"before": "old", "after": "new"}, "failed", False),
        ({"before": "old", "after": "new", "unlabelled": True}, "undecided", True),
        ({"policies": ["label=old,new"]}, "failed on label", True),
    ],
)
def test_gate_prints_markdown_and_a_plain_one_quotes_texts_only_on_its_page(
    options, outcome, quotes
):
    result = gate_of(**options)
    page = parse(result.to_html())
    assert repr(result) == result.to_markdown()
    assert repr(result).startswith(f"## Fairness gate: {outcome}\n")
    assert page.one(class_="verdict").one("h2").text == outcome.capitalize()
    assert "private words" in page.one("details", "quotes").text
    for published in (repr(result), result.to_markdown(full=True), str(result.to_dict())):
        assert ("private words" in published) == quotes


def test_brief_markdown_of_an_audit_quotes_no_text(audited):
    assert "Wrongly flagged texts" in audited.to_markdown(full=True)
    assert "Wrongly flagged texts" not in audited.to_markdown()
    assert "False positive rate" in audited.to_markdown()
