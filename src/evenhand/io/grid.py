"""From rows of cells to a Table: the header, titles above it, empty rows and repeated names."""

import re
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenhand.arrays import Ints
from evenhand.errors import InputError, counted, listing
from evenhand.io.table import Table, name_key

Row = Sequence[str | None]
ColumnChoice = Callable[[list[str]], list[str]]
"""Picks the columns to keep from those of a file."""

SEARCHED_ROWS = 50
_ROWS_NAMED = 3
_TOTALS = {"total", "total:", "totals", "grand total", "sum"}
# The end of a Markdown code block, or a database client's count of the rows.
_FOOTER = re.compile(r"```|\(\d+ rows?(?: affected)?\)")


def find_header(rows: Sequence[Row], expected: Sequence[str]) -> int:
    """The index of the header, which is the first row unless those above it are a title."""
    extents = [extent(row) for row in rows]
    if not any(extents):
        return 0
    hits = [count_expected(row, expected) for row in rows]
    best = hits.index(max(hits))
    # One match could be a text that happens to be "label", so it must also be wider than a title.
    if hits[best] > 1 or (hits[best] and max(extents[:best], default=0) < extents[best]):
        return best
    usual = statistics.median_high(filter(None, extents))
    return next(index for index, width in enumerate(extents) if width > usual / 2)


def count_expected(row: Row, expected: Sequence[str]) -> int:
    return len({name_key(cell) for cell in row if cell} & {name_key(name) for name in expected})


def extent(row: Row) -> int:
    """A row's length without its trailing empty cells."""
    return max((index + 1 for index, cell in enumerate(row) if cell and cell.strip()), default=0)


def unique_names(header: Row) -> list[str]:
    """The header's names. A blank one becomes column_3, and a repeated one name_2."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, start=1):
        name = stem = cell if cell and cell.strip() else f"column_{position}"
        copy = 1
        while name in names or (name != cell and name in header):
            copy += 1
            name = f"{stem}_{copy}"
        names[name] = None
    return list(names)


@dataclass(frozen=True)
class RowNumbers:
    """The rows that a warning is about: how many there are, and the first few."""

    count: int = 0
    first: tuple[int, ...] = ()

    @classmethod
    def of(cls, numbers: Sequence[int] | Ints) -> "RowNumbers":
        return cls(len(numbers), tuple(map(int, numbers[:_ROWS_NAMED])))

    def __add__(self, other: "RowNumbers") -> "RowNumbers":
        first = sorted(self.first + other.first)[:_ROWS_NAMED]
        return RowNumbers(self.count + other.count, tuple(first))

    def __str__(self) -> str:
        """Give "row 4" or "7 rows (4, 5, 9 and 4 more)"."""
        if self.count == 1:
            return f"row {self.first[0]}"
        rest = f" and {self.count - _ROWS_NAMED:,} more" if self.count > _ROWS_NAMED else ""
        return f"{counted(self.count, 'row')} ({listing(self.first)}{rest})"


@dataclass(frozen=True)
class Grid:
    """Consecutive rows of a CSV file or a sheet, whose columns are parsed on demand."""

    offset: int
    """The number of rows that come before it in the file."""
    read: Callable[[list[int]], pl.DataFrame]
    """Gives the columns at these ascending positions as strings, with null for an empty cell."""
    is_last: bool = True

    @classmethod
    def of(cls, cells: pl.DataFrame, offset: int = 0) -> "Grid":
        return cls(offset, lambda positions: cells[:, positions].select(pl.all().replace("", None)))

    def below(self, row: int) -> "Grid":
        """Without the file's first `row` rows."""
        skipped = max(0, row - self.offset)
        return replace(
            self,
            offset=self.offset + skipped,
            read=lambda positions: self.read(positions)[skipped:],
        )


def used_columns(top: Sequence[Row], grids: Iterable[Grid]) -> list[int]:
    """The positions of the columns that have a name or any content.

    `top` is the rows down to the header. `grids` is read only while an unnamed column is empty.
    """
    unused = [at for at, name in enumerate(top[-1]) if not extent([name])]
    for grid in grids if unused else ():
        is_filled = grid.below(len(top)).read(unused).select(_is_filled().any()).row(0)
        if not (unused := [at for at, filled in zip(unused, is_filled, strict=True) if not filled]):
            break
    return [at for at in range(len(top[-1])) if at not in unused]


