from dataclasses import replace

import numpy as np
import pytest
from planted import dataset, forum
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from evenhand.data.text import tokens
from evenhand.errors import InputError
from evenhand.models.linear import logistic_regression
from evenhand.models.references import make_trainer, require_savable
from evenhand.models.store import load_model, save_model


def fit(classifier, data=None, seed=0, **vectoriser):
    data = data or forum()[1]
    pipeline = make_pipeline(TfidfVectorizer(**vectoriser), classifier)
    return make_trainer(pipeline).fit(data, data, seed)


@pytest.mark.parametrize(
    "classifier",
    [LogisticRegression(), LinearSVC(), MultinomialNB(), CalibratedClassifierCV(LinearSVC(), cv=2)],
    ids=lambda classifier: type(classifier).__name__,
)
def test_saved_pipeline_decides_as_the_users_own_does(tmp_path, classifier):
    _, train, test = forum()
    save_model(fit(classifier), tmp_path)
    own = make_pipeline(TfidfVectorizer(), clone(classifier)).fit(train.texts, train.labels)
    assert load_model(tmp_path).predict(test.texts) == own.predict(test.texts).tolist()


def test_features_are_never_made_dense(monkeypatch):
    for kind in (sparse.csr_matrix, sparse.csr_array):
        monkeypatch.setattr(kind, "toarray", lambda *_, **__: pytest.fail("made dense"))
    assert fit(logistic_regression(9)).predict(["what a useless post"]) == [1]


def test_users_estimator_is_left_unfitted():
    classifier = LogisticRegression()
    fit(classifier)
    assert not hasattr(classifier, "coef_")


def test_seed_fills_in_only_an_unset_random_state():
    def scores(seed, own=None):
        return fit(SGDClassifier(random_state=own), seed=seed).predict_proba(["nice one"]).tolist()

    assert scores(1) == scores(1) == scores(2, own=1) != scores(2)


WEIGHTED = replace(dataset(["same words"] * 2, [0, 1]), weights=np.array([1.0, 3.0]))


def test_weights_reach_the_last_step_of_a_nested_pipeline():
    model = fit(make_pipeline(LogisticRegression()), WEIGHTED)
    assert model.predict_proba(["same words"])[0, 1] == pytest.approx(0.75, abs=1e-3)


def test_classifier_that_takes_no_weights_is_named():
    with pytest.raises(InputError, match="KNeighborsClassifier takes no sample weights"):
        fit(KNeighborsClassifier(), WEIGHTED)


def test_custom_types_load_only_with_trust(tmp_path, command_line):
    model = fit(LogisticRegression(), analyzer=tokens)
    save_model(model, tmp_path)
    with pytest.raises(InputError, match=r"custom types \(.*tokens\).*--trust"):
        load_model(tmp_path)
    trusted = load_model(tmp_path, trust=True)
    assert (trusted.predict_proba(["nice one"]) == model.predict_proba(["nice one"])).all()


def test_pipeline_that_cannot_be_saved_is_refused_before_training():
    pipeline = make_pipeline(TfidfVectorizer(analyzer=lambda text: [text]), LogisticRegression())
    with pytest.raises(InputError, match="Replace lambdas"):
        require_savable(make_trainer(pipeline))


def test_classifier_without_a_vectoriser_gets_the_fix():
    with pytest.raises(InputError, match="begin the pipeline with a vectoriser"):
        make_trainer(LogisticRegression()).fit(forum()[1], forum()[1], seed=0)


@pytest.mark.parametrize("thing", [len, LogisticRegression])
def test_what_is_not_an_estimator_is_refused(thing):
    with pytest.raises(InputError, match="cannot be refitted"):
        make_trainer(thing)
