"""The Report, which every result builds and each renderer can show.

Every string in it is plain text, never markup. A result builds its report in one of two sizes:
brief for the terminal and Markdown, or full for the page. So nothing is computed for a chart that
will not be drawn.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import islice
from typing import TYPE_CHECKING, Literal, Self

from evenhand.data.text import contacts_in, mask_contacts

if TYPE_CHECKING:
    from markupsafe import Markup

Tone = Literal["good", "bad", "unsure", "neutral"]
TONES: dict[str, Tone] = {
    "improved": "good",
    "harmful": "bad",
    "inconclusive": "unsure",
    "unchanged": "neutral",
}
_Edit = Literal["kept", "removed", "added", "skipped"]
_Gate = Literal["used", "dropped", "needed"]
_Push = Literal["for", "against", "identity", "for identity", "against identity"]
SpanKind = _Edit | _Gate | _Push
Span = tuple[SpanKind, str]

BRIEF_ROWS, FULL_ROWS = 20, 100

_FIGURE = re.compile(r"([-+−]?\d[\d,.]*%?|n/a)([†✗*]?(?: \(.*\)| of [\d,]+| ± ?\S+)?(?: ?[†✗*])?)")


def row_limit(full: bool) -> int:
    """How many groups a table may list, in a full report or a brief one."""
    return FULL_ROWS if full else BRIEF_ROWS


@dataclass(frozen=True)
class Finding:
    """A report's answer, for someone who will read no more.

    With the first next step, it is the first screen of the page. Each part says one thing that the
    others do not, because every renderer shows them all.
    """

    label: str
    """A word or three, such as "Inconclusive"."""
    tone: Tone
    clause: str = ""
    """The answer in the field's own terms, in lower case. The page folds it and the reasons."""
    reasons: Sequence[str] = ()
    """The findings behind the answer. The terminal lists them only if there is no clause."""
    _: KW_ONLY
    answer: str
    """What was found or decided, in a plain sentence or two."""
    who: str = ""
    """Whom it affects, or who is worse off."""
    certainty: str = ""
    """How sure that is."""
    volume: str = ""
    """How many texts that is, a day or in this log."""
    chart: "Figure | None" = None
    """The one chart that shows the answer. Only the page can draw it."""

    @property
    def sentence(self) -> str:
        return f"{self.label}. {self.answer}"

    @property
    def facts(self) -> list[tuple[str, str]]:
        """What stands under the answer, each with its name."""
        named = {"Who": self.who, "How sure": self.certainty, "How many": self.volume}
        return [(name, text) for name, text in named.items() if text]

    @property
    def statement(self) -> str:
        """The clause as a sentence of its own, to stand under the label."""
        return self.clause and as_sentence(self.clause)


