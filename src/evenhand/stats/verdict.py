"""Whether a new model is better than the baseline, from their predictions on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from evenhand.errors import counted, listing
from evenhand.stats.change import PairedChange
from evenhand.stats.harm import Check, paper_faults, paper_means
from evenhand.stats.intervals import ALPHA, Estimate, about, as_json, growth_to_settle, z_value
from evenhand.stats.proof import Proof

Outcome = Literal["improved", "harmful", "unchanged", "inconclusive"]

VERSION = 3
"""The version of the limits and their tests. Raising it makes `compare` rerun stored trials."""

AIMS = {"fpr": "worst FPR", "tpr": "gap"}
"""What a method should lower, for each kind of gap."""

_NOTHING = 1e-9
_MOST_GROWTH = 100
_MOST_DOUBTS = 3


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    viable: bool | None
    """The obfuscation paper's rule, on point estimates."""
    beats_threshold: bool | None
    gap_fall: Estimate | None
    """The baseline's gap less the new model's."""
    gain: Estimate | None
    """The fall in the worst group's FPR or, under a TPR gap, in that gap."""
    lead_over_threshold: Estimate | None
    """The same, from the threshold control to the new model."""
    checks: list[Check]
    more_rows: int | None
    """About how many more test rows would settle an inconclusive outcome."""
    reasons: list[str]
    proof: Proof | None
    """What harm the rows rule out. None if there is no new model."""
    open_tiers: Sequence[str] = ()
    """The higher thresholds at which the rows do not rule out harm."""
    objection: str = ""
    """Why no number of such rows can rule out harm, if that is so."""

    @property
    def harm_ruled_out(self) -> bool | None:
        """Whether the gate would pass the new model on these rows. None if there is none."""
        if self.proof is None:
            return None
        is_in_doubt = self.proof.not_ruled_out or self.open_tiers or self.objection
        return self.outcome != "harmful" and not is_in_doubt

    @property
    def broken(self) -> list[Check]:
        return [check for check in self.checks if check.is_broken]

    def to_dict(self) -> dict[str, Any]:
        return {
            "outcome": self.outcome,
            "viable": self.viable,
            "beats_threshold": self.beats_threshold,
            "reasons": self.reasons,
            "gap_fall": as_json(self.gap_fall),
            "gain": as_json(self.gain),
            "lead_over_threshold": as_json(self.lead_over_threshold),
            "more_rows": self.more_rows,
            "harm_ruled_out": self.harm_ruled_out,
            "bounds": [bound.to_dict() for bound in self.proof.bounds] if self.proof else [],
            "unchecked": self.proof.unchecked if self.proof else [],
            "checks": [check.to_dict() for check in self.checks],
        }


def outcome_of(is_kept: bool, is_harmed: bool, has_gained: bool, is_in_doubt: bool) -> Outcome:
    """The one rule for an outcome, of a single run or of the mean of several.

    `is_harmed` means that a limit is broken beyond noise, and `is_in_doubt` that one is broken at
    all. `has_gained` means that the worst FPR, or the TPR gap, fell beyond noise.
    """
    if is_kept:
        return "unchanged"
    if is_harmed:
        return "harmful"
    return "improved" if has_gained and not is_in_doubt else "inconclusive"


def judge(
    change: PairedChange,
    proof: Proof | None,
    lead: Estimate | None,
    kept: str,
    open_tiers: Sequence[str] = (),
    objection: str = "",
) -> Verdict:
    """`lead` is the gain of the new model over the threshold control.

    `kept` says why the method returned the baseline itself, if it did.
    """
    pair, checks, broken, fall = change.table, change.checks, change.broken, change.gain
    aim = AIMS[change.gap.kind]
    means = [
        paper_means(counts.rate("fpr"), counts.rate("f1"), change.gap, pair.names)
        for counts in change.observed
    ]
    faults = paper_faults(*means)
    outcome = outcome_of(
        is_kept=bool(kept),
        is_harmed=any(check.beyond_noise for check in checks),
        has_gained=fall is not None and fall.low > 0,
        is_in_doubt=bool(broken),
    )
    reasons = [kept] if kept else [_gain_reason(aim, fall), *_harm_reasons(broken)]
    if proof and outcome != "harmful":
        reasons.append(_proof_reason(proof, open_tiers, objection))
    if lead is not None and not kept:
        reasons.append(_control_reason(aim, lead))
    more_rows = None
    if outcome == "inconclusive" and fall is not None and (broken or fall.high >= 0):
        more_rows = rows_to_settle(round(pair.counts.sum()), fall, broken)
        reasons.append(
            f"About {more_rows:,} more test rows would settle it, if the changes are as measured."
            if more_rows
            else "The measured changes are too small to say how many more rows would settle it."
        )
    return Verdict(
        outcome=outcome,
        viable=None if faults is None else not faults,
        beats_threshold=None if lead is None else lead.low > 0,
        gap_fall=change.gap_fall,
        gain=fall,
        lead_over_threshold=lead,
        checks=checks,
        more_rows=more_rows,
        reasons=reasons,
        proof=proof,
        open_tiers=open_tiers,
        objection=objection,
    )


