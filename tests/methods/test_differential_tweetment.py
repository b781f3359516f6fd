from dataclasses import replace

import numpy as np
import pytest
from planted import RecordingTrainer, WordModel, dataset, forum_problem, pose

from evenhand.methods.resampling import DifferentialTweetment, scaled_ranks, select

RANKS = np.array([1.0, 0.8, 0.1, 0.0, -0.7, -1.0, np.nan])
MARGINS = np.array([0.9, 0.1, 0.0, 0.0, 0.2, 0.6, 0.0])
IS_POSITIVE = np.array([1, 0, 1, 1, 1, 0, 1], dtype=bool)


def test_ranks_are_evenly_spaced_and_zero_at_the_median():
    values = np.array([0.01, 0.02, 0.03, 0.5, 0.99])
    np.testing.assert_allclose(scaled_ranks(values, values), [-1, -0.5, 0, 0.5, 1])


def test_tied_values_share_their_mean_rank():
    ranks = scaled_ranks(np.array([0, 1, np.nan]), np.array([0.0, 0, 0, 1, 1]))
    np.testing.assert_allclose(ranks, [-0.5, 0.75, np.nan])


@pytest.mark.parametrize(
    ("weight", "count", "deleted", "duplicated"),
    [
        (0.1, 3, [0, 5], [1]),  # candidacies 0.91, 0.79, 0.1, -, 0.68, 0.94
        (1.0, 3, [5], [1, 4]),  # 0.1, 0.7, 0.1, -, 0.5, 0.4
        (10.0, 2, [2], [1]),  # -8, -0.2, 0.1, -, -1.3, -5
        (1.0, 99, [0, 2, 5], [1, 4]),
    ],
)
def test_selection_equals_a_hand_calculation(weight, count, deleted, duplicated):
    chosen = select(RANKS, MARGINS, IS_POSITIVE, weight, count)
    assert [sorted(rows) for rows in chosen] == [deleted, duplicated]


def model_with_bias(tenths):
    """Flags that many of group a's ten harmless rows or, if negative, of group b's."""
    return WordModel({f"{'ab'[tenths < 0]}{row}": 3 for row in range(abs(tenths))})


def scripted(*biases):
    texts = [f"{group}{row}" for group in "ab" for row in range(20)]
    data = dataset(texts, np.tile(np.repeat([0, 1], 10), 2), [text[0] for text in texts])
    baseline, *models = map(model_with_bias, biases)
    return pose(data, data, RecordingTrainer(models), baseline, minority=["a"])


@pytest.mark.parametrize(
    ("biases", "kept_round", "fits"),
    [
        pytest.param((8, 5, 3, 4, 0), 2, 3, id="stops shrinking"),
        pytest.param((8, 5, -2, 0), 2, 2, id="changes sign"),
        pytest.param((8, 2, -5, 0), 1, 2, id="overshoots"),
        pytest.param((8, 7, 6, 5, 4, 3), 4, 4, id="reaches the cap"),
    ],
)
def test_round_nearest_zero_is_kept(biases, kept_round, fits):
    problem = scripted(*biases)
    result = DifferentialTweetment(weight=1, rows=2, rounds=4).apply(problem)
    assert result.model is problem.trainer.models[kept_round - 1]
    assert result.training is problem.trainer.fits[kept_round - 1]
    assert len(problem.trainer.fits) == fits


def test_weight_is_chosen_on_the_validation_bias():
    result = DifferentialTweetment(rows=2, rounds=1).apply(scripted(8, 7, 6, 2, -3, 9))
    assert result.diagnostics["weight"] == 1.0


def test_baseline_is_kept_where_no_round_helps():
    problem = scripted(5, 6)
    result = DifferentialTweetment(rows=2).apply(problem)
    assert result.model is problem.baseline
    assert "no round" in result.kept


def test_inferred_proportions_rank_the_rows():
    problem = scripted(8, 0)
    likeness = np.linspace(0, 1, 40)
    groups = replace(problem.train.groups, proportions=np.column_stack([likeness, 1 - likeness]))
    problem = replace(problem, train=replace(problem.train, groups=groups))
    training = DifferentialTweetment(weight=1e-3, rows=2).apply(problem).training
    assert training.rows.tolist() == list(range(1, 39))


def test_planted_validation_bias_shrinks():
    result = DifferentialTweetment(weight=1, rows=100).apply(forum_problem())
    history = result.diagnostics["validation_bias_by_weight"]["1"]
    assert result.diagnostics["group"] == "skaters"
    assert abs(history[result.diagnostics["round"]]) < history[0] / 2
