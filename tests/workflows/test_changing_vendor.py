"""The gate on scores: thresholds, matching, flips, no labels, and several policies."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import recall_score
from stats.retrains import Vendors

import evenhand as api
from evenhand import InputError

SCORES = {"before_scores": "old", "after_scores": "new", "before_threshold": 0.7}


@pytest.fixture(scope="module")
def log():
    """The new vendor scores from 0 to 100, and is harsher on the north's harmless texts."""
    random, size = np.random.default_rng(0), 1500
    label = (random.random(size) < 0.3).astype(int)
    town = random.choice(["north", "south", "west"], size)
    old, new = 2.5 * label + random.normal(size=size) + random.normal(0, 0.4, (2, size)) - 1
    harsher = new + 1.2 * (town == "north") * (1 - label)
    return pl.DataFrame(
        {
            "text": [f"text *{at}*" for at in range(size)],
            "label": label,
            "town": town,
            "old": 1 / (1 + np.exp(-old)),
            "new": 100 / (1 + np.exp(-harsher)),
            "fair": 100 / (1 + np.exp(-new)),
            "weight": random.integers(1, 9, size),
        }
    )


def flips_by_hand(log, threshold, new="new"):
    before, after = pl.col("old") > 0.7, pl.col(new) > threshold
    counts = log.group_by("town").agg(
        newly_flagged=(after & ~before).sum(), no_longer_flagged=(before & ~after).sum()
    )
    return {row.pop("town"): row for row in counts.to_dicts()}


def test_two_thresholds_judge_as_their_decisions_do(log):
    scored = api.gate(data=log, groups="town", **SCORES, after_threshold=80).to_dict()
    plain = api.gate(log["label"], log["old"] > 0.7, log["new"] > 80, log["town"]).to_dict()
    assert scored["checks"] == plain["checks"]
    assert scored["flips"] == plain["flips"] == flips_by_hand(log, 80)
    assert (scored["after_threshold"], plain["after_threshold"]) == (80, None)
    assert scored["flip_examples"]
    assert not plain["flip_examples"]


@pytest.mark.parametrize("weights", [None, "weight"])
@pytest.mark.parametrize("match", ["recall", "flag-rate"])
def test_the_matched_threshold_gives_the_old_rate(log, match, weights):
    result = api.gate(data=log, groups="town", **SCORES, match=match, weights=weights)
    mass = log[weights].to_numpy() if weights else None
    old, new = (
        recall_score(log["label"], flags, sample_weight=mass)
        if match == "recall"
        else np.average(flags, weights=mass)
        for flags in (log["old"] > 0.7, log["new"] > result.after_threshold)
    )
    assert new == pytest.approx(old, abs=0.002 if weights else 1e-12)
    assert any("north" in reason for reason in result.ruling.failures)
    assert f"above {result.after_threshold}," in repr(result)


def test_the_same_ranking_on_another_scale_flips_nothing(log):
    log = log.with_columns(new=pl.col("old").log() * 3)
    result = api.gate(data=log, groups="town", **SCORES, match="flag-rate")
    assert result.passed
    assert "flag the same rows" in repr(result)


def test_ties_that_prevent_a_match_are_reported(log):
    log = log.with_columns(new=(pl.col("new") > 20).cast(int))
    result = api.gate(data=log, groups="town", **SCORES, match="recall")
    assert result.after_threshold == 0.5
    assert any("No threshold gives the old recall" in note for note in result.warnings)


def test_a_model_is_matched_as_its_scores_are(log):
    scores = dict(zip(log["text"], log["new"] / 100, strict=True))
    old = {"before_scores": "old", "before_threshold": 0.7, "match": "recall"}
    result = api.gate(
        data=log, groups="town", after_model=lambda texts: [scores.get(t, 0) for t in texts], **old
    )
    assert result.to_dict()["flips"] == flips_by_hand(log, 100 * result.after_threshold)
    assert result.after.overall.tp == result.before.overall.tp


@pytest.mark.slow
def test_shards_and_chunks_give_the_same_result_and_the_right_examples(evenhand, log, monkeypatch):
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", "8000")
    Path("log").mkdir()
    parts = {"log/1.csv": log[:40], "log/2.csv": log[40:]}
    for name, part in parts.items():
        part.write_csv(name)
    options = "--group town --before-score old --before-threshold 0.7 --after-score new"
    ended = evenhand("gate", "log", *options.split(), "--match", "recall", "--json", "g", status=1)
    report = json.loads(Path("g").read_text())
    whole = api.gate(data=log, groups="town", **SCORES, match="recall").to_dict()
    assert [report[key] == whole[key] for key in ("after_threshold", "flips")] == [True, True]
    assert len(report["flip_examples"]) > 6
    for example in report["flip_examples"]:
        file, number = example["place"].split(", row ")
        row = parts[file].row(int(number) - 2, named=True)
        is_new = example["flip"] == "newly_flagged"
        assert (example["text"], example["groups"]) == (row["text"], [row["town"]])
        assert example["should_be_flagged"] == row["label"]
        assert (row["old"] > 0.7, row["new"] > report["after_threshold"]) == (not is_new, is_new)
    assert '"text \\*' in ended.out


