import numpy as np
import pytest
from stats import many_groups, simulations
from stats.simulations import DAVIDSON_TEST_SIZES, TINY_SIZES, apart, overlapping

pytestmark = pytest.mark.slow

equal_groups = pytest.mark.parametrize(
    "groups",
    [apart(300, 300), apart(*DAVIDSON_TEST_SIZES), apart(*TINY_SIZES), overlapping()],
    ids=["two", "uneven", "tiny", "overlapping"],
)


@pytest.fixture(scope="module")
def audits():
    return simulations.audits_of_a_real_gap()


def test_rate_intervals_cover_the_truth():
    assert 0.93 <= simulations.rate_coverage() <= 0.98


@equal_groups
def test_gap_is_seldom_found_between_equal_groups(groups):
    assert simulations.gap_found_share(groups, 0.1) <= 0.07


@equal_groups
def test_spread_between_equal_groups_seldom_excludes_zero(groups):
    assert simulations.spread_excludes_zero_share(groups) <= 0.07


def test_real_gap_is_usually_found(audits):
    assert np.mean([audit.gap_found for audit in audits]) >= 0.85


def test_bias_intervals_cover_the_truth(audits):
    assert 0.92 <= np.mean([audit.bias.low <= 0.1 <= audit.bias.high for audit in audits]) <= 0.98


@pytest.mark.parametrize(("fprs", "minority"), [((0.25, 0.1), ("a",)), ((0.1, 0.1), ())])
def test_equally_good_model_is_seldom_called_better_or_worse(fprs, minority):
    shares = simulations.verdict_shares(fprs, fprs, minority, trials=100)
    assert max(shares["improved"], shares["gap fell"]) <= 0.05
    assert shares["harmful"] <= 0.05


def test_planted_fix_is_called_improved():
    assert simulations.verdict_shares((0.3, 0.1), (0.1, 0.06), trials=100)["improved"] >= 0.9


@pytest.mark.parametrize(("count", "is_equal"), many_groups.LAYOUTS)
def test_intervals_hold_however_the_rows_are_grouped(count, is_equal):
    assert min(many_groups.coverage(many_groups.Population(count, is_equal), 600).values()) >= 0.93


def test_gaps_are_seldom_claimed_among_many_small_groups():
    assert many_groups.false_claims(many_groups.Population(60, False), 200).max() <= 0.07
