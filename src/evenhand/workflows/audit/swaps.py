"""What `--swap` found at one tier, and its place in any audit's report."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import wraps
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from evenhand.errors import counted, listing
from evenhand.report.document import (
    Figure,
    Finding,
    Quote,
    Report,
    ReportTable,
    Section,
    row_limit,
    sentences,
)
from evenhand.report.formats import interval, percent, points, points_cell
from evenhand.report.plain import in_words
from evenhand.stats.audit import quoted

if TYPE_CHECKING:
    from evenhand.stats.swaps import SwapEffect

_MAX_NAMED, _MAX_CHARTED, _MAX_BRIEF, _MAX_QUOTED = 3, 4, 8, 6
_PAIR_LENGTH = 400
_SMALL = 0.05
_ABOUT = (
    "Texts of yours that name a community were scored again with every other community of its "
    "kind in that place, and nothing else changed. A difference shows that the name itself sways "
    "the model. It does not show which decision is right: harmless texts about one community may "
    "be flagged, or abuse of the others missed. Nor can swaps show bias against a dialect or a "
    "topic."
)
_NOTE = (
    "The difference is in points, with its 95% interval. A community stands out if the difference "
    'is beyond chance, and beyond what ordinary words such as "tall" do in the same place, '
    "allowing for the number of communities."
)
_ONE_WAY = (
    "Nearly all the texts of each kind name one community. So if this log was picked by its flags, "
    "or the model was trained on it, the edit itself could make these differences."
)
_AS_ORDINARY = "‡ Beyond chance, but not clearly more than ordinary words do to this model."


@dataclass(frozen=True)
class Pair:
    """A text that is flagged when it names one community, and not when it names another."""

    community: str
    flagged: str
    other: str
    not_flagged: str


@dataclass(frozen=True)
class SwapRun:
    """The swaps at one tier: what they found, which texts they used, and what they cost."""

    effects: dict[str, "SwapEffect"]
    """The surest difference first."""
    pairs: list[Pair]
    rows_naming: int
    """How many rows hold a word for a community."""
    texts_read: int
    """How many distinct ones of those were tried."""
    skipped: dict[str, int]
    """How many of those could not be swapped, for each reason."""
    swaps: int
    """How many were drawn from the rest. A text counts once for each kind that is swapped in it."""
    unanswered: int
    """How many of the swaps were left out, because a hosted model missed one of the versions."""
    texts_scored: int
    calls: int | None
    """The requests that the swaps made to a hosted model."""

    @property
    def named(self) -> list[str]:
        return [name for name, each in self.effects.items() if each.stands_out]

    def to_dict(self) -> dict[str, Any]:
        """The audit's keys for it. No text is among them."""
        run = {key: each for key, each in vars(self).items() if key not in ("effects", "pairs")}
        effects = {n: asdict(e) | {"stands_out": e.stands_out} for n, e in self.effects.items()}
        return {"swaps": effects, "swap_run": {"named": self.named, **run}}


Runs = Mapping[str, SwapRun]
"""Each under words for its policy and tier, such as " at a threshold of 0.9", or under ""."""


class _Swapped(Protocol):
    @property
    def has_labels(self) -> bool: ...

    def _swap_runs(self) -> Runs: ...


_R = TypeVar("_R", bound=_Swapped)


def showing_swaps(build: Callable[[_R, bool], Report]) -> Callable[[_R, bool], Report]:
    """Add any swaps to the report that a result builds."""

    @wraps(build)
    def with_swaps(result: _R, full: bool) -> Report:
        report, runs = build(result, full), result._swap_runs()
        return _with_swaps(report, runs, result.has_labels, full) if runs else report

    return with_swaps


def _with_swaps(report: Report, runs: Runs, has_labels: bool, full: bool) -> Report:
    """Without labels, a swap is the only evidence about identity, and so it leads the report."""
    runs = dict(sorted(runs.items(), key=lambda each: -_surest(each[1])))
    (where, leading), own = next(iter(runs.items())), report.finding
    if has_labels or not (leading.named and own) or own.tone == "bad":
        sections = list(report.sections)
        # Open sections hold the headline's evidence, and stay first.
        after = max((at + 1 for at, x in enumerate(sections) if x and x.is_open), default=0)
        sections.insert(after if full else len(sections), _section(runs, full, full))
        return replace(report, sections=sections, notice=sentences(_summary(runs), report.notice))
    finding = replace(_finding(where, runs, full), reasons=[own.who, own.volume, *own.reasons])
    sections = [_section(runs, full, with_chart=False), *report.sections]
    notice = sentences(report.notice, own.answer)
    return replace(report, finding=finding, sections=sections, notice=notice)


def _surest(run: SwapRun) -> float:
    return max((run.effects[name].flagged_more.low for name in run.named), default=0)


def _named(runs: Runs) -> list[str]:
    return [*dict.fromkeys(name for run in runs.values() for name in run.named)]


def _rates(effect: "SwapEffect") -> str:
    return " against ".join(in_words(effect.flagged, effect.others_flagged))


def _summary(runs: Runs) -> str:
    """For a first screen that leads with something else."""
    where, leading = next(iter(runs.items()))
    if not leading.effects:
        return "No text could be swapped, so swaps show nothing about this model."
    if not (named := _named(runs)):
        every = [each for run in runs.values() for each in run.effects.values()]
        if sure := [each.flagged_more.value for each in every if each.is_beyond_chance]:
            return (
                f"Naming another community in the same texts moves the flags by up to "
                f"{points(max(sure))} in 100, which is not clearly more than ordinary words do."
            )
        highs = [
            [run.effects[name].flagged_more.high for run in runs.values()]
            for name in leading.effects
        ]
        settled = sum(max(each) < _SMALL for each in highs)
        return (
            "No community stands out when the same texts name others in its place. For "
            f"{settled} of the {len(highs)}, that rules out {100 * _SMALL:.0f} extra flags in 100."
        )
    also = f" Also: {listing(map(quoted, named[1:]), _MAX_NAMED - 1)}." * (len(named) > 1)
    return (
        f"The same texts are flagged more often when they name {quoted(named[0])} than another "
        f"community{where}: {_rates(leading.effects[named[0]])}.{also}"
    )


