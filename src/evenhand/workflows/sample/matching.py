"""Comparing a sample's cells with the log's, and finding its rows there if it has no numbers."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import polars as pl

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.labelling import LABEL
from evenhand.io.table import Column, Table, name_key
from evenhand.io.writers import column_as_text

NOT_FOUND = -1

# A spreadsheet may round a number to two decimals, or a long one to six digits.
_TWO_DECIMALS, _SIX_DIGITS = 0.0051, 1e-5


def texts_of(column: Column) -> pl.Series:
    return column.strings() if column.values.dtype.is_float() else column_as_text(column.values)


def are_alike(one: Column, other: Column, loosely: bool = False) -> Bools:
    """Whether each pair of cells is the same, but for what saving it may have done.

    `loosely` also allows for rounding, and for letters that were saved in the wrong encoding.
    """
    both = [_trimmed(each) for each in (one, other)]
    numbers = [_numbers(each) for each in both]
    if loosely:
        both = [each.str.replace_all("[^a-zA-Z0-9]", "") for each in both]
    is_same = (both[0].str.to_lowercase() == both[1].str.to_lowercase()).to_numpy()
    tolerance = _TWO_DECIMALS if loosely else 0
    return np.asarray(is_same | np.isclose(numbers[0], numbers[1], _SIX_DIGITS, tolerance))


def places_in_log(sample: Table, names: Sequence[str], chunks: Iterator[Table]) -> Ints:
    """Each row's place in the log, from 0, or NOT_FOUND. `names` are the columns to go by.

    A row is the log's row that has its id or its text, and is most like it in the other columns.
    Rows that are alike in every column can stand for each other, so each takes one of them.
    """
    first, places = next(chunks), np.full(len(sample), NOT_FOUND)
    names = [name for name in names if first.has(name)]
    if not (anchors := _anchors(sample, [name for name in names if name_key(name) != LABEL])):
        return places
    cells = pl.DataFrame([_trimmed(_column(sample, name)).alias(name) for name in names])
    _, firsts, kind_of = np.unique(
        cells.hash_rows().to_numpy(), return_index=True, return_inverse=True
    )
    kinds, best, start = sample.take(firsts), list[pl.DataFrame](), 0
    for chunk in filter(len, chain([first], chunks)):
        found = _candidates(kinds, chunk, names, anchors)
        best = [
            pl.concat([*best, found.with_columns(pl.col("place") + start)])
            .filter(pl.col("likeness") == pl.col("likeness").max().over("kind"))
            .sort("likeness", "has_label", "place", descending=[True, True, False])
            .filter(pl.int_range(pl.len()).over("kind") < len(sample))
        ]
        start += len(chunk)
    waiting = [np.flatnonzero(kind_of == kind).tolist() for kind in range(len(kinds))]
    taken = set()
    for kind, place in chain.from_iterable(each.select("kind", "place").rows() for each in best):
        if waiting[kind] and place not in taken:
            places[waiting[kind].pop()] = place
            taken.add(place)
    return places


def _anchors(sample: Table, names: Sequence[str]) -> list[str]:
    """The two columns that best tell rows apart. Scores are a last resort, as they get rounded."""
    distinct = {name: _keys(_column(sample, name)).n_unique() for name in names}
    ranked = sorted(names, key=lambda name: -distinct[name])
    has_fractions = {name: (_numbers(_trimmed(_column(sample, name))) % 1 > 0) for name in names}
    exact = [name for name in ranked if has_fractions[name].mean() < 0.5]
    return [name for name in exact if distinct[name] > len(sample) / 2][:2] or ranked[:1]


def _candidates(
    kinds: Table, chunk: Table, names: Sequence[str], anchors: Sequence[str]
) -> pl.DataFrame:
    """The pairs of rows that agree in an anchor, and how alike they are."""

    def keyed(table: Table, name: str, index: str) -> pl.DataFrame:
        return pl.DataFrame({"key": _keys(_column(table, name)), index: np.arange(len(table))})

    joins = (keyed(kinds, e, "kind").join(keyed(chunk, e, "place"), on="key") for e in anchors)
    pairs = pl.concat(joins).select("kind", "place").unique()
    own, logged = kinds.take(pairs["kind"].to_numpy()), chunk.take(pairs["place"].to_numpy())
    likeness, has_label = np.zeros(len(pairs)), np.zeros(len(pairs), dtype=bool)
    for name in names:
        one, other = _column(own, name), _column(logged, name)
        if name_key(name) == LABEL:
            # People may have replaced the log's own labels, so those only settle a tie.
            has_label = are_alike(one, other)
        else:
            likeness += (_trimmed(one) == _trimmed(other)).to_numpy()
            likeness += are_alike(one, other) * 1 + are_alike(one, other, loosely=True)
    return pairs.with_columns(likeness=likeness, has_label=has_label)


def _keys(column: Column) -> pl.Series:
    """Each cell as a number or, if it is none, as its letters and digits."""
    cells = _trimmed(column)
    numbers = pl.Series(_numbers(cells)).fill_nan(None).cast(pl.String)
    letters = cells.str.replace_all(r"[\W_]+", "").str.to_lowercase()
    return numbers.fill_null(letters)


def _column(table: Table, name: str) -> Column:
    return table.column(name, "--add-to")


def _trimmed(column: Column) -> pl.Series:
    return texts_of(column).fill_null("").str.strip_chars().str.strip_prefix("'")


def _numbers(cells: pl.Series) -> Floats:
    return cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()
