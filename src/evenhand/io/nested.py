"""Fields inside objects and lists, named by paths such as `results.0.scores.hate`.

Many vendors give a list of named scores, such as `[{"label": "toxic", "score": 0.9}, ...]`, sorted
by score. A path picks one by its name, as in `out.toxic`. A path that picks one by its place is
refused once two rows are seen to have different names there. So is the score in a lone object, if
it turns out to be the highest one in every row.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenhand.errors import InputError, shorten
from evenhand.io.in_memory import table_in_memory
from evenhand.io.named_scores import (
    class_key,
    has_usual_name,
    is_named_score,
    may_be_named,
    name_list_key,
    names_of,
    score_of,
    with_names,
)
from evenhand.io.stacking import exact_series
from evenhand.io.table import NO_SCORES, Column, Table, name_key, plain_value
from evenhand.spelling import option

# Until they are checked, a path's `name`, `stand_in` and `label` are columns that end like this.
_NOTES = _NAME, _STAND_IN, _LABEL = "\0name", "\0stand-in", "\0label"


class _Found(NamedTuple):
    value: Any
    name: str | None = None
    """For a score that was picked by its place, the name that it has."""
    stand_in: str | None = None
    """For a list that lacks the name that was asked for, a name that it has."""
    label: Any = None
    """For a score in a lone object, the label beside it."""

    def cells(self, path: str) -> dict[str, Any]:
        notes = {path + end: note for end, note in zip(_NOTES, self[1:], strict=True)}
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
    return [
        column.alias(path + end)
        for path in paths_among(names, schema)
        for end, column in next(_fields_at(None, schema, path), {}).items()
    ]


def notes_among(columns: Iterable[str]) -> list[str]:
    """The columns that come with a field, for `FieldReader` to check it by."""
    return [name for name in columns if name.endswith(_NOTES)]


def columns_behind(path: str, columns: Sequence[str]) -> list[str]:
    """The columns that are needed to follow the path: its first, and any list of names."""
    roots = [key for key, _ in _steps(path, dict.fromkeys(columns))]
    names = name_list_key(columns) if roots else None
    return list(dict.fromkeys([*roots, *([names] if names else [])]))


@dataclass
class _LabelledScores:
    """What has been seen of the scores in lone objects, such as {"label": "ok", "score": 0.9}."""

    title: str
    labels: set[str] = field(default_factory=set)
    lowest: float = np.inf
    highest: float = -np.inf

    def add(self, scores: Column, labels: pl.Series) -> None:
        numbers = scores.with_lists_as_text().values.cast(pl.Float64, strict=False).to_numpy()
        self.lowest = np.fmin.reduce(numbers, initial=self.lowest)
        self.highest = np.fmax.reduce(numbers, initial=self.highest)
        found = replace(scores, values=labels).with_lists_as_text().strings()
        self.labels.update(found.drop_nulls().unique().head(3))

    def refuse_top_scores(self) -> None:
        """The highest of two classes' scores is never below a half, nor of three below a third."""
        whole = 1 if self.highest <= 1 else 100
        classes = min(len(self.labels), 3)
        if classes > 1 and whole / classes <= self.lowest <= self.highest <= whole:
            first, second = map(shorten, sorted(self.labels)[:2])
            raise InputError(
                f"{self.title} is never below {self.lowest:g}, whether the label beside it is "
                f'"{first}" or "{second}". So it is the score of whichever label won, and not of '
                f"the flagged one. Pass the label's field as {option('--pred')}, or log the "
                "scores of all the labels."
            )


@dataclass
class FieldReader:
    """Gives each chunk of a source a column for each of the names that is a path into it."""

    names: Sequence[str]
    _first_names: dict[str, str] = field(default_factory=dict)
    _labelled: dict[str, _LabelledScores] = field(default_factory=dict)

    def with_fields(self, table: Table) -> Table:
        """The chunk with those columns, yet to be `checked`."""
        frame = table.frame
        if fields := struct_fields(frame.schema, self.names):
            frame = frame.with_columns(fields)
        for path in paths_among(self.names, frame.columns):
            frame = frame.with_columns(_walked(frame, path))
        return replace(table, frame=frame)

    def checked(self, chunks: Iterable[Table]) -> Iterator[Table]:
        """Refuse a path that does not lead to the same named score in every row."""
        for table in chunks:
            notes = notes_among(table.frame.columns)
            for names in filter(pl.Series.count, map(table.frame.get_column, notes)):
                self._check(table.column(names.name.partition("\0")[0], "--score"), names)
            yield replace(table, frame=table.frame.drop(notes)) if notes else table
        for each in self._labelled.values():
            each.refuse_top_scores()

    def _check(self, scores: Column, names: pl.Series) -> None:
        if names.name.endswith(_STAND_IN):
            raise _no_such_name(scores, names)
        if names.name.endswith(_LABEL):
            self._labelled.setdefault(names.name, _LabelledScores(scores.title)).add(scores, names)
            return
        first = self._first_names.setdefault(names.name, names.drop_nulls()[0])
        if len(others := (names != first).arg_true()):
            raise _name_varies(scores, others[0], first, names[others[0]])


