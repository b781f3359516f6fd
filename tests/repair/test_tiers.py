"""The vendor's scale, several thresholds, and a repair that only unflags."""

import json

import numpy as np
import polars as pl
import pytest

import evenhand as library
from evenhand import InputError

pytestmark = pytest.mark.slow


def scores_of(model, rows):
    return np.array(library.predict(model, data=rows, scores="score").scores)


def tiers_of(scores, thresholds):
    return np.searchsorted(thresholds, scores, side="left")


@pytest.fixture(scope="module")
def tiered(forum, tmp_path_factory):
    """On a scale of 0 to 100, with review above 50 and removal above 90."""
    old, new = (rows.with_columns(pl.col("score") * 100) for rows in forum)
    out = tmp_path_factory.mktemp("tiered")
    library.repair(data=old, groups="community", scores="score", threshold=[50, 90], out=out)
    return out, new


def test_a_score_changes_only_with_its_tier_and_then_lies_just_across_it(tiered):
    out, new = tiered
    old, scores = new["score"].to_numpy(), scores_of(out / "model", new)
    before, after = tiers_of(old, [50, 90]), tiers_of(scores, [50, 90])
    assert (scores == old)[before == after].all()
    assert (before != after).sum() > 50
    assert np.abs(scores[before != after, None] - [50, 90]).min(axis=1).max() < 0.011


def test_every_tier_is_repaired_inside_the_limits_on_new_rows(tiered):
    out, new = tiered
    scores, is_rude = scores_of(out / "model", new), new["label"].to_numpy() == 1
    for threshold in (50, 90):
        before, after = new["score"].to_numpy() > threshold, scores > threshold
        assert after[~is_rude].sum() < 0.7 * before[~is_rude].sum()
        assert after[is_rude].sum() > 0.94 * before[is_rude].sum()


def test_the_report_has_each_tier_and_its_top_level_is_the_lowest(tiered):
    report = json.loads((tiered[0] / "report.json").read_text())
    assert list(report["tiers"]) == ["50", "90"]
    assert all(report[key] == value for key, value in report["tiers"]["50"].items())
    assert report["tiers"]["90"]["worst_fpr"] != report["worst_fpr"]


def test_the_gate_takes_the_repair_at_the_users_own_thresholds(tiered):
    out, new = tiered
    model = library.load(out / "model")
    assert model.predict(new["text"], scores=new["score"]) == list(scores_of(model, new) > 50)
    audited = library.audit(data=new, groups="community", model=model, scores="score", threshold=90)
    assert audited.overall.tp == ((scores_of(model, new) > 90) & new["label"].to_numpy()).sum()


def test_harm_at_a_higher_tier_alone_gives_no_model_and_is_told_as_harm(tiered, forum):
    out, new = tiered
    before, after = new["score"], pl.Series(scores_of(out / "model", new))
    # A few abusive texts get through: all that were removed, but few of those that were flagged.
    lost = new.filter(before > 90, after <= 90).head(12).with_columns(label=pl.lit(1, pl.Int64))
    new = pl.concat([new.filter(before < 90, after == before), lost])
    old = forum[0].with_columns(pl.col("score") * 100)
    options = {"groups": "community", "scores": "score", "threshold": [50, 90]}
    result = library.repair(data=old, test=new, **options)
    assert not result.has_model
    assert "Do not ship. For threshold 90, it misses more abuse" in repr(result)


def with_missed_abuse(rows):
    """The vendor gives a score of 0.1 to one rude phrase, which the labels can teach."""
    is_missed = pl.col("text").str.contains("clueless")
    is_harmless_flag = (pl.col("label") == 0) & (pl.col("score") > 0.5)
    # Some abuse looks just like the false flags, so dropping those has to be made up for.
    is_hidden = is_harmless_flag & (pl.int_range(pl.len()) % 3 == 0)
    return rows.with_columns(
        score=pl.when(is_missed).then(0.1).otherwise("score"),
        label=pl.when(is_hidden).then(1).otherwise("label"),
    )


def test_a_new_flag_does_not_reach_a_threshold_that_was_not_named(forum):
    old, new = map(with_missed_abuse, forum)
    model = library.Repairer().fit(old["text", "score"], old["label"], old["community"]).model_
    before, after = new["score"].to_numpy(), scores_of(model, new)
    assert ((after > 0.5) & (before <= 0.5)).sum() > 20
    assert not ((after > 0.501) & (before <= 0.501)).any()


def test_only_unflag_never_raises_a_score(forum):
    old, new = map(with_missed_abuse, forum)
    repairer = library.Repairer(only_unflag=True)
    model = repairer.fit(old["text", "score"], old["label"], old["community"]).model_
    change = scores_of(model, new) - new["score"].to_numpy()
    assert change.max() == 0 > change.min()


@pytest.mark.parametrize("unflagged_rows", ["blank", "absent"])
def test_only_unflag_needs_labels_only_for_flagged_rows(forum, unflagged_rows):
    (old, new), is_flagged = forum, pl.col("score") > 0.5
    old = old.with_columns(label=pl.when(is_flagged).then("label"))
    old = old.filter(is_flagged) if unflagged_rows == "absent" else old
    result = library.repair(data=old, groups="community", scores="score", only_unflag=True)
    assert result.has_model
    assert "Only rows that your model flags are labelled" in result.warnings[0]
    assert result.to_dict()["worst_fpr"]["before"] is None

    flagged = new.filter(is_flagged).pipe(
        lambda rows: rows.with_columns(kept=scores_of(result.model, rows) > 0.5)
    )
    assert flagged.filter(label=0, community="skaters")["kept"].mean() < 0.5
    assert flagged.filter(label=1)["kept"].mean() > 0.94


@pytest.mark.parametrize("options", [{"only_unflag": True}, {"threshold": [0.5, 0.9]}])
def test_a_tpr_gap_takes_neither(forum, options):
    with pytest.raises(InputError, match="Pass only one of the two"):
        library.repair(data=forum[0], groups="community", scores="score", gap="tpr", **options)
