"""An audit's headline. It names the groups that were found, and never calls a gap absent."""

from collections.abc import Iterator
from dataclasses import replace

from evenhand.errors import counted, listing, shorten
from evenhand.report.document import Finding
from evenhand.report.formats import interval, p_value_phrase, percent, points, points_phrase
from evenhand.report.rates import ROLES, gap_meaning, widest_classes
from evenhand.stats.audit import Audit
from evenhand.stats.counts import FEWEST_TO_COMPARE
from evenhand.stats.excess import Contrast
from evenhand.stats.harm import RATE_NAMES, ROWS_OF
from evenhand.stats.rates import GroupRates


def audit_finding(audit: Audit) -> Finding:
    """Who is over-flagged, who is under-protected, the overall rates, and any fault last."""
    found = [*_tpr_gap(audit), *(each for rate in ROLES for each in groups_found(audit, rate))]
    clauses = [*found, *_not_ruled_out(audit), *_ungrouped(audit), *_overall(audit)]
    if audit.gap_found:
        finding = Finding("Gap found", "bad", "")
    elif audit.recall_gap_found:
        finding = Finding("Gap found in recall", "bad", "")
    elif audit.gap is None:
        finding = Finding("No gap measured", "neutral", "")
    else:
        finding = Finding("No clear gap", "unsure", "")
    if (fault := audit.fault) and found:
        clauses.append(f"also, the model {fault.symptom}: {fault.cause}")
    elif fault:
        finding = Finding(f"The model {fault.symptom}", "bad", "")
        clauses.insert(0, fault.cause)
    return replace(finding, clause=as_one_clause(clauses), reasons=[*_reasons(audit)])


def as_one_clause(clauses: list[str]) -> str:
    """Each as a sentence, except that the first completes a label."""
    first, *others = clauses
    return ". ".join([first, *(each[0].upper() + each[1:] for each in others)])


def groups_found(audit: Audit, rate: str) -> Iterator[str]:
    """Every group that is over-flagged, or under-protected, with full figures for the clearest."""
    if (contrasts := audit.contrasts.get(rate)) is None:
        return
    role, alone = ROLES[rate], contrasts.worse_alone
    for name in alone[:1]:
        yield f'"{shorten(name)}" is {role}: {_figures(contrasts.groups[name], rate, "its")}'
    if others := alone[1:]:
        rates = (f'"{shorten(name)}" ({percent(contrasts.groups[name].own)})' for name in others)
        yield f"also {role}: {', '.join(rates)}"
    if contrasts.together and (named := contrasts.worse_together):
        figures = _figures(contrasts.together, rate, "their")
        yield f"taken together, the groups that you named are {role} ({_all_of(named)}): {figures}"


def _all_of(names: list[str]) -> str:
    return ", ".join(f'"{shorten(name)}"' for name in names)


def _figures(contrast: Contrast, rate: str, whose: str) -> str:
    own, others = percent(contrast.own), percent(contrast.others.value)
    # Taken from the rounded rates, so that a reader who subtracts them gets the same number.
    difference = abs(float(own.removesuffix("%")) - float(others.removesuffix("%")))
    size = f"{difference:.1f} points"
    if rate == "fpr":
        return (
            f"the model flags {own} of {whose} harmless texts and {others} of everyone else's, "
            f"which is {size} more ({interval(contrast.excess)})"
        )
    return (
        f"of the texts that should be flagged, the model catches {own} there and {others} "
        f"elsewhere, which is {size} less ({interval(contrast.excess)})"
    )


def _tpr_gap(audit: Audit) -> Iterator[str]:
    if audit.gap_kind == "tpr" and audit.gap and audit.gap_found:
        yield (
            "some classes are recognised more often in one group than in another, by "
            f"{points_phrase(audit.gap)} as a root mean square, and most of all "
            f'"{shorten(widest_classes(audit)[0])}"'
        )