class TableBuilder:
    """Turns a file's grids into tables, and gathers its warnings so that each is given once.

    `top` is the rows down to the header, and `used` is from `used_columns`.
    """

    def __init__(
        self,
        source: str,
        top: Sequence[Row],
        used: list[int],
        expected: Sequence[str],
        choose: ColumnChoice = list,
    ) -> None:
        if not used:
            raise InputError(f"{source} has only empty cells. Export it again with its data.")
        self._source, self._top, self._expected = source, top, expected
        written = [top[-1][at] or None for at in used]
        self._names = unique_names(written)
        self._positions = dict(zip(self._names, used, strict=True))
        self._written = dict(zip(self._names, written, strict=True))
        self._copies = {
            name: cell
            for name, cell in self._written.items()
            if cell and cell != name and cell in self._positions
        }
        self._chosen = choose(self._names) or self._names[:1]
        self._differing: set[str] = set()
        self._repeated_headers = self._empty_rows = self._trailing_empty_rows = RowNumbers()
        self._footer = RowNumbers()
        self._last_row: tuple[Grid, int] | None = None

    def table(self, grid: Grid) -> Table:
        """The grid's rows of data. Pass the grids in the file's order."""
        grid = grid.below(len(self._top))
        frame = self._read(grid, {*self._chosen, *self._copies, *self._copies.values()})
        rows = np.arange(grid.offset + 1, grid.offset + 1 + frame.height)
        # With one column, an empty row is a missing text, and a text may equal the column's name.
        if len(self._names) > 1 and self._may_hold_other_rows(frame):
            whole = frame if frame.width == len(self._names) else self._read(grid, self._names)
            kept = self._data_rows(whole, rows)
            frame, rows = frame[kept], rows[kept]
        elif frame.height:
            self._count_empty_rows()
        if grid.is_last and frame.height and self._is_footer(grid, int(rows[-1])):
            self._footer, frame, rows = RowNumbers.of(rows[-1:]), frame[:-1], rows[:-1]
        if frame.height:
            self._last_row = grid, int(rows[-1])
        self._differing |= {
            original
            for copy, original in self._copies.items()
            if not frame[copy].equals(frame[original])
        }
        return Table(frame[self._chosen], self._source, rows)

    def finish(self) -> list[str]:
        """Make the checks that need the whole file, and return the warnings."""
        source = self._source
        for name in self._names:
            if name in self._differing and count_expected([name], self._expected):
                raise InputError(
                    f'{source} has more than one column named "{name}", and they differ. '
                    "Rename or remove all but one."
                )
        titles = [number for number, row in enumerate(self._top[:-1], start=1) if extent(row)]
        skipped = {
            "above the header": RowNumbers.of(titles),
            "repeating the header": self._repeated_headers,
            "with nothing in any cell": self._empty_rows,
            "below the data, as a footer or a row of totals": self._footer,
        }
        return [
            *(f"{source}: skipped {rows} {why}." for why, rows in skipped.items() if rows.count),
            *(
                f'{source} repeats the column name "{original}". The later one is "{copy}".'
                for copy, original in self._copies.items()
            ),
            *self._warn_of_totals(),
        ]

    def _read(self, grid: Grid, names: Iterable[str]) -> pl.DataFrame:
        in_order = sorted(names, key=self._positions.__getitem__)
        frame = grid.read([self._positions[name] for name in in_order])
        frame.columns = in_order
        return frame

    def _may_hold_other_rows(self, frame: pl.DataFrame) -> bool:
        """A quick test for empty rows and repeated headers, which one column usually rules out."""
        for name in frame.columns:
            cells = frame[name]
            # Every kind of space sorts outside this range, and comparing is faster than a regex.
            is_data = (cells >= "!") & (cells < "\x7f") & (cells != (self._written[name] or ""))
            if is_data.all(ignore_nulls=False):
                return False
            frame = frame.filter(~is_data.fill_null(False))
        return True

    def _data_rows(self, cells: pl.DataFrame, rows: Ints) -> Ints:
        """The indices of the rows that hold data. The others are counted for the warnings."""
        is_written = (cells[name].eq_missing(cell) for name, cell in self._written.items())
        is_empty = ~cells.select(pl.any_horizontal(_is_filled())).to_series().to_numpy()
        is_header = pl.select(pl.all_horizontal(is_written)).to_series().to_numpy() & ~is_empty
        self._repeated_headers += RowNumbers.of(rows[is_header])
        last_filled = rows[~is_empty].max(initial=0)
        if last_filled:
            self._trailing_empty_rows += RowNumbers.of(rows[is_empty & (rows < last_filled)])
            self._count_empty_rows()
        self._trailing_empty_rows += RowNumbers.of(rows[rows > last_filled])
        return np.flatnonzero(~is_empty & ~is_header)

    def _is_footer(self, grid: Grid, row: int) -> bool:
        """A closing line, or "Total" beside sums and empty cells."""
        at = row - grid.offset - 1
        first = self._read(grid, self._names[:1])[at, 0] or ""
        is_total = name_key(first) in _TOTALS
        if not (is_total or _FOOTER.fullmatch(first.strip())):
            return False
        _, *others = self._read(grid, self._names).row(at)
        filled = [cell for cell in others if cell]
        are_sums = bool(filled) and all(re.fullmatch(r"[-\d.,% ]+", cell) for cell in filled)
        return len(filled) < len(others) and (are_sums if is_total else not filled)

    def _count_empty_rows(self) -> None:
        """Empty rows earn a warning only once a filled row follows them."""
        self._empty_rows += self._trailing_empty_rows
        self._trailing_empty_rows = RowNumbers()

    def _warn_of_totals(self) -> list[str]:
        if self._last_row is None or len(self._names) == 1:
            return []
        grid, row = self._last_row
        if name_key(self._read(grid, self._names[:1])[row - grid.offset - 1, 0] or "") in _TOTALS:
            return [
                f"{self._source}, row {row} looks like a row of totals, and was read as data. "
                "Remove it if it is one."
            ]
        return []


def warnings_only(source: str, warnings: Iterable[str]) -> Table:
    """A table with no rows, to carry what is known only at the end of a file."""
    return Table(pl.DataFrame(), source, np.arange(0), tuple(warnings))


def _is_filled() -> pl.Expr:
    return pl.all().str.contains(r"\S").fill_null(False)
