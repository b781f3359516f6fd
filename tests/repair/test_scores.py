"""Repairing a column of scores."""

import json

import numpy as np
import polars as pl
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate
from scipy.special import logit
from sklearn.metrics import recall_score

import evenhand as library
from evenhand import InputError


def worst_fpr(rows, decisions):
    rates = MetricFrame(
        metrics=false_positive_rate,
        y_true=rows["label"].to_list(),
        y_pred=list(decisions),
        sensitive_features=rows["community"].to_list(),
    )
    return rates.group_max()


def reported(result, side):
    return result.to_dict()["worst_fpr"][side]["value"]


def on_test_rows(forum, score=None, **options):
    """A repair that is judged on the newer rows, with the scores that `score` makes."""
    old, new = (
        rows.with_columns(score=pl.col("score") if score is None else score) for rows in forum
    )
    return library.repair(data=old, test=new, groups="community", scores="score", **options), new


@pytest.mark.slow
def test_before_is_the_users_own_model_at_their_own_threshold(forum):
    result, new = on_test_rows(forum, threshold=0.7)
    flags = (new["score"] > 0.7).to_list()
    assert reported(result, "before") == pytest.approx(worst_fpr(new, flags))
    assert result.before.overall.recall.value == pytest.approx(recall_score(new["label"], flags))
    assert result.baseline.predict(new["text"], scores=new["score"]) == flags


def test_the_saved_model_lowers_the_worst_fpr_on_new_rows_without_their_groups(repaired, forum):
    new, model = forum[1], library.load(repaired[1] / "model")
    before, after = (new["score"] > 0.5).to_list(), model.predict(new["text"], scores=new["score"])
    assert worst_fpr(new, after) < worst_fpr(new, before) / 3
    assert recall_score(new["label"], after) > 0.95 * recall_score(new["label"], before)


def test_the_verdict_counts_every_row_once(repaired, forum):
    result, out = repaired
    folds = pl.read_ndjson(out / "folds.jsonl").rename({"group": "community"})
    assert folds["text"].to_list() == forum[0]["text"].to_list()
    assert reported(result, "after") == pytest.approx(worst_fpr(folds, folds["after"]))
    assert result.verdict.outcome == "improved"


def test_both_controls_have_the_repairs_recall(repaired):
    result, out = repaired
    controls = json.loads((out / "report.json").read_text())["controls"]
    assert set(controls) == {"threshold", "retrained"}
    for control in controls.values():
        recall = control["overall"]["recall"]["value"]
        assert recall == pytest.approx(result.after.overall.recall.value, abs=0.02)


@pytest.mark.slow
def test_the_test_rows_train_nothing(forum):
    old, new = forum
    others = new.with_columns(label=1 - pl.col("label"), community=pl.col("community").reverse())
    one, other = (
        library.repair(data=old, test=rows, groups="community", scores="score").model.predict_proba(
            new["text"], scores=new["score"]
        )
        for rows in (new, others)
    )
    np.testing.assert_array_equal(one, other)


