"""The presets of `reproduce` for the paper's classification tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from evenhand.errors import InputError
from evenhand.groups.grouping import Grouping
from evenhand.methods.registry import option_names
from evenhand.papers.rationales.datasets import read_bios, read_jigsaw
from evenhand.papers.rationales.report import PROBES_IN_WORDS, measure_tables, value_cell
from evenhand.papers.reproduce import Document, Request, Settings, chosen
from evenhand.render.formats import UNDEFINED
from evenhand.render.table import ReportTable
from evenhand.specs import Spec
from evenhand.workflows.compare.folder import BASELINE
from evenhand.workflows.compare.report import save_comparison
from evenhand.workflows.compare.run import compare
from evenhand.workflows.compare.summary import Change, Comparison
from evenhand.workflows.experiment import ExperimentData, text_warnings
from evenhand.workflows.inputs import Columns

FULL_TEXT = "full-text"
OWN_ROW = "energy-own-recipe"

_ROWS = {
    "energy": "rationale",
    "rerank": "rationale-rerank",
    "probability": "rationale-probability",
    "adv": "adversarial",
    "embed": "hard-debias",
    "inlp": "inlp",
    "leace": "leace",
    OWN_ROW: "rationale",
}
_RECIPE = {"context": "true", "joint": "true", "within_label": "false", "bias_selection": "0.5"}
# The paper gives its sizes. The rest is from the HardKuma reference, which it builds on.
_NETWORK = "dim=300,hidden=150,tune=false,dropout=0.5,batch=25,lr=2e-4,weight_decay=1e-5"
_FULL_SIZE: Settings = {
    "lstm": Spec.parse(f"lstm,{_NETWORK},epochs=30,patience=3").options,
    "rationale": {"pace": "paper", "gamma": "0,0.001,0.01,0.1,1"},
}
_TARGETS = ("lstm", "rationale", "adversarial", "hard-debias", "inlp", "leace")
_HOW_TO_GET = {
    "bios": "Bias in Bios is not downloaded. Pass --bios with its file or its folder.",
    "jigsaw": "Jigsaw's comments are not downloaded. Fetch train.csv from Kaggle's Unintended Bias "
    "in Toxicity Classification competition, and pass --jigsaw FILE.",
}
_SOURCE = (
    "The paper is He, Wang, McAuley and Majumder's, on controlling bias exposure. Every row here "
    "uses one LSTM backbone and a 65/15/20 split. The rationale rows follow the paper's recipe, "
    f"but for {OWN_ROW}, which is evenhand's default."
)
_QUICK = "These runs use the quick settings: smaller networks and fewer epochs than the paper's."


@dataclass(frozen=True)
class PaperRow:
    score: float
    gender_f1: float | None = None
    gap: float | None = None
    comprehensiveness: float | None = None
    sufficiency: float | None = None
    selection: float | None = None


PUBLISHED = {
    "bios": {
        FULL_TEXT: PaperRow(0.813, 0.984, 0.184),
        "adv": PaperRow(0.361, 0.358, 0.057),
        "embed": PaperRow(0.236, 0.914, 0.179),
        "inlp": PaperRow(0.752, None, 0.095),
        "rerank": PaperRow(0.70, 0.45, None, 0.23, 0.32, 0.364),
        "probability": PaperRow(0.73, 0.50, None, 0.44, 0.13, 0.6542),
        "energy": PaperRow(0.796, 0.375, 0.054, 0.52, 0.01, 0.6526),
    },
    "jigsaw": {
        FULL_TEXT: PaperRow(0.73, 0.56),
        "adv": PaperRow(0.46, 0.22),
        "embed": PaperRow(0.49, 0.30),
        "rerank": PaperRow(0.64, 0.39, None, 0.01, 0.01, 0.347),
        "probability": PaperRow(0.65, 0.37, None, 0.0, 0.0, 0.6342),
        "energy": PaperRow(0.73, 0.37, None, 0.0, 0.0, 0.6334),
    },
}
"""Its Tables 1 to 3. The score is accuracy on the biographies, and F1 on the comments."""


@dataclass(frozen=True)
class RationaleTable:
    dataset: str
    rows: dict[str, str]
    """Each row's method."""
    comparison: Comparison
    folder: Path


def bios(request: Request) -> Document:
    return _document("Professions in Bias in Bios", rationale_table(request, "bios"), request)


def jigsaw(request: Request) -> Document:
    return _document("Toxicity in Jigsaw's comments", rationale_table(request, "jigsaw"), request)


def rationale_table(request: Request, dataset: str) -> RationaleTable:
    if dataset not in request.files:
        raise InputError(_HOW_TO_GET[dataset])
    model, rows = specs_of(request)
    experiment, folder = _experiment(request.files[dataset], dataset), request.out / dataset
    methods = [*rows.values(), *request.methods]
    comparison = compare(
        experiment, model, methods, folder, runs=request.runs, seed=request.seed, jobs=request.jobs
    )
    return RationaleTable(dataset, rows, comparison, folder)


