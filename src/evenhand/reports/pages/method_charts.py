"""Methods and controls, drawn side by side."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from evenhand.metrics.harm import SCORE_BUDGET
from evenhand.reports.charts.figure import Figure
from evenhand.reports.charts.intervals import Bar, Row, interval_chart
from evenhand.reports.charts.scales import change_tick
from evenhand.reports.charts.scatter import Dot, Series, scatter_chart
from evenhand.reports.charts.svg import CONTRAST, NEUTRAL, PRIMARY
from evenhand.reports.formats import RATE_TITLES, points
from evenhand.reports.pages.page import Section
from evenhand.reports.pages.rates import MEANINGS
from evenhand.reports.tables.comparison import (
    cost_rate,
    finished,
    reference,
)

if TYPE_CHECKING:
    from evenhand.workflows.compare.folder import Record
    from evenhand.workflows.compare.summary import Comparison, MethodSummary

_STYLES = {"Method": PRIMARY, "Control": CONTRAST}
_GAPS = {
    "fpr": "The gap is how far the groups differ in how often their harmless texts are flagged.",
    "tpr": "The gap is how far the groups differ in how often each class is recognised.",
}
_CAPTION = (
    "Means over the runs. Lower, and further right, is better. The axes close in on the dots, so "
    "a difference that looks large can be noise."
)
_CONTROLS = (
    "The baseline is the classifier as first trained. A control is a simple stand-in for a "
    "method, such as moving the threshold: a method has earned its place only if it does better."
)


def trade_off_section(comparison: "Comparison") -> Section | None:
    base, cost = reference(comparison), cost_rate(comparison)
    if base is None or base.gap is None or cost not in base.overall:
        return None
    before, title = base.overall[cost].before, RATE_TITLES[cost]
    series = [Series("Baseline", NEUTRAL, [Dot(before, base.gap.before)])]
    for kind, style in _STYLES.items():
        dots = [
            Dot(method.overall[cost].after, method.gap.after, method.method)
            for method in finished(comparison)
            if _kind(method) == kind and method.gap and cost in method.overall
        ]
        series.append(Series(kind, style, dots))
    record = next(record for record in comparison.records if "error" not in record)
    budget = _budget(record, cost)
    figure = scatter_chart(
        f"The gap against {cost}",
        series,
        f"{title}, all rows",
        "Gap, in points",
        caption=_CAPTION,
        x_limit=None if budget is None else (before * (1 - budget), f"Loses too much {cost}"),
    )
    about = f"{_GAPS[record['before']['gap_kind']]} Smaller is better. {MEANINGS[cost]}"
    return Section("What does a smaller gap cost?", [about, _CONTROLS], [figure])


def _budget(record: "Record", cost: str) -> float | None:
    """How far the rate may fall, if the no-harm limits hold it at all."""
    if record["before"]["gap_kind"] == "tpr":
        return SCORE_BUDGET if cost == "accuracy" else None
    return float(record["limits"]["recall_budget"])


def changes_figure(methods: Sequence["MethodSummary"]) -> Figure | None:
    rows = [
        Row(method.method, [Bar(_kind(method), change, points(change.value, signed=True))])
        for method in methods
        if method.gap and (change := method.gap.difference)
    ]
    caption = (
        "Each line is a 95% interval. The gap has narrowed beyond noise only where the whole line "
        "lies left of zero."
    )
    title = "Change in the gap, in points"
    return interval_chart(title, rows, _STYLES, caption, change_tick) if rows else None


def _kind(method: "MethodSummary") -> str:
    return "Control" if method.is_control else "Method"
