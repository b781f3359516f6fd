"""SVG elements, axes and the marks that every chart shares.

Across, positions are percentages; down, they are pixels. A chart therefore stretches to any
width while its text and marks keep their size, which a scaled viewBox would not do on a phone.
"""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, Self

from markupsafe import Markup

from evenhand.report.markup import element, stylesheet

# The page's stylesheet gives each a value for a light theme and one for a dark theme.
INK, MUTED, GRID, PAPER = "var(--ink)", "var(--muted)", "var(--rule)", "var(--paper)"
SHADE = "var(--shade)"

Shape = Literal["circle", "ring", "diamond", "square"]
_SHAPES: dict[Shape, str] = {
    "circle": "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0z",
    "ring": "M-5.5 0a5.5 5.5 0 1 0 11 0a5.5 5.5 0 1 0-11 0z",
    "square": "M-4.5-4.5h9v9h-9z",
    "diamond": "M0-6.5L6.5 0L0 6.5L-6.5 0z",
}
Entry = tuple[Markup, str]
"""A swatch, and what it stands for."""

_STEPS = (1, 2, 5, 10, 20)
_TOLERANCE = 1e-9
Point = tuple[float, float]

_BELOW_TICKS, _BELOW_TITLE = 26, 44
_UNITS = 1000


@dataclass(frozen=True)
class Style:
    """A series differs from the others in shape and dash as well as in colour."""

    colour: str
    shape: Shape
    dash: str | None = None
    size: float = 1


NEUTRAL = Style(MUTED, "ring", "5 3")
PRIMARY = Style("var(--primary)", "circle")
CONTRAST = Style("var(--contrast)", "diamond", "1.5 3.5")
SECOND_CONTRAST = Style("var(--second-contrast)", "square", "8 3 1.5 3")


def standalone(drawing: Markup) -> str:
    """For a file of its own, which has no stylesheet: the light theme's colours, written out."""
    light = dict(reversed(re.findall(r"(--[\w-]+): (#\w+)", stylesheet())))
    return re.sub(r'(?<==")var\((--[\w-]+)\)', lambda found: light[found[1]], drawing)


def across(position: float) -> str:
    return f"{position:.2f}%"


def line(
    x1: float, y1: float, x2: float, y2: float, colour: str, width: float = 1, **more: object
) -> Markup:
    ends = {"x1": across(x1), "y1": y1, "x2": across(x2), "y2": y2}
    return element("line", **ends, stroke=colour, stroke_width=width, **more)


def label(x: float, y: float, text: str, anchor: str = "middle", **more: object) -> Markup:
    attributes = {"font_size": 12, "fill": MUTED} | more
    return element("text", text, x=across(x), y=y, text_anchor=anchor, **attributes)


def marker(x: float, y: float, style: Style, title: str = "") -> Markup:
    is_ring = style.shape == "ring"
    shape = element(
        "path",
        *([element("title", title)] if title else []),
        d=_SHAPES[style.shape],
        fill=PAPER if is_ring else style.colour,
        stroke=style.colour if is_ring else PAPER,
        stroke_width=1.75 if is_ring else 1,
        transform=None if style.size == 1 else f"scale({style.size})",
    )
    return element("svg", shape, x=across(x), y=y, overflow="visible", class_="marker")


def swatch(style: Style, with_line: bool = False) -> Markup:
    """A series' entry in a legend."""
    parts = [line(0, 7, 100, 7, style.colour, 2, stroke_dasharray=style.dash)] if with_line else []
    parts.append(marker(50, 7, style))
    return element("svg", *parts, width=36 if with_line else 14, height=14, aria_hidden="true")


def shade_swatch() -> Markup:
    patch = element("rect", width=14, height=14, fill=SHADE)
    return element("svg", patch, width=14, height=14, aria_hidden="true")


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
    left: float = 14
    right: float = 93.5

    @property
    def height(self) -> float:
        return self.bottom + (_BELOW_TITLE if self.x.title else _BELOW_TICKS)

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

    def shade(self, left: float, right: float, colour: str = SHADE) -> Markup:
        low, high = self.y.scale.low, self.y.scale.high
        return self.area([(left, low), (right, low), (right, high), (left, high)], colour, 0.6)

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
