"""Estimates with their intervals on one shared axis, such as a rate for every group."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

from markupsafe import Markup
from rich.cells import cell_len

from evenhand.report.charts import svg
from evenhand.report.document import Figure, sentences
from evenhand.report.formats import RATE_TITLES, rate_cell
from evenhand.report.markup import element, prose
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

_LEFT, _RIGHT = 3, 97
_LINE, _THICKNESS = 20, 14
_SHORT_NAME, _SHORT_VALUE = 26, 10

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
    "f1": "Macro F1 scores both misses and false alarms, and counts a rare class as much as a "
    "common one. Higher is better.",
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
    is_marked: bool = False
    """Whether it stands out, as a group that the finding names."""
    note: str = ""
    """A few words under the name."""


@dataclass(frozen=True)
class Reference:
    """A line across the rows, such as everyone else's rate or a limit."""

    name: str
    value: float


def interval_chart(
    title: str,
    rows: Sequence[Row],
    styles: Mapping[str, svg.Style] | None = None,
    caption: str = "",
    tick: Callable[[float], str] = svg.percent_tick,
    reference: Reference | None = None,
) -> Figure:
    """Bars from zero, each with its interval and its value written out.

    Only the bars are drawn. Names and values are the page's own text, so they wrap and never
    collide. Several bars in a row compare models.
    """
    styles = styles or _styles([bar.series for row in rows for bar in row.bars])
    estimates = [bar.estimate for row in rows for bar in row.bars if bar.estimate]
    ends = [end for each in estimates for end in (each.low, each.high)]
    scale = svg.Scale.around([0, *ends, *([reference.value] if reference else [])])
    lines = _scale_lines(scale, reference)
    # On a phone, such a chart gives each name a line of its own.
    has_long_names = any(cell_len(row.name) > _SHORT_NAME for row in rows)
    has_long_names |= any(len(bar.text) > _SHORT_VALUE for row in rows for bar in row.bars)
    drawing = element(
        "div",
        _axis(scale, tick),
        *(_row(row, styles, scale, lines) for row in rows),
        class_="intervals long-names" if has_long_names else "intervals",
    )
    legend = [(svg.swatch(style), name) for name, style in styles.items() if len(styles) > 1]
    if reference:
        swatch = element("svg", _reference_line(50), width=8, height=16, aria_hidden="true")
        legend.append((swatch, reference.name))
    return Figure(title, drawing, legend, caption)


def _styles(series: Sequence[str]) -> dict[str, svg.Style]:
    """Of several series, the first is taken for the one that the others are set against."""
    names = list(dict.fromkeys(series))
    if len(names) == 1:
        return {names[0]: svg.PRIMARY}
    if STYLES.keys() >= set(names):
        return {name: STYLES[name] for name in names}
    return dict(zip(names, cycle(STYLES.values()), strict=False))


def _axis(scale: svg.Scale, tick: Callable[[float], str]) -> Markup:
    """A narrow chart hides every other label."""
    labels = (
        svg.label(
            scale.place(at, _LEFT, _RIGHT),
            13,
            tick(at),
            class_="minor" if len(scale.ticks) > 3 and round(at / scale.step) % 2 else None,
        )
        for at in scale.ticks
    )
    drawn = element("svg", *labels, width="100%", height=18, aria_hidden="true")
    return element("div", drawn, class_="axis")


def _scale_lines(scale: svg.Scale, reference: Reference | None) -> Markup:
    lines = [
        _upright(scale.place(at, _LEFT, _RIGHT), svg.MUTED if at == 0 else svg.GRID)
        for at in scale.ticks
    ]
    if reference:
        lines.append(_reference_line(scale.place(reference.value, _LEFT, _RIGHT)))
    return element("svg", *lines, width="100%", height="100%", class_="scale", aria_hidden="true")


def _reference_line(x: float) -> Markup:
    return _upright(x, svg.INK, stroke_width=1.5, stroke_dasharray="4 2")


def _upright(x: float, colour: str, **more: object) -> Markup:
    return element("line", x1=svg.across(x), x2=svg.across(x), y2="100%", stroke=colour, **more)


def _row(row: Row, styles: Mapping[str, svg.Style], scale: svg.Scale, lines: Markup) -> Markup:
    if len(styles) == 1 and (row.is_marked or row.is_total):
        styles = dict.fromkeys(styles, svg.CONTRAST if row.is_marked else svg.NEUTRAL)
    bars = (_bar(bar, styles[bar.series], scale, len(styles) > 1) for bar in row.bars)
    values = (element("b", bar.text, class_="value") for bar in row.bars)
    note = [" ", element("small", prose(row.note))] if row.note else []
    return element(
        "div",
        element("span", prose(row.name), *note),
        element("div", lines, *bars, class_="plot"),
        element("div", *values, class_="values"),
        class_="row" + " total" * row.is_total + " marked" * row.is_marked,
    )


def _bar(bar: Bar, style: svg.Style, scale: svg.Scale, names_series: bool) -> Markup:
    parts, y = [], _LINE / 2
    if bar.estimate:
        values = 0, bar.estimate.low, bar.estimate.value, bar.estimate.high
        zero, low, middle, high = (scale.place(value, _LEFT, _RIGHT) for value in values)
        parts = [
            svg.line(zero, y, middle, y, style.colour, _THICKNESS, opacity=0.3),
            svg.line(low, y, high, y, style.colour, 2, stroke_linecap="round"),
            svg.marker(middle, y, style),
        ]
    said = {"role": "img", "aria_label": bar.series} if names_series else {"aria_hidden": "true"}
    return element("svg", *parts, width="100%", height=_LINE, **said)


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
