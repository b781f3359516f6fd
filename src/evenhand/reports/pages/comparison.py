"""The page for several methods over several runs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from evenhand.errors import counted
from evenhand.metrics.harm import SCORE_BUDGET
from evenhand.reports.charts.figure import Figure
from evenhand.reports.charts.intervals import Bar, Row, interval_chart
from evenhand.reports.charts.scales import change_tick
from evenhand.reports.charts.scatter import Dot, Series, scatter_chart
from evenhand.reports.charts.svg import CONTRAST, NEUTRAL, PRIMARY
from evenhand.reports.findings.comparison import comparison_finding
from evenhand.reports.formats import RATE_TITLES, points
from evenhand.reports.pages.common import (
    data_name,
    group_notice,
    provenance_section,
    without_notice,
)
from evenhand.reports.pages.page import Page, Section
from evenhand.reports.pages.rates import MEANINGS
from evenhand.reports.tables.comparison import (
    cost_rate,
    finished,
    outcomes_sheet,
    paper_sheet,
    reference,
)
from evenhand.reports.tables.comparison_details import (
    evidence_sheet,
    failures_sheet,
    group_means_sheet,
)

if TYPE_CHECKING:
    from evenhand.workflows.compare.summary import Comparison, MethodSummary

_STYLES = {"Method": PRIMARY, "Control": CONTRAST}
_CONTROLS = (
    "The baseline is the classifier as first trained. A control is a simple stand-in for a "
    "method, such as moving the threshold: a method has earned its place only if it does better."
)


def comparison_report(comparison: "Comparison") -> Page:
    sections = [
        _trade_off(comparison),
        _outcomes(comparison),
        _groups(comparison),
        Section("Failures", sheets=[sheet]) if (sheet := failures_sheet(comparison)) else None,
        _paper(comparison),
        provenance_section(comparison.provenance),
    ]
    controls = sum(method.is_control for method in comparison.methods)
    runs = len({record["run"] for record in comparison.records})
    subtitle = (
        f"{counted(len(comparison.methods) - controls, 'method')} and "
        f"{counted(controls, 'control')}, over {counted(runs, 'run')} on "
        f"{data_name(comparison.provenance)}"
    )
    finding, warnings = comparison_finding(comparison), without_notice(comparison.warnings)
    return Page("Which method narrows the gap?", subtitle, sections, finding, warnings)


def _trade_off(comparison: "Comparison") -> Section | None:
    base, cost = reference(comparison), cost_rate(comparison)
    if base is None or base.gap is None or cost not in base.overall:
        return None
    before, title = base.overall[cost].before, RATE_TITLES[cost]
    series = [Series("Baseline", NEUTRAL, [Dot(before, base.gap.before, "Baseline")])]
    for kind, style in _STYLES.items():
        dots = [
            Dot(method.overall[cost].after, method.gap.after, method.method)
            for method in finished(comparison)
            if _kind(method) == kind and method.gap and cost in method.overall
        ]
        series.append(Series(kind, style, dots))
    budget = _budget(comparison, cost)
    figure = scatter_chart(
        f"The gap against {cost}",
        series,
        f"{title}, all rows",
        "Gap, in points",
        caption="Means over the runs. Lower, and further right, is better.",
        x_limit=None if budget is None else (before * (1 - budget), f"Loses too much {cost}"),
    )
    about = f"The gap is how unevenly a classifier treats the groups. {MEANINGS[cost]}"
    return Section("What does a smaller gap cost?", [about, _CONTROLS], [figure])


def _budget(comparison: "Comparison", cost: str) -> float | None:
    """How far the rate may fall, if the no-harm limits hold it at all."""
    record = next(record for record in comparison.records if "error" not in record)
    if record["before"]["gap_kind"] == "tpr":
        return SCORE_BUDGET if cost == "accuracy" else None
    return float(record["limits"]["recall_budget"])


def _outcomes(comparison: "Comparison") -> Section | None:
    if not (methods := finished(comparison)):
        return None
    sheets = outcomes_sheet(comparison), evidence_sheet(comparison)
    return Section("Which changes are beyond noise?", [], [_changes(methods)], sheets)


def _changes(methods: Sequence["MethodSummary"]) -> Figure | None:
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


def _groups(comparison: "Comparison") -> Section | None:
    sheet, notice = group_means_sheet(comparison), group_notice(comparison.warnings)
    return sheet and Section("What happens to each group?", [notice], sheets=[sheet])


def _paper(comparison: "Comparison") -> Section | None:
    sheet = paper_sheet(comparison)
    return sheet and Section(sheet.title, sheets=[sheet])


def _kind(method: "MethodSummary") -> str:
    return "Control" if method.is_control else "Method"