def _not_ruled_out(audit: Audit) -> Iterator[str]:
    if audit.gap_found:
        return
    if audit.gap is None:
        yield _why_unmeasured(audit)
    elif audit.gap_kind == "tpr":
        yield (
            "the groups differ by no more than noise could explain, but these rows cannot rule "
            f"out a gap as large as {points(audit.gap.high)} points"
        )
    else:
        contrasts = audit.contrasts["fpr"]
        widest, untested = contrasts.widest or audit.gap, len(contrasts.untested)
        yield (
            "no group is shown to be wrongly flagged more often than everyone else, but these "
            f"rows cannot rule out that one is, by as much as {points(widest.high)} points"
        )
        if untested:
            yield (
                f"there are too few rows to test {counted(untested, 'group')} at all, where a gap "
                "could be of any size"
            )


def _ungrouped(audit: Audit) -> Iterator[str]:
    """Only groups are tested, so say if the rows in none of them are served worst of all."""
    worse = " and ".join(
        f"their {RATE_NAMES[rate]} is {percent(getattr(audit.in_no_group, rate).value)}"
        for rate in audit.ungrouped_fare_worse
    )
    if worse:
        yield f"the rows in no group fare worse than any group: {worse}"


def _overall(audit: Audit) -> Iterator[str]:
    """A model can treat every group alike, and all of them badly."""
    fpr, recall = (_share_in_words(audit.overall, rate) for rate in ("fpr", "recall"))
    parts = [f"flags {fpr} of the harmless texts"] if fpr else []
    parts += [f"catches {recall} of those that should be flagged"] if recall else []
    if parts and audit.gap_kind == "fpr":
        yield f"overall, the model {' and '.join(parts)}"


def _share_in_words(rates: GroupRates, rate: str) -> str:
    """A rate that rests on too few rows is given as its interval."""
    if (estimate := getattr(rates, rate)) is None:
        return ""
    if rate in rates.too_small:
        return f"between {percent(estimate.low)} and {percent(estimate.high)}"
    return percent(estimate.value)


def _why_unmeasured(audit: Audit) -> str:
    if not audit.groups:
        return "there are no groups to compare, so the rates are for all rows together"
    if len(audit.groups) == 1 and (audit.gap_kind == "tpr" or not audit.ungrouped):
        return "there is only one group, and nobody else to compare it with"
    if audit.unknown_groups:
        return "too few rows have a label for two groups' rates to be known"
    if audit.gap_kind == "fpr":
        return "no group has harmless rows both inside it and outside it"
    return "no class has rows in two or more groups"


def _reasons(audit: Audit) -> Iterator[str]:
    if audit.gap:
        is_picked = audit.gap_kind == "fpr" and not audit.has_named_minority
        allowance = " Its interval allows for picking the worst group." if is_picked else ""
        yield f"The gap is {points_phrase(audit.gap)}: {gap_meaning(audit)}.{allowance}"
    if audit.gap_kind == "fpr" and audit.has_named_minority and audit.bias and audit.bias.value < 0:
        yield "The minority is wrongly flagged less often than the other groups."
    if audit.gap_kind == "tpr" and audit.gap_p_value is not None:
        yield f"Groups with equal rates {_by_chance(audit.gap_found, audit.gap_p_value)}."
    for rate, contrasts in audit.contrasts.items():
        if contrasts.p_value is not None:
            yield (
                f"Each group's {RATE_NAMES[rate]} was tested against everyone else's, allowing "
                "for the number of groups. Equal groups "
                f"{_by_chance(bool(contrasts.worse), contrasts.p_value)}."
            )
        if untested := contrasts.untested:
            yield (
                f"The {RATE_NAMES[rate]} of {listing(untested, 6)} was not tested. A test takes "
                f"{FEWEST_TO_COMPARE} {ROWS_OF[rate]} in the group, and twice as many outside it."
            )


def _by_chance(is_found: bool, p_value: float) -> str:
    verb = "would seldom" if is_found else "could"
    return f"{verb} differ this much by chance ({p_value_phrase(p_value)})"
