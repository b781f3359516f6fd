"""Jigsaw's threshold-free bias measures (Borkan et al., 2019)."""

from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.metrics.intervals import ALPHA, Estimate, z_value


@dataclass(frozen=True)
class GroupAucs:
    subgroup: Estimate | None
    """How well the group's own flagged and harmless rows are told apart."""
    bpsn: Estimate | None
    """Others' flagged rows against the group's harmless ones. Low means false positives."""
    bnsp: Estimate | None
    """The group's flagged rows against others' harmless ones. Low means misses."""


def group_aucs(
    scores: Floats, is_positive: Bools, inside: Bools, counts: Ints | None = None
) -> GroupAucs:
    """`counts` says how many rows each score stands for."""

    def between(positives: Bools, negatives: Bools) -> Estimate | None:
        sizes = None if counts is None else (counts[positives], counts[negatives])
        return auc(scores[positives], scores[negatives], sizes)

    own_positive, own_negative = inside & is_positive, inside & ~is_positive
    return GroupAucs(
        between(own_positive, own_negative),
        between(~inside & is_positive, own_negative),
        between(own_positive, ~inside & ~is_positive),
    )


def auc(
    positives: Floats, negatives: Floats, counts: tuple[Ints, Ints] | None = None
) -> Estimate | None:
    """The chance that a positive outscores a negative, with Newcombe's score interval."""
    of_positives, of_negatives = counts or (np.ones(len(positives)), np.ones(len(negatives)))
    m, n = int(of_positives.sum()), int(of_negatives.sum())
    if not m or not n:
        return None
    order = np.argsort(negatives)
    negatives, below = negatives[order], np.append(0.0, np.cumsum(of_negatives[order]))
    beaten = (
        below[negatives.searchsorted(positives)] + below[negatives.searchsorted(positives, "right")]
    )
    value = float(beaten @ of_positives / (2 * m * n))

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
