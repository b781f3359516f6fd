"""Find each dot's label a place where it covers no dot and no other label.

Places are found for a phone's width. On anything wider, positions spread while text keeps its
size, so labels only move further apart.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from evenhand.reports.charts.plane import Plane, Point

_PIXELS_PER_PERCENT = 3.2
_CHARACTER_WIDTH, _HALF_LINE = 7.4, 7.5
_DOT_RADIUS = 7
_FIRST_STEP, _STEP = 9, 9
_TURNS = (0, 8, 4, 12, 2, 6, 14, 10, 3, 5, 13, 11, 1, 7, 15, 9)
"""Sixteenths of a circle: beside a dot first, then above and below it, then in between."""


@dataclass(frozen=True)
class Place:
    x: float
    y: float
    anchor: str
    tip: Point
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
    plane: Plane, dots: Sequence[Point], texts: Sequence[str], reach: int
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


def _around(dot: Point, reach: int) -> Iterator[Place]:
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


def _is_inside(box: _Box, plane: Plane) -> bool:
    is_level = plane.top - _HALF_LINE <= box.top and box.bottom <= plane.bottom
    return is_level and plane.left <= box.left and box.right <= 100
