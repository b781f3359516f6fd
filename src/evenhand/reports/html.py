"""Results as self-contained HTML pages."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

from evenhand.reports.charts.figure import Figure
from evenhand.reports.pages.audit import audit_report
from evenhand.reports.pages.comparison import comparison_report
from evenhand.reports.pages.debias import debias_report
from evenhand.reports.pages.page import Page, Section
from evenhand.reports.pages.render import render
from evenhand.reports.sheets import Sheet

if TYPE_CHECKING:
    from evenhand.workflows.audit import AuditRun
    from evenhand.workflows.compare.summary import Comparison
    from evenhand.workflows.debias import DebiasRun


def audit_page(run: "AuditRun") -> str:
    return render(audit_report(run))


def debias_page(run: "DebiasRun") -> str:
    return render(debias_report(run))


def comparison_page(comparison: "Comparison") -> str:
    return render(comparison_report(comparison))


def document_page(
    title: str,
    paragraphs: Sequence[str],
    sheets: Sequence[Sheet],
    figures: Sequence[str | Figure] = (),
) -> str:
    """A figure given as a string is SVG that a chart function drew, and goes in unescaped."""
    drawn = [Figure("", Markup(each)) if isinstance(each, str) else each for each in figures]
    section = Section("", paragraphs, drawn, sheets, max_open_rows=100)
    return render(Page(title, "", [section]))


def notebook_view(page: str) -> str:
    """The page in a frame, so that its styles and the notebook's stay apart."""
    return (
        f'<iframe sandbox title="evenhand report" srcdoc="{escape(page)}" width="100%" '
        'height="720" style="border: 0"></iframe>'
    )
