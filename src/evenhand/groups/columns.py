"""Groups that the data itself names."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.labels import truth_values
from evenhand.data.membership import UNKNOWN, Membership
from evenhand.errors import InputError, listing
from evenhand.io.table import Column
from evenhand.notes import note_if_any
from evenhand.options import option

MAX_GROUPS = 1000
CROSS = " & "

# How pandas and numpy write a missing value. "NA" and "None" can be real categories.
_MISSING = ("nan", "NaN", "<NA>")


def from_categories(columns: Sequence[Column]) -> Membership:
    """A group for each value or, with several columns, for each combination that occurs."""
    warnings: list[str] = []
    names, codes = _categories(columns[0], warnings)
    for column in columns[1:]:
        more_names, more_codes = _categories(column, warnings)
        known = (codes != UNKNOWN) & (more_codes != UNKNOWN)
        pairs, crossed = np.unique(
            (codes * len(more_names) + more_codes)[known], return_inverse=True
        )
        firsts, seconds = np.divmod(pairs, len(more_names))
        names = [names[a] + CROSS + more_names[b] for a, b in zip(firsts, seconds, strict=True)]
        codes = np.full(len(codes), UNKNOWN)
        codes[known] = crossed
    if len(names) > MAX_GROUPS:
        raise InputError(
            f"{' and '.join(column.title for column in columns)} would make {len(names):,} groups, "
            f"and at most {MAX_GROUPS:,} are supported. Choose a column of categories."
        )
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"Crossing these columns gives two groups one name: {listing(repeated)}. "
            f'Respell the values that hold "{CROSS.strip()}".'
        )
    return replace(Membership.exclusive(names, codes), warnings=tuple(warnings))


def from_members(columns: Sequence[Column]) -> Membership:
    """A group for each column, holding the rows where it is true, or 0.5 or more."""
    names = [column.values.name for column in columns]
    if len(set(names)) < len(names):
        raise InputError(f"The member columns ({listing(names)}) repeat a name. List each once.")
    shares = np.column_stack([_shares(column) for column in columns])
    unknown = np.asarray(np.isnan(shares).all(axis=1))
    return Membership.overlapping(names, shares >= 0.5, unknown=unknown)


def rounded_shares(column: Column) -> pl.Series:
    """A member column's cells, with each share between 0 and 1 as the 0 or 1 that it counts as."""
    if column.values.dtype.is_integer() or column.values.dtype == pl.Boolean:
        return column.values
    cells = column.strings()
    share = (
        cells.str.strip_chars().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    )
    rounded = (share >= 0.5).cast(pl.Int8).cast(pl.String)
    return rounded.zip_with(share.is_between(0, 1, "none").fill_null(False), cells)


def _categories(column: Column, warnings: list[str]) -> tuple[list[str], Ints]:
    names, codes = column.distinct()
    is_real = np.array([name not in _MISSING for name in names], dtype=bool)
    if not is_real.all():
        renumbered = np.append(np.where(is_real, np.cumsum(is_real) - 1, UNKNOWN), UNKNOWN)[codes]
        rows = column.rows_among((renumbered == UNKNOWN) & (codes != UNKNOWN))
        title = column.title.replace("{", "{{").replace("}", "}}")
        warnings += note_if_any(title + ': "nan" or "<NA>" in {} means no group.', rows, "row")
        names, codes = [name for name in names if name not in _MISSING], renumbered
    spellings: dict[str, list[str]] = {}
    for name in names:
        spellings.setdefault(unicodedata.normalize("NFKC", name).casefold(), []).append(name)
    if alike := [name for same in spellings.values() if len(same) > 1 for name in same]:
        warnings.append(
            f"{column.title} has groups that differ only in letter case or Unicode form "
            f"({listing(alike)}). They are kept apart: spell them alike if they are one group."
        )
    return names, codes


def _shares(column: Column) -> Floats:
    spellings, codes = column.distinct()
    # A column, or a chunk of it, may hold only the N of Y and N.
    for pair in ((), ("y", "n"), ("t", "f")):
        if (truths := truth_values([*spellings, *pair])) is not None:
            return np.array([*truths[: len(spellings)], np.nan])[codes]
    shares = column.numbers()
    if len(outside := np.flatnonzero((shares < 0) | (shares > 1))):
        raise InputError(
            f"{column.place(outside[0])}: {shares[outside[0]]:g} is not between 0 and 1. A member "
            f"column holds 0 and 1, or shares. For categories, use {option('--group')}."
        )
    return shares
