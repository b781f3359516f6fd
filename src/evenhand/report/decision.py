"""Whether to ship a new model, in plain words. `repair`, `debias` and `gate` all answer with it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from evenhand.data.predictions import Predictions
from evenhand.errors import counted
from evenhand.report.document import (
    Figure,
    Finding,
    Section,
    Tone,
    as_sentence,
    capitalised,
    sentences,
)
from evenhand.report.formats import percent, points
from evenhand.report.plain import PLAIN_RATES, Volume, in_words
from evenhand.report.rates import BASELINE, NEW_MODEL, worst_first
from evenhand.report.worse_off import WorseOff, party, within
from evenhand.stats.audit import Audit
from evenhand.stats.effects import Effect, effects_of
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.proof import Bound

Advice = Literal["ship", "wait", "reject"]

LABELS: dict[Advice, str] = {
    "ship": "Ready to ship",
    "wait": "Do not ship yet",
    "reject": "Do not ship",
}
TONES: dict[Advice, Tone] = {"ship": "good", "wait": "unsure", "reject": "bad"}
_CHARTED = 3
_WORST_FIRST = ("fail", "undecided", "pass")
_DOES = {
    "fpr": ("flags more harmless texts", "flags fewer harmless texts"),
    "recall": ("misses more abuse", "misses less abuse"),
    "accuracy": ("gets more texts wrong", "gets fewer texts wrong"),
}
_TEXTS = {
    "fpr": ("harmless text", "flagged"),
    "recall": ("abusive text", "missed"),
    "accuracy": ("text", "given the wrong class"),
}
_NO_HARM = "Overall, the new model does no more harm than you allow."
_CHECK_FIRST = "But harm is not ruled out, so it needs a check on new rows."
_MATCHED_IN_DOUBT = (
    "It does worse at the matched threshold, and these rows are too few to tell whether that is "
    "the fault of the model or of the threshold."
)


@dataclass(frozen=True)
class Decision:
    """It goes by the same rulings as the exit status, so the words cannot outrun the verdict."""

    parts: Mapping[str, Evaluation]
    """By the name of each tier or policy, the lowest tier first. One alone has no name."""
    must_help: bool
    """A repair must also show a gain. The gate asks only that harm is ruled out."""
    weight_unit: float = 1.0
    """How many rows of the traffic a weight of 1 stands for."""

    @cached_property
    def advice(self) -> Advice:
        outcome, first = self._evaluation.ruling.outcome, self._first
        if outcome != "pass":
            return "reject" if outcome == "fail" else "wait"
        lacks_gain = self.must_help and (first.verdict.outcome != "improved" or first.faults)
        return "wait" if lacks_gain else "ship"

    @cached_property
    def worse_off(self) -> WorseOff:
        return WorseOff(self.parts)

    def finding(self, full: bool) -> Finding:
        return Finding(
            LABELS[self.advice],
            TONES[self.advice],
            answer=self._answer(),
            who=self.worse_off.in_words(),
            certainty=self._certainty(),
            volume=self._volume(),
            chart=self._chart() if full else None,
        )

    def sections(self, full: bool) -> list[Section]:
        """Everyone who is, or may be, worse off."""
        return self.worse_off.sections(self._volumes, self.weight_unit, full)

    def _chart(self) -> Figure | None:
        """A model can be past an absolute limit with no change at all, so that shows its rates."""
        if self.advice == "reject" and not self._harm:
            return _worst_off_chart(NEW_MODEL, self._evaluation.after)
        return self.worse_off.chart(self._gain)

    @cached_property
    def _deciding(self) -> str:
        """The part with the worst outcome. Of several, the worst harm's or the least settled."""
        if harm := self._harm:
            return harm.part

        def rank(name: str) -> tuple[int, int]:
            ruling = self.parts[name].ruling
            return _WORST_FIRST.index(ruling.outcome), -(ruling.proof.labels_needed or 0)

        return min(self.parts, key=rank)

    @property
    def _evaluation(self) -> Evaluation:
        return self.parts[self._deciding]

    @property
    def _first(self) -> Evaluation:
        return next(iter(self.parts.values()))

    @cached_property
    def _harm(self) -> Effect | None:
        return next((each for each in self.worse_off.worse if each.check.beyond_noise), None)

    @cached_property
    def _gain(self) -> Effect | None:
        """For a repair, the change in the group that was worst off. Else the clearest gain."""
        first, effects = self._first, self.worse_off.effects
        if not self.must_help:
            gains = [each for each in effects if each.rise.high < 0 and each.check.rate in _DOES]
            return min(gains, key=lambda each: each.rise.high, default=None)
        if first.gap.kind != "fpr" or (worst := first.change.worst_fprs[0]) is None:
            return None
        # Among flagged rows alone every group's FPR is 100%, so none of them is the worst.
        scope, lowest = (
            "overall" if first.has_only_flagged_rows else "group",
            next(iter(self.parts)),
        )
        own = [
            e for e in effects if (e.part, e.check.rate, e.check.scope) == (lowest, "fpr", scope)
        ]
        return min(own, key=lambda e: (abs(e.before - worst.value), -e.check.rows), default=None)

    def _answer(self) -> str:
        evaluation = self._evaluation
        if fault := self._fault():
            return fault
        if harm := self._harm:
            return self._in_words(harm)
        if self.advice == "reject":
            return f"It is past a limit that you set. {evaluation.ruling.failures[0]}"
        if objection := self._objection():
            return objection
        if self.must_help:
            return self._gain_in_words()
        if self.advice == "ship":
            return self._in_words(self._gain) if self._gain else _NO_HARM
        if evaluation.ruling.threshold_noise:
            return _MATCHED_IN_DOUBT
        return "These rows neither show harm past your limits, nor rule it out."

    def _fault(self) -> str:
        """In a review queue a sound model seems to flag everything, so that is not its fault."""
        evaluation = self._evaluation
        is_queue = evaluation.has_only_flagged_rows or (evaluation.is_queue and not self._harm)
        if is_queue or not evaluation.is_lowest_tier:
            return ""
        if fault := evaluation.after.fault:
            return f"The new model does not work: it {fault.symptom}."
        old = self.must_help and not self._harm and evaluation.before.fault
        return f"The old model {old.symptom}, so to beat it proves nothing." if old else ""

    def _objection(self) -> str:
        """Why no number of such rows could vouch for the new model."""
        ruling = self._evaluation.ruling
        if not ruling.is_held_out:
            return "The new model learned from most of these rows, so they cannot vouch for it."
        return ruling.objection and as_sentence(ruling.objection)

    def _gain_in_words(self) -> str:
        first, gain = self._first, self._first.verdict.gain
        old, new = first.before.gap, first.after.gap
        if gain and self._gain:
            measured = self._in_words(self._gain)
        elif gain and old and new:
            measured = (
                f"The gap between the groups, in how often each class is recognised, goes from "
                f"{points(old.value)} to {points(new.value)} points."
            )
        else:
            return "There are too few groups in these rows to tell whether it helps."
        if gain.low <= 0:
            result = "does worse where it should help" if gain.high < 0 else "is not shown to help"
            return f"The new model {result}. {measured}"
        return sentences(measured, _CHECK_FIRST * (self.advice == "wait"))

    def _in_words(self, effect: Effect) -> str:
        """Such as 'It misses more abuse in "north": 50 in 100, up from 10 in 100.'"""
        check, it = effect.check, _it(effect.part)
        before, after = _both_in_words(effect.before, effect.after)
        if check.rate == "f1":
            return f"{it} makes more mistakes {within(check)}."
        if self._first.has_only_flagged_rows:
            (dropped,), is_right = in_words(abs(effect.rise.value)), check.rate == "recall"
            flags = "right" if is_right else "wrong"
            return f"{it} takes away {dropped} of the {flags} flags {within(check)}."
        worse, better = _DOES["accuracy" if check.label is not None else check.rate]
        if not (effect.is_worse or effect.is_better):
            return f"{it} {better.replace('fewer', 'no fewer')} {within(check)}: still {after}."
        does, way = (worse, "up") if effect.is_worse else (better, "down")
        return f"{it} {does} {within(check)}: {after}, {way} from {before}."

    def _certainty(self) -> str:
        evaluation, proof = self._evaluation, self._evaluation.proof
        labels = counted(evaluation.before.overall.rows, "label")
        if self._harm:
            return f"On {labels}, the harm is more than chance can explain."
        if self.advice == "reject":
            return f"That is as measured on {labels}, with no allowance for chance."
        if self._objection() or self._fault():
            return "More labels on rows like these would not settle it."
        gain, on_gain = self._first.verdict.gain, ""
        if self.must_help and gain and gain.high >= 0:
            on_gain = "The gain is beyond chance." if gain.low > 0 else "Any gain could be chance."
        it = _it(self._deciding, "the new model" if on_gain else "it")
        needed = not self.must_help and proof.labels_needed
        if proof.not_ruled_out:
            to_settle = f"About {counted(needed, 'more label')} would settle it." if needed else ""
            return sentences(on_gain, _doubt(it, proof.not_ruled_out[0]), to_settle)
        if self.advice == "wait" and (broken := evaluation.verdict.broken):
            return sentences(on_gain, f"{it} may break a limit {within(broken[0])}.")
        overall = [e for e in proof.bounds if e.scope == "overall" and e.label is None]
        at_worst = ", and ".join(_at_worst(each, "at most") for each in overall)
        return sentences(on_gain, at_worst and f"{it} is very likely to {at_worst}, overall.")

    def _volume(self) -> str:
        """The change in each kind of mistake: in the group that is harmed, or else in all rows."""
        harm = self._harm
        part = self._deciding if harm or not self.must_help else next(iter(self.parts))
        whose, volume = party(harm.check) if harm else "all rows", self._volumes[part]
        changes = []
        for effect in self.worse_off.effects:
            check = effect.check
            if (effect.part, party(check)) != (part, whose) or check.rate not in _TEXTS:
                continue
            number = volume.number(effect.rise.value * effect.weight * self.weight_unit)
            noun, fate = _TEXTS["accuracy" if check.label is not None else check.rate]
            way, plural = "more" if effect.is_worse else "fewer", "s" * (number != "1")
            changes += [f"{number} {way} {noun}{plural} {fate}"] * (number != "0")
        scope = " and ".join(filter(None, [part, whose * (whose != "all rows")]))
        said = f"about {' and '.join(changes)}" if changes else "no net change in mistakes"
        said = f"For {scope}, {said}" if scope else capitalised(said)
        return sentences(f"{said} {volume.where}.", volume.caveat if changes else "")

    @cached_property
    def _volumes(self) -> dict[str, Volume]:
        return {
            name: _volume_of((each.paired or each.predictions)[0], self.weight_unit)
            for name, each in self.parts.items()
        }


