"""The baseline beside the new model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from evenhand.metrics.audit import Audit
from evenhand.metrics.harm import Check
from evenhand.metrics.rates import RATES, GroupRates
from evenhand.reports.formats import (
    RATE_TITLES,
    SHORT_RATE_TITLES,
    points_cell,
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


def most_affected(before: Audit, checks: Sequence[Check], limit: int) -> list[str]:
    """A group that the method harmed matters more than one that was badly served before."""
    harmed = {check.group for check in checks if check.is_broken}
    order = worst_first(before)
    kept = set(sorted(order, key=lambda name: name not in harmed)[:limit])
    return [name for name in order if name in kept]


def summary_sheet(models: dict[str, Audit]) -> Sheet:
    audits = list(models.values())
    rows = [["Gap, in points", *(points_cell(audit.gap) for audit in audits)]] + [
        [f"{RATE_TITLES[rate]}, all rows", *(rate_cell(audit.overall, rate) for audit in audits)]
        for rate in RATES
        if getattr(audits[0].overall, rate)
    ]
    note = sentences(INTERVALS, too_small_note() if audits[0].overall.too_small else "")
    return Sheet("", ["Measure", *models], rows, note)


def brief_change_sheet(before: Audit, after: Audit, checks: Sequence[Check], limit: int) -> Sheet:
    audits, rates = (before, after), main_rates(before)
    names = most_affected(before, checks, limit)
    groups = side_by_side(audits, names)
    rows = [
        [title, *(rate_cell(each, rate, rate == rates[0]) for rate in rates for each in pair)]
        for title, pair in groups
    ]
    header = [f"{SHORT_RATE_TITLES[rate]} {when}" for rate in rates for when in ("before", "after")]
    note = sentences(
        "FPR is the false positive rate." if "fpr" in rates else "",
        INTERVALS,
        rate_notes((pair[0] for _, pair in groups), rates),
        left_out(len(names), len(before.groups)),
    )
    return Sheet("", ["Group", *header], rows, note)


def change_sheet(models: dict[str, Audit], rate: str) -> Sheet:
    audits = list(models.values())
    groups = side_by_side(audits, worst_first(audits[0]))
    rows = [
        [title, *(rate_cell(each, rate) for each in same), f"{_rows_under(same[0], rate):,}"]
        for title, same in groups
    ]
    counted = {"fpr": "Harmless rows", "recall": "Rows to flag"}.get(rate, "Rows")
    note = sentences(INTERVALS, rate_notes((same[0] for _, same in groups), [rate]))
    return Sheet(f"{RATE_TITLES[rate]} by group", ["Group", *models, counted], rows, note)


def side_by_side(audits: Sequence[Audit], names: list[str]) -> list[tuple[str, list[GroupRates]]]:
    groups = [
        (group_title(audits[0], name), [audit.groups[name] for audit in audits]) for name in names
    ]
    return [*groups, (ALL_ROWS, [audit.overall for audit in audits])]


def _rows_under(group: GroupRates, rate: str) -> int:
    counts = {"fpr": (group.fp, group.tn), "recall": (group.tp, group.fn)}
    return sum(count or 0 for count in counts.get(rate, (group.rows,)))
