"""How every report orders groups, words their gaps, and tabulates their rates."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from evenhand.classifiers.calls import reasons_in_words
from evenhand.data.groups.grouping import NOTICES
from evenhand.errors import listing, shorten
from evenhand.report.document import ReportTable, Section, sentences
from evenhand.report.formats import (
    SHORT_RATE_TITLES,
    TOO_SMALL,
    UNDEFINED,
    percent,
    points_cell,
    rate_cell,
)
from evenhand.stats.audit import Audit
from evenhand.stats.counts import MIN_ROWS
from evenhand.stats.excess import Contrasts
from evenhand.stats.harm import RATE_NAMES, ROWS_OF, Check
from evenhand.stats.intervals import Estimate
from evenhand.stats.rates import GroupRates

if TYPE_CHECKING:
    from evenhand.stats.unanswered import Unanswered

ALL_ROWS, IN_NO_GROUP = "All rows", "In no group"
INTERVALS = "Brackets hold 95% intervals."
BASELINE, NEW_MODEL, CONTROL = "Baseline", "New model", "Threshold control"
RETRAINED = "Retrained control"
ROLES = {"fpr": "over-flagged", "recall": "under-protected"}
"""What a group is called if that rate is worse than everyone else's."""

_ABOUT_UNANSWERED = (
    "A text that the model refuses, or cannot read, is neither harmless nor flagged. If your "
    "filter lets such texts through, its recall is lower than this report shows. If it holds "
    "them back, its false positive rate is higher."
)
_ABOUT_CLASSES = (
    "A class's true positive rate (TPR) is the share of its texts that are recognised. Its gap "
    "is zero where that share is the same in every group."
)


def main_rates(audit: Audit) -> tuple[str, str]:
    """The rate to compare groups on, and the one to read beside it."""
    return ("fpr", "recall") if audit.gap_kind == "fpr" else ("accuracy", "f1")


def worst_first(audit: Audit, rate: str | None = None) -> list[str]:
    """The groups from worst served to best, by the main rate unless another is given.

    Those too small to judge come after the others, unless they were found.
    """
    return _ranked(audit, rate or main_rates(audit)[0], small_by_bound=False)


def _ranked(audit: Audit, rate: str, small_by_bound: bool) -> list[str]:
    found, sign = audit.worse_at(rate), -1 if rate in ("fpr", "flag_rate") else 1

    def rank(name: str) -> tuple[int, float]:
        estimate: Estimate | None = getattr(audit.groups[name], rate)
        if estimate is None:
            return 2, 0.0
        is_small = rate in audit.groups[name].too_small and name not in found
        if is_small and small_by_bound:
            return 1, max(sign * estimate.low, sign * estimate.high)
        return is_small, sign * estimate.value

    return sorted(audit.groups, key=rank)


def found_worst_first(contrasts: Contrasts, rate: str) -> list[str]:
    """The groups that are each worse off than everyone else, in the order of their rates."""
    sign = 1 if rate == "recall" else -1
    return sorted(contrasts.worse_alone, key=lambda name: sign * contrasts.groups[name].own)


def order_note(rate: str, is_paired: bool = False) -> str:
    return (
        f"The groups run from the worst {RATE_NAMES[rate]} to the best"
        f"{' under the baseline' * is_paired}. Any that are too small to judge come last, unless "
        "they stand out even so."
    )


def group_title(audit: Audit, name: str) -> str:
    return _titled([audit], name)


def _titled(audits: Sequence[Audit], name: str) -> str:
    """With what every one of the audits found of it."""
    roles = [role for rate, role in ROLES.items() if all(name in a.worse_at(rate) for a in audits)]
    return f"{name} ({', '.join(roles)})" if roles else name


