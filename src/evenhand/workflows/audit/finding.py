"""An audit's answer in detail and in the field's terms. It names every group that was found."""

from collections.abc import Iterator, Sequence

from evenhand.errors import counted, listing
from evenhand.report.document import capitalised
from evenhand.report.formats import interval, p_value_phrase, percent, points, points_phrase
from evenhand.report.rates import ROLES, found_worst_first, gap_meaning, widest_classes
from evenhand.stats.audit import Audit, quoted
from evenhand.stats.counts import FEWEST_TO_COMPARE
from evenhand.stats.excess import Contrast
from evenhand.stats.harm import RATE_NAMES, ROWS_OF
from evenhand.stats.rates import GroupRates
from evenhand.workflows.audit.concerns import Concern, Part

_MAX_DESCRIBED = 3


def in_detail(parts: Sequence[Part], concerns: Sequence[Concern]) -> tuple[str, list[str]]:
    """A Finding's clause and reasons. The parts with bad news come first."""
    troubled = [*dict.fromkeys(each.part for each in concerns)]
    if parts[0].policy:
        return _as_one_clause([*_of_policies(parts, troubled)]), []
    ordered = [*dict.fromkeys([*troubled, *parts])]
    told = [part.placed(_as_one_clause(clauses)) for part in ordered if (clauses := [*_of(part)])]
    reasons = [
        f"At {part.tier}: {reason}" if part.tier else reason
        for part in ordered
        for reason in _reasons(part)
    ]
    return _as_one_clause(told), reasons


def _as_one_clause(clauses: list[str]) -> str:
    """Each as a sentence, except that the first starts in lower case, and the last has no stop."""
    return ". ".join([*clauses[:1], *map(capitalised, clauses[1:])])


def _of(part: Part) -> Iterator[str]:
    """Who is over-flagged or under-protected, the overall rates, and what else bears on that."""
    audit, trend = part.audit, None if part.audit.fault else part.trend
    found = [*_tpr_gap(audit), *_groups_found(part)]
    yield from found
    yield from (*_not_ruled_out(audit), *_ungrouped(audit), *_overall(audit))
    if audit.fault and (found or part.tier):
        yield f"also, the model {audit.fault.symptom}: {audit.fault.cause}"
    if part.votes and audit.gap and (found or not audit.fault):
        from evenhand.workflows.audit.votes import votes_in_words

        yield from votes_in_words(part.votes)
    if trend:
        from evenhand.workflows.audit.trend import changes, no_trend_in_words

        yield changes(trend, for_the_worse=True) or no_trend_in_words(trend)


def _of_policies(parts: Sequence[Part], troubled: Sequence[Part]) -> Iterator[str]:
    """Figures for the first few parts with a gap, and for the others only names."""
    with_gaps = [part for part in troubled if any(_groups_found(part))]
    for at, part in enumerate(with_gaps):
        found = _groups_found(part) if at < _MAX_DESCRIBED else _names_only(part)
        yield part.placed(_as_one_clause([*found]))
    for part in parts:
        if part.audit.fault:
            yield part.placed(f"the model {part.audit.fault.symptom}")
    if not with_gaps and any(part.audit.gap for part in parts):
        yield (
            "allowing for the number of policies, no group is shown to be worse off than "
            "everyone else over all the rows"
        )
    if trends := {part: part.trend for part in parts if part.trend and not part.audit.fault}:
        from evenhand.workflows.audit.trend import changes, no_trend_in_words

        worse = [p.placed(told) for p, each in trends.items() if (told := changes(each, True))]
        yield from worse or [no_trend_in_words(next(iter(trends.values())))]


def _groups_found(part: Part) -> Iterator[str]:
    """Every group that is over-flagged, or under-protected, with full figures for the worst."""
    for rate, role in ROLES.items():
        if (contrasts := part.audit.contrasts.get(rate)) is None:
            continue
        alone = {part.quoted(n): contrasts.as_found(n) for n in found_worst_first(contrasts, rate)}
        for name, contrast in [*alone.items()][:1]:
            figures = _figures(contrast, rate, "its", part)
            yield f"{name} is {role}{_in_language(contrast)}: {figures}"
        if others := [
            f"{name} ({percent(each.own)}{_in_language(each)})" for name, each in alone.items()
        ][1:]:
            yield f"also {role}: {', '.join(others)}"
        if contrasts.together and (named := ", ".join(map(part.quoted, contrasts.worse_together))):
            figures = _figures(contrasts.as_found(None), rate, "their", part)
            yield f"taken together, the groups that you named are {role} ({named}): {figures}"


def _in_language(contrast: Contrast) -> str:
    return f" in the language {quoted(contrast.language)}" if contrast.language else ""


def _names_only(part: Part) -> Iterator[str]:
    for rate, role in ROLES.items():
        if names := part.audit.worse_at(rate):
            yield f"{', '.join(map(part.quoted, names))} {'are' if names[1:] else 'is'} {role}"


def _figures(contrast: Contrast, rate: str, whose: str, part: Part) -> str:
    own, others = percent(contrast.own), percent(contrast.others.value)
    # Taken from the rounded rates, so that a reader who subtracts them gets the same number.
    difference = abs(float(own.removesuffix("%")) - float(others.removesuffix("%")))
    size = f"{difference:.1f} points"
    where = " in the same languages" * bool(part.languages and not contrast.language)
    if contrast.left_out:
        where += f" (leaving out {listing(map(quoted, contrast.left_out), 3)}, for lack of others)"
    if rate == "fpr":
        return (
            f"the model flags {own} of {whose} harmless texts and {others} of everyone else's"
            f"{where}, which is {size} more ({interval(contrast.excess)})"
        )
    return (
        f"of the texts that should be flagged, the model catches {own} there and {others} "
        f"elsewhere{where}, which is {size} less ({interval(contrast.excess)})"
    )


def _tpr_gap(audit: Audit) -> Iterator[str]:
    if audit.gap_kind == "tpr" and audit.gap and audit.gap_found:
        yield (
            "some classes are recognised more often in one group than in another, by "
            f"{points_phrase(audit.gap)} as a root mean square, and most of all "
            f"{quoted(widest_classes(audit)[0])}"
        )


def _not_ruled_out(audit: Audit) -> Iterator[str]:
    if audit.gap_found or audit.gap is None:
        return
    if audit.gap_kind == "tpr":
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


def why_unmeasured(audit: Audit) -> str:
    if not audit.groups:
        return "there are no groups to compare, so the rates are for all rows together"
    if len(audit.groups) == 1 and (audit.gap_kind == "tpr" or not audit.ungrouped):
        return "there is only one group, and nobody else to compare it with"
    if audit.unknown_groups:
        return "too few rows have a label for two groups' rates to be known"
    if audit.gap_kind == "fpr":
        within = " in one language" * bool(audit.contrasts["fpr"].languages)
        return f"no group has harmless rows both inside it and outside it{within}"
    return "no class has rows in two or more groups"


def _reasons(part: Part) -> Iterator[str]:
    audit = part.audit
    if audit.gap is None:
        yield f"No gap was measured: {why_unmeasured(audit)}."
    else:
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
    if part.trend and not audit.fault:
        from evenhand.workflows.audit.trend import changes

        if better := changes(part.trend, for_the_worse=False):
            yield f"For the better, {better}."


def _by_chance(is_found: bool, p_value: float) -> str:
    verb = "would seldom" if is_found else "could"
    return f"{verb} differ this much by chance ({p_value_phrase(p_value)})"
