"""Cells that list several groups, as `a;b` or `["a", "b"]` do."""

import json
import re
from collections.abc import Sequence

from evenhand.io.table import visible

# In order of preference, since a name such as "Black, non-Hispanic" may hold a comma.
_SEPARATORS = ";|\n；、，,"
_BRACKETED = re.compile(r"\[.*\]|\{.*\}|\(\s*(?:['\"].*)?\)|set\(\)", re.DOTALL)
# Python, numpy and PostgreSQL each print a list in their own way.
_ITEM = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]+)),?""")


def split_cells(cells: Sequence[str]) -> list[list[str]]:
    """The names in each of a column's distinct cells. Raises ValueError for nested objects."""
    plain = "".join(cell for cell in cells if not _BRACKETED.fullmatch(cell))
    separator = next((each for each in _SEPARATORS if each in plain), ";")
    split = [_items(c) if _BRACKETED.fullmatch(c) else c.split(separator) for c in cells]
    return [[name for item in items if (name := visible(item).strip())] for items in split]


def first_list(cells: Sequence[str]) -> str | None:
    """A cell that evidently lists groups. A comma shows that only if a part recurs as a group."""
    whole = set(cells)
    for cell in cells:
        parts = [part.strip() for part in re.split(f"[{_SEPARATORS}]", cell)]
        if _BRACKETED.fullmatch(cell):
            if re.search("[\"']|.,.*[]}]$", cell) and not re.fullmatch(r"\[[\d.]+, [\d.]+\]", cell):
                return cell
        elif len(parts) > 1 and (re.search("[;|]", cell) or not whole.isdisjoint(parts)):
            return cell
    return None


def _items(cell: str) -> list[str]:
    try:
        items = json.loads(cell)
    except (ValueError, RecursionError):
        inside = "" if cell == "set()" else cell[1:-1]
        return ["".join(match) for match in _ITEM.findall(inside)]
    if items and (isinstance(items, dict) or any(isinstance(x, list | dict) for x in items)):
        raise ValueError(cell)
    return [str(item) for item in items if item is not None]
