"""The presets of `reproduce` for the paper's classification tables."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from evenhand.data.spec import DataSpec
from evenhand.errors import InputError
from evenhand.methods.registry import option_names
from evenhand.papers.rationales.datasets import read_bios, read_jigsaw
from evenhand.papers.rationales.report import PROBES_IN_WORDS, measure_tables, value_cell
from evenhand.papers.reproduce import Request, Settings, beside_the_paper, chosen, preset_report
from evenhand.report.document import Report, ReportTable
from evenhand.report.formats import RATE_TITLES, UNDEFINED
from evenhand.scan.experiment import ExperimentData, read_dataset, text_warnings
from evenhand.scan.result import gap_of
from evenhand.specs import Spec
from evenhand.workflows.compare.finding import finding_of
from evenhand.workflows.compare.folder import BASELINE
from evenhand.workflows.compare.result import save_comparison
from evenhand.workflows.compare.summary import Comparison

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
_PAPERS_OPTIONS = {
    "context": "true",
    "joint": "true",
    "within_label": "false",
    "bias_selection": "0.5",
    "warm_start": "false",
    "match_recall": "false",
    "keep_limits": "false",
}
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
    "uses one LSTM backbone and a 65/15/20 split. The rationale rows use the paper's options, "
    f"except {OWN_ROW}, which uses evenhand's defaults."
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


def bios(request: Request) -> Report:
    return _rerun("Professions in Bias in Bios", "bios", request)


def jigsaw(request: Request) -> Report:
    return _rerun("Toxicity in Jigsaw's comments", "jigsaw", request)


def _rerun(title: str, dataset: str, request: Request) -> Report:
    if dataset not in request.files:
        raise InputError(_HOW_TO_GET[dataset])
    model, rows = specs_of(request)
    experiment, folder = _experiment(request, dataset), request.out / dataset
    comparison = request.compare(experiment, model, list(rows.values()), folder)
    warnings = [*comparison.warnings, *save_comparison(comparison, folder)]
    size = f"The data has {sum(comparison.provenance.rows.values()):,} rows."
    paragraphs = [_SOURCE, size, *([_QUICK] if request.quick else []), PROBES_IN_WORDS]
    controls = (each.method for each in comparison.methods if each.is_control)
    names = {BASELINE: FULL_TEXT} | {spec: spec.partition(",")[0] for spec in controls}
    names |= {spec: row for row, spec in rows.items()}
    measures = {names.get(method, method): each for method, each in comparison.measures.items()}
    tables = [
        _results_table(dataset, comparison, names, measures),
        _faithfulness_table(dataset, measures),
        *measure_tables(measures)[-2:],
    ]
    rows_run = [replace(e, method=names.get(e.method, e.method)) for e in comparison.methods]
    finding = finding_of(replace(comparison, methods=rows_run), full=True)
    return preset_report(title, paragraphs, tables, warnings, finding=finding)


def specs_of(request: Request) -> tuple[str, dict[str, str]]:
    """The model, and each row's method. Options set for `rationale` reach its ablations too."""
    given = replace(request, quick=False).settings({}, _TARGETS)
    sizes: Settings = {} if request.quick else _FULL_SIZE

    def method(row: str, name: str) -> str:
        if not name.startswith("rationale"):
            return str(Spec(name, given[name]))
        papers = {} if row == OWN_ROW else {**_PAPERS_OPTIONS, **sizes.get("rationale", {})}
        options = {**papers, **given["rationale"]}
        if name != "rationale":
            known = option_names(name)
            options = {key: value for key, value in options.items() if key in known}
        return str(Spec(name, options))

    rows = {row: method(row, _ROWS[row]) for row in chosen(request.rows, _ROWS, "--row")}
    return str(Spec("lstm", {**sizes.get("lstm", {}), **given["lstm"]})), rows


def _experiment(request: Request, dataset: str) -> ExperimentData:
    path = request.files[dataset]
    table = read_bios(path) if dataset == "bios" else read_jigsaw(path)
    spec = DataSpec.at(table, groups="gender", gap="tpr" if dataset == "bios" else "fpr")
    data = request.sampled(read_dataset(spec)[1])
    gap = gap_of(spec, data.scheme, data.groups)
    warnings = (*table.warnings, *text_warnings(data))
    return ExperimentData(
        data,
        gap,
        table.source,
        warnings=warnings,
        read_again=partial(_experiment, request, dataset),
    )


def _results_table(
    dataset: str, comparison: Comparison, names: dict[str, str], measures: dict[str, Any]
) -> ReportTable:
    rate, gap_name = ("accuracy", "RMS TPR") if dataset == "bios" else ("f1", "FPR")
    done = [each for each in comparison.methods if each.runs]
    shown = [(FULL_TEXT, each, "before") for each in done[:1]]
    shown += [(names.get(each.method, each.method), each, "after") for each in done]
    rows = []
    for name, method, when in shown:
        score, gap = (getattr(each, when, None) for each in (method.overall.get(rate), method.gap))
        frozen = measures.get(name, {}).get("leakage", {}).get("frozen")
        gender_f1 = value_cell(frozen and frozen["overall"]["f1"])
        ours = {"score": _figure(score), "gender_f1": gender_f1, "gap": _figure(gap)}
        rows.append((name, _paired(dataset, name, ours)))
    note = (
        "Means over the runs. Gender macro F1 is the frozen probe's, which sees words, so it "
        "cannot change under a method that reads them all: see the probes of features below. The "
        f"gap is the {gap_name} gap."
    )
    columns = RATE_TITLES[rate], "Gender macro F1", "Gap"
    return beside_the_paper("Ours beside the paper's", columns, rows, note)


def _faithfulness_table(dataset: str, measures: dict[str, Any]) -> ReportTable:
    keys = "comprehensiveness", "sufficiency", "selection"
    rows = [
        (name, _paired(dataset, name, {key: value_cell(each[key]) for key in keys}))
        for name, each in measures.items()
        if each["sufficiency"]
    ]
    return beside_the_paper("Rationales beside the paper's", [k.capitalize() for k in keys], rows)


def _paired(dataset: str, row: str, ours: dict[str, str]) -> list[tuple[str, str]]:
    """Each of our cells with the paper's. The keys are fields of PaperRow."""
    theirs = PUBLISHED[dataset].get(row)
    return [(cell, _figure(getattr(theirs, key, None))) for key, cell in ours.items()]


def _figure(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:.3f}"
