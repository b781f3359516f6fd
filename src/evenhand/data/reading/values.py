"""JSON values as a column that gives the same values back."""

from collections.abc import Sequence
from typing import Any

import polars as pl

_PLAIN_TYPES: dict[type, pl.DataType] = {str: pl.String(), bool: pl.Boolean(), float: pl.Float64()}


def exact_series(values: Sequence[Any]) -> pl.Series:
    """A typed column where one type fits every value, and else a column of objects."""
    # Left to guess, polars turns true into 1, 7 into "7", and gives objects each other's keys.
    dtype = _common_type(values)
    return object_series(values) if dtype is None else pl.Series("", values, dtype)


def object_series(values: Sequence[Any]) -> pl.Series:
    return pl.Series("", values, pl.Object)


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
    fields = {}
    for key in keys:
        if (dtype := _common_type([each[key] for each in objects])) is None:
            return None
        fields[key] = dtype
    return pl.Struct(fields)
