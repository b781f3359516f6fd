"""A rate from period to period, inside the band of its intervals."""

import math
from collections.abc import Sequence
from itertools import groupby

import numpy as np
from markupsafe import Markup

from evenhand.report.charts import svg
from evenhand.report.document import Figure
from evenhand.report.formats import interval, percent
from evenhand.stats.counts import MIN_ROWS
from evenhand.stats.intervals import Estimate
from evenhand.stats.trend import RateTrend

_MAX_TICKS = 3
_MAX_FULL_MARKS, _MAX_SMALL_MARKS = 18, 32
"""How many periods a phone has room for, before their marks would touch."""
_SMALL_MARK = 0.6


class _PeriodScale(svg.Scale):
    """It ends at the last period, which need not be a tick."""

    @property
    def ticks(self) -> list[float]:
        return [*range(0, math.floor(self.high) + 1, int(self.step))]


def period_charts(
    trends: Sequence[tuple[str, RateTrend]], periods: Sequence[str], every: str
) -> list[Figure]:
    """A small plot under each title. They share a scale, except those that would not fit in it.

    The axis is the calendar, so a period without rows leaves a gap in the line.
    """
    starts, days = np.array(periods, dtype="datetime64"), 7 if every == "week" else 1
    places: list[int] = ((starts - starts[0]).astype(int) // days).tolist()
    last = max(places[-1], 1)
    across = _PeriodScale(0, last, math.ceil(last / _MAX_TICKS))
    x = svg.Axis("", across, lambda at: str(starts[0] + int(at) * days) if at <= places[-1] else "")
    # A period of a few rows has a band from floor to ceiling, which would flatten all the others.
    bands = [
        (rows >= MIN_ROWS, end)
        for _, trend in trends
        for each, rows in zip(trend.by_period, trend.rows, strict=True)
        if each
        for end in (each.low, each.high)
    ]
    shared = [end for is_large, end in bands if is_large] or [end for _, end in bands]
    figures = []
    for title, trend in trends:
        ends = [*shared, *(each.value for each in trend.by_period if each)]
        scale = svg.Scale.around([*ends, *([0.95, 1] if trend.rate == "recall" else [0])], 4)
        plane = svg.Plane(x, svg.Axis("", scale), top=8, bottom=118, left=14, right=88)
        figures.append(_chart(title, trend, places, plane, every))
    return figures


def _chart(
    title: str, trend: RateTrend, places: Sequence[int], plane: svg.Plane, every: str
) -> Figure:
    colour = (svg.CONTRAST if trend.is_worsening else svg.PRIMARY).colour
    known = {at: each for at, each in zip(places, trend.by_period, strict=True) if each}
    rows = dict(zip(places, trend.rows, strict=True))
    said = {
        at: f"{plane.x.tick(at)}: {percent(each.value)} ({interval(each)})"
        for at, each in known.items()
    }
    size = 1 if places[-1] < _MAX_FULL_MARKS else _SMALL_MARK
    parts, marks = [], []
    for is_known, stretch in groupby(range(places[-1] + 1), known.__contains__):
        run = list(stretch)
        if not is_known:
            parts.append(plane.shade(run[0] - 0.5, run[-1] + 0.5, svg.GRID))
            continue
        parts += _stretch([(at, known[at]) for at in run], colour, plane)
        for at in run if places[-1] < _MAX_SMALL_MARKS or len(run) == 1 else []:
            style = svg.Style(colour, "ring" if rows[at] < MIN_ROWS else "circle", size=size)
            marks.append(plane.mark((at, known[at].value), style, said[at]))
    ends = dict.fromkeys([*said.values()][:1] + [*said.values()][-1:])
    caption = f"A shaded {every} has nothing to measure." if len(known) <= places[-1] else ""
    return Figure(title, plane.chart("; ".join([title, *ends]), *parts, *marks), caption=caption)


def _stretch(run: Sequence[tuple[int, Estimate]], colour: str, plane: svg.Plane) -> list[Markup]:
    """The band and the line of periods that follow each other. One alone gets a whisker."""
    line = svg.Style(colour, "circle")
    band = [(at, each.high) for at, each in run] + [(at, each.low) for at, each in reversed(run)]
    if len(run) == 1:
        return [plane.path(band, line)]
    return [plane.area(band, colour), plane.path([(at, each.value) for at, each in run], line)]
