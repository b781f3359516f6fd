"""Plots of one measure against another: curves, and dots whose labels stay apart.

Labels are placed for a phone's width. On anything wider, positions spread while text keeps its
size, so labels only move further apart.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from rich.cells import cell_len

from evenhand.arrays import Floats
from evenhand.report.charts import svg
from evenhand.report.document import Figure, sentences
from evenhand.report.text import one_line

_PIXELS_PER_PERCENT = 3.2
_CHARACTER_WIDTH, _HALF_LINE = 7.4, 7.5
_DOT_RADIUS = 7
_FIRST_STEP, _STEP = 9, 9
_TURNS = (0, 8, 4, 12, 2, 6, 14, 10, 3, 5, 13, 11, 1, 7, 15, 9)
"""Sixteenths of a circle: beside a dot first, then above and below it, then in between."""
_BOTTOM = 350
_NAME_REACH, _NUMBER_REACH = 4, 16
_MARGIN = 0.04
_MARK_WIDTH, _MARK_REACH = 14, 4
_MOVED = "A mark that would cover another is moved aside, with a thin line to its true place."

Tick = Callable[[float], str]

_RECALL_BELOW, _RECALL_ABOVE = 0.15, 0.08
_HEADROOM = 2.5


@dataclass(frozen=True)
class Place:
    x: float
    y: float
    anchor: str
    tip: svg.Point
    """Where the line from the dot to the label ends."""


@dataclass(frozen=True)
class _Box:
    left: float
    right: float
    top: float
    bottom: float

    def meets(self, other: "_Box") -> bool:
        is_level = self.top < other.bottom and other.top < self.bottom
        return is_level and self.left < other.right and other.left < self.right


def place_labels(
    plane: svg.Plane, dots: Sequence[svg.Point], texts: Sequence[str], reach: int
) -> list[Place | None]:
    """A place within `reach` steps of each dot, or None where there is no room or no text."""
    across, down = _DOT_RADIUS / _PIXELS_PER_PERCENT, _DOT_RADIUS
    taken = [_Box(x - across, x + across, y - down, y + down) for x, y in dots]
    places: list[Place | None] = []
    for dot, text in zip(dots, texts, strict=True):
        found = None
        for place in _around(dot, reach if text else 0):
            box = _box(place, text)
            if _is_inside(box, plane) and not any(map(box.meets, taken)):
                found = place
                taken.append(box)
                break
        places.append(found)
    return places


def _around(dot: svg.Point, reach: int) -> Iterator[Place]:
    for step in range(reach):
        distance = _FIRST_STEP + _STEP * step
        for turn in _TURNS:
            right, up = math.cos(turn * math.tau / 16), math.sin(turn * math.tau / 16)
            x, y = dot[0] + right * distance / _PIXELS_PER_PERCENT, dot[1] - up * distance
            anchor = "middle" if turn in (4, 12) else "start" if right > 0 else "end"
            yield Place(x, y - up * _HALF_LINE, anchor, (x, y))


def _box(place: Place, text: str) -> _Box:
    width = (cell_len(text) * _CHARACTER_WIDTH + 4) / _PIXELS_PER_PERCENT
    left = place.x - width * {"start": 0, "middle": 0.5, "end": 1}[place.anchor]
    return _Box(left, left + width, place.y - _HALF_LINE, place.y + _HALF_LINE)


def _is_inside(box: _Box, plane: svg.Plane) -> bool:
    is_level = plane.top - _HALF_LINE <= box.top and box.bottom <= plane.bottom
    return is_level and plane.left <= box.left and box.right <= 100


def _apart(plane: svg.Plane, places: Sequence[svg.Point]) -> list[svg.Point]:
    """Each place or, if an earlier mark covers it, the nearest that is free."""

    def is_free(x: float, y: float) -> bool:
        gaps = (math.hypot((x - a) * _PIXELS_PER_PERCENT, y - b) for a, b in taken)
        is_inside = plane.left <= x <= plane.right and plane.top <= y <= plane.bottom
        return is_inside and min(gaps, default=math.inf) >= _MARK_WIDTH

    taken: list[svg.Point] = []
    for place in places:
        nearby = [place, *(each.tip for each in _around(place, _MARK_REACH))]
        taken.append(next((each for each in nearby if is_free(*each)), place))
    return taken


def _leaders(true: Sequence[svg.Point], shown: Sequence[svg.Point]) -> list[Markup]:
    moved = [(a, b) for a, b in zip(true, shown, strict=True) if a != b]
    return [svg.line(*start, *end, svg.INK) for start, end in moved]


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    name: str = ""


@dataclass(frozen=True)
class Series:
    name: str
    style: svg.Style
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
    x_tick: Tick = svg.percent_tick,
    y_tick: Tick = svg.points_tick,
    x_limit: tuple[float, str] | None = None,
) -> Figure:
    """Dots carry their names if all fit on a phone, and otherwise numbers with a key.

    Values are shares unless a tick says otherwise, and a dot with a NaN is left out. `x_limit` is
    a value, and its name, below which the plot is shaded.
    """
    dots = [(dot, each.style) for each in series for dot in _defined(each)]
    xs = [dot.x for dot, _ in dots] + ([x_limit[0]] if x_limit else [])
    plane = svg.Plane(
        svg.Axis(x_title, _roomy(xs), x_tick),
        svg.Axis(y_title, _roomy([dot.y for dot, _ in dots]), y_tick),
        bottom=_BOTTOM,
    )
    # Dots without names form a cloud, whose shape would be lost if they moved. The others come
    # first, so that their numbers have no holes.
    alone = [each.style for each in series if len(each.dots) == 1]
    dots.sort(key=lambda each: (not each[0].name, each[1] not in alone))
    true = [plane.place((dot.x, dot.y)) for dot, _ in dots]
    movable = sum(bool(dot.name) or style in alone for dot, style in dots)
    shown = _apart(plane, true[:movable]) + true[movable:]
    labels, key = _labels(plane, dots, shown)
    marks = [svg.marker(*at, style, dot.name) for at, (dot, style) in zip(shown, dots, strict=True)]
    drawing = plane.chart(
        title,
        *([plane.shade(plane.x.scale.low, x_limit[0])] if x_limit else []),
        *(
            plane.path([(dot.x, dot.y) for dot in each.dots], each.style)
            for each in series
            if each.is_joined
        ),
        *labels,
        *marks[movable:],
        *_leaders(true, shown),
        *marks[:movable],
    )
    legend = [
        (svg.swatch(each.style, each.is_joined), each.name) for each in series if _defined(each)
    ]
    legend += [(svg.shade_swatch(), x_limit[1])] if x_limit else []
    return Figure(title, drawing, legend, sentences(caption, _MOVED * (shown != true)), key)


def _defined(series: Series) -> list[Dot]:
    return [dot for dot in series.dots if math.isfinite(dot.x + dot.y)]


def _roomy(values: Sequence[float]) -> svg.Scale:
    """Keeps dots off the edges, without running past 0 or 100% to do so."""
    low, high = min(values, default=0.0), max(values, default=0.0)
    margin = _MARGIN * (high - low) or 0.005
    start = max(low - margin, 0 if low >= 0 else -math.inf)
    return svg.Scale.around([start, min(high + margin, 1 if high <= 1 else math.inf)], 6, 0.001)


def _labels(
    plane: svg.Plane, dots: list[tuple[Dot, svg.Style]], positions: list[svg.Point]
) -> tuple[list[Markup], list[svg.Entry]]:
    texts = [one_line(dot.name) for dot, _ in dots]
    places, key = place_labels(plane, positions, texts, _NAME_REACH), []
    if any(text and not place for text, place in zip(texts, places, strict=True)):
        texts = [str(number) if text else "" for number, text in enumerate(texts, 1)]
        places = place_labels(plane, positions, texts, _NUMBER_REACH)
        key = [(svg.swatch(style), dot.name) for dot, style in dots if dot.name]
    placed = [(d, p, t) for d, p, t in zip(positions, places, texts, strict=True) if p]
    leaders = [svg.line(*dot, *place.tip, svg.MUTED, 0.6) for dot, place, _ in placed]
    return [*leaders, *(_label(place, text) for _, place, text in placed)], key


def _label(place: Place, text: str) -> Markup:
    halo = {"stroke": svg.PAPER, "stroke_width": 3, "paint_order": "stroke"}
    return svg.label(place.x, place.y + 4, text, place.anchor, fill=svg.INK, class_="name", **halo)


@dataclass(frozen=True)
class Trace:
    name: str
    style: svg.Style
    in_use: svg.Point
    """The recall and the rate at the threshold that is in use."""
    curve: tuple[Floats, Floats] | None = None
    """The recall and the rate at every threshold."""


def curve_chart(
    title: str,
    traces: Sequence[Trace],
    rate_title: str,
    caption: str = "",
    tick: Callable[[float], str] = svg.percent_tick,
) -> Figure:
    """Shows the stretch around the thresholds in use, where the curves can be told apart."""
    recalls = [trace.in_use[0] for trace in traces]
    ends = max(min(recalls) - _RECALL_BELOW, 0), min(max(recalls) + _RECALL_ABOVE, 1)
    across = svg.Scale.around(ends, steps=6)
    plane = svg.Plane(
        svg.Axis("Recall", across), svg.Axis(rate_title, _rate_scale(traces, across), tick)
    )
    marked = [trace for trace in traces if math.isfinite(sum(trace.in_use))]
    true = [plane.place(trace.in_use) for trace in marked]
    shown = _apart(plane, true)
    drawing = plane.chart(
        title,
        *(plane.path(zip(*t.curve, strict=True), t.style) for t in traces if t.curve),
        *_leaders(true, shown),
        *(svg.marker(*at, t.style, t.name) for at, t in zip(shown, marked, strict=True)),
    )
    legend = [
        (svg.swatch(trace.style, with_line=bool(trace.curve)), trace.name) for trace in traces
    ]
    return Figure(title, drawing, legend, sentences(caption, _MOVED * (shown != true)))


def _rate_scale(traces: Sequence[Trace], across: svg.Scale) -> svg.Scale:
    # Every curve shoots up near full recall, which would flatten the part that matters.
    in_use = [trace.in_use[1] for trace in traces]
    highest = 0.0
    for recalls, rates in (trace.curve for trace in traces if trace.curve):
        shown = (recalls >= across.low) & (recalls <= across.high) & np.isfinite(rates)
        highest = max(highest, rates.max(where=shown, initial=0))
    return svg.Scale.around([0, *in_use, min(highest, max(_HEADROOM * max(in_use), 0.05))])
