"""The parts of a gate's report: what the rows show, and the decisions that changed."""

from collections.abc import Sequence
from itertools import chain, zip_longest

from evenhand.errors import counted, listing, shorten
from evenhand.report.change import bounds_table, checks_section
from evenhand.report.document import Quote, ReportTable, Section, row_limit, sentences
from evenhand.report.formats import UNDEFINED, interval, percent, points, points_cell
from evenhand.report.rates import (
    ALL_ROWS,
    BASELINE,
    IN_NO_GROUP,
    NEW_MODEL,
    brief_change_table,
    left_out,
)
from evenhand.stats.audit import Audit
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.flips import NEWLY, NO_LONGER, Example, FlagRates, FlipCounts, Flips
from evenhand.stats.gaps import GapKind
from evenhand.stats.gate import GateDecision
from evenhand.stats.intervals import Estimate
from evenhand.stats.proof import Proof

_MAX_ITEMS = 10
_MAX_CHARACTERS = 160
_FLIPS = {NEWLY: "Newly flagged", NO_LONGER: "No longer flagged"}
_MAX_NAMES = 20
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
    noise = [each for each in ruling.within_noise if each not in ruling.threshold_noise]
    table = brief_change_table(before, after, ruling.checks, row_limit(full))
    return [
        Section(tables=[None if ruling.failures else bounds_table(ruling.proof)]),
        _unchecked_section(ruling.proof, evaluation.gap.kind) if ruling.passed else None,
        _listed(_THRESHOLD_NOISE, ruling.threshold_noise, full),
        Section(paragraphs=[_gap_change(ruling, after)], tables=[table]),
        _listed("Worse, but within noise:", noise, full),
    ]


def chart_sections(evaluation: Evaluation) -> list[Section | None]:
    """What only the full report shows of a ruling. None of it quotes a text."""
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


def _unchecked_section(proof: Proof, kind: GapKind) -> Section:
    """Whom a pass does not speak for, one by one."""
    rate, others = ("false positive rate", "groups") if kind == "fpr" else ("accuracy", "classes")
    groups = listing(proof.unchecked, _MAX_NAMES)
    recalls = listing(proof.unchecked_recall, _MAX_NAMES)
    return Section(
        paragraphs=[
            groups and f"Too few rows to rule out a worse {rate} in these groups: {groups}.",
            recalls and f"Too few rows to rule out a loss of recall in these {others}: {recalls}.",
        ]
    )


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
        return Section(paragraphs=["The two models flag the same rows."])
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
    return Section(tables=[table], quotes=_examples(flips.examples))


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
    return Section(tables=[ReportTable("", header, rows, note)], quotes=_examples(flips.examples))


def _count(rows: int | None) -> str:
    return UNDEFINED if rows is None else f"{rows:,}"


def _share(estimate: Estimate | None) -> str:
    return UNDEFINED if estimate is None else percent(estimate.value)


def _examples(examples: Sequence[Example]) -> list[Quote]:
    """As many newly flagged as no longer flagged. New mistakes, and rows in a group, go first."""

    def rank(example: Example) -> tuple[bool, bool]:
        return example.should_be_flagged == (example.flip == NEWLY), not example.groups

    sides = [sorted((x for x in examples if x.flip == flip), key=rank) for flip in _FLIPS]
    shown = [each for each in chain(*zip_longest(*sides)) if each][:_MAX_ITEMS]
    return [_example(each) for flip in _FLIPS for each in shown if each.flip == flip]


def _example(example: Example) -> Quote:
    label = {True: ["harmful"], False: ["harmless"], None: []}[example.should_be_flagged]
    about = "; ".join([listing(example.groups, 3) or "no group", *label, example.place])
    text = " ".join((example.text or "").split())
    return Quote([("kept", shorten(text, _MAX_CHARACTERS))], [f"{_FLIPS[example.flip]} ({about})"])