def rows_to_settle(rows: int, change: Estimate | None, broken: list[Check]) -> int | None:
    """About how many more rows would settle the nearest open question: a limit, or the gain.

    None if the measured changes are too small for any likely number of rows to show.
    """
    questions = [(check.excess, check.standard_error, check.critical_z) for check in broken]
    if change and change.low <= 0 <= change.high:
        z = z_value(ALPHA / 2)
        questions.append((change.value, (change.high - change.low) / (2 * z), z))
    growth = [growth_to_settle(*each) for each in questions if abs(each[0]) > _NOTHING]
    if not growth or min(growth) > _MOST_GROWTH:
        return None
    return about(max(rows * (min(growth) - 1), rows / 10))


def _points(estimate: Estimate, sign: int = 1) -> str:
    low, high = sorted((sign * 100 * estimate.low, sign * 100 * estimate.high))
    return f"{sign * 100 * estimate.value:z.1f} points (95% interval {low:z.1f} to {high:z.1f})"


def _gain_reason(aim: str, fall: Estimate | None) -> str:
    if fall is None:
        return "The test rows have fewer than two groups to compare, so there is no gap to judge."
    if abs(fall.value) < _NOTHING:
        return f"The {aim} did not change."
    change = f"fell by {_points(fall)}" if fall.value >= 0 else f"grew by {_points(fall, -1)}"
    is_clear = fall.low > 0 or fall.high < 0
    return f"The {aim} {change}, which {'is beyond' if is_clear else 'could be'} noise."


def _harm_reasons(broken: list[Check]) -> list[str]:
    return [
        f"The {check.name} "
        f"went from {check.before:.1%} to {check.after:.1%}, past its limit of {check.limit:.1%}, "
        f"which {'is beyond' if check.beyond_noise else 'could be'} noise."
        for check in sorted(broken, key=lambda check: not check.beyond_noise)
    ]


def _proof_reason(proof: Proof, open_tiers: Sequence[str], objection: str) -> str:
    if objection:
        return f"Harm is not ruled out: {objection}."
    if open_tiers and not proof.not_ruled_out:
        return f"Harm is ruled out at this threshold, but not at {listing(open_tiers)}."
    if not (doubts := [bound.doubt for bound in proof.not_ruled_out]):
        small = f" These groups are too small to check alone: {listing(proof.unchecked, 6)}."
        return "These rows rule out harm, so the gate would pass." + small * bool(proof.unchecked)
    more = len(doubts) - _MOST_DOUBTS
    rest = [f"The same goes for {counted(more, 'other rate')}."] if more > 0 else []
    return " ".join(["Harm is not ruled out.", *doubts[:_MOST_DOUBTS], *rest])


def _control_reason(aim: str, lead: Estimate) -> str:
    if lead.value == 0:
        return f"Simply moving the baseline's threshold gives the same {aim}."
    if lead.low > 0:
        finding = "It beats"
    else:
        finding = "It does worse than" if lead.high < 0 else "It is not shown to beat"
    size = f"smaller by {_points(lead)}" if lead.value >= 0 else f"larger by {_points(lead, -1)}"
    if abs(lead.value) < _NOTHING:
        size = "the same"
    return f"{finding} simply moving the baseline's threshold: its {aim} is {size}."
