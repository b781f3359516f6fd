"""The presets for the rationale paper's classification tables."""

from collections.abc import Iterator, Sequence
from typing import Any

from evenhand.reports.formats import UNDEFINED
from evenhand.reports.reproduction.document import Document
from evenhand.reports.saving import save_comparison
from evenhand.reports.sheets import Sheet
from evenhand.reports.tables.measures import PROBES_IN_WORDS, measure_sheets, value_cell
from evenhand.workflows.compare.folder import BASELINE
from evenhand.workflows.compare.summary import Change
from evenhand.workflows.reproduce.rationale_tables import (
    FULL_TEXT,
    OWN_ROW,
    PUBLISHED,
    PaperRow,
    RationaleTable,
    rationale_table,
)
from evenhand.workflows.reproduce.request import Request

_SOURCE = (
    "The paper is He, Wang, McAuley and Majumder's, on controlling bias exposure. Every row here "
    "uses one LSTM backbone and a 65/15/20 split. The rationale rows follow the paper's recipe, "
    f"but for {OWN_ROW}, which is evenhand's default."
)
_QUICK = "These runs use the quick settings: smaller networks and fewer epochs than the paper's."


def bios(request: Request) -> Document:
    return _document("Professions in Bias in Bios", rationale_table(request, "bios"), request)


def jigsaw(request: Request) -> Document:
    return _document("Toxicity in Jigsaw's comments", rationale_table(request, "jigsaw"), request)


def _document(title: str, table: RationaleTable, request: Request) -> Document:
    comparison = table.comparison
    warnings = [*comparison.warnings, *save_comparison(comparison, table.folder)]
    size = f"The data has {sum(comparison.provenance.rows.values()):,} rows."
    paragraphs = [_SOURCE, size, *([_QUICK] if request.quick else []), PROBES_IN_WORDS]
    names = _row_names(table)
    measures = {names.get(method, method): each for method, each in comparison.measures.items()}
    sheets = [_results_sheet(table, measures), _faithfulness_sheet(table, measures)]
    shown = [sheet for sheet in [*sheets, *measure_sheets(measures)[-2:]] if sheet.rows]
    return Document(title, paragraphs, shown, warnings=warnings)


def _row_names(table: RationaleTable) -> dict[str, str]:
    specs = (each.method for each in table.comparison.methods if each.is_control)
    controls = {spec: spec.partition(",")[0] for spec in specs}
    return {BASELINE: FULL_TEXT} | controls | {spec: row for row, spec in table.rows.items()}


def _results_sheet(table: RationaleTable, measures: dict[str, Any]) -> Sheet:
    rate = "accuracy" if table.dataset == "bios" else "f1"
    rows = []
    for name, score, gap in _means(table, rate):
        theirs = PUBLISHED[table.dataset].get(name)
        frozen = measures.get(name, {}).get("leakage", {}).get("frozen")
        ours = _figure(score), value_cell(frozen and frozen["overall"]["f1"]), _figure(gap)
        rows.append([name, *_beside(ours, theirs, ("score", "gender_f1", "gap"))])
    titles = "Accuracy" if rate == "accuracy" else "F1", "Gender F1", "Gap"
    note = (
        "Means over the runs. Gender F1 is the frozen probe's, which sees words, so it cannot "
        "change under a method that reads them all: see the probes of features below. The gap "
        f"is the {'RMS TPR' if rate == 'accuracy' else 'FPR'} gap."
    )
    return Sheet("Ours beside the paper's", _header(titles), rows, note)


def _faithfulness_sheet(table: RationaleTable, measures: dict[str, Any]) -> Sheet:
    keys = "comprehensiveness", "sufficiency", "selection"
    rows = [
        [name, *_beside([value_cell(each[key]) for key in keys], theirs, keys)]
        for name, each in measures.items()
        if each["sufficiency"]
        for theirs in [PUBLISHED[table.dataset].get(name)]
    ]
    return Sheet("Rationales beside the paper's", _header(tuple(map(str.capitalize, keys))), rows)


def _means(table: RationaleTable, rate: str) -> Iterator[tuple[str, float | None, float | None]]:
    def side(change: Change | None, name: str) -> float | None:
        return getattr(change, name, None)

    names, done = _row_names(table), [each for each in table.comparison.methods if each.runs]
    for each in done[:1]:
        yield FULL_TEXT, side(each.overall.get(rate), "before"), side(each.gap, "before")
    for each in done:
        name = names.get(each.method, each.method)
        yield name, side(each.overall.get(rate), "after"), side(each.gap, "after")


def _beside(ours: Sequence[str], theirs: PaperRow | None, keys: tuple[str, ...]) -> Iterator[str]:
    for cell, key in zip(ours, keys, strict=True):
        yield from (cell, _figure(getattr(theirs, key, None)))


def _header(titles: tuple[str, ...]) -> list[str]:
    return ["Row", *(each for title in titles for each in (title, f"{title}, paper"))]


def _figure(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:.3f}"
