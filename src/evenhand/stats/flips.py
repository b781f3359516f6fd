"""Who a new classifier would newly flag, and who no longer. It needs no labels."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from evenhand.arrays import Bools, Floats
from evenhand.data.predictions import Predictions
from evenhand.stats.audit import measure
from evenhand.stats.counts import OVERALL, ContingencyTable, sums_by_group, with_totals
from evenhand.stats.gaps import Gap
from evenhand.stats.intervals import Estimate, from_draws, ratio
from evenhand.stats.matching import Match

NEWLY, NO_LONGER = "newly_flagged", "no_longer_flagged"


@dataclass(frozen=True)
class FlipCounts:
    """Rows of the traffic: in a weighted sample, each row counts for those that it stands for."""

    rows: int
    newly_flagged: int
    no_longer_flagged: int
    newly_flagged_harmless: int | None
    """New false positives. None if none of those rows has a label."""
    no_longer_flagged_harmful: int | None
    """New misses. None if none of those rows has a label."""


@dataclass(frozen=True)
class FlagRates:
    rows: int
    before: Estimate | None
    after: Estimate | None
    change: Estimate | None


@dataclass(frozen=True)
class Example:
    flip: str
    """NEWLY or NO_LONGER."""
    groups: list[str]
    should_be_flagged: bool | None
    row: int
    """Its number, counted on through all the files."""
    place: str = ""
    text: str | None = None


@dataclass(frozen=True)
class Flips:
    groups: dict[str, FlipCounts]
    in_no_group: FlipCounts
    overall: FlipCounts
    is_weighted: bool
    examples: list[Example] = field(default_factory=list)
    """The first row of each group, label and direction."""

    @classmethod
    def of(cls, before: Predictions, after: Predictions, has_labels: bool) -> Self:
        """From two classifiers' predictions on the same rows, with any that await a label."""
        pairs = [(before, after, has_labels)]
        if before.unlabelled and after.unlabelled:
            pairs.append((before.unlabelled, after.unlabelled, False))
        *groups, in_no_group, overall = _counts(before, after, has_labels)
        examples = [example for pair in pairs for example in _examples(*pair)]
        named = dict(zip(before.groups.names, groups, strict=True))
        return cls(named, in_no_group, overall, before.weights is not None, examples)

    def to_dict(self) -> dict[str, Any]:
        groups = {name: asdict(each) for name, each in self.groups.items()}
        return {
            "flips": {
                name: {key: each[key] for key in (NEWLY, NO_LONGER)}
                for name, each in groups.items()
            },
            "flip_details": {
                "groups": groups,
                "in_no_group": asdict(self.in_no_group),
                "overall": asdict(self.overall),
            },
            "flip_examples": [asdict(example) for example in self.examples],
        }


def flag_rate_changes(old: Predictions, new: Predictions, match: Match | None) -> list[FlagRates]:
    """For each group, then for the rows in no group, and last for all rows."""
    table = ContingencyTable.of(old.binarised(), new.binarised())
    drawn = match.in_each_draw(table.bootstrap(), table.scheme) if match else table.bootstrap()
    changes = drawn[1].rate("flag_rate") - drawn[0].rate("flag_rate")
    audits = [measure(replace(each, scores=None), Gap("fpr")) for each in (old, new)]
    sides = ([*each.groups.values(), each.in_no_group, each.overall] for each in audits)
    rates = []
    for before, after, draws in zip(*sides, changes.T, strict=True):
        first, second = before.flag_rate, after.flag_rate
        moved = first and second and from_draws(second.value - first.value, draws)
        rates.append(FlagRates(before.rows, first, second, moved))
    return rates


def _directions(before: Predictions, after: Predictions) -> tuple[Bools, Bools]:
    return after.flags & ~before.flags, before.flags & ~after.flags


def _counts(before: Predictions, after: Predictions, has_labels: bool) -> list[FlipCounts]:
    """For each group, then for the rows in no group, and last for all rows."""
    rows = replace(before, weights=None).mass
    labelled = _sums(before, after, before.mass)
    # A log has all the traffic, so only the share of mistakes needs an estimate.
    traffic = _sums(before, after, rows) if before.is_partly_labelled else labelled
    if (old := before.unlabelled) and (new := after.unlabelled):
        is_counted = np.full(len(old), before.is_partly_labelled)
        is_counted[before.unknown_rows] = True
        traffic = traffic + _sums(old, new, old.mass * is_counted)
    # Weights that add up to less than the rows are shares, which would round to nothing.
    traffic = traffic * max(rows.sum() / traffic[OVERALL, 0], 1)
    flips = traffic[:, 1:3]
    mistakes = np.where(flips > 0, flips * ratio(labelled[:, 3:], labelled[:, 1:3]), 0)
    return [
        FlipCounts(
            round(total),
            round(newly),
            round(no_longer),
            *(round(each) if has_labels and not np.isnan(each) else None for each in wrong),
        )
        for (total, newly, no_longer, *_), wrong in zip(traffic, mistakes, strict=True)
    ]


def _sums(before: Predictions, after: Predictions, mass: Floats) -> Floats:
    """(Groups + 2) × the fields of FlipCounts."""
    newly, no_longer = _directions(before, after)
    wrong = newly & ~before.is_positive, no_longer & before.is_positive
    kinds = 1, newly, no_longer, *wrong
    return np.column_stack([sums_by_group(before.groups, mass * chosen) for chosen in kinds])


def _examples(before: Predictions, after: Predictions, has_labels: bool) -> list[Example]:
    rows = np.arange(len(before)) if before.rows is None else before.rows
    members, is_positive = with_totals(before.groups.padded_patterns)[:, :-1], before.is_positive
    found = []
    for flip, is_flip in zip((NEWLY, NO_LONGER), _directions(before, after), strict=True):
        for side in (False, True):
            flipped = np.flatnonzero(is_flip & (is_positive == side))
            flipped = flipped[np.argsort(rows[flipped])]
            codes, firsts = np.unique(before.groups.codes[flipped], return_index=True)
            earliest = {firsts[inside].min() for inside in members[codes].T if inside.any()}
            found += [
                Example(
                    flip, before.groups.names_of(at), side if has_labels else None, int(rows[at])
                )
                for at in flipped[sorted(earliest)]
            ]
    return found
