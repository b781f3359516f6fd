"""How much more often the same texts are flagged when they name one community than another.

Every text is scored once for each community of its kind, so a text is compared only with itself.
A community stands out only if it passes two tests. One is against chance in the choice of texts.
The other repeats it without the texts whose decision turns on length, since some names are longer.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Self

import numpy as np

from evenhand.arrays import Bools, Floats, Ints, sums_by
from evenhand.stats.equality import holm
from evenhand.stats.intervals import ALPHA, Z_95, Estimate

_LEAST_INFORMATION = 5
"""About what ten texts give, if half name one community and half another."""
_SWEEPS = 5


@dataclass(frozen=True)
class SwappedFlags:
    """A model's decisions on the versions of the texts of one kind. Each array has a row a text."""

    kind: str
    communities: Sequence[str]
    flags: Floats
    """A column for each community: 1 for flagged, 0 for not, and NaN if there is no version."""
    fillers: Floats
    """The same for two versions that name nobody: one shorter than the others, and one longer."""
    sources: Ints
    """The community that the text names as written."""
    weights: Floats
    units: Ints
    """Texts that are not independent, such as those of one template, share a number."""

    @property
    def as_written(self) -> Floats:
        """Like `flags`, with 1 for the version that is the text itself."""
        return np.asarray(np.eye(len(self.communities))[self.sources] + 0 * self.flags)

    def residuals(self, values: Floats) -> Floats:
        """What is left of values like `flags`, after each text's and each community's own level."""
        weights = self.weights[:, None] * ~np.isnan(values)
        for _ in range(_SWEEPS):
            values = values - np.nanmean(values, axis=1, keepdims=True)
            values = values - np.nansum(weights * values, axis=0) / weights.sum(axis=0).clip(1e-300)
        return np.nan_to_num(values)


@dataclass(frozen=True)
class EditEffect:
    """How much more often a text is flagged as written than when edited, whomever it names.

    A model may have learned the text, or the log may hold it because it was flagged. Left in, that
    would count against whichever community the texts name most.
    """

    value: float
    variance: float

    @classmethod
    def of(cls, kinds: Sequence[SwappedFlags]) -> Self | None:
        """By least squares. None if, in each kind, nearly all the texts name one community."""
        parts = []
        for kind in kinds:
            written, flags = kind.residuals(kind.as_written), kind.residuals(kind.flags)
            by_text = (written * flags).sum(axis=1), (written**2).sum(axis=1), 1
            parts.append([sums_by(kind.units, kind.weights * each) for each in by_text])
        if not parts:
            return None
        products, squares, sizes = np.concatenate(parts, axis=1)
        unit, information = sizes @ sizes / sizes.sum(), squares.sum()
        if information < _LEAST_INFORMATION * unit:
            return None
        value = round(float(products.sum() / information), 12)
        # One unit that turns each way is added, as to the communities' own differences.
        noise = ((products - value * squares) ** 2).sum() + unit**2 / 2
        # It is measured on all the texts together, and may be well off for one community's.
        return cls(value, float(noise / information**2 + (value / 3) ** 2))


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
    allows_for_editing: bool
    """Whether the `EditEffect` could be measured, and so was taken out of the figures."""
    chance_p_value: float
    length_p_value: float
    """The same test, on the texts that get one decision with both fillers."""

    @property
    def is_beyond_chance(self) -> bool:
        return self.chance_p_value <= ALPHA and self.flagged_more.low > 0

    @property
    def stands_out(self) -> bool:
        return self.is_beyond_chance and self.length_p_value <= ALPHA


def swap_effects(tiers: Sequence[Sequence[SwappedFlags]]) -> list[dict[str, SwapEffect]]:
    """For each tier of each policy. The p-values allow for every community, at all of them."""
    found = [
        {
            name: _effect(kind, at, editing)
            for kind in kinds
            for at, name in enumerate(kind.communities)
            if not np.isnan(kind.flags[:, at]).all()
        }
        for kinds, editing in zip(tiers, map(EditEffect.of, tiers), strict=True)
    ]
    every = [each for tier in found for each in tier.values()]
    chance = iter(holm([each.chance_p_value for each in every]))
    length = iter(holm([each.length_p_value for each in every]))
    return [
        {
            name: replace(e, chance_p_value=next(chance) or 0, length_p_value=next(length) or 0)
            for name, e in tier.items()
        }
        for tier in found
    ]


def _effect(found: SwappedFlags, at: int, editing: EditEffect | None) -> SwapEffect:
    used, edit = ~np.isnan(found.flags[:, at]), editing or EditEffect(0, 0)
    difference = _Difference.of(found, at, used, edit)
    steady = used & (found.fillers[:, 0] == found.fillers[:, 1])
    return SwapEffect(
        found.kind,
        int(used.sum()),
        difference.own,
        difference.others,
        difference.estimate(),
        int((found.flags[:, at] > np.nanmin(found.flags, axis=1)).sum()),
        allows_for_editing=editing is not None,
        chance_p_value=difference.p_value(),
        length_p_value=_Difference.of(found, at, steady, edit).p_value() if steady.any() else 1.0,
    )


@dataclass(frozen=True)
class _Difference:
    """A weighted mean of paired differences, less the effect of editing."""

    own: float
    others: float
    parts: Floats
    """Each unit's part of the mean."""
    sizes: Floats
    """Each unit's share of the weight."""
    editing_variance: float

    @classmethod
    def of(cls, found: SwappedFlags, at: int, used: Bools, edit: EditEffect) -> Self:
        """For the community `at` against the mean of the others, on the `used` texts."""
        shares, units = found.weights[used] / found.weights[used].sum(), found.units[used]

        def own_and_others(values: Floats) -> Floats:
            return np.array([values[used, at], np.nanmean(np.delete(values[used], at, 1), axis=1)])

        flags, written = own_and_others(found.flags), own_and_others(found.as_written) @ shares
        own, others = (flags @ shares - edit.value * written).clip(0, 1).tolist()
        parts, sizes = sums_by(units, shares * (flags[0] - flags[1])), sums_by(units, shares)
        return cls(own, others, parts, sizes, edit.variance * (written[0] - written[1]) ** 2)

    @property
    def value(self) -> float:
        return round(self.own - self.others, 12)

    def estimate(self) -> Estimate:
        """Bonett and Price's interval, which adds one unit that turns each way."""
        unit = self.sizes @ self.sizes
        parts, sizes = np.append(self.parts, [unit, -unit]), np.append(self.sizes, [unit, unit])
        spread = ((parts - sizes * parts.sum() / sizes.sum()) ** 2).sum()
        reach = Z_95 * math.sqrt(spread + self.editing_variance)
        low, high = (np.array([-reach, reach]) + self.value) / sizes.sum()
        ends = np.clip([min(low, self.value), max(high, self.value)], -1, 1).tolist()
        return Estimate(self.value, *ends)

    def p_value(self) -> float:
        """A one-sided score test, whose variance gains z²/4 units that turn each way.

        Rare turns the other way may not have been seen, and matter more the further out z lies.
        """
        if self.value <= 0:
            return 1.0
        variance, unit = self.parts @ self.parts + self.editing_variance, self.sizes @ self.sizes
        # This solves value² = z² (variance + z² unit² / 2).
        z_squared = (math.hypot(variance, math.sqrt(2) * unit * self.value) - variance) / unit**2
        return NormalDist().cdf(-math.sqrt(z_squared))
