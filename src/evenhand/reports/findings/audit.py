"""Whether an audit found a gap. Failing to find one is never reported as there being none."""

from evenhand.errors import listing, shorten
from evenhand.metrics.audit import Audit
from evenhand.metrics.intervals import Estimate
from evenhand.reports.findings.finding import Finding
from evenhand.reports.formats import interval, percent, points, points_phrase
from evenhand.reports.tables.audit import widest_classes


def audit_finding(audit: Audit) -> Finding:
    widest = audit.spread if audit.gap_kind == "fpr" else audit.rms_tpr_gap
    if audit.gap is None or widest is None:
        return Finding("No gap measured", "neutral", _why_unmeasured(audit))
    reasons = [*_gap_reasons(audit, audit.gap), _test_reason(audit)]
    if audit.gap_found:
        return Finding("Gap found", "bad", _contrast(audit, audit.gap), reasons)
    clause = (
        "the differences between groups could be noise, but these rows cannot rule out one "
        f"as large as {points(widest.high)} points"
    )
    return Finding("No clear gap", "unsure", clause, reasons)


def _gap_reasons(audit: Audit, gap: Estimate) -> list[str]:
    reasons = [f"The gap is {points_phrase(gap)}: {gap_meaning(audit)}."]
    if audit.gap_kind == "fpr" and audit.bias is not None:
        if audit.bias.value < 0:
            reasons.append("The minority is wrongly flagged less often than the other groups.")
        if audit.bias_exploratory:
            reasons.append(
                "That figure is exploratory. The minority was picked for its high rates on these "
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
        f"how far the mean false positive rate of the minority ({listing(audit.minority, 6)}) "
        "lies from that of the other groups"
    )


def _why_unmeasured(audit: Audit) -> str:
    if not audit.groups:
        return "there are no groups to compare, so the rates are for all rows together"
    if len(audit.groups) == 1:
        return "a gap lies between two or more groups, and there is only one"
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
    rates = {name: group.fpr for name, group in audit.groups.items() if group.fpr}
    large = [name for name in rates if "fpr" not in audit.groups[name].too_small]
    # Tiny groups hold the extremes by chance, so the example comes from the others if it can.
    names = large if _stand_apart([rates[name] for name in large]) else list(rates)
    highest = max(names, key=lambda name: rates[name].low)
    lowest = min((name for name in names if name != highest), key=lambda name: rates[name].high)
    kind = "an exploratory gap" if audit.bias_exploratory else "a gap"
    return (
        f"harmless texts are flagged {percent(rates[highest].value)} of the time in "
        f'"{shorten(highest)}" and {percent(rates[lowest].value)} in "{shorten(lowest)}"; all '
        f"groups together give {kind} of {points(gap.value)} points ({interval(gap)})"
    )


def _stand_apart(rates: list[Estimate]) -> bool:
    return len(rates) > 1 and max(rate.low for rate in rates) > min(rate.high for rate in rates)


def _test_reason(audit: Audit) -> str:
    if audit.gap_p_value is None:
        return "These rows allow no test of whether the groups' rates are equal."
    p_value = "p < 0.001" if audit.gap_p_value < 0.001 else f"p = {audit.gap_p_value:.3f}"
    if audit.gap_found:
        return f"Groups with equal rates would seldom differ this much by chance ({p_value})."
    return (
        f"Groups with equal rates could differ this much by chance ({p_value}). That does not "
        "show that they are treated alike: more rows would narrow the intervals."
    )
