"""An audit's headline. A gap that was not found is never called absent."""

from dataclasses import replace

from evenhand.errors import listing, shorten
from evenhand.report.document import Finding
from evenhand.report.formats import interval, p_value_phrase, percent, points, points_phrase
from evenhand.report.rates import extremes_in_words, gap_meaning, minority_in_words, widest_classes
from evenhand.stats.audit import Audit
from evenhand.stats.faults import OTHER_SCALE
from evenhand.stats.harm import RATE_NAMES
from evenhand.stats.intervals import Estimate


def audit_finding(audit: Audit) -> Finding:
    """Whether the model works at all, then who is over-flagged, then who is under-protected."""
    finding = _with_ungrouped(_with_recall(_gap_finding(audit), audit), audit)
    if (fault := audit.fault) and fault.symptom == OTHER_SCALE:
        clause = f"{fault.cause}. At that threshold: {finding.sentence.removesuffix('.')}"
        finding = Finding(f"The model {fault.symptom}", "bad", clause, finding.reasons)
    elif fault:
        clause = f"{fault.cause}. Until that is put right, the gaps say nothing about fairness"
        finding = Finding(f"The model {fault.symptom}", "bad", clause)
    return finding


def _with_ungrouped(finding: Finding, audit: Audit) -> Finding:
    """The gaps leave out the rows in no group, so say if those are served worst of all."""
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
    """Whether the worst group alone can be named for a gap. A small one must differ clearly."""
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
