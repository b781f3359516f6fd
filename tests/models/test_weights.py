"""Sample weights arrive at the classifier, whatever wraps it, or are refused."""

from dataclasses import replace

import numpy as np
import pytest
from planted import dataset
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from evenhand.errors import InputError
from evenhand.models.references import make_trainer
from evenhand.models.store import load_model, save_model

# "aa" is flagged half the time, and three quarters of the time by weight.
DATA = replace(
    dataset(["aa", "aa", "bb", "bb"] * 50, [0, 1, 0, 0] * 50), weights=np.array([1, 3.0, 1, 1] * 50)
)


def on_texts(*steps):
    return make_pipeline(TfidfVectorizer(), *steps)


def plain():
    return on_texts(StandardScaler(with_mean=False), LogisticRegression())


def search(estimator, **settings):
    return GridSearchCV(estimator, settings.pop("grid", {}), cv=2, error_score="raise", **settings)


WRAPPERS = {
    "search": search(plain()),
    "search by f1": search(plain(), scoring="f1"),
    "search by two": search(plain(), scoring=["f1", "recall"], refit="f1"),
    "search inside": on_texts(search(LogisticRegression())),
    "search that swaps": search(plain(), grid={"logisticregression": [LogisticRegression()]}),
    "voting": VotingClassifier([("a", plain()), ("b", on_texts(MultinomialNB()))], voting="soft"),
    "voting inside": on_texts(VotingClassifier([("a", LogisticRegression())], voting="soft")),
    "stacking": StackingClassifier([("a", plain())], cv=2),
    "calibrated": CalibratedClassifierCV(plain(), cv=2),
    "fixed": FixedThresholdClassifier(plain(), threshold=0.3),
    "tuned": TunedThresholdClassifierCV(plain(), cv=2),
    "one against the rest": on_texts(OneVsRestClassifier(LogisticRegression())),
    "nested": search(
        FixedThresholdClassifier(CalibratedClassifierCV(make_pipeline(plain()), cv=2))
    ),
}


@pytest.mark.parametrize("is_routed", [False, True])
@pytest.mark.parametrize("name", WRAPPERS)
def test_weights_arrive(name, is_routed):
    with config_context(enable_metadata_routing=is_routed):
        model = make_trainer(WRAPPERS[name]).fit(DATA, DATA, seed=0)
        assert model.estimator.predict_proba(["aa"])[0, 1] == pytest.approx(0.75, abs=0.04)


def test_weights_reach_the_pipeline_under_the_calibration_and_the_stack():
    calibrated, stacked = (
        make_trainer(WRAPPERS[name]).fit(DATA, DATA, 0).estimator
        for name in ("calibrated", "stacking")
    )
    for inner in (calibrated.calibrated_classifiers_[0].estimator, stacked.estimators_[0]):
        assert inner.predict_proba(["aa"])[0, 1] == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("name", ["voting", "calibrated", "search by f1", "tuned"])
def test_weighted_wrapper_can_be_saved(tmp_path, name):
    model = make_trainer(WRAPPERS[name]).fit(DATA, DATA, seed=0)
    save_model(model, tmp_path)
    assert (
        load_model(tmp_path, trust=True).predict_proba(["aa"]) == model.predict_proba(["aa"])
    ).all()


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (CalibratedClassifierCV(on_texts(KNeighborsClassifier())), "KNeighborsClassifier takes no"),
        (on_texts(CalibratedClassifierCV(KNeighborsClassifier())), "KNeighborsClassifier takes no"),
        (
            search(plain(), grid={"logisticregression": [KNeighborsClassifier()]}),
            "KNeighborsClassifier takes no",
        ),
        (FixedThresholdClassifier(FrozenEstimator(plain())), "FrozenEstimator takes no"),
        (search(on_texts(AdaBoostClassifier())), "cannot pass sample weights.*AdaBoost"),
    ],
)
def test_weights_that_would_be_dropped_are_refused_before_training(estimator, message):
    with pytest.raises(InputError, match=message):
        make_trainer(estimator).require_weights()
