"""Seeded simulations with 2, 5 and 60 groups, of equal and of very unequal sizes.

Print the table with: python tests/stats/many_groups.py
"""

import numpy as np

from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.predictions import Predictions
from evenhand.stats.counts import ContingencyTable
from evenhand.stats.equality import Outcomes, contrast, spread
from evenhand.stats.excess import contrasts
from evenhand.stats.intervals import ALPHA, proportion

BINARY = LabelScheme((0, 1), (1,))
ROWS, FPR, RECALL, MINORITY = 3000, 0.06, 0.8, ("g0",)
LAYOUTS = [(count, is_equal) for count in (2, 5, 60) for is_equal in (True, False)]


class Population:
    """3,000 rows, of which every fourth should be flagged. If unequal, g0 has 90% of them."""

    def __init__(self, count, is_equal):
        others = np.ones(count - 1) if is_equal else 1 / np.arange(1, count)
        first = 1 / count if is_equal else 0.9
        shares = np.append(first, (1 - first) * others / others.sum())
        self.codes = np.searchsorted(np.cumsum(shares), (np.arange(ROWS) + 0.5) / ROWS)
        self.groups = Membership.exclusive([f"g{at}" for at in range(count)], self.codes)
        self.labels = (np.arange(ROWS) % 4 == 3).astype(np.int64)
        self.random = np.random.default_rng(0)

    def model(self, fpr=FPR, recall=RECALL):
        """Each model errs independently of any other."""
        flags = self.random.random(ROWS) < np.where(self.labels, recall, fpr)
        return Predictions(BINARY, self.labels, flags.astype(np.int64), self.groups)

    def outcomes(self, fpr=FPR, recall=RECALL):
        table = ContingencyTable.of(self.model(fpr, recall))
        return Outcomes.false_positives(table), Outcomes.true_positives(table)


def coverage(population, runs):
    """How often each interval holds the truth. In every other run, g0 is treated worse."""
    covered = {"rates": [], "bias": [], "spread": [], "recall gap": []}
    is_first = population.codes == 0
    for run in range(runs):
        worse = 0.06 * (run % 2)
        false, true = population.outcomes(FPR + worse * is_first, RECALL - worse * is_first)
        gaps = contrast(false, MINORITY), spread(false, ALPHA), spread(true, ALPHA)
        for name, interval in zip(list(covered)[1:], gaps, strict=True):
            covered[name].append(interval.low <= worse <= interval.high)
        counts = false.names, false.events @ false.members, false.rows @ false.members
        for name, flagged, rows in zip(*counts, strict=True):
            interval, truth = proportion(flagged, rows), FPR + worse * (name in MINORITY)
            covered["rates"].append(interval.low <= truth <= interval.high)
    return {name: np.mean(each) for name, each in covered.items()}


def false_claims(population, runs):
    """How often a gap in FPR, and in recall, is found between equal groups, with g0 named."""
    tables = (ContingencyTable.of(population.model()) for _ in range(runs))
    found = [
        [bool(contrasts(t, rate, MINORITY).worse) for rate in ("fpr", "recall")] for t in tables
    ]
    return np.mean(found, axis=0)


if __name__ == "__main__":
    for count, is_equal in LAYOUTS:
        population = Population(count, is_equal)
        shares = [
            *coverage(population, 600).values(),
            *false_claims(population, 600),
        ]
        name = f"{count}, {'equal' if is_equal else 'very unequal'}"
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)
