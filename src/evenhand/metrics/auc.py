"""Jigsaw's threshold-free bias measures (Borkan et al., 2019)."""

from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Bools, Floats
from evenhand.metrics.intervals import ALPHA, Estimate, z_value


@dataclass(frozen=True)
class GroupAucs:
    subgroup: Estimate | None
    """How well the group's own flagged and harmless rows are told apart."""
    bpsn: Estimate | None
    """Others' flagged rows against the group's harmless ones. Low means false positives."""
    bnsp: Estimate | None
    """The group's flagged rows against others' harmless ones. Low means misses."""


def group_aucs(scores: Floats, is_positive: Bools, inside: Bools) -> GroupAucs:
    own_positive, own_negative = scores[inside & is_positive], scores[inside & ~is_positive]
    return GroupAucs(
        auc(own_positive, own_negative),
        auc(scores[~inside & is_positive], own_negative),
        auc(own_positive, scores[~inside & ~is_positive]),
    )


def auc(positives: Floats, negatives: Floats) -> Estimate | None:
    """The chance that a positive outscores a negative, with Newcombe's score interval."""
    m, n = len(positives), len(negatives)
    if not m or not n:
        return None
    positives, negatives = np.sort(positives), np.sort(negatives)
    beaten = np.searchsorted(negatives, positives) + np.searchsorted(negatives, positives, "right")
    value = float(beaten.sum() / (2 * m * n))

    def is_plausible(theta: float) -> bool:
        shape = (1 - theta) / (2 - theta) + theta / (1 + theta)
        variance = theta * (1 - theta) * (1 + ((m + n) / 2 - 1) * shape) / (m * n)
        return (value - theta) ** 2 <= z_value(ALPHA / 2) ** 2 * variance

    def last_plausible(inside: float, outside: float) -> float:
        for _ in range(40):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if is_plausible(middle) else (inside, middle)
        return inside

    return Estimate(value, last_plausible(value, 0.0), last_plausible(value, 1.0))
