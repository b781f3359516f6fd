from collections import Counter

import numpy as np
import pytest
from planted import RecordingTrainer, WordModel, dataset, forum_problem, pose, without_refitting

from evenhand.errors import InputError
from evenhand.methods.resampling import PreferentialSampling, resample


def cell_sizes(data, names):
    return Counter(zip(data.groups.in_any(names).tolist(), data.labels.tolist(), strict=True))


@pytest.mark.parametrize(("group", "names"), [(None, ["skaters"]), ("bakers", ["bakers"])])
def test_each_cell_gets_the_size_that_independence_gives_it(group, names):
    problem = without_refitting(forum_problem())
    train, result = problem.train, PreferentialSampling(group).apply(problem)
    inside = train.groups.in_any(names)
    assert cell_sizes(result.training, names) == {
        (side, label): round(sum(inside == side) * sum(train.labels == label) / len(train))
        for side in (False, True)
        for label in (0, 1)
    }


def test_rows_nearest_the_boundary_go_or_are_copied_first():
    inside = np.array([1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0], dtype=bool)
    is_positive = np.array([1, 1, 1, 1, 0, 0, 1, 1, 0, 0, 0, 0], dtype=bool)
    scores = np.array([0.9, 0.6, 0.8, 0.7, 0.1, 0.4, 0.9, 0.6, 0.1, 0.2, 0.4, 0.3])
    dropped, copied = resample(inside, is_positive, scores, np.ones(12, dtype=bool))
    assert (sorted(dropped), sorted(copied)) == ([1, 10], [5, 7])


def test_small_cell_is_copied_round_and_round():
    inside = np.arange(20) < 10
    is_positive = np.isin(np.arange(20), [*range(8), 10, 11])
    _, copied = resample(inside, is_positive, np.arange(20) / 20, np.ones(20, dtype=bool))
    assert copied.tolist() == [9, 8, 9, 10, 11, 10]


def problem_of(labels, groups, minority=("a",)):
    data = dataset([f"text {row}" for row in range(len(labels))], labels, groups)
    return pose(data, data, RecordingTrainer([WordModel({})]), minority=minority)


def test_rows_of_unknown_group_are_left_alone():
    problem = problem_of([1, 1, 1, 0, 1, 0, 0, 0, 1, 1, 0], [*"aaaabbbb", None, None, None])
    training = PreferentialSampling().apply(problem).training
    assert training.rows[~training.groups.is_known].tolist() == [8, 9, 10]
    assert set(cell_sizes(training.take(np.flatnonzero(training.rows < 8)), ["a"]).values()) == {2}


def test_baseline_is_kept_where_the_label_is_already_independent():
    result = PreferentialSampling().apply(problem_of([1, 0, 1, 0], "aabb"))
    assert "already independent" in result.kept


def test_baseline_is_kept_without_a_minority():
    assert "--minority" in PreferentialSampling().apply(problem_of([1, 0], "ab", ())).kept


def test_unknown_group_is_refused_with_the_known_ones():
    problem = problem_of([1, 0], "ab")
    with pytest.raises(InputError, match="The groups are: a, b"):
        PreferentialSampling("c").check(problem.trainer, problem.train)
