"""Results as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from evenhand.reports.findings.comparison import comparison_finding
from evenhand.reports.plain_text import printable
from evenhand.reports.sheets import Sheet
from evenhand.reports.tables.comparison import outcomes_sheet, paper_sheet
from evenhand.reports.tables.comparison_details import evidence_sheet, failures_sheet
from evenhand.reports.tables.details import provenance_sheet
from evenhand.reports.tables.measures import measure_sheets
from evenhand.reports.tables.pooled import pooled_sheets

if TYPE_CHECKING:
    from evenhand.workflows.compare.summary import Comparison

# Only what could become markup, a link or an emoji, so that the source stays readable: an
# underscore inside a word is inert, and so is a colon before a space.
_MARKUP = re.compile(
    r"[\\`*\[\]<>|~$@]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|:(?=//|[\w+-]+:)|(?<=www)\.|#(?=#*$)"
)
_BLOCK_START = re.compile(r"^(\d*)((?<!\d)[#+=-](?!\d)|(?<=\d)[.)](?= |$))")


def sheet_markdown(sheet: Sheet) -> str:
    rules = ["--:" if sheet.holds_figures(at) else ":--" for at in range(len(sheet.header))]
    lines = [_row(map(_escaped, sheet.header)), _row(rules)]
    lines += [_row(map(_escaped, row)) for row in sheet.rows]
    title = f"## {_escaped(sheet.title)}" if sheet.title else ""
    return blocks([title, "\n".join(lines), _paragraph(sheet.note)])


def comparison_markdown(comparison: "Comparison") -> str:
    finding = comparison_finding(comparison)
    sheets = (
        outcomes_sheet(comparison),
        *pooled_sheets(comparison),
        *measure_sheets(comparison.measures),
        failures_sheet(comparison),
        evidence_sheet(comparison),
        paper_sheet(comparison),
        provenance_sheet(comparison.provenance),
    )
    return blocks(
        [
            "# Comparison of methods",
            f"**{_escaped(finding.label)}.** {_escaped(finding.statement)}",
            bullets(finding.reasons),
            *(["## Warnings", bullets(comparison.warnings)] if comparison.warnings else []),
            *(sheet_markdown(sheet).rstrip() for sheet in sheets if sheet and sheet.rows),
        ]
    )


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def _paragraph(text: str) -> str:
    """Text that starts a line, where it could also start a heading or a list."""
    return _BLOCK_START.sub(r"\1\\\2", _escaped(text.strip()))


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def bullets(items: Sequence[str]) -> str:
    return "\n".join(f"- {_paragraph(item)}" for item in items)


def blocks(parts: Iterable[str]) -> str:
    return "\n\n".join(part for part in parts if part) + "\n"
