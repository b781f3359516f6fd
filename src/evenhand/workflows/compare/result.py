"""What `compare` gives: its result, its report, and the files that it writes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.errors import counted
from evenhand.io.files import staged_folder, write_json, write_text
from evenhand.io.writers import write_table
from evenhand.report.charts.intervals import MEANINGS, Bar, Row, interval_chart
from evenhand.report.charts.scatter import Dot, Series, scatter_chart
from evenhand.report.charts.svg import CONTRAST, NEUTRAL, PRIMARY, change_tick
from evenhand.report.document import Figure, Report, ReportTable, Section
from evenhand.report.formats import RATE_TITLES, points
from evenhand.report.rates import group_notice
from evenhand.stats.harm import SCORE_BUDGET
from evenhand.workflows.compare.finding import finding_of
from evenhand.workflows.compare.folder import Record
from evenhand.workflows.compare.summary import Comparison, MethodSummary
from evenhand.workflows.compare.tables import (
    brief_outcomes_table,
    cost_rate,
    failures_table,
    finished,
    group_means_table,
    outcomes_table,
    paper_table,
    pooled_tables,
    reference,
    results_frame,
    single_runs_table,
    summary_frame,
)
from evenhand.workflows.probing import brief_leakage_tables, measures_section
from evenhand.workflows.provenance import data_name, provenance_section
from evenhand.workflows.result import Result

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


@dataclass(frozen=True, repr=False)
class ComparisonResult(Result):
    """What `compare` found.

    Attributes
    ----------
    methods : dict of str to MethodSummary
        For each method and control: its `outcome` over all runs, the mean `gap` and `overall`
        rates before and after, its `broken_limits`, and any `errors`.
    warnings : tuple of str
        What to know before relying on the figures.
    comparison : Comparison
        Everything behind the report. Its fields may change between releases.
    """

    comparison: Comparison
    _file_warnings: tuple[str, ...] = ()

    @property
    def warnings(self) -> tuple[str, ...]:
        return (*self.comparison.warnings, *self._file_warnings)

    @property
    def methods(self) -> dict[str, MethodSummary]:
        return {method.method: method for method in self.comparison.methods}

    def to_dict(self) -> dict[str, Any]:
        """Give what the command writes as JSON."""
        return self.comparison.to_dict()

    def table(self) -> pl.DataFrame:
        """Give a row for each method."""
        return summary_frame(self.comparison)

    def runs(self) -> pl.DataFrame:
        """Give a row for each method and run."""
        return results_frame(self.comparison)

    def _report(self, full: bool) -> Report:
        comparison = self.comparison
        controls = sum(method.is_control for method in comparison.methods)
        runs = len({record["run"] for record in comparison.records})
        return Report(
            "Which method helps most?",
            f"{counted(len(comparison.methods) - controls, 'method')} and "
            f"{counted(controls, 'control')}, over {counted(runs, 'run')} on "
            f"{data_name(comparison.provenance)}",
            _full_sections(comparison) if full else [_brief_section(comparison)],
            finding_of(comparison, full),
            comparison.warnings,
            comparison.next_steps,
            comparison.notice,
        )


def _brief_section(comparison: Comparison) -> Section:
    tables = [
        replace(brief_outcomes_table(comparison), title=""),
        failures_table(comparison),
        *pooled_tables(comparison)[:1],
        *brief_leakage_tables(comparison.measures),
    ]
    return Section(tables=tables)


def _full_sections(comparison: Comparison) -> list[Section | None]:
    return [
        _trade_off(comparison),
        _outcomes(comparison),
        Section("How do they compare on the same rows?", tables=pooled_tables(comparison)),
        measures_section(comparison.measures),
        _detail(failures_table(comparison)),
        _detail(single_runs_table(comparison)),
        _detail(group_means_table(comparison), group_notice(comparison.warnings)),
        _detail(paper_table(comparison)),
        provenance_section(comparison.provenance),
    ]


def _outcomes(comparison: Comparison) -> Section | None:
    if not (methods := finished(comparison)):
        return None
    figure, table = _changes_figure(methods), outcomes_table(comparison)
    return Section("Which changes are beyond noise?", [], [figure], [table], max_open_rows=50)


def _detail(table: ReportTable | None, *paragraphs: str) -> Section | None:
    if not (table and table.rows):
        return None
    return Section(table.title, paragraphs, tables=[table], max_open_rows=12)


def save_comparison(comparison: Comparison, folder: Path) -> list[str]:
    """Write the tables and reports beside the stored runs, and return any warnings."""
    result = ComparisonResult(comparison)
    with staged_folder(folder) as draft:
        warnings = write_table(results_frame(comparison), draft / "results.csv")
        warnings += write_table(summary_frame(comparison), draft / "summary.csv")
        write_json(draft / "summary.json", comparison.to_dict())
        write_text(draft / "report.md", result.to_markdown(full=True))
        write_text(draft / "report.html", result.to_html())
    return [warning.replace(str(draft), str(folder)) for warning in warnings]


def _trade_off(comparison: Comparison) -> Section | None:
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
    return Section("What does a smaller gap cost?", [], [figure], about=f"{about} {_CONTROLS}")


def _budget(record: Record, cost: str) -> float | None:
    """How far the rate may fall, if the no-harm limits hold it at all."""
    if record["before"]["gap_kind"] == "tpr":
        return SCORE_BUDGET if cost == "accuracy" else None
    return float(record["limits"]["recall_budget"])


def _changes_figure(methods: Sequence[MethodSummary]) -> Figure | None:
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


def _kind(method: MethodSummary) -> str:
    return "Control" if method.is_control else "Method"
