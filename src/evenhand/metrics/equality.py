"""Whether groups' rates differ at all, and by how much at most."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evenhand.arrays import Bools, Floats
from evenhand.metrics.counts import ContingencyTable, batch_sizes
from evenhand.metrics.intervals import Estimate, cautious_bounds

_PERMUTATIONS = 1999


@dataclass(frozen=True)
class Outcomes:
    """One yes-or-no outcome among some rows, for the groups that have any of those rows."""

    members: Floats
    """Cells × groups, as 0 and 1."""
    rows: Floats
    events: Floats

    @classmethod
    def of(cls, table: ContingencyTable, among: Bools, is_event: Bools) -> Self:
        members = table.members[among, :-1]
        grouped = members.any(axis=1)
        rows = table.counts[among][grouped]
        occupied = members[grouped][:, members.any(axis=0)]
        return cls(occupied.astype(np.float64), rows, rows * is_event[among][grouped])

    @classmethod
    def false_positives(cls, table: ContingencyTable) -> Self:
        flagged = table.scheme.flagged
        return cls.of(table, ~flagged[table.labels], flagged[table.predictions[:, 0]])

    @classmethod
    def correct(cls, table: ContingencyTable, label: int) -> Self:
        return cls.of(table, table.labels == label, table.predictions[:, 0] == label)

    @property
    def is_comparable(self) -> bool:
        return bool(self.members.shape[1] >= 2)

    def shared(self, counts: Floats) -> Floats:
        """Groups × groups: how many of the counted rows each pair has in common."""
        return (self.members.T * counts) @ self.members


def spread(outcomes: Outcomes, alpha: float) -> Estimate | None:
    """The highest rate less the lowest, from Newcombe's intervals for every pair at once.

    Resampling the spread itself would never reach zero, however equal the groups were.
    """
    if not outcomes.is_comparable:
        return None
    rows, events = outcomes.shared(outcomes.rows), outcomes.shared(outcomes.events)
    sizes, correct = np.diag(rows), np.diag(events)
    rates = correct / sizes
    low, high = cautious_bounds(correct, sizes, alpha / (len(rates) * (len(rates) - 1)))
    covariance = events * (1 - np.add.outer(rates, rates)) + rows * np.outer(rates, rates)
    scale = np.sqrt(np.outer(correct * (1 - rates), correct * (1 - rates)))
    correlation = np.divide(covariance, scale, out=np.eye(len(rates)), where=scale > 0)
    below, above = (rates - low)[:, None], (high - rates)[None, :]
    slack = np.sqrt(np.maximum(below**2 + above**2 - 2 * correlation * below * above, 0))
    lowest = (np.subtract.outer(rates, rates) - slack)[~np.eye(len(rates), dtype=bool)]
    # The upper bound of a − b is minus the lower bound of b − a.
    return Estimate(float(np.ptp(rates)), float(max(lowest.max(), 0)), float(-lowest.min()))


def equal_rates_p_value(strata: list[Outcomes]) -> float | None:
    """A permutation test that, within each stratum, all groups have one rate.

    The statistic is Pearson's, extended to groups that share rows. Permuting keeps it valid for
    tiny groups, where the chi-squared approximation is not.
    """
    strata = [stratum for stratum in strata if stratum.is_comparable]
    if not strata:
        return None
    random = np.random.default_rng(0)
    statistics = np.sum([_statistics(stratum, random) for stratum in strata], axis=0)
    return float(np.mean(statistics >= statistics[0] - 1e-9))


def _statistics(outcomes: Outcomes, random: np.random.Generator) -> Floats:
    """The observed statistic, then one for each permutation."""
    total = int(outcomes.events.sum())
    pooled = total / outcomes.rows.sum()
    if pooled in (0, 1):
        return np.zeros(1 + _PERMUTATIONS)
    rows = outcomes.rows.astype(int)
    shuffled = [
        random.multivariate_hypergeometric(rows, total, size) @ outcomes.members
        for size in batch_sizes(_PERMUTATIONS, len(rows))
    ]
    shared = outcomes.shared(outcomes.rows)
    sizes = np.diag(shared)
    rates = np.vstack([outcomes.events @ outcomes.members, *shuffled]) / sizes
    contrast = np.diff(np.eye(len(sizes)), axis=0)
    covariance = contrast @ (shared / np.outer(sizes, sizes)) @ contrast.T * pooled * (1 - pooled)
    steps = rates @ contrast.T
    precision = np.linalg.pinv(covariance, rcond=1e-12, hermitian=True)
    return np.asarray((steps @ precision * steps).sum(axis=1))
