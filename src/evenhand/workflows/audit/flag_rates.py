"""The report on a log without labels. It says what is flagged, and never whether that is wrong."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from evenhand.errors import listing, shorten
from evenhand.report.document import (
    Figure,
    Finding,
    ReportTable,
    Section,
    as_sentence,
    row_limit,
    sentences,
)
from evenhand.report.formats import UNDEFINED, percent, rate_cell
from evenhand.report.plain import Volume, in_words, times_as_often, weight_behind
from evenhand.report.rates import (
    ALL_ROWS,
    IN_NO_GROUP,
    INTERVALS,
    group_notice,
    left_out,
    rate_notes,
)
from evenhand.stats.audit import Audit, quoted
from evenhand.stats.rates import GroupRates
from evenhand.workflows.audit.concerns import Part, changed, is_grid, whose
from evenhand.workflows.audit.languages import with_languages
from evenhand.workflows.audit.trend import MAX_PLOTTED, changes, no_trend_in_words, periods_section

if TYPE_CHECKING:
    from evenhand.report.charts.grid import Mark

RATE = "flag_rate"

_NO_ERROR_RATE = "A flag rate is not an error rate: it can neither show bias nor rule it out."
_ABOUT = (
    "The flag rate is the share of texts that the classifier flags, rightly or wrongly. A group "
    "may be flagged more often because more of its texts are abusive, or because it is attacked "
    "more, or because the classifier is biased. Only labels can tell these apart."
)
_CHART_TITLE = "Texts flagged, rightly or wrongly"
_LEGEND: "dict[Mark, str]" = {
    "bad": "Flagged more often than the rest",
    "unsure": "Not clearly so",
    "none": "No texts",
}
_HIGHER = "*"
_MAX_NAMED, _MAX_CHARTED, _MAX_COLUMNS, _MAX_GRID_COLUMNS = 3, 5, 4, 6


def leading_part(parts: Sequence[Part]) -> Part:
    """The policy where a group stands out most clearly, at the lowest tier where one does."""

    def least_excess(part: Part) -> float:
        found = part.audit.contrasts[RATE]
        return max((found.as_found(name).excess.low for name in found.worse), default=-1.0)

    policy = max(parts, key=least_excess).policy
    own = [each for each in parts if each.policy == policy]
    return next((each for each in own if each.audit.worse_at(RATE)), own[0])


def flag_finding(parts: Sequence[Part], full: bool) -> Finding:
    """About the leading policy and tier, with a word on any others."""
    lead = leading_part(parts)
    audit, higher = lead.audit, lead.audit.worse_at(RATE)
    answer = f"the model flags {in_words(_value(audit.overall))[0]} texts"
    moving = changed(lead.trend, for_the_worse=False) if lead.trend else []
    rising = [whose(groups, audit.groups) for groups, e in moving if e.direction == "rising"]
    if fault := audit.fault:
        label, answer = f"The model {fault.symptom}", fault.cause
    elif higher:
        label = "Flag rates differ"
    else:
        label = "Flag rates are rising" if rising else "Flag rates only"
    reasons = [_summary(each) for each in parts if each is not lead]
    reasons += [
        as_sentence(each.placed(changes(each.trend, False) or no_trend_in_words(each.trend)))
        for each in parts
        if each.trend
    ]
    finding = Finding(
        label,
        "bad" if fault else "unsure",
        reasons=reasons,
        answer=f"{as_sentence(lead.placed(answer))} {_NO_ERROR_RATE}",
        who=sentences(_who(audit), f"Rising over time: {listing(rising, 2)}." * bool(rising)),
        certainty=(
            "The difference is beyond chance. Only labels can tell whether it comes from more "
            "abuse, or from more mistakes."
            if higher
            else "Nobody has labelled these texts, so any number of the flags could be wrong."
        ),
        volume=_volume(lead),
    )
    if full:
        finding = replace(finding, chart=_grid(parts) if is_grid(parts) else _chart(lead))
    return with_languages(finding, parts, full)


def _who(audit: Audit) -> str:
    found = audit.contrasts[RATE]
    if not audit.groups:
        return "There are no groups to compare."
    if found.p_value is None:
        return "No group has enough texts, inside it and outside it, to be compared."
    if not found.worse:
        return "No group is clearly flagged more often than everyone else."
    first, *others = found.worse
    contrast = found.as_found(first)
    where = " in the same languages" * bool(found.languages)
    where = f" in the language {quoted(contrast.language)}" if contrast.language else where
    own, rest = contrast.own, contrast.others.value
    often = times_as_often(own, rest)
    how = f"{often} as" if often else "more often than"
    also = f" Also higher: {listing(map(quoted, others), _MAX_NAMED - 1)}." * bool(others)
    shares = " against ".join(in_words(own, rest))
    return f"Texts in {quoted(first)} are flagged {how} the rest{where}: {shares}.{also}"


def _volume(part: Part) -> str:
    audit, rows = part.audit, part.rows
    volume = Volume.of(rows, is_log=True)
    said = f"It flags {volume.texts(_value(audit.overall) * weight_behind(rows, RATE))}."
    for name in audit.worse_at(RATE)[:1]:
        weight = _value(audit.groups[name]) * weight_behind(rows, RATE, name)
        said += f" About {volume.pace(weight) or volume.number(weight)} are in {quoted(name)}."
    return said


def _summary(part: Part) -> str:
    higher = listing(map(part.quoted, part.audit.worse_at(RATE)), _MAX_NAMED)
    said = part.placed(f"{percent(_value(part.audit.overall))} of the texts are flagged")
    return as_sentence(said) + f" Flagged more often than the rest: {higher}." * bool(higher)


def _value(rates: GroupRates) -> float:
    return rates.flag_rate.value if rates.flag_rate else 0.0


def _most_flagged_first(parts: Sequence[Part]) -> list[str]:
    """Those that stand out beyond noise come first, and small ones last."""
    higher = {name for each in parts for name in each.audit.worse_at(RATE)}
    groups = leading_part(parts).audit.groups

    def rank(name: str) -> tuple[bool, bool, float]:
        return name not in higher, RATE in groups[name].too_small, -_value(groups[name])

    return sorted(groups, key=rank)


def _titled(audit: Audit, names: list[str]) -> list[tuple[str, GroupRates | None]]:
    groups = [(name, audit.groups.get(name)) for name in names]
    ungrouped = [(IN_NO_GROUP, audit.in_no_group)] * bool(names and audit.ungrouped)
    return [*groups, *ungrouped, (ALL_ROWS, audit.overall)]


def _chart(part: Part) -> Figure:
    from evenhand.report.charts.intervals import Bar, Row, interval_chart

    audit, names = part.audit, _most_flagged_first([part])[:_MAX_CHARTED]
    shown = [*((name, audit.groups[name]) for name in names), (ALL_ROWS, audit.overall)]
    rows = [
        Row(
            name,
            [Bar("Flagged", rates.flag_rate, rate_cell(rates, RATE, with_interval=False))],
            is_total=rates is audit.overall,
            is_marked=rates is not audit.overall and name in audit.worse_at(RATE),
        )
        for name, rates in shown
    ]
    caption = sentences(
        "Each line is the range in which the true share plausibly lies.",
        rate_notes((rates for _, rates in shown), [RATE]),
        left_out(len(names), len(audit.groups), "the table", "most flagged"),
    )
    title = part.titled(_CHART_TITLE)
    return interval_chart(title, rows, caption=caption)


def _grid(parts: Sequence[Part]) -> Figure:
    from evenhand.report.charts.grid import Cell, grid_chart

    def cell(audit: Audit, name: str) -> Cell:
        if not ((rates := audit.groups.get(name)) and rates.flag_rate):
            return Cell("", "none")
        share = rate_cell(rates, RATE, with_interval=False)
        return Cell(share, "bad" if name in audit.worse_at(RATE) else "unsure")

    kept = [*dict.fromkeys([leading_part(parts), *parts])][:_MAX_GRID_COLUMNS]
    every, shown = _most_flagged_first(parts), {e.name: e.audit for e in parts if e in kept}
    names = every[:_MAX_CHARTED]
    rows = [(name, [cell(audit, name) for audit in shown.values()]) for name in names]
    caption = sentences(
        rate_notes((a.groups[n] for a in shown.values() for n in names if n in a.groups), [RATE]),
        left_out(len(names), len(every), "the table", "most flagged"),
        f"{len(shown)} of the {len(parts)} columns are shown." * (len(shown) < len(parts)),
    )
    return grid_chart(_CHART_TITLE, [*shown], rows, _LEGEND, caption)


def flag_sections(parts: Sequence[Part], full: bool) -> list[Section | None]:
    """The table of groups, with a column for each policy and tier, and then each one's trend."""
    names = _most_flagged_first(parts)[: row_limit(full)]
    tables = [
        _groups_table({each.title: each.audit for each in parts[at : at + _MAX_COLUMNS]}, names)
        for at in range(0, len(parts), _MAX_COLUMNS)
    ]
    notice = [group_notice(parts[0].audit.warnings)] * full
    heading = "How often is each group flagged?" * full
    groups = Section(heading, notice, tables=tables, about=_ABOUT, is_open=True)
    return [groups, *(_trend_section(each, names) for each in parts if full)]


