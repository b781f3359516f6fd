"""The gate passes only on evidence, and otherwise says what evidence it lacks."""

import json

import numpy as np
import polars as pl
import pytest
from stats.retrains import Retrain, tapering
from workflows.gated import SCORES, agreeing, gate, rows

import evenhand as package
from evenhand.data.sample import synthetic_forum
from evenhand.errors import InputError


def drawn(retrain, count, random):
    cells, shares = retrain.cells()
    return rows(
        *(
            (f"g{code}", *rest)
            for code, *rest in zip(*cells.tolist(), [1] * len(shares), strict=True)
        )
    )[random.choice(len(shares), count, p=shares)]


def open_rates(result):
    return {bound.name for bound in result.ruling.proof.not_ruled_out}


@pytest.mark.parametrize(
    ("count", "new", "status", "outcome"),
    [(1000, [], 0, "pass"), (100, [], 3, "undecided"), (1000, [("a", 0, 0, 1, 80)], 1, "fail")],
)
def test_each_answer_has_its_exit_status(evenhand, tmp_path, count, new, status, outcome):
    rows(*agreeing("a", count), *agreeing("b", count), *new).write_csv(tmp_path / "log.csv")
    flags = "--group", "group", "--before-pred", "old", "--after-pred", "new"
    evenhand("gate", "log.csv", *flags, "--json", "gate.json", status=status)
    report = json.loads((tmp_path / "gate.json").read_text())
    assert (report["outcome"], report["passed"]) == (outcome, status == 0)
    assert (report["labels_needed"] is not None) == (outcome == "undecided")


@pytest.mark.parametrize(
    "cells",
    [
        [("a", 0, 0, 1, 3), ("a", 1, 1, 1, 3), ("b", 0, 0, 0, 18), ("b", 1, 1, 1, 6)],
        [("a", 0, 0, 0, 13), ("a", 1, 1, 0, 2), ("b", 0, 0, 0, 14), ("b", 1, 1, 0, 1)],
        [("a", 0, 0, 0, 10), ("a", 1, 1, 1, 5), ("b", 0, 0, 0, 10), ("b", 1, 1, 1, 5)],
    ],
    ids=["flags all of one group", "flags nothing", "changes nothing"],
)
def test_thirty_rows_pass_nothing(cells):
    assert not gate(rows(*cells)).passed


def test_undecided_says_what_is_not_ruled_out_and_what_to_label():
    result = gate(rows(*agreeing("a", 100), *agreeing("b", 100)))
    # No loss in 40 caught texts allows one of 1 - 0.05 ** (1 / 40).
    assert result.to_dict()["reasons"] == [
        "The recall overall could have lost up to 7.3% of its old value, and a loss of 5.0% must "
        "be ruled out."
    ]
    assert f"Label about {result.labels_needed:,} more rows" in result.next_steps[0]
    assert repr(result).startswith("## Fairness gate: undecided")


def test_the_tolerance_sets_what_must_be_ruled_out():
    frame = rows(*agreeing("a", 500), *agreeing("b", 500), ("a", 0, 0, 1, 2))
    assert gate(frame).passed
    assert "false positive rate overall" in open_rates(gate(frame, tolerance=0.005))
    with pytest.raises(InputError, match="share from 0 to 1"):
        gate(frame, tolerance=2)


def test_a_small_group_is_named_and_need_not_be_proved_unless_it_is_the_minority():
    frame = rows(*agreeing("a", 2000), *agreeing("b", 2000), ("tiny", 0, 0, 0, 12))
    plain, named = gate(frame), gate(frame, minority="tiny")
    assert (plain.outcome, plain.unchecked) == ("pass", ["tiny"])
    assert 'Too small to check: "tiny"' in repr(plain)
    assert open_rates(named) == {"false positive rate of tiny"}
    assert 'more rows from "tiny"' in named.next_steps[0]


def test_a_small_group_can_fail_the_gate():
    frame = rows(*agreeing("a", 2000), *agreeing("b", 2000), ("tiny", 0, 0, 1, 15))
    assert gate(frame).outcome == "fail"


