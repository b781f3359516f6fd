"""Which methods, if any, earned their place."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from evenhand.errors import counted, listing
from evenhand.reports.findings.finding import Finding
from evenhand.reports.tables.comparison import finished, method_title

if TYPE_CHECKING:
    from evenhand.workflows.compare.summary import Comparison, MethodSummary

_MAX_NAMES = 6
_MEANINGS = {
    "improved": "Narrowed the gap beyond noise, and kept the no-harm limits",
    "harmful": "Broke a no-harm limit beyond noise",
    "inconclusive": "Inconclusive on these runs",
    "unchanged": "Kept the baseline",
    None: "Failed in every run",
}


def comparison_finding(comparison: "Comparison") -> Finding:
    done = finished(comparison)
    reasons = _reasons(comparison.methods)
    if not done:
        return Finding("No results", "neutral", "every method failed", reasons)
    # Controls are rivals, not candidates, unless nothing else was asked for.
    only_controls = all(method.is_control for method in comparison.methods)
    candidates = [method for method in done if only_controls or not method.is_control]
    improved = [method for method in candidates if method.outcome == "improved"]
    if not improved:
        controls = [method for method in done if method.outcome == "improved"]
        clause = "no method is shown to narrow the gap without harm"
        clause += f", though a control is ({_names(controls)})" if controls else ""
        return Finding("No clear improvement", "unsure", clause, reasons)
    clause = f"the gap fell beyond noise, and within the no-harm limits, with {_names(improved)}"
    label = f"{len(improved)} of {counted(len(candidates), 'method')} improved"
    return Finding(label, "good", clause + _against_threshold(improved), reasons)


def _against_threshold(improved: Sequence["MethodSummary"]) -> str:
    if all(method.beats_threshold is None for method in improved):
        return ""
    winners = [method for method in improved if method.beats_threshold]
    if len(winners) == len(improved):
        return f", and {'each' if len(winners) > 1 else 'it'} beats simply moving the threshold"
    if winners:
        return f", but a lead over simply moving the threshold is shown only for {_names(winners)}"
    return ", but no lead over simply moving the threshold is shown"


def _reasons(methods: Sequence["MethodSummary"]) -> list[str]:
    reasons = [
        f"{meaning}: {_some(names)}."
        for outcome, meaning in _MEANINGS.items()
        if (names := [method_title(method) for method in methods if method.outcome == outcome])
    ]
    if len(methods) > 1 and any(method.outcome == "improved" for method in methods):
        reasons.append(
            "Each method is judged by itself. The more that are tried, the likelier it is that "
            "one looks improved by chance."
        )
    return reasons


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MAX_NAMES
    return "; ".join(names[:_MAX_NAMES]) + (f"; and {more} more" if more > 0 else "")


def _names(methods: Sequence["MethodSummary"]) -> str:
    # A spec may hold commas, so each is quoted.
    return listing((f'"{method.method}"' for method in methods), 4)
