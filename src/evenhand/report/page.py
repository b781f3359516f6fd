"""The names from before `Report`, until the last of their users has moved to it."""

from collections.abc import Sequence
from dataclasses import dataclass

from evenhand.report import document
from evenhand.report.document import TONES, Quote, Report, Section, Span

__all__ = ["TONES", "Finding", "Page", "Quote", "Section", "Span"]


@dataclass(frozen=True)
class Finding(document.Finding):
    notice: str = ""
    next_steps: Sequence[str] = ()


def Page(  # noqa: N802
    title: str,
    subtitle: str,
    sections: Sequence[Section | None],
    finding: Finding | None = None,
    warnings: Sequence[str] = (),
) -> Report:
    steps, notice = (finding.next_steps, finding.notice) if finding else ((), "")
    return Report(title, subtitle, sections, finding, warnings, steps, notice)
