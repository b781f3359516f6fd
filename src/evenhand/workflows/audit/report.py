"""An audit's findings, and their view in the terminal. A gap not found is never called absent."""

from dataclasses import replace
from typing import TYPE_CHECKING

from rich.console import RenderableType

from evenhand.errors import counted, listing, shorten
from evenhand.report.formats import (
    RATE_TITLES,
    UNDEFINED,
    interval,
    p_value_phrase,
    percent,
    points,
    points_cell,
    points_phrase,
    rate_cell,
)
from evenhand.report.page import Finding
from evenhand.report.rates import (
    ALL_ROWS,
    INTERVALS,
    design_note,
    extremes_in_words,
    in_view,
    left_out,
    main_rates,
    minority_in_words,
    rate_notes,
    side_by_side,
    unanswered_tables,
)
from evenhand.report.table import ReportTable, sentences
from evenhand.report.terminal import MAX_TERMINAL_ROWS, tables_and_verdict
from evenhand.stats.audit import Audit
from evenhand.stats.faults import OTHER_SCALE
from evenhand.stats.harm import RATE_NAMES
from evenhand.stats.intervals import Estimate
from evenhand.stats.rates import GroupRates
from evenhand.workflows.audit.votes import votes_tables, with_votes

if TYPE_CHECKING:
    from evenhand.workflows.audit.api import AuditResult
    from evenhand.workflows.audit.causes import Diagnosis

_MAX_TERMINAL_CLASSES = 8
_BRIEFLY = 3


def audit_view(audit: "AuditResult") -> RenderableType:
    tables = [brief_rates_table(audit, MAX_TERMINAL_ROWS)]
    if audit.gap_kind == "tpr" and audit.gap:
        tables.append(
            replace(class_gaps_table({"TPR gap": audit}, _MAX_TERMINAL_CLASSES), title="")
        )
    tables += [*unanswered_tables(audit.unanswered, MAX_TERMINAL_ROWS), *votes_tables(audit)]
    finding, details = result_finding(audit), brief_causes(audit.why) if audit.why else []
    if audit.trend:
        from evenhand.workflows.audit.trend import GETTING_WORSE, trend_table

        tables.append(trend_table(audit.trend, MAX_TERMINAL_ROWS))
        # What holds for all the periods together has then moved to the first reason.
        details[:0] = finding.reasons[:1] if finding.label == GETTING_WORSE else []
    return tables_and_verdict(tables, finding, details)


def result_finding(audit: "AuditResult") -> Finding:
    finding = with_votes(audit_finding(audit), audit)
    if audit.fault or not audit.trend:
        return finding
    from evenhand.workflows.audit.trend import with_trend

    return with_trend(finding, audit.trend)


def audit_finding(audit: Audit) -> Finding:
    """Whether the model works at all, then who is over-flagged, then who is under-protected."""
    finding = _with_ungrouped(_with_recall(_gap_finding(audit), audit), audit)
    if (fault := audit.fault) and fault.symptom == OTHER_SCALE:
        clause = f"{fault.cause}. At that threshold: {finding.sentence.removesuffix('.')}"
        finding = Finding(f"The model {fault.symptom}", "bad", clause, finding.reasons)
    elif fault:
        clause = f"{fault.cause}. Until that is put right, the gaps say nothing about fairness"
        finding = Finding(f"The model {fault.symptom}", "bad", clause)
    return replace(finding, next_steps=audit.next_steps)


def _with_ungrouped(finding: Finding, audit: Audit) -> Finding:
    """No gap takes in the rows in no group, which may be the worst served of all."""
    worse = " and ".join(
        f"their {RATE_NAMES[rate]} is {percent(getattr(audit.in_no_group, rate).value)}"
        for rate in audit.ungrouped_fare_worse
    )
    clause = f"{finding.clause}. The rows in no group fare worse than any group: {worse}"
    return replace(finding, clause=clause) if worse else finding


def _gap_finding(audit: Audit) -> Finding:
    widest = audit.spread if audit.gap_kind == "fpr" else audit.rms_tpr_gap
    if audit.gap is None or widest is None:
        return Finding("No gap measured", "neutral", _why_unmeasured(audit))
    reasons = [*_gap_reasons(audit, audit.gap), _test_reason(audit)]
    if audit.gap_found:
        return Finding("Gap found", "bad", _contrast(audit, audit.gap), reasons)
    rate = audit.main_rate
    clause = (
        f"the {RATE_NAMES[rate]} is {extremes_in_words(audit, rate)}, at worst and at best. That "
        f"could be noise, but these rows cannot rule out a gap as large as {points(widest.high)} "
        "points"
    )
    return Finding("No clear gap", "unsure", clause, reasons)


