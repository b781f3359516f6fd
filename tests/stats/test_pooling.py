"""Pooling folds that are each trained with several seeds."""

import numpy as np
import pytest
from scipy.special import expit

from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.predictions import Predictions
from evenhand.stats.gaps import Gap
from evenhand.workflows.compare.pooling import OutOfFold, pool

GAP = Gap("fpr", ("a",))
ROWS, FOLDS = 600, 3


def out_of_fold(flags):
    """From seeds × rows. Every row is harmless, and the even ones are in the group "a"."""
    scheme, groups = LabelScheme((0, 1), (1,)), Membership.exclusive("ab", np.arange(ROWS) % 2)
    labels, folds = np.zeros(ROWS, dtype=int), np.split(np.arange(ROWS), FOLDS)
    seeds = [Predictions(scheme, labels, each.astype(int), groups) for each in flags]
    return OutOfFold([seed.take(fold) for seed in seeds for fold in folds], FOLDS)


def change_in_gap(before, after):
    pooled = pool({"baseline": out_of_fold(before), "reweigh": out_of_fold(after)}, GAP)
    return pooled.methods["reweigh"].against["baseline"].gap


def drawn(random, rates, seeds=1):
    return random.random((seeds, ROWS)) < np.resize(rates, ROWS)


def test_the_figure_is_the_mean_of_each_seeds_own():
    random = np.random.default_rng(0)
    before, after = drawn(random, [0.5, 0.1], 4), drawn(random, [0.4, 0.1], 4)
    biases = [flags[:, ::2].mean() - flags[:, 1::2].mean() for flags in (before, after)]
    assert change_in_gap(before, after).value == pytest.approx(biases[1] - biases[0])


def test_seeds_that_agree_add_no_evidence():
    random = np.random.default_rng(1)
    before, after = drawn(random, [0.5, 0.1]), drawn(random, [0.4, 0.1])
    one, five = (change_in_gap(before.repeat(n, 0), after.repeat(n, 0)) for n in (1, 5))
    assert (five.low, five.high) == pytest.approx((one.low, one.high), abs=0.012)


@pytest.mark.slow
def test_the_interval_holds_the_truth_where_the_luck_of_training_is_most_of_the_noise():
    """The method is the baseline with other seeds, so the true change is 0."""
    random, held = np.random.default_rng(2), 0
    for _ in range(20):
        ease, in_a = random.logistic(size=ROWS), np.arange(ROWS) % 2 == 0
        luck = random.normal(0, 1, (2, 3, FOLDS)).repeat(ROWS // FOLDS, axis=2)
        flags = random.random(luck.shape) < expit(4 * (ease + np.where(in_a, luck, -3)))
        change = change_in_gap(*flags)
        held += change.low <= 0 <= change.high
    assert held >= 17
