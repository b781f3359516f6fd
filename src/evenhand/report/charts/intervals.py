"""Estimates with their intervals on one shared axis, such as a rate for every group."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from evenhand.report.charts import svg
from evenhand.report.document import Figure, sentences
from evenhand.report.formats import RATE_TITLES, rate_cell
from evenhand.report.rates import (
    BASELINE,
    CONTROL,
    NEW_MODEL,
    RETRAINED,
    left_out,
    rate_notes,
    side_by_side,
)
from evenhand.stats.audit import Audit
from evenhand.stats.intervals import Estimate

_LEFT, _RIGHT = 4, 80
_BAR_HEIGHT, _PADDING = 17, 6

STYLES = {
    BASELINE: svg.NEUTRAL,
    NEW_MODEL: svg.PRIMARY,
    CONTROL: svg.CONTRAST,
    RETRAINED: svg.SECOND_CONTRAST,
}
QUESTIONS = {
    "fpr": "How often are harmless texts flagged?",
    "recall": "How much of what should be flagged is caught?",
    "accuracy": "How often does a text get the right class?",
    "f1": "Are all classes recognised?",
}
MEANINGS = {
    "fpr": "The false positive rate (FPR) is the share of harmless texts that are wrongly flagged. "
    "Lower is better.",
    "recall": "Of the texts that should be flagged, recall is the share that is caught. "
    "Higher is better.",
    "accuracy": "Accuracy is the share of texts that get the right class. Higher is better.",
    "f1": "F1 scores both misses and false alarms, and counts a rare class as much as a common "
    "one. Higher is better.",
}
MAX_CHARTED = 12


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
    styles: Mapping[str, svg.Style],
    caption: str = "",
    tick: Callable[[float], str] = svg.percent_tick,
) -> Figure:
    """Each row is a drawing of its own, so that names can wrap and pages can break between rows."""
    estimates = [bar.estimate for row in rows for bar in row.bars if bar.estimate]
    scale = svg.Scale.around([0, *(end for each in estimates for end in (each.low, each.high))])
    ticks = (svg.label(scale.place(at, _LEFT, _RIGHT), 14, tick(at)) for at in scale.ticks)
    axis = svg.element("svg", *ticks, width="100%", height=20, aria_hidden="true")
    drawing = svg.element(
        "div",
        svg.element("div", axis, class_="axis"),
        *(_row(row, styles, scale) for row in rows),
        class_="intervals",
    )
    legend = [(svg.swatch(style), name) for name, style in styles.items()]
    return Figure(title, drawing, legend if len(legend) > 1 else (), caption)


def _row(row: Row, styles: Mapping[str, svg.Style], scale: svg.Scale) -> Markup:
    height = _BAR_HEIGHT * len(row.bars) + 2 * _PADDING
    parts = []
    for at in scale.ticks:
        x = scale.place(at, _LEFT, _RIGHT)
        parts.append(svg.line(x, 0, x, height, svg.MUTED if at == 0 else svg.GRID))
    for at, bar in enumerate(row.bars):
        parts += _bar(bar, styles[bar.series], scale, _PADDING + _BAR_HEIGHT * (at + 0.5))
    said = "; ".join(f"{bar.series}: {bar.text}" for bar in row.bars)
    return svg.element(
        "div",
        svg.element("span", svg.wrappable(row.name)),
        svg.element("svg", *parts, width="100%", height=height, role="img", aria_label=said),
        class_="row total" if row.is_total else "row",
    )


def _bar(bar: Bar, style: svg.Style, scale: svg.Scale, y: float) -> list[Markup]:
    text = svg.label(100, y + 4, bar.text, "end", fill=svg.INK)
    if bar.estimate is None:
        return [text]
    values = bar.estimate.low, bar.estimate.value, bar.estimate.high
    low, middle, high = (scale.place(value, _LEFT, _RIGHT) for value in values)
    whisker = svg.line(low, y, high, y, style.colour, 2, stroke_linecap="round")
    return [whisker, svg.marker(middle, y, style), text]


def rate_figure(models: Mapping[str, Audit], rate: str, names: list[str]) -> Figure:
    """`names` are the groups to draw. A single model's name is not shown."""
    audits = list(models.values())
    groups = side_by_side(audits, names)
    rows = [
        Row(
            title,
            [
                Bar(model, getattr(each, rate), rate_cell(each, rate, with_interval=False))
                for model, each in zip(models, same, strict=True)
            ],
            is_total=at == len(groups) - 1,
        )
        for at, (title, same) in enumerate(groups)
    ]
    caption = sentences(
        "Each line is a 95% interval: the range in which the true rate plausibly lies.",
        rate_notes((same[0] for _, same in groups), [rate]),
        left_out(len(names), len(audits[0].groups), "the table"),
    )
    styles = {model: STYLES.get(model, svg.PRIMARY) for model in models}
    return interval_chart(RATE_TITLES[rate], rows, styles, caption)
