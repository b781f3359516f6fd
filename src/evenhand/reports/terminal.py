"""Results in the terminal: a short table, and one sentence of verdict."""

import io
from dataclasses import replace
from typing import TYPE_CHECKING

from rich.console import Console, Group, RenderableType
from rich.text import Text

from evenhand.errors import counted
from evenhand.reports.findings.audit import audit_finding
from evenhand.reports.findings.finding import Finding
from evenhand.reports.formats import percent
from evenhand.reports.plain_text import printable
from evenhand.reports.sheets import Sheet
from evenhand.reports.tables.audit import brief_rates_sheet, class_gaps_sheet
from evenhand.reports.tables.causes import brief_causes
from evenhand.reports.terminal_table import SheetView

if TYPE_CHECKING:
    from evenhand.workflows.audit import AuditRun
    from evenhand.workflows.compare.summary import Comparison
    from evenhand.workflows.debias import DebiasRun
    from evenhand.workflows.streaming.annotate import Annotated

_WIDTH = 80
_MAX_ROWS = 20
_MAX_CLASSES = 8
_STYLES = {"good": "bold green", "bad": "bold red", "unsure": "bold yellow", "neutral": "bold"}


def audit_view(run: "AuditRun") -> RenderableType:
    audit = run.audit
    sheets = [brief_rates_sheet(audit, _MAX_ROWS)]
    if audit.gap_kind == "tpr" and audit.gap:
        sheets.append(replace(class_gaps_sheet({"TPR gap": audit}, _MAX_CLASSES), title=""))
    causes = [Text(printable(line)) for line in brief_causes(run.why)] if run.why else []
    return Group(
        sheets_and_verdict(sheets, audit_finding(audit)), *([Text(), *causes] if causes else [])
    )


def debias_view(run: "DebiasRun") -> RenderableType:
    # Imported here, since an audit of millions of rows spends most of its time on imports.
    from evenhand.reports.findings.debias import debias_finding
    from evenhand.reports.pages.measures import measures_of
    from evenhand.reports.tables.debias import brief_change_sheet
    from evenhand.reports.tables.measures import brief_leakage_sheets

    evaluation = run.evaluation
    title = f"{run.method}, on {counted(evaluation.before.overall.rows, 'test row')}"
    checks = evaluation.verdict.checks
    sheet = brief_change_sheet(evaluation.before, evaluation.after, checks, _MAX_ROWS)
    sheets = [replace(sheet, title=title), *brief_leakage_sheets(measures_of(run))]
    report = sheets_and_verdict(sheets, debias_finding(evaluation))
    return Group(report, Text(printable(run.result.kept))) if run.result.kept else report


def comparison_view(comparison: "Comparison") -> RenderableType:
    from evenhand.reports.findings.comparison import comparison_finding
    from evenhand.reports.tables.comparison import brief_outcomes_sheet
    from evenhand.reports.tables.comparison_details import failures_sheet
    from evenhand.reports.tables.measures import brief_leakage_sheets
    from evenhand.reports.tables.pooled import pooled_sheets

    sheets = replace(brief_outcomes_sheet(comparison), title=""), failures_sheet(comparison)
    shown = [sheet for sheet in sheets if sheet and sheet.rows]
    shown += [*pooled_sheets(comparison)[:1], *brief_leakage_sheets(comparison.measures)]
    return sheets_and_verdict(shown, comparison_finding(comparison))


def counts_view(annotated: "Annotated", heading: str) -> RenderableType:
    """`heading` names the first column, such as "Group" or "Prediction"."""
    counts = sorted(annotated.counts.items(), key=lambda entry: -entry[1])
    shown, more = counts[:_MAX_ROWS], len(counts) - _MAX_ROWS
    if annotated.ungrouped:
        shown.append(("(none)", annotated.ungrouped))
    total = max(annotated.rows, 1)
    rows = [[name, f"{count:,}", percent(count / total)] for name, count in shown]
    note = f"The largest {_MAX_ROWS} are shown; the file has {more:,} more." if more > 0 else ""
    return SheetView(Sheet("", [heading, "Rows", "Share"], rows, note))


def sheet_view(sheet: Sheet) -> RenderableType:
    return SheetView(sheet)


def as_text(renderable: RenderableType) -> str:
    """The same 80 plain columns, whatever terminal or notebook the process runs in."""
    output = io.StringIO()
    console = Console(
        file=output, width=_WIDTH, color_system=None, force_jupyter=False, legacy_windows=False
    )
    console.print(renderable)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


def sheets_and_verdict(sheets: list[Sheet], finding: Finding) -> RenderableType:
    verdict = Text(printable(finding.sentence))
    verdict.stylize(_STYLES[finding.tone], 0, len(finding.label))
    return Group(*(Group(SheetView(sheet), Text()) for sheet in sheets), verdict)
