"""Fields inside objects and lists, named by paths such as `results.0.scores.hate`.

Many vendors give a list of named scores, such as `[{"label": "toxic", "score": 0.9}, ...]`, sorted
by score. A path picks one by its name, as in `out.toxic`. A path that picks one by its place is
refused once two rows are seen to have different names there.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenhand.errors import InputError, shorten
from evenhand.io.in_memory import table_in_memory
from evenhand.io.stacking import exact_series
from evenhand.io.table import Column, Table, name_key, plain_value

_SCORE_KEY = re.compile("score|confidence|prob|severity|likelihood|logit|value", re.IGNORECASE)
_NAME_KEYS = (
    "label", "category", "class", "name", "categoryname", "classname", "labelname", "tag",
    "attribute", "topic",
)  # fmt: skip
_NO_NAME = re.compile(
    "id$|text|content|model|version|reason|status|time|user|annot|rater|worker", re.I
)
_NAME_LIST_KEYS = ("labels", "categories", "classes", "names")
# Until they are checked, a path's `name` and `stand_in` are columns whose names end like this.
_NAME, _STAND_IN = "\0name", "\0stand-in"


class _Found(NamedTuple):
    value: Any
    name: str | None = None
    """For a score that was picked by its place, the name that it has."""
    stand_in: str | None = None
    """For a list that lacks the name that was asked for, a name that it has."""

    def cells(self, path: str) -> dict[str, Any]:
        notes = {path + _NAME: self.name, path + _STAND_IN: self.stand_in}
        return {path: self.value} | {key: note for key, note in notes.items() if note is not None}


def paths_among(names: Iterable[str], columns: Iterable[str] = ()) -> list[str]:
    """The names that may be paths. A column that has such a name itself comes first."""
    taken = set(map(name_key, columns))
    return [name for name in dict.fromkeys(names) if "." in name and name_key(name) not in taken]


def roots_of(path: str) -> list[str]:
    """The columns in which the path could start."""
    return [path[:at] for at, character in enumerate(path) if character == "."]


def flattened(record: dict[str, Any], paths: Sequence[str]) -> dict[str, Any]:
    """The record, with a key for each of the paths that it has. `FieldReader` must check them."""
    for path in paths:
        if path not in record and (found := _value_at(record, path)):
            record = record | found.cells(path)
    return record


def struct_fields(schema: pl.Schema, names: Iterable[str]) -> list[pl.Expr]:
    """A column for each of the names that polars can follow through structs and lists alone."""
    fields = (
        (path, next(_fields_at(None, schema, path), None)) for path in paths_among(names, schema)
    )
    return [found.alias(path) for path, found in fields if found is not None]


def columns_behind(path: str, columns: Sequence[str]) -> list[str]:
    """The columns that are needed to follow the path: its first, and any list of names."""
    roots = [key for key, _ in _steps(path, dict.fromkeys(columns))]
    names = _key_among(_NAME_LIST_KEYS, columns) if roots else None
    return list(dict.fromkeys([*roots, *([names] if names else [])]))


@dataclass
class FieldReader:
    """Gives each chunk of a source a column for each of the names that is a path into it."""

    names: Sequence[str]
    _first_names: dict[str, str] = field(default_factory=dict)

    def read(self, table: Table) -> Table:
        frame = table.frame
        if fields := struct_fields(frame.schema, self.names):
            frame = frame.with_columns(fields)
        for path in paths_among(self.names, frame.columns):
            frame = frame.with_columns(_walked(frame, path))
        return self.checked(replace(table, frame=frame))

    def checked(self, table: Table) -> Table:
        """Refuse a path that does not lead to the same named score in every row."""
        notes = [
            table.frame[name] for name in table.frame.columns if name.endswith((_NAME, _STAND_IN))
        ]
        for names in filter(pl.Series.count, notes):
            scores = table.column(names.name.partition("\0")[0], "--score")
            if names.name.endswith(_STAND_IN):
                raise _no_such_name(scores, names)
            first = self._first_names.setdefault(names.name, names.drop_nulls()[0])
            if len(others := (names != first).arg_true()):
                raise _name_varies(scores, others[0], first, names[others[0]])
        return (
            replace(table, frame=table.frame.drop(each.name for each in notes)) if notes else table
        )


def with_fields(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """The frame, with a column for each of the names that is a path into it."""
    return FieldReader(names).read(table_in_memory(frame)).frame


def _no_such_name(scores: Column, stand_ins: pl.Series) -> InputError:
    at = stand_ins.is_not_null().arg_true()[0]
    return InputError(
        f'{scores.place(at)}: the list has a score named "{shorten(stand_ins[at])}", but none of '
        "that name. Check the name, or log the scores of all the labels and not only the highest."
    )


def _name_varies(scores: Column, at: int, earlier: str, name: str) -> InputError:
    # The path to the list, without the place and what follows it.
    start = re.sub(r"\.\d+(?:\.[^.]*)?$", "", scores.values.name, count=1)
    return InputError(
        f'{scores.place(at)} is the score of "{shorten(name)}", but in an earlier row that place '
        f'holds the score of "{shorten(earlier)}". Pick the score by its name, as in '
        f'"{start}.{earlier}" or "{start}.{name}".'
    )


def _walked(frame: pl.DataFrame, path: str) -> list[pl.Series]:
    """The path's column and its names, found row by row. Empty if no row has the path."""
    columns = frame.select(pl.selectors.by_name(columns_behind(path, frame.columns)))
    if not any(each.is_nested() or each == pl.Object for each in columns.dtypes):
        return []
    found = [_value_at(row, path) for row in columns.iter_rows(named=True)]
    if not any(found):
        return []
    values, names, stand_ins = map(
        exact_series, zip(*(each or _Found(None) for each in found), strict=True)
    )
    if values.dtype == pl.Float64 and "Float32" in str(columns.schema):
        narrow = values.cast(pl.Float32)
        values = narrow if narrow.cast(pl.Float64).equals(values) else values
    return [values.alias(path), names.alias(path + _NAME), stand_ins.alias(path + _STAND_IN)]


