"""Top-ups, comparisons and proxies: which rows `sample` adds, and what they stand for."""

import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand import InputError

AUDIT = {"scores": "score"}
PROXY = {"scores": "score", "proxy": "judge"}
COMPARISON = {"before_scores": "score", "after_scores": "new"}
ANOTHER_COMPARISON = {"scores": "score", "after_scores": "newer"}


def make_log(rows=4000, seed=0):
    random = np.random.default_rng(seed)
    truth = random.random(rows) < 0.2
    score = random.beta(1 + 3 * truth, 5 - 2 * truth).round(4)
    return pl.DataFrame(
        {
            "id": [f"{at:05}" for at in range(rows)],
            "town": random.choice(["north", "south", "east"], rows, p=[0.7, 0.2, 0.1]),
            "truth": truth * 1,
            "score": score,
            "new": score + random.normal(0, 0.07, rows),
            "newer": score + random.normal(0, 0.07, rows),
            "judge": np.where(truth ^ (random.random(rows) < 0.1), "unsafe", "safe"),
        }
    )


LOG = make_log()
IS_CHANGED = (pl.col("score") > 0.5) != (pl.col("new") > 0.5)


def draw(size, aim=AUDIT, data=LOG, **options):
    return evenhand.sample(data=data, size=size, **({"groups": "town"} | aim | options))


def labelled(result):
    return result.rows.with_columns(label="truth")


def in_rounds(aims, size, **options):
    rows = None
    for aim in aims:
        rows = labelled(draw(size, aim, add_to=rows, **options))
    return rows


def totals(rows, *columns):
    weight = pl.col("weight").sum() if "weight" in rows.columns else pl.len()
    found = rows.group_by(*columns).agg(total=weight.cast(float).round(2))
    return set(found.rows())


@pytest.mark.parametrize("size", [1, 5, 40, 300])
@pytest.mark.parametrize("aim", [AUDIT, PROXY, COMPARISON])
def test_a_top_up_keeps_every_row_and_label_and_still_stands_for_the_whole_log(size, aim):
    first = labelled(draw(200))
    rows = draw(size, aim, add_to=first).rows
    assert rows["id"].n_unique() == rows.height == 200 + size
    assert rows.head(200).select("id", "label").equals(first.select("id", "label"))
    assert rows["label"].count() == 200
    assert rows["evenhand_round"].to_list() == [1] * 200 + [2] * size
    assert rows.select(LOG.columns).equals(LOG[rows["evenhand_row"] - 1])
    flagged = pl.col("score") > 0.5
    assert totals(rows, "town", flagged) == totals(LOG, "town", flagged)
    assert rows.group_by("stratum").agg(pl.col("weight").n_unique())["weight"].max() == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "aims", [(AUDIT, AUDIT), (AUDIT, COMPARISON), (PROXY, COMPARISON, ANOTHER_COMPARISON)]
)
def test_after_top_ups_that_saw_the_labels_each_kind_of_row_is_stood_for_without_bias(aims):
    log, runs = make_log(600), 20
    kinds = [pl.col("truth") == 1, (pl.col("truth") == 1) & (pl.col("score") > 0.5), IS_CHANGED]
    kinds = [each.alias(str(at)) for at, each in enumerate(kinds)]
    files = (in_rounds(aims, 60, data=log, seed=seed) for seed in range(runs))
    found = np.array([rows["weight"].to_numpy() @ rows.select(kinds).to_numpy() for rows in files])
    misses = found.mean(axis=0) - log.select(kinds).to_numpy().sum(axis=0)
    assert (np.abs(misses) <= 3 * found.std(axis=0) / runs**0.5 + 1e-3).all()


def test_a_top_up_goes_where_the_rows_so_far_are_too_few():
    first = draw(300, favour="fpr")
    topped_up = draw(300, favour="recall", add_to=first.rows)
    at_once = draw(600, favour="recall")
    margins = [each.overall.recall_margin for each in (first, topped_up, at_once)]
    assert margins[1] < min(0.6 * margins[0], 1.15 * margins[2])


def test_labels_that_show_a_proxy_to_be_useless_stop_it_from_steering():
    luck = np.random.default_rng(1).random(LOG.height) < 0.3
    log = LOG.with_columns(judge=luck)
    first = draw(400, PROXY, log)
    shares = [
        draw(400, PROXY, log, add_to=rows).rows.tail(400).filter(pl.col("score") < 0.3)["judge"]
        for rows in (first.rows, labelled(first))
    ]
    assert shares[1].mean() < 0.3 < shares[0].mean()


def test_a_top_up_that_forgets_the_proxy_says_so():
    first = draw(200, PROXY).rows
    assert any("picked with a proxy" in each for each in draw(100, add_to=first).warnings)
    assert not any("proxy" in each for each in draw(100, PROXY, add_to=first).warnings)


def test_identical_rows_are_told_apart():
    log = pl.DataFrame({"town": ["north", "south"] * 50, "flagged": [0, 0, 1, 1] * 25})
    first = draw(60, {"y_pred": "flagged"}, log)
    whole = draw(50, {"y_pred": "flagged"}, log, add_to=first.rows)
    assert sorted(whole.positions) == list(range(100))
    assert set(whole.weights) == {1}
    assert "only 40 rows that the earlier sample lacks" in whole.warnings[0]


