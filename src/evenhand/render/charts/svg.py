"""SVG elements, and the marks that every chart shares.

Across, positions are percentages; down, they are pixels. A chart therefore stretches to any
width while its text and marks keep their size, which a scaled viewBox would not do on a phone.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from markupsafe import Markup

from evenhand.render.text import printable

INK, MUTED, GRID, PAPER = "#1b2430", "#566170", "#e2e6eb", "#ffffff"
SHADE = "#f3dfd2"

_SPEC_COMMA = re.compile(r"(?<=,)(?=[a-z])")

Shape = Literal["circle", "ring", "diamond"]
_SHAPES: dict[Shape, str] = {
    "circle": "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0z",
    "ring": "M-5.5 0a5.5 5.5 0 1 0 11 0a5.5 5.5 0 1 0-11 0z",
    "diamond": "M0-6.5L6.5 0L0 6.5L-6.5 0z",
}
Entry = tuple[Markup, str]
"""A swatch, and what it stands for."""


@dataclass(frozen=True)
class Style:
    """A series differs from the others in shape and dash as well as in colour."""

    colour: str
    shape: Shape
    dash: str | None = None


# Blue and vermilion from Okabe and Ito's palette, which survive every common colour blindness.
NEUTRAL = Style("#566170", "ring", "5 3")
PRIMARY = Style("#0072b2", "circle")
CONTRAST = Style("#d55e00", "diamond", "1.5 3.5")


def element(tag: str, *children: str, **attributes: object) -> Markup:
    """Text and attributes are escaped, and other elements are not."""
    written = Markup("").join(
        Markup(' {}="{}"').format(name.strip("_").replace("_", "-"), _written(value))
        for name, value in attributes.items()
        if value is not None
    )
    inner = Markup("").join(c if isinstance(c, Markup) else printable(c) for c in children)
    return Markup("<{0}{1}>{2}</{0}>").format(tag, written, inner)


def wrappable(name: str) -> Markup:
    """A name for HTML, which may break after the commas of a spec."""
    return Markup("<wbr>").join(_SPEC_COMMA.split(printable(name)))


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


def _written(value: object) -> str:
    return f"{round(value, 2):g}" if isinstance(value, float) else printable(str(value))


@dataclass(frozen=True)
class Figure:
    """The words stay outside the drawing, where a page can wrap them to its width."""

    title: str
    drawing: Markup
    legend: Sequence[Entry] = ()
    caption: str = ""
    key: Sequence[Entry] = ()
    """Under the drawing: the names of dots that had room only for a number."""
