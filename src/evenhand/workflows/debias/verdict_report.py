"""The verdict on a new model, and its no-harm checks, in words and tables."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from evenhand.errors import listing
from evenhand.metrics.audit import Audit
from evenhand.metrics.counts import MIN_ROWS
from evenhand.metrics.harm import SCORE_BUDGET, Check
from evenhand.metrics.rates import RATES, GroupRates
from evenhand.metrics.verdict import Verdict
from evenhand.render.formats import RATE_TITLES, TOO_SMALL, percent, points, points_cell, rate_cell
from evenhand.render.page import TONES, Finding
from evenhand.render.rates import (
    BASELINE,
    CONTROL,
    INTERVALS,
    NEW_MODEL,
    rate_notes,
    side_by_side,
    too_small_note,
    worst_first,
)
from evenhand.render.table import ReportTable, sentences
from evenhand.workflows.audit.report import gap_meaning

if TYPE_CHECKING:
    from evenhand.workflows.debias.run import Evaluation

_MEANINGS = {
    "improved": "On these test rows, the new model treats the groups more evenly.",
    "harmful": "On these test rows, the method did harm.",
    "inconclusive": "These test rows do not show that the new model is an improvement.",
    "unchanged": "There is no new model.",
}
_MAX_HARM_REASONS = 4


def debias_finding(evaluation: "Evaluation") -> Finding:
    verdict = evaluation.verdict
    outcome = verdict.outcome
    reasons = _reasons(verdict)
    if evaluation.before.gap:
        reasons = [f"The gap is {gap_meaning(evaluation.before)}. Smaller is better.", *reasons]
    if outcome != "unchanged" and (unjudged := too_small_to_judge(verdict.checks)):
        checks = f"{unjudged:,} of the {len(verdict.checks):,}"
        reasons = [*reasons, f"There are too few rows to judge {checks} no-harm checks."]
    clause = _clause(evaluation)
    return Finding(outcome.capitalize(), TONES[outcome], clause, reasons, _MEANINGS[outcome])


def _clause(evaluation: "Evaluation") -> str:
    verdict, gap = evaluation.verdict, evaluation.before.gap
    if verdict.outcome == "unchanged":
        stays = f", so the gap stays at {points(gap.value)} points" if gap else ""
        return f"the method kept the baseline{stays}"
    change = _gap_change(evaluation)
    if verdict.outcome == "harmful":
        harms = _named([check for check in verdict.checks if check.beyond_noise])
        return f"the new model breaks a no-harm limit beyond noise ({harms}); {change}"
    if verdict.outcome == "improved":
        control = {
            True: ", and it beats simply moving the threshold",
            False: ", but it is not shown to beat simply moving the threshold",
            None: "",
        }
        unjudged = too_small_to_judge(verdict.checks)
        caveat = f" (too few rows to judge {unjudged:,} of them)" if unjudged else ""
        return f"{change}, with no limit on harm broken{caveat}{control[verdict.beats_threshold]}"
    broken = _named([check for check in verdict.checks if check.is_broken])
    return f"{change}; a no-harm limit may be broken ({broken})" if broken else change


def _gap_change(evaluation: "Evaluation") -> str:
    before, after, fall = evaluation.before.gap, evaluation.after.gap, evaluation.verdict.gap_fall
    if before is None or after is None or fall is None:
        return "the test rows have fewer than two groups to compare"
    span = f"from {points(before.value)} to {points(after.value)} points"
    if fall.low > 0 or fall.high < 0:
        return f"the gap {'fell' if fall.low > 0 else 'grew'} {span}, which is beyond noise"
    if before.value == after.value:
        return f"the gap stayed at {points(before.value)} points"
    return f"the gap went {span}, which could be noise"


def _named(checks: list[Check]) -> str:
    return listing((check.name for check in checks), 2)


def _reasons(verdict: Verdict) -> list[str]:
    """The verdict's own, which give the gap, then each broken limit, then the rest."""
    broken = sum(check.is_broken for check in verdict.checks)
    if broken <= _MAX_HARM_REASONS + 1:
        return verdict.reasons
    more = f"{broken - _MAX_HARM_REASONS} more limits are broken: see the no-harm checks."
    return [*verdict.reasons[: 1 + _MAX_HARM_REASONS], more, *verdict.reasons[1 + broken :]]


