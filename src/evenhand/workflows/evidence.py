"""What a report shows beside the numbers: the trade-off curve, and examples."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.metrics.gaps import Gap
from evenhand.metrics.tallies import OVERALL

_CURVE_POINTS = 150
_EXAMPLES_PER_GROUP = 5
_MAX_EXAMPLES = 60
_SIDES = LabelScheme((0, 1), (1,))


@dataclass(frozen=True)
class Curve:
    """One model's rates as its threshold rises. NaN where a rate is undefined."""

    recall: Floats
    fpr: Floats
    minority_fpr: Floats
    majority_fpr: Floats
    gap: Floats


@dataclass(frozen=True)
class Example:
    """A harmless text that was flagged."""

    row: int
    text: str
    groups: list[str]
    still_flagged: bool | None = None
    """Whether the debiased model flags it too. None in an audit."""


def curve(gap: Gap, groups: Membership, is_positive: Bools, scores: Floats) -> Curve:
    # Quantiles of each label's scores, so that neither axis is left with long jumps.
    levels = np.linspace(0, 1, _CURVE_POINTS // 2)
    counts = np.ones(len(scores)) if groups.counts is None else groups.counts
    cuts = [
        np.quantile(scores[side], levels, method="inverted_cdf", weights=counts[side])
        for side in (is_positive, ~is_positive)
        if side.any()
    ]
    points = []
    for threshold in np.unique(np.concatenate([[-np.inf], *cuts])):
        flags = (scores > threshold).astype(np.int64)
        (tallies,) = gap.cells(groups, _SIDES, is_positive.astype(np.int64), flags).tallies()
        fprs = tallies.rate("fpr")
        overall = tallies.rate("recall")[OVERALL], fprs[OVERALL]
        points.append(
            (*overall, *gap.side_means(fprs, groups.names), gap.size(tallies, groups.names))
        )
    return Curve(*np.array(points).T)


def wrongly_flagged(
    texts: list[str],
    rows: Ints,
    groups: Membership,
    scheme: LabelScheme,
    truth: Ints,
    before: Ints,
    after: Ints | None = None,
) -> list[Example]:
    """A random few from each group. They are not picked for how the new model does on them."""
    flagged = scheme.flagged
    shown: Counter[str] = Counter()
    examples = []
    for at in np.random.default_rng(0).permutation(
        np.flatnonzero(flagged[before] & ~flagged[truth])
    ):
        names = groups.names_of(at)
        if min(shown[name] for name in names or [""]) < _EXAMPLES_PER_GROUP:
            shown.update(names or [""])
            still_flagged = None if after is None else bool(flagged[after[at]])
            examples.append(Example(int(rows[at]), texts[at], names, still_flagged))
        if len(examples) == _MAX_EXAMPLES:
            break
    return sorted(examples, key=lambda example: (not example.groups, example.groups, example.row))
