"""Whether a rate moves one way over the periods: Cochran and Armitage's test, made robust.

The statistic says how much later the events came than the rows did. Its variance allows for
weights and clusters, and its tail for a handful of events in lopsided traffic.
"""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from evenhand.arrays import Bools, Floats, Ints, numbered, sums_by

# Below this the normal tail is good enough, since no correction leaves it near a finding.
_WORTH_REFINING = 1.5
_STEEPEST_TILT = 2.0**10


@dataclass(frozen=True)
class Series:
    """The rows under one rate, merged where they are alike."""

    periods: Ints
    """Each row's period, counted among those that the data has, so a stray date is not far off."""
    is_event: Bools
    counts: Floats
    mass: Floats
    """The sum of each entry's weights, which is above zero."""
    squares: Floats
    """The sum of their squares."""
    clusters: Ints | None
    strata: Ints
    """Rows are compared only within these, so that a change in their mix is not a trend."""

    def take(self, indices: Ints) -> "Series":
        parts: Any = (each if each is None else each[indices] for each in vars(self).values())
        return Series(*parts)


def trend_deviate(series: Series) -> float | None:
    """A normal deviate, above zero for a rise. None if the rows could show no trend."""
    mass = series.mass
    if mass @ series.is_event > mass @ ~series.is_event:
        # The rarer outcome is the one whose few rows can make the tail heavy.
        reverse = trend_deviate(replace(series, is_event=~series.is_event))
        return reverse and -reverse
    if not series.is_event.any():
        return None
    strata = numbered(series.strata)

    def mean(values: Ints | Bools, by: Floats = mass) -> Floats:
        return np.asarray((np.bincount(strata, by * values) / np.bincount(strata, by))[strata])

    rates, times = mean(series.is_event), series.periods - mean(series.periods)
    # A sample may favour one outcome, and more so in some periods than in others. If the heavy
    # events are few by chance, the periods that are better sampled still show the noise.
    of_events, of_others = (_weights_by_period(series, each) for each in (True, False))
    surer, rows = (
        mean(series.is_event, mass / of_events),
        np.bincount(strata, series.counts)[strata],
    )
    noise = mass * np.maximum(rates * (1 - rates), surer * (1 - surer))
    noise *= rows / np.maximum(rows - 1, 1)
    if noise @ times**2 < 1e-12:
        return None
    variance = (noise * times**2) @ ((1 - rates) * of_events + rates * of_others)
    terms = (series.is_event - rates) * times
    statistic = mass @ terms
    # The sandwich estimate follows any design, but from few events it can be far too small.
    if series.clusters is not None:
        clusters = numbered(series.clusters)
        sums = np.bincount(clusters, mass * terms)
        variance = max(variance, sums @ sums * len(sums) / max(len(sums) - 1, 1))
    elif np.ptp(series.squares / mass) > 1e-9:
        variance = max(variance, series.squares @ terms**2)
    step = noise.sum() / (noise @ (1 / of_events))
    deviate = max(abs(statistic) - step / 2, 0) / math.sqrt(variance)
    if deviate > _WORTH_REFINING:
        moves, codes = np.unique(np.sign(statistic) * times * of_events, return_inverse=True)
        events = (mass / step) @ np.minimum(rates, 1 - rates)
        shares = sums_by(codes, noise / of_events)
        deviate = min(deviate, _saddlepoint(deviate, moves, shares, events**2 / variance))
    return math.copysign(deviate, statistic) if deviate else 0.0


def _weights_by_period(series: Series, outcome: bool) -> Floats:
    """For each row, what a row of its period weighs if it has this outcome."""
    chosen = series.is_event == outcome
    totals, squares = (
        sums_by(series.periods, each * chosen) for each in (series.mass, series.squares)
    )
    usual = np.full(len(totals), squares.sum() / totals.sum())
    return np.asarray(np.divide(squares, totals, out=usual, where=totals > 0)[series.periods])


def _saddlepoint(deviate: float, moves: Floats, shares: Floats, precision: float) -> float:
    """Barndorff-Nielsen's r* for a sum of draws from `moves`, one for each event.

    `precision` is the squared number of events over the sum's variance. The normal tail would
    be too thin for a few events in a quiet stretch of the log.
    """
    moves, shares = moves[shares > 0], shares[shares > 0] / shares.sum()
    scale = math.sqrt(shares @ moves**2)
    moves, draws = moves / scale, precision * scale**2
    mean, longest = deviate / math.sqrt(draws), moves.max()
    if mean >= longest:
        return deviate
    low, high = 0.0, _STEEPEST_TILT
    for _ in range(30):
        tilt = (low + high) / 2
        tilted = shares * np.exp(tilt * (moves - longest))
        low, high = (tilt, high) if tilted @ moves < mean * tilted.sum() else (low, tilt)
    root = math.sqrt(max(2 * draws * (tilt * (mean - longest) - math.log(tilted.sum())), 1e-12))
    wald = tilt * math.sqrt(draws * (tilted @ (moves - mean) ** 2) / tilted.sum())
    return max(root + math.log(wald / root) / root, 0.0)


def upper_tail(deviate: float) -> float:
    return NormalDist().cdf(-deviate)
