"""An audit's first screen: what was found, for whom, how sure and how many, in plain words."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenhand.errors import first_few
from evenhand.report.document import Finding, as_sentence, sentences
from evenhand.report.plain import Volume, in_words, range_in_words, times_as_often, weight_behind
from evenhand.report.rates import group_notice, widest_classes
from evenhand.stats.audit import Audit, quoted
from evenhand.stats.counts import FEWEST_TO_COMPARE
from evenhand.stats.sample_design import looks_like_queue
from evenhand.workflows.audit.concerns import WORDING, Concern, Part, as_mistakes, concerns_of
from evenhand.workflows.audit.finding import in_detail, why_unmeasured
from evenhand.workflows.audit.languages import with_languages

GETTING_WORSE = "Getting worse"
FAULTLESS = (
    "The model agrees with every label. If the labels are its own decisions, these rates mean "
    "nothing: audit with `--unlabelled`."
)

_LEAST_TO_DOUBT = 500
_MAX_NAMED = 5
_ROOM_FOR_NAMES = 70
_SURENESS = {0.001: "Very sure", 0.01: "Sure", 1: "Fairly sure"}


def headline(parts: Sequence[Part], full: bool) -> Finding:
    """It leads with the first concern. It never calls a gap absent."""
    concerns, first = concerns_of(parts), parts[0]
    lead = concerns[0] if concerns else None
    uneven = next((each for each in parts if _has_uneven_classes(each.audit)), None)
    if uneven and not (lead and lead.trend):
        finding, lead, first = _on_classes(uneven), None, uneven
    elif lead:
        finding = _on_concerns(concerns, parts)
    elif faulty := [each for each in parts if each.audit.fault]:
        finding = _on_faults(faulty, parts)
    elif any(each.audit.gap for each in parts):
        finding = _inconclusive(parts)
    else:
        answer = as_sentence(why_unmeasured(first.audit))
        finding = Finding("No gap measured", "neutral", answer=answer, volume=_in_all(first))
    clause, reasons = in_detail(parts, concerns)
    finding = replace(finding, clause=clause, reasons=reasons)
    if full:
        from evenhand.workflows.audit.figures import first_figure

        finding = replace(finding, chart=first_figure(parts, concerns, lead or first))
    return with_languages(finding, parts, full)


def notice_of(parts: Sequence[Part]) -> str:
    """The one thing that a reader of the page must know before believing the answer."""
    found = [each for each in parts if each.audit.gap_found or each.audit.recall_gap_found]
    for part in parts if found else ():
        if fault := part.audit.fault:
            return as_sentence(part.placed(f"the model {fault.symptom}, so fix that first"))
    if any(looks_like_queue(e.audit.overall, e.audit.design) for e in parts if not e.audit.fault):
        return "These rows look like a review queue. If so, the rates here are far too high."
    if any(is_faultless(each.audit) for each in parts):
        return FAULTLESS
    for votes in filter(None, (part.votes for part in found)):
        if any(not holds and not votes.too_few_rows[rule] for rule, holds in votes.holds.items()):
            return "The finding may rest on labels that the annotators disagree about."
    for part in {each.policy: each for each in reversed(parts)}.values() if found else ():
        # A higher tier is meant to miss most, so this looks at each policy's lowest.
        if (recall := part.audit.overall.recall) and recall.high < 0.5:
            (missed,) = in_words(1 - recall.value)
            return as_sentence(part.placed(f"over all groups, {missed} abusive texts are missed"))
    if group_notice(parts[0].audit.warnings):
        return "The groups come from the words of each text, and say nothing about who wrote it."
    return ""


def is_faultless(audit: Audit) -> bool:
    """Many logs keep the model's own decision in a column named "label"."""
    rates = audit.overall
    is_perfect = bool(rates.tp) and rates.fp == rates.fn == 0
    return is_perfect and rates.rows >= _LEAST_TO_DOUBT and not audit.fault


