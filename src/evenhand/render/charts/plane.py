"""Two axes with round scales, and what is drawn between them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

from markupsafe import Markup

from evenhand.render.charts.svg import (
    GRID,
    INK,
    MUTED,
    SHADE,
    Style,
    across,
    element,
    label,
    line,
    marker,
)

_STEPS = (1, 2, 5, 10, 20)
_TOLERANCE = 1e-9
Point = tuple[float, float]

_BELOW = 44
_UNITS = 1000


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    step: float

    @classmethod
    def around(cls, values: Iterable[float], steps: int = 5, least_span: float = 0.01) -> Self:
        """The tightest round scale that holds every finite value in at most `steps` steps."""
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low = min(finite)
        high = max(*finite, low + least_span)
        unit = 10 ** math.floor(math.log10((high - low) / steps))
        for step in (unit * multiple for multiple in _STEPS):
            first, last = math.floor(low / step + _TOLERANCE), math.ceil(high / step - _TOLERANCE)
            if last - first <= steps:
                break
        return cls(first * step, last * step, step)

    @property
    def ticks(self) -> list[float]:
        count = round((self.high - self.low) / self.step)
        return [round(self.low + at * self.step, 12) for at in range(count + 1)]

    def place(self, value: float, start: float, end: float) -> float:
        """Where a value falls on an axis drawn from `start` to `end`."""
        return start + (end - start) * (value - self.low) / (self.high - self.low)


def percent_tick(share: float) -> str:
    return f"{points_tick(share)}%"


def points_tick(share: float) -> str:
    return f"{100 * share:zg}".replace("-", "−")


def change_tick(share: float) -> str:
    return ("+" if share > 0 else "") + points_tick(share)


@dataclass(frozen=True)
class Axis:
    title: str
    scale: Scale
    tick: Callable[[float], str] = percent_tick


@dataclass(frozen=True)
class Plane:
    x: Axis
    y: Axis
    top: float = 30
    bottom: float = 240
    left: float = 13
    right: float = 95

    @property
    def height(self) -> float:
        return self.bottom + _BELOW

    def place(self, point: Point) -> Point:
        x, y = point
        return (
            self.x.scale.place(x, self.left, self.right),
            self.y.scale.place(y, self.bottom, self.top),
        )

    def chart(self, description: str, *parts: Markup) -> Markup:
        return element(
            "svg",
            self.axes(),
            *parts,
            width="100%",
            height=self.height,
            role="img",
            aria_label=description,
        )

    def axes(self) -> Markup:
        parts = [
            label(self.left, self.top - 14, self.y.title, "start", fill=INK),
            label((self.left + self.right) / 2, self.bottom + 37, self.x.title, fill=INK),
        ]
        for tick in self.x.scale.ticks:
            x, _ = self.place((tick, 0))
            parts.append(line(x, self.top, x, self.bottom, MUTED if tick == 0 else GRID))
            parts.append(label(x, self.bottom + 18, self.x.tick(tick)))
        for tick in self.y.scale.ticks:
            _, y = self.place((0, tick))
            parts.append(line(self.left, y, self.right, y, MUTED if tick == 0 else GRID))
            parts.append(label(self.left, y + 4, self.y.tick(tick), "end", dx=-7))
        return element("g", *parts)

    def mark(self, point: Point, style: Style, title: str = "") -> Markup:
        return marker(*self.place(point), style, title)

    def path(self, points: Iterable[Point], style: Style) -> Markup:
        stroke = element(
            "polyline",
            points=self._inside(points),
            fill="none",
            stroke=style.colour,
            stroke_width=2,
            stroke_dasharray=style.dash,
            stroke_linejoin="round",
            vector_effect="non-scaling-stroke",
        )
        return self._clipped(stroke)

    def area(self, points: Iterable[Point], colour: str, opacity: float = 0.16) -> Markup:
        shape = element("polygon", points=self._inside(points), fill=colour, opacity=opacity)
        return self._clipped(shape)

    def shade_below(self, x: float) -> Markup:
        left, low, high = self.x.scale.low, self.y.scale.low, self.y.scale.high
        return self.area([(left, low), (x, low), (x, high), (left, high)], SHADE, 0.6)

    def _inside(self, points: Iterable[Point]) -> str:
        return " ".join(
            f"{self.x.scale.place(x, 0, _UNITS):.1f},{self.y.scale.place(y, _UNITS, 0):.1f}"
            for x, y in points
            if math.isfinite(x + y)
        )

    def _clipped(self, shape: Markup) -> Markup:
        """Paths cannot take percentages, so they get a viewport that stretches, and clips them."""
        return element(
            "svg",
            shape,
            x=across(self.left),
            y=self.top,
            width=across(self.right - self.left),
            height=self.bottom - self.top,
            viewBox=f"0 0 {_UNITS} {_UNITS}",
            preserveAspectRatio="none",
        )