def checks_table(title: str, checks: Sequence[Check]) -> ReportTable:
    ordered = sorted(checks, key=lambda check: (not check.beyond_noise, not check.is_broken))
    rows = [
        [
            f"{RATE_TITLES[check.rate]}, {'all rows' if check.group is None else check.group}",
            _status(check),
            percent(check.before),
            percent(check.after) + (TOO_SMALL if check.rows < MIN_ROWS else ""),
            percent(check.limit),
        ]
        for check in ordered
    ]
    is_small = any(check.rows < MIN_ROWS for check in checks)
    note = f"{too_small_note()} Such a rate counts against a model only beyond noise."
    return ReportTable(
        title, ["Check", "Result", BASELINE, NEW_MODEL, "Limit"], rows, note * is_small
    )


def too_small_to_judge(checks: Sequence[Check]) -> int:
    return sum(check.rows < MIN_ROWS and not check.is_broken for check in checks)


def limits_in_words(evaluation: "Evaluation") -> str:
    if evaluation.before.gap_kind == "tpr":
        return (
            f"Accuracy may fall by at most {SCORE_BUDGET:.0%} of the baseline's, overall and in "
            "each group."
        )
    limits = evaluation.limits
    return (
        "No group's false positive rate may rise. As shares of the baseline's, a group's F1 may "
        f"fall by at most {SCORE_BUDGET:.0%}, a group's recall by "
        f"{100 * limits.group_recall_budget:g}%, and overall recall by "
        f"{100 * limits.recall_budget:g}%."
    )


def _status(check: Check) -> str:
    if check.is_broken:
        return "✗ broken, beyond noise" if check.beyond_noise else "✗ broken, could be noise"
    return "too small to judge" if check.rows < MIN_ROWS else "✓ within the limit"


def models_of(evaluation: "Evaluation") -> dict[str, Audit]:
    """The audits worth showing. Where the baseline was kept, all three are the same."""
    if evaluation.verdict.outcome == "unchanged":
        return {BASELINE: evaluation.before}
    control = {CONTROL: evaluation.control} if evaluation.control else {}
    return {BASELINE: evaluation.before, NEW_MODEL: evaluation.after, **control}


def summary_table(models: dict[str, Audit]) -> ReportTable:
    audits = list(models.values())
    rows = [["Gap, in points", *(points_cell(audit.gap) for audit in audits)]] + [
        [f"{RATE_TITLES[rate]}, all rows", *(rate_cell(audit.overall, rate) for audit in audits)]
        for rate in RATES
        if getattr(audits[0].overall, rate)
    ]
    note = sentences(INTERVALS, too_small_note() if audits[0].overall.too_small else "")
    return ReportTable("", ["Measure", *models], rows, note)


def change_table(models: dict[str, Audit], rate: str) -> ReportTable:
    audits = list(models.values())
    groups = side_by_side(audits, worst_first(audits[0]))
    rows = [
        [title, *(rate_cell(each, rate) for each in same), f"{_rows_under(same[0], rate):,}"]
        for title, same in groups
    ]
    counted = {"fpr": "Harmless rows", "recall": "Rows to flag"}.get(rate, "Rows")
    note = sentences(INTERVALS, rate_notes((same[0] for _, same in groups), [rate]))
    return ReportTable(f"{RATE_TITLES[rate]} by group", ["Group", *models, counted], rows, note)


def _rows_under(group: GroupRates, rate: str) -> int:
    counts = {"fpr": (group.fp, group.tn), "recall": (group.tp, group.fn)}
    return sum(count or 0 for count in counts.get(rate, (group.rows,)))