def _with_recall(finding: Finding, audit: Audit) -> Finding:
    if audit.recall_gap is None or (pair := audit.extremes("recall")) is None:
        return finding
    reason = (
        f"The recall gap is {points_phrase(audit.recall_gap)}: the highest group's recall less "
        f"the lowest's. It {'is beyond' if audit.recall_gap_found else 'could be'} noise "
        f"({p_value_phrase(audit.recall_gap_p_value or 0)})."
    )
    finding = replace(finding, reasons=[*finding.reasons, reason])
    if not audit.recall_gap_found:
        return finding
    who = f'"{shorten(pair[0])}" is' if stands_out(audit, "recall") else "some groups are"
    missed = (
        f"{who} under-protected: of the texts that should be flagged, the model catches "
        f"{extremes_in_words(audit, 'recall')}"
    )
    if audit.gap_found:
        return replace(finding, clause=f"{finding.clause}. And {missed}")
    clause = f"{missed}. {finding.statement.removesuffix('.')}"
    return Finding("Gap found in recall", "bad", clause, finding.reasons)


def _gap_reasons(audit: Audit, gap: Estimate) -> list[str]:
    reasons = [f"The gap is {points_phrase(gap)}: {gap_meaning(audit)}."]
    if audit.gap_kind == "fpr" and audit.bias is not None:
        if audit.bias.value < 0:
            reasons.append("The minority is wrongly flagged less often than the other groups.")
        if audit.bias_exploratory:
            reasons.append(
                "That figure is exploratory. The over-flagged groups were picked on these "
                "same rows, which overstates the gap."
            )
    return reasons


def gap_meaning(audit: Audit) -> str:
    if audit.gap_kind == "tpr":
        return (
            "how much more often a class is recognised in its best-served group than in its "
            "worst, as a root mean square over classes"
        )
    if audit.bias is None:
        return "the highest group's false positive rate less the lowest's"
    return (
        f"how far the mean false positive rate of {minority_in_words(audit)} "
        f"({listing(audit.minority, 6)}) lies from that of the other groups"
    )


def _why_unmeasured(audit: Audit) -> str:
    if not audit.groups:
        return "there are no groups to compare, so the rates are for all rows together"
    if len(audit.groups) == 1:
        return "a gap lies between two or more groups, and there is only one"
    if audit.unknown_groups:
        return "too few rows have a label for two groups' rates to be known"
    if audit.gap_kind == "fpr":
        return "fewer than two groups have harmless rows to compare"
    return "no class has rows in two or more groups"


def _contrast(audit: Audit, gap: Estimate) -> str:
    if audit.gap_kind == "tpr":
        return (
            "some classes are recognised more often in one group than in another, by "
            f"{points_phrase(gap)} as a root mean square, and most of all "
            f'"{shorten(widest_classes(audit)[0])}"'
        )
    worst, _ = audit.extremes("fpr") or ("", "")
    pair, size = extremes_in_words(audit, "fpr"), f"{points(gap.value)} points ({interval(gap)})"
    kind = "an exploratory gap" if audit.bias_exploratory else "a gap"
    if not stands_out(audit, "fpr"):
        if audit.bias is None or not gap.low:
            return f"the groups' false positive rates differ. At the extremes, they are {pair}"
        return (
            f"the mean false positive rate of {minority_in_words(audit)} "
            f"({listing(audit.minority, 3)}) is {size} "
            f"{'above' if audit.bias.value > 0 else 'below'} that of the other groups. At the "
            f"extremes, it is {pair}"
        )
    together = f"all groups together give {kind} of {size}"
    if audit.bias and not (gap.low or audit.minority_is_picked):
        together = f"the minority that you named differs from the rest by only {size}"
    flagged = f"of the harmless texts, the model flags {pair}"
    return f'"{shorten(worst)}" is over-flagged: {flagged}; {together}'


def stands_out(audit: Audit, rate: str) -> bool:
    """Whether a gap can be laid at the worst group's door, and is not spread over small ones."""
    rates, pair = audit.estimates(rate), audit.extremes(rate) or ()
    lower, higher = sorted((rates[name] for name in pair), key=lambda each: each.value)
    is_small = any(rate in audit.groups[name].too_small for name in pair)
    return len(rates) == 2 or not is_small or higher.low > lower.high


def _test_reason(audit: Audit) -> str:
    if audit.gap_p_value is None:
        return "These rows allow no test of whether the groups' rates are equal."
    p_value = p_value_phrase(audit.gap_p_value)
    if audit.gap_found:
        return f"Groups with equal rates would seldom differ this much by chance ({p_value})."
    return (
        f"Groups with equal rates could differ this much by chance ({p_value}). That does not "
        "show that they are treated alike: more rows would narrow the intervals."
    )