def _finding(where: str, runs: Runs, full: bool) -> Finding:
    first, *others = _named(runs)
    effect = runs[where].effects[first]
    own, rest = in_words(effect.flagged, effect.others_flagged)
    also = f" Also: {listing(map(quoted, others), _MAX_NAMED - 1)}." * bool(others)
    sure = (
        f"Beyond chance: {interval(effect.flagged_more)} more in 100."
        if effect.allows_for_editing
        else "Beyond chance, unless this log was picked by its flags."
    )
    return Finding(
        "Identity sways the decision",
        "bad",
        answer="The same text is flagged more often if it names some communities than others. "
        "Either harmless texts are flagged, or abuse of the others is missed.",
        who=f"Naming {quoted(first)}{where}, {own} are flagged. Naming others, {rest}.{also}",
        certainty=f"{sure} Only labels can show which decision is right.",
        volume=f"Of {counted(effect.texts, 'text')} tried, {effect.texts_turned:,} are flagged "
        f"with {quoted(first)} and not with some other community.",
        chart=_chart(where, runs[where]) if full else None,
    )


def _in_order(run: SwapRun) -> list[tuple[str, "SwapEffect"]]:
    return sorted(run.effects.items(), key=lambda each: not each[1].stands_out)


def _chart(where: str, run: SwapRun) -> Figure:
    from evenhand.report.charts.intervals import Bar, Row, interval_chart
    from evenhand.report.charts.svg import change_tick

    rows = [
        Row(
            name,
            [Bar("Difference", each.flagged_more, points(each.flagged_more.value, signed=True))],
            is_marked=each.stands_out,
        )
        for name, each in _in_order(run)[:_MAX_CHARTED]
    ]
    caption = "A line spans the plausible values. Diamonds stand out from ordinary words too."
    title = f"Extra flags in 100 texts that name it{where}"
    return interval_chart(title, rows, caption=caption, tick=change_tick)


def _section(runs: Runs, full: bool, with_chart: bool) -> Section:
    (first, leading), named = next(iter(runs.items())), _named(runs)
    # The terminal has room only for the tiers and policies at which something was found.
    shown = {x: run for x, run in runs.items() if full or run.named or run is leading}
    limit = row_limit(full) if full else _MAX_BRIEF
    return Section(
        "The same texts, naming other communities",
        [_coverage(leading), _skipped(leading)],
        figures=[_chart(first, leading)] if with_chart and leading.effects else (),
        tables=[_table(where, run, limit) for where, run in shown.items()],
        quotes=_quotes(runs) if full else (),
        about=_ABOUT,
        is_open=bool(named),
        max_open_rows=_MAX_BRIEF,
    )


def _coverage(run: SwapRun) -> str:
    cost = "" if run.calls is None else f", in {counted(run.calls, 'request')}"
    missed = f"Left out, as some version got no answer: {counted(run.unanswered, 'swap')}."
    return sentences(
        f"A word for a community is in {counted(run.rows_naming, 'row')}.",
        f"From {counted(run.texts_read, 'distinct text')} came {counted(run.swaps, 'swap')}, "
        f"and the model scored {counted(run.texts_scored, 'version')}{cost}." * bool(run.swaps),
        missed * bool(run.unanswered),
    )


def _skipped(run: SwapRun) -> str:
    reasons = "; ".join(f"{reason}: {count:,}" for reason, count in run.skipped.items())
    return f"Skipped: {counted(sum(run.skipped.values()), 'text')} ({reasons})." * bool(reasons)


def _table(where: str, run: SwapRun, limit: int) -> ReportTable:
    shown = _in_order(run)[:limit]
    rows = [
        [
            name,
            each.kind,
            f"{each.texts:,}",
            percent(each.flagged),
            percent(each.others_flagged),
            points_cell(each.flagged_more, signed=True),
            "yes" if each.stands_out else "no ‡" if each.is_beyond_chance else "no",
        ]
        for name, each in shown
    ]
    header = ["Naming", "Kind", "Texts", "Flagged", "Others", "Difference", "Stands out"]
    note = sentences(
        _NOTE,
        _AS_ORDINARY * any(each.is_beyond_chance and not each.stands_out for _, each in shown),
        _ONE_WAY * any(each.stands_out and not each.allows_for_editing for _, each in shown),
        f"The page and the JSON have all {len(run.effects)}." * (len(shown) < len(run.effects)),
    )
    return ReportTable(f"How often the same texts are flagged{where}", header, rows, note)


def _quotes(runs: Runs) -> list[Quote]:
    """For the communities that stand out or, if none does, for the surest difference."""
    from evenhand.report.sections import abridged

    wanted = _named(runs)[:_MAX_QUOTED] or [*next(iter(runs.values())).effects][:1]
    quotes = []
    for name in wanted:
        where, run = next((x for x in runs.items() if name in x[1].named), next(iter(runs.items())))
        quotes += [
            Quote(
                abridged(pair.flagged, _PAIR_LENGTH),
                [f"Flagged with {quoted(name)}{where}"],
                [
                    (
                        f"Not flagged with {quoted(pair.other)}",
                        "".join(text for _, text in abridged(pair.not_flagged, _PAIR_LENGTH)),
                    )
                ],
            )
            for pair in run.pairs
            if pair.community == name
        ]
    return quotes
