"""Outputs that do not add up to 1 are independent labels."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import evenhand

NAMES = ("toxic", "threat", "joke")
SCORES = {"mild": [0.3, 0.3, 0.3], "calm": [0.01, 0.02, 0], "grim": [0.6, 0.9, 0.95]}


def matrix(texts):
    return [SCORES.get(text, [0.1] * 3) for text in texts]


def dicts(texts):
    return [dict(zip(NAMES, row, strict=True)) for row in matrix(texts)]


def columns(texts):
    return dict(zip(NAMES, np.transpose(matrix(texts)), strict=True))


def ranked(texts):
    rows = [sorted(row.items(), key=lambda pair: -pair[1]) for row in dicts(texts)]
    return [[{"label": label, "score": score} for label, score in row] for row in rows]


@pytest.mark.parametrize("function", [dicts, columns, ranked])
@pytest.mark.parametrize(
    ("positive", "scores", "last"),
    [(["toxic"], [0.3, 0.01, 0.6], "toxic"), (["toxic", "threat"], [0.3, 0.02, 0.9], "threat")],
)
def test_score_is_the_highest_flagged_label_and_none_is_invented(function, positive, scores, last):
    model = evenhand.load(function, positive=positive)
    assert model.scores(model.predict_proba(list(SCORES))) == pytest.approx(scores)
    assert model.predict(list(SCORES)) == ["none", "none", last]


@pytest.mark.parametrize(
    ("named", "fpr", "is_warned"), [(None, 0.25, True), ([0, 1, 2], 0.25, False), (0, 0.25, False)]
)
def test_audit_does_not_add_labels_up(named, fpr, is_warned):
    texts, labels = ["mild", "mild", "calm", "grim", "grim"], [0, 0, 0, 0, 1]
    result = evenhand.audit(
        labels, groups=list("ababa"), model=matrix, texts=texts, model_positive=named
    )
    assert result.overall.fpr.value == fpr
    assert any("highest of: 0, 1, 2" in each for each in result.warnings) == is_warned


def test_rounded_class_probabilities_are_still_added_up():
    model = evenhand.load(lambda texts: [[0.33] * 3] * len(texts), positive=[1, 2])
    assert model.scores(model.predict_proba(["any"])) == pytest.approx([0.66])


def test_function_that_gives_only_its_top_label_is_told_the_fix():
    with pytest.raises(evenhand.InputError, match="top_k=None"):
        evenhand.load(lambda texts: [row[0] for row in ranked(texts)])


@pytest.mark.parametrize(
    "classifier",
    [
        OneVsRestClassifier(LogisticRegression()),
        OneVsRestClassifier(LinearSVC()),
        MultiOutputClassifier(LinearSVC()),
        MultiOutputClassifier(FixedThresholdClassifier(LogisticRegression(), threshold=0.01)),
        ClassifierChain(LogisticRegression()),
        RandomForestClassifier(5, random_state=0),
    ],
    ids=repr,
)
def test_multi_label_estimator_flags_what_its_predict_gives(classifier):
    texts = ["fine day", "vile day", "kill you", "vile kill", "haha day", "haha vile"]
    labels = np.array([[word in text for word in ("vile", "kill", "haha")] for text in texts])
    estimator = make_pipeline(CountVectorizer(), classifier).fit(texts * 9, np.tile(labels, (9, 1)))
    model, own = evenhand.load(estimator, positive=[0, 1]), estimator.predict(texts).astype(bool)
    predicted = model.predict(texts)
    assert [each in (0, 1) for each in predicted] == own[:, :2].any(axis=1).tolist()
    assert [each == "none" for each in predicted] == (~own.any(axis=1)).tolist()
    if hasattr(estimator, "predict_proba"):
        theirs = estimator.predict_proba(texts)
        theirs = np.array(theirs)[:, :, 1].T if isinstance(theirs, list) else theirs
        np.testing.assert_allclose(model.scores(model.predict_proba(texts)), theirs[:, :2].max(1))
