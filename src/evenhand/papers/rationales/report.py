"""Tables of what models read and what that gives away, from each one's `Measures.to_dict`."""

from collections.abc import Callable, Mapping
from typing import Any

from evenhand.report.document import ReportTable, Section
from evenhand.report.formats import UNDEFINED, auc_cell, share_cell
from evenhand.stats.intervals import Estimate

Stored = Mapping[str, Any]
ByModel = Mapping[str, Stored]

PROBES = {
    "frozen": "Frozen probe",
    "retrained": "Retrained probe",
    "gates": "Gates alone",
    "features": "Features, linear",
    "features_nonlinear": "Features, not linear",
}
PROBES_IN_WORDS = (
    "A probe is a classifier that tries to tell a text's group. The frozen probe learned from "
    "whole texts, and is shown only the words that the model reads, so the missing words alone can "
    "confuse it. The retrained probe learned from only the words that the model reads. The others "
    "see only which positions are read, or only the features from which the model decides. A probe "
    "that fails does not prove that nothing is there."
)
_CONSTANT = "Constant predictor"


def score_cell(estimate: Stored | None) -> str:
    return auc_cell(Estimate(**estimate) if estimate else None, is_small=False)


def value_cell(estimate: Stored | None) -> str:
    return f"{estimate['value']:z.3f}" if estimate else UNDEFINED


def reading_table(models: ByModel) -> ReportTable:
    columns = {
        "Selection": ("selection", share_cell),
        "Comprehensiveness": ("comprehensiveness", score_cell),
        "Sufficiency": ("sufficiency", score_cell),
        "Sensitive tokens": ("sensitive_share", share_cell),
        "Of those, used": ("sensitive_used", share_cell),
        "Bias extractor's accuracy": ("bias_accuracy", share_cell),
    }
    rows = [
        [name, *(cell(each[key]) for key, cell in columns.values())]
        for name, each in models.items()
        if each["selection"]
    ]
    note = (
        "Selection is the share of tokens read. Comprehensiveness is how far the prediction's "
        "probability falls without them (higher is better), and sufficiency how far it falls with "
        "only them (lower is better)."
    )
    return _without_empty(ReportTable("What each model reads", ["Model", *columns], rows, note))


def leakage_table(models: ByModel) -> ReportTable:
    rows = _probe_rows(models, lambda leakage: score_cell(leakage["overall"]["f1"]))
    if rows:
        label = next(each["leakage"]["label"] for each in models.values() if each["leakage"])
        constant, alone = label["overall"]["constant_f1"], label["overall"]["f1"]
        references = [_CONSTANT, f"{constant:.3f}"], ["The label alone", score_cell(alone)]
        rows += [[name, *[figure] * len(PROBES)] for name, figure in references]
    note = (
        "Macro-F1 of each probe. Lower is better, but a model that does its task well cannot "
        "hide what the label itself says about the group."
    )
    table = ReportTable("How well the group can be told", ["Model", *PROBES.values()], rows, note)
    return _without_empty(table, references=2)


def within_label_table(
    models: ByModel, cell: Callable[[Stored | None], str] = score_cell
) -> ReportTable:
    rows = _probe_rows(models, lambda leakage: cell(leakage["within_label_auc"]))
    rows += [[_CONSTANT, *["0.500"] * len(PROBES)]] if rows else []
    note = (
        "AUC of each probe among texts with the same label, averaged over labels: what a model "
        "knows of the group beyond what the label says. 0.5 is nothing, and 1 everything."
    )
    title = "How well the group can be told within each label"
    return _without_empty(ReportTable(title, ["Model", *PROBES.values()], rows, note), references=1)


def bias_check_table(models: ByModel) -> ReportTable:
    views = {"sensitive": "Sensitive words", "full_text": "Full text"}
    cells = {"accuracy": ("accuracy", share_cell), "f1": ("macro F1", score_cell)}
    header = [f"{view}: {title}" for view in views.values() for title, _ in cells.values()]
    rows = [
        [name, *(cell(check[view][key]) for view in views for key, (_, cell) in cells.items())]
        for name, each in models.items()
        if (check := each.get("bias_check"))
    ]
    note = (
        "How well a probe tells the group from the words marked as sensitive, and from all words. "
        "If the first is much lower, the bias extractor misses cues, and no gamma shuts those out."
    )
    return ReportTable("Does the bias extractor find the cues?", ["Model", *header], rows, note)


def measure_tables(models: ByModel) -> list[ReportTable]:
    makers = reading_table, bias_check_table, leakage_table, within_label_table
    tables = [make(models) for make in makers]
    return [table for table in tables if table.rows and len(table.header) > 1]


def brief_leakage_tables(models: ByModel) -> list[ReportTable]:
    """For the terminal: one table, without intervals."""
    table = within_label_table(models, value_cell).without([PROBES["features_nonlinear"]])
    return [table] if table.rows and len(table.header) > 1 else []


def _probe_rows(models: ByModel, cell: Callable[[Stored], str]) -> list[list[str]]:
    return [
        [name, *(cell(found[probe]) if probe in found else UNDEFINED for probe in PROBES)]
        for name, each in models.items()
        if (found := each["leakage"])
    ]


def _without_empty(table: ReportTable, references: int = 0) -> ReportTable:
    """Drop each column that is undefined for every model, ignoring the last `references` rows."""
    own = len(table.rows) - references
    return table.without(
        title for at, title in enumerate(table.header) if set(table.column(at)[:own]) == {UNDEFINED}
    )


def measures_section(models: ByModel) -> Section | None:
    if not (tables := measure_tables(models)):
        return None
    return Section("What is still known of the group?", tables=tables, about=PROBES_IN_WORDS)