def test_without_labels_it_describes_and_is_undecided(evenhand, log):
    log.drop("label").write_csv("log.csv")
    options = "--group town --before-score old --before-threshold 0.7 --after-score new"
    more = "--match flag-rate --unlabelled --json g"
    ended = evenhand("gate", "log.csv", *options.split(), *more.split(), status=3)
    report = json.loads(Path("g").read_text())
    assert (report["outcome"], report["passed"]) == ("undecided", False)
    assert report["flips"] == flips_by_hand(log, report["after_threshold"])
    north = log.filter(town="north")
    rate = report["after"]["groups"]["north"]["flag_rate"]["value"]
    assert rate == pytest.approx((north["new"] > report["after_threshold"]).mean())
    assert report["change"]["groups"]["north"]["flag_rate"]["low"] > 0
    assert "nobody can tell which model is right" in ended.out
    assert "harmless" not in ended.out


def test_without_labels_weights_and_named_decisions_are_followed(log):
    old, new = (np.where(flags, "toxic", "ok") for flags in (log["old"] > 0.7, log["new"] > 80))
    given = {"groups": log["town"], "weights": log["weight"], "positive": "toxic"}
    result = api.gate(before=old, after=new, unlabelled=True, **given)
    expected = np.average(new == "toxic", weights=log["weight"])
    assert result.table()["flag_rate_after"][-1] == pytest.approx(expected)
    traffic = log[np.repeat(np.arange(len(log)), log["weight"])]
    assert result.to_dict()["flips"] == flips_by_hand(traffic, 80)


@pytest.mark.slow
def test_a_partly_labelled_log_is_matched_and_counted_whole(log):
    is_kept = (pl.col("old") > 0.7) | (pl.int_range(pl.len()) % 3 == 0)
    partly = log.with_columns(label=pl.when(is_kept).then("label"))
    result = api.gate(data=partly, groups="town", **SCORES, match="flag-rate", partly_labelled=True)
    assert result.to_dict()["flips"] == flips_by_hand(log, result.after_threshold)
    assert result.flips.overall.newly_flagged == result.flips.overall.no_longer_flagged


@pytest.mark.slow
def test_each_policy_is_its_own_gate_at_a_stricter_level(evenhand, log):
    log.with_columns(spam="label").write_csv("log.csv")
    policies = "--policy label=old@0.7,new --policy spam=old@0.7,fair --match recall --json g"
    ended = evenhand("gate", "log.csv", "--group", "town", *policies.split(), status=1)
    report = json.loads(Path("g").read_text())
    assert [each["passed"] for each in (report, *report["policies"].values())] == [0, 0, 1]
    assert "failed on label" in ended.out
    alone, among = api.gate(data=log, groups="town", **SCORES, match="recall"), report["policies"]
    assert among["label"]["after"]["groups"] == alone.to_dict()["after"]["groups"]
    # The two limits on all rows share 1.5%: 0.75% each alone, and half that beside another policy.
    assert alone.ruling.checks[-1].critical_z == pytest.approx(2.432, abs=1e-3)
    assert among["label"]["checks"][-1]["critical_z"] == pytest.approx(2.674, abs=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"match": "precision"}, 'match="recall" or'),
        ({"match": "recall", "after_threshold": 3}, "finds the new threshold"),
        ({"match": "recall", "unlabelled": True}, "Recall needs labels"),
        ({"max_fpr": 0.1, "unlabelled": True}, "max_fpr= needs labels"),
        ({"match": "recall", "before_threshold": 70}, "nothing to match"),
        ({"after_scores": None, "after": "label", "match": "recall"}, "new model's scores"),
        ({"before_scores": None, "before": "label"}, "before_threshold= cuts scores"),
        ({"after_scores": "neew"}, 'after_scores="new"'),
        ({"after_threshold": np.nan}, "after_threshold= cannot be .nan"),
        ({"policies": "label=old,new"}, "Leave out before_scores="),
    ],
)
def test_options_that_do_not_go_together_are_explained(log, options, message):
    with pytest.raises(InputError, match=message):
        api.gate(data=log, groups="town", **SCORES | options)


@pytest.mark.slow
def test_the_noise_of_a_threshold_matched_on_few_toxic_rows_is_no_regression():
    random, vendors = np.random.default_rng(0), Vendors(abusive=0.006, correlation=0.5)
    rulings = [vendors.matched(10_000, "recall", random).ruling for _ in range(20)]
    assert sum(bool(each.threshold_noise) for each in rulings) >= 3
    assert sum(each.outcome == "undecided" for each in rulings) >= 18


@pytest.mark.slow
def test_policies_on_a_frame_take_their_own_votes(log):
    votes = {f"{name}_{at}": log["label"] for name in ("hate", "spam") for at in (1, 2)}
    frame = (
        log.drop("label").with_columns(**votes).with_columns((1 - pl.col("^spam_.$")).name.keep())
    )
    policies = {"hate": "old@0.7,new@80", "spam": "old@0.7,fair@80"}
    found = api.gate(data=frame, groups="town", policies=policies, votes=[*votes]).policies
    flagged = log.filter(pl.col("old") > 0.7)["label"]
    assert found["hate"].before.overall.tp == found["spam"].before.overall.fp == flagged.sum()
    bare = api.gate(data=frame, groups="town", policies=policies, unlabelled=True).to_dict()
    assert bare["policies"]["spam"]["flips"] == flips_by_hand(log, 80, "fair")
    with pytest.raises(InputError, match="names the labels"):
        api.gate("hate_1", data=frame, groups="town", policies=policies)
