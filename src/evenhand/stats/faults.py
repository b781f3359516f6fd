"""Whether a classifier works at all. One that does not can look perfectly even-handed."""

from dataclasses import dataclass

import numpy as np

from evenhand.data.predictions import DEFAULT_THRESHOLD, Predictions
from evenhand.spelling import both_spellings
from evenhand.stats.rates import GroupRates, auc_between

_HARDLY_ANY = 0.02
# A model that is only useless on some rows also ranks them a little worse than a coin. One is
# called reversed only if turning it round would clearly give a working classifier.
_REVERSED_AUC = 0.35


@dataclass(frozen=True)
class Fault:
    symptom: str
    """Completes "The model", as in "flags nothing"."""
    cause: str
    """The likely cause. It starts in lower case."""
    remedy: str

    def sentence(self, model: str) -> str:
        return f"{model} {self.symptom}: {self.cause}."

    @property
    def warning(self) -> str:
        return f"{self.sentence('The model')} {self.remedy}"


def find_fault(predictions: Predictions, overall: GroupRates) -> Fault | None:
    if not predictions.scheme.positive:
        return _wrong_classes(predictions, overall)
    symptom = _symptom(overall)
    if fault := _other_scale(predictions, symptom) or _reversed(predictions, overall):
        return fault
    if not symptom:
        return None
    or_a_queue = (
        " Or, if these are only the rows that it flagged, label some others too, and pass the "
        f"whole log ({both_spellings('--partly-labelled')})."
    ) * symptom.endswith("everything")
    if (scores := predictions.scores) is None:
        remedy = f"Check the column of predictions, and which label means flagged.{or_a_queue}"
        how_many = "nearly every" if "almost" in symptom else "every"
        return Fault(symptom, f"{how_many} prediction is on the same side", remedy)
    cause = f"its {_range_of(predictions)}, and the threshold is {predictions.threshold:g}"
    if scores.min() == scores.max():
        return Fault(symptom, f"every row has the score {scores[0]:g}", "Check its inputs.")
    remedy = f"Choose a threshold between them ({both_spellings('--threshold')})."
    return Fault(symptom, cause, remedy + or_a_queue)


def _symptom(overall: GroupRates) -> str:
    rates = [rate.value for rate in (overall.recall, overall.fpr) if rate]
    if overall.recall and overall.recall.high < 0.5 and max(rates) <= _HARDLY_ANY:
        return "flags almost nothing" if max(rates) else "flags nothing"
    if overall.fpr and overall.fpr.low > 0.5 and min(rates) >= 1 - _HARDLY_ANY:
        return "flags almost everything" if min(rates) < 1 else "flags everything"
    return ""


def _other_scale(predictions: Predictions, symptom: str) -> Fault | None:
    if (scores := predictions.scores) is None:
        return None
    # A regression head's shares can stray a little past 0 and 1.
    strays = np.average(np.abs(scores - 0.5) > 0.75, weights=predictions.mass)
    threshold, are_shares = predictions.threshold, strays <= _HARDLY_ANY
    may_be_log_odds = scores.min() < 0 and threshold != DEFAULT_THRESHOLD and not symptom
    if are_shares and symptom and 1 < threshold <= 100:
        remedy = f"If the threshold is a percentage, pass {threshold / 100:g}"
    elif not are_shares and 0 < threshold < 1 and not may_be_log_odds:
        remedy = "Pass the threshold that the model is run at"
    else:
        return None
    return Fault(
        symptom or "scores on another scale",
        f"its {_range_of(predictions)}, so the threshold of {threshold:g} seems meant for "
        "another scale",
        f"{remedy} ({both_spellings('--threshold')}).",
    )


def _reversed(predictions: Predictions, overall: GroupRates) -> Fault | None:
    recall, fpr = overall.recall, overall.fpr
    if predictions.scores is not None:
        ranking = auc_between(predictions, predictions.is_positive, ~predictions.is_positive)
        if not (ranking and ranking.high < _REVERSED_AUC):
            return None
        cause = (
            f"a harmless text scores higher than one to flag {1 - ranking.value:.0%} of the time"
        )
    elif recall and fpr and (1 + recall.high - fpr.low) / 2 < _REVERSED_AUC:
        cause = "it flags harmless texts more often than those that should be flagged"
    else:
        return None
    return Fault(
        "is reversed",
        f"{cause}, so its output is probably that of the harmless class",
        f"Give the other output, such as 1 less the score, or name the model's flagged class "
        f"({both_spellings('--model-positive')}).",
    )


def _wrong_classes(predictions: Predictions, overall: GroupRates) -> Fault | None:
    if not np.ptp(predictions.labels):
        return None
    if np.ptp(predictions.decisions):
        accuracy = overall.accuracy
        if not (accuracy and accuracy.high < 1 / len(predictions.scheme.classes)):
            return None
        cause = f"its accuracy is {accuracy.value:.1%}, so its classes are probably mixed up"
        return Fault("is worse than guessing", cause, "Check which output stands for which label.")
    label = predictions.scheme.classes[predictions.decisions[0]]
    return Fault("predicts one class only", f'every row gets "{label}"', "Check its inputs.")


def _range_of(predictions: Predictions) -> str:
    scores = np.asarray(predictions.scores)
    return f"scores run from {scores.min():g} to {scores.max():g}"
