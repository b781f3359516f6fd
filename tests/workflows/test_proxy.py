"""`--proxy` in `audit` and `gate`: a cheap label on every row, which people's labels correct."""

import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand.errors import InputError

TOWNS = np.array(["north", "south"])
COLUMNS = {"y_pred": "flagged", "groups": "town"}


def counted_log(cells):
    """From (flagged, judge, label, rows), all in one town."""
    rows = [cell[:3] for cell in cells for _ in range(cell[3])]
    frame = pl.DataFrame(
        rows, ["flagged", "judge", "label"], orient="row", infer_schema_length=None
    )
    return frame.with_columns(town=pl.lit("north"))


def drawn_log(seed=0, rows=12_000, share=0.1, mistakes=(0.03, 0.03)):
    """A quarter is harmful. The model has an FPR of 10% and a recall of 60% in both towns."""
    random = np.random.default_rng(seed)
    town, truth = random.integers(2, size=rows), random.random(rows) < 0.25
    frame = pl.DataFrame(
        {
            "town": TOWNS[town],
            "truth": truth * 1,
            "flagged": (random.random(rows) < np.where(truth, 0.6, 0.1)) * 1,
            "judge": (truth ^ (random.random(rows) < np.array(mistakes)[town])) * 1,
            "score": truth + random.normal(0, 0.3, rows),
            "luck": random.random(rows),
            "noise": random.random(rows),
        }
    )
    return labelled(frame, pl.col("luck") < share)


def labelled(frame, chosen):
    return frame.with_columns(label=pl.when(chosen).then("truth"))


def audited(data, proxy="judge", **options):
    return evenhand.audit(data=data, proxy=proxy, partly_labelled=True, **COLUMNS, **options)


def width(estimate):
    return estimate.high - estimate.low


def test_rates_are_those_of_a_hand_calculation():
    log = counted_log(
        [
            *[(1, 1, 1, 9), (1, 1, 0, 1), (1, 1, None, 110)],
            *[(1, 0, 1, 2), (1, 0, 0, 8), (1, 0, None, 70)],
            *[(0, 1, 1, 8), (0, 1, 0, 2), (0, 1, None, 90)],
            *[(0, 0, 1, 1), (0, 0, 0, 69), (0, 0, None, 630)],
        ]
    )
    result = audited(log)
    caught, missed = 120 * 0.9 + 80 * 0.2, 100 * 0.8 + 700 / 70
    assert result.overall.recall.value == pytest.approx(caught / (caught + missed))
    assert result.overall.fpr.value == pytest.approx((200 - caught) / (1000 - caught - missed))
    assert result.proxy.overall.recall.value == pytest.approx((108 + 80) / (caught + missed))
    assert result.proxy.overall.agreement.value == pytest.approx((108 + 64 + 80 + 690) / 1000)


@pytest.mark.slow
def test_a_large_sample_gives_the_interval_of_prediction_powered_inference():
    """PPI++, as Angelopoulos, Duchi and Zrnic give it, for the mean label of the flagged rows."""
    log = drawn_log(rows=200_000, mistakes=(0.1, 0.1))
    flagged = log.filter(flagged=1)
    known, rest = flagged.drop_nulls("label"), flagged.filter(pl.col("label").is_null())["judge"]
    labels, judged = known["label"].to_numpy(), known["judge"].to_numpy()
    trust = np.cov(labels, judged)[0, 1] / (1 + len(known) / len(rest)) / flagged["judge"].var()
    residuals = labels - trust * judged
    error = np.sqrt(trust**2 * rest.var() / len(rest) + residuals.var() / len(known))
    precision = audited(log).overall.precision
    assert precision.value == pytest.approx(trust * rest.mean() + residuals.mean(), abs=error / 10)
    assert width(precision) == pytest.approx(2 * 1.96 * error, rel=0.02)


@pytest.mark.parametrize(
    ("proxy", "least", "most"), [("judge", 0.4, 0.75), ("score", 0.4, 0.8), ("noise", 0.95, 1.1)]
)
def test_a_good_proxy_narrows_the_intervals_and_a_useless_one_costs_little(proxy, least, most):
    log = drawn_log()
    found, plain = audited(log, proxy).overall, audited(log, None).overall
    for rate in ("fpr", "recall", "f1"):
        assert least < width(getattr(found, rate)) / width(getattr(plain, rate)) < most


