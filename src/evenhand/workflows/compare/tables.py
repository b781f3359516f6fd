"""A comparison as tables: those of its reports, and the flat ones of its CSV files."""

from collections.abc import Iterable
from dataclasses import asdict

import polars as pl

from evenhand.errors import counted, listing
from evenhand.report.document import ReportTable, sentences
from evenhand.report.formats import (
    RATE_TITLES,
    UNDEFINED,
    percent,
    points,
    points_cell,
    share_cell,
    yes_no,
)
from evenhand.report.rates import left_out
from evenhand.stats.intervals import Estimate
from evenhand.workflows.compare.folder import BASELINE, Record
from evenhand.workflows.compare.pooling import Pooled
from evenhand.workflows.compare.summary import Change, Comparison, MethodSummary, value_of

_FAULT = "✗"
_PAPER_COLUMNS = {
    "fpr_majority": "FPR majority",
    "fpr_minority": "FPR minority",
    "fpr_all": "FPR all",
    "f1_majority": "Macro F1 majority",
    "f1_minority": "Macro F1 minority",
    "f1_all": "Macro F1 all",
    "bias": "Bias",
}
_MAX_GROUP_COLUMNS = 6
_RATES = ("fpr", "recall", "f1", "accuracy")
_FIRST_COLUMNS = ("method", "run", "gap_before", "gap_after", "viable", "outcome")


def finished(comparison: Comparison) -> list[MethodSummary]:
    """The methods with any results, and after them the controls."""
    methods = [method for method in comparison.methods if method.runs]
    return sorted(methods, key=lambda method: method.is_control)


def reference(comparison: Comparison) -> MethodSummary | None:
    """The method with the most runs, whose "before" is therefore the fullest baseline."""
    return max(finished(comparison), key=lambda method: method.runs, default=None)


def cost_rate(comparison: Comparison) -> str:
    """The rate that a narrower gap is paid for with."""
    has_recall = any("recall" in method.overall for method in comparison.methods)
    return "recall" if has_recall else "accuracy"


def method_title(method: MethodSummary) -> str:
    return f"{method.method} (control)" if method.is_control else method.method


def difference_cell(change: Change | None) -> str:
    if change is None:
        return UNDEFINED
    if change.difference is None:
        return points(change.after - change.before, signed=True)
    return points_cell(change.difference, signed=True)


def outcomes_table(comparison: Comparison) -> ReportTable:
    cost = cost_rate(comparison)
    rows = [
        [
            method_title(method),
            _marked(method),
            points(method.gap.after) if method.gap else UNDEFINED,
            difference_cell(method.gap),
            percent(method.overall[cost].after) if cost in method.overall else UNDEFINED,
            difference_cell(method.overall.get(cost)),
            yes_no(method.beats_threshold),
            yes_no(method.viable),
        ]
        for method in finished(comparison)
    ]
    if base := reference(comparison):
        gap = points(base.gap.before) if base.gap else UNDEFINED
        before = percent(base.overall[cost].before) if cost in base.overall else UNDEFINED
        rows.insert(0, ["Baseline", "", gap, "", before, "", "", ""])
    title = RATE_TITLES[cost]
    header = ["Method", "Outcome", "Gap", "Gap change", title, f"{title} change"]
    table = ReportTable("Outcomes", [*header, "Beats threshold", "Viable"], rows, _note(comparison))
    return table.without(_inapplicable(table))


def brief_outcomes_table(comparison: Comparison) -> ReportTable:
    table = outcomes_table(comparison)
    return table.without([f"{RATE_TITLES[cost_rate(comparison)]} change", "Beats threshold"])


def paper_table(comparison: Comparison) -> ReportTable | None:
    methods = [method for method in finished(comparison) if "bias" in method.paper]
    if not methods:
        return None
    base = max(methods, key=lambda method: method.runs).paper
    before = [_paper_figure(name, base[name].before) for name in _PAPER_COLUMNS]
    rows = [["Baseline", "", *before]] + [
        [
            method_title(method),
            f"{yes_no(method.viable)} ({method.viable_runs} of {counted(method.runs, 'run')})",
            *(_paper_cell(method, name) for name in _PAPER_COLUMNS),
        ]
        for method in methods
    ]
    note = (
        "Unweighted means over groups; the bias is in points. Brackets hold the change as a share "
        f"of the baseline's. {_FAULT} breaks the paper's rule, which ignores noise. Viable applies "
        "it to the means, and counts the single runs that pass. Unless you named one, the paper's "
        "minority is the groups with the highest FPRs."
    )
    header = ["Method", "Viable", *_PAPER_COLUMNS.values()]
    return ReportTable("The obfuscation paper's measures", header, rows, note)