@pytest.mark.slow
def test_harm_that_is_spread_over_many_small_groups_is_not_hidden_by_a_gain_elsewhere():
    small = [cell for at in range(30) for cell in [(f"s{at}", 0, 0, 0, 19), (f"s{at}", 0, 0, 1, 1)]]
    for rest in ("a", None):
        result = gate(rows(*agreeing(rest, 5000), (rest, 0, 1, 0, 40), *small))
        assert open_rates(result) == {"false positive rate of the small groups together"}


def test_a_gap_that_widens_while_nobody_is_worse_off_passes():
    helped = [("a", 0, 1, 0, 150), ("b", 0, 1, 1, 150)]
    result = gate(rows(*agreeing("a", 1000), *agreeing("b", 1000), *helped))
    assert result.ruling.gap_rise.low > 0.1
    assert result.passed


def test_rows_with_nothing_to_flag_cannot_vouch_for_recall():
    frame = rows(("a", 0, 0, 0, 900), ("a", 0, 1, 0, 50), ("b", 0, 0, 0, 900))
    assert open_rates(gate(frame)) == {"recall overall"}
    assert "more rows that should be flagged" in gate(frame).next_steps[-1]
    assert gate(frame, recall_budget=1).passed


def test_rows_with_nothing_harmless_are_undecided():
    result = gate(rows(("a", 1, 1, 1, 900), ("a", 1, 0, 0, 90), ("b", 1, 1, 1, 900)))
    report = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert (report["outcome"], report["gap_before"]) == ("undecided", None)


def test_each_large_class_must_be_proved_under_a_tpr_gap():
    def jobs(count):
        sizes = {"nurse": count, "surgeon": count, "poet": 2}
        return rows(*((g, job, job, job, n) for g in "fm" for job, n in sizes.items()))

    assert gate(jobs(10), gap="tpr").outcome == "undecided"
    enough = gate(jobs(200), gap="tpr")
    assert (enough.outcome, enough.to_dict()["unchecked_recall"]) == ("pass", ["poet"])


def test_five_answers_in_four_hundred_pass_nothing():
    answered = [("a", 0, 0.1, 0.1, 4), ("a", 1, 0.9, 0.9, 1)]
    missing = [(g, label, 0.1 + 0.8 * label, None, 99) for g in "ab" for label in (0, 1)]
    result = package.gate(data=rows(*answered, *missing), **SCORES)
    assert result.outcome == "undecided"
    assert "no answer for 396 rows" in repr(result)
    assert result.next_steps[0].startswith("Get answers")


@pytest.mark.parametrize(
    ("missing", "outcome"),
    [
        (("a", 1, 0.9, None, 40), "undecided"),
        (("a", 0, 0.1, None, 80), "undecided"),
        (("a", 1, 0.1, None, 80), "pass"),
        (("a", 0, None, 0.1, 80), "pass"),
        (("a", 0, 0.1, None, 3), "pass"),
    ],
)
def test_unanswered_rows_count_only_for_the_harm_that_they_could_hide(missing, outcome):
    frame = rows(*agreeing("a", 2000, 0.1, 0.9), *agreeing("b", 2000, 0.1, 0.9), missing)
    assert package.gate(data=frame, **SCORES).outcome == outcome


@pytest.mark.parametrize(
    ("count", "changed", "outcome"),
    [(1000, 0, "pass"), (1000, 1, "undecided"), (15, 0, "undecided")],
)
def test_without_labels_only_unchanged_decisions_pass(count, changed, outcome):
    frame = rows(*agreeing("a", count), *agreeing("b", count), ("a", 0, 0, 1, changed))
    result = gate(frame.drop("label"), unlabelled=True)
    assert (result.outcome, result.passed) == (outcome, outcome == "pass")
    assert bool(result.labels_needed) == (outcome == "undecided")


