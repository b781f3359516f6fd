import pickle

import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import evenhand
from evenhand import Debiaser
from evenhand.data.sample import synthetic_forum
from evenhand.models.references import make_trainer

TEXTS, NUMBERS, GROUPS = (column.to_list() for column in synthetic_forum(600))
LABELS = np.array(["ok", "toxic"])[NUMBERS]


class SparseOnly(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        assert sparse.issparse(X)
        return super().fit(X, y, sample_weight)


def pipeline():
    # Weights of 10 are C=10, in a spelling that every scikit-learn takes.
    return make_pipeline(TfidfVectorizer(), SparseOnly(class_weight={0: 10, 1: 10}))


@pytest.fixture(scope="module")
def fitted():
    return Debiaser(positive="toxic").fit(TEXTS, LABELS, groups=GROUPS)


@pytest.mark.parametrize("routing", [False, True])
def test_cross_validation_passes_the_groups_to_fit(routing):
    debiaser = Debiaser(pipeline(), method="reweigh", minority="skaters")
    with sklearn.config_context(enable_metadata_routing=routing):
        scores = cross_val_score(
            debiaser, TEXTS, NUMBERS, params={"groups": GROUPS}, cv=2, error_score="raise"
        )
    assert scores.min() > 0.8


@pytest.mark.slow
def test_grid_search_reaches_the_wrapped_pipelines_parameters():
    name, weak, strong = "estimator__sparseonly__class_weight", {0: 1, 1: 1e-4}, {0: 10, 1: 10}
    grid = {name: [weak, strong]}
    search = GridSearchCV(Debiaser(pipeline(), "obfuscate"), grid, cv=2, scoring="f1")
    assert search.fit(TEXTS, NUMBERS).best_params_ == {name: strong}


def test_predictions_are_the_likeliest_of_the_users_labels(fitted):
    assert fitted.classes_.tolist() == ["ok", "toxic"]
    likeliest = fitted.classes_[fitted.predict_proba(TEXTS).argmax(axis=1)]
    assert fitted.predict(TEXTS).tolist() == likeliest.tolist()


def test_clone_is_an_unfitted_classifier(fitted):
    assert is_classifier(fitted)
    with pytest.raises(NotFittedError):
        clone(fitted).predict(TEXTS)


def test_saved_and_pickled_copies_give_the_same_scores(fitted, tmp_path):
    fitted.save(tmp_path)
    for copy in (evenhand.load(tmp_path), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(copy.predict_proba(TEXTS), fitted.predict_proba(TEXTS))


def test_fitting_leaves_the_users_pipeline_unfitted():
    own = pipeline()
    Debiaser(own, method="obfuscate").fit(TEXTS, NUMBERS)
    assert not hasattr(own[-1], "coef_")


def test_keeping_the_baseline_is_not_silent():
    with pytest.warns(UserWarning, match="The baseline was kept"):
        debiaser = Debiaser(pipeline(), method="cda-swap").fit(TEXTS, NUMBERS)
    assert debiaser.model_ is debiaser.baseline_


def test_pipelines_are_told_apart_by_their_parameters_and_not_their_addresses():
    def described(stop_words):
        vectoriser = TfidfVectorizer(stop_words=stop_words, tokenizer=lambda text: text.split())
        return make_trainer(make_pipeline(vectoriser, LogisticRegression()))

    words = [f"w{n}" for n in range(61)]
    first, again, longer = described(words[:60]), described(words[:60]), described(words)
    assert first.describe() == again.describe() != longer.describe()


@pytest.mark.slow
@pytest.mark.parametrize("kind", [np.random.RandomState, np.random.default_rng])
def test_random_state_may_be_one_of_numpys(kind):
    texts, labels, groups = synthetic_forum(300)

    def scores(seed):
        debiaser = evenhand.Debiaser(method="reweigh", random_state=kind(seed))
        return debiaser.fit(texts, labels, groups).predict_proba(texts[:5]).tolist()

    assert scores(1) == scores(1) != scores(2)
    result = evenhand.debias(texts, labels, groups, method="reweigh", seed=kind(1))
    assert type(result.to_dict()["provenance"]["seed"]) is int
