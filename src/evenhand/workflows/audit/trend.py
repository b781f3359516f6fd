"""An audit over time: its headline, its next step, and its sections of the report."""

from dataclasses import replace

from evenhand.errors import counted, listing, shorten
from evenhand.report.document import Finding, ReportTable, Section, row_limit, sentences
from evenhand.report.formats import SHORT_RATE_TITLES, TOO_SMALL, UNDEFINED, interval, percent
from evenhand.report.rates import ALL_ROWS, IN_NO_GROUP, INTERVALS, left_out, too_small_note
from evenhand.stats.audit import quoted
from evenhand.stats.counts import MIN_ROWS
from evenhand.stats.harm import RATE_NAMES
from evenhand.stats.intervals import Estimate
from evenhand.stats.trend import WORSE, RateTrend, RateTrends, Trend

GETTING_WORSE = "Getting worse"

_MAX_PLOTTED = 8
_MAX_NAMED = 3
_QUESTIONS = {
    "fpr": "Are more harmless texts flagged over time?",
    "recall": "Is less caught over time?",
}
_PLOTS = (
    "The bands hold 95% intervals, and a ring marks a rate that rests on fewer than "
    f"{MIN_ROWS} rows. Periods without any rows are passed over. The plots share a scale, "
    "unless one would not fit in it."
)


def with_trend(finding: Finding, trend: Trend) -> Finding:
    """A rate that is getting worse goes first in the headline."""
    worse, better = changes(trend, worse=True), changes(trend, worse=False)
    reasons = [*finding.reasons, *(f"For the better, {each}." for each in better[:_MAX_NAMED])]
    if not worse:
        clause = f"{finding.clause}. {no_trend_in_words(trend)}"
        return replace(finding, clause=clause, reasons=reasons)
    whole = f"Over all {_span(trend)}, {finding.label.lower()}: {finding.clause}"
    clause = f"{joined(worse)}. {whole}"
    return replace(finding, label=GETTING_WORSE, tone="bad", clause=clause, reasons=reasons)


def trend_steps(trend: Trend) -> list[str]:
    if not any(each.is_worsening for each in trend.all_rates()):
        return []
    whose = f" of {listing(map(quoted, trend.getting_worse), 3)}" * bool(trend.getting_worse)
    return [
        f"Audit the latest rows{whose} with their texts, to see which are newly wrong. To tell a "
        "change in the model from one in the traffic, score old rows again, and run "
        "`evenhand gate` on both scores."
    ]


def joined(clauses: list[str]) -> str:
    more = len(clauses) - _MAX_NAMED
    return "; ".join(
        [*clauses[:_MAX_NAMED], *[f"and so did {counted(more, 'other rate')}"] * (more > 0)]
    )


def no_trend_in_words(trend: Trend) -> str:
    if len(trend.periods) < 2:
        return f"All the rows fall in one {trend.every}, so there is no trend to test"
    return f"Over {_span(trend)}, no rate gets worse beyond noise"


def changes(trend: Trend, worse: bool) -> list[str]:
    """A clause for each trend of one kind: the groups' first, the clearest first."""
    named = [(f'"{shorten(name)}"', trend.groups[name]) for name in _worst_first(trend)]
    named += [("the rows in no group", trend.in_no_group or {})]
    found = [
        _change(whose, each, trend.every)
        for whose, rates in named
        for each in rates.values()
        if each.direction and each.is_worsening == worse
    ]
    # One group's trend shows in all rows too, so that is news only if no group is named.
    return found or [
        _change("all rows", each, trend.every)
        for each in trend.overall.values()
        if each.direction and each.is_worsening == worse
    ]


def _change(whose: str, trend: RateTrend, every: str) -> str:
    subject, is_rising = f"the {RATE_NAMES[trend.rate]} of {whose}", trend.direction == "rising"
    # A changing mix of groups can hide a trend that is there within each of them.
    if not (trend.early and trend.late) or (trend.late.value > trend.early.value) != is_rising:
        return f"{subject} is {trend.direction}"
    span = every if trend.window == 1 else counted(trend.window, every)
    return (
        f"{subject} {'rose' if is_rising else 'fell'} from {percent(trend.early.value)} in the "
        f"first {span} to {percent(trend.late.value)} in the last {span}"
    )


def trend_table(trend: Trend, limit: int) -> ReportTable:
    shown = _titled(trend, limit)
    rows = [
        [title, *(cell for each in rates.values() for cell in _summary(each))]
        for title, rates in shown
    ]
    titles = (
        f"{SHORT_RATE_TITLES[rate]} {when}" for rate in WORSE for when in ("early", "late", "trend")
    )
    note = sentences(
        f"Early and late are the first and last third of the {trend.every}s. A trend is named only "
        "if it is beyond noise, allowing for the number of groups and rates.",
        too_small_note() if any(TOO_SMALL in cell for row in rows for cell in row[1:]) else "",
        left_out(min(limit, len(trend.groups)), len(trend.groups)),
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


def trend_sections(trend: Trend, full: bool, policy: str = "") -> list[Section | None]:
    prefix = f"{policy}: " if policy else ""
    summary = Section(
        f"{prefix}Is any group getting worse?", tables=[trend_table(trend, row_limit(full))]
    )
    return [summary, *(_rate_section(trend, rate, prefix) for rate in WORSE if full)]


def _rate_section(trend: Trend, rate: str, prefix: str) -> Section | None:
    from evenhand.report.charts.periods import period_charts

    shown = [(title, rates[rate]) for title, rates in _titled(trend, _MAX_PLOTTED)]
    if not (shown := [(title, each) for title, each in shown if any(each.rows)]):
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
        f"The {RATE_NAMES[rate]} in each {trend.every}.",
        _PLOTS,
        left_out(min(_MAX_PLOTTED, len(trend.groups)), len(trend.groups)),
    )
    figures = period_charts(titled, trend.periods, trend.every)
    return Section(prefix + _QUESTIONS[rate], [], figures, [table], about=about, max_open_rows=0)


def _cell(estimate: Estimate | None, rows: int) -> str:
    if estimate is None:
        return UNDEFINED
    return f"{percent(estimate.value)}{TOO_SMALL * (rows < MIN_ROWS)} ({interval(estimate)})"


def _titled(trend: Trend, limit: int) -> list[tuple[str, RateTrends]]:
    groups = [(name, trend.groups[name]) for name in _worst_first(trend)[:limit]]
    ungrouped = [(IN_NO_GROUP, trend.in_no_group)] if trend.in_no_group else []
    return [*groups, *ungrouped, (ALL_ROWS, trend.overall)]


def _worst_first(trend: Trend) -> list[str]:
    """Those that get worse, then those that get better, then the largest."""

    def rank(name: str) -> tuple[bool, int]:
        rates = trend.groups[name].values()
        return not any(each.direction for each in rates), -sum(sum(each.rows) for each in rates)

    return [*dict.fromkeys([*trend.getting_worse, *sorted(trend.groups, key=rank)])]


def _span(trend: Trend) -> str:
    return counted(len(trend.periods), trend.every)
