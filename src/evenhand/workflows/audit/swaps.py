"""The place of `--swap` in any audit's report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from evenhand.data.groups.swapping import Skip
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
from evenhand.scan.swaps import SwapRun
from evenhand.stats.audit import quoted
from evenhand.stats.swaps import SwapEffect
from evenhand.workflows.audit.concerns import Part

_MAX_NAMED, _MAX_CHARTED, _MAX_BRIEF, _MAX_QUOTED = 5, 4, 8, 6
_PAIR_LENGTH = 400
_ABOUT = (
    "Texts of yours that name a community were scored again with every other community of its "
    "kind in that place, and nothing else changed. A difference shows that the name itself sways "
    "the model. It does not show which decision is right: harmless texts about one community may "
    "be flagged, or abuse of the others missed. Nor can swaps show bias against a dialect or a "
    "topic."
)
_NOTE = (
    "The difference is in points, with its 95% interval. A community stands out if the difference "
    "is beyond chance, allowing for the number of communities, and is not down to the length of "
    "its name."
)
_ONE_WAY = (
    "Nearly all the texts of each kind name one community. So if this log was picked by its flags, "
    "or the model was trained on it, the edit itself could make these differences."
)
_BY_LENGTH = (
    "‡ Beyond chance, but not without the texts in which a longer word also turns the decision."
)
_SWAYED = "Swaps do show that a community's name sways the model."

Runs = Mapping[str, SwapRun]
"""Each under words for its policy and tier, such as " at a threshold of 0.9", or under ""."""


def with_swaps(report: Report, parts: Sequence[Part], full: bool) -> Report:
    """Without labels, a swap is the only evidence about identity, and so it leads the report."""
    found = ((each.where and f" {each.where}", each.swap_run) for each in parts)
    runs = dict(sorted(((at, run) for at, run in found if run), key=lambda x: -_surest(x[1])))
    (where, leading), own = next(iter(runs.items())), report.finding
    assert own
    is_news = bool(leading.named) and own.tone != "bad"
    if is_news and not parts[0].audit.has_labels:
        reasons = [own.who * bool(parts[0].audit.groups), own.volume, *own.reasons]
        finding = replace(_finding(where, runs, full), reasons=[*filter(None, reasons)])
        sections = [_section(runs, full, with_chart=False), *report.sections]
        notice = sentences(report.notice, f"Without swaps: {own.answer[0].lower()}{own.answer[1:]}")
        return replace(report, finding=finding, sections=sections, notice=notice)
    sections = list(report.sections)
    # Open sections hold the headline's evidence, and stay first.
    after = max((at + 1 for at, x in enumerate(sections) if x and x.is_open), default=0)
    sections.insert(after if full else len(sections), _section(runs, full, full))
    # A headline of labels names only the groups that the labels show, so the notice has the names.
    finding = replace(own, answer=sentences(own.answer, _SWAYED * is_news))
    notice = sentences(_summary(runs), report.notice)
    return replace(report, finding=finding, sections=sections, notice=notice)


def _surest(run: SwapRun) -> float:
    return max((run.effects[name].flagged_more.low for name in run.named), default=0)


def _named(runs: Runs) -> list[str]:
    return [*dict.fromkeys(name for run in runs.values() for name in run.named)]


def _rates(effect: SwapEffect) -> list[str]:
    """No finer than this, since the allowance for editing gives them digits that mean nothing."""
    return [f"{100 * each:.0f} in 100" for each in (effect.flagged, effect.others_flagged)]


def _summary(runs: Runs) -> str:
    """For a first screen that leads with something else."""
    where, leading = next(iter(runs.items()))
    is_foreign = 2 * leading.skipped.get(Skip.LANGUAGE, 0) > leading.texts_read
    english = "Swaps are for English, and most of these texts are not in it." * is_foreign
    return sentences(_named_in_a_sentence(where, runs) or _not_ruled_out(runs), english)


def _not_ruled_out(runs: Runs) -> str:
    every = [each for run in runs.values() for each in run.effects.values()]
    if not every:
        return "No text could be swapped, so swaps show nothing about this model."
    if sure := [each.flagged_more.value for each in every if each.is_beyond_chance]:
        return (
            f"The same texts get up to {points(max(sure))} more flags in 100 if they name another "
            "community. The length of its name may be the cause."
        )
    seen, most = (max(getattr(e.flagged_more, end) for e in every) for end in ("value", "high"))
    return (
        f"Swaps single out no community. The largest difference is {points(seen)} flags in 100, "
        f"and one of {points(most)} cannot be ruled out."
    )


def _named_in_a_sentence(where: str, runs: Runs) -> str:
    if not (named := _named(runs)):
        return ""
    also = f" Also: {listing(map(quoted, named[1:]), _MAX_NAMED - 1)}." * (len(named) > 1)
    return (
        f"The same texts are flagged more often when they name {quoted(named[0])} than another "
        f"community{where}: {' against '.join(_rates(runs[where].effects[named[0]]))}.{also}"
    )


def _finding(where: str, runs: Runs, full: bool) -> Finding:
    first, *others = _named(runs)
    effect = runs[where].effects[first]
    own, rest = _rates(effect)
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
        who=f"With {quoted(first)} in them{where}, {own} texts are flagged. With others, "
        f"{rest}.{also}",
        certainty=f"{sure} Only labels can show which decision is right.",
        volume=f"Of {counted(effect.texts, 'text')} tried, {effect.texts_turned:,} are flagged "
        f"with {quoted(first)} and not with some other community.",
        chart=_chart(where, runs[where]) if full else None,
    )


def _in_order(run: SwapRun) -> list[tuple[str, SwapEffect]]:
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
    caption = "A line spans the plausible values. A diamond marks a community that stands out."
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


def _verdict(effect: SwapEffect) -> str:
    if effect.stands_out:
        return "yes"
    return "not clearly" + " ‡" * effect.is_beyond_chance if effect.flagged_more.low > 0 else "no"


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
            _verdict(each),
        ]
        for name, each in shown
    ]
    header = ["Naming", "Kind", "Texts", "Flagged", "Others", "Difference", "Stands out"]
    note = sentences(
        _NOTE,
        _BY_LENGTH * any(each.is_beyond_chance and not each.stands_out for _, each in shown),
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
