"""A comparison as flat tables."""

import polars as pl

from evenhand.workflows.compare.folder import Record
from evenhand.workflows.compare.summary import Change, Comparison, MethodSummary, value_of

_RATES = ("fpr", "recall", "f1", "accuracy")
_FIRST_COLUMNS = ("method", "run", "gap_before", "gap_after", "viable", "outcome")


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