@dataclass(frozen=True)
class ReportTable:
    """Ready-formatted cells. The first cell of a row names it."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""

    def column(self, at: int) -> list[str]:
        return [row[at] for row in self.rows]

    def holds_figures(self, at: int) -> bool:
        cells = [cell for cell in self.column(at) if cell]
        return at > 0 and bool(cells) and all(_FIGURE.fullmatch(cell) for cell in cells)

    @property
    def figure_columns(self) -> set[int]:
        return {at for at in range(len(self.header)) if self.holds_figures(at)}

    def without(self, titles: Iterable[str]) -> Self:
        dropped = set(titles)
        kept = [at for at, title in enumerate(self.header) if title not in dropped]
        rows = [[row[at] for at in kept] for row in self.rows]
        return replace(self, header=[self.header[at] for at in kept], rows=rows)


def split_figure(cell: str) -> tuple[str, str]:
    """A figure's value, which a column aligns, and what follows it, such as its interval."""
    found = _FIGURE.fullmatch(cell)
    return (found[1], found[2]) if found else (cell, "")


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, this leaves the case of any name in it alone."""
    return text[0].upper() + text[1:]


def as_sentence(clause: str) -> str:
    return f"{capitalised(clause)}."


def sentences(*parts: str) -> str:
    """Join the parts of a note that apply."""
    return " ".join(part for part in parts if part)


@dataclass(frozen=True)
class Quote:
    """A text from the user's data. Pages get passed around, so contact details are masked."""

    spans: Sequence[Span]
    facts: Sequence[str]
    beside: Sequence[tuple[str, str]] = ()
    """Named texts that go with it, shown side by side."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "spans", _masked(self.spans))
        masked = [(name, mask_contacts(text)) for name, text in self.beside]
        object.__setattr__(self, "beside", masked)


def _masked(spans: Sequence[Span]) -> list[Span]:
    """An address or a number may run across several spans. Its mask goes in the first."""
    characters = list("".join(text for _, text in spans))
    for start, end, mask in contacts_in("".join(characters)):
        characters[start:end] = [mask, *[""] * (end - start - 1)]
    rest = iter(characters)
    return [(kind, "".join(islice(rest, len(text)))) for kind, text in spans]


@dataclass(frozen=True)
class Figure:
    """The words stay outside the drawing, where a page can wrap them to its width."""

    title: str
    drawing: "Markup"
    legend: Sequence[tuple["Markup", str]] = ()
    caption: str = ""
    key: Sequence[tuple["Markup", str]] = ()
    """Under the drawing: the names of dots that had room only for a number."""


@dataclass(frozen=True)
class Section:
    """One part of a report. Empty strings, Nones and tables without rows are left out.

    It is shown in this order: heading, about, paragraphs, items, figures, tables, quotes. The page
    folds it away under its heading, which must therefore say what is in it.
    """

    heading: str = ""
    paragraphs: Sequence[str] = ()
    figures: Sequence[Figure | None] = ()
    """Only the page can draw them."""
    tables: Sequence[ReportTable | None] = ()
    quotes: Sequence[Quote] = ()
    is_open: bool = field(default=False, kw_only=True)
    """Whether the page shows it unfolded, as for the evidence of a finding."""
    gist: str = field(default="", kw_only=True)
    """A short line that the page shows under the heading even while the section is folded."""
    about: str = field(default="", kw_only=True)
    """Explains the terms to a new reader. Only the page shows it."""
    items: Sequence[str] = field(default=(), kw_only=True)
    """A bulleted list."""
    max_open_rows: int = field(default=25, kw_only=True)
    """The page folds a longer table away."""
    folds_quotes: bool = field(default=True, kw_only=True)
    """Whether a content warning comes before the quotes. False for a text that the user typed."""
    is_divider: bool = field(default=False, kw_only=True)
    """Whether its heading is for the sections that follow, and so is shown even if it is empty."""

    @property
    def filled_tables(self) -> list[ReportTable]:
        return [table for table in self.tables if table and table.rows]

    @property
    def has_text(self) -> bool:
        return self.is_divider or any((*self.paragraphs, *self.items, *self.quotes))

    @property
    def is_empty(self) -> bool:
        return not (self.has_text or self.filled_tables or any(self.figures))

    @property
    def plain_heading(self) -> str:
        """The heading outside the page: none, where the tables' own titles say enough."""
        is_needed = self.has_text or not all(table.title for table in self.filled_tables)
        return self.heading if is_needed else ""


@dataclass(frozen=True)
class Report:
    title: str
    subtitle: str = ""
    """What was measured, and on which rows."""
    sections: Sequence[Section | None] = ()
    finding: Finding | None = None
    warnings: Sequence[str] = ()
    """The page counts them on its first screen, and lists them below it."""
    next_steps: Sequence[str] = ()
    """The first is on the page's first screen. Backticks mark the commands and options in them."""
    notice: str = ""
    """A warning that changes how the answer must be read. It stays on the first screen."""

    @property
    def body(self) -> list[Section]:
        """The sections to show. Every renderer takes them from here, for every report."""
        return [section for section in self.sections if section and not section.is_empty]

    @property
    def headline(self) -> str:
        """The title with the finding's label, as in "Fairness gate: failed"."""
        if not self.finding:
            return self.title
        label = self.finding.label
        if self.title.endswith("?"):
            return f"{self.title} {label}"
        return f"{self.title}: {label[0].lower()}{label[1:]}"

    @property
    def other_warnings(self) -> list[str]:
        """The warnings that neither the notice nor a section's paragraphs already give."""
        said = [self.notice, *(text for section in self.body for text in section.paragraphs)]
        return [each for each in self.warnings if each not in said]
