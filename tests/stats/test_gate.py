import pytest
from stats.gate_simulation import gate_pass_rate

pytestmark = pytest.mark.slow


def test_gate_passes_equally_good_retrains():
    assert gate_pass_rate(first_groups_fpr=0.1, runs=100) >= 0.95


def test_gate_fails_a_model_that_doubles_one_groups_false_positives():
    assert gate_pass_rate(first_groups_fpr=0.2, runs=100) <= 0.10
