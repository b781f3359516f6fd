"""The charts of an audit's findings. They show mistakes, so that more is always worse."""

from collections.abc import Sequence
from dataclasses import replace

from evenhand.report.charts.grid import Cell, Mark, grid_chart
from evenhand.report.charts.intervals import Bar, Reference, Row, interval_chart
from evenhand.report.charts.periods import period_charts
from evenhand.report.document import FULL_ROWS, Figure, Section, sentences
from evenhand.report.formats import TOO_SMALL, UNDEFINED, percent, points
from evenhand.report.rates import ALL_ROWS, IN_NO_GROUP, widest_classes
from evenhand.stats.intervals import Estimate
from evenhand.workflows.audit.concerns import (
    WORDING,
    Concern,
    Part,
    as_mistakes,
    concerns_of,
    is_grid,
)

_FIRST_ROWS, _FIRST_COLUMNS, _ROOMY_COLUMNS = 5, 7, 3
_LINES = "A line spans the plausible values."
_MARKS: dict[frozenset[str], Mark] = {
    frozenset(["fpr"]): "bad",
    frozenset(["recall"]): "low",
    frozenset(WORDING): "both",
}
_LEGEND: dict[Mark, str] = {
    "bad": "More harmless texts flagged",
    "low": "More abuse missed",
    "unsure": "Not clear",
    "none": "Too few labels",
}


def first_figure(
    parts: Sequence[Part], concerns: Sequence[Concern], lead: Concern | Part
) -> Figure | None:
    """The one chart of the first screen. `lead` is what the answer is about."""
    if is_grid(parts):
        # The policies keep their order, unless only those with findings fit.
        shown = [*dict.fromkeys([*(each.part for each in concerns), *parts])][:_FIRST_COLUMNS]
        return _overview(
            [each for each in parts if each in shown], concerns, _FIRST_ROWS, len(parts)
        )
    if isinstance(lead, Concern):
        return concern_figure(lead)
    return _classes_figure(lead) if lead.audit.gap_kind == "tpr" else _mistakes_figure(lead, "fpr")


def concern_figure(concern: Concern) -> Figure:
    part, rate, words = concern.part, concern.rate, concern.wording
    if not (concern.trend and part.trend):
        whom = concern.elsewhere.capitalize() if part.languages else f"Outside {concern.whose}"
        shown = replace(part, audit=part.languages.get(concern.language, part.audit))
        others = Reference(f"{whom}: {percent(concern.usual)}", concern.usual)
        figure = _mistakes_figure(shown, rate, others)
        return replace(figure, title=figure.title + concern.in_language)
    shares = [each and as_mistakes(each, rate) for each in concern.trend.by_period]
    # As a share of mistakes, a falling recall is drawn like a rising false positive rate.
    rising = replace(concern.trend, rate="fpr", by_period=shares, deviate=1.0)
    title = part.titled(f"{words.title} in {concern.whose}, by {part.trend.every}")
    return period_charts([(title, rising)], part.trend.periods, part.trend.every)[0]


def _mistakes_figure(part: Part, rate: str, reference: Reference | None = None) -> Figure:
    """The groups that were found, then the worst of those that were tested, by their rates."""
    audit, found = part.audit, part.audit.contrasts[rate]
    shares = {name: as_mistakes(each, rate).value for name, each in audit.estimates(rate).items()}
    by_rate, untested = sorted(shares, key=lambda name: -shares[name]), found.untested
    kept = sorted(by_rate, key=lambda name: (name not in found.worse, name in untested))
    names = [name for name in by_rate if name in kept[:_FIRST_ROWS]]
    titled = [(name, audit.groups[name]) for name in names]
    titled += [(IN_NO_GROUP, audit.in_no_group)] * (
        rate in audit.ungrouped_fare_worse and any(names)
    )
    titled += [] if reference else [(ALL_ROWS, audit.overall)]
    rows = []
    for name, group in titled:
        share: Estimate | None = getattr(group, rate) and as_mistakes(getattr(group, rate), rate)
        text = percent(share.value) + TOO_SMALL * (rate in group.too_small) if share else UNDEFINED
        is_found = name in audit.worse_at(rate)
        rows.append(
            Row(name, [Bar(WORDING[rate].title, share, text)], group is audit.overall, is_found)
        )
    is_small = any(rate in group.too_small for _, group in titled)
    caption = sentences(
        f"{len(names)} of {len(audit.groups):,} groups." * (len(names) < len(audit.groups)),
        _LINES,
        f"{TOO_SMALL} Few labels." * is_small,
    )
    title = part.titled(WORDING[rate].title)
    return interval_chart(title, rows, caption=caption, reference=reference)


def _classes_figure(part: Part) -> Figure | None:
    gaps = part.audit.tpr_gaps
    rows = [
        Row(label, [Bar("Gap", gap, points(gap.value))])
        for label in widest_classes(part.audit)[:_FIRST_ROWS]
        if (gap := gaps[label])
    ]
    title = part.titled("Of 100 texts, how many fewer the worst group gets right than the best")
    return interval_chart(title, rows, caption=_LINES) if rows else None


def overview_section(parts: Sequence[Part]) -> Section | None:
    """The whole of the first screen's grid, if that had to leave some out."""
    groups = max(len(each.audit.groups) for each in parts)
    if not (is_grid(parts) and (groups > _FIRST_ROWS or len(parts) > _ROOMY_COLUMNS)):
        return None
    figure = _overview(parts, concerns_of(parts), FULL_ROWS)
    return Section("Every group under every policy", figures=[replace(figure, title="")])


def _overview(
    parts: Sequence[Part], concerns: Sequence[Concern], limit: int, all_parts: int = 0
) -> Figure:
    """Policies by groups. Groups come in the order of their findings, and then by their size.

    `all_parts` is how many there are in all, if this is the first screen's selection.
    """
    sizes = {name: each.rows for part in parts for name, each in part.audit.groups.items()}
    found = [name for each in concerns if each.part in parts for name in each.groups or ()]
    names = [*dict.fromkeys([*found, *sorted(sizes, key=lambda name: -sizes[name])])][:limit]
    # On a phone, figures beside so many signs would push the first screen's last rows off it.
    has_room = not all_parts or len(parts) <= _ROOMY_COLUMNS
    cells = ([_cell(part, name, concerns) for part in parts] for name in names)
    rows = [[each if has_room else replace(each, text="") for each in row] for row in cells]
    caption = sentences(
        f"{len(names)} of {len(sizes):,} groups." * (len(names) < len(sizes)),
        f"{len(parts)} of {all_parts} columns." * (len(parts) < all_parts),
        "A figure is the group's share of such mistakes." * (bool(found) and has_room),
    )
    columns, named = [each.name for each in parts], [*zip(names, rows, strict=True)]
    return grid_chart("Who is worse off, by policy", columns, named, _LEGEND, caption)


def _cell(part: Part, group: str, concerns: Sequence[Concern]) -> Cell:
    own = [each for each in concerns if each.part is part and group in (each.groups or ())]
    if not own:
        tests = (each.groups.get(group) for each in part.audit.contrasts.values())
        is_tested = any(each and each.p_value is not None for each in tests)
        return Cell("", "unsure" if is_tested else "none")
    mark = _MARKS[frozenset(each.rate for each in own)]
    gaps = [each for each in own if not each.trend and each.group is not None]
    if mark != "both" and gaps:
        return Cell(
            f"{gaps[0].share:.0%}" if gaps[0].share >= 0.01 else percent(gaps[0].share), mark
        )
    return Cell("rising" if all(each.trend for each in own) else "", mark)