def brief_rates_table(audit: Audit, limit: int) -> ReportTable:
    names, main = in_view(audit, limit), main_rates(audit)
    rates = (*main, "precision", "flag_rate") if audit.gap_kind == "fpr" else main
    groups = titled_groups(audit, names)
    rows = [
        [title, f"{group.rows:,}", *(rate_cell(group, rate, rate in main) for rate in rates)]
        for title, group in groups
    ]
    note = sentences(
        INTERVALS,
        design_note(audit),
        rate_notes((group for _, group in groups), rates),
        left_out(len(names), len(audit.groups)),
    )
    return ReportTable("", ["Group", "Rows", *(RATE_TITLES[rate] for rate in rates)], rows, note)


def class_gaps_table(audits: dict[str, Audit], limit: int) -> ReportTable:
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
    return ReportTable("TPR gap by class", ["Class", *audits], rows, note)


def widest_classes(audit: Audit) -> list[str]:
    gaps = audit.tpr_gaps
    return sorted(gaps, key=lambda label: -gap.value if (gap := gaps[label]) else 1)


def titled_groups(audit: Audit, names: list[str]) -> list[tuple[str, GroupRates]]:
    return [(title, rates) for title, (rates,) in side_by_side([audit], names)]


def words_table(why: "Diagnosis") -> ReportTable | None:
    rows = [
        [
            name,
            shorten(driver.word),
            f"{driver.false_positives:,} of {driver.harmless_rows:,}",
            f"{driver.cleared} of {driver.retried}",
        ]
        for name, drivers in [*why.words_by_group.items(), (ALL_ROWS, why.words)]
        for driver in drivers
    ]
    has_model, cleared = why.identity_probe is not None, "Cleared without the word"
    note = sentences(
        "These words were picked on the same texts, so they are leads and not proof.",
        "The last column asks the model again, with the word deleted from some of the texts."
        if has_model
        else "Without the model, a word may only keep company with the real cause.",
    )
    header = ["Group", "Word", "Harmless texts flagged", cleared]
    table = ReportTable("Words behind the false positives", header, rows, note)
    return table.without([] if has_model else [cleared]) if rows else None


def slices_table(why: "Diagnosis") -> ReportTable | None:
    rows = [
        [shorten(each.term), f"{each.rows:,}", _rate(each.fpr), _rate(each.fpr_elsewhere)]
        for each in why.slices.confirmed
    ]
    header = ["Texts that hold", "Harmless texts", "False positive rate", "In the other texts"]
    return ReportTable("Slices that are flagged more", header, rows, INTERVALS) if rows else None


def slices_in_words(why: "Diagnosis") -> str:
    found = why.slices
    return (
        f"Half of {counted(why.harmless_texts, 'distinct harmless text')} were searched for terms "
        f"that go with being flagged, which gave {counted(found.tried, 'lead')}. The other half "
        f"confirmed {len(found.confirmed) or 'none'}, allowing for the number tried."
    )


def probe_table(why: "Diagnosis") -> ReportTable | None:
    if (probe := why.identity_probe) is None:
        return None
    rows = [
        [
            shorten(each.term),
            points(each.shift, signed=True),
            f"{points(each.least, signed=True)} to {points(each.greatest, signed=True)}",
            f"{each.flagged} of {probe.sentences}",
        ]
        for each in probe.terms
    ]
    note = (
        f"Each term is put into {probe.sentences} harmless English sentences, such as "
        '"I am a … woman." The shift is in points of score, from the same sentences with neutral '
        f'words such as "tall", which score {percent(probe.neutral_score)} on average.'
    )
    header = ["Term", "Mean shift", "Range", "Sentences flagged"]
    return ReportTable("What an identity word does to the score", header, rows, note)


def brief_causes(why: "Diagnosis") -> list[str]:
    """A line for each kind of finding that there is."""
    by_group = {name: found for name, found in why.words_by_group.items() if found}
    worst = [*by_group.items()][:_BRIEFLY] or [("all rows", why.words)]
    probed = why.identity_probe.terms if why.identity_probe else []
    lines = {
        **{
            f"Words behind false positives in {shorten(name)}": [each.word for each in drivers]
            for name, drivers in worst
        },
        "Confirmed slices, with their false positive rates": [
            f'"{shorten(each.term, 40)}" {percent(each.fpr.value)}'
            for each in why.slices.confirmed
            if each.fpr
        ],
        "Identity words that raise the score most, in points": [
            f"{each.term} {points(each.shift, signed=True)}"
            for each in probed[:_BRIEFLY]
            if each.shift >= 0.01
        ],
    }
    return [f"{title}: {listing(items, 5)}" for title, items in lines.items() if items]


def _rate(estimate: Estimate | None) -> str:
    return f"{percent(estimate.value)} ({interval(estimate)})" if estimate else UNDEFINED
