"""The safety test, against the exact posteriors that it approximates."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import beta

from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.predictions import Predictions
from evenhand.stats.harm import Limits
from evenhand.stats.safety import RISK, SLACK, SafetyTest


def flagged_rows(*sizes):
    """For each group, that many abusive rows and as many harmless ones. All are flagged."""
    codes = np.repeat(np.arange(len(sizes)), 2 * np.array(sizes))
    groups = Membership.exclusive(list("abcdefgh")[: len(sizes)], codes)
    labels = np.arange(len(codes)) % 2
    return Predictions(LabelScheme((0, 1), (1,)), labels, np.ones_like(labels), groups)


def outlook_of(rows, lost, risks=None):
    """Of unflagging every harmless row, and the abusive ones in `lost`."""
    risks = np.random.default_rng(0).random(len(rows)) if risks is None else risks
    test, changed = SafetyTest(rows, risks, Limits()), rows.labels == 0
    changed[np.flatnonzero(rows.labels)[lost]] = True
    outlook = test.outlook(test.count([changed]))
    strains = dict(zip((each.name for each in test.limited), outlook.strains[0], strict=True))
    return bool(outlook.is_safe[0]), strains


@pytest.mark.parametrize(("rows", "lost"), [(100, 1), (100, 2), (300, 10), (300, 12)])
def test_the_chance_of_losing_too_much_recall_is_that_of_a_beta_posterior(rows, lost):
    _, strains = outlook_of(flagged_rows(rows), np.arange(lost))
    exact = beta.sf(0.05 + SLACK, lost + 0.5, rows - lost + 0.5)
    assert RISK * strains["recall overall"] >= 0.8 * exact
    if exact < RISK:
        assert RISK * strains["recall overall"] == pytest.approx(exact, abs=0.015)


def test_the_same_share_lost_is_safe_on_many_rows_and_not_on_few():
    assert outlook_of(flagged_rows(2000), np.arange(80))[0]
    assert not outlook_of(flagged_rows(100), np.arange(4))[0]


def test_with_many_rows_the_slack_is_not_spent():
    assert not outlook_of(flagged_rows(40_000), np.arange(2100))[0]


def test_a_loss_that_falls_on_one_group_is_refused_and_named():
    rows = flagged_rows(100, 900)
    is_safe, strains = outlook_of(rows, np.arange(14))
    assert not is_safe
    assert max(strains, key=strains.get) == "recall of a"
    assert outlook_of(rows, np.arange(14) * 70)[0]


def test_a_small_group_is_protected_from_clear_harm_and_cannot_veto_with_one_row():
    rows = flagged_rows(20, 980)
    assert not outlook_of(rows, np.arange(10))[0]
    assert outlook_of(rows, [0])[0]


def test_rows_that_are_copies_within_a_cluster_count_once():
    rows, lost = flagged_rows(1000), np.arange(30)
    clusters = np.arange(2000) // 20
    risks = np.random.default_rng(0).random(100)[clusters]
    assert outlook_of(rows, lost, risks)[0]
    assert not outlook_of(replace(rows, clusters=clusters), lost, risks)[0]


def test_a_few_heavy_rows_are_less_evidence_than_many_light_ones():
    """Both lose 4% of the weight."""
    rows = flagged_rows(1000)
    assert outlook_of(rows, np.arange(40))[0]
    weights = np.where(np.arange(2000) < 4, 20.8, 1)
    assert not outlook_of(replace(rows, weights=weights), np.arange(2))[0]