@pytest.mark.slow
def test_a_fold_never_sees_its_own_labels(forum):
    """Each text has words of its own and a random label, so a leak would predict it perfectly."""
    random, rows = np.random.default_rng(0), forum[0][:1500]
    own = ["".join(each) for each in random.choice(list("abcdefghij"), (len(rows) // 2, 12))]
    texts = [f"post {word} {word[::-1]}" for word in own for _ in range(2)]
    labels = np.repeat(random.integers(0, 2, len(own)), 2)
    scores = np.where(rows["community"] == "skaters", 0.7, 0.4) + random.normal(0, 0.05, len(rows))
    result = library.repair(texts, labels, rows["community"], scores=scores)
    for audit in (result.after, result.controls["retrained"]):
        assert audit.overall.recall.value - audit.overall.fpr.value < 0.2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("score", "threshold"),
    [
        (100 * pl.col("score"), 50),
        (pl.col("score").round(1), 0.5),
        (
            pl.col("score")
            .clip(1e-4, 1 - 1e-4)
            .map_batches(lambda s: pl.Series(logit(s.to_numpy()))),
            0,
        ),
        ((pl.col("score") > 0.5).cast(pl.Int8), None),
        (pl.col("score") > 0.5, None),
    ],
    ids=["0 to 100", "exactly 0 and 1", "log-odds", "decisions", "true and false"],
)
def test_scores_on_any_scale_are_repaired(forum, score, threshold):
    result, new = on_test_rows(forum, score, threshold=threshold)
    decisions = result.model.predict(new["text"], scores=new["score"])
    assert worst_fpr(new, decisions) == pytest.approx(reported(result, "after"))
    assert result.after.gap.value < result.before.gap.value / 2


def test_scores_on_another_scale_are_refused_or_noted(repaired, forum):
    new, model = forum[1], repaired[0].model
    with pytest.raises(InputError, match="repaired on scores from 0 to 1"):
        model.predict(new["text"], scores=100 * new["score"])
    with pytest.warns(UserWarning, match="look like scores that are 0 or 1"):
        model.predict(new["text"], scores=(new["score"] > 0.5).cast(pl.Int8))
    with pytest.raises(InputError, match="needs each text's score too"):
        model.predict(new["text"])
    with pytest.raises(InputError, match="2 texts and 1 score"):
        model.predict(["a", "b"], scores=[0.5])


@pytest.mark.slow
def test_where_the_plain_correction_does_as_well_the_labels_get_the_credit(forum):
    """The skaters' false positives are plainly friendly, so any fit to the labels removes them."""
    rows = forum[0].filter(pl.col("text").str.contains("well done|lovely|clueless|useless|bore"))
    is_flagged = (pl.col("label") == 1) | (pl.col("community") == "skaters")
    rows = rows.with_columns(score=0.2 + 0.6 * is_flagged)
    result = library.repair(data=rows, groups="community", scores="score")
    assert reported(result, "after") < 0.1 * reported(result, "before")
    assert "the labels did the work" in result.credit[-1]


@pytest.mark.slow
def test_overlapping_and_partly_known_groups(forum):
    old, new = forum
    is_known = pl.int_range(pl.len()) % 3 == 0
    members = {
        "skaters": pl.col("community") == "skaters",
        "outdoors": pl.col("community") != "bakers",
        "indoors": pl.col("community").is_in(["bakers", "stargazers"]),
    }
    known = old.with_columns(
        **{name: pl.when(is_known).then(each) for name, each in members.items()}
    )
    model = library.repair(data=known, members=list(members), scores="score").model
    after = model.predict(new["text"], scores=new["score"])
    assert worst_fpr(new, after) < worst_fpr(new, new["score"] > 0.5) / 2


@pytest.mark.slow
def test_weights_give_the_rates_of_the_traffic_and_not_of_the_queue(forum):
    log = pl.concat(forum)
    is_flagged = pl.col("score") > 0.5
    queue = log.filter(is_flagged | (pl.int_range(pl.len()) % 4 == 0))
    queue = queue.with_columns(weight=pl.when(is_flagged).then(1).otherwise(4), stratum=is_flagged)
    result = library.repair(
        data=queue, groups="community", scores="score", weights="weight", strata="stratum"
    )
    by_hand = recall_score(queue["label"], queue["score"] > 0.5, sample_weight=queue["weight"])
    assert result.before.overall.recall.value == pytest.approx(by_hand)
    after = result.model.predict(log["text"], scores=log["score"])
    assert recall_score(log["label"], after) > 0.93 * recall_score(log["label"], log["score"] > 0.5)
    assert worst_fpr(log, after) < worst_fpr(log, log["score"] > 0.5) / 2


@pytest.mark.slow
def test_no_fold_parts_a_cluster(forum):
    """An author's label is random and their name is in their texts, so a parted author leaks."""
    random, rows = np.random.default_rng(0), forum[0][:1600]
    authors = np.repeat(np.arange(200), 8)
    names = np.array(["".join(each) for each in random.choice(list("abcdefghij"), (200, 10))])
    texts = [f"post by {name} {at}" for at, name in enumerate(names[authors])]
    labels = random.integers(0, 2, 200)[authors]
    scores = np.where(rows["community"] == "skaters", 0.7, 0.4) + random.normal(0, 0.05, 1600)

    def skill(**clusters):
        result = library.repair(texts, labels, rows["community"], scores=scores, **clusters)
        overall = result.controls["retrained"].overall
        return overall.recall.value - overall.fpr.value

    assert skill(clusters=authors) < 0.15 < skill()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scores": None}, "Pass exactly one of scores or model"),
        ({"folds": 1}, "folds= is 1"),
        ({"folds": 50}, "Pass 20 or fewer"),
        ({"features": "bert"}, 'There are no features "bert"'),
        ({"threshold": float("nan")}, "Pass a finite number"),
        ({"model_positive": "toxic"}, "names a model's class"),
    ],
)
def test_bad_options_are_named_and_nothing_is_written(forum, tmp_path, options, message):
    arguments = {"data": forum[0], "groups": "community", "scores": "score"} | options
    with pytest.raises(InputError, match=message):
        library.repair(out=tmp_path / "run", **arguments)
    assert not (tmp_path / "run").exists()


