"""From rows of cells to a Table: the header, titles above it, empty rows and repeated names."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

import numpy as np
import polars as pl

from evenhand.arrays import Bools, Ints
from evenhand.errors import InputError, counted, listing
from evenhand.io.table import Table, name_key

Row = Sequence[str | None]

SEARCHED_ROWS = 50
_TOTALS = {"total", "total:", "totals", "grand total", "sum"}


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
class Block:
    """Where a grid lies in its file. One that is not the first starts with a copy of the header."""

    source: str
    offset: int = 0
    """Added to a row's number in the grid, it gives the number in the file."""
    is_last: bool = True


def grid_of(rows: Iterable[Row], width: int) -> pl.DataFrame:
    """Rows of any length as at most `width` columns of strings."""
    columns = enumerate(islice(zip_longest(*rows), width))
    return pl.DataFrame([pl.Series(str(index), cells, pl.String) for index, cells in columns])


def table_from_grid(
    grid: pl.DataFrame, header: int, block: Block, expected: Sequence[str]
) -> Table:
    """`grid` holds strings, from the sheet's first row on. `header` is a row's index."""
    used, source = used_columns(grid, header), block.source
    if not used:
        raise InputError(f"{source} has only empty cells. Export it again with its data.")
    cells = grid[used].select(pl.all().replace("", None))
    is_empty = ~grid.select(pl.any_horizontal(_is_filled())).to_series().to_numpy()
    kept, warnings = _data_rows(cells, is_empty, header, block)
    frame, rows = cells[kept], kept + 1 + block.offset
    frame.columns = unique_names(cells.row(header))
    warnings += _check_repeated_names(frame, cells.row(header), source, expected)
    if (
        block.is_last
        and frame.height
        and frame.width > 1
        and name_key(frame[-1, 0] or "") in _TOTALS
    ):
        warnings.append(
            f"{source}, row {rows[-1]} looks like a row of totals, and was read as data. "
            "Remove it if it is one."
        )
    return Table(frame, source, rows, tuple(warnings))


def used_columns(grid: pl.DataFrame, header: int) -> list[str]:
    """The columns that have a name or any content."""
    return [column.name for column in grid[header:].select(_is_filled().any()) if column.item()]


def some_rows(numbers: Ints) -> str:
    """Give "row 4" or "7 rows (4, 5, 9 and 4 more)"."""
    if len(numbers) == 1:
        return f"row {numbers[0]}"
    return f"{counted(len(numbers), 'row')} ({listing(numbers.tolist(), 3)})"


def _is_filled() -> pl.Expr:
    return pl.all().str.contains(r"\S").fill_null(False)


def _data_rows(
    cells: pl.DataFrame, is_empty: Bools, header: int, block: Block
) -> tuple[Ints, list[str]]:
    """The indices of the rows that hold data, and a warning for each kind left out."""
    index = np.arange(cells.height)
    is_data = index > header
    skipped = {"above the header": (index < header) & ~is_empty}
    # With one column, an empty row is a missing text, and a text may equal the column's name.
    if cells.width > 1:
        is_header = pl.all_horizontal(pl.all().eq_missing(pl.all().get(header)))
        repeats = cells.select(is_header).to_series().to_numpy()
        skipped["repeating the header"] = is_data & repeats
        end = index[~is_empty][-1] if block.is_last else len(index)
        skipped["with nothing in any cell"] = is_data & is_empty & (index < end)
        is_data &= ~is_empty & ~repeats
    return index[is_data], [
        f"{block.source}: skipped {some_rows(index[mask] + 1 + block.offset)} {reason}."
        for reason, mask in skipped.items()
        if mask.any()
    ]


def _check_repeated_names(
    frame: pl.DataFrame, header: Row, source: str, expected: Sequence[str]
) -> list[str]:
    warnings = []
    for cell, name in zip(header, frame.columns, strict=True):
        if cell == name or cell not in frame.columns:
            continue
        if count_expected([cell], expected) and not frame[name].equals(frame[cell]):
            raise InputError(
                f'{source} has more than one column named "{cell}", and they differ. '
                "Rename or remove all but one."
            )
        warnings.append(f'{source} repeats the column name "{cell}". The later one is "{name}".')
    return warnings