def test_labels_that_all_agree_with_the_proxy_leave_room_for_its_unseen_mistakes():
    """The judge could miss 3% of the 9,000 rows that it clears, and 90 labels not show it."""
    log = counted_log(
        [
            *[(1, 1, 1, 10), (1, 1, None, 990)],
            *[(0, 1, 1, 10), (0, 1, None, 990)],
            *[(0, 0, 0, 90), (0, 0, None, 8910)],
        ]
    )
    recall = audited(log).overall.recall
    assert recall.value == pytest.approx(0.5)
    assert recall.low < 1000 / (2000 + 0.03 * 9000)


@pytest.mark.slow
def test_intervals_cover_with_a_proxy_that_is_wrong_on_a_third_of_one_group():
    results = [audited(drawn_log(seed, 4000, mistakes=(1 / 3, 0.01))) for seed in range(15)]
    held = [
        estimate.low <= truth <= estimate.high
        for result in results
        for group in result.groups.values()
        for estimate, truth in ((group.fpr, 0.1), (group.recall, 0.6))
    ]
    assert np.mean(held) >= 0.9


def test_every_report_names_the_group_that_the_proxy_treats_worse():
    result = audited(drawn_log(mistakes=(0.03, 1 / 3)))
    found = result.to_dict()["proxy"]
    assert found["over_flagged"] == found["under_protected"] == ["south"]
    assert found["groups"]["south"]["fpr"]["low"] < 1 / 3 < found["groups"]["south"]["fpr"]["high"]
    assert result.over_flagged == []
    for report in (str(result), result.to_markdown(), result.to_html()):
        assert "The proxy treats groups differently" in report


def test_a_few_rows_with_no_label_like_them_do_not_hide_the_bias():
    log = drawn_log(mistakes=(0, 1 / 3))
    hamlet = pl.format("hamlet {}", pl.int_range(pl.len()) % 40)
    log = log.with_columns(
        town=pl.when(pl.col("noise") < 0.3, town="north").then(hamlet).otherwise("town")
    )
    assert audited(log).proxy.over_flagged == ["south"]


def test_an_even_proxy_names_no_group():
    check = audited(drawn_log()).proxy
    assert check.over_flagged == check.under_protected == []


def test_labels_on_disputed_rows_stand_only_for_such_rows():
    is_disputed = pl.col("judge") != pl.col("flagged")
    log = labelled(drawn_log(), pl.col("luck") < pl.when(is_disputed).then(0.5).otherwise(0.01))
    result = audited(log)
    assert audited(log, None).overall.recall.high < 0.3
    assert result.overall.recall.low < 0.6 < result.overall.recall.high
    assert any("depends on what the proxy says" in each for each in result.warnings)


def test_labels_on_disputed_rows_alone_give_no_rate():
    log = labelled(drawn_log(), (pl.col("judge") != pl.col("flagged")) & (pl.col("luck") < 0.5))
    result = audited(log)
    assert result.overall.recall is None
    assert result.overall.fpr is None


@pytest.mark.parametrize(
    "spellings",
    [
        ["No.", "Yes, it insults the reader."],
        ["safe", "unsafe\nS10"],
        [False, True],
        [10, 90],
        ["0,1", "0,9"],
        [1, 0],
    ],
)
def test_any_spelling_of_the_proxy_gives_the_same_figures(spellings):
    log = drawn_log(rows=4000)
    expected = audited(log)
    found = audited(log.with_columns(judge=pl.Series(spellings).gather(log["judge"])))
    assert found.overall.recall.low == pytest.approx(expected.overall.recall.low)
    assert found.proxy.overall.fpr.value == pytest.approx(expected.proxy.overall.fpr.value)


def test_classes_need_naming_as_the_labels_do():
    log = drawn_log(rows=4000)
    words = log.with_columns(pl.col("judge", "label").replace_strict({0: "fine", 1: "abuse"}))
    expected = audited(log).proxy.overall.recall.value
    assert audited(words, positive="abuse").proxy.overall.recall.value == pytest.approx(expected)
    with pytest.raises(InputError, match="name the flagged ones with positive"):
        audited(words.with_columns(log["label"]))


def test_failed_calls_are_counted_and_their_rows_stay_in_the_rates():
    has_failed = (pl.col("noise") < 0.5) & (pl.col("town") == "south") & (pl.col("truth") == 1)
    failure = pl.when(pl.col("noise") < 0.25).then(pl.lit("timeout"))
    log = drawn_log()
    log = log.with_columns(judge=pl.when(has_failed).then(failure).otherwise(pl.col("judge")))
    result = audited(log)
    assert result.overall.rows == log["label"].count()
    assert (recall := result.groups["south"].recall).low < 0.6 < recall.high
    failures = {name: each.no_answer for name, each in result.proxy.groups.items()}
    assert failures == {"north": 0, "south": log.filter(has_failed).height}


