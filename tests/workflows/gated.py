"""Rows whose true counts are known, for the tests of the gate."""

import numpy as np
import polars as pl

import evenhand as package

COLUMNS = {"groups": "group", "before": "old", "after": "new"}
SCORES = {"groups": "group", "before_scores": "old", "after_scores": "new"}


def rows(*cells):
    """Each cell is a group, a label, the old and the new output, and how many rows have them."""
    frame = pl.DataFrame(cells, ["group", "label", "old", "new", "count"], orient="row")
    return frame[np.repeat(np.arange(len(cells)), frame["count"])].drop("count")


def agreeing(group, count, low=0, high=1):
    """A quarter is abusive. Both models catch 80% of that, and flag 4% of the rest."""
    shares = [(0, low, 72), (0, high, 3), (1, high, 20), (1, low, 5)]
    return [(group, label, out, out, count * share // 100) for label, out, share in shares]


def gate(frame, **options):
    return package.gate(data=frame, **COLUMNS, **options)
