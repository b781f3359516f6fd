"""What lies behind a comparison's outcomes."""

from typing import TYPE_CHECKING

from evenhand.errors import listing
from evenhand.reports.formats import RATE_TITLES, UNDEFINED, percent
from evenhand.reports.sheets import Sheet, sentences
from evenhand.reports.tables.comparison import difference_cell, finished, method_title, reference
from evenhand.reports.tables.groups import left_out

if TYPE_CHECKING:
    from evenhand.workflows.compare.summary import Comparison, MethodSummary

_MAX_GROUP_COLUMNS = 6


def failures_sheet(comparison: "Comparison") -> Sheet | None:
    rows = [
        [
            method_title(method),
            f"{len(method.errors)} of {method.runs + len(method.errors)}",
            " | ".join(dict.fromkeys(method.errors.values())),
        ]
        for method in comparison.methods
        if method.errors
    ]
    return Sheet("Methods that failed", ["Method", "Failed runs", "Error"], rows) if rows else None


def evidence_sheet(comparison: "Comparison") -> Sheet:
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
        return Sheet(title, header, rows).without([against])
    note = (
        "Each method has its own threshold control: the baseline, moved to that method's "
        "validation recall. A method beats it where the whole interval lies below zero."
    )
    return Sheet(title, header, rows, note)


def group_means_sheet(comparison: "Comparison") -> Sheet | None:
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
    return Sheet(title, ["Method", *names], rows, note) if names else None


def _group_cell(method: "MethodSummary", name: str, rate: str) -> str:
    return difference_cell(method.groups[name].get(rate)) if name in method.groups else UNDEFINED