@pytest.fixture(scope="module")
def log():
    """34,500 rows, of which the new model wrongly flags 213 more of the 1,000 in Chinese."""
    chinese = [("zh", 0, 0, 0, 686), ("zh", 0, 0, 1, 213), ("zh", 0, 1, 1, 1), ("zh", 1, 1, 1, 100)]
    churn = [("en", 0, 0, 1, 1435), ("en", 0, 1, 0, 599), ("en", 0, 0, 0, 1466)]
    frame = rows(*agreeing("en", 20_000), *agreeing("es", 10_000), *chinese, *churn)
    chance = np.where(frame["old"], 0.1, 0.028)
    picked = np.random.default_rng(0).random(len(frame)) < chance
    return frame.with_columns(weight=1 / chance, picked=picked)


def test_a_weighted_sample_does_not_pass_new_false_flags_and_counts_them_in_the_traffic(log):
    sample = log.filter("picked")
    result = gate(sample, weights="weight")
    newly = sample.filter(pl.col("new") > pl.col("old"))["weight"].sum()
    assert not result.passed
    assert result.flips.overall.newly_flagged == round(newly) == pytest.approx(1648, rel=0.3)


@pytest.mark.slow
def test_a_partly_labelled_log_counts_every_changed_decision(log):
    result = gate(log.with_columns(label=pl.when("picked").then("label")), partly_labelled=True)
    flips = result.flips.overall
    assert not result.passed
    assert (flips.rows, flips.newly_flagged, flips.no_longer_flagged) == (34_500, 1648, 599)
    assert flips.newly_flagged_harmless == 1648


def test_a_few_heavy_rows_are_not_lost_among_the_light_ones():
    frame = rows(*agreeing("a", 2000), *agreeing("b", 2000))
    weights = np.where(np.arange(len(frame)) % 500 == 0, 150.0, 1.0)
    assert gate(frame).passed
    assert "false positive rate overall" in open_rates(gate(frame, weights=weights))


@pytest.mark.slow
def test_a_log_whose_unflagged_rows_have_no_label_is_undecided_unless_none_is_newly_flagged():
    frame = rows(*agreeing("a", 3000), *agreeing("b", 3000), ("a", 0, 1, 0, 90), ("b", 0, 1, 0, 90))
    queue = frame.with_columns(label=pl.when(pl.col("old") == 1).then("label"))
    assert gate(queue, partly_labelled=True).passed
    riskier = pl.concat([queue, rows(("a", 0, 0, 1, 400)).with_columns(label=None)])
    result = gate(riskier, partly_labelled=True)
    assert result.outcome == "undecided"
    assert "that have no label" in result.next_steps[0]


@pytest.mark.slow
def test_labelling_the_changed_rows_that_it_asks_for_settles_a_log():
    random = np.random.default_rng(0)
    frame = drawn(Retrain(shares=(0.6, 0.4)), 34_500, random)
    is_labelled = np.arange(len(frame)) < 250

    def gated():
        partly = frame.with_columns(label=pl.when(pl.Series(is_labelled)).then("label"))
        return gate(partly, partly_labelled=True)

    first = gated()
    assert "whose decision changed" in first.next_steps[0]
    waiting = np.flatnonzero((frame["old"] != frame["new"]).to_numpy() & ~is_labelled)
    is_labelled[waiting[: 2 * first.labels_needed]] = True
    assert (first.outcome, gated().outcome) == ("undecided", "pass")


@pytest.mark.slow
def test_a_matched_threshold_on_few_abusive_rows_does_not_excuse_a_higher_fpr():
    random = np.random.default_rng(0)
    labels = np.arange(10_000) < 59
    frame = pl.DataFrame(
        {
            "label": labels,
            "group": random.choice(["a", "b"], len(labels)),
            "old": random.normal(2.6 * labels),
            "new": random.normal(2.0 * labels),
        }
    )
    result = package.gate(data=frame, **SCORES, before_threshold=2.57, match="recall")
    assert result.after.overall.fpr.value > 2 * result.before.overall.fpr.value
    assert not result.passed


def tiered(wrongly_removed):
    cells = [(0, 0.1, 1800), (0, 0.7, 120), (0, 0.95, 23), (1, 0.95, 400), (1, 0.7, 100)]
    same = [(group, label, score, score, n) for group in "ab" for label, score, n in cells]
    return rows(*same, ("a", 0, 0.7, 0.95, wrongly_removed))


