import json

import numpy as np
import pytest
from planted import BINARY, membership, predicted

from evenhand.data.labels import LabelScheme
from evenhand.errors import InputError
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits

GAP = Gap("fpr", ("a",))


def pair(scheme=BINARY, scale=1, **strata):
    """`a0=(rows, old, new)`: group a's rows with label 0, and how many each model flags."""
    strata = {"a0": (500, 150, 60), "b0": (500, 50, 50)} | strata
    strata = {"a1": (500, 450, 450), "b1": (500, 450, 450)} | strata
    rows = scale * [
        (name[0], int(name[1]), int(row < old), int(row < new))
        for name, (size, old, new) in strata.items()
        for row in range(size)
    ]
    groups, *columns = zip(*rows, strict=True)
    return predicted(membership(groups), scheme, *columns)


def verdict_of(limits=None, **strata):
    return Evaluation(*pair(**strata), GAP, limits or Limits()).verdict


def broken(verdict):
    return {(check.rate, check.group) for check in verdict.checks if check.is_broken}


def test_clear_fall_without_harm_is_improved():
    verdict = verdict_of()
    assert (verdict.outcome, verdict.viable) == ("improved", True)
    assert verdict.gap_fall.value == pytest.approx(0.18)


def test_interval_of_the_fall_is_the_paired_one():
    fall = verdict_of(a0=(500, 250, 200)).gap_fall
    assert fall.high - fall.low == pytest.approx(2 * 1.96 * np.sqrt(0.1 * 0.9 / 500), rel=0.06)


def test_gap_closed_by_flagging_the_majority_more_is_harmful():
    verdict = verdict_of(a0=(500, 150, 150), b0=(500, 50, 150))
    assert (verdict.outcome, verdict.viable) == ("harmful", False)
    assert "false positive rate of b went from 10.0% to 30.0%" in " ".join(verdict.reasons)


def test_gap_closed_by_missing_the_minoritys_abuse_is_harmful():
    verdict = verdict_of(a1=(500, 450, 330))
    assert verdict.outcome == "harmful"
    assert ("recall", "a") in broken(verdict)


def test_kept_baseline_is_unchanged():
    verdict = Evaluation(*pair(a0=(500, 150, 150)), GAP, Limits(), kept="Nothing helped.").verdict
    assert (verdict.outcome, verdict.reasons) == ("unchanged", ["Nothing helped."])


def test_fall_within_noise_is_inconclusive_even_if_viable():
    verdict = verdict_of(a0=(60, 18, 16))
    assert (verdict.outcome, verdict.viable) == ("inconclusive", True)


def test_the_rows_asked_for_do_settle_it():
    models = pair(a0=(60, 18, 16))
    scale = 1 + int(np.ceil(Evaluation(*models, GAP, Limits()).verdict.more_rows / len(models[0])))
    assert scale < 12
    assert verdict_of(scale=scale, a0=(60, 18, 16)).outcome == "improved"


def test_same_decisions_ask_for_no_more_rows():
    verdict = verdict_of(a0=(500, 150, 150))
    assert (verdict.outcome, verdict.more_rows) == ("inconclusive", None)


def test_no_change_is_not_called_a_fall():
    same = pair(a0=(500, 150, 150))
    reasons = Evaluation(*same, GAP, Limits(), at_new_recall=same[0]).verdict.reasons
    assert reasons[0] == "The worst FPR did not change."
    assert reasons[2].endswith("gives the same worst FPR.")


def test_limit_broken_within_noise_withholds_improved():
    verdict = verdict_of(b0=(500, 50, 51))
    assert (verdict.outcome, broken(verdict)) == ("inconclusive", {("fpr", "b")})


def test_a_lower_worst_fpr_is_improved_though_the_gap_stays():
    verdict = verdict_of(a0=(500, 150, 100), b0=(500, 100, 50))
    assert verdict.gap_fall.value == pytest.approx(0)
    assert (verdict.outcome, verdict.gain.value) == ("improved", pytest.approx(0.1))


def test_a_gain_for_any_but_the_worst_off_group_is_not_improved():
    verdict = verdict_of(a0=(500, 150, 50), b0=(500, 200, 200))
    assert (verdict.outcome, verdict.gain.value) == ("inconclusive", 0)


@pytest.mark.parametrize(("flagged", "outcome"), [(1, "improved"), (18, "harmful")])
def test_small_group_counts_against_a_model_only_beyond_noise(flagged, outcome):
    assert verdict_of(c0=(20, 0, flagged), a0=(500, 400, 300)).outcome == outcome


@pytest.mark.parametrize(("caught", "faults"), [(380, set()), (379, {("recall", None)})])
def test_recall_may_fall_to_095_of_the_baselines(caught, faults):
    assert broken(verdict_of(a1=(500, 400, caught), b1=(500, 400, 380))) == faults


def test_budgets_set_the_limits():
    assert broken(verdict_of(Limits(0.5, 0.01), a1=(500, 450, 440))) == {("recall", "a")}


def test_fall_in_a_groups_f1_breaks_a_limit():
    assert broken(verdict_of(Limits(1, 1), b1=(500, 450, 380))) == {("f1", "b")}


@pytest.mark.parametrize(("control", "beats"), [(120, True), (61, False), (52, False)])
def test_threshold_is_beaten_only_beyond_noise(control, beats):
    verdict = Evaluation(
        *pair(), GAP, Limits(), at_new_recall=pair(a0=(500, control, 60))[0]
    ).verdict
    assert verdict.beats_threshold is beats


@pytest.mark.parametrize(("b1", "outcome"), [(450, "improved"), (300, "harmful")])
def test_without_a_flagged_class_accuracy_is_what_must_hold(b1, outcome):
    models = pair(LabelScheme(("cat", "dog")), b1=(500, 450, b1))
    verdict = Evaluation(*models, Gap("tpr"), Limits()).verdict
    assert (verdict.outcome, verdict.viable, verdict.beats_threshold) == (outcome, None, None)
    limits = {(check.rate, check.label) for check in verdict.checks}
    assert limits == {("accuracy", None), ("recall", "cat"), ("recall", "dog")}


def test_rows_with_one_group_to_compare_are_inconclusive_in_plain_json():
    report = json.loads(json.dumps(verdict_of(b0=(0, 0, 0)).to_dict(), allow_nan=False))
    assert (report["outcome"], report["gap_fall"]) == ("inconclusive", None)


@pytest.mark.usefixtures("command_line")
@pytest.mark.parametrize("budget", [-0.1, 5, float("nan")])
def test_budget_that_is_no_share_is_refused(budget):
    with pytest.raises(InputError, match="--group-recall-budget"):
        Limits(group_recall_budget=budget)
