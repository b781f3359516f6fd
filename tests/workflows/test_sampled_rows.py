"""Weights, strata, clusters, partly labelled logs and votes, as a user passes them."""

import json

import numpy as np
import polars as pl
import pytest
from stats.designs import BINARY

import evenhand as package
from evenhand import InputError
from evenhand.data.design import stand_in_factors, strata_of_log
from evenhand.data.membership import Membership
from evenhand.data.predictions import Predictions


def cells(*rows):
    """Each row is a town, a decision, a label and how many there are."""
    listed = [row[:3] for row in rows for _ in range(row[3])]
    return pl.DataFrame(listed, ["town", "pred", "label"], orient="row", infer_schema_length=None)


def town(name, unflagged_labels=1):
    """1,000 rows. All 100 flagged ones have a label, and 90 of the others."""
    known = 90 * unflagged_labels
    unflagged = [(name, 0, 0, known - known // 30), (name, 0, 1, known // 30)]
    return [(name, 1, 0, 40), (name, 1, 1, 60), *unflagged, (name, 0, None, 900 - known)]


LOG = cells(*town("north"), *town("south"))
TOWNS = {"y_pred": "pred", "groups": "town"}


def has(warnings, words):
    return any(words in each for each in warnings)


def test_both_routes_give_a_queues_true_rates(evenhand, tmp_path):
    LOG.write_csv("log.csv")
    LOG.drop_nulls().with_columns(w=10 - 9 * pl.col("pred")).write_csv("queue.csv")
    for arguments in (["log.csv", "--partly-labelled"], ["queue.csv", "--weight", "w"]):
        ended = evenhand("audit", *arguments, "--pred=pred", "--group=town", "--json=out.json")
        north = json.loads((tmp_path / "out.json").read_text())["groups"]["north"]
        assert north["fpr"]["value"] == pytest.approx(40 / (40 + 870))
        assert north["recall"]["value"] == pytest.approx(60 / (60 + 30))
        assert north["flag_rate"]["value"] == pytest.approx(0.1)
        assert [north[count] for count in ("tp", "fp", "tn", "fn")] == [60, 40, 87, 3]
        assert "recall" in north["too_small"]
        assert "effective sample" in " ".join(ended.out.split())
        assert "review queue" not in ended.err


@pytest.mark.slow
def test_a_queue_without_weights_is_pointed_out():
    queue = LOG.drop_nulls().filter((pl.col("pred") == 1) | (pl.int_range(380) % 2 == 0))
    gate = package.gate(data=queue, before="pred", after="pred", groups="town")
    clustered = package.audit(data=queue.with_row_index(), **TOWNS, clusters="index")
    stratified = package.audit(data=queue, **TOWNS, strata="pred")
    for found in (package.audit(data=queue, **TOWNS), gate, clustered, stratified):
        assert has(found.warnings, "review queue")
        assert has(found.warnings, "--partly-labelled")
    assert not has(package.audit(data=LOG.fill_null(0), **TOWNS).warnings, "queue")


def test_a_decision_without_labels_gives_bounds_and_no_rate():
    log = cells(*town("north"), *town("south"), *town("west", 0))
    found = package.audit(data=log, **TOWNS, partly_labelled=True)
    west = found.groups["west"]
    assert (west.fpr, west.recall, west.f1, found.overall.recall) == (None,) * 4
    assert (west.precision.value, west.flag_rate.value) == pytest.approx((0.6, 0.1))
    # All 900 unflagged rows may be harmless, or none.
    assert 0.02 < west.bounds["fpr"]["low"] <= 40 / 940
    assert west.bounds["fpr"]["high"] == west.bounds["recall"]["high"] == 1
    assert 0.02 < west.bounds["recall"]["low"] <= 60 / 960
    assert (found.spread.value, found.gap_found) == (0, False)
    assert has(found.warnings, "cannot be known")
    assert "n/a" in found.to_html()


def test_the_gate_is_undecided_on_a_log_in_which_only_flagged_rows_have_labels():
    log = cells(*town("north", 0), *town("south", 0))
    result = package.gate(
        data=log, before="pred", after="pred", groups="town", partly_labelled=True
    )
    assert result.outcome == "undecided"
    assert "that have no label" in result.next_steps[0]


@pytest.mark.slow
def test_the_gate_weighs_a_log_by_both_models_decisions():
    """The new model also flags every third row that the old one let through."""
    log = LOG.with_columns(new=pl.col("pred") | (pl.int_range(2000) % 3 == 0).cast(int))
    found = package.gate(data=log, before="pred", after="new", groups="town", partly_labelled=True)
    assert not found.passed
    assert found.after.overall.flag_rate.value == pytest.approx(log["new"].mean())
    assert found.after.overall.fpr.value == pytest.approx((40 + 290) / 910, abs=0.01)


def test_a_new_models_rare_flags_are_not_lost_in_a_thinly_labelled_log():
    """In each of 200 towns it flags 10 of 500 rows that the old one passed. 4% get a label."""
    at = np.arange(100_000)
    groups, flags = Membership.exclusive([*map(str, range(200))], at // 500), at % 500 < 10
    models = [Predictions(BINARY, at * 0, each * 1, groups) for each in (at < 0, flags)]
    is_labelled = np.random.default_rng(0).random(len(at)) < 0.04
    weights = stand_in_factors(strata_of_log(models, is_labelled), at * 0 + 1.0, is_labelled)
    assert np.average(flags, weights=weights * is_labelled) == pytest.approx(0.02, abs=0.005)


def test_blank_labels_reweight_their_stratum():
    found = package.audit(data=LOG, **TOWNS, strata="pred")
    assert found.overall.fpr.value == pytest.approx(40 / 910)
    assert has(found.warnings, "no label in 1,620 rows")


def test_a_stratum_without_labels_is_not_dropped_in_silence():
    log = cells(*town("north"), *town("south", 0))
    found = package.audit(data=log, **TOWNS, strata=log["town"] + log["pred"].cast(str))
    assert has(found.warnings, '"south0". They stand for 45.0% of the traffic')
    assert found.groups["south"].fpr is None
    assert found.groups["south"].flag_rate.value == pytest.approx(0.1)


def test_blank_labels_without_a_design_name_the_options():
    with pytest.raises(InputError, match="partly_labelled=True"):
        package.audit(data=LOG, **TOWNS)


@pytest.mark.parametrize(
    ("cell", "words"),
    [("-2", "0 or more"), ("", "has no weight"), ("many", "not a number"), ("inf", "is inf")],
)
def test_a_bad_weight_is_refused_by_its_row(evenhand, tmp_path, cell, words):
    (tmp_path / "rows.csv").write_text(f"label,pred,w\n0,0,1\n1,1,{cell}\n0,1,2\n")
    error = " ".join(
        evenhand("audit", "rows.csv", "--pred=pred", "--weight=w", status=2).err.split()
    )
    assert 'row 3, column "w"' in error
    assert words in error


def test_a_weight_that_dominates_is_named_and_all_zero_is_refused():
    rows, weights = LOG.drop_nulls(), np.ones(380)
    assert not has(package.audit(data=rows, **TOWNS, weights=weights).warnings, "dominate")
    weights[7] = 500
    assert has(package.audit(data=rows, **TOWNS, weights=weights).warnings, "500 (weights[7])")
    with pytest.raises(InputError, match="weight of 0"):
        package.audit(data=rows, **TOWNS, weights=weights * 0)


@pytest.mark.parametrize(
    ("authors", "clusters"),
    [([7, 8, 7], 2), ([7.0, 8.0, 7.0], 2), ([" 7", "7.0", "ann"], 2), (["ann", None, ""], 3)],
)
def test_a_cluster_is_the_same_however_a_file_spells_it(authors, clusters):
    found = package.audit([0, 1, 0], [0, 1, 1], ["a", "a", "b"], clusters=authors)
    assert len(np.unique(found.predictions.clusters)) == clusters


@pytest.fixture
def sampled(tmp_path):
    random, size = np.random.default_rng(0), 1500
    label, author = random.random(size) < 0.3, random.integers(400, size=size)
    score = (0.4 * label + 0.3 * random.random(size) + 0.3 * author / 400).round(4)
    words = [f"post {at} {'zork' if each > 0.5 else 'tea'}" for at, each in enumerate(score)]
    columns = {"text": words, "score": score, "author": author, "town": author % 3}
    columns |= {"w": random.lognormal(size=size), "part": random.integers(4, size=size)}
    some = pl.when(pl.Series(random.random(size) < 0.7)).then(pl.Series(label * 1))
    pl.DataFrame(columns).with_columns(label=some).write_csv(tmp_path / "rows.csv")
    return {"data": tmp_path / "rows.csv", "scores": "score", "groups": "town"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "design",
    [{"weights": "w", "strata": "part", "clusters": "author"}, {"partly_labelled": True}],
    ids=["sample", "log"],
)
def test_a_file_in_chunks_gives_the_rates_of_the_whole(sampled, design, monkeypatch):
    whole = package.audit(**sampled, **design)
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", "8000")
    streamed = package.audit(**sampled, **design)
    assert streamed.design == whole.design
    assert streamed.overall.fpr.value == pytest.approx(whole.overall.fpr.value)
    assert vars(streamed.overall.fpr) == pytest.approx(vars(whole.overall.fpr), abs=0.01)
    for found in (whole, streamed):
        assert [each.term for each in found.why.slices.confirmed] == ["zork"]


@pytest.mark.slow
def test_a_sample_too_large_to_keep_every_score_has_the_intervals_of_its_decisions():
    random, size = np.random.default_rng(0), 105_000
    label, author = random.random(size) < 0.3, random.integers(400, size=size)
    score = 0.4 * label + 0.3 * random.random(size) + 0.3 * author / 400
    rows = {"groups": author % 3, "weights": random.lognormal(size=size), "clusters": author}
    rows["strata"] = author % 4
    scored = package.audit(label, scores=score, **rows)
    decided = package.audit(label, score > 0.5, **rows)
    assert has(scored.warnings, "rounded")
    by_hand = np.average(score[~label] > 0.5, weights=rows["weights"][~label])
    assert scored.overall.fpr.value == pytest.approx(by_hand)
    assert vars(scored.overall.fpr) == pytest.approx(vars(decided.overall.fpr), abs=0.002)


def test_a_slice_that_one_author_accounts_for_is_not_confirmed():
    texts = [f"post {at} {'zork' if at < 40 else 'tea'}" for at in range(400)]
    flags, authors = [1] * 40 + [1, 0, 0, 0, 0] * 72, [0] * 20 + [1] * 20 + [*range(2, 362)]
    plain, clustered = (
        package.audit([0] * 400, flags, texts=texts, clusters=each).why.slices.confirmed
        for each in (None, authors)
    )
    assert ([each.term for each in plain], clustered) == (["zork"], [])


def test_agreement_is_krippendorffs():
    """His example of binary data, in "Computing Krippendorff's Alpha-Reliability" (2011)."""
    votes = {"meg": [0, 1, 0, 0, 0, 0, 0, 0, 1, 0], "owen": [1, 1, 1, 0, 0, 1, 0, 0, 0, 0]}
    found = package.audit(y_pred=[0, 1] * 5, votes=votes)
    assert found.votes.overall.alpha == pytest.approx(0.095, abs=5e-4)
    assert found.votes.overall.unanimous == 0.6
    assert has(found.warnings, "tied in 4 rows")


@pytest.mark.slow
def test_votes_tell_disputed_labels_from_a_biased_model(evenhand, tmp_path):
    def audited(dissent):
        """The model flags 60 of the north's harmless rows, on which one vote is `dissent`."""
        rows = [f"north,1,ok,{dissent},ok"] * 60 + ["north,0,ok,ok,NA"] * 140
        rows += ["south,0,ok,,ok"] * 200 + ["north,1,bad,bad,bad", "south,1,bad,bad,"] * 50
        (tmp_path / "votes.csv").write_text("\n".join(["town,pred,a,b,c", *rows]))
        options = "--votes=a,b,c", "--positive=bad", "--json=out.json", "--html=out.html"
        ended = evenhand("audit", "votes.csv", "--group=town", "--pred=pred", *options)
        return json.loads((tmp_path / "out.json").read_text()), " ".join(ended.out.split())

    report, shown = audited("bad")
    votes = report["votes"]
    assert (report["gap_found"], report["groups"]["north"]["fp"]) == (True, 60)
    assert [votes[rule]["holds"] for rule in ("unanimous", "any", "all")] == [False, False, True]
    assert votes["agreement"]["groups"]["north"]["unanimous"] == pytest.approx(190 / 250)
    assert "disputed labels" in shown
    assert "the same however" in audited("ok")[1]


def test_a_gap_that_only_loses_rows_is_not_blamed_on_the_labels():
    """A third of the north's harmless rows are flagged, disputed or not, and few are undisputed."""
    rows = [("north", 1, 1, 30), ("north", 0, 1, 60), ("north", 1, 0, 1), ("north", 0, 0, 2)]
    rows = cells(*rows, ("south", 1, 0, 10), ("south", 0, 0, 90))
    votes = [[0, 0, dissent] for dissent in rows["label"]]
    found = package.audit(y_pred=rows["pred"], groups=rows["town"], votes=votes)
    assert found.gap_found
    assert (found.votes.holds["unanimous"], found.votes.too_few_rows["unanimous"]) == (False, True)
    assert "Too few rows are left" in found.to_html()
    assert "disputed labels" not in found.to_html()


def test_votes_without_groups_give_the_rates_under_each_rule():
    found = package.audit(y_pred=[1, 1, 0, 0], votes=[[1, 1, 1], [1, 0, 0], [0, 0, 0], [0, 0, 0]])
    votes = found.to_dict()["votes"]
    assert [votes[rule]["overall"]["fpr"]["value"] for rule in ("any", "all")] == [0, 1 / 3]


def test_votes_may_be_listed_and_a_named_label_still_decides():
    listed = [[1, 1, 0], [0, 0], [1, None, 0, 0], []]
    found = package.audit(y_pred=[1, 0, 1, 0], votes=listed)
    assert (found.overall.tp, found.overall.fp, found.overall.tn) == (1, 1, 1)
    assert has(found.warnings, "no vote in 1 row")
    assert package.audit([0, 0, 0, 1], [1, 0, 1, 0], votes=listed).overall.fp == 2
    with pytest.raises(InputError, match=r'votes\[1\]: "maybe" is neither yes nor no'):
        package.audit(y_pred=[1, 0], votes=[["yes", "no"], ["no", "maybe"]])


@pytest.mark.parametrize(("flags", "how_many"), [(0, "every"), (1, "nearly every")])
def test_the_cause_of_flagging_almost_nothing_is_true(flags, how_many):
    found = package.audit([0, 1] * 100, [1] * flags + [0] * (200 - flags))
    assert found.fault.cause == f"{how_many} prediction is on the same side"
