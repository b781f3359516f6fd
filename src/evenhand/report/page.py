"""What a report is made of. Every string is plain text, never markup."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from evenhand.report.table import ReportTable

if TYPE_CHECKING:
    from evenhand.report.charts.svg import Figure

Tone = Literal["good", "bad", "unsure", "neutral"]
TONES: dict[str, Tone] = {
    "improved": "good",
    "harmful": "bad",
    "inconclusive": "unsure",
    "unchanged": "neutral",
}
Span = tuple[Literal["kept", "removed", "added", "skipped", "used", "dropped", "needed"], str]


@dataclass(frozen=True)
class Finding:
    label: str
    """A word or three, such as "Inconclusive"."""
    tone: Tone
    clause: str
    """Completes the label to one sentence that can stand alone. It starts in lower case."""
    reasons: Sequence[str] = ()
    meaning: str = ""
    """A sentence without figures, for a reader who does not yet know the terms."""
    notice: str = ""
    """What must be read before any figure."""
    next_steps: Sequence[str] = ()

    @property
    def sentence(self) -> str:
        return f"{self.label}: {self.clause}."

    @property
    def statement(self) -> str:
        """The clause as a sentence of its own, to stand under the label."""
        return f"{self.clause[0].upper()}{self.clause[1:]}."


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
    figures: Sequence["Figure | None"] = ()
    tables: Sequence[ReportTable | None] = ()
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
