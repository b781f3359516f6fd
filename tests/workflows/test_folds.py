"""A comparison over folds, each of which may be trained with several seeds."""

import json

import numpy as np
import polars as pl
import pytest
from planted_bios import bios, table

import evenhand

OPTIONS = {"groups": "gender", "gap": "tpr", "jobs": 1}
# Some wrong labels, so that there are mistakes to count.
BY_GENDER = pl.col("gender").replace({"female": "acting", "male": "catering"})
ROWS = table(bios(240)).with_columns(
    label=pl.when(pl.int_range(240) % 7 > 0).then("label").otherwise(BY_GENDER)
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folded(tmp_path_factory):
    out = tmp_path_factory.mktemp("folds")
    result = evenhand.compare(data=ROWS, methods=["cda-swap", "scrub"], out=out, folds=3, **OPTIONS)
    return result.to_dict(), out


def test_each_row_is_tested_once_by_models_that_never_saw_its_author(tmp_path):
    # Each author has one label, by chance, and writes a word that nobody else does.
    random, author = np.random.default_rng(0), np.arange(240) // 8
    words = ["".join(random.choice(list("abcdefghijklmnop"), 8)) for _ in range(30)]
    rows = ROWS.with_columns(
        author=author,
        label=pl.Series(["acting", "catering"]).gather(random.permutation(30)[author] % 2),
        text=pl.Series([f"{words[each]} {at}" for at, each in enumerate(author)]),
    )

    def accuracy(out, **options):
        evenhand.compare(data=rows, methods="reweigh", out=out, folds=2, **OPTIONS, **options)
        tested = pl.read_csv(out / "predictions.csv")
        assert sorted(tested["row"]) == list(range(240))
        return (tested["baseline"] == tested["label"]).mean()

    assert accuracy(tmp_path / "mixed") > 0.9
    assert accuracy(tmp_path / "apart", split_by="author") < 0.7


def test_a_fold_of_a_third_is_not_called_lopsided(folded):
    assert not any("stay together" in warning for warning in folded[0]["warnings"])


def test_pooled_figures_are_those_of_the_written_predictions(folded):
    summary, out = folded
    rows = pl.read_csv(out / "predictions.csv").with_columns(ROWS["gender"])

    def by_hand(method):
        marked = rows.with_columns(right=pl.col(method) == pl.col("label"))
        recalls = marked.pivot("gender", index="label", values="right", aggregate_function="mean")
        gap = np.sqrt(((recalls["female"] - recalls["male"]) ** 2).mean())
        return np.array([marked["right"].mean(), gap])

    def values(scores):
        return [scores["accuracy"]["value"], scores["gap"]["value"]]

    found = summary["pooled"]["methods"]["cda-swap"]
    assert values(found["scores"]) == pytest.approx(by_hand("cda-swap"))
    for other in ("baseline", "scrub"):
        lead = by_hand("cda-swap") - by_hand(other)
        assert values(found["against"][other]) == pytest.approx(lead)


def test_measures_are_means_over_the_folds_beside_the_baselines(folded):
    summary, out = folded
    trials = [json.loads(path.read_text()) for path in out.glob("runs/*/scrub-*.json")]
    mean = np.mean([trial["measures"]["after"]["selection"]["value"] for trial in trials])
    assert summary["measures"]["scrub"]["selection"]["value"] == pytest.approx(mean) == 0.9
    before, after = (
        summary["measures"][name]["leakage"]["retrained"]["within_label_auc"]["value"]
        for name in ("baseline", "scrub")
    )
    assert before > 0.95 > after


def test_the_report_sets_methods_against_scrub_and_probes_against_the_constant(folded):
    report = (folded[1] / "report.md").read_text(encoding="utf-8")
    assert "240 test rows of 3 folds" in report
    assert "Each method less scrub" in report
    assert report.count("| Constant predictor |") == 2


def test_folds_do_not_mix_with_plain_runs_or_a_fixed_test_set(folded, tmp_path):
    options = {"data": ROWS, "methods": "scrub", **OPTIONS}
    with pytest.raises(evenhand.InputError, match=r"other settings \(folds\)"):
        evenhand.compare(out=folded[1], runs=3, **options)
    with pytest.raises(evenhand.InputError, match="test= names the test rows"):
        evenhand.compare(out=tmp_path, test=table(bios(40, seed=1)), folds=3, **options)


def test_every_seed_tests_every_row_once(tmp_path):
    options = {"data": ROWS[:120], "methods": "scrub", "out": tmp_path, "folds": 2, **OPTIONS}
    once, twice = (evenhand.compare(seeds=seeds, **options) for seeds in (1, 2))
    # The linear model has no luck in it, so a second seed must not narrow the interval across runs.
    assert twice.methods["scrub"].gap.difference == once.methods["scrub"].gap.difference is not None
    pooled = twice.to_dict()["pooled"]
    assert (pooled["rows"], pooled["folds"], pooled["seeds"]) == (120, 2, 2)
    written = pl.read_csv(tmp_path / "predictions.csv")
    assert written.select("row", "repeat").rows() == [(r, s) for r in range(120) for s in (1, 2)]
    right = (written["scrub"] == written["label"]).mean()
    assert pooled["methods"]["scrub"]["scores"]["accuracy"]["value"] == pytest.approx(right)


def test_seeds_need_folds(tmp_path):
    with pytest.raises(evenhand.InputError, match="needs"):
        evenhand.compare(data=ROWS, methods="scrub", out=tmp_path, seeds=2, **OPTIONS)
