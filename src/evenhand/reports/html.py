"""Results as self-contained HTML pages."""

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

from evenhand.reports import terminal
from evenhand.reports.sheets import Sheet

if TYPE_CHECKING:
    from evenhand.workflows.audit import AuditRun
    from evenhand.workflows.compare.summary import Comparison
    from evenhand.workflows.debias import DebiasRun


def audit_page(run: "AuditRun") -> str:
    return _page("Audit", terminal.as_text(terminal.audit_view(run)))


def debias_page(run: "DebiasRun") -> str:
    return _page("Debiasing", terminal.as_text(terminal.debias_view(run)))


def comparison_page(comparison: "Comparison") -> str:
    return _page("Comparison", terminal.as_text(terminal.comparison_view(comparison)))


def document_page(
    title: str, paragraphs: Sequence[str], sheets: Sequence[Sheet], figures: Sequence[str] = ()
) -> str:
    tables = [terminal.as_text(terminal.sheet_view(sheet)) for sheet in sheets]
    return _page(title, "\n\n".join([*paragraphs, *tables])) + "".join(figures)


def notebook_view(page: str) -> str:
    return f'<iframe sandbox srcdoc="{escape(page)}" width="100%" height="720"></iframe>'


def _page(title: str, text: str) -> str:
    return f"<!doctype html><meta charset=utf-8><title>{escape(title)}</title><pre>{escape(text)}</pre>"
