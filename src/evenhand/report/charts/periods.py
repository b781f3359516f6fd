"""A rate from period to period, inside the band of its intervals."""

import math
from collections.abc import Sequence

from evenhand.report.charts import svg
from evenhand.report.document import Figure
from evenhand.report.formats import interval, percent
from evenhand.stats.counts import MIN_ROWS
from evenhand.stats.trend import RateTrend

_MAX_TICKS = 3
_MAX_MARKED = 30


class _PeriodScale(svg.Scale):
    """It ends at the last period, which need not be a tick."""

    @property
    def ticks(self) -> list[float]:
        return [*range(0, math.floor(self.high) + 1, int(self.step))]


def period_charts(
    trends: Sequence[tuple[str, RateTrend]], periods: Sequence[str], every: str
) -> list[Figure]:
    """A small plot under each title. They share a scale, except those that would not fit in it."""
    last = max(len(periods) - 1, 1)
    across = _PeriodScale(0, last, math.ceil(last / _MAX_TICKS))
    x = svg.Axis(every.capitalize(), across, lambda at: "".join(periods[int(at) : int(at) + 1]))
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
        scale = svg.Scale.around([*ends, *([0] if trend.rate == "fpr" else [0.95, 1])], 4)
        plane = svg.Plane(x, svg.Axis("", scale), top=8, bottom=118, left=11, right=90)
        figures.append(_chart(title, trend, periods, plane))
    return figures


def _chart(title: str, trend: RateTrend, periods: Sequence[str], plane: svg.Plane) -> Figure:
    colour = (svg.CONTRAST if trend.is_worsening else svg.PRIMARY).colour
    solid, ring = svg.Style(colour, "circle"), svg.Style(colour, "ring")
    known = {at: each for at, each in enumerate(trend.by_period) if each}
    band = [(at, each.high) for at, each in known.items()]
    band += [(at, each.low) for at, each in reversed(known.items())]
    said = {
        at: f"{periods[at]}: {percent(each.value)} ({interval(each)})" for at, each in known.items()
    }
    marks = [
        plane.mark((at, each.value), ring if trend.rows[at] < MIN_ROWS else solid, said[at])
        for at, each in known.items()
        if len(known) <= _MAX_MARKED
    ]
    ends = [said[at] for at in dict.fromkeys((min(known), max(known)))]
    line = plane.path([(at, each.value) for at, each in known.items()], solid)
    drawing = plane.chart("; ".join([title, *ends]), plane.area(band, colour), line, *marks)
    return Figure(title, drawing)
