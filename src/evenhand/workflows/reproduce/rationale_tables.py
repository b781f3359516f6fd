"""The rationale paper's classification tables, rerun on one backbone."""

from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path

from evenhand.data.bios import read_bios
from evenhand.data.jigsaw import read_jigsaw
from evenhand.errors import InputError
from evenhand.groups.grouping import Grouping
from evenhand.methods.registry import METHODS
from evenhand.specs import Spec
from evenhand.workflows.compare.run import compare
from evenhand.workflows.compare.summary import Comparison
from evenhand.workflows.inputs import Layout, text_warnings
from evenhand.workflows.reproduce.request import Request, Settings, chosen
from evenhand.workflows.splitting import Study

FULL_TEXT = "full-text"
OWN_ROW = "energy-own-recipe"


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
_SOURCES = {
    "bios": "Bias in Bios is not downloaded. Pass --bios with its file or its folder.",
    "jigsaw": "Jigsaw's comments are not downloaded. Fetch train.csv from Kaggle's Unintended Bias "
    "in Toxicity Classification competition, and pass --jigsaw FILE.",
}


@dataclass(frozen=True)
class RationaleTable:
    dataset: str
    rows: dict[str, str]
    """Each row's method."""
    comparison: Comparison
    folder: Path


def rationale_table(request: Request, dataset: str) -> RationaleTable:
    if dataset not in request.files:
        raise InputError(_SOURCES[dataset])
    model, rows = specs_of(request)
    study, folder = _study(request.files[dataset], dataset), request.out / dataset
    methods = [*rows.values(), *request.methods]
    comparison = compare(
        study, model, methods, folder, runs=request.runs, seed=request.seed, jobs=request.jobs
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
            known = {field.name for field in fields(METHODS[name])}  # type: ignore[arg-type]
            options = {key: value for key, value in options.items() if key in known}
        return str(Spec(name, options))

    rows = {row: method(row, _ROWS[row]) for row in chosen(request.rows, _ROWS, "--row")}
    return str(Spec("lstm", {**sizes.get("lstm", {}), **given["lstm"]})), rows


def _study(path: Path, dataset: str) -> Study:
    table = read_bios(path) if dataset == "bios" else read_jigsaw(path)
    layout = Layout(grouping=Grouping(("gender",)), gap="tpr" if dataset == "bios" else "fpr")
    data = layout.dataset(table)
    gap = layout.gap_for(data.scheme, data.groups)
    warnings = (*table.warnings, *text_warnings(data))
    return Study(data, gap, table.source, warnings=warnings, recipe=partial(_study, path, dataset))