def specs_of(request: Request) -> tuple[str, dict[str, str]]:
    """The model, and each row's method. Options set for `rationale` reach its ablations too."""
    given = replace(request, quick=False).settings({}, _TARGETS)
    sizes: Settings = {} if request.quick else _FULL_SIZE

    def method(row: str, name: str) -> str:
        if not name.startswith("rationale"):
            return str(Spec(name, given[name]))
        recipe = {} if row == OWN_ROW else {**_RECIPE, **sizes.get("rationale", {})}
        options = {**recipe, **given["rationale"]}
        if name != "rationale":
            known = option_names(name)
            options = {key: value for key, value in options.items() if key in known}
        return str(Spec(name, options))

    rows = {row: method(row, _ROWS[row]) for row in chosen(request.rows, _ROWS, "--row")}
    return str(Spec("lstm", {**sizes.get("lstm", {}), **given["lstm"]})), rows


def _experiment(path: Path, dataset: str) -> ExperimentData:
    table = read_bios(path) if dataset == "bios" else read_jigsaw(path)
    columns = Columns(grouping=Grouping(("gender",)), gap="tpr" if dataset == "bios" else "fpr")
    data = columns.dataset(table)
    gap = columns.gap_for(data.scheme, data.groups)
    warnings = (*table.warnings, *text_warnings(data))
    return ExperimentData(
        data, gap, table.source, warnings=warnings, recipe=partial(_experiment, path, dataset)
    )


def _document(title: str, rerun: RationaleTable, request: Request) -> Document:
    comparison = rerun.comparison
    warnings = [*comparison.warnings, *save_comparison(comparison, rerun.folder)]
    size = f"The data has {sum(comparison.provenance.rows.values()):,} rows."
    paragraphs = [_SOURCE, size, *([_QUICK] if request.quick else []), PROBES_IN_WORDS]
    names = _row_names(rerun)
    measures = {names.get(method, method): each for method, each in comparison.measures.items()}
    tables = [_results_table(rerun, measures), _faithfulness_table(rerun, measures)]
    shown = [table for table in [*tables, *measure_tables(measures)[-2:]] if table.rows]
    return Document(title, paragraphs, shown, warnings=warnings)


def _row_names(rerun: RationaleTable) -> dict[str, str]:
    specs = (each.method for each in rerun.comparison.methods if each.is_control)
    controls = {spec: spec.partition(",")[0] for spec in specs}
    return {BASELINE: FULL_TEXT} | controls | {spec: row for row, spec in rerun.rows.items()}


def _results_table(rerun: RationaleTable, measures: dict[str, Any]) -> ReportTable:
    rate = "accuracy" if rerun.dataset == "bios" else "f1"
    rows = []
    for name, score, gap in _means(rerun, rate):
        theirs = PUBLISHED[rerun.dataset].get(name)
        frozen = measures.get(name, {}).get("leakage", {}).get("frozen")
        ours = _figure(score), value_cell(frozen and frozen["overall"]["f1"]), _figure(gap)
        rows.append([name, *_beside(ours, theirs, ("score", "gender_f1", "gap"))])
    titles = "Accuracy" if rate == "accuracy" else "F1", "Gender F1", "Gap"
    note = (
        "Means over the runs. Gender F1 is the frozen probe's, which sees words, so it cannot "
        "change under a method that reads them all: see the probes of features below. The gap "
        f"is the {'RMS TPR' if rate == 'accuracy' else 'FPR'} gap."
    )
    return ReportTable("Ours beside the paper's", _header(titles), rows, note)


def _faithfulness_table(rerun: RationaleTable, measures: dict[str, Any]) -> ReportTable:
    keys = "comprehensiveness", "sufficiency", "selection"
    rows = [
        [name, *_beside([value_cell(each[key]) for key in keys], theirs, keys)]
        for name, each in measures.items()
        if each["sufficiency"]
        for theirs in [PUBLISHED[rerun.dataset].get(name)]
    ]
    return ReportTable(
        "Rationales beside the paper's", _header(tuple(map(str.capitalize, keys))), rows
    )


def _means(rerun: RationaleTable, rate: str) -> Iterator[tuple[str, float | None, float | None]]:
    def figure(change: Change | None, name: str) -> float | None:
        return getattr(change, name, None)

    names, done = _row_names(rerun), [each for each in rerun.comparison.methods if each.runs]
    for each in done[:1]:
        yield FULL_TEXT, figure(each.overall.get(rate), "before"), figure(each.gap, "before")
    for each in done:
        name = names.get(each.method, each.method)
        yield name, figure(each.overall.get(rate), "after"), figure(each.gap, "after")


def _beside(ours: Sequence[str], theirs: PaperRow | None, keys: tuple[str, ...]) -> Iterator[str]:
    for cell, key in zip(ours, keys, strict=True):
        yield from (cell, _figure(getattr(theirs, key, None)))


def _header(titles: tuple[str, ...]) -> list[str]:
    return ["Row", *(each for title in titles for each in (title, f"{title}, paper"))]


def _figure(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:.3f}"