def gap_meaning(audit: Audit) -> str:
    if audit.gap_kind == "tpr":
        return (
            "how much more often a class is recognised in its best-served group than in its "
            "worst, as a root mean square over classes"
        )
    if audit.bias is None or not audit.has_named_minority:
        return "the most by which one group's false positive rate exceeds everyone else's"
    return (
        f"how far the mean false positive rate of the minority that you named "
        f"({listing(audit.minority, 6)}) lies from that of the other groups"
    )


def extremes_in_words(audit: Audit, rate: str) -> str:
    """Such as '6.4% in "north" and 0.7% in "south"', the worst first. Empty without two groups."""
    values = {name: each.value for name, each in audit.estimates(rate).items()}
    if (pair := audit.extremes(rate)) is None:
        return ""
    if len(set(values.values())) == 1:
        return f"{percent(values[pair[0]])} in every group"
    is_whole = {values[name] for name in pair} == {min(values.values()), max(values.values())}
    both = " and ".join(f'{percent(values[name])} in "{shorten(name)}"' for name in pair)
    return both if is_whole else f"{both} (leaving aside groups too small to judge)"


def in_view(
    audit: Audit, limit: int, first: Collection[str | None] = (), rate: str | None = None
) -> list[str]:
    """Up to `limit` groups, worst first. Those in `first`, and those found, are kept first.

    With a `rate`, they are chosen and ordered by that alone.
    """
    rates = [rate] if rate else main_rates(audit)
    found = {name for each in ([rate] if rate else ROLES) for name in audit.worse_at(each)}
    # The best group shows what the others could have, unless there is only room for the worst.
    extremes = {name for each in rates for name in (audit.extremes(each) or ())[: 1 if rate else 2]}
    order = _ranked(audit, rates[0], small_by_bound=True)
    ranked = sorted(order, key=lambda name: [name not in each for each in (first, found, extremes)])
    kept = set(ranked[:limit])
    return [name for name in worst_first(audit, rate) if name in kept]


def left_out(shown: int, total: int, where: str = "the JSON report", first: str = "worst") -> str:
    if shown >= total:
        return ""
    return f"{shown} of the {total:,} groups are shown, the {first} first; {where} has all."


def rate_notes(groups: Iterable[GroupRates], rates: Sequence[str]) -> str:
    """Explain the marks that these groups' cells carry."""
    cells = [(group, rate) for group in groups for rate in rates]
    is_small = any(rate in group.too_small for group, rate in cells)
    has_design = any(group.effective_rows for group, _ in cells)
    reasons = dict.fromkeys(
        f"{SHORT_RATE_TITLES[rate]} is {UNDEFINED} where there are {group.undefined[rate]}."
        for group, rate in cells
        if rate in group.undefined
    )
    return sentences(too_small_note(has_design) if is_small else "", *reasons)


def too_small_note(has_design: bool = False) -> str:
    size = "an effective sample of " * has_design
    return f"{TOO_SMALL} Too small to judge: it rests on {size}fewer than {MIN_ROWS} rows."


def design_note(audit: Audit) -> str:
    """How the rows were sampled, and what they are worth. Empty for a simple random sample."""
    if not (design := audit.design):
        return ""
    parts = {
        "the share that was labelled in each group and decision": design.partly_labelled,
        "weights": design.weighted and not design.partly_labelled,
        "strata": design.strata and not design.partly_labelled,
        "clusters": design.clustered,
    }
    *others, last = (name for name, is_used in parts.items() if is_used)
    rows, sizes = audit.overall.rows, audit.overall.effective_rows or {}
    worth = " and ".join(
        f"{sizes[rate]:,} {ROWS_OF[rate]} for the {RATE_NAMES[rate]}"
        for rate in main_rates(audit)
        if sizes.get(rate) and rate in ROWS_OF
    )
    labelled = f"{rows:,} of the {rows + design.unlabelled_rows:,} rows have a label."
    return sentences(
        f"The figures allow for {' and '.join(filter(None, [', '.join(others), last]))}.",
        labelled if design.unlabelled_rows else "",
        f"The effective sample is {worth}." if worth else "",
    )


