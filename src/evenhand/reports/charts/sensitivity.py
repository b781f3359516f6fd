"""The bias against the number of obfuscated rows added."""

import math
import textwrap
from collections.abc import Sequence

from evenhand.reports.charts.plane import Axis, Plane
from evenhand.reports.charts.scales import Scale, points_tick
from evenhand.reports.charts.svg import GRID, INK, NEUTRAL, PAPER, PRIMARY, element, label
from evenhand.reports.formats import points

_WIDTH, _PLOT_HEIGHT, _LINE_HEIGHT = 560, 230, 19
_LEFT = 13
_TITLE_COLUMNS = 34
"""What fits on a phone."""
_FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, 'Liberation Sans', Arial, sans-serif"


def sensitivity_chart(
    title: str, sizes: Sequence[int], means: Sequence[float], deviations: Sequence[float]
) -> str:
    """A standalone SVG. It brings its own background, so it suits a light page or a dark one."""
    rows = sorted(
        (size, mean, deviation if math.isfinite(deviation) else 0.0)
        for size, mean, deviation in zip(sizes, means, deviations, strict=True)
        if math.isfinite(mean)
    )
    band = [(size, mean + deviation) for size, mean, deviation in rows]
    band += [(size, mean - deviation) for size, mean, deviation in reversed(rows)]
    lines = textwrap.wrap(title, _TITLE_COLUMNS)
    top = 54 + _LINE_HEIGHT * len(lines)
    plane = Plane(
        Axis("Obfuscated rows added", Scale.around([0, *sizes], least_span=5), "{:,.0f}".format),
        Axis(
            "Mean test bias in points, ±1 SD", Scale.around([0, *(y for _, y in band)]), points_tick
        ),
        top=top,
        bottom=top + _PLOT_HEIGHT,
        left=_LEFT,
    )
    parts = [
        element("title", title),
        element("rect", width="100%", height="100%", rx=8, fill=PAPER, stroke=GRID),
        *(
            label(
                _LEFT,
                28 + _LINE_HEIGHT * at,
                text,
                "start",
                fill=INK,
                font_size=15,
                font_weight=600,
            )
            for at, text in enumerate(lines)
        ),
        plane.axes(),
        plane.area(band, PRIMARY.colour),
        *(part for size, mean, _ in rows if size == 0 for part in _baseline(plane, mean)),
        plane.path([(size, mean) for size, mean, _ in rows], PRIMARY),
        *(
            plane.mark((size, mean), PRIMARY if size else NEUTRAL, f"{size:,} rows: {points(mean)}")
            for size, mean, _ in rows
        ),
    ]
    size = {"width": _WIDTH, "height": plane.height + 10}
    namespace = "http://www.w3.org/2000/svg"
    return str(element("svg", *parts, xmlns=namespace, **size, role="img", font_family=_FONT))


def _baseline(plane: Plane, mean: float) -> list[str]:
    end = (plane.x.scale.high, mean)
    x, y = plane.place(end)
    return [plane.path([(0, mean), end], NEUTRAL), label(x, y - 6, "Baseline", "end", dx=-4)]
