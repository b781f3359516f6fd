"""One model's rates, gaps and AUCs."""

from evenhand.errors import counted
from evenhand.metrics.audit import Audit
from evenhand.metrics.rates import RATES, GroupRates
from evenhand.reports.formats import RATE_TITLES, UNDEFINED, auc_cell, points_cell, rate_cell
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


def brief_rates_sheet(audit: Audit, limit: int) -> Sheet:
    names, rates = worst_first(audit)[:limit], main_rates(audit)
    groups = _titled(audit, names)
    rows = [
        [title, f"{group.rows:,}", *(rate_cell(group, rate) for rate in rates)]
        for title, group in groups
    ]
    note = sentences(
        INTERVALS,
        rate_notes((group for _, group in groups), rates),
        _ungrouped(audit),
        left_out(len(names), len(audit.groups)),
    )
    return Sheet("", ["Group", "Rows", *(RATE_TITLES[rate] for rate in rates)], rows, note)


def rates_sheet(audit: Audit) -> Sheet:
    has_positive = bool(audit.scheme.positive)
    rates = RATES if has_positive else ("accuracy", "f1")
    groups = _titled(audit, worst_first(audit))
    counts = ["Wrongly flagged", "Missed"] if has_positive else []
    rows = [
        [
            title,
            f"{group.rows:,}",
            *_mistakes(group),
            *(rate_cell(group, rate) for rate in rates),
        ]
        for title, group in groups
    ]
    header = ["Group", "Rows", *counts, *(RATE_TITLES[rate] for rate in rates)]
    notes = rate_notes((group for _, group in groups), rates)
    return Sheet("All rates", header, rows, sentences(INTERVALS, notes, _ungrouped(audit)))


def gaps_sheet(audits: dict[str, Audit]) -> Sheet | None:
    """Each measure of disparity, with a column for each audit of the same rows."""
    columns = [_gap_cells(audit) for audit in audits.values()]
    rows = [[name, *(column.get(name, UNDEFINED) for column in columns)] for name in columns[0]]
    rows = [row for row in rows if set(row[1:]) != {UNDEFINED}]
    note = sentences("In percentage points.", INTERVALS)
    return Sheet("Measures of disparity", ["Measure", *audits], rows, note) if rows else None


def class_gaps_sheet(audits: dict[str, Audit], limit: int) -> Sheet:
    first = next(iter(audits.values()))
    labels = widest_classes(first)[:limit]
    rows = [
        [label, *(points_cell(audit.tpr_gaps[label]) for audit in audits.values())]
        for label in labels
    ]
    more = len(first.tpr_gaps) - len(labels)
    note = sentences(
        "The best-served group's true positive rate less the worst's, in points.",
        f"{UNDEFINED}: fewer than two groups have the class." * any(UNDEFINED in r for r in rows),
        f"The widest {len(labels)} are shown; the JSON report has {more:,} more." if more else "",
    )
    return Sheet("TPR gap by class", ["Class", *audits], rows, note)


def widest_classes(audit: Audit) -> list[str]:
    gaps = audit.tpr_gaps
    return sorted(gaps, key=lambda label: -gap.value if (gap := gaps[label]) else 1)


def auc_sheet(audit: Audit) -> Sheet | None:
    rows, any_small = [], False
    for name in worst_first(audit):
        group = audit.groups[name]
        if group.auc is not None:
            few_harmless, few_harmful = "fpr" in group.too_small, "recall" in group.too_small
            any_small |= few_harmless or few_harmful
            cells = (
                auc_cell(group.auc.subgroup, few_harmless or few_harmful),
                auc_cell(group.auc.bpsn, few_harmless),
                auc_cell(group.auc.bnsp, few_harmful),
            )
            rows.append([group_title(audit, name), *cells])
    lacking = f"{UNDEFINED}: one of the two sets of rows to compare is empty."
    note = sentences(
        INTERVALS,
        too_small_note() if any_small else "",
        lacking if any(UNDEFINED in row for row in rows) else "",
    )
    header = ["Group", "Subgroup AUC", "BPSN AUC", "BNSP AUC"]
    return Sheet("AUCs by group", header, rows, note) if rows else None


def _titled(audit: Audit, names: list[str]) -> list[tuple[str, GroupRates]]:
    groups = [(group_title(audit, name), audit.groups[name]) for name in names]
    return [*groups, (ALL_ROWS, audit.overall)]


def _mistakes(group: GroupRates) -> list[str]:
    if group.tp is None or group.fp is None or group.tn is None or group.fn is None:
        return []
    return [f"{group.fp:,} of {group.fp + group.tn:,}", f"{group.fn:,} of {group.fn + group.tp:,}"]


def _ungrouped(audit: Audit) -> str:
    if not (audit.groups and audit.ungrouped):
        return ""
    return f'"{ALL_ROWS}" includes {counted(audit.ungrouped, "row")} in no group.'


def _gap_cells(audit: Audit) -> dict[str, str]:
    exploratory = " (exploratory)" if audit.bias_exploratory else ""
    return {
        f"Bias: minority's FPR less majority's{exploratory}": points_cell(audit.bias),
        "Spread: highest FPR less lowest": points_cell(audit.spread),
        "TPR gap: root mean square over classes": points_cell(audit.rms_tpr_gap),
    }
