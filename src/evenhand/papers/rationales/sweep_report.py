"""A sweep of the rationale method, in the terminal and as files."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import polars as pl

from evenhand.errors import counted
from evenhand.io.files import staged_folder, write_json, write_text
from evenhand.io.writers import write_table
from evenhand.metrics.intervals import Estimate, as_json
from evenhand.papers.rationales.report import measures_section, score_cell
from evenhand.papers.rationales.sweep import Point, Sweep
from evenhand.render.charts.plane import points_tick
from evenhand.render.charts.scatter import Dot, Series, Tick, scatter_chart
from evenhand.render.charts.svg import CONTRAST, NEUTRAL, PRIMARY, Figure, Style
from evenhand.render.formats import RATE_TITLES, points_cell, share_cell
from evenhand.render.html import render
from evenhand.render.page import Page, Quote, Section
from evenhand.render.table import ReportTable, split_figure
from evenhand.workflows.explain.report import KEY, marked_spans
from evenhand.workflows.provenance import data_name, provenance_section

_GAMMA_ZERO = Style("#009e73", "ring")
_HOW_TO_PICK = (
    "These are the validation rows. Pass a row's method to `debias`, with the same data, "
    "model and seed, to get that model and have it judged on the test rows."
)
_ABOUT = (
    "A lower tolerance counts more words as sensitive, and the selection rate is the share of "
    "words that the model may read. Gamma 0 is the same model without the constraint, and scrub "
    "simply deletes listed words. Leakage is the AUC with which a retrained probe tells the group "
    "from the words read, among texts with the same label."
)
_CAPTION = "Lower, and further right, is better. The table gives intervals, which often overlap."


def sweep_table(sweep: Sweep) -> ReportTable:
    rows = [
        [
            point.method,
            share_cell(as_json(point.score)),
            points_cell(point.gap),
            score_cell(as_json(point.leakage)),
            share_cell(as_json(point.measures.selection)),
        ]
        for point in sweep.points
    ]
    header = ["Method", RATE_TITLES[sweep.score_name], "Gap, in points", "Leakage", "Selection"]
    return ReportTable("", header, rows, _HOW_TO_PICK)


def brief_sweep_table(sweep: Sweep) -> ReportTable:
    """Without the intervals, which leave a terminal no room for the specs."""
    table = sweep_table(sweep)
    rows = [[name, *(split_figure(cell)[0] for cell in cells)] for name, *cells in table.rows]
    return replace(table, rows=rows)


def sweep_page(sweep: Sweep) -> str:
    figures = [
        _figure(sweep, "The gap", "Gap, in points", lambda point: point.gap, points_tick),
        _figure(sweep, "Leakage", "Leakage, as AUC", lambda point: point.leakage, "{:.2f}".format),
    ]
    sections = [
        Section("What does each setting cost?", [_ABOUT], figures, [sweep_table(sweep)]),
        _examples(sweep),
        measures_section({point.method: point.measures.to_dict() for point in sweep.points}),
        provenance_section(sweep.provenance),
    ]
    rows = counted(sweep.provenance.rows["validation"], "validation row")
    subtitle = f"The rationale method, measured on {rows} of {data_name(sweep.provenance)}"
    title = "How much sensitive text should the model use?"
    return render(Page(title, subtitle, sections, None, sweep.warnings))


def sweep_frame(sweep: Sweep) -> pl.DataFrame:
    rows = [
        {name: getattr(point, name) for name in ("method", "selection", "tolerance", "gamma")}
        | {sweep.score_name: _value(point.score), "gap": _value(point.gap)}
        | {"leakage": _value(point.leakage), "selected": _value(point.measures.selection)}
        for point in sweep.points
    ]
    return pl.DataFrame(rows).fill_nan(None)


def save_sweep(sweep: Sweep, folder: Path) -> list[str]:
    with staged_folder(folder) as draft:
        warnings = write_table(sweep_frame(sweep), draft / "sweep.csv")
        write_json(draft / "sweep.json", sweep.to_dict())
        write_text(draft / "sweep.html", sweep_page(sweep))
    return [warning.replace(str(draft), str(folder)) for warning in warnings]


def _value(estimate: Estimate | None) -> float:
    return estimate.value if estimate else math.nan


def _figure(
    sweep: Sweep, what: str, axis: str, height: Callable[[Point], Estimate | None], tick: Tick
) -> Figure:
    def dots(points: list[Point], name: Callable[[Point], str]) -> list[Dot]:
        return [Dot(_value(each.score), _value(height(each)), name(each)) for each in points]

    baseline, scrub, *swept = sweep.points
    free, constrained = ([p for p in swept if bool(p.tolerance) == side] for side in (False, True))
    series = [
        Series("Baseline", NEUTRAL, dots([baseline], lambda _: "baseline")),
        Series("Gamma 0", _GAMMA_ZERO, dots(free, lambda p: f"gamma 0, selection {p.selection:g}")),
        Series("Scrub", CONTRAST, dots([scrub], lambda _: "scrub")),
        Series("Constrained", PRIMARY, dots(constrained, _settings)),
    ]
    score = RATE_TITLES[sweep.score_name]
    title = f"{what} against {score if score == 'F1' else score.lower()}"
    return scatter_chart(title, series, score, axis, caption=_CAPTION, y_tick=tick)


def _settings(point: Point) -> str:
    return f"tolerance {point.tolerance:g}, selection {point.selection:g}"


def _examples(sweep: Sweep) -> Section | None:
    quotes = [
        Quote(
            list(marked_spans(each.text, each.tokens)),
            [f"Row {row:,}", side, f'Predicted "{each.prediction}"'],
        )
        for row, *pair in sweep.examples
        for side, each in zip(("Before, at gamma 0", "After"), pair, strict=True)
    ]
    about = f"Texts drawn at random from those with a sensitive word. After is {sweep.shown}."
    return (
        Section("Rationales before and after", [about], quotes=[KEY, *quotes]) if quotes else None
    )