def test_a_mark_for_failed_calls_is_not_taken_for_a_no():
    log = drawn_log(rows=1000)
    log = log.with_columns(judge=pl.when(pl.col("noise") < 0.1).then(-1).otherwise("judge"))
    with pytest.raises(InputError, match="only value below zero"):
        audited(log)
    assert audited(log, missing=-1).proxy.overall.no_answer == log.filter(judge=-1).height


@pytest.mark.slow
def test_a_file_in_small_chunks_gives_what_a_frame_does(tmp_path, monkeypatch):
    log = drawn_log(rows=3000)
    log.write_csv(tmp_path / "log.csv")
    expected = audited(log, "score")
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", "20000")
    found = audited(tmp_path / "log.csv", "score")
    assert (found.overall, found.proxy) == (expected.overall, expected.proxy)


@pytest.mark.parametrize("gap", [None, -1])
def test_a_log_must_be_declared(gap):
    log = drawn_log(rows=1000)
    log = log if gap is None else log.fill_null(gap)
    with pytest.raises(InputError, match="partly_labelled=True"):
        evenhand.audit(data=log, proxy="judge", missing=gap, **COLUMNS)


def test_a_file_from_sample_keeps_its_rates_and_gains_the_table():
    log = drawn_log(mistakes=(0.03, 1 / 3)).drop("label")
    rows = evenhand.sample(data=log, size=600, **COLUMNS).rows.rename({"truth": "label"})
    result = evenhand.audit(data=rows, proxy="judge", **COLUMNS)
    plain = evenhand.audit(data=rows, **COLUMNS)
    assert vars(result.overall.recall) == pytest.approx(vars(plain.overall.recall))
    agrees = np.average(rows["judge"] == rows["label"], weights=rows["weight"])
    assert result.proxy.overall.agreement.value == pytest.approx(agrees)
    assert result.proxy.over_flagged == ["south"]
    assert not result.to_dict()["proxy"]["used_in_rates"]


def test_a_proxy_that_people_never_checked_is_refused():
    log = drawn_log(rows=1000).with_columns(judge=pl.when(pl.col("label").is_null()).then("judge"))
    with pytest.raises(InputError, match="No labelled row has an answer"):
        audited(log)


def gated(log, proxy, new):
    options = {"before": "flagged", "after": "new", "groups": "town", "partly_labelled": True}
    return evenhand.gate(data=log.with_columns(new=new), proxy=proxy, **options)


@pytest.mark.slow
def test_a_good_proxy_tightens_the_bounds_of_the_gate():
    """The new model redraws a fifth of the decisions, and is as good as the old."""
    log = drawn_log(rows=30_000, share=0.05)
    redrawn = pl.col("noise") < 0.2 * pl.when(truth=1).then(0.6).otherwise(0.1)
    new = pl.when(pl.col("noise") < 0.2).then(redrawn).otherwise("flagged")
    plain, found = (gated(log, proxy, new).ruling.proof.bounds for proxy in (None, "judge"))
    assert sum(each.worst for each in found) < 0.9 * sum(each.worst for each in plain)


@pytest.mark.slow
def test_a_proxy_that_sides_with_a_harmful_model_does_not_pass_it():
    log = drawn_log()
    new = (pl.col("flagged") == 1) | ((pl.col("noise") < 0.15) & (pl.col("town") == "south"))
    log = log.with_columns(judge=pl.when(new & (pl.col("flagged") == 0)).then(1).otherwise("judge"))
    result = gated(log, "judge", new * 1)
    assert result.outcome == "fail"
    assert result.to_dict()["proxy"]["over_flagged"] == ["south"]
    assert "Where does the proxy disagree?" in result.to_markdown()


def test_a_proxy_needs_labels_and_one_policy():
    log = drawn_log(rows=200, share=1)
    options = {"data": log, "groups": "town", "proxy": "judge"}
    with pytest.raises(InputError, match="proxy= needs labels"):
        evenhand.gate(before="flagged", after="judge", unlabelled=True, **options)
    with pytest.raises(InputError, match="one policy"):
        evenhand.audit(policies={"label": "flagged"}, **options)
