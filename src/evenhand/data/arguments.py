"""From a Python caller's arguments to a table, and the names of its columns.

Arrays become the columns of a table in memory, so that they take the same path as a file.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evenhand.data.design import SAMPLE_COLUMNS
from evenhand.data.groups.grouping import are_marks
from evenhand.data.sample_file import COMPARED, ROUND
from evenhand.errors import InputError, listing
from evenhand.io.files import refuse_overwriting
from evenhand.io.in_memory import (
    any_column,
    as_column,
    as_frame,
    as_text_column,
    check_aligned,
    from_torch,
    table_in_memory,
)
from evenhand.io.nested import roots_of, with_fields
from evenhand.io.reader import would_be_read
from evenhand.io.table import Table
from evenhand.spelling import keyword_for

_SEVERAL_COLUMNS = ("groups", "members", "votes")
_DEFAULT_COLUMNS = ("text", "label", ROUND, COMPARED, *SAMPLE_COLUMNS)


def gather(
    data: Any, arguments: Mapping[str, Any], keeps_others: bool = False
) -> tuple[str | Table, dict[str, tuple[str, ...]]]:
    """The file's name or the table, and the columns that each of the `arguments` stands for.

    An argument holds a value for each row, or names columns of `data`. `keeps_others` keeps the
    columns of a frame that no argument names.
    """
    is_as_read = _is_path(data) or isinstance(data, Mapping | Table) or hasattr(data, "iloc")
    data = data if data is None or is_as_read else as_frame(data)
    names: dict[str, tuple[str, ...]] = {}
    arrays: dict[str, Any] = {}
    for argument in sorted(arguments, key=lambda name: name not in _SEVERAL_COLUMNS):
        if (value := _sized(arguments[argument])) is None:
            continue
        if data is not None and _are_names(value, data):
            names[argument] = several(value)
        else:
            own = {_unused(name, arrays): each for name, each in _arrays(argument, value).items()}
            names[argument], arrays = tuple(own), arrays | own
        if argument not in _SEVERAL_COLUMNS and (count := len(names[argument])) != 1:
            raise InputError(f"{_keyword(argument)} names {count} columns. Pass the name of one.")
    if isinstance(data, Table):
        return data, names
    if _is_path(data):
        if arrays:
            raise InputError(
                f"data is a file, so {listing(arrays)} must be the name of a column in it. To pass "
                "values, read the file into a frame first."
            )
        return os.fspath(data), names
    named = [name for each in names.values() for name in each]
    roots = [root for name in named for root in roots_of(name)]
    needed = None if keeps_others else [*_DEFAULT_COLUMNS, *named, *roots]
    listed = [name for argument in _SEVERAL_COLUMNS for name in names.get(argument, ())]
    frame = _frame(data, needed, arrays, next(iter(names.get("texts", ())), None), listed)
    return table_in_memory(with_fields(frame, named)), names


def _keyword(argument: str) -> str:
    """Functions differ in what they call the labels."""
    return keyword_for("--label") if argument == "labels" else argument


def _arrays(argument: str, value: Any) -> dict[str, Any]:
    if argument in _SEVERAL_COLUMNS:
        return _group_columns(value, argument)
    return {_keyword(argument): value}


def several(value: Any) -> tuple[Any, ...]:
    """An argument that may be absent, one value or many."""
    if (value := from_torch(value)) is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def paths_among(*arguments: Any) -> list[str | Path]:
    """Those that name a file, which an output must therefore not replace."""
    return [each for each in arguments if _is_path(each)]


def refuse_clobbering(outputs: Sequence[str | Path | None], data: Any, *inputs: Any) -> None:
    """An output may neither replace an input, nor land where it would be read as more data."""
    paths = [Path(each) for each in outputs if each]
    refuse_overwriting(paths, paths_among(data, *inputs))
    for path in paths:
        if _is_path(data) and would_be_read(path, os.fspath(data)):
            raise InputError(f"{path} would become a part of {data}. Write it somewhere else.")


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _are_names(value: Any, data: Any) -> bool:
    """A list of strings could also be a value for each row of a frame."""
    if isinstance(value, str):
        return True
    if not (isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)):
        return False
    if _is_path(data) or isinstance(data, Table) or not value:
        return True
    columns = data if isinstance(data, Mapping) else data.columns
    return len(set(value)) == len(value) and any(
        each in columns for name in value for each in (name, *roots_of(name))
    )


def _frame(
    data: Any,
    needed: list[str] | None,
    arrays: dict[str, Any],
    text: str | None,
    groups: Sequence[str],
) -> pl.DataFrame:
    columns = [
        as_text_column(values, name)
        if name == text
        else _group_column(values, name)
        if name in groups
        else as_column(values, name).values
        for name, values in arrays.items()
    ]
    frame = None if data is None else as_frame(data, needed)
    check_aligned({"data": data if hasattr(data, "iloc") else frame, **arrays})
    return pl.DataFrame(columns) if frame is None else frame.with_columns(columns)


def _group_column(values: Any, name: str) -> pl.Series:
    """Its rows may hold lists of groups."""
    is_one_column = isinstance(values, list | tuple) or getattr(values, "ndim", None) == 1
    return any_column(values, name) if is_one_column else as_column(values, name).values


def _are_lists_of_names(rows: list[Any]) -> bool:
    """As opposed to the rows of a matrix of 0 and 1."""
    if any(not isinstance(row, list | tuple) or len(row) != len(rows[0]) for row in rows):
        cells = [cell for row in rows if isinstance(row, list | tuple) for cell in row]
        return not all(cell in (0, 1) for cell in cells)
    names = {cell for row in rows for cell in row if isinstance(cell, str)}
    return bool(names) and not are_marks(sorted(names))


def _group_columns(values: Any, name: str) -> dict[str, Any]:
    """One column, or those of a dict, a data frame or a matrix."""
    values = from_torch(values)
    if isinstance(values, Mapping):
        named = {str(key): _sized(each) for key, each in values.items()}
    elif hasattr(values, "columns"):
        named = {str(key): values[key] for key in values.columns}
    elif isinstance(values, np.ndarray) and values.ndim == 2:
        named = {str(at): each for at, each in enumerate(values.T)}
    elif isinstance(values, list) and values and isinstance(values[0], list | tuple):
        if name == "votes" or (name == "members" and _are_lists_of_names(values)):
            return {name: [list(row) if isinstance(row, tuple) else row for row in values]}
        if any(not isinstance(row, list | tuple) or len(row) != len(values[0]) for row in values):
            raise InputError(
                f"The rows of {name} differ in length. For groups that overlap, pass members, "
                "with a 0/1 column for each group or a list of names for each row."
            )
        named = {str(at): each for at, each in enumerate(zip(*values, strict=True))}
    else:
        named = {name: _sized(values)}
    if not named:
        raise InputError(f"{name} has no columns. Pass one or more.")
    return named


def _unused(name: str, taken: Mapping[str, Any]) -> str:
    """A group may be called "labels" or "texts" too."""
    return _unused(f"{name} argument", taken) if name in taken else name


def _sized(values: Any) -> Any:
    """A generator as a list, so that its length can be checked."""
    return list(values) if isinstance(values, Iterator) else values
