"""The report on a log without labels. It says what is flagged, and never whether that is wrong."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from evenhand.errors import counted, listing, shorten
from evenhand.report.document import Figure, Finding, ReportTable, Section, row_limit, sentences
from evenhand.report.formats import TOO_SMALL, UNDEFINED, interval, percent, rate_cell
from evenhand.report.plain import Volume, in_words, times_as_often, weight_behind
from evenhand.report.rates import (
    ALL_ROWS,
    IN_NO_GROUP,
    INTERVALS,
    group_notice,
    left_out,
    rate_notes,
    too_small_note,
)
from evenhand.stats.audit import quoted
from evenhand.stats.counts import MIN_ROWS
from evenhand.stats.intervals import Estimate
from evenhand.stats.rates import GroupRates
from evenhand.workflows.audit.languages import with_languages

if TYPE_CHECKING:
    from evenhand.report.charts.grid import Mark
    from evenhand.stats.trend import RateTrend, Trend
    from evenhand.workflows.audit.result import AuditResult

Audits = Mapping[str, "AuditResult"]
"""Each under the name of its tier or policy. An audit that stands alone has an empty name."""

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
_MAX_NAMED, _MAX_CHARTED, _MAX_PLOTTED, _MAX_COLUMNS, _MAX_GRID_COLUMNS = 3, 5, 8, 4, 6


def flag_finding(audits: Audits, full: bool) -> Finding:
    """About the first audit, with a word on any others, which are further policies."""
    (policy, audit), *others = audits.items()
    higher, overall = audit.worse_at(RATE), _value(audit.overall)
    under = f"Under {quoted(policy)}, the" if policy else "The"
    tier = f" at a threshold of {next(iter(audit.tiers))}" if audit.tiers else ""
    answer = f"{under} model flags {in_words(overall)[0]} texts{tier}."
    rising = [name for name, each in _trends(audit.trend) if each.direction == "rising"]
    if fault := audit.fault:
        label, answer = f"The model {fault.symptom}", f"{answer} It seems that {fault.cause}."
    elif higher:
        label = "Flag rates differ"
    else:
        label = "Flag rates are rising" if rising else "Flag rates only"
    reasons = [*_changes(policy, audit), *(each for pair in others for each in _summary(*pair))]
    reasons += [
        f"At a threshold of {name}, {percent(_value(each.overall))} of the texts are flagged."
        for name, each in list(audit.tiers.items())[1:]
    ]
    finding = Finding(
        label,
        "bad" if fault else "unsure",
        reasons=reasons,
        answer=f"{answer} {_NO_ERROR_RATE}",
        who=sentences(_who(audit), f"Rising over time: {listing(rising, 2)}." * bool(rising)),
        certainty=(
            "The difference is beyond chance. Only labels can tell whether it comes from more "
            "abuse, or from more mistakes."
            if higher
            else "Nobody has labelled these texts, so any number of the flags could be wrong."
        ),
        volume=_volume(audit),
        chart=(_grid(audits) if others and audit.groups else _chart(audit, policy))
        if full
        else None,
    )
    return with_languages(finding, [(each, each.languages) for each in audits.values()], full)


def _who(audit: "AuditResult") -> str:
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


def _volume(audit: "AuditResult") -> str:
    rows = audit.predictions
    volume = Volume.of(rows, is_log=True)
    said = f"It flags {volume.texts(_value(audit.overall) * weight_behind(rows, RATE))}."
    for name in audit.worse_at(RATE)[:1]:
        weight = _value(audit.groups[name]) * weight_behind(rows, RATE, name)
        said += f" About {volume.pace(weight) or volume.number(weight)} are in {quoted(name)}."
    return said


def _summary(policy: str, audit: "AuditResult") -> list[str]:
    higher = listing(map(quoted, audit.worse_at(RATE)), _MAX_NAMED)
    often = f" Flagged more often than the rest: {higher}." * bool(higher)
    share = percent(_value(audit.overall))
    said = f"Under {quoted(policy)}, {share} of the texts are flagged.{often}"
    return [said, *_changes(policy, audit)]


def _changes(policy: str, audit: "AuditResult") -> list[str]:
    if not (trend := audit.trend):
        return []
    under = f" under {quoted(policy)}" * bool(policy)
    if len(trend.periods) < 2:
        return [f"All the rows fall in one {trend.every}, so there is no trend to test."]
    found = []
    for name, each in _trends(trend):
        if each.direction and each.early and each.late:
            span = trend.every if each.window == 1 else counted(each.window, trend.every)
            found.append(
                f"The flag rate of {name}{under} is {each.direction}: {percent(each.early.value)} "
                f"in the first {span}, and {percent(each.late.value)} in the last."
            )
    periods = counted(len(trend.periods), trend.every)
    return found[:_MAX_NAMED] or [f"Over {periods}, no flag rate{under} changes beyond noise."]


def _trends(trend: "Trend | None") -> list[tuple[str, "RateTrend"]]:
    """Those that rise or fall, the clearest first. That of all rows is news only on its own."""
    if trend is None:
        return []
    named = [(quoted(name), rates[RATE]) for name, rates in trend.groups.items()]
    named += [("the rows in no group", trend.in_no_group[RATE])] if trend.in_no_group else []
    found = [pair for pair in named if pair[1].direction]
    found.sort(key=lambda pair: -(pair[1].deviate or 0))
    return found or [("all rows", trend.overall[RATE])]


def _value(rates: GroupRates) -> float:
    return rates.flag_rate.value if rates.flag_rate else 0.0


def _most_flagged_first(audits: Audits) -> list[str]:
    """Those that stand out beyond noise come first, and small ones last."""
    higher = {name for audit in audits.values() for name in audit.worse_at(RATE)}
    groups = next(iter(audits.values())).groups

    def rank(name: str) -> tuple[bool, bool, float]:
        return name not in higher, RATE in groups[name].too_small, -_value(groups[name])

    return sorted(groups, key=rank)


def _titled(audit: "AuditResult", names: list[str]) -> list[tuple[str, GroupRates | None]]:
    groups = [(name, audit.groups.get(name)) for name in names]
    ungrouped = [(IN_NO_GROUP, audit.in_no_group)] * bool(names and audit.ungrouped)
    return [*groups, *ungrouped, (ALL_ROWS, audit.overall)]


def _chart(audit: "AuditResult", policy: str) -> Figure:
    from evenhand.report.charts.intervals import Bar, Row, interval_chart

    names = _most_flagged_first({"": audit})[:_MAX_CHARTED]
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
    title = _CHART_TITLE + f", under {quoted(policy)}" * bool(policy)
    return interval_chart(title, rows, caption=caption)


def _grid(audits: Audits) -> Figure:
    from evenhand.report.charts.grid import Cell, grid_chart

    def cell(audit: "AuditResult", name: str) -> Cell:
        if not ((rates := audit.groups.get(name)) and rates.flag_rate):
            return Cell("", "none")
        share = rate_cell(rates, RATE, with_interval=False)
        return Cell(share, "bad" if name in audit.worse_at(RATE) else "unsure")

    every, shown = _most_flagged_first(audits), dict([*audits.items()][:_MAX_GRID_COLUMNS])
    names = every[:_MAX_CHARTED]
    rows = [(name, [cell(audit, name) for audit in shown.values()]) for name in names]
    caption = sentences(
        rate_notes((a.groups[n] for a in shown.values() for n in names if n in a.groups), [RATE]),
        left_out(len(names), len(every), "the table", "most flagged"),
        f"{len(shown)} of the {len(audits)} policies are shown." * (len(shown) < len(audits)),
    )
    return grid_chart(_CHART_TITLE, [*shown], rows, _LEGEND, caption)


def flag_sections(audits: Audits, full: bool) -> list[Section | None]:
    """The table of groups, with a column for each audit, and then each audit's trend."""
    names, pairs = _most_flagged_first(audits)[: row_limit(full)], [*audits.items()]
    tables = [
        _groups_table(dict(pairs[at : at + _MAX_COLUMNS]), names)
        for at in range(0, len(pairs), _MAX_COLUMNS)
    ]
    notice = [group_notice(pairs[0][1].warnings)] * full
    heading = "How often is each group flagged?" * full
    groups = Section(heading, notice, tables=tables, about=_ABOUT, is_open=True)
    dated = [(name, audit.trend) for name, audit in pairs if audit.trend and full]
    return [groups, *(_trend_section(name, trend, names) for name, trend in dated)]


