"""Cells that hold a list of labels, groups or votes, as people and programs write one."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence

from evenhand.errors import InputError, shorten
from evenhand.io.table import is_null, visible

# In order of preference, since a name such as "Black, non-Hispanic" may hold a comma.
_SEPARATORS = (";", r"\|", r"[\n\t\x01\x02]", r"(?<=\S)#(?=\S)| # ", "；", "、", "，", ",")
# Names often hold these too, as "Asian/Pacific Islander" does.
_DOUBTFUL_SEPARATORS = (
    "/",
    r"\+",
    "&",
    r"\^",
    "~",
    ":",
    r"\\",
    "[·•>*@$%]|__",
    " - ",
    " and | or ",
)
# As JSON, Python, numpy, R, Scala and PostgreSQL print a list.
_BRACKETED = re.compile(
    r"(?:array\(|tensor\()?\[(.*)\](?:(?:, dtype=.*)?\))?|(?:frozenset\()?\{(.*)\}\)?"
    r"|\((\s*|\s*['\"].*|.*,.*)\)"
    r"|(?:c|set|list|Vector|List|Array|ArraySeq|WrappedArray)\((.*)\)",
    re.DOTALL,
)
_ITEM = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,;|]+))[,;|]?""")
_NUMPY_SCALAR = re.compile(r"np\.\w+\((.*?)\)")
_PRINTED_VALUE = re.compile(r"-?\d+\.?\d*|true|false|yes|no|nan|none|na|<na>", re.IGNORECASE)


def split_cells(
    cells: Sequence[str], title: str, is_known: Callable[[str], bool] = lambda item: False
) -> list[list[str]]:
    """The items in each of a column's distinct cells.

    The column has one separator. A doubtful one counts only if it parts off an item that
    `is_known`, or that fills another cell alone. A space must part off nothing but such items.
    """
    printed = [printed_items(cell, title) for cell in cells]
    plain = "\0".join(cell for cell, items in zip(cells, printed, strict=True) if items is None)
    separator = next((each for each in _SEPARATORS if re.search(each, plain)), ";")
    lists = [
        _parts(cell, separator) if items is None else items
        for cell, items in zip(cells, printed, strict=True)
    ]
    # In brackets, the items are as their writer meant them.
    if any(printed) or any(len(items) > 1 for items in lists):
        return lists
    if doubtful := _doubtful_separator([item for items in lists for item in items], is_known):
        return [[part for item in items for part in _parts(item, doubtful)] for items in lists]
    return lists


def possible_items(cell: str, title: str) -> list[str]:
    """What one cell lists under any separator but a space, for finding a known item in it."""
    if (items := printed_items(cell, title)) is not None:
        return items
    separators = (*_SEPARATORS, *_DOUBTFUL_SEPARATORS)
    splits = (_parts(cell, each) for each in (*separators, "|".join(separators)))
    # Some programs end each item with the separator, even a lone one.
    lone = [cell.strip(";|, ")] if cell != cell.strip(";|, ") else []
    return [item for items in splits if len(items) > 1 for item in items] or lone


def printed_items(cell: str, title: str) -> list[str] | None:
    """The items of a list in brackets. None for any other cell."""
    if not (bracketed := _BRACKETED.fullmatch(cell)):
        return None
    try:
        items = json.loads(cell)
    except (ValueError, RecursionError):
        inside = _NUMPY_SCALAR.sub(r"\1", "".join(bracketed.groups("")))
        if all(map(_PRINTED_VALUE.fullmatch, words := inside.replace(",", " ").split())):
            inside = ",".join(word.removesuffix(".") for word in words)
        found = _ITEM.findall(inside)
        items = ["".join(each) for each in found if each[2].strip() != "None"]
    if items and (isinstance(items, dict) or any(isinstance(x, list | dict) for x in items)):
        raise InputError(
            f"{title} holds objects, such as {shorten(cell)}. Choose a column of plain lists, or "
            "name the fields inside the objects, as in COLUMN.FIELD."
        )
    return [name for item in items if item is not None and (name := visible(str(item)).strip())]


def first_list(cells: Sequence[str]) -> str | None:
    """A cell that looks like a list: by its brackets or separator, or as a part of it recurs."""
    whole, any_separator = set(cells), "|".join((*_SEPARATORS, *_DOUBTFUL_SEPARATORS))
    for cell in cells:
        parts = _parts(cell, any_separator)
        if _BRACKETED.fullmatch(cell):
            is_range = re.fullmatch(r"[\[(][\d.]+, [\d.]+[\])]", cell)
            if re.search(r"[\"']|.,.*[]}]$|\w\(.*,", cell) and not is_range:
                return cell
        elif len(parts) > 1 and (re.search("[;|]", cell) or not whole.isdisjoint(parts)):
            return cell
    return None


def joined_names(names: Sequence[str]) -> str | None:
    """A name such as "deaf_blind", each of whose words stands alone too, or in another pair."""
    words = {name: re.findall(r"[^\W_]+", name.casefold()) for name in names}
    alone = {own[0] for own in words.values() if len(own) == 1}
    joined = {name: own for name, own in words.items() if len(own) > 1 and alone & set(own)}
    uses = Counter(word for own in {*map(frozenset, joined.values())} for word in own)
    is_list = {name: all(x in alone or uses[x] > 1 for x in own) for name, own in joined.items()}
    return next(filter(is_list.get, joined), None)


def _doubtful_separator(items: Sequence[str], is_known: Callable[[str], bool]) -> str | None:
    alone = {item.casefold() for item in items}

    def is_item(part: str) -> bool:
        return part.casefold() in alone or is_known(part)

    unknown = [item for item in items if not is_known(item)]
    for separator in _DOUBTFUL_SEPARATORS:
        splits = (_parts(item, separator) for item in unknown)
        if any(len(parts) > 1 and any(map(is_item, parts)) for parts in splits):
            return separator
    words = [word for item in unknown if " " in item for word in item.split()]
    return " " if words and all(map(is_item, words)) else None


def _parts(cell: str, separator: str) -> list[str]:
    """N/A and \\N are one item each."""
    parts = [cell] if is_null(cell) else re.split(separator, cell)
    return [name for part in parts if (name := visible(part).strip())]
