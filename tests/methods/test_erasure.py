import numpy as np
import pytest
from planted_bios import accuracy, applied, needs_torch, problem
from sklearn.linear_model import LogisticRegression

from evenhand.methods.representations import Grouped, inlp, leace


def planted(groups, rows=900, seed=0):
    """Correlated features, whose mean depends on the group."""
    fixed, random = np.random.default_rng(9), np.random.default_rng(seed)
    codes = np.arange(rows) % groups
    means, mixing = 2 * fixed.normal(size=(groups, 8)), fixed.normal(size=(8, 8))
    return (random.normal(size=(rows, 8)) + means[codes]) @ mixing + 3, codes


def probe_accuracy(features, codes):
    return LogisticRegression(solver="newton-cg").fit(features, codes).score(features, codes)


@pytest.mark.parametrize("groups", [2, 3])
def test_after_leace_no_linear_probe_learns_and_one_did_before(groups):
    features, codes = planted(groups)
    eraser = leace(features, np.eye(groups)[codes], np.ones(len(codes)))
    probe = LogisticRegression(solver="newton-cg").fit(eraser(features), codes)
    assert probe_accuracy(features, codes) > 0.95
    assert np.abs(probe.predict_proba(eraser(features)) - 1 / groups).max() < 1e-6
    assert eraser.rank == groups - 1


@pytest.mark.parametrize("groups", [2, 4])
def test_leace_equals_the_concept_erasure_librarys(groups):
    torch, library = pytest.importorskip("torch"), pytest.importorskip("concept_erasure")
    features, codes = planted(groups)
    concept = np.eye(groups)[codes]
    theirs = library.LeaceEraser.fit(
        torch.tensor(features), torch.tensor(concept), shrinkage=False, constrain_cov_trace=False
    )
    ours = leace(features, concept, np.ones(len(codes)))
    np.testing.assert_allclose(ours.matrix, theirs.P, atol=1e-8)
    np.testing.assert_allclose(ours(features), theirs(torch.tensor(features)), atol=1e-8)


def test_leace_reads_a_weight_as_that_many_copies_despite_a_dead_feature():
    features, codes = planted(2, rows=60)
    features[:, 0], weights = 1, 1 + np.arange(60) % 3
    copies = np.repeat(np.arange(60), weights)
    weighed = leace(features, np.eye(2)[codes], weights.astype(float))
    copied = leace(features[copies], np.eye(2)[codes[copies]], np.ones(len(copies)))
    np.testing.assert_allclose(weighed(features), copied(features), atol=1e-8)


def test_inlp_projects_until_a_probe_is_at_chance_and_then_stops():
    codes, noise = np.arange(900) % 2, np.random.default_rng(0).normal(size=(2, 900, 8))
    train, held_out = (Grouped(each + codes[:, None], codes, np.ones(900)) for each in noise)
    eraser = inlp(train, held_out, rounds=20)
    np.testing.assert_allclose(eraser.matrix @ eraser.matrix.T, eraser.matrix, atol=1e-10)
    assert probe_accuracy(eraser(train.features), codes) < 0.56
    assert probe_accuracy(train.features, codes) > 0.9
    assert 0 < eraser.rank < 8


def test_a_folded_layer_equals_erasing_and_then_the_layer():
    features, codes = planted(2)
    eraser, layer = leace(features, np.eye(2)[codes], np.ones(900)), features[:3]
    weights, intercepts = eraser.folded(layer, np.arange(3.0))
    expected = eraser(features) @ layer.T + np.arange(3)
    np.testing.assert_allclose(features @ weights.T + intercepts, expected, atol=1e-8)


@needs_torch
def test_after_leace_both_groups_have_the_same_mean_logit():
    def difference(model):
        odds = np.diff(np.log(model.predict_proba(problem().train.texts)))[:, 0]
        female = problem().train.groups.codes == 0
        return abs(odds[female].mean() - odds[~female].mean())

    assert difference(applied("leace").model) < 1e-3 < 1 < difference(problem().baseline)


@needs_torch
@pytest.mark.parametrize("method", ["leace", "inlp"])
def test_erasing_within_labels_spares_a_task_that_goes_with_the_group(method):
    assert accuracy(applied(f"{method},within_label=true").model) > 0.97


def test_inlp_erases_a_rare_group_that_plain_accuracy_would_miss():
    random = np.random.default_rng(0)
    codes = (random.random(4000) < 0.08).astype(int)
    features = random.normal(size=(4000, 4)) + np.outer(codes, [1.2, 0, 0, 0])
    halves = (Grouped(features[at::2], codes[at::2], np.ones(2000)) for at in (0, 1))
    assert inlp(*halves, rounds=10).matrix[0, 0] < 0.05
