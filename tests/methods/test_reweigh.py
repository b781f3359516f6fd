import numpy as np
import pytest
from planted import dataset, forum_problem, without_refitting
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from evenhand.errors import InputError
from evenhand.methods.registry import make_method
from evenhand.methods.resampling import classic_weights
from evenhand.models.references import make_trainer


def test_classic_weights_for_three_groups_equal_the_hand_calculation():
    labels = [1, 0, 0, 0, 1, 1, 0, 0, 1, 1, 1, 0]
    weights = classic_weights(dataset(["text"] * 12, labels, "aaaabbbbcccc"))
    assert weights == pytest.approx([2, *[2 / 3] * 3, *[1] * 4, *[2 / 3] * 3, 2])


def test_rows_of_unknown_group_keep_their_weight_and_move_no_other():
    known = classic_weights(dataset(["text"] * 5, [1, 0, 0, 1, 0], "aaabb"))
    more = classic_weights(dataset(["text"] * 7, [1, 0, 0, 1, 0, 1, 1], [*"aaabb", None, None]))
    assert more.tolist() == [*known, 1, 1]


def test_classic_weights_give_every_group_the_same_share_of_each_label():
    problem = without_refitting(forum_problem())
    rows = make_method("reweigh").apply(problem).training
    shares = [np.average(rows.labels, weights=rows.weights * each) for each in rows.groups.matrix.T]
    assert shares == pytest.approx([problem.train.labels.mean()] * 4)


def test_weight_goes_to_the_minoritys_harmless_rows_only():
    rows = make_method("reweigh,weight=8").apply(without_refitting(forum_problem())).training
    chosen = rows.groups.in_any(["skaters"]) & (rows.labels == 0)
    assert rows.weights.tolist() == np.where(chosen, 8, 1).tolist()


def test_pipeline_that_takes_no_weights_is_refused_before_training():
    trainer = make_trainer(make_pipeline(CountVectorizer(), KNeighborsClassifier()))
    with pytest.raises(InputError, match="takes no sample weights"):
        make_method("reweigh").check(trainer, forum_problem().train)
