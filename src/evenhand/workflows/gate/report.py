"""A gate's result as Markdown, for a pull request."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from typing import TYPE_CHECKING

from evenhand.errors import counted, listing, shorten
from evenhand.report.formats import UNDEFINED, interval, percent, points, points_cell
from evenhand.report.markdown import blocks, bullets, escaped, next_steps_markdown, table_markdown
from evenhand.report.rates import (
    ALL_ROWS,
    IN_NO_GROUP,
    brief_change_table,
    left_out,
    unanswered_tables,
)
from evenhand.report.table import ReportTable, sentences
from evenhand.stats.flips import NEWLY, NO_LONGER, Example, FlipCounts, Flips
from evenhand.stats.intervals import Estimate

if TYPE_CHECKING:
    from evenhand.workflows.gate.results import (
        Change,
        GateResult,
        PolicyGateResult,
        UnlabelledGateResult,
    )

_MAX_GROUPS = 20
_MAX_ITEMS = 10
_MAX_CHARACTERS = 160
_OUTCOMES = {True: "passed", False: "failed", None: "not judged"}
_FLIPS = {NEWLY: "Newly flagged", NO_LONGER: "No longer flagged"}
_PASSED = (
    "Nothing is worse beyond noise: no group, nor the rows in no group, all rows or the gap. A "
    "pass does not show that the models are equally fair: a smaller change than these rows can "
    "detect would pass too."
)
_THRESHOLD_NOISE = (
    "At that threshold the changes below are beyond noise. They do not fail the gate, since a "
    "threshold that is matched on these few rows could be off by enough to cause them:"
)
_CANNOT_TELL = (
    "Without labels, this cannot tell which model is right, or fairer. A newly flagged text may be "
    "abuse that was missed or a new false positive, and a group's flag rate also depends on how "
    "much abuse it holds."
)


def judged(result: GateResult) -> str:
    heading = f"## Fairness gate: {_outcome(result)}"
    steps = next_steps_markdown(result.next_steps)
    return blocks([heading, *_decision(result), *_notes(result, result.warnings), steps])


def unjudged(result: UnlabelledGateResult) -> str:
    heading, steps = f"## Fairness gate: {_OUTCOMES[None]}", next_steps_markdown(result.next_steps)
    notes = _notes(result, result.warnings)
    return blocks([heading, _CANNOT_TELL, *_flag_rates(result), *notes, steps])


def of_policies(result: PolicyGateResult) -> str:
    policies = result.policies
    failed = [name for name, each in policies.items() if each.passed is False]
    parts = [
        f"## Fairness gate: {_OUTCOMES[result.passed]}"
        + (f" on {escaped(listing(failed))}" if failed else "")
    ]
    if result.passed is None:
        parts.append(_CANNOT_TELL)
    elif len(policies) > 1:
        parts.append(f"The {len(policies)} policies share one gate's chance of a false alarm.")
    in_order = sorted(policies, key=lambda name: name not in failed)
    for name in in_order:
        each = policies[name]
        if each.passed is None:
            parts += [f"### {escaped(name)}", *_flag_rates(each)]
        else:
            parts += [f"### {escaped(name)}: {_outcome(each)}", *_decision(each, passed="")]
    steps = next_steps_markdown(policies[in_order[0]].next_steps)
    return blocks([*parts, *_notes(policies[in_order[0]], result.warnings), steps])


def _outcome(result: GateResult) -> str:
    symptom = result.after.fault and result.after.fault.symptom
    fault = f", {'but' if result.passed else 'and'} the new model {symptom}" if symptom else ""
    if result.passed and result.ruling.threshold_noise:
        fault = fault or ", but the matched threshold is in doubt"
    return _OUTCOMES[result.passed] + fault


def _decision(result: GateResult, passed: str = _PASSED) -> list[str]:
    ruling = result.ruling
    table = brief_change_table(result.before, result.after, ruling.checks, _MAX_GROUPS)
    noise = [each for each in ruling.within_noise if each not in ruling.threshold_noise]
    excused = [_THRESHOLD_NOISE, _listed(ruling.threshold_noise)] if ruling.threshold_noise else []
    return [
        _listed(ruling.failures) or ("" if excused else passed),
        _matched(result),
        *excused,
        _gap(result),
        table_markdown(table).rstrip(),
        *(["Worse, but within noise:", _listed(noise)] if noise else []),
        *(_labelled_flips(result.flips) if result.flips else []),
    ]


def _matched(result: Change) -> str:
    if not result.match:
        return ""
    return (
        f"The new model flags scores above **{result.after_threshold}**, which matches the old "
        f"one's {result.match.replace('-', ' ')} on these rows."
    )


def _gap(result: GateResult) -> str:
    (before, after), rise = result.ruling.gaps, result.ruling.gap_rise
    if rise is None:
        return ""
    return (
        f"On {counted(result.after.overall.rows, 'row')}, the gap went from {points(before)} "
        f"to {points(after)} points (95% interval of the change: "
        f"{interval(rise, signed=True)})."
    )


def _most_flipped(flips: Flips) -> list[str]:
    return sorted(flips.groups, key=lambda name: -_flipped(flips.groups[name]))[:_MAX_GROUPS]


def _flipped(counts: FlipCounts) -> int:
    return counts.newly_flagged + counts.no_longer_flagged


def _titled(flips: Flips, names: list[str]) -> list[tuple[str, FlipCounts]]:
    totals = [(IN_NO_GROUP, flips.in_no_group)] * bool(flips.groups and flips.in_no_group.rows)
    return [*((name, flips.groups[name]) for name in names), *totals, (ALL_ROWS, flips.overall)]


def _labelled_flips(flips: Flips) -> list[str]:
    if not _flipped(flips.overall):
        return ["The two models flag the same rows."]
    changed = sum(_flipped(each) > 0 for each in flips.groups.values())
    names = _most_flipped(flips)[:changed]
    header = ["Group", _FLIPS[NEWLY], "Of those, harmless", _FLIPS[NO_LONGER], "Of those, harmful"]
    keys = (NEWLY, "newly_flagged_harmless", NO_LONGER, "no_longer_flagged_harmful")
    rows = [
        [title, *(f"{getattr(counts, key):,}" for key in keys)]
        for title, counts in _titled(flips, names)
    ]
    table = ReportTable("", header, rows, left_out(len(names), changed, first="most changed"))
    return [table_markdown(table).rstrip(), *_examples(flips.examples)]


def _flag_rates(result: UnlabelledGateResult) -> list[str]:
    assert result.flips is not None
    names = _most_flipped(result.flips)
    titled = _titled(result.flips, names)
    totals = [result.in_no_group, result.overall][len(names) - len(titled) :]
    rows = [
        [
            title,
            f"{rates.rows:,}",
            *map(_share, (rates.before, rates.after)),
            points_cell(rates.change, signed=True),
            f"{counts.newly_flagged:,}",
            f"{counts.no_longer_flagged:,}",
        ]
        for (title, counts), rates in zip(
            titled, [*(result.groups[name] for name in names), *totals], strict=True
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
        left_out(len(names), len(result.groups), first="most changed"),
    )
    table = table_markdown(ReportTable("", header, rows, note)).rstrip()
    return [_matched(result), table, *_examples(result.flips.examples)]


def _share(estimate: Estimate | None) -> str:
    return UNDEFINED if estimate is None else percent(estimate.value)


def _examples(examples: Sequence[Example]) -> list[str]:
    """Both directions in turn, and in each the new mistakes and the groups' rows first."""

    def rank(example: Example) -> tuple[bool, bool]:
        return example.should_be_flagged == (example.flip == NEWLY), not example.groups

    sides = [sorted((x for x in examples if x.flip == flip), key=rank) for flip in _FLIPS]
    shown = [each for each in chain(*zip_longest(*sides)) if each][:_MAX_ITEMS]
    lines = [_example(each) for flip in _FLIPS for each in shown if each.flip == flip]
    return ["Examples, which may be offensive:", bullets(lines)] if lines else []


def _example(example: Example) -> str:
    label = {True: ["harmful"], False: ["harmless"], None: []}[example.should_be_flagged]
    about = "; ".join([listing(example.groups, 3) or "no group", *label, example.place])
    text = " ".join((example.text or "").split())
    return f"{_FLIPS[example.flip]} ({about})" + f': "{shorten(text, _MAX_CHARACTERS)}"' * bool(
        text
    )


def _notes(result: Change, warnings: Sequence[str]) -> list[str]:
    missing = [
        replace(each, title="") for each in unanswered_tables(result.unanswered, _MAX_GROUPS)
    ]
    notes = ["Notes:", _listed([*warnings])] if warnings else []
    return [*(table_markdown(each).rstrip() for each in missing), *notes]


def _listed(items: list[str]) -> str:
    more = len(items) - _MAX_ITEMS
    return bullets(
        [*items[:_MAX_ITEMS], *([f"And {more:,} more: the JSON report has all."] * (more > 0))]
    )
