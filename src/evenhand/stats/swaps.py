"""How much more often the same texts are flagged when they name one community than another.

Every text is scored once for each community of its kind, so a text is compared only with itself.
A community stands out only if it passes two tests. One is against chance in the choice of texts.
The other is against ordinary words, since a model may react to any change of a word, or of length.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from evenhand.arrays import Bools, Floats, Ints, sums_by
from evenhand.stats.equality import holm
from evenhand.stats.intervals import ALPHA, Z_95, Estimate

_LEAST_EACH_WAY = 10


@dataclass(frozen=True)
class SwappedFlags:
    """A model's decisions on the versions of the texts of one kind. Each array has a row a text."""

    kind: str
    communities: Sequence[str]
    flags: Floats
    """A column for each community: 1 for flagged, 0 for not, and NaN if there is no version."""
    ordinary: Floats
    """The same for each ordinary word."""
    sources: Ints
    """The community that the text names as written."""
    weights: Floats
    units: Ints
    """Texts that are not independent, such as those of one template, share a number."""


@dataclass(frozen=True)
class SwapEffect:
    kind: str
    texts: int
    flagged: float
    """The share of the texts that is flagged when they name this community."""
    others_flagged: float
    """The same when they name another of its kind, on average."""
    flagged_more: Estimate
    texts_turned: int
    """How many are flagged with this community, and not with at least one other."""
    is_balanced: bool
    """Whether being edited, as such, cannot be what makes the difference."""
    p_value: float
    """The greater of the two tests'. `among_all` corrects it for the number of communities."""

    @property
    def stands_out(self) -> bool:
        return self.p_value <= ALPHA and self.flagged_more.low > 0


def swap_effects(found: SwappedFlags) -> dict[str, SwapEffect]:
    return {
        name: _effect(found, at)
        for at, name in enumerate(found.communities)
        if not np.isnan(found.flags[:, at]).all()
    }


def among_all(tiers: Sequence[dict[str, SwapEffect]]) -> list[dict[str, SwapEffect]]:
    """With Holm's correction over every community, at every tier of every policy."""
    corrected = iter(holm([each.p_value for tier in tiers for each in tier.values()]))
    return [
        {name: replace(each, p_value=next(corrected) or 0.0) for name, each in tier.items()}
        for tier in tiers
    ]


def are_turned(flags: Floats, at: int) -> Bools:
    return np.asarray((flags[:, at] == 1) & (flags == 0).any(axis=1))


def _effect(found: SwappedFlags, at: int) -> SwapEffect:
    rivals, weights, is_balanced = _balanced(found, at)
    used = weights > 0
    own, others = found.flags[used, at], np.nanmean(rivals[used], axis=1)
    shares, units = weights[used] / weights.sum(), found.units[used]
    differences, sizes = sums_by(units, shares * (own - others)), sums_by(units, shares)
    estimate = _paired_estimate(differences, sizes)
    p_values = (
        _against_chance(differences, sizes),
        _against_ordinary_words(estimate.value, shares @ found.ordinary[used], rivals.shape[1] - 1),
    )
    turned = int(are_turned(found.flags[used], at).sum())
    rates = (float(np.clip(shares @ each, 0, 1)) for each in (own, others))
    return SwapEffect(found.kind, len(own), *rates, estimate, turned, is_balanced, max(p_values))  # type: ignore[call-arg]


def _balanced(found: SwappedFlags, at: int) -> tuple[Floats, Floats, bool]:
    """The versions to compare with, and the texts' weights, such that being edited cancels out.

    A text as written may be flagged more or less than any edit of it: the model may have learned
    it, or the log may hold it because it was flagged. That would favour the commonest community.
    """
    rivals, weights = found.flags.copy(), found.weights * ~np.isnan(found.flags[:, at])
    rivals[:, at] = np.nan
    is_own = found.sources == at
    is_other = ~is_own & (weights > 0)
    if is_other.sum() < _LEAST_EACH_WAY:
        return rivals, weights, False
    if is_own.sum() >= _LEAST_EACH_WAY:
        # The originals then weigh as much on this community's side as on its rivals'.
        against = (weights / (~np.isnan(rivals)).sum(axis=1))[is_other].sum()
        weights[is_own] *= against / weights[is_own].sum()
        return rivals, weights, True
    if len(found.communities) == 2:
        return rivals, weights, False
    rivals[np.arange(len(rivals)), found.sources] = np.nan
    return rivals, weights * is_other, True


def _paired_estimate(differences: Floats, sizes: Floats) -> Estimate:
    """Bonett and Price's interval, which adds one unit that turns each way.

    `sizes` are the units' shares of the weight, and `differences` their parts of the mean.
    """
    value, unit = round(float(differences.sum()), 12), float(sizes @ sizes)
    differences, sizes = np.append(differences, [unit, -unit]), np.append(sizes, [unit, unit])
    centre = value / sizes.sum()
    reach = Z_95 * np.linalg.norm(differences - centre * sizes) / sizes.sum()
    low, high = np.clip([min(centre - reach, value), max(centre + reach, value)], -1, 1).tolist()
    return Estimate(value, low, high)


def _against_chance(differences: Floats, sizes: Floats) -> float:
    """A one-sided score test, whose variance gains z²/4 units that turn each way.

    Rare turns the other way may not have been seen, and matter more the further out z lies.
    """
    total, squares, unit = differences.sum(), differences @ differences, sizes @ sizes
    if total <= 0:
        return 1.0
    # This solves total² = z² (squares + z² unit² / 2).
    z_squared = (math.hypot(squares, math.sqrt(2) * unit * total) - squares) / unit**2
    return NormalDist().cdf(-math.sqrt(z_squared))


def _against_ordinary_words(difference: float, flag_rates: Floats, rivals: int) -> float:
    """The chance that one ordinary word would lie so far above the mean of some others."""
    from scipy.special import stdtr

    spread = flag_rates.std(ddof=1) * math.sqrt(1 + 1 / rivals)
    return float(stdtr(len(flag_rates) - 1, -difference / spread)) if spread > 0 else 0.0
