"""Lists, arrays, tensors and frames that were passed in Python, as columns and tables."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from evenhand.errors import InputError
from evenhand.io.table import Column, Table, name_key


def as_texts(texts: Any) -> list[str]:
    """Texts as a list of strings, with "" for a missing one."""
    if isinstance(texts, list) and all(type(text) is str for text in texts):
        return texts
    return ["" if text is None else str(text) for text in _items(texts, "texts")]


def from_torch(value: Any) -> Any:
    """A torch tensor as a numpy array or number, and anything else as it is."""
    torch = sys.modules.get("torch")
    if not (torch and isinstance(value, torch.Tensor)):
        return value
    # numpy has no bfloat16.
    is_half = value.is_floating_point() and value.element_size() < 4
    return (value.float() if is_half else value).numpy(force=True)[()]


def as_column(values: Any, name: str) -> Column:
    values = _from_arrow(from_torch(values))
    dtype = getattr(values, "dtype", None)
    if isinstance(values, pl.Series):
        series = values.alias(name)
    elif isinstance(dtype, np.dtype) and dtype.kind in "biuf" and values.ndim == 1:
        series = pl.Series(name, np.asarray(values))
    else:
        items = _items(values, name)
        kinds = {type(item) for item in items if item is not None}
        if kinds <= {int, float} or kinds == {bool}:
            series = pl.Series(name, items, strict=False)
        else:
            series = _strings([None if item is None else str(item) for item in items], name)
    return Column(series, "", np.arange(len(series)))


def _from_arrow(values: Any) -> Any:
    """An Arrow array, or a pandas column of nullable floats, in a form that keeps its type."""
    dtype = getattr(getattr(values, "dtype", None), "numpy_dtype", None)
    if dtype is not None and dtype.kind == "f":
        return values.to_numpy(dtype, na_value=np.nan)
    if not (hasattr(values, "to_pylist") and hasattr(values, "type")):
        return values
    # polars panics at a time zone that is an offset of part of an hour, such as +05:30.
    if re.search(r"tz=[+-]\d\d:(?!00)", str(values.type)):
        return values.to_pylist()
    return pl.Series(values)


def as_text_column(texts: Any, name: str) -> pl.Series:
    if isinstance(texts, pl.Series) and texts.dtype == pl.String:
        return texts.alias(name)
    return _strings(as_texts(texts), name)


def as_frame(data: Any, needed: Sequence[str] | None = None) -> pl.DataFrame:
    """A pandas, polars or Arrow table, or a dict of columns, as a polars frame.

    Converting is slow for pandas, so the columns that are not `needed` are left empty.
    """
    if isinstance(data, pl.LazyFrame):
        return data.collect()
    if hasattr(data, "itercolumns") and len(set(data.column_names)) == data.num_columns:
        data = dict(zip(data.column_names, data.itercolumns(), strict=True))
    if not (isinstance(data, Mapping) or hasattr(data, "iloc")):
        try:
            return pl.DataFrame(data)
        except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
            raise InputError(
                f"The data is a {type(data).__name__}. Pass a path, or a pandas or polars frame."
            ) from error
    columns = {str(name): values for name, values in data.items()}
    if len(columns) < len(data.keys()):
        raise InputError("The data has several columns of one name. Rename or drop all but one.")
    check_aligned(columns)
    keys = {name_key(name) for name in (columns if needed is None else needed)}
    return pl.DataFrame(
        [
            any_column(values, name)
            if name_key(name) in keys
            else pl.Series(name).extend_constant(None, len(values))
            for name, values in columns.items()
        ]
    )


def table_in_memory(frame: pl.DataFrame) -> Table:
    """Its rows are numbered from 0, as Python numbers them."""
    return Table(frame, "", np.arange(frame.height))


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
            + (" To name a column, pass data= too." if isinstance(values, str) else "")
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
    item = from_torch(item)
    if isinstance(item, list | dict | set | np.ndarray | pl.Series):
        raise InputError(f"{name} holds a {type(item).__name__} in a row. Pass one value a row.")
    if isinstance(item, bytes):
        return item.decode(errors="replace")
    if isinstance(item, np.float32 | np.float16):
        return float(str(item))
    return item.item() if isinstance(item, np.generic) else item


def any_column(values: Any, name: str) -> pl.Series:
    """Lists and objects are carried along, and refused only if a workflow reads them."""
    if isinstance(dtype := getattr(values, "dtype", None), np.dtype) and dtype.kind == "M":
        return pl.Series(name, np.asarray(values))
    try:
        return as_column(values, name).values
    except InputError:
        return pl.Series(name, list(values), pl.Object)


def _strings(items: Sequence[str | None], name: str) -> pl.Series:
    try:
        return pl.Series(name, items, pl.String)
    except UnicodeEncodeError:
        # Python's strings can hold half an emoji, and polars' cannot.
        mended = [
            each and each.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            for each in items
        ]
        return pl.Series(name, mended, pl.String)
