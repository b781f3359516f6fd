import numpy as np
import pytest
from planted import RecordingTrainer, dataset, forum_problem, pose
from sklearn.linear_model import LogisticRegression

from evenhand.errors import InputError
from evenhand.methods.resampling import Smote, blend
from evenhand.models.linear import LinearTrainer

LABELS = np.repeat([0, 1, 2], [60, 20, 9])
POINTS = np.random.default_rng(0).normal(size=(len(LABELS), 3))


@pytest.fixture(scope="module")
def blends():
    return blend(POINTS, LABELS, 5, np.random.default_rng(0))


def test_classes_end_up_equal_in_size(blends):
    assert np.bincount([*LABELS, *LABELS[blends.first]]).tolist() == [60, 60, 60]


def test_each_point_lies_between_a_row_and_one_of_its_five_nearest_in_its_class(blends):
    for first, second in zip(blends.first, blends.second, strict=True):
        distances = np.linalg.norm(POINTS - POINTS[first], axis=1)
        distances[LABELS[first] != LABELS] = np.inf
        assert second in np.argsort(distances)[1:6]
    assert 0 <= blends.share.min() < 0.1 < 0.9 < blends.share.max() <= 1


def test_class_of_one_row_is_copied():
    blends = blend(POINTS[:4], np.array([0, 0, 0, 1]), 5, np.random.default_rng(0))
    assert blends.first.tolist() == blends.second.tolist() == [3, 3]


@pytest.mark.slow
def test_linear_model_is_the_one_fitted_on_the_interpolated_vectors():
    problem = forum_problem()
    train = problem.train
    sparse = problem.trainer.features(train, 0)
    blends, rows = blend(sparse, train.labels, 5, problem.random()), sparse.toarray()
    starts, ends = rows[blends.first], rows[blends.second]
    expected = LogisticRegression(tol=1e-8, max_iter=500).fit(
        np.vstack([rows, starts + blends.share[:, None] * (ends - starts)]),
        np.concatenate([train.labels, train.labels[blends.first]]),
        # A weight of 4 on every row is C=4, in a spelling that every scikit-learn takes.
        np.full(len(rows) + len(starts), 4.0),
    )
    found = Smote().apply(problem).model.predict_proba(train.texts)
    np.testing.assert_allclose(found, expected.predict_proba(rows), atol=5e-3)


def test_baseline_is_kept_where_the_classes_are_equal():
    data = dataset(["good day", "bad day"], [0, 1])
    assert "already equal" in Smote().apply(pose(data, data, LinearTrainer())).kept


def test_model_without_features_is_refused_with_those_that_fit():
    with pytest.raises(InputError, match="linear, mlp"):
        Smote().check(RecordingTrainer([]), dataset(["a", "b"], [0, 1]))
