"""Lists, numpy arrays, and pandas and polars objects, as columns."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from evenhand.errors import InputError
from evenhand.io.table import Column


def as_texts(texts: Any) -> list[str]:
    """Texts as a list of strings, with "" for a missing one."""
    if isinstance(texts, list) and all(type(text) is str for text in texts):
        return texts
    return ["" if text is None else str(text) for text in _items(texts, "texts")]


def as_column(values: Any, name: str) -> Column:
    if isinstance(values, pl.Series):
        series = values.alias(name)
    elif isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf":
        series = pl.Series(name, values)
    else:
        items = _items(values, name)
        kinds = {type(item) for item in items if item is not None}
        if not (kinds <= {int, float} or kinds == {bool}):
            items = [None if item is None else str(item) for item in items]
        series = pl.Series(name, items, strict=False)
    return Column(series, "", np.arange(len(series)))


def check_aligned(inputs: Mapping[str, Any]) -> None:
    """Refuse inputs whose rows cannot be paired by position."""
    given = {name: values for name, values in inputs.items() if hasattr(values, "__len__")}
    if len({len(values) for values in given.values()}) > 1:
        sizes = ", ".join(f"{name} has {len(values):,}" for name, values in given.items())
        raise InputError(f"The inputs differ in length: {sizes}. Pass one value for each row.")
    indexed = [(name, values.index) for name, values in given.items() if hasattr(values, "iloc")]
    for name, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise InputError(
                f"The pandas indexes of {indexed[0][0]} and {name} differ, so their rows may not "
                "match. Align them with .reindex(), or pass .to_numpy() to pair them by position."
            )


def _items(values: Any, name: str) -> list[Any]:
    """Plain Python values, with None for every kind of missing one."""
    if isinstance(values, str | bytes | Mapping | set) or not isinstance(values, Iterable):
        raise InputError(
            f"{name} is a {type(values).__name__}. Pass a list, array or Series with one value "
            "for each row."
        )
    shape = getattr(values, "shape", None)
    if shape is not None and len(shape) != 1:
        if tuple(shape[1:]) != (1,):
            raise InputError(f"{name} has shape {tuple(shape)}. Pass a single column.")
        values = np.asarray(values)[:, 0]
    pandas = sys.modules.get("pandas")
    pandas_na = pandas.NA if pandas else None
    items = [_plain(item, name) for item in values]
    return [None if item is pandas_na or item != item else item for item in items]


def _plain(item: Any, name: str) -> Any:
    if isinstance(item, list | dict | set | np.ndarray | pl.Series):
        raise InputError(f"{name} holds a {type(item).__name__} in a row. Pass one value a row.")
    if isinstance(item, bytes):
        return item.decode(errors="replace")
    return item.item() if isinstance(item, np.generic) else item
