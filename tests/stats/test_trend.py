import math
import runpy
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from evenhand.stats.armitage import Series, trend_deviate, upper_tail
from evenhand.stats.equality import holm

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "trend_error_rates.py"))


def series(events, rows):
    """From each period's counts."""
    counts = np.concatenate([events, np.subtract(rows, events)]).astype(float)
    periods, is_event = np.tile(np.arange(len(rows)), 2), np.repeat([True, False], len(rows))
    whole = Series(periods, is_event, counts, counts, counts, None, np.zeros_like(periods))
    return whole.take(np.flatnonzero(counts))


def test_on_many_rows_it_is_the_correlation_of_outcome_and_period():
    counted = series([900, 950, 1010, 1040], [10_000] * 4)
    single = (
        np.repeat(each, counted.counts.astype(int)) for each in (counted.periods, counted.is_event)
    )
    expected = stats.pearsonr(*single).statistic * math.sqrt(40_000 - 1)
    assert trend_deviate(counted) == pytest.approx(expected, abs=0.02)
    assert trend_deviate(replace(counted, is_event=~counted.is_event)) == -trend_deviate(counted)


def test_a_few_events_in_a_quiet_stretch_get_no_less_than_their_exact_chance():
    rows = [60, 20, 6, 3, 1]
    periods = np.repeat(range(5), rows)
    exact = np.mean([sum(each) >= 8 for each in combinations(periods.tolist(), 3)])
    normal = upper_tail((8 - 3 * periods.mean()) / (periods.std() * math.sqrt(3)))
    assert normal < exact / 10
    assert exact <= upper_tail(trend_deviate(series([0, 0, 1, 2, 0], rows))) < 4 * exact


def test_the_scale_of_the_weights_does_not_matter():
    plain = series([3, 8, 20], [100] * 3)
    scaled = replace(plain, mass=50 * plain.mass, squares=2500 * plain.squares)
    assert trend_deviate(scaled) == pytest.approx(trend_deviate(plain))


def test_one_authors_burst_is_no_trend():
    burst = series([2, 2, 40], [200] * 3)
    single = burst.take(np.repeat(np.arange(6), burst.counts.astype(int)))
    single = replace(single, counts=np.ones(600), mass=np.ones(600), squares=np.ones(600))
    authors = np.where(single.is_event & (single.periods == 2), -1, np.arange(600))
    assert trend_deviate(single) > 5
    assert trend_deviate(replace(single, clusters=authors)) < 1.5


@pytest.mark.parametrize(("events", "rows"), [([0, 0], [9, 9]), ([9, 9], [9, 9]), ([4], [9])])
def test_there_is_no_test_without_both_outcomes_and_two_periods(events, rows):
    assert trend_deviate(series(events, rows)) is None


def test_holms_correction_by_hand():
    assert holm([0.04, None, 0.01, 0.03, 0.9]) == pytest.approx([0.09, None, 0.04, 0.09, 0.9])


@pytest.mark.slow
@pytest.mark.parametrize("case", ["five groups", "a changing mix of groups and labels"])
def test_a_steady_log_seldom_raises_a_trend(case):
    assert SIMULATION["false_alarms"](SIMULATION["STEADY"][case], 100) <= 0.07


@pytest.mark.slow
def test_a_rise_from_3_to_10_percent_is_named():
    assert SIMULATION["named"](SIMULATION["RISE"], 100) >= 0.9
