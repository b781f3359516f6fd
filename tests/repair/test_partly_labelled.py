"""A repair of a log, or of a sample, in which only some rows have a label."""

import numpy as np
import polars as pl
import pytest

import evenhand as library
from evenhand import InputError

pytestmark = pytest.mark.slow

FLAGGED = pl.col("score") > 0.5
COLUMNS = {"groups": "community", "scores": "score"}


def labelled_where(rows, chosen):
    return rows.with_columns(label=pl.when(chosen).then("label"))


@pytest.fixture(scope="module")
def log(forum):
    """Most flags were reviewed, and few other rows."""
    chance = pl.Series(np.random.default_rng(0).random(1500))
    return labelled_where(forum[0][:1500], chance < pl.when(FLAGGED).then(0.7).otherwise(0.3))


def assert_same_rates(found, expected):
    for name, group in expected.groups.items():
        for rate in ("fpr", "recall"):
            own, other = getattr(found.groups[name], rate), getattr(group, rate)
            assert (own and vars(own)) == (other and pytest.approx(vars(other)))


@pytest.mark.parametrize("is_test", [False, True])
def test_before_has_the_rates_and_intervals_of_an_audit(forum, log, is_test):
    # A small community, of whose unflagged rows none has a label.
    is_new = pl.int_range(pl.len()) % 40 == 0
    log = labelled_where(log, FLAGGED | ~is_new).with_columns(
        community=pl.when(is_new).then(pl.lit("newcomers")).otherwise("community")
    )
    rows = {"data": forum[1][:800], "test": log} if is_test else {"data": log}
    result = library.repair(**rows, **COLUMNS, partly_labelled=True)
    assert result.before.groups["newcomers"].fpr is None
    assert_same_rates(result.before, library.audit(data=log, **COLUMNS, partly_labelled=True))


@pytest.mark.parametrize(
    ("chosen", "words"),
    [
        (FLAGGED, "No unflagged row of the data .* only_unflag=True"),
        (FLAGGED | (pl.col("community") != "skaters"), 'No unflagged row of "skaters"'),
        (~FLAGGED | (pl.col("community") != "skaters"), 'No flagged row of "skaters"'),
    ],
)
def test_a_large_group_needs_labels_for_each_decision_that_may_change(log, chosen, words):
    with pytest.raises(InputError, match=words):
        library.repair(data=labelled_where(log, chosen), **COLUMNS, partly_labelled=True)


def test_only_unflag_does_not_take_a_groups_flags_for_all_its_rows(log):
    log = labelled_where(log, FLAGGED | (pl.col("community") != "skaters"))
    result = library.repair(data=log, **COLUMNS, only_unflag=True)
    assert result.before.groups["skaters"].fpr is None


def test_the_log_may_hold_yes_and_no(log):
    words = log.with_columns(score=pl.when(FLAGGED).then(pl.lit("yes")).otherwise(pl.lit("no")))
    result = library.repair(data=words, **COLUMNS, partly_labelled=True)
    assert_same_rates(result.before, library.audit(data=log, **COLUMNS, partly_labelled=True))


def test_the_log_may_be_scored_by_the_model_itself(log):
    known = dict(zip(log["text"], log["score"], strict=True))

    def vendor(texts):
        return [known.get(text, 0.7) for text in texts]

    result = library.repair(data=log, groups="community", model=vendor, partly_labelled=True)
    assert_same_rates(result.before, library.audit(data=log, **COLUMNS, partly_labelled=True))


def test_a_repair_that_saw_only_flagged_rows_adds_no_flag(forum):
    old, new = forum[0].filter(FLAGGED), forum[1].filter(~FLAGGED)
    # Most flags are then wrong, so the risk at which one is kept is low.
    old = pl.concat([old.filter(label=0), old.filter(label=1).gather_every(6)])
    repairer = library.Repairer().fit(old["text", "score"], old["label"], old["community"])
    assert not repairer.kept_
    assert [each.add for each in repairer.model_.correction.cuts] == [None]
    assert not repairer.predict(new["text", "score"]).any()


def test_the_estimator_needs_labels_only_for_flagged_rows_to_only_unflag(forum):
    old = labelled_where(forum[0], FLAGGED)
    repairer = library.Repairer(only_unflag=True)
    repairer.fit(old["text", "score"], old["label"], old["community"])
    wrong = forum[1].filter(FLAGGED, label=0, community="skaters")
    assert repairer.predict(wrong["text", "score"]).mean() < 0.5


def test_the_estimator_asks_about_scores_that_lie_on_the_threshold(forum):
    old = forum[0].with_columns(score=(pl.col("score") * 3.99).floor() * 2)
    with pytest.raises(InputError, match=r"4\+"):
        library.Repairer(threshold=4).fit(old["text", "score"], old["label"], old["community"])


def test_debias_passes_over_a_shared_setting_for_logs(forum, tmp_path):
    (settings := tmp_path / "evenhand.toml").write_text("partly-labelled = true\n")
    options = {"data": forum[1][:400], "groups": "community", "method": "reweigh"}
    assert library.debias(**options, config=settings).before.overall.rows > 0
    with pytest.raises(InputError, match="a new one is trained"):
        library.debias(**options, partly_labelled=True)
