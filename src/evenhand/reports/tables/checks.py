"""The no-harm checks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from evenhand.metrics.harm import SCORE_BUDGET, Check
from evenhand.metrics.tallies import MIN_ROWS
from evenhand.reports.formats import RATE_TITLES, TOO_SMALL, percent
from evenhand.reports.sheets import Sheet
from evenhand.reports.tables.debias import BASELINE, NEW_MODEL
from evenhand.reports.tables.groups import too_small_note

if TYPE_CHECKING:
    from evenhand.workflows.debias import Evaluation


def checks_sheet(title: str, checks: Sequence[Check]) -> Sheet:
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
    return Sheet(title, ["Check", "Result", BASELINE, NEW_MODEL, "Limit"], rows, note * is_small)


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
