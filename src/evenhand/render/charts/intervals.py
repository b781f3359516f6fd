"""Estimates with their intervals, a row for each name, on one shared axis."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from evenhand.metrics.intervals import Estimate
from evenhand.render.charts.plane import Scale, percent_tick
from evenhand.render.charts.svg import (
    GRID,
    INK,
    MUTED,
    Figure,
    Style,
    element,
    label,
    line,
    marker,
    swatch,
    wrappable,
)

_LEFT, _RIGHT = 4, 80
_BAR_HEIGHT, _PADDING = 17, 6


@dataclass(frozen=True)
class Bar:
    series: str
    estimate: Estimate | None
    text: str
    """The value, as it is written beside the bar."""


@dataclass(frozen=True)
class Row:
    name: str
    bars: Sequence[Bar]
    is_total: bool = False


def interval_chart(
    title: str,
    rows: Sequence[Row],
    styles: Mapping[str, Style],
    caption: str = "",
    tick: Callable[[float], str] = percent_tick,
) -> Figure:
    """Each row is a drawing of its own, so that names can wrap and pages can break between rows."""
    estimates = [bar.estimate for row in rows for bar in row.bars if bar.estimate]
    scale = Scale.around([0, *(end for each in estimates for end in (each.low, each.high))])
    ticks = (label(scale.place(at, _LEFT, _RIGHT), 14, tick(at)) for at in scale.ticks)
    axis = element("svg", *ticks, width="100%", height=20, aria_hidden="true")
    drawing = element(
        "div",
        element("div", axis, class_="axis"),
        *(_row(row, styles, scale) for row in rows),
        class_="intervals",
    )
    legend = [(swatch(style), name) for name, style in styles.items()]
    return Figure(title, drawing, legend if len(legend) > 1 else (), caption)


def _row(row: Row, styles: Mapping[str, Style], scale: Scale) -> Markup:
    height = _BAR_HEIGHT * len(row.bars) + 2 * _PADDING
    parts = []
    for at in scale.ticks:
        x = scale.place(at, _LEFT, _RIGHT)
        parts.append(line(x, 0, x, height, MUTED if at == 0 else GRID))
    for at, bar in enumerate(row.bars):
        parts += _bar(bar, styles[bar.series], scale, _PADDING + _BAR_HEIGHT * (at + 0.5))
    said = "; ".join(f"{bar.series}: {bar.text}" for bar in row.bars)
    return element(
        "div",
        element("span", wrappable(row.name)),
        element("svg", *parts, width="100%", height=height, role="img", aria_label=said),
        class_="row total" if row.is_total else "row",
    )


def _bar(bar: Bar, style: Style, scale: Scale, y: float) -> list[Markup]:
    text = label(100, y + 4, bar.text, "end", fill=INK)
    if bar.estimate is None:
        return [text]
    values = bar.estimate.low, bar.estimate.value, bar.estimate.high
    low, middle, high = (scale.place(value, _LEFT, _RIGHT) for value in values)
    whisker = line(low, y, high, y, style.colour, 2, stroke_linecap="round")
    return [whisker, marker(middle, y, style), text]