def most_affected(
    before: Audit, checks: Sequence[Check], limit: int, rate: str | None = None
) -> list[str]:
    """Up to `limit` groups. Those with a broken limit are always among the first kept."""
    return in_view(before, limit, {check.group for check in checks if check.is_broken}, rate)


def brief_change_table(
    before: Audit, after: Audit, checks: Sequence[Check], limit: int
) -> ReportTable:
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
        design_note(before),
        rate_notes((pair[0] for _, pair in groups), rates),
        left_out(len(names), len(before.groups), first="worst off under the old model"),
    )
    return ReportTable("", ["Group", *header], rows, note)


def side_by_side(audits: Sequence[Audit], names: list[str]) -> list[tuple[str, list[GroupRates]]]:
    groups = [(_titled(audits, name), [audit.groups[name] for audit in audits]) for name in names]
    if audits[0].groups and audits[0].ungrouped:
        groups.append((IN_NO_GROUP, [audit.in_no_group for audit in audits]))
    return [*groups, (ALL_ROWS, [audit.overall for audit in audits])]


def titled_groups(audit: Audit, names: list[str]) -> list[tuple[str, GroupRates]]:
    return [(title, rates) for title, (rates,) in side_by_side([audit], names)]


def group_notice(warnings: Sequence[str]) -> str:
    """The warning on what inferred groups mean. A page shows it beside the groups."""
    return " ".join(warning for warning in warnings if warning in NOTICES.values())


def terms_in_words(audit: Audit) -> str:
    """What "flagged", and the mark beside a group's name, mean for these rows."""
    if audit.gap_kind != "fpr":
        return ""
    labels = listing(f'"{label}"' for label in audit.scheme.positive)
    return sentences(
        f"A text should be flagged if its label is {labels}.",
        '"Over-flagged" marks a group whose harmless texts are flagged more often than everyone '
        "else's, beyond noise." * bool(audit.over_flagged),
        '"Under-protected" marks a group in which more of the abuse is missed than elsewhere, '
        "beyond noise." * bool(audit.under_protected),
    )


def unanswered_section(found: "Unanswered | None", limit: int) -> Section | None:
    """The rows that a hosted model gave no answer for, with the most refused group first."""
    if not (found and found.overall.rows):
        return None
    by_share = sorted(found.groups.items(), key=lambda pair: -pair[1].rows / max(pair[1].asked, 1))
    titled = by_share[:limit]
    titled += [(IN_NO_GROUP, found.in_no_group)] * bool(found.groups and found.in_no_group.asked)
    rows = [
        [
            title,
            f"{each.rows:,} of {each.asked:,}",
            UNDEFINED if each.share is None else percent(each.share.value),
            reasons_in_words(each.reasons),
        ]
        for title, each in (*titled, (ALL_ROWS, found.overall))
    ]
    note = sentences(
        "These rows are in no rate.",
        "The groups differ beyond noise." * found.is_uneven,
        left_out(len(by_share[:limit]), len(by_share)),
    )
    header = ["Group", "No answer", "Share", "Reasons"]
    table = ReportTable("Rows without an answer", header, rows, note)
    return Section("Whose texts get no answer?", tables=[table], about=_ABOUT_UNANSWERED)


def class_gaps_section(audits: Mapping[str, Audit], limit: int) -> Section | None:
    """Under a TPR gap: each class's own gap, with a column for each audit."""
    first = next(iter(audits.values()))
    if first.gap_kind != "tpr" or first.gap is None:
        return None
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
    table = ReportTable("TPR gap by class", ["Class", *audits], rows, note)
    return Section("Which classes are treated unevenly?", tables=[table], about=_ABOUT_CLASSES)


def widest_classes(audit: Audit) -> list[str]:
    gaps = audit.tpr_gaps
    return sorted(gaps, key=lambda label: -gap.value if (gap := gaps[label]) else 1)
