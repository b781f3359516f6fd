"""Estimates, and the ways to put an interval around one."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from statistics import NormalDist, fmean

import numpy as np

from evenhand.arrays import Floats

ALPHA = 0.05
POWER = 0.8
"""When a report asks for more rows, the chance that they would show a real effect."""
FEW_FOR_ONE_RATE = 3
FEW_AMONG_MANY_RATES = 10
_MOST_SKEW = 8**0.5


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. What is undefined is None, never an Estimate."""

    value: float
    low: float
    high: float

    def __abs__(self) -> "Estimate":
        ends = abs(self.low), abs(self.high)
        return Estimate(abs(self.value), 0.0 if self.low < 0 < self.high else min(ends), max(ends))


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(denominator > 0, numerator / denominator, np.nan)


def as_json(estimate: Estimate | None) -> dict[str, float] | None:
    return None if estimate is None else asdict(estimate)


def differ(higher: Estimate, lower: Estimate) -> bool:
    """Whether Newcombe's interval for the difference of two independent rates lies above zero."""
    reach = math.hypot(higher.value - higher.low, lower.high - lower.value)
    return higher.value - lower.value > reach


def difference_reach(
    first: Floats | float, second: Floats | float, correlation: Floats | float
) -> Floats:
    """How far a difference can be off, from how far each of its two rates can."""
    return np.asarray(
        np.sqrt(np.maximum(first**2 + second**2 - 2 * correlation * first * second, 0))
    )


def z_value(tail: float) -> float:
    """The normal deviate that leaves `tail` above it."""
    return -NormalDist().inv_cdf(tail)


Z_95 = z_value(ALPHA / 2)
"""How many standard errors a 95% interval reaches on each side."""


def skewed_z(z: Floats, draws: Floats) -> Floats:
    """The normal critical value `z`, corrected for the skew of the draws (Wilson and Hilferty).

    A quantile of the draws would not do, since too few of them lie so far out in the tail.
    """
    skew = np.nan_to_num(ratio(((draws - draws.mean(axis=0)) ** 3).mean(axis=0), draws.std(0) ** 3))
    # The correction fails for extreme skews, so they are capped at that of the prior's half row.
    skew = np.where(np.abs(skew) < 1e-6, 1e-6, skew.clip(-_MOST_SKEW, _MOST_SKEW))
    return np.asarray(2 / skew * (np.maximum(1 + skew * z / 6 - skew**2 / 36, 0) ** 3 - 1))


def wilson_bounds(successes: Floats, total: Floats, z: float) -> tuple[Floats, Floats]:
    centre = (successes + z**2 / 2) / (total + z**2)
    half = z * np.sqrt(successes * (total - successes) / total + z**2 / 4) / (total + z**2)
    # Rounding can leave a bound a hair on the wrong side of a rate of 0 or 1.
    return np.clip(centre - half, 0, successes / total), np.clip(
        centre + half, successes / total, 1
    )


def cautious_bounds(
    successes: Floats, total: Floats, tail: float, few: int = FEW_AMONG_MANY_RATES
) -> tuple[Floats, Floats]:
    """Wilson's bounds, but Clopper and Pearson's where one rests on a few hits or misses.

    Wilson's are too tight there, and among many small groups one would always stand out.
    """
    low, high = wilson_bounds(successes, total, z_value(tail))
    for at in np.flatnonzero((successes > 0) & (successes <= few + 0.5)):
        low[at] = _exact_low(*_whole(successes[at], total[at]), tail)
    failures = total - successes
    for at in np.flatnonzero((failures > 0) & (failures <= few + 0.5)):
        high[at] = 1 - _exact_low(*_whole(failures[at], total[at]), tail)
    return low, high


def _whole(successes: float, total: float) -> tuple[int, int]:
    """Whole counts at no higher a rate, for a weighted sample whose counts are fractions."""
    whole = max(1, round(successes))
    return whole, math.ceil(total * whole / successes - 1e-9)


@lru_cache(maxsize=4096)
def _exact_low(successes: int, total: int, tail: float) -> float:
    """The rate at which this many hits or more have the chance `tail`."""
    low, high = 0.0, successes / total
    for _ in range(40):
        rate = (low + high) / 2
        fewer = sum(
            math.comb(total, k) * rate**k * (1 - rate) ** (total - k) for k in range(successes)
        )
        low, high = (rate, high) if 1 - fewer < tail else (low, rate)
    return low


def proportion(successes: float, total: float) -> Estimate | None:
    """A rate with Wilson's score interval, widened where it rests on very few events."""
    if total == 0:
        return None
    (low,), (high,) = cautious_bounds(
        np.array([successes]), np.array([total]), ALPHA / 2, FEW_FOR_ONE_RATE
    )
    return Estimate(float(successes / total), float(low), float(high))


def from_draws(value: float, draws: Floats) -> Estimate | None:
    """The central 95% of the draws, stretched if need be to hold the value."""
    if math.isnan(value):
        return None
    low, high = np.quantile(draws, [ALPHA / 2, 1 - ALPHA / 2])
    return Estimate(float(value), float(min(low, value)), float(max(high, value)))


def corrected_mean(
    values: Sequence[float], test_over_train: float, tail: float = ALPHA / 2
) -> Estimate | None:
    """A mean with the Nadeau–Bengio interval, or None where the values show no spread.

    Runs share most of their rows, so the plain standard error of their mean is far too small.
    """
    from scipy.special import stdtrit

    # Runs that all make the same few mistakes agree exactly, which is no sign of certainty.
    if len(values) < 2 or (np.ptp(values) < 1e-12 < abs(values[0])):
        return None
    mean = float(np.mean(values))
    error = math.sqrt((1 / len(values) + test_over_train) * np.var(values, ddof=1))
    reach = float(stdtrit(len(values) - 1, 1 - tail)) * error
    return Estimate(mean, mean - reach, mean + reach)


@dataclass(frozen=True)
class Resampling:
    """How the runs of a comparison split the rows."""

    test_over_train: float
    folds: int | None = None
    """With folds, run `n` tests on fold `n % folds`. Without, each run has a split of its own."""

    def mean(self, by_run: Mapping[int, float], tail: float = ALPHA / 2) -> Estimate | None:
        """Runs on the same split are not independent, so each split's runs are averaged first."""
        by_split: dict[int, list[float]] = defaultdict(list)
        for run, value in by_run.items():
            by_split[run % self.folds if self.folds else run].append(value)
        return corrected_mean(list(map(fmean, by_split.values())), self.test_over_train, tail)


def growth_to_settle(effect: float, error: float, z: float) -> float:
    """By what factor the rows must grow for an effect of this size to pass `z` standard errors."""
    return ((z + z_value(1 - POWER)) * error / effect) ** 2


def about(rows: float) -> int:
    """A number of rows to ask for, to two digits."""
    rows = max(rows, 1)
    return int(round(rows, 1 - math.floor(math.log10(rows))))
