"""The gate's error rates, briefly. benchmarks/gate_error_rates.py measures them at length."""

from collections import Counter

import numpy as np
import pytest
from stats.retrains import Retrain, Vendors, ruling

from evenhand.stats.evaluation import Evaluation
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits


def outcomes(retrain, rows, runs):
    random = np.random.default_rng(0)
    return Counter(ruling(retrain.sample(rows, random)).outcome for _ in range(runs))


@pytest.mark.slow
def test_an_equally_good_retrain_passes_on_five_thousand_rows():
    assert outcomes(Retrain((0.4, 0.3, 0.2, 0.1)), 5000, runs=30)["pass"] >= 27


@pytest.mark.slow
def test_a_model_that_doubles_one_groups_false_positives_fails():
    worse = Retrain((0.4, 0.3, 0.2, 0.1), fpr_rise=(0, 0.06, 0, 0))
    assert outcomes(worse, 5000, runs=10) == {"fail": 10}


@pytest.mark.slow
@pytest.mark.parametrize("rate", ["recall", "flag_rate"])
def test_a_matched_threshold_passes_an_equal_vendor_and_not_a_doubled_fpr(rate):
    random = np.random.default_rng(0)
    equal = Counter(Vendors().matched(5000, rate, random).ruling.outcome for _ in range(10))
    assert equal["pass"] >= 8
    assert not Vendors(fpr=0.12, groups=60).matched(1500, rate, random).ruling.passed


@pytest.mark.parametrize(("rows", "is_proved"), [(400, False), (20_000, True)])
def test_a_verdict_claims_no_harm_only_where_the_gate_would_pass(rows, is_proved):
    better = Retrain((0.5, 0.5), fpr_rise=-0.015).sample(rows, np.random.default_rng(0))
    evaluation = Evaluation(*better, Gap("fpr"), Limits())
    verdict = evaluation.verdict
    assert verdict.harm_ruled_out == evaluation.ruling.passed == is_proved
    assert any("Harm is not ruled out. The recall" in e for e in verdict.reasons) != is_proved


def test_a_verdict_rules_out_no_harm_on_only_the_rows_that_the_old_model_flags():
    pair = Retrain((0.5, 0.5), fpr_rise=-0.015).sample(20_000, np.random.default_rng(0))
    flagged = np.flatnonzero(pair[0].flags & pair[1].flags)
    verdict = Evaluation(*(each.take(flagged) for each in pair), Gap("fpr"), Limits()).verdict
    assert not verdict.proof.not_ruled_out
    assert verdict.harm_ruled_out is False
    assert any("review queue" in each for each in verdict.reasons)
