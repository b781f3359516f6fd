"""The Evaluation: an old and a new classifier on the same rows, and what follows from them.

`gate`, `repair`, `debias` and `compare` all judge with it. The verdict (is the new classifier
better?) and the gate's ruling (is it worse, or is harm ruled out?) come from the same checks of the
same limits, and from the same proof.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from evenhand.data.predictions import Predictions
from evenhand.errors import merged
from evenhand.stats.audit import Audit, faults_of, measure
from evenhand.stats.change import PairedChange
from evenhand.stats.gaps import Gap
from evenhand.stats.gate import (
    AbsoluteLimits,
    GateDecision,
    decide,
    past_absolute_limits,
    past_max_fpr_within_noise,
)
from evenhand.stats.harm import Check, Limits
from evenhand.stats.intervals import Estimate, as_json
from evenhand.stats.matching import Match, MatchedRate
from evenhand.stats.paired import PairedRows
from evenhand.stats.proof import TOLERANCE, Proof, ProofRule
from evenhand.stats.sample_design import looks_like_queue, queue_warnings
from evenhand.stats.verdict import Verdict, judge


@dataclass(frozen=True)
class Control:
    """A simpler way to change the old classifier, which the new one has to beat."""

    audit: Audit
    from_old: PairedChange
    to_new: PairedChange

    @property
    def broken(self) -> list[Check]:
        """The limits on harm that the control breaks."""
        return self.from_old.broken

    @property
    def lead(self) -> Estimate | None:
        """The control's worst FPR, or TPR gap, less the new classifier's."""
        return self.to_new.gain


@dataclass(frozen=True)
class Evaluation:
    """Each part is computed when it is first asked for."""

    old: Predictions
    new: Predictions
    gap: Gap
    limits: Limits
    _: KW_ONLY
    kept: str = ""
    """Why the old classifier is the one that ships, if it is. It then stands in for `new`."""
    at_new_recall: Predictions | None = None
    """The threshold control: the old classifier, with its threshold moved to the new recall."""
    control_threshold: float | None = None
    group_blind: Predictions | None = None
    """The retrained control: the same fit, with one cut and no regard to the groups' limits."""
    paired: tuple[Predictions, Predictions] | None = None
    """Needed if `old` and `new` were each counted alone, so that their rows do not line up."""
    picks_minority: bool = False
    """Whether each classifier's audit picks its own over-flagged groups."""
    matched: MatchedRate | None = None
    """The rate that the new classifier's threshold was matched on, using these same rows."""
    absolute_limits: AbsoluteLimits = field(default_factory=AbsoluteLimits)
    tolerance: float = TOLERANCE
    """The rise in the FPR of all rows that must be ruled out before no harm is claimed."""
    is_held_out: bool = True
    """False if the new classifier learned from most of the rows."""
    is_lowest_tier: bool = True
    """A higher tier is meant to flag little, so it can show no fault of a classifier."""
    comparisons: int = 1
    """How many evaluations are judged together, and so share the chance of a false alarm."""
    open_tiers: Sequence[str] = ()
    """The higher thresholds at which the same rows do not rule out harm."""
    has_only_flagged_rows: bool = False
    """Only rows that the old classifier flags were labelled, so each rate is a share of those."""
    has_known_changes: bool = False
    """The rows' strata part a whole log by these two classifiers' decisions."""

    @property
    def predictions(self) -> tuple[Predictions, Predictions]:
        """Those of "before" and of "after"."""
        return self.old, self.old if self.kept else self.new

    @cached_property
    def before(self) -> Audit:
        return self._audit(self.old)

    @cached_property
    def after(self) -> Audit:
        return self.before if self.kept else self._audit(self.new)

    @cached_property
    def change(self) -> PairedChange:
        return self._change(*(self.paired or self.predictions))

    @cached_property
    def threshold(self) -> Control | None:
        return self._control(self.at_new_recall and (self.old if self.kept else self.at_new_recall))

    @cached_property
    def retrained(self) -> Control | None:
        return self._control(self.group_blind)

    @cached_property
    def proof(self) -> Proof:
        """What harm the rows rule out."""
        noise = self._match.noise(self.change.drawn) if self._match else None
        return ProofRule(self._rows, self.gap, self.limits, self.tolerance, noise).proof()

    @property
    def is_queue(self) -> bool:
        """Whether the rows seem to have been picked because the old classifier flags them."""
        return looks_like_queue(self.before.overall, self.before.design)

    @cached_property
    def objection(self) -> str:
        """Why no number of such rows can vouch for the new classifier, as a clause, or nothing."""
        # A repair that can only take flags away changes no row outside the queue.
        if self.has_only_flagged_rows or not self.is_lowest_tier:
            return ""
        if self.is_queue:
            return (
                "the old model flags most of these rows, as in a review queue, so they cannot show "
                "what the new one does to the rest of the traffic"
            )
        return f"the new model {fault.symptom}" if (fault := self.after.fault) else ""

    @cached_property
    def verdict(self) -> Verdict:
        """Whether the new classifier is better."""
        lead = self.threshold.lead if self.threshold else None
        proof = None if self.kept else self.proof
        return judge(self.change, proof, lead, self.kept, self.open_tiers, self.objection)

    @cached_property
    def ruling(self) -> GateDecision:
        """Whether the new classifier fails the gate, passes it, or neither."""
        ruling = decide(self.change, self._rows, self.proof, self._match)
        ruling = replace(ruling, is_held_out=self.is_held_out, objection=self.objection)
        if self.absolute_limits == AbsoluteLimits():
            return ruling
        past = past_absolute_limits(self.new, self.gap, self.after, self.absolute_limits)
        in_doubt = past_max_fpr_within_noise(self.after, self.absolute_limits.max_fpr)
        return replace(
            ruling, failures=ruling.failures + past, within_noise=in_doubt + ruling.within_noise
        )

    @property
    def controls(self) -> dict[str, Audit | None]:
        """The controls' rates, by their names in the JSON."""
        retrained = {"retrained": self.retrained.audit} if self.retrained else {}
        return {"threshold": self.threshold.audit if self.threshold else None, **retrained}

    @property
    def faults(self) -> list[str]:
        """A sentence for each of the two classifiers that does not work at all."""
        if self.has_only_flagged_rows:
            return []
        new = {} if self.kept else {"The new model": self.after}
        return faults_of({"The baseline": self.before, **new})

    def warned(self, first: Sequence[str], *others: Sequence[str]) -> tuple[str, ...]:
        """A report's warnings: `first`, any faults, the `others`, and those on the judged rows."""
        # An audit's advice on a fault names options that only `audit` has, so it is left out.
        advice = self.after.fault and self.after.fault.warning
        own = [each for each in self.after.warnings if each != advice]
        own += [] if self.before.fault else queue_warnings(self.before.overall, self.before.design)
        return tuple(dict.fromkeys(filter(None, chain(first, self.faults, *others, own))))

    def to_dict(self) -> dict[str, Any]:
        verdict = self.verdict.to_dict()
        if retrained := self.retrained:
            verdict["lead_over_retrained"] = as_json(retrained.lead)
            verdict["retrained_breaks"] = [check.to_dict() for check in retrained.broken]
        return {
            "before": self.before.to_dict(),
            "after": self.after.to_dict(),
            "worst_fpr": self._worst_fpr_as_json(),
            "controls": {name: each and each.to_dict() for name, each in self.controls.items()},
            "control_threshold": self.control_threshold,
            "verdict": verdict,
            "limits": asdict(self.limits),
        }

    @cached_property
    def _rows(self) -> PairedRows:
        pair = self.paired or self.predictions
        rows = PairedRows.of(*(pair if self.gap.kind == "tpr" else (e.binarised() for e in pair)))
        return rows.with_known_changes() if self.has_known_changes else rows

    @property
    def _match(self) -> Match | None:
        return Match(self.matched, self.new) if self.matched else None

    def _worst_fpr_as_json(self) -> dict[str, Any]:
        before, after = self.change.worst_fprs
        if before and not self.has_only_flagged_rows:
            return {"before": as_json(before), "after": as_json(after), "reason": None}
        reason = (
            "Only flagged rows are labelled."
            if before
            else "Fewer than two groups have a harmless row."
        )
        return {"before": None, "after": None, "reason": reason}

    def _audit(self, predictions: Predictions) -> Audit:
        return measure(predictions, self.gap, minority_is_fixed=not self.picks_minority)

    def _change(self, first: Predictions, second: Predictions) -> PairedChange:
        return PairedChange(self.gap.table(first, second), self.gap, self.limits, self.comparisons)

    def _control(self, own: Predictions | None) -> Control | None:
        if not own:
            return None
        old, new = self.predictions
        return Control(self._audit(own), self._change(old, own), self._change(own, new))


def pool_folds(folds: Sequence[Predictions]) -> Predictions:
    """The folds' predictions as one, in the order of the data's rows."""
    whole = Predictions.pooled(folds)
    assert whole.rows is not None
    notes = merged(note for each in folds for note in each.warnings)
    return replace(whole.take(np.argsort(whole.rows, kind="stable")), warnings=tuple(notes))