def _steps(path: str, keys: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each key with which the path starts, and the rest. A key may hold a dot itself."""
    for start in (*roots_of(path), path):
        alike = (key for key in keys if name_key(str(key)) == name_key(start))
        if (key := start if start in keys else next(alike, None)) is not None:
            yield key, path[len(start) + 1 :]


def _value_at(value: Any, path: str) -> _Found | None:
    """None if there is no such path."""
    if not path:
        return _Found(plain_value(value))
    if isinstance(value, list | tuple | np.ndarray):
        return _item_at(list(value), path)
    if not isinstance(value, dict):
        return None
    for key, rest in _steps(path, value):
        if found := _value_at(_with_names(value[key], value) if rest else value[key], rest):
            return found
    return None


def _with_names(scores: Any, owner: dict[str, Any]) -> Any:
    """Pair a list of scores with a list of their names beside it, as zero-shot models give them."""
    if (
        not isinstance(scores, list | np.ndarray)
        or (key := _key_among(_NAME_LIST_KEYS, owner)) is None
    ):
        return scores
    names = owner[key]
    is_paired = isinstance(names, list | np.ndarray) and len(names) == len(scores)
    if is_paired and all(isinstance(each, str) for each in names) and all(map(_is_number, scores)):
        return list(zip(names, scores, strict=True))
    return scores


def _item_at(items: list[Any], path: str) -> _Found | None:
    first, _, rest = path.partition(".")
    if first.isdecimal():
        if int(first) >= len(items):
            return None
        item = items[int(first)]
        if isinstance(item, tuple) and not rest:
            return _Found(plain_value(item[1]), item[0])
        found = _value_at(item, rest)
        if found and _is_number(found.value) and "." not in rest and found.name is None:
            is_score = isinstance(found.value, float) or rest == "1" or _is_score_key(rest)
            is_score &= _key_among(_NAME_KEYS, [rest]) is None
            return found._replace(name=_name_of(item) if is_score else None)
        return found
    named = {name: item for item in items if (name := _name_of(item)) is not None}
    for name, rest in _steps(path, named):
        return _value_at(named[name], rest) if rest else _Found(_score_of(named[name]))
    return _Found(None, stand_in=next(iter(named))) if named else None


def _name_of(item: Any) -> str | None:
    """The name in an object such as {"label": "toxic", "score": 0.9}, or in such a pair."""
    if isinstance(item, list | tuple):
        is_pair = len(item) == 2 and isinstance(item[0], str) and _is_number(item[1])
        return item[0] if is_pair else None
    if not isinstance(item, dict):
        return None
    if (key := _key_among(_NAME_KEYS, item)) and str(item[key]).isdecimal():
        return f"label_{item[key]}"  # In a path, a bare number is a place.
    texts = {key: value for key, value in item.items() if isinstance(value, str)}
    key = _name_key_among(texts, any(isinstance(value, float) for value in item.values()))
    return None if key is None else texts[key]


def _name_key_among(keys: Collection[str], has_fraction: bool) -> str | None:
    """Of an object's keys for texts: a usual key for a name, or the only one beside a score."""
    others = [key for key in keys if has_fraction and not _NO_NAME.search(key)]
    return _key_among(_NAME_KEYS, keys) or (others[0] if len(others) == 1 else None)


def _key_among(usual: Sequence[str], keys: Iterable[str]) -> str | None:
    spelled = {name_key(str(key)).replace(" ", ""): key for key in keys}
    return next((spelled[key] for key in usual if key in spelled), None)


def _score_of(item: Any) -> Any:
    """A named item's only score or, if it has several, the whole item."""
    if not isinstance(item, dict):
        return plain_value(item[1])
    numbers = [key for key, value in item.items() if _is_number(value)]
    keys = [
        key for key in item if _is_score_key(key) and (key in numbers or not numbers)
    ] or numbers
    return plain_value(item[keys[0]] if len(keys) == 1 else item)


def _is_score_key(key: str) -> bool:
    return bool(_SCORE_KEY.search(key))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | np.number) and not isinstance(value, bool)


def _fields_at(struct: pl.Expr | None, types: Mapping[str, Any], path: str) -> Iterator[pl.Expr]:
    """The path's field in a struct, or in a frame if that is None. Named scores are left out."""
    for key, rest in _steps(path, types):
        found = pl.selectors.by_name(key).as_expr() if struct is None else struct.struct.field(key)
        dtype, has_names = types[key], _key_among(_NAME_LIST_KEYS, types) is not None
        while dtype in (pl.List, pl.Array) and (place := rest.partition(".")[0]).isdecimal():
            found = found.cast(pl.List(dtype.inner)).list.get(int(place), null_on_oob=True)
            dtype, rest = dtype.inner, rest[len(place) + 1 :]
            if (has_names and dtype.is_numeric()) or ("." not in rest and _may_be_named(dtype)):
                return
        if not rest:
            yield found
        elif dtype == pl.Struct:
            yield from _fields_at(found, dtype.to_schema(), rest)


def _may_be_named(item: Any) -> bool:
    fields = item.to_schema() if item == pl.Struct else {}
    texts = [key for key, dtype in fields.items() if dtype == pl.String]
    has_fraction = any(each.is_float() for each in fields.values())
    return bool(_key_among(_NAME_KEYS, fields) or _name_key_among(texts, has_fraction))
