"""The baseline beside the new model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from evenhand.metrics.audit import Audit
from evenhand.metrics.harm import SCORE_BUDGET, Check
from evenhand.metrics.rates import GroupRates
from evenhand.metrics.tallies import MIN_ROWS
from evenhand.reports.formats import (
    RATE_TITLES,
    SHORT_RATE_TITLES,
    TOO_SMALL,
    percent,
    rate_cell,
)
from evenhand.reports.sheets import Sheet, sentences
from evenhand.reports.tables.groups import (
    ALL_ROWS,
    INTERVALS,
    group_title,
    left_out,
    main_rates,
    rate_notes,
    too_small_note,
    worst_first,
)

if TYPE_CHECKING:
    from evenhand.workflows.debias import Evaluation

BASELINE, NEW_MODEL, CONTROL = "Baseline", "New model", "Threshold control"


def models_of(evaluation: "Evaluation") -> dict[str, Audit]:
    """The audits worth showing. Where the baseline was kept, all three are the same."""
    if evaluation.verdict.outcome == "unchanged":
        return {BASELINE: evaluation.before}
    control = {CONTROL: evaluation.control} if evaluation.control else {}
    return {BASELINE: evaluation.before, NEW_MODEL: evaluation.after, **control}


def brief_change_sheet(evaluation: "Evaluation", limit: int) -> Sheet:
    audits, rates = (evaluation.before, evaluation.after), main_rates(evaluation.before)
    # A group that the method harmed matters more than one that was badly served before.
    harmed = {check.group for check in evaluation.verdict.checks if check.is_broken}
    order = worst_first(evaluation.before)
    kept = set(sorted(order, key=lambda name: name not in harmed)[:limit])
    groups = _side_by_side(audits, [name for name in order if name in kept])
    rows = [
        [title, *(rate_cell(each, rate, rate == rates[0]) for rate in rates for each in pair)]
        for title, pair in groups
    ]
    header = [f"{SHORT_RATE_TITLES[rate]} {when}" for rate in rates for when in ("before", "after")]
    note = sentences(
        "FPR is the false positive rate." if "fpr" in rates else "",
        INTERVALS,
        rate_notes((pair[0] for _, pair in groups), rates),
        left_out(len(kept), len(order)),
    )
    return Sheet("", ["Group", *header], rows, note)


def change_sheet(models: dict[str, Audit], rate: str) -> Sheet:
    audits = list(models.values())
    groups = _side_by_side(audits, worst_first(audits[0]))
    rows = [
        [title, f"{_rows_under(same[0], rate):,}", *(rate_cell(each, rate) for each in same)]
        for title, same in groups
    ]
    counted = {"fpr": "Harmless rows", "recall": "Rows to flag"}.get(rate, "Rows")
    note = sentences(INTERVALS, rate_notes((same[0] for _, same in groups), [rate]))
    return Sheet(f"{RATE_TITLES[rate]} by group", ["Group", counted, *models], rows, note)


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


def _side_by_side(audits: Sequence[Audit], names: list[str]) -> list[tuple[str, list[GroupRates]]]:
    groups = [
        (group_title(audits[0], name), [audit.groups[name] for audit in audits]) for name in names
    ]
    return [*groups, (ALL_ROWS, [audit.overall for audit in audits])]


def _rows_under(group: GroupRates, rate: str) -> int:
    counts = {"fpr": (group.fp, group.tn), "recall": (group.tp, group.fn)}
    return sum(count or 0 for count in counts.get(rate, (group.rows,)))
