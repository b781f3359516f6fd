import numpy as np
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate, true_positive_rate
from planted import BINARY, THREE_CLASSES, membership, predicted
from scipy import stats
from sklearn.metrics import accuracy_score, confusion_matrix, f1_score, roc_auc_score

from evenhand.data.membership import Membership
from evenhand.data.predictions import Predictions
from evenhand.stats.audit import measure
from evenhand.stats.gaps import Gap
from evenhand.stats.intervals import Estimate, cautious_bounds, corrected_mean, proportion
from evenhand.stats.rates import auc, group_aucs

ORACLES = {
    "fpr": false_positive_rate,
    "recall": true_positive_rate,
    "f1": lambda labels, predictions: f1_score(labels, predictions, average="macro"),
    "accuracy": accuracy_score,
}


def random_rows(classes=2, rows=600):
    random = np.random.default_rng(0)
    labels, guesses = random.integers(classes, size=(2, rows))
    predictions = np.where(random.random(rows) < 0.6, labels, guesses)
    return random.choice(["a", "b", "c"], rows, p=[0.6, 0.3, 0.1]), labels, predictions


@pytest.mark.parametrize(
    ("scheme", "rate"),
    [*((BINARY, rate) for rate in ORACLES), (THREE_CLASSES, "f1"), (THREE_CLASSES, "accuracy")],
)
def test_rates_equal_fairlearns(scheme, rate):
    names, labels, predictions = random_rows(len(scheme.classes))
    audit = measure(*predicted(membership(names), scheme, labels, predictions), Gap("tpr"))
    frame = MetricFrame(
        metrics=ORACLES[rate], y_true=labels, y_pred=predictions, sensitive_features=names
    )
    found = {name: getattr(group, rate).value for name, group in audit.groups.items()}
    assert found == pytest.approx(frame.by_group.to_dict())
    assert getattr(audit.overall, rate).value == pytest.approx(frame.overall)


def test_overlapping_groups_counts_equal_a_masked_confusion_matrix():
    _, labels, predictions = random_rows()
    matrix = np.random.default_rng(1).random((600, 3)) < 0.4
    (rows,) = predicted(Membership.overlapping("abc", matrix), BINARY, labels, predictions)
    audit = measure(rows, Gap("fpr"))
    for group, inside in zip(audit.groups.values(), matrix.T, strict=True):
        expected = confusion_matrix(labels[inside], predictions[inside]).ravel().tolist()
        assert [group.tn, group.fp, group.fn, group.tp] == expected
    assert (audit.overall.rows, audit.ungrouped) == (600, sum(~matrix.any(axis=1)))


def test_f1_interval_is_near_a_bootstrap_over_rows():
    names, labels, predictions = random_rows()
    found = measure(*predicted(membership(names), BINARY, labels, predictions), Gap("fpr")).overall
    rows = np.random.default_rng(0).integers(600, size=(4000, 600))
    y, p = labels[rows], predictions[rows]
    f1s = [2 * ((y == c) & (p == c)).sum(1) / ((y == c).sum(1) + (p == c).sum(1)) for c in (0, 1)]
    expected = np.quantile(np.mean(f1s, axis=0), [0.025, 0.975])
    assert [found.f1.low, found.f1.high] == pytest.approx(expected, abs=0.004)


@pytest.mark.parametrize(("hits", "total"), [(0, 4), (9, 9), (0, 20), (7, 50), (990, 1000)])
def test_rate_interval_equals_scipys_wilson(hits, total):
    found, expected = proportion(hits, total), stats.binomtest(hits, total)
    assert (found.low, found.high) == pytest.approx(expected.proportion_ci(method="wilson"))


def test_rate_on_a_few_misses_takes_the_exact_bound_on_that_side():
    found, expected = proportion(999, 1000), stats.binomtest(999, 1000)
    assert found.low == pytest.approx(expected.proportion_ci(method="wilson").low)
    assert found.high == pytest.approx(expected.proportion_ci(method="exact").high)


@pytest.mark.parametrize(("hits", "total"), [(1, 1), (2, 5), (1, 60), (10, 100_000)])
def test_bound_that_rests_on_a_few_rows_equals_scipys_exact_one(hits, total):
    low, high = cautious_bounds(np.array([hits, total - hits]), np.full(2, total), 0.005)
    expected = stats.binomtest(hits, total).proportion_ci(0.99).low
    assert (low[0], 1 - high[1]) == pytest.approx((expected, expected))


@pytest.mark.parametrize(
    ("signed", "size"),
    [((-2, -3, -1), (2, 1, 3)), ((-1, -3, 2), (1, 0, 3)), ((2, 1, 3), (2, 1, 3))],
)
def test_size_of_an_estimate_covers_the_size_of_all_that_it_covered(signed, size):
    assert abs(Estimate(*signed)) == Estimate(*size)


def test_aucs_equal_scikit_learns_on_jigsaws_subsets():
    names, labels, _ = random_rows()
    scores = np.round(labels + np.random.default_rng(1).normal(size=600) + (names == "b"), 1)
    inside, positive = names == "b", labels == 1
    found = group_aucs(Predictions(BINARY, labels, labels, membership(names), scores), "b")
    subsets = {"subgroup": inside, "bpsn": inside != positive, "bnsp": inside == positive}
    for name, rows in subsets.items():
        expected = roc_auc_score(labels[rows], scores[rows])
        assert getattr(found, name).value == pytest.approx(expected)


def test_auc_of_one_pair_is_wide_and_of_none_is_undefined():
    assert auc(np.array([0.9]), np.array([0.1])).low < 0.5
    assert auc(np.array([0.9]), np.array([])) is None


def test_auc_intervals_cover_the_truth():
    truth, random = stats.norm.cdf(1 / np.sqrt(2)), np.random.default_rng(0)
    found = [auc(random.normal(1, size=40), random.normal(size=80)) for _ in range(500)]
    assert 0.93 <= np.mean([each.low <= truth <= each.high for each in found]) <= 0.98


def test_mean_across_runs_has_the_nadeau_bengio_interval():
    # The variance is 2.5, and t is 2.776 at four degrees of freedom.
    reach = 2.776445105 * np.sqrt((1 / 5 + 0.25) * 2.5)
    found = corrected_mean([1, 2, 3, 4, 5], test_over_train=0.25)
    assert (found.value, found.low, found.high) == pytest.approx((3, 3 - reach, 3 + reach))


def test_one_run_has_no_interval():
    assert corrected_mean([0.3], 0.25) is None
