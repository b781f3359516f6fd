"""Finding the header among the first rows of a sheet, and naming its columns."""

import statistics
from collections.abc import Sequence

from evenhand.data.table import name_key

Row = Sequence[str | None]

SEARCHED_ROWS = 50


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
