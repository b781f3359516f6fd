"""Putting one table under another, where their columns may differ, without retyping a cell."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from evenhand.data.table import name_key


@dataclass
class Columns:
    """The columns of all the frames seen so far, in order of their first appearance."""

    types: dict[str, pl.DataType] = field(default_factory=dict)
    filled: set[str] = field(default_factory=set)
    """Those that have held a value. The type of an empty column says nothing."""

    def add(self, frame: pl.DataFrame) -> None:
        for column in self._renamed(frame):
            name = column.name
            if column.count() and name in self.filled:
                self.types[name] = _common(self.types[name], column.dtype)
            elif column.count() or name not in self.types:
                self.types[name] = column.dtype
            self.filled |= {name} if column.count() else set()

    def aligned(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The frame with every column, each in the type that holds all its values."""
        present = {column.name: column for column in self._renamed(frame)}
        return pl.DataFrame(
            _as(present.get(name, pl.Series(name, [None] * frame.height)), dtype)
            for name, dtype in self.types.items()
        )

    def _renamed(self, frame: pl.DataFrame) -> list[pl.Series]:
        """A name that differs from an earlier frame's only in case or spaces takes that one."""
        spellings = {name_key(name): name for name in self.types if name not in frame.columns}
        return [
            each
            if each.name in self.types
            else each.alias(spellings.pop(name_key(each.name), each.name))
            for each in frame
        ]


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    if all(frame.schema == frames[0].schema for frame in frames):
        return pl.concat(frames)
    columns = Columns()
    for frame in frames:
        columns.add(frame)
    return pl.concat(map(columns.aligned, frames))


def _common(first: pl.DataType, second: pl.DataType) -> pl.DataType:
    if first == second:
        return first
    if first.is_integer() and second.is_integer() and pl.UInt64 not in (first, second):
        return pl.Int64()
    if first.is_float() and second.is_float():
        return pl.Float64()
    if all(isinstance(each, pl.String | pl.Categorical | pl.Enum) for each in (first, second)):
        return pl.String()
    return pl.Object()


def _as(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    if column.dtype == dtype:
        return column
    if dtype == pl.Object or not column.count():
        return pl.Series(column.name, column.to_list(), dtype)
    return column.cast(dtype)
