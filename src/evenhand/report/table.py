"""One table of ready-formatted cells, which the terminal, Markdown and HTML can all show."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

_FIGURE = re.compile(r"([-+−]?\d[\d,.]*%?|n/a)([†✗*]?(?: \(.*\)| of [\d,]+| ± ?\S+)?(?: ?[†✗*])?)")


@dataclass(frozen=True)
class ReportTable:
    """The first cell of a row names it. Every string is plain text, never markup."""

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


def sentences(*parts: str) -> str:
    """Join the parts of a note that apply."""
    return " ".join(part for part in parts if part)