def in_a_sentence(concern: Concern) -> str:
    words, part = concern.wording, concern.part
    whose = concern.whose if concern.group is None else f"the group {concern.whose}"
    subject = (
        words.subject
        if concern.groups is None
        else f"{words.subject} in {whose}{concern.in_language}"
    )
    share, usual = in_words(concern.share, concern.usual)
    if not concern.trend:
        often = times_as_often(concern.share, concern.usual)
        often = f"{often} as" if often else "more often than"
        told = f"{often} {concern.elsewhere}: {share}, against {usual}"
    elif concern.share > concern.usual:
        told = f"more and more often: {usual} at first, and {share} lately"
    else:
        # A changing mix of groups can hide a trend that is there within each of them.
        told = "more and more often within each group"
    return as_sentence(part.placed(f"{subject} {words.happens} {told}"))


def how_sure(concern: Concern) -> str:
    sure = _not_chance(concern.p_value)
    if concern.excess is None:
        return f"{sure} The model, the traffic or the labelling may have changed."
    return f"{sure} The true gap is probably {range_in_words(concern.excess)}."


def how_many(concern: Concern) -> str:
    if concern.share <= concern.usual:
        return ""
    opening = "At the latest rate, that comes to" if concern.trend else "That is"
    return f"{opening} {concern.extra_mistakes}."


def _how_many_in_all(concerns: Sequence[Concern]) -> str:
    """For all the groups that share the first concern, as one. They may overlap."""
    lead, rows = concerns[0], concerns[0].part.rows
    alike = [e for e in concerns if (e.part, e.rate, e.trend) == (lead.part, lead.rate, None)]
    names = (*dict.fromkeys(name for each in alike for name in each.groups or ()),)
    together, everyone = replace(lead, groups=names), replace(lead, groups=None)
    inside = rows.mass * together.among(rows)
    outside, is_wrong = rows.mass * everyone.among(rows) - inside, rows.flags != rows.is_positive
    if lead.trend or lead.part.languages or len(alike) < 2 or not outside.any():
        return how_many(lead)
    share, usual = (float(each @ is_wrong / each.sum()) for each in (inside, outside))
    if share <= usual:
        return how_many(lead)
    extra = replace(together, share=share, usual=usual).extra_mistakes
    return f"Together, {len(names):,} groups have {extra}."


def _not_chance(p_value: float) -> str:
    sure = next(words for most, words in _SURENESS.items() if p_value <= most)
    return f"{sure} that it is not chance."


def _on_concerns(concerns: Sequence[Concern], parts: Sequence[Part]) -> Finding:
    lead, volume = concerns[0], _how_many_in_all(concerns)
    if lead.trend:
        label = GETTING_WORSE
    elif lead.part.policy:
        label = f"Gaps found under {_some_policies([each.part for each in concerns], parts)}"
    else:
        label = "Gap found" if lead.rate == "fpr" else "Gap found in missed abuse"
    return Finding(
        label,
        "bad",
        answer=in_a_sentence(lead),
        who=_who(concerns),
        certainty=how_sure(lead),
        volume=volume and sentences(volume, Volume.of(lead.part.rows).caveat),
    )


def _some_policies(some: Sequence[Part], parts: Sequence[Part]) -> str:
    count, total = (len({each.policy for each in among}) for among in (some, parts))
    return f"{count} of {total} {'policy' if total == 1 else 'policies'}"


def _who(concerns: Sequence[Concern]) -> str:
    lead, groups = concerns[0], len(concerns[0].part.audit.groups)
    if len(concerns) == 1 and lead.group is not None and groups > 1:
        others = "the other" if groups == 2 else "the others"
        return f"Of {groups:,} groups, {lead.whose} stands out. That does not clear {others}."
    named: dict[str, dict[str, None]] = {}
    for each in concerns:
        kind = GETTING_WORSE if each.trend else f"More {each.wording.title.lower()}"
        named.setdefault(kind, {})[each.whose] = None
    room = _ROOM_FOR_NAMES // len(named)
    return " ".join(f"{kind}: {_a_few([*names], room)}." for kind, names in named.items())


def _a_few(names: list[str], room: int) -> str:
    """The first, and as many more as fit."""
    fitting = (np.cumsum([*map(len, names[:_MAX_NAMED])]) <= room).sum()
    return first_few(names, max(int(fitting), 1))


def _on_faults(faulty: Sequence[Part], parts: Sequence[Part]) -> Finding:
    part, fault = faulty[0], faulty[0].audit.fault
    assert fault
    label = f"The model {fault.symptom}"
    if part.policy:
        label = f"The model does not work under {_some_policies(faulty, parts)}"
    return Finding(
        label,
        "bad",
        answer=as_sentence(part.placed(fault.cause)),
        who="Everyone. Until this is fixed, the audit says little about any one group.",
        volume=_in_all(part),
    )


