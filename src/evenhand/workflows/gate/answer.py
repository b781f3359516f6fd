"""The gate's answer, with its reasons and next steps: for one comparison, or several together."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from evenhand.errors import counted, listing
from evenhand.stats.audit import plain, quoted
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.gate import GateOutcome
from evenhand.stats.harm import ROWS_OF
from evenhand.stats.labels_needed import LabelRequest, labels_for_unlabelled
from evenhand.stats.proof import Proof, ProofRule

_LABELS: dict[GateOutcome, str] = {"fail": "Failed", "undecided": "Undecided", "pass": "Passed"}
"""From the worst to the best."""
_MAX_REQUESTS = 4
_NEEDS_LABELS = (
    "Without labels, nobody can tell which model is right. A newly flagged text may be abuse that "
    "was missed, or a new mistake."
)
_GET_ANSWERS = (
    "Get answers for the rows that have none, and run `evenhand gate` again. If your system has a "
    "rule for such rows, log its decisions and gate those."
)
_LEAVE_THE_QUEUE = (
    "Gate the whole log with `--partly-labelled`, leaving blank the labels that you lack, or give "
    "each row a `--weight`. If these rows are a fair sample already, `--partly-labelled` says so. "
    "If the old model does not flag this much in use, check `--before-threshold`."
)
_NEW_CLUSTERS = "Take those rows from new clusters, since more of the same ones add little."
_NOTHING_CHANGED = (
    "No decision changed in these rows. If none changes in the whole log either, gate that with "
    "`--unlabelled`, which needs no labels."
)
_AFTER_A_FAILURE = (
    "Keep the old model. Run `evenhand audit` on the new one, with the texts, to see which rows it "
    "gets wrong and why."
)
_AFTER_A_PASS = (
    "Ship it. Small steps that each pass can add up, so also set `--max-fpr`, or gate against a "
    "fixed reference model."
)


@dataclass(frozen=True)
class Answer:
    outcome: GateOutcome
    reasons: Sequence[str] = ()
    """What failed or, if nothing did, what is not ruled out."""
    next_steps: Sequence[str] = ()
    labels_needed: int | None = None
    unchecked: Sequence[str] = ()
    _: KW_ONLY
    qualifier: str = ""
    """Follows the outcome in the headline."""
    in_words: str = ""
    """Only without labels. With them, the Decision words the answer."""

    @property
    def label(self) -> str:
        return _LABELS[self.outcome] + self.qualifier

    def to_dict(self) -> dict[str, Any]:
        return {
            "outcome": self.outcome,
            "passed": self.outcome == "pass",
            "reasons": list(self.reasons),
            "labels_needed": self.labels_needed,
            "unchecked": list(self.unchecked),
        }


def judged(evaluation: Evaluation) -> Answer:
    ruling, proof = evaluation.ruling, evaluation.proof
    failed = {check.group for check in ruling.checks if check.beyond_noise}
    answer = Answer(ruling.outcome, unchecked=[n for n in proof.unchecked if n not in failed])
    if ruling.outcome == "fail":
        answer = replace(answer, reasons=ruling.failures, next_steps=[_AFTER_A_FAILURE])
    elif ruling.outcome == "pass":
        answer = replace(answer, next_steps=[_AFTER_A_PASS])
    elif not ruling.is_held_out:
        step = "Label rows that neither model was trained on, and run `evenhand gate` on those."
        answer = replace(answer, next_steps=[step])
    elif ruling.objection and evaluation.is_queue:
        # In a queue a sound model also seems to flag everything, so that is not called its fault.
        return replace(answer, next_steps=[_LEAVE_THE_QUEUE])
    elif ruling.objection:
        answer = replace(answer, reasons=_doubts(proof))
    else:
        steps, needed = (
            [*_steps_to_settle(proof), *_to_save_labels(evaluation)],
            proof.labels_needed,
        )
        answer = replace(answer, reasons=_doubts(proof), next_steps=steps, labels_needed=needed)
    if evaluation.is_lowest_tier and (fault := evaluation.after.fault):
        step = "Run `evenhand audit` on the new model, which suggests a fix."
        return replace(answer, next_steps=[step], qualifier=f", and the new model {fault.symptom}")
    return answer


def without_labels(rule: ProofRule) -> Answer:
    """The rule's rows have the old decisions in place of labels.

    If no decision changed, the labels could not have made a difference. The rows must still be
    enough to show that few decisions change in the rest of the traffic.
    """
    rows, proof = rule.rows, rule.proof()
    changed = rows.count(rows.is_changed)
    if changed or proof.unanswered:
        needed = labels_for_unlabelled(rule.tests().values())
        reasons = [f"The decision changed for {counted(changed, 'row')}."] if changed else []
        steps = [
            f"Label about {needed:,} rows, picked at random, and run `evenhand gate` with "
            "`--partly-labelled` in place of `--unlabelled`. Fewer often do, so start with a few "
            "hundred: the gate then says which rows it still needs."
        ]
        reasons += _unanswered(proof)
        steps = [_GET_ANSWERS, *steps] if proof.unanswered else steps
        names = rows.groups.names
        return Answer("undecided", reasons, steps, needed, names, in_words=_NEEDS_LABELS)
    same = f"No decision changed in {counted(rows.count(rows.is_labelled), 'row')}"
    if not proof.not_ruled_out:
        said = f"{same}, which is enough to rule out harm whatever their labels are."
        return Answer("pass", [], [_AFTER_A_PASS], None, proof.unchecked, in_words=said)
    said = f"{same}, but those are too few to speak for the rest of the traffic."
    step = "Run both models on more rows. They need no labels, as long as no decision changes."
    needed = labels_for_unlabelled(rule.tests().values())
    return Answer("undecided", [], [step], needed, proof.unchecked, in_words=said)


def together(answers: Mapping[str, Answer]) -> Answer:
    """Of several tiers or policies, by name. They pass only if each does.

    A comparison that stands alone has no name.
    """
    if "" in answers:
        return answers[""]
    outcome = answers[worst_first(answers)[0]].outcome
    deciding = {name: each for name, each in answers.items() if each.outcome == outcome}
    # The same labelled rows serve them all.
    whose, neediest = max(deciding.items(), key=lambda named: named[1].labels_needed or 0)
    # Which rows changed, or are harmless, depends on the tier and the policy.
    prefix = f"{whose}: " if outcome == "undecided" else ""
    return Answer(
        outcome,
        [f"{name}: {reason}" for name, each in deciding.items() for reason in each.reasons],
        [prefix + step for step in neediest.next_steps],
        neediest.labels_needed,
        _distinct(name for each in answers.values() for name in each.unchecked),
        qualifier="" if outcome == "pass" else f" on {listing(deciding)}",
        in_words=neediest.in_words,
    )


def worst_first(answers: Mapping[str, Answer]) -> list[str]:
    return sorted(answers, key=lambda name: [*_LABELS].index(answers[name].outcome))


def request_in_words(request: LabelRequest) -> str:
    """Which rows to label, as in: rows of "north" whose decision changed."""
    limited = request.limited
    whose = quoted(limited.group) if limited.group else plain(limited.whose)
    of = "" if limited.scope == "overall" else f" from {whose}"
    if request.kind == "missing":
        return f"rows of {whose}" if limited.label else ROWS_OF[limited.rate] + of
    return {
        "any": f"rows{of}, picked in the same way as these",
        "changed": f"rows{of} whose decision changed, picked at random",
        "unrepresented": f"rows{of} in the strata, or groups and decisions, that have no label",
    }[request.kind]


def _doubts(proof: Proof) -> list[str]:
    return [*(bound.doubt for bound in proof.not_ruled_out), *_unanswered(proof)]


def _unanswered(proof: Proof) -> list[str]:
    reason = (
        f"A model gave no answer for {counted(proof.unanswered, 'row')}. Each such answer counts "
        "as the one that would be worst for the new model."
    )
    return [reason] if proof.unanswered else []


def _steps_to_settle(proof: Proof) -> list[str]:
    steps = [_GET_ANSWERS] if proof.unanswered else []
    if requests := proof.requests:
        asked = [f"about {each.labels:,} more {request_in_words(each)}" for each in requests]
        rest = len(asked) - _MAX_REQUESTS
        shown = [*asked[:_MAX_REQUESTS], *[f"those in the JSON for {rest:,} more"] * (rest > 0)]
        steps.append(
            f"Label {'; and '.join(shown)}. Then run `evenhand gate` again on all of them."
        )
    if any(each.kind == "any" and each.limited.scope != "overall" for each in requests):
        steps.append(
            "A group that gets extra labels must not count for more than its share, so gate the "
            "whole log with `--partly-labelled`, or give each row a `--weight`."
        )
    return steps or [
        "No likely number of labels would settle it. Keep the old model, or allow more with "
        "`--tolerance` or `--recall-budget`."
    ]


def _to_save_labels(evaluation: Evaluation) -> list[str]:
    proof, design = evaluation.proof, evaluation.before.design
    if not proof.requests:
        return []
    steps = [_NEW_CLUSTERS] if design and design.clustered else []
    old, new = evaluation.paired or evaluation.predictions
    is_same = not (old.is_partly_labelled or proof.unanswered) and all(
        old.decisions == new.decisions
    )
    return [*steps, _NOTHING_CHANGED] if is_same else steps


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
