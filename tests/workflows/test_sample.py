"""Which rows `sample` picks, and what they stand for."""

import numpy as np
import polars as pl
import pytest

import evenhand

TOWNS = {"north": 0.7, "south": 0.2, "east": 0.05, None: 0.05}


def make_log(rows=4000, seed=0):
    """Its scores are not probabilities, and not of the form that the plan guesses."""
    random = np.random.default_rng(seed)
    town = random.choice(len(TOWNS), rows, p=list(TOWNS.values()))
    truth = random.random(rows) < 0.15
    score = (random.beta(1 + 3 * truth, 5 - 2 * truth) + 0.05 * (town == 2)).round(4)
    columns = {"town": pl.Series(list(TOWNS)).gather(town), "truth": truth * 1, "score": score}
    return pl.DataFrame({"id": np.arange(rows), **columns, "pred": (score > 0.5) * 1})


LOG = make_log()


def draw(size=300, data=LOG, **options):
    source = {} if {"y_pred", "model"} & {*options} else {"scores": "score"}
    groups = {} if {"members", "infer"} & {*options} else {"groups": "town"}
    return evenhand.sample(data=data, size=size, **(source | groups | options))


def rates(rows):
    """Towns × (FPR, recall)."""
    weight = pl.col("weight") if "weight" in rows.columns else pl.col("id") * 0 + 1
    found = rows.drop_nulls("town").group_by("town", "truth")
    found = found.agg(rate=(weight * pl.col("pred")).sum() / weight.sum())
    return found.sort("town", "truth")["rate"].to_numpy().reshape(-1, 2)


@pytest.mark.parametrize("size", [1, 2, 7, 8, 11, 24, 37, 300, 3999, 4000])
@pytest.mark.parametrize("source", [{}, {"y_pred": "pred"}])
def test_exactly_that_many_rows_come_back_unchanged_and_stand_for_the_whole_log(size, source):
    result = draw(size, **source)
    assert result.rows.select(LOG.columns).equals(LOG[result.positions])
    assert result.rows["id"].n_unique() == result.rows.height == size
    assert result.weights.min() >= 1
    assert result.weights.sum() == pytest.approx(LOG.height)


def test_each_groups_flagged_and_unflagged_rows_are_stood_for_exactly():
    rows = draw().rows
    found = rows.group_by("town", "pred").agg(pl.col("weight").sum().round(3)).rows()
    assert set(found) == set(LOG.group_by("town", "pred").len().rows())
    assert rows.group_by("stratum").agg(pl.col("weight").n_unique())["weight"].max() == 1


@pytest.mark.slow
@pytest.mark.parametrize("order", ["id", "score"])
def test_every_row_is_picked_as_often_as_its_weight_says(order):
    log, runs = make_log(120).sort(order), 80
    stood_for = np.zeros((runs, log.height))
    for seed in range(runs):
        result = draw(60, log, seed=seed)
        stood_for[seed, result.positions] = result.weights
    weights = stood_for.max(axis=0)
    assert weights.min() >= 1
    error = np.sqrt((weights - 1) / runs)
    assert (np.abs(stood_for.mean(axis=0) - 1) <= 4 * error + 1e-6).all()


@pytest.mark.slow
def test_rates_are_unbiased_and_the_favoured_one_beats_a_random_sample():
    truth, runs = rates(LOG), range(40)
    found = {
        favour: np.array([rates(draw(500, favour=favour, seed=seed).rows) for seed in runs]) - truth
        for favour in ("fpr", "recall")
    }
    sizes = LOG.drop_nulls("town").group_by("town", "truth").len().sort("town", "truth")["len"]
    random = (truth * (1 - truth) / sizes.to_numpy().reshape(-1, 2) * (4000 / 500 - 1)).sum(axis=0)
    for_fpr, for_recall = ((each**2).mean(axis=0).sum(axis=0) for each in found.values())
    assert for_fpr[0] < min(random[0] / 8, for_recall[0])
    assert for_recall[1] < min(random[1] / 3, for_fpr[1])
    assert (np.abs(found["fpr"].mean(axis=0)) <= found["fpr"].std(axis=0) / 2 + 1e-6).all()