def nothing_to_ship(evaluation: Evaluation, weight_unit: float) -> Finding:
    """Where the method kept the old model: who is then left worst off."""
    audit, rate = evaluation.before, evaluation.before.main_rate
    labels = counted(audit.overall.rows, "label")
    finding = Finding(
        "Nothing to ship",
        "neutral",
        answer="No change was found that is worth making and safe, so the model stays as it is.",
        certainty=f"A safe change may exist all the same. None was found with {labels}.",
    )
    own = [each for each in effects_of(evaluation) if each.check.rate == rate]
    groups = [each for each in own if each.check.group is not None]
    if audit.fault and not evaluation.has_only_flagged_rows:
        return replace(finding, answer=f"The model {audit.fault.symptom}, and stays as it is.")
    if evaluation.has_only_flagged_rows or not groups:
        return finding
    worst = min(groups, key=lambda each: (not each.is_telling, -each.before))
    whose, (noun, fate) = party(worst.check), _TEXTS[rate]
    volume = _volume_of(evaluation.old, weight_unit)
    number = volume.number(worst.before * worst.weight * weight_unit)
    return replace(
        finding,
        who=f"{whose} stays worst off, with {in_words(worst.before)[0]} {noun}s {fate}.",
        volume=sentences(f"That is about {number} of its texts {volume.where}.", volume.caveat),
        chart=_worst_off_chart(BASELINE, audit),
    )


