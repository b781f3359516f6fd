"""Joining chunks whose columns or types differ, without changing a cell."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

import polars as pl

from evenhand.io.table import name_key

_PLAIN_TYPES: dict[type, pl.DataType] = {str: pl.String(), bool: pl.Boolean(), float: pl.Float64()}


def exact_series(values: Sequence[Any]) -> pl.Series:
    """A typed column where one type fits every value, and else a column of objects."""
    # Left to guess, polars turns true into 1, 7 into "7", and gives objects each other's keys.
    dtype = _common_type(values)
    return mixed_series(values) if dtype is None else pl.Series("", values, dtype)


def mixed_series(values: Sequence[Any]) -> pl.Series:
    """A column of objects in which 1.0 is 1, since a chunk of floats cannot tell the two apart."""
    cells = [int(value) if _is_whole_float(value) else value for value in values]
    return pl.Series("", cells, pl.Object)


def _is_whole_float(value: object) -> bool:
    return isinstance(value, float) and value.is_integer() and abs(value) <= 2**53


def _common_type(values: Sequence[Any]) -> pl.DataType | None:
    present = [value for value in values if value is not None]
    kinds = set(map(type, present)) or {str}
    if kinds == {int}:
        return pl.Int64() if max(map(abs, present)) < 2**63 else None
    if kinds == {int, float}:
        is_exact = all(abs(value) <= 2**53 for value in present if type(value) is int)
        return pl.Float64() if is_exact else None
    if kinds == {list}:
        inner = _common_type([item for items in present for item in items])
        return None if inner is None else pl.List(inner)
    if kinds == {dict}:
        return _struct_type(present)
    return _PLAIN_TYPES.get(kinds.pop()) if len(kinds) == 1 else None


def _struct_type(objects: Sequence[dict[str, Any]]) -> pl.DataType | None:
    keys = objects[0].keys()
    if not keys or any(other.keys() != keys for other in objects):
        return None
    types = {key: _common_type([each[key] for each in objects]) for key in keys}
    fields = {key: dtype for key, dtype in types.items() if dtype is not None}
    return pl.Struct(fields) if len(fields) == len(keys) else None


@dataclass
class MergedSchema:
    """The columns of all the frames seen so far, in order of their first appearance."""

    types: dict[str, pl.DataType] = field(default_factory=dict)
    filled: set[str] = field(default_factory=set)
    """Those that have held a value. The type of an empty column says nothing."""
    inexact: set[str] = field(default_factory=set)
    """Those that have held a whole number that a float cannot."""

    def add(self, frame: pl.DataFrame) -> None:
        for column in self._renamed(frame):
            name, dtype = column.name, column.dtype
            if dtype.is_integer() and (column.cast(pl.Float64).abs() >= 2**53).any():
                self.inexact.add(name)
            if dtype == pl.List and not column.list.len().sum():
                dtype = pl.List(pl.Null)
            if column.count() and name in self.filled:
                self.types[name] = _common(self.types[name], dtype, name in self.inexact)
            elif column.count() or name not in self.types:
                self.types[name] = dtype
            self.filled |= {name} if column.count() else set()

    def aligned(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The frame with every column, each in the type that holds all its values."""
        present = {column.name: column for column in self._renamed(frame)}
        columns = [
            _as(present[name] if name in present else pl.Series(name, [None] * frame.height), dtype)
            for name, dtype in self.types.items()
        ]
        return frame_of(columns, frame.height)

    def _renamed(self, frame: pl.DataFrame) -> list[pl.Series]:
        """A name that differs from an earlier frame's only in case or spaces takes that one."""
        spellings = {name_key(name): name for name in self.types if name not in frame.columns}
        new = [name for name in frame.columns if name not in self.types]
        names = {name: spellings.pop(name_key(name), name) for name in new}
        return [column.alias(names.get(column.name, column.name)) for column in frame]


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    if all(frame.schema == frames[0].schema for frame in frames):
        return pl.concat(frames)
    columns = MergedSchema()
    for frame in frames:
        columns.add(frame)
    return pl.concat(map(columns.aligned, frames))


def frame_of(columns: Sequence[pl.Series], height: int) -> pl.DataFrame:
    """A frame that keeps its height even without a column."""
    return pl.DataFrame(columns) if columns else pl.DataFrame(height=height)


def _common(first: pl.DataType, second: pl.DataType, has_huge_integers: bool) -> pl.DataType:
    both = first, second
    if first == second:
        return first
    if all(each == pl.List for each in both) and pl.List(pl.Null) in both:
        return second if first == pl.List(pl.Null) else first
    if all(each.is_integer() for each in both) and pl.UInt64 not in both:
        return pl.Int64()
    if all(each.is_integer() or each.is_float() for each in both) and not has_huge_integers:
        return pl.Float64()
    if all(isinstance(each, pl.String | pl.Categorical | pl.Enum) for each in both):
        return pl.String()
    times = [each for each in both if isinstance(each, pl.Datetime)]
    if len(times) == 2 and times[0].time_zone == times[1].time_zone:
        return min(times, key=lambda each: ["ns", "us", "ms"].index(each.time_unit))
    return pl.Object()


def _as(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    if column.dtype == dtype:
        return column
    if column.dtype == pl.Float32:
        # A plain cast would turn 0.8 into 0.80000001.
        column = column.cast(pl.String).cast(pl.Float64)
    if dtype == pl.Object:
        return mixed_series(column.to_list()).alias(column.name)
    if dtype == pl.List or not column.count():
        return pl.Series(column.name, column.to_list(), dtype)
    return column.cast(dtype)


@dataclass
class Spool:
    """Chunks kept on disk until the last one has settled the columns and their types."""

    file: IO[bytes]
    """A nameless temporary file, so that only what this process pickled is ever unpickled."""
    columns: MergedSchema = field(default_factory=MergedSchema)
    places: list[int] = field(default_factory=list)

    def add(self, frame: pl.DataFrame) -> None:
        self.columns.add(frame)
        self.places.append(self.file.tell())
        cells = [(c.name, c.to_list() if c.dtype == pl.Object else c) for c in frame]
        pickle.dump((frame.height, cells), self.file)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for place in self.places:
            self.file.seek(place)
            height, stored = pickle.load(self.file)
            columns = [
                pl.Series(name, cells, pl.Object) if isinstance(cells, list) else cells
                for name, cells in stored
            ]
            yield self.columns.aligned(frame_of(columns, height))
