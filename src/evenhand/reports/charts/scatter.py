"""A scatter plot whose labels stay apart."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from evenhand.reports.charts.figure import Entry, Figure
from evenhand.reports.charts.placing import Place, place_labels
from evenhand.reports.charts.plane import Axis, Plane
from evenhand.reports.charts.scales import Scale, percent_tick, points_tick
from evenhand.reports.charts.svg import INK, MUTED, PAPER, Style, label, line, shade_swatch, swatch
from evenhand.reports.plain_text import printable

_BOTTOM = 350
_NAME_REACH, _NUMBER_REACH = 4, 16
_MARGIN = 0.04

Tick = Callable[[float], str]


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    name: str = ""


@dataclass(frozen=True)
class Series:
    name: str
    style: Style
    dots: Sequence[Dot]
    is_joined: bool = False
    """Draw a line through the dots in order, as for a sweep."""


def scatter_chart(
    title: str,
    series: Sequence[Series],
    x_title: str,
    y_title: str,
    *,
    caption: str = "",
    x_tick: Tick = percent_tick,
    y_tick: Tick = points_tick,
    x_limit: tuple[float, str] | None = None,
) -> Figure:
    """Dots carry their names if all fit on a phone, and otherwise numbers with a key.

    Values are shares unless a tick says otherwise, and a dot with a NaN is left out. `x_limit` is
    a value, and its name, below which the plot is shaded.
    """
    dots = [(dot, each.style) for each in series for dot in _defined(each)]
    xs = [dot.x for dot, _ in dots] + ([x_limit[0]] if x_limit else [])
    plane = Plane(
        Axis(x_title, _roomy(xs), x_tick),
        Axis(y_title, _roomy([dot.y for dot, _ in dots]), y_tick),
        bottom=_BOTTOM,
    )
    labels, key = _labels(plane, dots)
    drawing = plane.chart(
        title,
        *([plane.shade_below(x_limit[0])] if x_limit else []),
        *(
            plane.path([(dot.x, dot.y) for dot in each.dots], each.style)
            for each in series
            if each.is_joined
        ),
        *labels,
        *(plane.mark((dot.x, dot.y), style, dot.name) for dot, style in dots),
    )
    legend = [(swatch(each.style, each.is_joined), each.name) for each in series if _defined(each)]
    legend += [(shade_swatch(), x_limit[1])] if x_limit else []
    return Figure(title, drawing, legend, caption, key)


def _defined(series: Series) -> list[Dot]:
    return [dot for dot in series.dots if math.isfinite(dot.x + dot.y)]


def _roomy(values: Sequence[float]) -> Scale:
    """Keeps dots off the edges, without running past 0 or 100% to do so."""
    low, high = min(values, default=0.0), max(values, default=0.0)
    margin = _MARGIN * (high - low) or 0.005
    start = max(low - margin, 0 if low >= 0 else -math.inf)
    return Scale.around([start, min(high + margin, 1 if high <= 1 else math.inf)], 6, 0.001)


def _labels(plane: Plane, dots: list[tuple[Dot, Style]]) -> tuple[list[Markup], list[Entry]]:
    # Named dots come first, so that their numbers have no holes.
    dots = sorted(dots, key=lambda each: not each[0].name)
    positions = [plane.place((dot.x, dot.y)) for dot, _ in dots]
    texts = [printable(dot.name) for dot, _ in dots]
    places, key = place_labels(plane, positions, texts, _NAME_REACH), []
    if any(text and not place for text, place in zip(texts, places, strict=True)):
        texts = [str(number) if text else "" for number, text in enumerate(texts, 1)]
        places = place_labels(plane, positions, texts, _NUMBER_REACH)
        key = [(swatch(style), dot.name) for dot, style in dots if dot.name]
    placed = [(d, p, t) for d, p, t in zip(positions, places, texts, strict=True) if p]
    leaders = [line(*dot, *place.tip, MUTED, 0.6) for dot, place, _ in placed]
    return [*leaders, *(_label(place, text) for _, place, text in placed)], key


def _label(place: Place, text: str) -> Markup:
    halo = {"stroke": PAPER, "stroke_width": 3, "paint_order": "stroke"}
    return label(place.x, place.y + 4, text, place.anchor, fill=INK, class_="name", **halo)
