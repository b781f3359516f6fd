"""Groups that overlap in so many ways that the audit cannot resample every combination."""

import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand.stats.counts import ContingencyTable
from evenhand.stats.equality import Outcomes, equal_rates_p_value

pytestmark = pytest.mark.slow

ROWS = 12_000


def log_with(shares, fpr):
    random = np.random.default_rng(0)
    members = random.random((ROWS, len(shares))) < shares
    labels = random.random(ROWS) < 0.2
    flags = random.random(ROWS) < np.where(labels, 0.7, fpr)
    log = pl.DataFrame(members).with_columns(label=labels, pred=flags)
    return log, log.columns[:-2]


def shuffled_p_value(members, flags):
    """Pearson's statistic for overlapping groups, against shuffles of the rows themselves."""
    weights = members / members.sum(axis=0)
    contrasts = weights[:, 1:] - weights[:, :1]
    precision = np.linalg.inv(contrasts.T @ contrasts)
    # The statistic is the same for the rows that were not flagged, which may be fewer.
    flags = flags if flags.mean() < 0.5 else ~flags
    random = np.random.default_rng(1)
    places = [random.choice(len(flags), flags.sum(), replace=False) for _ in range(2000)]
    differences = np.array([contrasts[at].sum(axis=0) for at in [np.flatnonzero(flags), *places]])
    statistics = (differences @ precision * differences).sum(axis=1)
    return np.mean(statistics >= statistics[0])


@pytest.mark.parametrize(
    ("shares", "fpr"),
    [
        pytest.param([0.3] * 18, 0.05, id="large groups"),
        pytest.param([0.3] * 18 + [0.0005, 0.001, 0.002], 0.05, id="some tiny groups"),
        pytest.param([0.3] * 18, 0.002, id="rare flags"),
        pytest.param([0.3] * 18 + [0.001], 0.97, id="nearly all flagged"),
    ],
)
def test_the_p_value_of_equal_rates_is_that_of_shuffling_the_rows(shares, fpr):
    log, names = log_with(shares, fpr)
    harmless = log.filter(~pl.col("label") & pl.any_horizontal(names))
    assert harmless.n_unique() > 5000
    table = ContingencyTable.of(evenhand.audit(data=log, y_pred="pred", members=names).predictions)
    found = equal_rates_p_value([Outcomes.false_positives(table)])
    expected = shuffled_p_value(harmless[names].to_numpy(), harmless["pred"].to_numpy())
    assert found == pytest.approx(expected, abs=0.045)


def test_f1_interval_is_that_of_the_group_audited_alone():
    log, names = log_with([0.3] * 18, 0.05)
    together = evenhand.audit(data=log, y_pred="pred", members=names).to_dict()
    alone = evenhand.audit(data=log, y_pred="pred", members=names[:2]).to_dict()
    for name in names[:2]:
        expected = alone["groups"][name]["f1"]
        assert together["groups"][name]["f1"] == pytest.approx(expected, abs=0.0015)