@pytest.mark.parametrize("out", ["more.xlsx", "more.parquet"])
def test_a_file_from_a_spreadsheet_keeps_what_people_added_and_gets_back_its_ids(out, tmp_path):
    first = draw(200).rows
    returned = first.with_columns(
        pl.col("id").cast(int),
        pl.col("weight", "score").round(2).cast(pl.String).str.replace(".", ",", literal=True),
        Label=pl.when(pl.int_range(200) < 100).then(
            pl.col("truth").replace_strict([0, 1], ["no", "Yes"])
        ),
        note=pl.format("seen {}", "id"),
        town=pl.when(pl.int_range(200) == 0).then(pl.lit("west")).otherwise("town"),
    ).sort("id")
    returned.drop("newer").write_csv(tmp_path / "back.csv", separator=";", include_bom=True)
    result = draw(100, add_to=tmp_path / "back.csv", out=tmp_path / out)
    kept = result.rows.head(200)
    assert kept.select("note", "town").equals(returned.select("note", "town"))
    assert kept["Label"].fill_null("").equals(returned["Label"].fill_null(""))
    assert kept.select("id", "score", "newer").equals(
        first.sort("id").select("id", "score", "newer")
    )
    assert any("no label in 100 rows" in warning for warning in result.warnings)
    assert draw(50, add_to=tmp_path / out).weights.sum() == pytest.approx(LOG.height)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": make_log(seed=1)}, 'not drawn from this log .* its "score" differs'),
        ({"data": LOG.reverse()}, "same rows in the same order"),
        ({"data": LOG.head(3000)}, "stand for 4,000, and the log has 3,000 rows"),
        ({"threshold": 0.3}, "same groups, classifier and lowest threshold"),
        ({"groups": "judge"}, "same groups, classifier and lowest threshold"),
    ],
)
def test_a_file_of_another_log_or_another_classifier_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        draw(100, add_to=draw(200).rows, **change)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda rows: rows.head(150), "If rows were deleted from the sample, put them back"),
        (lambda rows: pl.concat([rows, rows.head(1)]), "in the file twice"),
        (lambda rows: rows.drop("weight"), "lacks weight"),
        (lambda rows: rows.with_columns(stratum=pl.lit("x")), 'did not write "x"'),
    ],
)
def test_a_damaged_file_is_refused(edit, message):
    with pytest.raises(InputError, match=message):
        draw(100, add_to=edit(draw(200).rows))


def unnumbered(rows):
    """As the release wrote a sample, and as people keep one."""
    return rows.select(pl.exclude("^evenhand_.*$"))


@pytest.mark.slow
@pytest.mark.parametrize("aims", [(AUDIT, AUDIT, AUDIT), (PROXY, COMPARISON, AUDIT, AUDIT)])
def test_a_file_without_row_numbers_or_rounds_is_added_to_again_and_again(aims, tmp_path):
    rows = labelled(draw(330, aims[0], favour="both"))
    for aim in aims[1:]:
        earlier = rows.sort("new")
        saved = unnumbered(earlier).with_columns(pl.col("id").cast(int), pl.col("score").round(2))
        saved.write_csv(tmp_path / "back.csv")
        rows = draw(170, aim, add_to=tmp_path / "back.csv").rows
        assert rows["id"].n_unique() == rows.height == earlier.height + 170
        kept = rows.head(earlier.height).with_columns(pl.col("label").cast(int))
        assert kept.select(*LOG.columns, "label").equals(earlier.select(*LOG.columns, "label"))
        assert totals(rows, "town") == totals(LOG, "town")
        assert rows.group_by("stratum").agg(pl.col("weight").n_unique())["weight"].max() == 1
        rows = rows.with_columns(label="truth")


def test_without_row_numbers_each_of_some_identical_rows_takes_one_of_the_logs():
    log = pl.DataFrame({"town": ["north", "south"] * 50, "flagged": [0, 0, 1, 1] * 25})
    first = unnumbered(draw(60, {"y_pred": "flagged"}, log).rows)
    whole = draw(40, {"y_pred": "flagged"}, log, add_to=first)
    assert sorted(whole.positions) == list(range(100))
    assert whole.rows.head(60).select(log.columns).equals(first.select(log.columns))


def test_without_row_numbers_copies_of_a_text_are_told_apart_by_their_other_cells():
    log = LOG.with_columns(text=pl.format("post {}", pl.int_range(4000) % 900)).drop("id")
    first = draw(200, data=log)
    again = draw(10, data=log, add_to=unnumbered(first.rows))
    assert again.positions[:200].tolist() == first.positions.tolist()


def test_without_row_numbers_a_row_that_the_log_lacks_is_refused():
    rows = unnumbered(draw(200).rows)
    rows[3, "id"] = "unknown"
    with pytest.raises(InputError, match="the log lacks 1 row of it"):
        draw(100, add_to=rows)
    with pytest.raises(InputError, match="not drawn from this log"):
        draw(100, data=make_log(seed=1), add_to=unnumbered(draw(200).rows))


