"""What a page is made of. Every string is plain text, never markup."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from evenhand.reports.charts.figure import Figure
from evenhand.reports.findings.finding import Finding
from evenhand.reports.sheets import Sheet

Span = tuple[Literal["kept", "removed", "added", "skipped", "used", "dropped", "needed"], str]


@dataclass(frozen=True)
class Quote:
    """A text from the user's data."""

    spans: Sequence[Span]
    facts: Sequence[str]
    beside: Sequence[tuple[str, str]] = ()
    """Named texts that go with it, shown side by side."""


@dataclass(frozen=True)
class Section:
    """Shown in the order of its fields. Empty strings and Nones are passed over."""

    heading: str
    paragraphs: Sequence[str] = ()
    figures: Sequence[Figure | None] = ()
    sheets: Sequence[Sheet | None] = ()
    quotes: Sequence[Quote] = ()
    """Folded away behind a content warning."""
    max_open_rows: int = 25
    """A longer table is folded away on screen."""
    folds_quotes: bool = True
    """False for a text that the user has just typed."""


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: Sequence[Section | None]
    finding: Finding | None = None
    warnings: Sequence[str] = ()