def _worst_off_chart(model: str, audit: Audit) -> Figure:
    from evenhand.report.charts.intervals import rate_figure

    rate = audit.main_rate
    chart = rate_figure({model: audit}, rate, worst_first(audit, rate)[:_CHARTED])
    return replace(chart, title=PLAIN_RATES[rate])


def _volume_of(rows: Predictions, weight_unit: float) -> Volume:
    """The Volume of rows whose weights were scaled down by `weight_unit`, for a fit."""

    def unscaled(each: Predictions) -> Predictions:
        return each if each.weights is None else replace(each, weights=each.weights * weight_unit)

    unlabelled = rows.unlabelled and unscaled(rows.unlabelled)
    return Volume.of(replace(unscaled(rows), unlabelled=unlabelled))


def _it(part: str, subject: str = "it") -> str:
    return f"For {part}, {subject}" if part else subject.capitalize()


def _both_in_words(*shares: float) -> list[str]:
    """Beside a far larger share, a tiny one needs no more digits. Nor is it called none."""
    if min(shares) < 0.01 and max(shares) >= 0.03:
        return ["under 1 in 100" if each < 0.01 else in_words(each)[0] for each in shares]
    return in_words(*shares)


def _doubt(it: str, bound: Bound) -> str:
    if not bound.rows:
        return bound.doubt
    allowed = points(bound.margin) if bound.rate == "fpr" else percent(bound.margin)
    return f"{it} may {_at_worst(bound, 'up to')} {within(bound)}, where you allow {allowed}."


def _at_worst(bound: Bound, up_to: str) -> str:
    """Such as "catch up to 3.1% less abuse"."""
    if bound.rate == "fpr":
        more = f"{up_to} {points(bound.worst)} more in 100" if bound.worst >= 0 else "fewer"
        return f"flag {more} harmless texts"
    size = f"{up_to} {percent(bound.worst)}" if bound.worst > 0 else "no"
    is_abuse = bound.rate == "recall" and bound.label is None
    return f"catch {size} less abuse" if is_abuse else f"get {size} fewer texts right"
