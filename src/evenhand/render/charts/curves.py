"""A rate against recall, as a model's threshold moves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Floats
from evenhand.render.charts.plane import Axis, Plane, Point, Scale, percent_tick
from evenhand.render.charts.svg import Figure, Style, swatch

_RECALL_BELOW, _RECALL_ABOVE = 0.15, 0.08
_HEADROOM = 2.5


@dataclass(frozen=True)
class Trace:
    name: str
    style: Style
    in_use: Point
    """The recall and the rate at the threshold that is in use."""
    curve: tuple[Floats, Floats] | None = None
    """The recall and the rate at every threshold."""


def curve_chart(
    title: str,
    traces: Sequence[Trace],
    rate_title: str,
    caption: str = "",
    tick: Callable[[float], str] = percent_tick,
) -> Figure:
    """Shows the stretch around the thresholds in use, where the curves can be told apart."""
    recalls = [trace.in_use[0] for trace in traces]
    ends = max(min(recalls) - _RECALL_BELOW, 0), min(max(recalls) + _RECALL_ABOVE, 1)
    across = Scale.around(ends, steps=6)
    plane = Plane(Axis("Recall", across), Axis(rate_title, _rate_scale(traces, across), tick))
    drawing = plane.chart(
        title,
        *(plane.path(zip(*t.curve, strict=True), t.style) for t in traces if t.curve),
        *(plane.mark(trace.in_use, trace.style, trace.name) for trace in traces),
    )
    legend = [(swatch(trace.style, with_line=bool(trace.curve)), trace.name) for trace in traces]
    return Figure(title, drawing, legend, caption)


def _rate_scale(traces: Sequence[Trace], across: Scale) -> Scale:
    # Every curve shoots up near full recall, which would flatten the part that matters.
    in_use = [trace.in_use[1] for trace in traces]
    highest = 0.0
    for recalls, rates in (trace.curve for trace in traces if trace.curve):
        shown = (recalls >= across.low) & (recalls <= across.high) & np.isfinite(rates)
        highest = max(highest, rates.max(where=shown, initial=0))
    return Scale.around([0, *in_use, min(highest, max(_HEADROOM * max(in_use), 0.05))])