def _paper_figure(name: str, value: float) -> str:
    return points(value) if name == "bias" else percent(value)


def _paper_cell(method: MethodSummary, name: str) -> str:
    change = method.paper[name]
    fault = _FAULT if name in (method.paper_faults or ()) else ""
    relative = "" if change.relative is None else f" ({points(change.relative, signed=True)}%)"
    return _paper_figure(name, change.after) + fault + relative


def _marked(method: MethodSummary) -> str:
    total = method.runs + len(method.errors)
    return f"{method.outcome}" + (f" ({method.runs} of {total} runs)" if method.errors else "")


def _inapplicable(table: ReportTable) -> Iterable[str]:
    """Columns that need a positive class, where there is none."""
    return (
        name
        for at, name in enumerate(table.header)
        if name in ("Beats threshold", "Viable") and set(table.column(at)) <= {"", UNDEFINED}
    )


def _note(comparison: Comparison) -> str:
    base = reference(comparison)
    runs = base.runs if base else 0
    has_viable = any(method.viable is not None for method in comparison.methods)
    return sentences(
        f"Means of {runs} runs, with paired 95% intervals in brackets."
        if runs > 1
        else "One run gives no intervals across runs.",
        "Gaps and changes are in points.",
        "Viable is the obfuscation paper's rule, which ignores noise." if has_viable else "",
    )


def failures_table(comparison: Comparison) -> ReportTable | None:
    rows = [
        [
            method_title(method),
            f"{len(method.errors)} of {method.runs + len(method.errors)}",
            " | ".join(dict.fromkeys(method.errors.values())),
        ]
        for method in comparison.methods
        if method.errors
    ]
    return (
        ReportTable("Methods that failed", ["Method", "Failed runs", "Error"], rows)
        if rows
        else None
    )


def single_runs_table(comparison: Comparison) -> ReportTable:
    rows = [
        [
            method_title(method),
            ", ".join(f"{count} {name}" for name, count in sorted(method.outcomes.items())),
            listing(method.broken_limits, 6) or "none",
            difference_cell(method.over_threshold),
        ]
        for method in finished(comparison)
    ]
    against = "Gap less the threshold control's"
    header = ["Method", "Outcomes of single runs", "Limits that the means break", against]
    title = "Behind each outcome"
    if not any(method.over_threshold for method in comparison.methods):
        return ReportTable(title, header, rows).without([against])
    note = (
        "Each method has its own threshold control: the baseline, moved to that method's "
        "validation recall. A method beats it where the whole interval lies below zero."
    )
    return ReportTable(title, header, rows, note)


def group_means_table(comparison: Comparison) -> ReportTable | None:
    base = reference(comparison)
    if base is None:
        return None
    rate = "fpr" if "fpr" in base.overall else "accuracy"
    before = {name: rates[rate].before for name, rates in base.groups.items() if rate in rates}
    names = sorted(before, key=before.__getitem__, reverse=rate == "fpr")[:_MAX_GROUP_COLUMNS]
    rows = [["Baseline", *(percent(before[name]) for name in names)]] + [
        [method_title(method), *(_group_cell(method, name, rate) for name in names)]
        for method in finished(comparison)
    ]
    note = sentences(
        "The baseline's mean, and each method's change from it in points.",
        left_out(len(names), len(before), "results.csv"),
    )
    title = f"{RATE_TITLES[rate]} by group"
    return ReportTable(title, ["Method", *names], rows, note) if names else None


def _group_cell(method: MethodSummary, name: str, rate: str) -> str:
    return difference_cell(method.groups[name].get(rate)) if name in method.groups else UNDEFINED


def pooled_table(pooled: Pooled) -> ReportTable:
    before = pooled.methods[BASELINE].scores.gap
    rows = [
        [
            name,
            *(share_cell(asdict(rate) if rate else None) for rate in (each.accuracy, each.f1)),
            points_cell(each.gap),
            "" if name == BASELINE else _change(before, each.gap),
        ]
        for name, each in ((name, method.scores) for name, method in pooled.methods.items())
    ]
    source = f"of {pooled.folds} folds, pooled" if pooled.folds > 1 else "of one split"
    note = sentences(
        pooled_note(pooled),
        f"The gap sets {listing(pooled.minority)} against the rest." if pooled.minority else "",
    )
    header = ["Method", "Accuracy", "Macro F1", "Gap, in points", "Change in the gap"]
    return ReportTable(f"On the {counted(pooled.rows, 'test row')} {source}", header, rows, note)


