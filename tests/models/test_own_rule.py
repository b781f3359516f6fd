"""An estimator's own `predict` decides, wherever it is used."""

import numpy as np
import pytest
from planted import forum
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import evenhand
from evenhand.models.references import make_trainer
from evenhand.models.store import load_model, save_model

_, TRAIN, TEST = forum(600)
GROUPS = np.arange(len(TEST)) % 2


def on_texts(classifier):
    return make_pipeline(TfidfVectorizer(), classifier)


class FlagsLongTexts(LogisticRegression):
    """Its decisions follow from no threshold."""

    def predict(self, X):
        return super().predict(X) | (np.diff(X.indptr) > 9)


def lenient(classifier=None, **settings):
    return FixedThresholdClassifier(classifier or LogisticRegression(), threshold=0.2, **settings)


ESTIMATORS = {
    "fixed": lenient(on_texts(LogisticRegression())),
    "in a pipeline": on_texts(lenient()),
    "in a search": GridSearchCV(on_texts(lenient()), {"tfidfvectorizer__min_df": [1]}, cv=2),
    "on the other class": on_texts(lenient(pos_label=0)),
    "on margins": on_texts(FixedThresholdClassifier(LinearSVC(), threshold=-0.9)),
    "tuned": on_texts(
        TunedThresholdClassifierCV(LogisticRegression(), thresholds=[0.1, 0.2], cv=2)
    ),
    "no threshold": on_texts(FlagsLongTexts()),
}


@pytest.fixture(scope="module", params=ESTIMATORS)
def fitted(request):
    estimator = clone(ESTIMATORS[request.param]).fit(TRAIN.texts, TRAIN.labels)
    scores = evenhand.load(estimator).predict_proba(TEST.texts)[:, 1]
    assert (estimator.predict(TEST.texts) != (scores > 0.5)).any()
    return estimator


def audit(model, labels=TEST.labels, **options):
    return evenhand.audit(labels, groups=GROUPS, model=model, texts=TEST.texts, **options)


def test_audit_counts_the_false_positives_of_predict(fitted):
    result, harmless = audit(fitted), TEST.labels == 0
    assert result.overall.fpr.value == pytest.approx(fitted.predict(TEST.texts)[harmless].mean())
    assert any("own predict decides" in warning for warning in result.warnings)


def test_predict_and_explain_give_what_predict_gives(fitted):
    own = fitted.predict(TEST.texts).tolist()
    assert evenhand.load(fitted).predict(TEST.texts) == own
    assert evenhand.predict(fitted, TEST.texts).table()["prediction"].to_list() == own
    assert [evenhand.explain(fitted, text).prediction for text in TEST.texts[:20]] == own[:20]


def test_gate_sees_a_change_of_rule_alone():
    plain = on_texts(LogisticRegression()).fit(TRAIN.texts, TRAIN.labels)
    models = {"before_model": plain, "after_model": lenient(plain).fit(TRAIN.texts, TRAIN.labels)}
    assert evenhand.gate(TEST.labels, groups=GROUPS, texts=TEST.texts, **models).outcome == "fail"


@pytest.mark.parametrize("threshold", [0.5, 0.3])
def test_given_threshold_overrules_predict(threshold):
    estimator = on_texts(lenient()).fit(TRAIN.texts, TRAIN.labels)
    flags = estimator.predict_proba(TEST.texts)[TEST.labels == 0, 1] > threshold
    assert audit(estimator, threshold=threshold).overall.fpr.value == pytest.approx(flags.mean())


@pytest.mark.parametrize(("name", "threshold"), [("in a search", 0.2), ("on the other class", 0.8)])
def test_report_states_the_estimators_threshold_and_scores(name, threshold):
    estimator = clone(ESTIMATORS[name]).fit(TRAIN.texts, TRAIN.labels)
    assert audit(estimator, why=False).predictions.threshold == pytest.approx(threshold)
    scores = evenhand.predict(estimator, TEST.texts).table()["score"]
    np.testing.assert_allclose(scores, estimator.predict_proba(TEST.texts)[:, 1])


def test_baseline_decides_as_predict_and_keeps_the_order_of_scores(fitted):
    baseline = make_trainer(fitted).fit(TRAIN, TRAIN, seed=0)
    assert baseline.predict(TEST.texts) == fitted.predict(TEST.texts).tolist()
    theirs = evenhand.load(fitted).predict_proba(TEST.texts)[:, 1]
    ours, flags = baseline.predict_proba(TEST.texts)[:, 1], fitted.predict(TEST.texts)
    for side in (flags == 0, flags == 1):
        assert (np.diff(ours[side][np.argsort(theirs[side])]) >= -1e-9).all()


def test_likeliest_class_decides_where_the_flagged_ones_add_up_to_more():
    texts, labels = ["same words"] * 100, ["ok"] * 40 + ["hate"] * 30 + ["rude"] * 30
    estimator = on_texts(LogisticRegression()).fit(texts, labels)
    options = {"groups": [0, 1] * 50, "positive": ["hate", "rude"]}
    assert evenhand.audit(labels, model=estimator, texts=texts, **options).overall.fpr.value == 0
    assert evenhand.load(estimator, positive=["hate", "rude"]).predict(texts[:1]) == ["ok"]


def test_saved_model_keeps_the_rule_that_it_was_saved_with(tmp_path):
    model = make_trainer(on_texts(lenient())).fit(TRAIN, TRAIN, seed=0)
    save_model(model, tmp_path)
    own = model.estimator.predict(TEST.texts).tolist()
    assert load_model(tmp_path).predict(TEST.texts) == own
    released = type(model).read(tmp_path, model.scheme, {"log_odds": 0.0}, trust=False)
    at_half = model.estimator.predict_proba(TEST.texts).argmax(axis=1).tolist()
    assert released.predict(TEST.texts) == at_half != own


def test_only_a_fitted_estimator_has_a_notice(fitted):
    assert "retrained on the training split" in make_trainer(fitted).notice
    assert make_trainer(clone(fitted)).notice is None
