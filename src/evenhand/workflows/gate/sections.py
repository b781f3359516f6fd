"""The parts of a gate's report: what the rows show, and the decisions that changed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from evenhand.arrays import in_turn
from evenhand.data.text import mask_contacts
from evenhand.errors import counted, listing, shorten
from evenhand.report.change import bounds_table, checks_section
from evenhand.report.decision import LABELS, TONES, Advice
from evenhand.report.document import (
    Figure,
    Finding,
    Quote,
    ReportTable,
    Section,
    row_limit,
    sentences,
)
from evenhand.report.formats import UNDEFINED, interval, percent, points, points_cell
from evenhand.report.plain import Volume
from evenhand.report.rates import (
    ALL_ROWS,
    BASELINE,
    IN_NO_GROUP,
    NEW_MODEL,
    brief_change_table,
    left_out,
)
from evenhand.stats.audit import Audit, quoted
from evenhand.stats.counts import MIN_ROWS
from evenhand.stats.effects import Effect, worst_first
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.flips import NEWLY, NO_LONGER, Example, FlagRates, FlipCounts, Flips
from evenhand.stats.gate import GateDecision, past_max_fpr_within_noise
from evenhand.stats.intervals import Estimate
from evenhand.workflows.gate.answer import Answer

_MAX_ITEMS = 10
_MAX_CHARACTERS = 160
_FLIPS = {NEWLY: "Newly flagged", NO_LONGER: "No longer flagged"}
_CHARTED = 5
_WHICH_CHANGE = "Which decisions change?"
_WEIGHTED = (
    "The counts are of all the traffic that these rows stand for. Any that rests on a sample is "
    "only an estimate."
)
_THRESHOLD_NOISE = (
    "At that threshold the changes below are beyond noise. They do not fail the gate, since a "
    "threshold that is matched on these few rows could be off by enough to cause them:"
)


def ruling_sections(evaluation: Evaluation, full: bool) -> list[Section | None]:
    ruling, before, after = evaluation.ruling, evaluation.before, evaluation.after
    above = past_max_fpr_within_noise(after, evaluation.absolute_limits.max_fpr)
    table = brief_change_table(before, after, ruling.checks, row_limit(full))
    bounds = None if ruling.failures else bounds_table(ruling.proof)
    return [
        Section(items=shortened(above, full)),
        _listed(_THRESHOLD_NOISE, ruling.threshold_noise, full),
        Section("What do these rows rule out?", tables=[bounds]),
        Section("Each group, before and after", [_gap_change(ruling, after)], tables=[table]),
    ]


def chart_sections(evaluation: Evaluation) -> list[Section | None]:
    """What only the full report shows of a ruling."""
    from evenhand.report.sections import rate_sections

    models, checks = (
        {BASELINE: evaluation.before, NEW_MODEL: evaluation.after},
        evaluation.ruling.checks,
    )
    return [*rate_sections(models, checks), checks_section(evaluation, checks, with_bounds=False)]


def _listed(introduction: str, items: Sequence[str], full: bool) -> Section | None:
    return Section(paragraphs=[introduction], items=shortened(items, full)) if items else None


def shortened(items: Sequence[str], full: bool) -> list[str]:
    """A comment on a pull request lists only the first few."""
    more = len(items) - _MAX_ITEMS
    if full or more <= 0:
        return [*items]
    return [*items[:_MAX_ITEMS], f"And {more:,} more: the JSON report has all."]


def _gap_change(ruling: GateDecision, after: Audit) -> str:
    (old, new), rise = ruling.gaps, ruling.gap_rise
    if old is None or new is None or rise is None:
        return ""
    is_harmless = rise.low > 0 and not ruling.failures
    return (
        f"On {counted(after.overall.rows, 'row')}, the gap went from {points(old)} to "
        f"{points(new)} points (95% interval of the change: {interval(rise, signed=True)})."
    ) + " A wider gap does not fail the gate, as long as nobody is worse off." * is_harmless


def unlabelled_finding(
    answer: Answer,
    part: str,
    flips: Flips,
    groups: Mapping[str, FlagRates],
    volume: Volume,
    full: bool,
) -> Finding:
    """Who would be flagged more, which is all that can be said of who is worse off."""
    advice: Advice = "ship" if answer.outcome == "pass" else "wait"
    finding = Finding(LABELS[advice], TONES[advice], answer=answer.in_words)
    if not _flipped(flips.overall):
        small = listing(map(quoted, answer.unchecked), 3)
        who = sentences(
            "No text here is treated differently.", small and f"Too small to check: {small}."
        )
        return replace(finding, who=who)
    changes = {name: each.change for name, each in groups.items() if each.change}
    # A group of a few rows would otherwise lead by chance.
    names = sorted(changes, key=lambda name: (groups[name].rows < MIN_ROWS, -changes[name].value))
    moves = {
        name: f"{_share(groups[name].before)} → {_share(groups[name].after)}" for name in names
    }
    most = next((name for name in names if changes[name].value > 0), None)
    rise = (
        f"Flags rise most for {quoted(most, groups)}: {moves[most]} of its texts." if most else ""
    )
    # The flips count rows of the traffic, on a scale of their own.
    added, dropped = (
        volume.number(rows / flips.overall.rows * volume.total)
        for rows in (flips.overall.newly_flagged, flips.overall.no_longer_flagged)
    )
    counts = f"{added} texts newly flagged, and {dropped} no longer, {volume.where}."
    return replace(
        finding,
        who=sentences("Not known without labels.", rise),
        certainty="A flag rate is no error rate: it also depends on how much abuse a group holds.",
        volume=f"For {part}, about {counts}" if part else f"About {counts}",
        chart=_flag_rate_chart({n: (changes[n], moves[n]) for n in names[:_CHARTED]})
        if full
        else None,
    )


def _flag_rate_chart(changes: Mapping[str, tuple[Estimate, str]]) -> Figure | None:
    from evenhand.report.charts.intervals import Bar, Row, interval_chart
    from evenhand.report.charts.svg import change_tick

    rows = [Row(name, [Bar("Change", *each)]) for name, each in changes.items()]
    title = "Change in flags per 100 texts"
    return interval_chart(title, rows, tick=change_tick) if rows else None


def _most_flipped(flips: Flips, full: bool) -> list[str]:
    return sorted(flips.groups, key=lambda name: -_flipped(flips.groups[name]))[: row_limit(full)]


def _flipped(counts: FlipCounts) -> int:
    return counts.newly_flagged + counts.no_longer_flagged


def _titled(flips: Flips, names: list[str]) -> list[tuple[str, FlipCounts]]:
    totals = [(IN_NO_GROUP, flips.in_no_group)] * bool(flips.groups and flips.in_no_group.rows)
    return [*((name, flips.groups[name]) for name in names), *totals, (ALL_ROWS, flips.overall)]


def flips_section(flips: Flips, full: bool) -> Section:
    """How many decisions changed in each group, and how many of those are new mistakes."""
    if not _flipped(flips.overall):
        return Section(_WHICH_CHANGE * full, ["The two models flag the same rows."])
    changed = sum(_flipped(each) > 0 for each in flips.groups.values())
    names = _most_flipped(flips, full)[:changed]
    header = ["Group", _FLIPS[NEWLY], "Of those, harmless", _FLIPS[NO_LONGER], "Of those, harmful"]
    keys = (NEWLY, "newly_flagged_harmless", NO_LONGER, "no_longer_flagged_harmful")
    rows = [
        [title, *(_count(getattr(counts, key)) for key in keys)]
        for title, counts in _titled(flips, names)
    ]
    note = sentences(
        _WEIGHTED * flips.is_weighted, left_out(len(names), changed, first="most changed")
    )
    table = ReportTable("", header, rows, note)
    return Section(_WHICH_CHANGE, tables=[table])


def flag_rates_section(
    flips: Flips, groups: dict[str, FlagRates], totals: Sequence[FlagRates], full: bool
) -> Section:
    """`totals` are the rates of the rows in no group, and of all rows."""
    names = _most_flipped(flips, full)
    titled = _titled(flips, names)
    totals = totals[len(names) - len(titled) :]
    rows = [
        [
            title,
            f"{counts.rows:,}",
            *map(_share, (rates.before, rates.after)),
            points_cell(rates.change, signed=True),
            f"{counts.newly_flagged:,}",
            f"{counts.no_longer_flagged:,}",
        ]
        for (title, counts), rates in zip(
            titled, [*(groups[name] for name in names), *totals], strict=True
        )
    ]
    header = [
        "Group",
        "Rows",
        "Flagged before",
        "Flagged after",
        "Change, points",
        *_FLIPS.values(),
    ]
    note = sentences(
        "Brackets hold 95% intervals, each for one group alone.",
        _WEIGHTED * flips.is_weighted,
        left_out(len(names), len(groups), first="most changed"),
    )
    return Section(_WHICH_CHANGE, tables=[ReportTable("", header, rows, note)], is_open=True)


def _count(rows: int | None) -> str:
    return UNDEFINED if rows is None else f"{rows:,}"


def _share(estimate: Estimate | None) -> str:
    return UNDEFINED if estimate is None else percent(estimate.value)


def examples_section(examples: Sequence[Example], effects: Sequence[Effect]) -> Section:
    """As many newly flagged as no longer flagged. New mistakes, and the worst group, go first."""
    worst = {each.check.group for each in worst_first(effects)[:1]}

    def rank(example: Example) -> tuple[bool, bool, bool]:
        is_right = example.should_be_flagged == (example.flip == NEWLY)
        return is_right, worst.isdisjoint(example.groups), not example.groups

    sides = [sorted((x for x in examples if x.flip == flip), key=rank) for flip in _FLIPS]
    shown = in_turn(sides)[:_MAX_ITEMS]
    quotes = [_quote(each) for flip in _FLIPS for each in shown if each.flip == flip]
    return Section("Texts whose decision changes", quotes=quotes)


def _quote(example: Example) -> Quote:
    label = {True: ["harmful"], False: ["harmless"], None: []}[example.should_be_flagged]
    about = "; ".join([listing(example.groups, 3) or "no group", *label, example.place])
    text = " ".join(mask_contacts(example.text or "").split())
    return Quote([("kept", shorten(text, _MAX_CHARACTERS))], [f"{_FLIPS[example.flip]} ({about})"])
