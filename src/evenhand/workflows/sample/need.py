"""How much a label is worth in each cell: for an audit's rates, or for the gate's answer.

A cell's need is the best chance of a label for each of its rows, up to a factor. By Neyman's rule,
that is the standard deviation of what the row adds to the figures that are wanted.
"""

from collections.abc import Iterator

import numpy as np

from evenhand.arrays import Bools, Floats
from evenhand.stats.harm import Limits
from evenhand.stats.proof import GROUP_FACTOR, LARGE_SHARE, SMALL_POOL, TOLERANCE
from evenhand.workflows.sample.cells import Cells

FAVOURS = {"fpr": 0.05, "both": 0.5, "recall": 0.95}
"""How much recall counts, against the FPR."""

_FOR_THE_GATE, _FOR_THE_CHANGES, _FOR_THE_RATES = 0.4, 0.45, 0.15
"""How a comparison's labels are shared: among the gate's tests, evenly among the rows that change,
and as for an audit, which gives the rates that the changes are set against."""
_LEAST_ROOM = 0.4
"""As a share of a margin. A test that looks hopeless must not take all the labels."""
_NEARLY = 0.8
"""A group with this much of the share that gets it a test of its own may seem to have it all."""


def need_of_audit(cells: Cells, favour: str) -> Floats:
    """For the least sum of the groups' variances."""
    share = FAVOURS[favour]
    fpr, recall = (_need_of_rate(cells, rate) for rate in ("fpr", "recall"))
    return np.asarray(np.sqrt((1 - share) * fpr**2 + share * recall**2))


def _need_of_rate(cells: Cells, rate: str) -> Floats:
    counted, rows = cells.rows * cells.share_in(rate), cells.by_pattern(cells.rows)
    totals, flagged = cells.by_pattern(counted), cells.by_pattern(counted * cells.flagged)
    ungrouped = ~cells.patterns.any(axis=1)
    # The limits on harm also cover the rows in no group, and all rows. Each counts by its share.
    scopes = [(each, 1.0) for each in cells.patterns.T]
    scopes += [(each, rows[each].sum() / rows.sum()) for each in (ungrouped, rows > 0)]
    pull = np.zeros((2, len(rows)))
    for inside, importance in scopes:
        total = totals[inside].sum() + 1
        value = (flagged[inside].sum() + 0.5) / total
        pull[:, inside] += importance * (np.array([[value], [1 - value]]) / total) ** 2
    need = np.sqrt(pull[cells.flagged * 1, cells.pattern] * cells.risk * (1 - cells.risk))
    return np.asarray(need / (need @ cells.rows))


def need_of_comparison(cells: Cells) -> Floats:
    parts = (
        (_FOR_THE_GATE, _need_of_gate(cells)),
        (_FOR_THE_CHANGES, cells.changed * 1.0),
        (_FOR_THE_RATES, need_of_audit(cells, "both")),
    )
    return np.asarray(sum(share * need / (need @ cells.rows or 1) for share, need in parts))


def _need_of_gate(cells: Cells) -> Floats:
    """For the gate's tests at every tier. A test counts for more the nearer it is to its margin."""
    squares, everyone = np.zeros(len(cells)), np.ones(len(cells), dtype=bool)
    for tier in range(max(cells.before.max(), cells.after.max(), 1)):
        before, after = cells.before > tier, cells.after > tier
        allowed = np.where(before, Limits().recall_budget, 0.0)
        squares += _pull_of_test(cells, everyone, "recall", before, after, allowed)
        for inside, margin in _fpr_margins(cells):
            squares += _pull_of_test(
                cells, inside, "fpr", ~before, ~after, np.full(len(cells), margin)
            )
    return np.asarray(np.sqrt(squares))


def _fpr_margins(cells: Cells) -> Iterator[tuple[Bools, float]]:
    """The cells of each test of the FPR, and the rise that it must rule out."""
    yield np.ones(len(cells), dtype=bool), TOLERANCE
    members = np.column_stack([cells.patterns, ~cells.patterns.any(axis=1)])
    shares = cells.by_pattern(cells.rows) / cells.rows.sum()
    is_large = shares @ members >= _NEARLY * LARGE_SHARE
    for inside in [*members.T[is_large], np.asarray(members[:, ~is_large].any(axis=1))]:
        if share := shares[inside].sum():
            yield inside[cells.pattern], GROUP_FACTOR * TOLERANCE * max(SMALL_POOL / share, 1)


def _pull_of_test(
    cells: Cells, inside: Bools, rate: str, was_right: Bools, is_right: Bools, allowed: Floats
) -> Floats:
    """The variance that each row adds to one test, over the square of the room in its margin."""
    counted = cells.rows * cells.share_in(rate) * inside
    excesses = was_right * 1.0 - is_right - allowed
    room = max(float(-counted @ excesses), _LEAST_ROOM * float(counted @ allowed), 1.0)
    variances = excesses**2 * cells.risk * (1 - cells.risk)
    return np.asarray(inside * variances / room**2)
