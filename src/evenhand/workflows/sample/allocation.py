"""Sharing a number of labels among cells or strata, in proportion to their need."""

import numpy as np

from evenhand.arrays import Floats, Ints

MIN_STRATUM = 4
"""Rows to label in a stratum, so that half of them still show its variance."""

_LEAST_CHANCE = 0.15
"""As a share of a row's chance in a random sample. It caps the weights, whatever the guess."""


def wanted_labels(need: Floats, rows: Ints, size: int, beyond_rows: bool = False) -> Floats:
    """Each cell's share of the labels, if every cell could be a stratum.

    With `beyond_rows`, a cell may want more labels than it has rows. It is then filled first.
    """
    most = np.full(len(rows), size) if beyond_rows else rows
    return _scaled(need * rows, _LEAST_CHANCE * size / rows.sum() * rows, most, size)


def shared_out(size: int, shares: Floats, had: Floats, least: Ints, most: Ints) -> Ints:
    """How many new labels each stratum gets, so that with those it `had` it nears its share."""
    if not size:
        return np.zeros(len(shares), dtype=np.int64)
    totals = _scaled(shares, had + least, had + most, had.sum() + size)
    return _rounded(totals - had, size)


def _scaled(shares: Floats, least: Floats | Ints, most: Floats | Ints, total: float) -> Floats:
    """The multiple of `shares` that adds up to `total`, once each is held within its bounds."""
    low, high = total / shares.sum() / 2**30, (most / shares).max()
    for _ in range(60):
        middle = np.sqrt(low * high)
        is_short = np.clip(shares * middle, least, most).sum() < total
        low, high = (middle, high) if is_short else (low, middle)
    return np.asarray(np.clip(shares * high, least, most))


def _rounded(amounts: Floats, total: int) -> Ints:
    """By largest remainders."""
    whole = np.floor(amounts + 1e-9).astype(np.int64)
    whole[np.argsort((whole - amounts).round(9), kind="stable")[: total - whole.sum()]] += 1
    return whole