@pytest.mark.slow
def test_an_audits_intervals_cover_the_truth_and_are_about_as_wide_as_forecast():
    truth, covered, widths = rates(LOG), [], []
    for seed in range(25):
        drawn = draw(500, seed=seed)
        design = {"data": drawn.rows, "weights": "weight", "strata": "stratum"}
        audit = evenhand.audit("truth", "pred", "town", **design)
        for (name, group), true in zip(sorted(audit.groups.items()), truth, strict=True):
            margins = drawn.groups[name].fpr_margin, drawn.groups[name].recall_margin
            for found, value, margin in zip((group.fpr, group.recall), true, margins, strict=True):
                covered.append(found.low <= value <= found.high)
                widths.append((found.high - found.low) / 2 / margin)
    assert np.mean(covered) >= 0.93
    assert np.abs(np.log2(np.median(np.reshape(widths, (25, -1)), axis=0))).max() < 1


def test_any_first_part_of_the_file_holds_its_share_of_every_stratum():
    rows = draw(600).rows
    whole = dict(rows["stratum"].value_counts().rows())
    for part in (0.25, 0.5):
        first = dict(rows.head(int(600 * part))["stratum"].value_counts().rows())
        assert all(abs(first.get(name, 0) - part * size) < 2 for name, size in whole.items())
    assert abs(np.corrcoef(rows["id"], np.arange(600))[0, 1]) < 0.15


def test_the_scale_of_the_scores_makes_no_difference():
    rescaled = LOG.with_columns(score=(pl.col("score") * 9).exp() - 1000)
    found = draw(data=rescaled, threshold=np.exp(4.50001) - 1000)
    assert found.rows.drop("score").equals(draw().rows.drop("score"))
    assert not found.warnings


def test_a_model_is_run_once_and_gives_the_sample_of_its_scores():
    seen = []

    def model(texts):
        seen.extend(text for text in texts if text[0].isdigit())
        return [float(text) if text[0].isdigit() else 0.0 for text in texts]

    log = LOG.with_columns(pl.col("score").clip(0, 1)).with_columns(text=pl.format("{}", "score"))
    for options in ({}, {"threshold": 0.3}):
        assert draw(data=log, model=model, **options).rows.equals(draw(data=log, **options).rows)
    assert len(seen) == 2 * log.height


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl", "log.parquet", "shards"])
def test_any_format_and_chunks_give_the_same_sample(name, tmp_path, monkeypatch):
    path = tmp_path / name
    if name == "shards":
        path.mkdir()
        for at, part in enumerate(LOG.iter_slices(1500)):
            # Each shard numbers its categories in its own way.
            towns = pl.Enum(np.roll(["north", "south", "east"], at).tolist())
            part.cast({"town": towns}).write_parquet(path / f"{at}.parquet")
    else:
        getattr(LOG, f"write_{path.suffix[1:].replace('jsonl', 'ndjson')}")(path)
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", "9000")
    found, expected = draw(data=path), draw()
    assert found.rows["id"].cast(int).to_list() == expected.rows["id"].to_list()
    assert found.rows["weight", "stratum"].equals(expected.rows["weight", "stratum"])
    assert found.groups == expected.groups


@pytest.mark.slow
def test_chunks_give_the_same_sample_of_a_log_too_large_to_rank_whole(tmp_path, monkeypatch):
    log = make_log(210_000)
    log.write_csv(tmp_path / "log.csv")
    expected = draw(data=log).rows["id"].to_list()
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", "700001")
    assert draw(data=tmp_path / "log.csv").rows["id"].cast(int).to_list() == expected


def test_another_seed_picks_other_rows():
    assert len({*draw(seed=1).positions} & {*draw(seed=2).positions}) < 200