def _inconclusive(parts: Sequence[Part]) -> Finding:
    audits = [each.audit for each in parts]
    groups = len({name for each in audits for name in each.groups})
    who = (
        f"None of the {groups:,} groups stands out"
        if groups > 1
        else "The group does not stand out"
    )
    is_rest_worse = any(each.ungrouped_fare_worse for each in audits)
    who += ", but the rows in no group fare worse." if is_rest_worse else "."
    # A group's own gap is unbounded if it was not tested, or has no such texts at all.
    untested = {
        name
        for audit in audits
        if audit.gap_kind == "fpr" and (found := audit.contrasts["fpr"])
        for name in audit.groups
        if name not in found.groups or name in found.untested
    }
    if untested:
        who += f" There are too few labels to test {len(untested):,} of them at all."
    return Finding(
        "No clear gap",
        "unsure",
        answer="These labels show no group that is treated worse. That is no proof that none is.",
        who=who,
        certainty=_not_ruled_out(audits),
        volume=_in_all(max(parts, key=lambda each: each.audit.gap.high if each.audit.gap else 0)),
    )


def _not_ruled_out(audits: Sequence[Audit]) -> str:
    if audits[0].gap_kind == "tpr":
        (most,) = in_words(max(each.gap.high for each in audits if each.gap))
        return f"The labels cannot rule out a gap of {most} in how often a class is recognised."
    hidden = []
    for rate, words in WORDING.items():
        widest = [each.contrasts[rate].widest for each in audits if rate in each.contrasts]
        if highs := [each.high for each in widest if each]:
            (most,) = in_words(math.ceil(100 * max(highs)) / 100)
            hidden.append(f"an extra {most} of its {words.texts} {words.fate}")
    return (
        f"The labels cannot rule out that some group has {', or '.join(hidden)}." if hidden else ""
    )


def _in_all(part: Part) -> str:
    """A model can treat every group alike, and all of them badly."""
    volume, overall = Volume.of(part.rows), part.audit.overall
    weights = {
        rate: as_mistakes(estimate, rate).value * weight_behind(part.rows, rate)
        for rate in WORDING
        if (estimate := getattr(overall, rate))
    }
    if not weights:
        return ""
    (rate, weight), *misses = weights.items()
    made = volume.texts(weight, WORDING[rate].mistake)
    for number in (volume.number(each) for _, each in misses):
        made += f", and {number} abusive text{'s' * (number != '1')} missed"
    return sentences(as_sentence(part.placed(f"in all, {made}")), volume.caveat)


def _has_uneven_classes(audit: Audit) -> bool:
    return audit.gap_kind == "tpr" and audit.gap_found and audit.gap is not None


def _on_classes(part: Part) -> Finding:
    """Under a TPR gap, the answer is about the class whose groups differ most."""
    audit, rows = part.audit, part.rows
    label = widest_classes(audit)[0]
    of_class = np.array([str(each) == label for each in rows.scheme.classes])[rows.labels]
    sides = {name: of_class & rows.groups.in_any([name]) for name in rows.groups.names}
    weights = {name: rows.mass @ side for name, side in sides.items()}
    large = [name for name, side in sides.items() if rows.sizes @ side >= FEWEST_TO_COMPARE]
    names = [name for name in (large if len(large) > 1 else sides) if weights[name]]
    is_right = rows.labels == rows.decisions
    shares = {name: rows.mass @ (sides[name] & is_right) / weights[name] for name in names}
    worst, best = min(names, key=shares.__getitem__), max(names, key=shares.__getitem__)
    low, high = in_words(shares[worst], shares[best])
    lost = Volume.of(rows).texts((shares[best] - shares[worst]) * weights[worst], "extra mistake")
    told = f"some classes are recognised less often in some groups, most of all {quoted(label)}"
    return Finding(
        "Gap found",
        "bad",
        answer=as_sentence(part.placed(told)),
        who=f"The model gets {low} of those texts right in {part.quoted(worst)}, and {high} in "
        f"{part.quoted(best)}.",
        certainty=_not_chance(audit.tpr_p_value or 0),
        volume=sentences(f"For that class, that is {lost}.", Volume.of(rows).caveat),
    )