def pooled_note(pooled: Pooled) -> str:
    if pooled.seeds == 1:
        return (
            "The 95% intervals allow for which rows were drawn, and not for the luck of training."
        )
    return (
        f"Each row's decision is averaged over {pooled.seeds} seeds. The 95% intervals allow for "
        "which rows were drawn and for the seeds, and not for other training rows."
    )


def paired_table(pooled: Pooled, reference: str) -> ReportTable:
    rows = [
        [name, *(points_cell(each, signed=True) for each in vars(differences).values())]
        for name, method in pooled.methods.items()
        if (differences := method.against.get(reference))
    ]
    title = f"Each method less {'the baseline' if reference == BASELINE else reference}"
    note = "In points, with paired 95% intervals. One that holds zero could be noise."
    return ReportTable(title, ["Method", "Accuracy", "Macro F1", "Gap"], rows, note)


def pooled_tables(comparison: Comparison) -> list[ReportTable]:
    """Where methods were probed, only the controls that were too bear on them."""
    if (pooled := comparison.pooled) is None:
        return []
    references = dict.fromkeys(name for each in pooled.methods.values() for name in each.against)
    shown = [name for name in references if name in (comparison.measures or references)]
    return [pooled_table(pooled), *(paired_table(pooled, name) for name in shown)]


def _change(before: Estimate | None, after: Estimate | None) -> str:
    if not (before and after and before.value):
        return UNDEFINED
    return f"{after.value / before.value - 1:+z.0%}"


def results_frame(comparison: Comparison) -> pl.DataFrame:
    """A row for each method and run."""
    order = [method.method for method in comparison.methods]
    records = sorted(
        comparison.records, key=lambda each: (order.index(each["method"]), each["run"])
    )
    return _frame([dict.fromkeys(_FIRST_COLUMNS) | _result(record) for record in records])


def summary_frame(comparison: Comparison) -> pl.DataFrame:
    """A row for each method."""
    return _frame([_summary(method) for method in comparison.methods])


def _frame(rows: list[dict[str, object]]) -> pl.DataFrame:
    return pl.DataFrame(rows, infer_schema_length=None).fill_nan(None)


def _result(record: Record) -> dict[str, object]:
    row = {key: record.get(key) for key in ("method", "run", "seed", "error", "seconds")}
    if "error" in record:
        return row | {"outcome": "failed"}
    row |= {key: record["verdict"][key] for key in ("viable", "outcome", "beats_threshold")}
    control = record["controls"]["threshold"]
    row["gap_threshold_control"] = value_of(control["gap"]) if control else None
    row["minority"] = "; ".join(record["before"]["minority"])
    sides = {side: record[side] for side in ("before", "after")}
    for key in ("gap", "bias"):
        row |= {f"{key}_{side}": value_of(audit[key]) for side, audit in sides.items()}
    for rate in _RATES:
        row |= {f"{rate}_{side}": value_of(audit["overall"][rate]) for side, audit in sides.items()}
    for side, measures in (record.get("measures") or {}).items():
        for key in ("selection", "comprehensiveness", "sufficiency", "bias_accuracy"):
            row[f"{key}_{side}"] = value_of(measures[key])
        for probe, leakage in measures["leakage"].items():
            row[f"leakage_f1_{side}[{probe}]"] = value_of(leakage["overall"]["f1"])
            row[f"leakage_within_label_{side}[{probe}]"] = value_of(leakage["within_label_auc"])
    for name in record["before"]["groups"]:
        for rate in _RATES:
            for side, audit in sides.items():
                row[f"{rate}_{side}[{name}]"] = value_of(audit["groups"][name][rate])
    return row


def _summary(method: MethodSummary) -> dict[str, object]:
    row: dict[str, object] = {
        "method": method.method,
        "control": method.is_control,
        "runs": method.runs,
        "failed_runs": len(method.errors),
        "outcome": method.outcome or "failed",
        "viable": method.viable,
        "viable_runs": method.viable_runs,
        "beats_threshold": method.beats_threshold,
        "broken_limits": "; ".join(method.broken_limits),
    }
    changes = {"gap": method.gap, **method.overall, **method.paper}
    for name, change in changes.items():
        row |= _columns(name, change) if change else {}
    return row


def _columns(name: str, change: Change) -> dict[str, object]:
    difference = change.difference
    return {
        f"{name}_before": change.before,
        f"{name}_after": change.after,
        f"{name}_change_percent": None if change.relative is None else 100 * change.relative,
        f"{name}_difference_low": difference.low if difference else None,
        f"{name}_difference_high": difference.high if difference else None,
    }
