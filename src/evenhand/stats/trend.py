"""Each group's rates by period, and which of them rise or fall beyond noise."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from evenhand.arrays import Bools, Ints, crossed
from evenhand.data.predictions import Predictions
from evenhand.data.times import Days
from evenhand.stats.armitage import Series, trend_deviate, upper_tail
from evenhand.stats.counts import OVERALL, UNGROUPED, ContingencyTable
from evenhand.stats.equality import holm
from evenhand.stats.intervals import ALPHA, FEW_FOR_ONE_RATE, Estimate, as_json, cautious_bounds

Direction = Literal["rising", "falling"]

WORSE: dict[str, Direction] = {"fpr": "rising", "recall": "falling"}
"""The rates that are followed, and the way in which each gets worse. Without labels the flag rate
is followed in their place, and neither of its directions is known to be the worse."""
SHARE_FOR_WORSE = 0.8
"""Of the chance of a false alarm. Missing a change for the worse costs more than the reverse."""


@dataclass(frozen=True)
class RateTrend:
    rate: str
    by_period: list[Estimate | None]
    rows: list[int]
    """How many rows the rate rests on in each period. Under a design, its effective sample."""
    early: Estimate | None
    late: Estimate | None
    window: int
    """How many periods `early` and `late` each span: a third of those that have the rate."""
    deviate: float | None
    """The test's normal deviate, above zero for a rise. None if nothing could be tested."""
    p_value: float | None = None
    """Corrected for the number of groups and rates."""

    @property
    def direction(self) -> Direction | None:
        if self.deviate is None or self.p_value is None or self.p_value > ALPHA:
            return None
        return "rising" if self.deviate > 0 else "falling"

    @property
    def is_worsening(self) -> bool:
        return self.rate in WORSE and self.direction == WORSE[self.rate]

    @property
    def towards_worse(self) -> float:
        """The deviate, above zero for a change for the worse."""
        return (self.deviate or 0.0) * (-1 if WORSE.get(self.rate) == "falling" else 1)

    def to_dict(self) -> dict[str, Any]:
        return {
            self.rate: [*map(as_json, self.by_period)],
            f"{self.rate}_rows": self.rows,
            f"{self.rate}_trend": self.direction,
            f"{self.rate}_p_value": self.p_value,
        }


RateTrends = dict[str, RateTrend]


@dataclass(frozen=True)
class Trend:
    every: str
    periods: list[str]
    """Those that have rows, in order. A week goes by its Monday."""
    groups: dict[str, RateTrends]
    in_no_group: RateTrends | None
    """None unless some rows are in a group and some are not."""
    overall: RateTrends
    """Tested within groups, so that a change in the mix of traffic is not a trend."""

    @property
    def getting_worse(self) -> list[str]:
        """The groups whose FPR rises or whose recall falls, the clearest first."""
        clearness = {
            name: max(each.towards_worse for each in rates.values())
            for name, rates in self.groups.items()
            if any(each.is_worsening for each in rates.values())
        }
        return sorted(clearness, key=lambda name: -clearness[name])

    def all_rates(self) -> Iterator[RateTrend]:
        for rates in (*self.groups.values(), self.in_no_group or {}, self.overall):
            yield from rates.values()

    def to_dict(self) -> dict[str, Any]:
        def written(rates: RateTrends) -> dict[str, Any]:
            found = {key: value for each in rates.values() for key, value in each.to_dict().items()}
            return dict.fromkeys(WORSE) | found

        return {
            "every": self.every,
            "periods": self.periods,
            "getting_worse": None if "flag_rate" in self.overall else self.getting_worse,
            "groups": {name: written(rates) for name, rates in self.groups.items()},
            "in_no_group": self.in_no_group and written(self.in_no_group),
            "overall": written(self.overall),
        }


def measure_trend(predictions: Predictions, every: str, policies: int = 1) -> Trend:
    """`predictions.times` holds the first day of each row's period, or NaT.

    All the tests share one chance of a false alarm, with those of any other `policies`.
    """
    log = _Log(predictions.binarised())
    groups = predictions.groups
    by_group = {
        name: log.followed(at, groups.in_any([name])) for at, name in enumerate(groups.names)
    }
    ungrouped = ~groups.in_any(groups.names)
    is_split = ungrouped.any() and not ungrouped.all()
    in_no_group = log.followed(UNGROUPED, ungrouped) if is_split else None
    overall = log.followed(OVERALL, np.ones(len(predictions), dtype=bool))
    _correct([*by_group.values(), in_no_group or {}, overall], policies)
    names = np.datetime_as_string(log.starts, "M" if every == "month" else "D").tolist()
    return Trend(every, names, by_group, in_no_group, overall)


def _correct(found: list[RateTrends], policies: int) -> None:
    """Fill in each rate's p-value."""

    def p_value(trend: RateTrend) -> float | None:
        if trend.deviate is None:
            return None
        worse, better = upper_tail(trend.towards_worse), upper_tail(-trend.towards_worse)
        share = SHARE_FOR_WORSE if trend.rate in WORSE else 0.5
        return policies * min(worse / share, better / (1 - share))

    places = [(rates, rate) for rates in found for rate in rates]
    corrected = holm([p_value(rates[rate]) for rates, rate in places])
    for (rates, rate), value in zip(places, corrected, strict=True):
        rates[rate] = replace(rates[rate], p_value=value)


_Measured = tuple[Estimate | None, int]
"""A rate, and the rows that it rests on."""


