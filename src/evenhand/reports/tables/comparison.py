"""Methods side by side, as means over runs."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from evenhand.errors import counted
from evenhand.reports.formats import (
    RATE_TITLES,
    UNDEFINED,
    percent,
    points,
    points_cell,
    yes_no,
)
from evenhand.reports.sheets import Sheet, sentences

if TYPE_CHECKING:
    from evenhand.workflows.compare.summary import Change, Comparison, MethodSummary

_FAULT = "✗"
_PAPER_COLUMNS = {
    "fpr_majority": "FPR majority",
    "fpr_minority": "FPR minority",
    "fpr_all": "FPR all",
    "f1_majority": "F1 majority",
    "f1_minority": "F1 minority",
    "f1_all": "F1 all",
    "bias": "Bias",
}


def finished(comparison: "Comparison") -> list["MethodSummary"]:
    """The methods with any results, and after them the controls."""
    methods = [method for method in comparison.methods if method.runs]
    return sorted(methods, key=lambda method: method.is_control)


def reference(comparison: "Comparison") -> "MethodSummary | None":
    """The method with the most runs, whose "before" is therefore the fullest baseline."""
    return max(finished(comparison), key=lambda method: method.runs, default=None)


def cost_rate(comparison: "Comparison") -> str:
    """The rate that a narrower gap is paid for with."""
    has_recall = any("recall" in method.overall for method in comparison.methods)
    return "recall" if has_recall else "accuracy"


def method_title(method: "MethodSummary") -> str:
    return f"{method.method} (control)" if method.is_control else method.method


def difference_cell(change: "Change | None") -> str:
    if change is None:
        return UNDEFINED
    if change.difference is None:
        return points(change.after - change.before, signed=True)
    return points_cell(change.difference, signed=True)


def outcomes_sheet(comparison: "Comparison") -> Sheet:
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
    sheet = Sheet("Outcomes", [*header, "Beats threshold", "Viable"], rows, _note(comparison))
    return sheet.without(_unanswered(sheet))


def brief_outcomes_sheet(comparison: "Comparison") -> Sheet:
    sheet = outcomes_sheet(comparison)
    return sheet.without([f"{RATE_TITLES[cost_rate(comparison)]} change", "Beats threshold"])


def paper_sheet(comparison: "Comparison") -> Sheet | None:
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
        "it to the means, and counts the single runs that pass."
    )
    header = ["Method", "Viable", *_PAPER_COLUMNS.values()]
    return Sheet("The obfuscation paper's measures", header, rows, note)


def _paper_figure(name: str, value: float) -> str:
    return points(value) if name == "bias" else percent(value)


def _paper_cell(method: "MethodSummary", name: str) -> str:
    change = method.paper[name]
    fault = _FAULT if name in (method.paper_faults or ()) else ""
    relative = "" if change.relative is None else f" ({points(change.relative, signed=True)}%)"
    return _paper_figure(name, change.after) + fault + relative


def _marked(method: "MethodSummary") -> str:
    total = method.runs + len(method.errors)
    return f"{method.outcome}" + (f" ({method.runs} of {total} runs)" if method.errors else "")


def _unanswered(sheet: Sheet) -> Iterable[str]:
    """Columns that need a positive class, where there is none."""
    return (
        name
        for at, name in enumerate(sheet.header)
        if name in ("Beats threshold", "Viable") and set(sheet.column(at)) <= {"", UNDEFINED}
    )


def _note(comparison: "Comparison") -> str:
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
