import json

import numpy as np
import pytest
from planted import BINARY, THREE_CLASSES, confusion_rows, membership, predicted
from scipy import stats

from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.stats.audit import measure
from evenhand.stats.gaps import Gap


def audit_of(groups, labels, predictions, scheme=BINARY, minority=()):
    groups = groups if isinstance(groups, Membership) else membership(groups)
    gap = Gap.choose(None, minority, scheme, groups.names)
    (rows,) = predicted(groups, scheme, labels, predictions)
    return measure(rows, gap, minority_is_fixed=bool(minority))


def with_false_positives(minority=(), **counts):
    """Each group is given as (false positives, harmless rows)."""
    tables = {name: (rows - fp, fp, 0, 0) for name, (fp, rows) in counts.items()}
    return audit_of(*confusion_rows(**tables), minority=minority)


def test_row_without_a_group_counts_overall():
    audit = audit_of(["a", "a", "b", None], [0, 1, 0, 0], [0, 1, 0, 1])
    assert (list(audit.groups), audit.ungrouped, audit.overall.fp) == (["a", "b"], 1, 1)


def test_group_without_negatives_has_no_false_positive_rate_and_stays_out_of_the_gap():
    audit = audit_of("aabb", [0, 0, 1, 1], [1, 0, 1, 1])
    assert audit.groups["b"].fpr is None
    assert audit.groups["b"].undefined == {"fpr": "no harmless rows"}
    assert (audit.bias, audit.spread, audit.gap, audit.gap_found) == (None, None, None, False)
    assert "no harmless rows: b" in audit.warnings[0]


def test_one_row_group_gets_a_wide_interval_and_a_mark():
    audit = with_false_positives(a=(2, 20), b=(1, 1))
    rare = audit.groups["b"]
    assert (rare.fpr.value, rare.fpr.high) == (1, 1)
    assert max(rare.fpr.low, audit.bias.low) < 0.25
    assert "fpr" in rare.too_small
    assert not audit.gap_found


def test_fifty_rows_are_enough_to_judge():
    groups = with_false_positives(a=(5, 50), b=(5, 49)).groups
    assert ["fpr" in group.too_small for group in groups.values()] == [False, True]


def test_tpr_gaps_of_several_classes():
    audit = audit_of("aaabbb", [0, 1, 2, 0, 1, 2], [0, 1, 2, 0, 0, 2], THREE_CLASSES)
    assert [gap.value for gap in audit.tpr_gaps.values()] == [0, 1, 0]
    assert audit.gap.value == pytest.approx(0.577, abs=5e-4)


def test_keys_that_need_a_flagged_class_are_null_without_one():
    report = audit_of("aaabbb", [0, 1, 2] * 2, [0, 1, 2, 0, 0, 2], THREE_CLASSES).to_dict()
    assert {report["overall"][key] for key in ("tp", "fp", "tn", "fn", "fpr", "recall")} == {None}
    assert (report["bias"], report["spread"], report["minority"]) == (None, None, [])


def test_class_that_one_group_has_stays_out_of_the_rms():
    audit = audit_of("aaabb", [0, 1, 2, 0, 1], [0, 1, 2, 0, 0], THREE_CLASSES)
    assert audit.gap.value == pytest.approx(np.sqrt(1 / 2))
    assert "too few groups have them: 2" in audit.warnings[-1]


def test_one_flagged_class_taken_for_another_is_no_miss():
    scheme = LabelScheme(("fine", "hate", "rude"), ("hate", "rude"))
    overall = audit_of("aaaa", [0, 0, 1, 2], [0, 2, 2, 0], scheme).overall
    assert (overall.tn, overall.fp, overall.tp, overall.fn) == (1, 1, 1, 1)


def test_bias_is_a_difference_of_unweighted_means():
    audit = with_false_positives(a=(40, 100), b=(3, 10), c=(10, 100), d=(0, 500))
    assert audit.minority == ("a", "b")
    assert (audit.bias.value, audit.spread.value) == pytest.approx((0.35 - 0.05, 0.4))


def test_bias_is_exploratory_unless_the_minority_was_named():
    assert with_false_positives(a=(40, 100), b=(10, 100)).bias_exploratory
    assert not with_false_positives(["a"], a=(40, 100), b=(10, 100)).bias_exploratory


def test_gap_is_the_size_of_a_negative_bias():
    audit = with_false_positives(["b"], a=(40, 100), b=(10, 100))
    assert (audit.bias.value, audit.gap.value) == pytest.approx((-0.3, 0.3))


def test_gap_is_the_spread_where_no_minority_stands_out():
    audit = with_false_positives(a=(20, 100), b=(18, 100))
    assert audit.bias is None
    assert (audit.gap.value, audit.gap.low) == pytest.approx((0.02, 0))


def test_spread_of_two_groups_has_newcombes_published_interval():
    # Newcombe (1998), example (a), method 10.
    spread = with_false_positives(a=(56, 70), b=(48, 80)).spread
    assert (spread.low, spread.high) == pytest.approx((0.0524, 0.3339), abs=1e-4)


def test_p_value_is_near_pearsons_for_large_groups():
    audit = with_false_positives(a=(100, 1000), b=(70, 800), c=(75, 600))
    expected = stats.chi2_contingency([[100, 900], [70, 730], [75, 525]]).pvalue
    assert audit.gap_p_value == pytest.approx(expected, abs=0.02)


def test_groups_with_the_same_rows_have_no_gap():
    groups = Membership.overlapping("ab", np.ones((100, 2), dtype=bool))
    audit = audit_of(groups, [0] * 100, [1] * 20 + [0] * 80)
    assert (audit.spread.value, audit.gap, audit.gap_found) == (0, None, False)
    assert audit.spread.high < 0.05


def test_row_order_changes_nothing():
    groups, labels, predictions = confusion_rows(a=(50, 20, 5, 30), b=(90, 10, 8, 40))
    order = np.random.default_rng(0).permutation(len(labels))
    shuffled = audit_of(groups.take(order), labels[order], predictions[order])
    assert shuffled == audit_of(groups, labels, predictions)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scheme", [BINARY, THREE_CLASSES, LabelScheme((0, 1, 2), (1, 2))])
def test_any_handful_of_rows_gives_plain_json_whose_intervals_hold_their_values(scheme):
    def check(node):
        if set(node) == {"value", "low", "high"}:
            assert -1 <= node["low"] <= node["value"] <= node["high"] <= 1
        return node

    random = np.random.default_rng(0)
    for rows in np.repeat([1, 2, 3, 5, 9], 4):
        groups = Membership.overlapping("abc", random.random((rows, 3)) < 0.5)
        audit = audit_of(groups, *random.integers(len(scheme.classes), size=(2, rows)), scheme)
        json.loads(json.dumps(audit.to_dict(), allow_nan=False), object_hook=check)
