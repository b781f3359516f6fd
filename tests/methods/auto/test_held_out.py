from dataclasses import replace

import numpy as np
import pytest
from planted import BINARY, THREE_CLASSES, forum_problem, predicted

from evenhand.data.dataset import Dataset
from evenhand.data.membership import Membership
from evenhand.methods.auto.blend import blend
from evenhand.methods.auto.held_out import (
    Candidate,
    HeldOut,
    Smoothing,
    choose,
    cross_folds,
    try_out,
)
from evenhand.methods.base import Aim
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits, harm_checks

ROWS = 6000


def held_out_of(labels, groups, before, scheme=BINARY, gap=None):
    data = Dataset.of([""] * len(labels), labels, scheme, groups)
    return HeldOut(data, before, Aim(gap or Gap("fpr"), Limits()))


@pytest.fixture(scope="module")
def offset_scores():
    """Log-odds that are one too high in the first of two groups, and that group's rows."""
    random = np.random.default_rng(0)
    labels, is_first = random.integers(2, size=(2, ROWS))
    log_odds = 3 * labels - 1.5 + random.normal(size=ROWS) + is_first
    groups = Membership.exclusive(["a", "b"], 1 - is_first)
    held_out = held_out_of(labels, groups, (log_odds > 0).astype(int), gap=Gap("fpr", ("a",)))
    return held_out, Smoothing(held_out, log_odds), log_odds, is_first


@pytest.mark.parametrize(("scheme", "kind"), [(BINARY, "fpr"), (THREE_CLASSES, "tpr")])
def test_gap_and_limits_equal_the_verdicts_on_overlapping_and_unknown_groups(scheme, kind):
    random = np.random.default_rng(1)
    labels, before, after = random.integers(len(scheme.classes), size=(3, ROWS))
    matrix, unknown = random.random((ROWS, 3)) < 0.4, random.random(ROWS) < 0.2
    groups, gap = Membership.overlapping("abc", matrix, unknown=unknown), Gap(kind)
    held_out = held_out_of(labels, groups, before, scheme, gap)
    confusion, pair = (
        held_out.confusion(held_out.mass(after)),
        gap.table(*predicted(groups, scheme, labels, before, after)),
    )
    checks = harm_checks(pair, kind, Limits(), pair.bootstrap())
    assert held_out.gaps(confusion) == pytest.approx(gap.size(pair.confusion()[1], pair.names))
    assert held_out.excesses(confusion) == pytest.approx([check.excess for check in checks])
    errors = [check.standard_error for check in checks]
    assert held_out.errors(after) == pytest.approx(errors, rel=0.15)


def test_sweep_equals_counting_each_threshold(offset_scores):
    held_out, _, log_odds, _ = offset_scores
    cuts = np.sort([-1, 0.3, log_odds[0]])
    one_by_one = [held_out.mass((log_odds > cut).astype(int)) for cut in cuts]
    np.testing.assert_array_equal(held_out.mass_above(log_odds, cuts), one_by_one)


def test_tiny_group_does_not_set_the_worst_fpr():
    codes = np.repeat([0, 1, 2], [100, 100, 1])
    before = np.repeat([1, 0, 1, 0, 1], [30, 70, 10, 90, 1])
    held_out = held_out_of(np.zeros(201, int), Membership.exclusive("abc", codes), before)
    assert held_out.summary(held_out.baseline)["worst_fpr"] == pytest.approx(0.3)


def test_blend_takes_the_useful_change_and_leaves_the_noise(offset_scores):
    _, smoothing, log_odds, is_first = offset_scores
    changes = np.column_stack([is_first, np.random.default_rng(2).normal(size=ROWS)])
    useful, noise, _ = blend(smoothing, log_odds, changes, margin=1, penalty=0.15)
    assert -1 < useful < -0.5
    assert abs(noise) < 0.15


def test_closing_the_gap_by_flagging_the_majority_more_is_not_usable(offset_scores):
    held_out, smoothing, log_odds, is_first = offset_scores
    # The step is so wide that no threshold can undo it.
    levelled_down = log_odds + (1 - is_first) * 40 * (np.arange(ROWS) % 4 == 0)
    trial = try_out(Candidate("down", None, levelled_down), held_out, smoothing, margin=1)
    assert not trial.is_usable
    assert choose([trial], held_out) is None


def test_a_threshold_lowers_the_worst_fpr_and_stays_inside_the_recall_budget(offset_scores):
    held_out, smoothing, log_odds, _ = offset_scores
    trial = try_out(Candidate("", None, log_odds), held_out, smoothing, margin=2)
    before = held_out.summary(held_out.baseline)
    assert trial.rates["worst_fpr"] < 0.8 * before["worst_fpr"]
    assert trial.rates["recall"] > 0.95 * before["recall"]


def test_one_missed_row_in_a_tiny_group_vetoes_nothing():
    codes, labels = np.repeat([0, 1, 0, 2], [200, 200, 200, 1]), np.repeat([0, 1], [400, 201])
    before = np.repeat([1, 0, 1, 0, 1], [80, 120, 20, 180, 201])
    after = np.repeat([1, -1, 1, -1, 2, -1], [20, 180, 20, 180, 200, 1])
    held_out = held_out_of(labels, Membership.exclusive("abc", codes), before)
    assert try_out(Candidate("", None, after * 1.0), held_out, None, margin=1).is_usable


def test_cross_fitting_keeps_an_authors_rows_in_one_fold():
    train = forum_problem().train
    authors = np.arange(len(train)) // 5
    for kept, held in cross_folds(replace(train, together=authors).take(np.arange(500)), 3, seed=0):
        assert not set(authors[kept]) & set(authors[held])
