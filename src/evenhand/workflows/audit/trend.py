"""An audit over time: its changes in words, its next step, and its sections of the report."""

from collections.abc import Sequence

import numpy as np

from evenhand.errors import counted
from evenhand.report.document import ReportTable, Section, row_limit, sentences
from evenhand.report.formats import SHORT_RATE_TITLES, TOO_SMALL, UNDEFINED, interval, percent
from evenhand.report.rates import (
    ALL_ROWS,
    IN_NO_GROUP,
    INTERVALS,
    in_view,
    too_small_note,
    worst_first,
)
from evenhand.stats.audit import Audit, quoted
from evenhand.stats.counts import MIN_ROWS
from evenhand.stats.harm import RATE_NAMES
from evenhand.stats.intervals import Estimate
from evenhand.stats.trend import WORSE, RateTrend, RateTrends, Trend
from evenhand.workflows.audit.concerns import changed, whose

MAX_PLOTTED = 8
_MAX_NAMED = 3
_NAMES = RATE_NAMES | {"flag_rate": "flag rate"}
_QUESTIONS = {
    "fpr": "Are more harmless texts flagged over time?",
    "recall": "Is less caught over time?",
    "flag_rate": "Is more flagged over time?",
}
_PLOTS = (
    "The bands hold 95% intervals, and a ring marks a rate that rests on fewer than "
    f"{MIN_ROWS} rows. The plots share a scale, unless one would not fit in it."
)


def trend_steps(trend: Trend) -> list[str]:
    of_whom = "".join(f" of {quoted(name, trend.groups)}" for name in trend.getting_worse[:1])
    return [
        f"Audit the latest rows{of_whom} with their texts, to see which are newly wrong.",
        "To tell a change in the model from one in the traffic, score old rows again, and run "
        "`evenhand gate` on both scores.",
    ]


def no_trend_in_words(trend: Trend) -> str:
    if len(trend.periods) < 2:
        return f"all the rows fall in one {trend.every}, so there is no trend to test"
    if "flag_rate" in trend.overall:
        return f"over {_span(trend)}, no flag rate is shown to change beyond noise"
    if all(each.deviate is None for each in trend.all_rates()):
        return f"too few {trend.every}s have labelled rows to test for a trend"
    return f"over {_span(trend)}, no rate gets worse beyond noise"


def changes(trend: Trend, for_the_worse: bool) -> str:
    """One clause for the rates that move one way, the clearest first. Empty if none does."""
    found = changed(trend, for_the_worse)
    clauses = [_change(trend, groups, each) for groups, each in found[:_MAX_NAMED]]
    if more := len(found[_MAX_NAMED:]):
        clauses.append(f"and so did {counted(more, 'other rate')}")
    return "; ".join(clauses)


def _change(whole: Trend, groups: tuple[str, ...] | None, trend: RateTrend) -> str:
    subject = f"the {_NAMES[trend.rate]} of {whose(groups, whole.groups)}"
    is_rising = trend.direction == "rising"
    # A changing mix of groups can hide a trend that is there within each of them.
    if not (trend.early and trend.late) or (trend.late.value > trend.early.value) != is_rising:
        return f"{subject} is {trend.direction}"
    span = whole.every if trend.window == 1 else counted(trend.window, whole.every)
    if sum(map(bool, trend.by_period)) < _calendar_length(whole):
        span += " that could be measured"
    return (
        f"{subject} {'rose' if is_rising else 'fell'} from {percent(trend.early.value)} in the "
        f"first {span} to {percent(trend.late.value)} in the last {span}"
    )


def trend_table(audit: Audit, trend: Trend, limit: int) -> ReportTable:
    rows = [
        [title, *(cell for each in rates.values() for cell in _summary(each))]
        for title, rates in _titled(audit, trend, limit)
    ]
    titles = (
        f"{SHORT_RATE_TITLES[rate]} {when}" for rate in WORSE for when in ("early", "late", "trend")
    )
    note = sentences(
        f"Early and late are the first and last third of the {trend.every}s in which a rate could "
        "be measured. A trend is named only if it is beyond noise, allowing for the number of "
        "groups and rates.",
        too_small_note() if any(TOO_SMALL in cell for row in rows for cell in row[1:]) else "",
        _left_out(trend, limit),
    )
    title = f"{_span(trend)}, from {trend.periods[0]} to {trend.periods[-1]}"
    return ReportTable(title, ["Group", *titles], rows, note)