class _Log:
    """The rows of an audit, cut into periods."""

    def __init__(self, rows: Predictions) -> None:
        if rows.has_labels:
            self.sides = {"fpr": ~rows.is_positive, "recall": rows.is_positive}
        else:
            rows, self.sides = rows.as_if_harmless(), {"flag_rate": np.ones(len(rows), dtype=bool)}
        self.rows = rows
        times = np.concatenate([_times(each) for each in (rows, rows.unlabelled) if each])
        self.starts = np.unique(times[~np.isnat(times)])
        self.periods = self._periods_of(rows)
        self.mass = rows.mass
        counts = rows.sizes.astype(np.float64)
        # A change in the mix of languages is no trend, any more than one in the mix of groups.
        languages = (
            np.zeros(len(rows), np.int64) if rows.languages is None else rows.languages.codes
        )
        self.series = Series(
            self.periods, rows.flags, counts, self.mass, rows.squared_mass, rows.clusters, languages
        )
        self.is_usable = (self.periods < len(self.starts)) & (self.mass > 0) & self._is_complete()
        self._tables: dict[tuple[int, ...], dict[str, list[_Measured]]] = {}

    def followed(self, place: int, among: Bools) -> RateTrends:
        """`place` is where these rows stand on the axis of groups."""
        found = {}
        for rate, side in self.sides.items():
            series = self.series
            if place == OVERALL:
                series = replace(series, strata=crossed(self.rows.groups.codes, series.strata))
            series = series.take(np.flatnonzero(among & side & self.is_usable))
            singly = self._measured(series, rate, place, [(at,) for at in range(len(self.starts))])
            known = tuple(at for at, (estimate, _) in enumerate(singly) if estimate)
            window = max(1, len(known) // 3)
            ends = self._measured(series, rate, place, [known[:window], known[-window:]])
            by_period, rows = map(list, zip(*singly, strict=True))
            deviate = trend_deviate(series) if len(known) > 1 else None
            found[rate] = RateTrend(rate, by_period, rows, ends[0][0], ends[1][0], window, deviate)
        return found

    def _measured(
        self, series: Series, rate: str, place: int, stretches: list[tuple[int, ...]]
    ) -> list[_Measured]:
        """The rate in each stretch of periods."""
        if self.rows.has_design:
            return [self._by_design(each)[rate][place] if each else (None, 0) for each in stretches]
        events, rows = (
            np.array([sum(sums[at] for at in each) for each in stretches])
            for counts in (series.counts * series.is_event, series.counts)
            for sums in [np.bincount(series.periods, counts, len(self.starts)).tolist()]
        )
        bounds = cautious_bounds(events, np.maximum(rows, 1), ALPHA / 2, FEW_FOR_ONE_RATE)
        found = np.vstack([events / np.maximum(rows, 1), *bounds]).T.tolist()
        return [
            (Estimate(*each) if n else None, int(n)) for each, n in zip(found, rows, strict=True)
        ]

    def _by_design(self, stretch: tuple[int, ...]) -> dict[str, list[_Measured]]:
        """Every group's rates in some periods, as an audit of those rows would give them."""
        if stretch in self._tables:
            return self._tables[stretch]
        rows, places = self.rows, len(self.rows.groups.names) + 2
        part = rows.take(np.flatnonzero(np.isin(self.periods, stretch) & (self.mass > 0)))
        if not rows.is_partly_labelled:
            # How many of a stratum's rows fall in a period is down to chance.
            part = replace(part, strata=None)
        elif rest := rows.unlabelled:
            inside = np.flatnonzero(np.isin(self._unlabelled_periods, stretch))
            part = replace(part, unlabelled=rest.take(inside))
        found: dict[str, list[_Measured]] = {rate: [(None, 0)] * places for rate in self.sides}
        if len(part):
            table = ContingencyTable.of(part)
            for rate in self.sides:
                effective = table.effective(rate)
                pairs = zip(effective.estimates(), effective.effective_rows, strict=True)
                found[rate] = [
                    (None, 0) if is_unknown else (estimate, int(size))
                    for (estimate, size), is_unknown in zip(pairs, self._unknown[rate], strict=True)
                ]
        return self._tables.setdefault(stretch, found)

    @cached_property
    def _unknown(self) -> dict[str, Bools]:
        """The rates that cannot be known in any period, as a stratum that spans them is blank."""
        if self.rows.is_partly_labelled or not len(self.rows.unknown_rows):
            return dict.fromkeys(self.sides, np.zeros(len(self.rows.groups.names) + 2, dtype=bool))
        table = ContingencyTable.of(self.rows)
        return {rate: table.effective(rate).is_unknown for rate in WORSE}

    def _is_complete(self) -> Bools:
        """False where a partly labelled log lacks labels for a decision in a group and period."""
        rows, rest = self.rows, self.rows.unlabelled
        if not (rest and rows.is_partly_labelled):
            return np.ones(len(rows), dtype=bool)
        size = len(self.starts) + 1
        lacking = (rest.groups.codes * size + self._unlabelled_periods)[rows.unknown_rows]
        return ~np.isin(rows.groups.codes * size + self.periods, lacking)

    @cached_property
    def _unlabelled_periods(self) -> Ints:
        assert self.rows.unlabelled
        return self._periods_of(self.rows.unlabelled)

    def _periods_of(self, rows: Predictions) -> Ints:
        """A row without a date comes after the last period."""
        return self.starts.searchsorted(_times(rows))


def _times(rows: Predictions) -> Days:
    assert rows.times is not None
    return rows.times
