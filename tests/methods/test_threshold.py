from dataclasses import replace

import numpy as np
import pytest
from planted import forum, forum_problem, pose
from sklearn.metrics import f1_score

from evenhand.methods.controls import Threshold, matching_threshold
from evenhand.models.linear import LinearTrainer
from evenhand.stats.harm import Limits


def gap_and_recall(data, flags):
    harmless, codes = data.labels == 0, data.groups.codes
    fprs = {
        name: flags[harmless & (codes == at)].mean() for at, name in enumerate(data.groups.names)
    }
    minority = fprs.pop("skaters")
    return abs(minority - np.mean(list(fprs.values()))), flags[~harmless].mean()


def flags_of(model, data):
    return np.array(model.predict(data.texts), dtype=bool)


def keeps_the_limits(data, before, after, limits):
    rude = data.labels == 1
    if after[rude].mean() < (1 - limits.recall_budget) * before[rude].mean():
        return False
    for inside in data.groups.matrix.T:
        old, new = (f1_score(rude[inside], f[inside], average="macro") for f in (before, after))
        floor = (1 - limits.group_recall_budget) * before[inside & rude].sum()
        rises = after[inside & ~rude].sum() > before[inside & ~rude].sum()
        if rises or new < 0.95 * old or after[inside & rude].sum() < floor:
            return False
    return True


@pytest.fixture(scope="module")
def problem():
    """Its validation rows are enough for every limit to count in every group."""
    train, validation, _ = forum()
    return pose(validation, train, LinearTrainer(), minority=["skaters"])


@pytest.mark.slow
@pytest.mark.parametrize("limits", [Limits(), Limits(0.02, 0.03)])
def test_threshold_takes_the_smallest_gap_that_brute_force_finds_within_the_limits(problem, limits):
    data, scores = problem.validation, problem.validation_probabilities[:, 1]
    before = scores > 0.5
    options = sorted(np.unique(scores), key=lambda cut: gap_and_recall(data, scores > cut)[0])
    best = next(
        scores > cut
        for cut in options
        if gap_and_recall(data, scores > cut)[1] > 0.7
        and keeps_the_limits(data, before, scores > cut, limits)
    )
    after = flags_of(Threshold().apply(replace(problem, limits=limits)).model, data)
    assert keeps_the_limits(data, before, after, limits)
    assert gap_and_recall(data, after)[0] == pytest.approx(gap_and_recall(data, best)[0])
    assert gap_and_recall(data, after)[0] < gap_and_recall(data, before)[0]


@pytest.mark.slow
def test_threshold_changes_no_ranking(problem):
    scores = Threshold().apply(problem).model.predict_proba(problem.validation.texts)[:, 1]
    assert (np.diff(scores[np.argsort(problem.validation_probabilities[:, 1])]) >= -1e-12).all()


@pytest.mark.slow
def test_baseline_is_kept_where_there_is_no_gap_to_narrow(problem):
    strict = problem.baseline.with_threshold(0.999999)
    result = Threshold().apply(pose(problem.train, problem.validation, None, strict, ["skaters"]))
    assert result.model is strict
    assert "no threshold" in result.kept


@pytest.mark.parametrize("shift", [-3.0, -1.0, 1.0])
def test_control_has_the_other_models_validation_recall(shift):
    problem = forum_problem()
    data = problem.validation
    other = LinearTrainer(c=1).fit(forum()[2], data, 0).shifted(shift)
    control = problem.baseline.with_threshold(matching_threshold(problem, other))
    recalls = [gap_and_recall(data, flags_of(model, data))[1] for model in (control, other)]
    assert recalls[0] == recalls[1]


def test_control_for_the_baseline_is_the_baseline():
    assert matching_threshold(forum_problem(), forum_problem().baseline) == 0.5