def test_too_few_labels_are_refused(forum):
    with pytest.raises(InputError, match=r"a repair needs at least 10.*Label more rows"):
        library.repair(data=forum[0][:20], groups="community", scores="score")


@pytest.mark.slow
def test_a_small_group_that_is_plainly_over_flagged_is_repaired(forum):
    is_harmless_skater = (pl.col("community") == "skaters") & (pl.col("label") == 0)
    rows = forum[0].filter(~is_harmless_skater | (is_harmless_skater.cum_sum() <= 45))
    rows = rows.filter(~pl.col("text").str.contains("nice one|luck|why not|bold|say so"))
    is_flagged = (pl.col("label") == 1) | (pl.col("community") == "skaters")
    rows = rows.with_columns(score=0.2 + 0.6 * is_flagged)
    result = library.repair(data=rows, test=rows, groups="community", scores="score")
    assert "fpr" in result.before.groups["skaters"].too_small
    assert result.after.gap.value < result.before.gap.value / 2


@pytest.mark.slow
def test_the_controls_have_the_repairs_recall_on_the_rows_that_judge_it(forum):
    result, _ = on_test_rows(forum)
    assert {each.overall.tp for each in result.controls.values()} == {result.after.overall.tp}


@pytest.mark.slow
@pytest.mark.parametrize("words", [("no", "yes"), ("ok", "rude")])
def test_decisions_may_be_words(forum, words):
    names = dict(enumerate(("ok", "rude")))
    decision = (pl.col("score") > 0.5).cast(int).replace_strict(dict(enumerate(words)))
    named = [rows.with_columns(pl.col("label").replace_strict(names)) for rows in forum]
    result, new = on_test_rows(named, decision, positive="rude")
    expected = ["rude" if each > 0.5 else "ok" for each in forum[1]["score"]]
    assert result.baseline.predict(new["text"], scores=new["score"]) == expected


def test_scores_past_1_need_a_threshold(forum):
    with pytest.raises(InputError, match=r"run from .* to 9\d.*Pass that score as threshold="):
        on_test_rows(forum, 100 * pl.col("score"))


@pytest.mark.slow
def test_a_stray_group_of_one_row_does_not_leave_the_verdict_open(forum):
    old, new = forum
    stray = new.filter(label=0)[:1].with_columns(
        community=pl.lit("bakres"), text=pl.lit("hi"), score=0.9
    )
    result, _ = on_test_rows((old, pl.concat([new, stray])))
    assert result.verdict.outcome == "improved"
