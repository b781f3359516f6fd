"""How far annotators agree, and whether an audit's finding rests on the rows that they dispute."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.predictions import Predictions
from evenhand.stats.audit import Audit, measure
from evenhand.stats.gaps import Gap
from evenhand.stats.intervals import Estimate, as_json
from evenhand.stats.rates import GroupRates


@dataclass(frozen=True)
class Agreement:
    """On whether to flag a row, among the rows with two or more votes."""

    rows: int
    unanimous: float | None
    """The share of rows on which every vote is the same."""
    alpha: float | None
    """Krippendorff's: 1 is full agreement, and 0 is chance. None if no vote differs from any."""


@dataclass(frozen=True)
class VoteCheck:
    overall: Agreement
    groups: dict[str, Agreement]
    audits: dict[str, Audit | None]
    """The audit again: on "unanimous" rows, and flagging a row on "any" vote or only on "all"."""
    holds: dict[str, bool]
    """Whether each of those finds a gap, and in the same direction, just where the audit does."""
    too_few_rows: dict[str, bool]
    """Whether one fails only to confirm a gap: its interval still holds the audit's figure."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "agreement": {
                "overall": asdict(self.overall),
                "groups": {name: asdict(each) for name, each in self.groups.items()},
            },
            **{
                rule: audit
                and _summary(audit)
                | {"holds": self.holds[rule], "too_few_rows": self.too_few_rows[rule]}
                for rule, audit in self.audits.items()
            },
        }


def check_votes(predictions: Predictions, audit: Audit) -> VoteCheck | None:
    """None without votes. The audits keep `audit`'s minority, so that their gaps compare."""
    sample = replace(predictions.by_cluster or predictions, scores=None).binarised()
    if sample.votes is None or not sample.scheme.positive:
        return None
    to_flag, cast = sample.votes.T
    gap = Gap(audit.gap_kind, audit.minority, audit.minority_is_picked)

    def audited(flags: Bools, among: Bools) -> Audit | None:
        if not sample.mass[among].any():
            return None
        relabelled = replace(sample, labels=sample.scheme.stand_ins(flags))
        return measure(relabelled.among(among), gap, not audit.minority_is_picked)

    audits = {
        "unanimous": audited(to_flag > 0, (cast > 1) & (to_flag % np.maximum(cast, 1) == 0)),
        "any": audited(to_flag > 0, cast > 0),
        "all": audited(to_flag == cast, cast > 0),
    }
    holds, may_hold = (
        {rule: each is not None and _agree(audit, each, lenient) for rule, each in audits.items()}
        for lenient in (False, True)
    )
    return VoteCheck(
        _agreement(sample, cast > 1),
        {
            name: _agreement(sample, (cast > 1) & sample.groups.in_any([name]))
            for name in audit.groups
        },
        audits,
        holds,
        {rule: each is None or may_hold[rule] > holds[rule] for rule, each in audits.items()},
    )


def _agreement(sample: Predictions, among: Bools) -> Agreement:
    assert sample.votes is not None
    rows = int(sample.sizes[among].sum())
    return agreement_of(sample.votes[among], sample.mass[among], rows)


def agreement_of(votes: Ints, mass: Floats, rows: int) -> Agreement:
    """`votes` has each entry's votes to flag and all its votes. The entries stand for `rows`."""
    to_flag, cast = votes.T
    if not mass.any():
        return Agreement(rows, None, None)
    weights: Floats = mass * rows / mass.sum()
    against = cast - to_flag
    observed = weights @ (to_flag * against / (cast - 1))
    expected = (weights @ to_flag) * (weights @ against) / (weights @ cast - 1)
    unanimous = float(np.average(to_flag * against == 0, weights=weights))
    return Agreement(rows, unanimous, float(1 - observed / expected) if expected else None)


def _agree(audit: Audit, other: Audit, is_lenient: bool) -> bool:
    """If lenient, a gap that is no longer found may be there, unless it is clearly smaller."""
    for rate, gap in ((audit.main_rate, "gap"), ("recall", "recall_gap")):
        found = f"{gap}_found"
        if getattr(audit, found) != getattr(other, found):
            size, left = (_size(each, rate, audit.worse_at(rate)) for each in (audit, other))
            if (
                is_lenient
                and getattr(audit, found)
                and not (size and left and left.high < size.value)
            ):
                continue
            return False
        # The same groups need not all be named again, but the clearest must still be worse off.
        for name in audit.worse_at(rate)[:1]:
            again = other.contrasts[rate].groups.get(name)
            if again is None or again.excess.value <= 0:
                return False
    return True


def _size(audit: Audit, rate: str, found: list[str]) -> Estimate | None:
    """The excess of the clearest of the groups that were `found`, or else the gap."""
    if not found:
        return audit.gap
    contrast = audit.contrasts[rate].groups.get(found[0])
    return contrast.excess if contrast else None


def _summary(audit: Audit) -> dict[str, Any]:
    return {
        "gap": as_json(audit.gap),
        "gap_found": audit.gap_found,
        "recall_gap": as_json(audit.recall_gap),
        "recall_gap_found": audit.recall_gap_found,
        "overall": _rates(audit.overall),
        "groups": {name: _rates(each) for name, each in audit.groups.items()},
    }


def _rates(group: GroupRates) -> dict[str, Any]:
    return {"fpr": as_json(group.fpr), "recall": as_json(group.recall)}
