"""The verdict on a new model."""

from typing import TYPE_CHECKING

from evenhand.errors import listing
from evenhand.metrics.harm import Check
from evenhand.metrics.verdict import RATE_NAMES, Verdict
from evenhand.reports.findings.audit import gap_meaning
from evenhand.reports.findings.finding import Finding, Tone
from evenhand.reports.formats import points
from evenhand.reports.tables.checks import too_small_to_judge

if TYPE_CHECKING:
    from evenhand.workflows.debias import Evaluation

TONES: dict[str, Tone] = {
    "improved": "good",
    "harmful": "bad",
    "inconclusive": "unsure",
    "unchanged": "neutral",
}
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
    names = (
        f"{RATE_NAMES[check.rate]} {'overall' if check.group is None else f'of {check.group}'}"
        for check in checks
    )
    return listing(names, 2)


def _reasons(verdict: Verdict) -> list[str]:
    """The verdict's own, which give the gap, then each broken limit, then the rest."""
    broken = sum(check.is_broken for check in verdict.checks)
    if broken <= _MAX_HARM_REASONS + 1:
        return verdict.reasons
    more = f"{broken - _MAX_HARM_REASONS} more limits are broken: see the no-harm checks."
    return [*verdict.reasons[: 1 + _MAX_HARM_REASONS], more, *verdict.reasons[1 + broken :]]
