"""Fields inside objects and lists, named by paths such as `results.0.scores.hate`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from evenhand.io.stacking import exact_series
from evenhand.io.table import name_key, plain_value


def paths_among(names: Iterable[str], columns: Iterable[str] = ()) -> list[str]:
    """The names that may be paths. A column that has such a name itself comes first."""
    taken = set(map(name_key, columns))
    return [name for name in dict.fromkeys(names) if "." in name and name_key(name) not in taken]


def roots_of(path: str) -> list[str]:
    """The columns in which the path could start."""
    return [path[:at] for at, character in enumerate(path) if character == "."]


def flattened(record: dict[str, Any], paths: Sequence[str]) -> dict[str, Any]:
    """The record, with a key for each of the paths that it has."""
    for path in paths:
        for key, rest in _steps(path, record):
            if rest and (found := _values_at(record[key], rest)):
                record = {**record, path: record.get(path, found[0])}
    return record


def struct_fields(schema: pl.Schema, names: Iterable[str]) -> list[pl.Expr]:
    """A column for each of the names that is a path into the schema's structs and lists."""
    return [
        field.alias(path)
        for path in paths_among(names, schema)
        for field in [
            each
            for key, rest in _steps(path, schema)
            for each in _fields_at(pl.selectors.by_name(key).as_expr(), schema[key], rest)
        ][:1]
    ]


def with_fields(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """The frame, with a column for each of the names that is a path into it."""
    if fields := struct_fields(frame.schema, names):
        frame = frame.with_columns(fields)
    for path in paths_among(names, frame.columns):
        for key, rest in _steps(path, frame.schema):
            cells = frame[key] if frame[key].dtype == pl.Object else ()
            if any(found := [_values_at(cell, rest) for cell in cells]):
                values = exact_series([each[0] if each else None for each in found])
                frame = frame.with_columns(values.alias(path))
    return frame


def _steps(path: str, keys: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each key with which the path starts, and the rest. A key may hold a dot itself."""
    for start in (*roots_of(path), path):
        alike = (key for key in keys if name_key(str(key)) == name_key(start))
        if (key := start if start in keys else next(alike, None)) is not None:
            yield key, path[len(start) + 1 :]


def _values_at(value: Any, path: str) -> list[Any]:
    """The value in a list, since None is one too. Empty if there is no such path."""
    if not path:
        return [plain_value(value)]
    if isinstance(value, list | np.ndarray):
        value = {str(at): item for at, item in enumerate(value)}
    for key, rest in _steps(path, value) if isinstance(value, dict) else ():
        if found := _values_at(value[key], rest):
            return found
    return []


def _fields_at(field: pl.Expr, dtype: Any, path: str) -> Iterator[pl.Expr]:
    first, _, rest = path.partition(".")
    if not path:
        yield field
    elif dtype == pl.Struct:
        types = dtype.to_schema()
        for key, rest in _steps(path, types):
            yield from _fields_at(field.struct.field(key), types[key], rest)
    elif dtype in (pl.List, pl.Array) and first.isdecimal():
        item = field.cast(pl.List(dtype.inner)).list.get(int(first), null_on_oob=True)
        yield from _fields_at(item, dtype.inner, rest)