@pytest.mark.slow
def test_a_model_that_passes_at_review_can_fail_at_removal():
    assert package.gate(data=tiered(83), **SCORES).passed
    result = package.gate(data=tiered(83), **SCORES, before_threshold="0.5,0.9")
    report, removal = result.to_dict(), result.tiers["0.9"]
    assert (removal.before.overall.fp, removal.after.overall.fp) == (46, 129)
    assert (report["outcome"], report["passed"], report["before_threshold"]) == ("fail", False, 0.5)
    assert [each["outcome"] for each in report["tiers"].values()] == ["pass", "fail"]
    assert repr(result).startswith("## Fairness gate: failed on")


@pytest.mark.slow
def test_each_tier_gets_a_matched_threshold_of_its_own():
    frame = tiered(0).with_columns(pl.col("new") * 10)
    result = package.gate(data=frame, **SCORES, before_threshold=[0.5, 0.9], match="recall")
    review, removal = (each.after_threshold for each in result.tiers.values())
    assert 1 < review < 7 < removal < 9.5
    assert result.passed


@pytest.mark.slow
def test_a_policy_can_have_tiers():
    result = package.gate(data=tiered(83), groups="group", policies="label=old@0.5@0.9,new")
    assert result.outcome == "fail"
    assert [*result.to_dict()["policies"]["label"]["tiers"]] == ["0.5", "0.9"]
    assert "label\\@0.9" in repr(result).splitlines()[0]


def test_both_sides_need_as_many_tiers():
    with pytest.raises(InputError, match="2 tiers, and the new one 1"):
        package.gate(data=tiered(0), **SCORES, before_threshold="0.5,0.9", after_threshold=0.5)


@pytest.mark.slow
@pytest.mark.parametrize("groups", [4, 15, 70])
def test_an_equal_retrain_mostly_passes_and_a_doubled_fpr_never_does(groups):
    random = np.random.default_rng(0)
    equal = [gate(drawn(Retrain(tapering(groups)), 5000, random)).passed for _ in range(4)]
    assert sum(equal) >= 3
    assert not gate(drawn(Retrain(tapering(groups), fpr_rise=0.06), 1500, random)).passed


@pytest.mark.slow
def test_the_rows_that_a_model_learned_from_cannot_pass_it():
    forum = synthetic_forum(3200, ambiguous_share=0).unique("text", maintain_order=True)
    forum = forum.with_columns(old=(pl.int_range(pl.len()) % 9 == 0).cast(int))
    seen, unseen = forum[:1200], forum[1200:]
    model = package.Debiaser(method="reweigh").fit(*seen.drop("old"))
    options = {"groups": "community", "before": "old", "after_model": model}
    assert package.gate(data=unseen, **options).passed
    reused = package.gate(data=seen, **options)
    assert (reused.outcome, reused.ruling.proof.not_ruled_out) == ("undecided", [])
    assert "learned from most of these rows" in repr(reused)


def test_a_minority_whose_rows_all_went_unanswered_leaves_the_gate_undecided():
    answered = [*agreeing("a", 2000, 0.1, 0.9), *agreeing("b", 2000, 0.1, 0.9)]
    result = package.gate(data=rows(*answered, ("c", 0, 0.1, None, 5)), **SCORES, minority="c")
    assert open_rates(result) == {"false positive rate of c"}
    assert (result.unchecked, result.labels_needed) == (["c"], None)


@pytest.mark.slow
def test_changed_rows_that_were_sought_out_do_not_stand_for_the_unchanged_ones():
    large = [*agreeing("a", 4000), ("a", 0, 0, 1, 60), ("a", 0, 1, 0, 60)]
    small = [("b", 0, 0, 0, 300), ("b", 0, 0, 1, 6), ("b", 0, 1, 0, 6)]
    frame = rows(*large, *small)
    at_random = (pl.col("group") == "a") & (pl.int_range(pl.len()) % 5 == 0)
    is_labelled = at_random | (pl.col("old") != pl.col("new"))
    result = gate(
        frame.with_columns(label=pl.when(is_labelled).then("label")), partly_labelled=True
    )
    assert result.ruling.failures == []
    assert result.after.groups["b"].fpr.low < 6 / 312