def test_overlapping_groups_are_counted_in_full_and_a_rare_one_gets_more_than_its_share():
    random = np.random.default_rng(1)
    shares = {f"g{at}": share for at, share in enumerate([0.02, *[0.3] * 9])}
    members = pl.DataFrame({name: random.random(4000) < share for name, share in shares.items()})
    result = draw(400, LOG.hstack(members), members=list(shares))
    for name, group in result.groups.items():
        assert (group.rows, group.picked) == (members[name].sum(), result.rows[name].sum())
    assert result.in_no_group.rows == (members.sum_horizontal() == 0).sum()
    assert result.groups["g0"].picked > 2 * 0.02 * 400
    assert result.weights.sum() == pytest.approx(4000)


@pytest.mark.parametrize("size", [30, 200, 2000])
def test_more_groups_than_the_size_can_serve_are_pooled_and_named(size):
    town = np.random.default_rng(0).zipf(1.3, 4000) % 300
    result = draw(size, LOG.with_columns(town=town))
    assert result.rows.height == size
    assert result.weights.sum() == pytest.approx(4000)
    assert result.weights.max() < 10 * 4000 / size
    strata = result.rows.group_by("stratum").agg(pl.len(), pl.col("weight").first())
    assert strata.filter(pl.col("weight") > 1)["len"].min() >= 4
    assert "too few to judge" in result.warnings[-1]


def test_a_log_in_which_no_row_has_a_group_is_still_sampled():
    result = draw(20, LOG.with_columns(text=pl.lit("nice weather")), infer="identity")
    assert (result.groups, result.in_no_group.picked) == ({}, 20)


def test_a_size_beyond_the_log_takes_it_all():
    result = draw(5000)
    assert sorted(result.positions) == list(range(4000))
    assert set(result.weights) == {1}
    assert "only 4,000 rows, fewer than the 5,000" in result.warnings[0]


def test_predictions_may_be_words():
    words = LOG.with_columns(pl.col("pred").replace_strict({0: "keep", 1: "remove"}))
    found = draw(data=words, y_pred="pred", positive="remove")
    assert (found.positions == draw(y_pred="pred").positions).all()
    with pytest.raises(evenhand.InputError, match=r"keep, remove\. Name .* with positive="):
        draw(data=words, y_pred="pred")


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ({"score": pl.col("score") * 100}, "check that the threshold is the one in use"),
        ({"score": pl.col("score") / 10}, "0 of 4,000 rows are flagged"),
        ({"label": "truth"}, '"label" played no part in the choice'),
    ],
)
def test_what_would_waste_the_labels_is_pointed_out(change, note):
    assert any(note in each for each in draw(data=LOG.with_columns(**change)).warnings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 0}, "size= is 0"),
        ({"size": 0.1}, "Pass a whole number"),
        ({"seed": -1}, "seed= is -1"),
        ({"favour": "f1"}, "fpr, both, recall"),
        ({"groups": None}, "Say where the groups come from"),
        ({"groups": "id"}, "would make 4,000 groups"),
        ({"scores": None}, "exactly one of y_pred, scores or model"),
        ({"y_pred": "score"}, "is a score, not a label"),
        ({"y_pred": "pred", "threshold": 0.2}, "threshold= cuts scores"),
        ({"data": LOG.head(0)}, "no rows"),
        ({"data": LOG.with_columns(score=None)}, "no answer in any row"),
        ({"out": "sample.txt"}, "Cannot tell which format"),
    ],
)
def test_bad_input_is_refused_by_name(options, message):
    with pytest.raises(evenhand.InputError, match=message):
        draw(**options)


def test_a_log_that_changes_between_the_passes_is_refused(tmp_path):
    path, log = tmp_path / "log.csv", pl.DataFrame({"text": ["a", "b"] * 9, "town": "north"})
    log.write_csv(path)

    def model(texts):
        if len(texts) == log.height:
            log.head(5).write_csv(path)
        return [0.2] * len(texts)

    with pytest.raises(evenhand.InputError, match="changed while it was read, from 18 rows to 5"):
        draw(4, path, model=model)