def _summary(trend: RateTrend) -> list[str]:
    sizes = [rows for rows, each in zip(trend.rows, trend.by_period, strict=True) if each]
    ends = (
        percent(each.value) + TOO_SMALL * (sum(rows) < MIN_ROWS) if each else UNDEFINED
        for each, rows in (
            (trend.early, sizes[: trend.window]),
            (trend.late, sizes[-trend.window :]),
        )
    )
    verdict = f"{'✗' if trend.is_worsening else '✓'} {trend.direction}" if trend.direction else ""
    return [*ends, verdict or (UNDEFINED if trend.deviate is None else "not clear")]


def trend_sections(audit: Audit, trend: Trend, full: bool) -> list[Section | None]:
    table = trend_table(audit, trend, row_limit(full))
    plots = (
        periods_section(trend, rate, _titled(audit, trend, MAX_PLOTTED, rate))
        for rate in WORSE
        if full
    )
    return [Section("Is any group getting worse?", tables=[table]), *plots]


def periods_section(
    trend: Trend, rate: str, groups: Sequence[tuple[str, RateTrends]]
) -> Section | None:
    """One rate in each period, as a plot for each of some groups, and as a table."""
    from evenhand.report.charts.periods import period_charts

    shown = [(title, rates[rate]) for title, rates in groups if any(rates[rate].by_period)]
    if not shown:
        return None
    titled = [(f"{t}: {each.direction}" if each.direction else t, each) for t, each in shown]
    rows = [
        [period, *(_cell(each.by_period[at], each.rows[at]) for _, each in shown)]
        for at, period in enumerate(trend.periods)
    ]
    is_small = any(0 < size < MIN_ROWS for _, each in shown for size in each.rows)
    note = sentences(INTERVALS, too_small_note() if is_small else "")
    table = ReportTable("", [trend.every.capitalize(), *(title for title, _ in shown)], rows, note)
    about = sentences(
        f"The {_NAMES[rate]} in each {trend.every}.",
        _PLOTS,
        _left_out(trend, MAX_PLOTTED),
    )
    figures = period_charts(titled, trend.periods, trend.every)
    return Section(_QUESTIONS[rate], [], figures, [table], about=about, max_open_rows=0)


def _cell(estimate: Estimate | None, rows: int) -> str:
    if estimate is None:
        return UNDEFINED
    return f"{percent(estimate.value)}{TOO_SMALL * (rows < MIN_ROWS)} ({interval(estimate)})"


def _titled(
    audit: Audit, trend: Trend, limit: int, rate: str | None = None
) -> list[tuple[str, RateTrends]]:
    """The groups that are getting worse, then the worst off. The very worst always has a place."""
    rates = [rate] if rate else [*WORSE]
    worsening = [
        name
        for name in trend.getting_worse
        if any(trend.groups[name][each].is_worsening for each in rates)
    ]
    worst = [name for each in rates for name in worst_first(audit, each)[:1]]
    shown = in_view(audit, limit, [*dict.fromkeys([*worst, *worsening])][:limit], rate)
    names = dict.fromkeys([*(name for name in worsening if name in shown), *shown])
    groups = [(name, trend.groups[name]) for name in names if name in trend.groups]
    ungrouped = [(IN_NO_GROUP, trend.in_no_group)] if trend.in_no_group else []
    return [*groups, *ungrouped, (ALL_ROWS, trend.overall)]


def _left_out(trend: Trend, limit: int) -> str:
    first = "any that are getting worse, and then the worst off"
    if "flag_rate" in trend.overall:
        first = "any that change, and then the most flagged"
    return (len(trend.groups) > limit) * (
        f"{limit} of the {len(trend.groups):,} groups are shown: {first}. The JSON report has all."
    )


def _span(trend: Trend) -> str:
    """Such as "10 weeks". A period counts as measured only if it has a rate."""
    by_period = zip(*(each.by_period for each in trend.all_rates()), strict=True)
    measured, length = sum(map(any, by_period)), _calendar_length(trend)
    span = counted(length, trend.every)
    return span if measured == length else f"{measured:,} measured of {span}"


def _calendar_length(trend: Trend) -> int:
    """How many periods there are from the first to the last, with or without rows."""
    first, last = (np.datetime64(trend.periods[at]) for at in (0, -1))
    return int((last - first).astype(int)) // (7 if trend.every == "week" else 1) + 1