def _groups_table(audits: Audits, names: list[str]) -> ReportTable:
    def cell(audit: "AuditResult", at: int, rates: GroupRates | None) -> str:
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


def _trend_section(title: str, trend: "Trend", names: list[str]) -> Section:
    from evenhand.report.charts.periods import period_charts

    moving = [name for name, rates in trend.groups.items() if rates[RATE].direction]
    names = [name for name in dict.fromkeys([*moving, *names]) if name in trend.groups]
    shown = [(name, trend.groups[name][RATE]) for name in names[:_MAX_PLOTTED]]
    shown = [(n, each) for n, each in (*shown, (ALL_ROWS, trend.overall[RATE])) if any(each.rows)]
    rows = [
        [period, *(_period_cell(each.by_period[at], each.rows[at]) for _, each in shown)]
        for at, period in enumerate(trend.periods)
    ]
    is_small = any(0 < size < MIN_ROWS for _, each in shown for size in each.rows)
    note = sentences(INTERVALS, too_small_note() * is_small)
    table = ReportTable("", [trend.every.capitalize(), *(name for name, _ in shown)], rows, note)
    about = sentences(
        f"The flag rate in each {trend.every}. A rise or a fall is named only if it is beyond "
        "noise. It may come from a change in the classifier, or in what people write.",
        left_out(min(len(names), _MAX_PLOTTED), len(trend.groups), first="changing"),
    )
    titled = [(f"{n}: {each.direction}" if each.direction else n, each) for n, each in shown]
    return Section(
        f"{shorten(title)}: " * bool(title) + "Is more flagged over time?",
        figures=period_charts(titled, trend.periods, trend.every),
        tables=[table],
        about=about,
        is_open=bool(moving),
        max_open_rows=0,
    )


def _period_cell(estimate: Estimate | None, rows: int) -> str:
    if estimate is None:
        return UNDEFINED
    return f"{percent(estimate.value)}{TOO_SMALL * (rows < MIN_ROWS)} ({interval(estimate)})"
