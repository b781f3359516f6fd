"""Jigsaw's Unintended Bias comments (Borkan et al., 2019), which users bring."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.arrays import Floats
from evenhand.data.reading import read_table
from evenhand.data.table import Column, Table
from evenhand.errors import InputError, listing

GENDERS = ("female", "male", "transgender", "other_gender")

_TEXT = "comment_text"
_TOXICITY = ("target", "toxicity")


def read_jigsaw(path: Path) -> Table:
    """`text`, `label` and `gender` of each comment in which an annotator saw a gender mentioned.

    A comment is toxic from a share of 0.5 up. Its gender is the one that most annotators saw.
    """
    table = read_table(path, (_TEXT, *_TOXICITY, *GENDERS))
    toxicity = next(filter(table.has, _TOXICITY), _TOXICITY[0])
    if missing := [name for name in (_TEXT, toxicity, *GENDERS) if not table.has(name)]:
        raise InputError(
            f"{path} lacks these columns: {listing(missing)}. Pass the competition's train.csv "
            "or all_data.csv."
        )
    seen = np.nan_to_num([_shares(table.column(name, "--jigsaw")) for name in GENDERS]).T
    rows = np.flatnonzero(seen.any(axis=1))
    if not len(rows):
        raise InputError(f"No comment in {path} mentions a gender. Pass the whole file.")
    table = table.take(rows)
    column = table.column(toxicity, "--jigsaw")
    shares = _shares(column)
    if np.isnan(shares).any():
        place = column.place(int(np.isnan(shares).argmax()))
        raise InputError(f"{place} is empty. Fill in the value, or remove the row.")
    columns = {
        "text": table.column(_TEXT, "--jigsaw").texts(),
        "label": (shares >= 0.5).astype(np.int64),
        "gender": np.array(GENDERS)[seen[rows].argmax(axis=1)],
    }
    return replace(table, frame=pl.DataFrame(columns))


def _shares(column: Column) -> Floats:
    shares = column.numbers()
    if len(outside := np.flatnonzero((shares < 0) | (shares > 1))):
        raise InputError(
            f"{column.place(outside[0])}: {shares[outside[0]]:g} is not a share of annotators, "
            "from 0 to 1. Correct the cell."
        )
    return shares