def _groups_table(audits: dict[str, Audit], names: list[str]) -> ReportTable:
    def cell(audit: Audit, at: int, rates: GroupRates | None) -> str:
        is_higher = at < len(names) and names[at] in audit.worse_at(RATE)
        return rate_cell(rates, RATE) + f" {_HIGHER}" * is_higher if rates else UNDEFINED

    first = next(iter(audits.values()))
    titled = _titled(first, names)
    columns = [
        [cell(audit, at, rates) for at, (_, rates) in enumerate(_titled(audit, names))]
        for audit in audits.values()
    ]
    rows = [
        [title, f"{rates.rows if rates else 0:,}", *cells]
        for (title, rates), *cells in zip(titled, *columns, strict=False)
    ]
    is_marked = any(audit.worse_at(RATE) for audit in audits.values())
    note = sentences(
        f"{_HIGHER} Flagged more often than everyone else, beyond noise." * is_marked,
        INTERVALS,
        "The figures allow for how the rows were sampled." * bool(first.design),
        rate_notes((rates for _, rates in titled if rates), [RATE]),
        left_out(len(names), len(first.groups), first="most flagged"),
    )
    header = ["Group", "Rows", *(name or "Flag rate" for name in audits)]
    return ReportTable("Flag rates" * ("" not in audits), header, rows, note)


def _trend_section(part: Part, names: list[str]) -> Section | None:
    if not (trend := part.trend):
        return None
    moving = [name for name, rates in trend.groups.items() if rates[RATE].direction]
    names = [name for name in dict.fromkeys([*moving, *names]) if name in trend.groups]
    shown = [*((n, trend.groups[n]) for n in names[:MAX_PLOTTED]), (ALL_ROWS, trend.overall)]
    if not (section := periods_section(trend, RATE, shown)):
        return None
    heading = f"{shorten(part.title)}: " * bool(part.title) + section.heading
    return replace(section, heading=heading, is_open=bool(moving))