def test_the_earlier_file_is_not_written_over(tmp_path):
    draw(200, out=tmp_path / "first.csv")
    with pytest.raises(InputError, match=r"first\.csv"):
        draw(100, add_to=tmp_path / "first.csv", out=tmp_path / "first.csv")


@pytest.mark.parametrize("earlier", [0, 300])
def test_a_comparison_picks_mainly_the_rows_that_change_and_knows_how_many_there_are(earlier):
    result = draw(200, COMPARISON, add_to=draw(earlier).rows if earlier else None)
    assert result.rows.tail(200).select(IS_CHANGED.mean()).item() > 0.5
    assert result.overall.changed == LOG.filter(IS_CHANGED).height
    changed = result.rows.filter(IS_CHANGED)["weight"].sum()
    assert changed == pytest.approx(result.overall.changed)


def test_a_comparison_counts_a_change_at_a_higher_tier():
    log = LOG.with_columns(new=pl.col("score").clip(upper_bound=0.7))
    result = draw(200, COMPARISON, log, before_threshold="0.5,0.75")
    is_changed = pl.col("score") > 0.75
    assert result.overall.changed == log.filter(is_changed).height
    assert result.rows.filter(is_changed).height > 100


@pytest.mark.slow
def test_the_gate_decides_on_a_planned_sample_where_a_random_one_leaves_it_undecided():
    log = make_log(20_000).with_columns(
        new=pl.when(pl.col("truth") == 0, pl.col("score") < 0.55).then(0.0).otherwise("score")
    )
    outcomes = [
        evenhand.gate("truth", groups="town", data=rows, **COMPARISON).outcome
        for rows in (draw(600, COMPARISON, log).rows, log.head(600))
    ]
    assert outcomes == ["pass", "undecided"]


def test_the_gate_does_not_pass_a_planned_sample_that_measures_a_groups_recall_past_its_budget():
    is_dropped = (pl.col("town") == "south") & (pl.int_range(pl.len()) % 7 == 0)
    log = make_log(20_000).with_columns(new=pl.when(is_dropped).then(0.0).otherwise("score"))
    result = evenhand.gate(
        "truth", groups="town", data=draw(400, COMPARISON, log).rows, **COMPARISON
    )
    assert not result.passed
    assert [each.name for each in result.ruling.proof.not_ruled_out] == ["recall of south"]


def test_one_side_alone_or_a_side_named_twice_is_refused():
    with pytest.raises(InputError, match="before_scores= is for a comparison"):
        draw(100, {"before_scores": "score"})
    with pytest.raises(InputError, match="Name the old classifier one way"):
        draw(100, COMPARISON | AUDIT)


@pytest.mark.parametrize("proxy", [pl.col("judge"), pl.col("truth") * 7 + pl.col("newer") * 20])
def test_a_proxy_narrows_the_recall_of_a_plain_audit(proxy):
    log = LOG.with_columns(judge=proxy)
    widths = []
    for aim in (AUDIT, PROXY):
        rows = draw(500, aim, log, favour="recall").rows
        recall = evenhand.audit("truth", groups="town", data=rows, scores="score").overall.recall
        widths.append(recall.high - recall.low)
    assert widths[1] < 0.9 * widths[0]


def test_rows_that_a_proxy_left_blank_keep_a_chance_and_its_words_may_need_naming():
    words = pl.col("judge").replace({"unsafe": "nasty", "safe": "fine"})
    log = LOG.with_columns(judge=pl.when(pl.col("town") != "east").then(words))
    with pytest.raises(InputError, match="Name the answers that mean flagged"):
        draw(300, PROXY, log)
    rows = draw(300, PROXY, log, positive="nasty").rows
    assert totals(rows, "town") == totals(log, "town")


def test_the_strata_are_those_of_the_release_so_that_stored_samples_can_be_added_to():
    number = pl.int_range(3000, eager=True)
    log = pl.DataFrame(
        {"town": (number**2 % 7).cast(str), "score": (number * 37 % 1000 / 1000) ** 3}
    )
    sizes = draw(300, data=log).rows.group_by("stratum").agg(pl.col("weight").sum().round())
    assert sizes.sort("stratum")["weight"].to_list() == [342, 87, 682, 175, 678, 86, 93, 680, 177]


@pytest.mark.parametrize("first", ["first.csv", "first.jsonl", "first.xlsx"])
def test_a_log_with_columns_of_any_type_or_name_can_be_added_to(first, tmp_path):
    log = LOG.head(500).with_columns(
        weight=pl.lit("heavy"),
        label=pl.lit(None),
        wait=pl.duration(seconds="truth"),
        tags=pl.concat_list("town", "judge"),
        about=pl.struct("town", "truth"),
    )
    draw(60, data=log, out=tmp_path / first)
    result = draw(40, data=log, add_to=tmp_path / first, out=tmp_path / "second.csv")
    assert result.columns == ("evenhand_weight", "stratum")
    assert result.rows["tags", "about"].equals(log["tags", "about"][result.positions])
    assert result.weights.sum() == pytest.approx(500)