def with_fields(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """The frame, with a column for each of the names that is a path into it."""
    reader = FieldReader(names)
    (table,) = reader.checked([reader.with_fields(table_in_memory(frame))])
    return table.frame


def _no_such_name(scores: Column, stand_ins: pl.Series) -> InputError:
    at = stand_ins.is_not_null().arg_true()[0]
    return InputError(
        f'{scores.place(at)}: the list has a score named "{shorten(stand_ins[at])}", but none of '
        "that name. Check the name, or log the scores of all the labels and not only the highest."
    )


def _name_varies(scores: Column, at: int, earlier: str, name: str) -> InputError:
    # The path to the list, without the place and what follows it.
    start = re.sub(r"\.\d+(?:\.\d+|(?:\.\D[^.]*)*)$", "", scores.values.name, count=1)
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
    values, *notes = map(exact_series, zip(*(each or _Found(None) for each in found), strict=True))
    if values.dtype == pl.Float64 and "Float32" in str(columns.schema):
        narrow = values.cast(pl.Float32)
        values = narrow if narrow.cast(pl.Float64).equals(values) else values
    return [values.alias(path), *map(pl.Series.alias, notes, (path + end for end in _NOTES))]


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
        if not rest:
            label = class_key(value, str(key))
            return _Found(plain_value(value[key]), label=label and plain_value(value[label]))
        if found := _value_at(with_names(value[key], value), rest):
            return found
    return None


def _item_at(items: list[Any], path: str) -> _Found | None:
    place, _, rest = path.partition(".")
    if not place.isdecimal():
        return _named_item(items, path) if items else _Found(NO_SCORES)
    if (at := int(place)) >= len(items):
        return None
    if isinstance(items[at], tuple) and not rest:
        return _Found(plain_value(items[at][1]), items[at][0])
    found = _value_at(items[at], rest)
    if not found or found.name is not None or not is_named_score(items, rest, found.value):
        return found
    if len(items) > 1 or has_usual_name(items[at]):
        return found._replace(name=names_of(items)[at], label=None)
    # A lone result's text may as well be its language, or the action that was taken.
    return found._replace(label=names_of(items)[at])


def _named_item(items: list[Any], path: str) -> _Found | None:
    named = {name: item for name, item in zip(names_of(items), items, strict=True) if name}
    for name, rest in _steps(path, named):
        found = _value_at(named[name], rest) if rest else _Found(score_of(named[name]))
        return found and found._replace(label=None)
    return _Found(None, stand_in=next(iter(named))) if named else None


def _fields_at(
    struct: pl.Expr | None, types: Mapping[str, Any], path: str
) -> Iterator[dict[str, pl.Expr]]:
    """The path's field in a struct, or in a frame if that is None, and any label beside it.

    Scores in a list of named ones are left out.
    """
    for key, rest in _steps(path, types):
        found = pl.selectors.by_name(key).as_expr() if struct is None else struct.struct.field(key)
        dtype, has_names = types[key], name_list_key(types) is not None
        if struct is not None and not rest and (label := class_key(types, key)):
            yield {"": found, _LABEL: struct.struct.field(label)}
        while dtype in (pl.List, pl.Array) and (place := rest.partition(".")[0]).isdecimal():
            found = found.cast(pl.List(dtype.inner)).list.get(int(place), null_on_oob=True)
            dtype, rest = dtype.inner, rest[len(place) + 1 :]
            if (has_names and dtype.is_numeric()) or may_be_named(dtype):
                return
        if not rest:
            yield {"": found}
        elif dtype == pl.Struct:
            yield from _fields_at(found, dtype.to_schema(), rest)
