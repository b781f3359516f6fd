import pytest
from markdown_it import MarkdownIt
from reports.markup import parse
from reports.results import MARKUP, SHOWN

from evenhand.report.document import ReportTable
from evenhand.report.markdown import table_markdown


def rendered(markdown):
    return parse(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))


@pytest.mark.parametrize(
    "text",
    [
        "a | b",
        r"a \| b \ c",
        "<u>x</u> &amp; &#60;",
        "*a* _b_ `c` ~~d~~",
        "[a](b) ![c](d)",
        "# a #",
        "- a",
        "1. a",
        "> a",
        "---",
    ],
)
def test_markup_stays_text_in_every_part_of_a_table(text):
    page = rendered(table_markdown(ReportTable(text, [text], [[text]], text)))
    leaves = [node for node in page.all() if not node.all()]
    assert [(node.tag, node.text) for node in leaves] == [
        (tag, text) for tag in ("h3", "th", "td", "p")
    ]


def test_line_breaks_and_overrides_cannot_leave_a_cell():
    page = rendered(table_markdown(ReportTable("", ["a", "b"], [["x\ny", MARKUP]])))
    assert [cell.text for cell in page.all("td")] == [r"x\ny", SHOWN]


def test_ordinary_cells_stay_readable_in_the_source():
    table = ReportTable("", ["Method", "Gap"], [["smote,min_texts=2", "-1.0 (-5.6 to +3.6)"]])
    assert table_markdown(table).splitlines()[1:] == [
        "| :-- | --: |",
        "| smote,min_texts=2 | -1.0 (-5.6 to +3.6) |",
    ]


def test_comparison_lists_the_baseline_then_methods_then_controls(compared):
    rows = rendered(compared.to_markdown(full=True)).all("tbody")[0].all("tr")
    assert [row.all("td")[0].text for row in rows] == [
        "Baseline",
        "preferential-sampling",
        "threshold (control)",
        "raw-false-positives (control)",
    ]
