"""Reading a fitted scikit-learn classifier: its probabilities, and its own decisions."""

from typing import Any

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.classifiers.model import softmax
from evenhand.data.labels import LabelScheme, truth_values
from evenhand.data.predictions import DEFAULT_THRESHOLD
from evenhand.errors import listing

# Their `predict` is the likeliest class, so the texts need not be vectorised a second time.
_LIKELIEST_WINS = ("sklearn.linear_model._logistic", "sklearn.naive_bayes", "sklearn.calibration")


def class_probabilities(estimator: Any, texts: list[str]) -> Floats:
    if hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict_proba(texts), dtype=np.float64)
    if hasattr(estimator, "decision_function"):
        margins = np.asarray(estimator.decision_function(texts), dtype=np.float64)
        return softmax(margins if margins.ndim == 2 else np.pad(margins[:, None], ((0, 0), (1, 0))))
    predicted = np.asarray(estimator.predict(texts))
    return np.asarray(predicted[:, None] == np.asarray(estimator.classes_), dtype=np.float64)


def predicted_classes(estimator: Any, texts: list[str], probabilities: Floats) -> Ints:
    """The index of the class that the estimator's own `predict` gives each text."""
    if type(_last_step(estimator)).__module__ in _LIKELIEST_WINS:
        return np.asarray(probabilities.argmax(axis=1))
    scheme = LabelScheme(tuple(np.asarray(estimator.classes_).tolist()))
    predicted = np.asarray(estimator.predict(texts)).reshape(len(texts)).tolist()
    places = {label: scheme.index(label) for label in dict.fromkeys(predicted)}
    if strangers := [label for label, place in places.items() if place is None]:
        raise ValueError(f"its predict gave {listing(strangers, 3)}, which classes_ does not list")
    return np.array([places[label] for label in predicted], dtype=np.int64)


def label_probabilities(estimator: Any, texts: list[str]) -> Floats:
    """Rows × labels, for an estimator that can give a text several labels or none."""
    if hasattr(estimator, "predict_proba"):
        found = estimator.predict_proba(texts)
        if isinstance(found, list):
            pairs = zip(found, estimator.classes_, strict=True)
            found = np.column_stack([each @ _truths(classes) for each, classes in pairs])
        return np.asarray(found, dtype=np.float64)
    if hasattr(estimator, "decision_function"):
        return np.asarray((1 + np.tanh(estimator.decision_function(texts) / 2)) / 2)
    return given_labels(estimator, texts).astype(np.float64)


def given_labels(estimator: Any, texts: list[str]) -> Bools:
    """Rows × labels: whether such an estimator's own `predict` gives the label."""
    predicted = estimator.predict(texts)
    cells = predicted.toarray() if hasattr(predicted, "toarray") else np.asarray(predicted)
    values, codes = np.unique(cells, return_inverse=True)
    return np.asarray(_truths(values)[codes].reshape(cells.shape))


def declared_threshold(estimator: Any, flagged: Bools) -> float:
    """Where a FixedThresholdClassifier or TunedThresholdClassifierCV cuts the flagged class."""
    last = _last_step(estimator)
    cut = getattr(last, "best_threshold_", getattr(last, "threshold", None))
    response = getattr(last, "response_method", None)
    if not (isinstance(cut, float) and response in ("auto", "predict_proba")):
        return DEFAULT_THRESHOLD
    if not hasattr(last, "predict_proba"):
        cut = (1 + np.tanh(cut / 2)) / 2
    # The tuned one keeps its positive class only in its scorer.
    scorer = getattr(getattr(last, "_curve_scorer", None), "_kwargs", {})
    is_first = getattr(last, "pos_label", scorer.get("pos_label")) == last.classes_[0]
    return float(cut if flagged[0 if is_first else -1] else 1 - cut)


def _last_step(estimator: Any) -> Any:
    """What decides, inside any pipelines, searches and frozen estimators."""
    module = type(estimator).__module__
    if module == "sklearn.pipeline":
        return _last_step(estimator.steps[-1][1])
    if module.startswith("sklearn.model_selection._search"):
        return _last_step(estimator.best_estimator_)
    return _last_step(estimator.estimator) if module.startswith("sklearn.frozen") else estimator


def _truths(values: Any) -> Bools:
    if (truths := truth_values(values)) is None:
        raise ValueError(f"each of its outputs must be yes or no, and one has {listing(values)}")
    return np.array(truths)
