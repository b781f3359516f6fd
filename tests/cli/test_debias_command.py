import json
from pathlib import Path

import polars as pl
import pytest
from sklearn.metrics import recall_score

from evenhand import load

QUICK = ("--group", "community", "--method", "threshold", "--out", "run")


def report_in(folder):
    return json.loads((Path(folder) / "report.json").read_text())


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_run_folder_holds_the_contracted_files(forum_run):
    names = {"baseline", "model", "report.json", "report.html", "training.jsonl"}
    assert names <= {path.name for path in forum_run.iterdir()}
    report = report_in(forum_run)
    assert {"outcome", "viable", "beats_threshold", "reasons"} <= set(report["verdict"])
    assert report["controls"]["threshold"]["rows"] == report["after"]["rows"] == 240


def test_training_file_marks_the_added_rows(forum_run):
    rows = pl.read_ndjson(forum_run / "training.jsonl")
    added = rows.filter(pl.col("origin") != "original")
    assert {"text", "label", "weight", "origin"} <= set(rows.columns)
    assert added["label"].to_list() == ["ok"] * report_in(forum_run)["diagnostics"]["harvested"]


def test_predict_reproduces_the_reports_test_counts(evenhand, forum_run):
    evenhand("predict", forum_run / "model", forum_run / "test.jsonl", "--out", "scored.parquet")
    scored = pl.read_parquet("scored.parquet")
    for name, group in report_in(forum_run)["after"]["groups"].items():
        flagged = scored.filter(group=name, prediction="toxic")["label"].to_list()
        assert (flagged.count("toxic"), flagged.count("ok")) == (group["tp"], group["fp"])


@pytest.mark.slow
def test_the_seed_alone_decides_the_result(evenhand, forum_file):
    for out, seed in (("first", 1), ("again", 1), ("other", 2)):
        evenhand("debias", forum_file, "--group", "community", "--seed", seed, "--out", out)
    assert report_in("first") == report_in("again")
    assert report_in("first")["before"] != report_in("other")["before"]


@pytest.mark.slow
def test_group_first_seen_in_the_test_file_is_reported(evenhand, forum_file):
    rows = pl.read_csv(forum_file)
    rows[:900].filter(pl.col("community") != "bakers").write_csv("train.csv")
    rows[900:].write_csv("test.csv")
    evenhand("debias", "train.csv", "--test", "test.csv", *QUICK)
    bakers = report_in("run")["after"]["groups"]["bakers"]
    assert bakers["rows"] == rows[900:].filter(community="bakers").height


@pytest.mark.slow
def test_own_split_is_used_as_given(evenhand, forum_file):
    parts = ["train"] * 800 + ["dev"] * 100 + ["test"] * 300
    pl.read_csv(forum_file).with_columns(part=pl.Series(parts)).write_csv("parts.csv")
    evenhand("debias", "parts.csv", "--split", "part", *QUICK)
    assert pl.read_ndjson("run/test.jsonl")["row"].to_list() == list(range(902, 1202))


def test_class_absent_from_validation_is_named_before_training(evenhand):
    rows = {"text": list("abcdef"), "label": [0, 1, 1, 1, 0, 1], "community": list("xyxyxy")}
    parts = ["train", "train", "val", "val", "test", "test"]
    pl.DataFrame(rows | {"part": parts}).write_csv("rows.csv")
    ended = evenhand("debias", "rows.csv", "--split", "part", *QUICK, status=2)
    assert 'validation rows has the label "0"' in ended.err
    assert not Path("run").exists()


@pytest.mark.slow
def test_several_classes_have_no_threshold_control(evenhand, forum_file):
    options = "--label community --group verdict --method obfuscate --out run"
    evenhand("debias", forum_file, *options.split())
    report = report_in("run")
    assert (report["after"]["gap_kind"], report["controls"]["threshold"]) == ("tpr", None)


@pytest.mark.slow
def test_users_own_pipeline_is_refitted_and_saved(evenhand, forum_file):
    Path("own_pipeline.py").write_text(
        "from sklearn.feature_extraction.text import CountVectorizer\n"
        "from sklearn.naive_bayes import MultinomialNB\n"
        "from sklearn.pipeline import make_pipeline\n"
        "model = make_pipeline(CountVectorizer(), MultinomialNB())\n"
    )
    evenhand("debias", forum_file, "--model", "python:own_pipeline:model", *QUICK)
    evenhand("predict", "run/model", "run/test.jsonl", "--out", "scored.csv")
    overall = report_in("run")["after"]["overall"]
    assert pl.read_csv("scored.csv")["prediction"].sum() == overall["tp"] + overall["fp"]


@pytest.mark.slow
def test_interrupted_run_leaves_the_earlier_one_intact(
    evenhand, forum_file, fragile_method, monkeypatch
):
    evenhand("debias", forum_file, *QUICK)
    earlier = files_in("run")
    monkeypatch.setenv("INTERRUPT_ONCE_THERE_IS", "run")
    options = "--group", "community", "--method", fragile_method, "--out", "run"
    assert "Interrupted" in evenhand("debias", forum_file, *options, status=130).err
    assert files_in("run") == earlier


@pytest.mark.slow
def test_failure_while_writing_leaves_the_earlier_run_intact(evenhand, forum_file):
    resource = pytest.importorskip("resource")
    evenhand("debias", forum_file, *QUICK)
    earlier = files_in("run")
    # Every file but the largest can be written, as on a disk that fills up.
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max(map(len, earlier.values())) - 500, limits[1]))
    try:
        ended = evenhand("debias", forum_file, *QUICK, status=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large" in ended.err
    assert files_in("run") == earlier


def test_users_own_files_in_the_out_folder_are_not_replaced(evenhand, forum_file):
    Path("run/model").mkdir(parents=True)
    Path("run/model/mine.txt").write_text("mine")
    assert "Move it" in evenhand("debias", forum_file, *QUICK, status=2).err
    assert Path("run/model/mine.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Say where the groups come from"),
        ("--group community --method magic", 'no method "magic". The methods are:'),
        ("--group community --method obfuscate,draws=many", "must be a whole number"),
        ("--group community --model forest", 'no model "forest"'),
        ("--group community --recall-budget 5", "Pass a share from 0 to 1"),
        ("--group community --seed -1", "The seed is -1"),
        ("--group community --label verdict", "Name it with --positive"),
    ],
)
def test_bad_options_exit_with_2_and_write_nothing(evenhand, forum_file, options, message):
    ended = evenhand("debias", forum_file, *options.split(), "--out", "run", status=2)
    assert message in ended.err
    assert not Path("run").exists()


def keys_of(content, path=""):
    """The path of each key in nested objects."""
    for key, value in content.items() if isinstance(content, dict) else ():
        yield f"{path}/{key}"
        yield from keys_of(value, f"{path}/{key}")


def test_every_key_of_a_format_1_report_is_still_written(forum_run):
    stored = Path(__file__).parents[1] / "fixtures" / "format-1" / "report.json"
    old, new = (json.loads(path.read_text()) for path in (stored, forum_run / "report.json"))
    del old["provenance"]["versions"]
    assert set(keys_of(old)) <= set(keys_of(new))


@pytest.mark.slow
def test_with_folds_the_verdict_is_on_every_row(evenhand, forum_file):
    evenhand(
        "debias",
        forum_file,
        "--group",
        "community",
        "--folds",
        3,
        "--method",
        "reweigh",
        "--out",
        "run",
    )
    report, folds = report_in("run"), pl.read_ndjson("run/folds.jsonl")
    assert folds["text"].to_list() == pl.read_csv(forum_file)["text"].to_list()
    for side in ("before", "after"):
        assert report[side]["overall"]["fp"] == len(folds.filter(**{"label": 0, side: 1}))
    assert (report["folds"], Path("run/test.jsonl").exists()) == (3, False)


@pytest.mark.slow
def test_weights_reach_the_fit_and_the_rates(evenhand, forum_file):
    """Where one board's rude rows stand for ten times as many, its doubtful texts are flagged."""
    is_heavy = (pl.col("community") == "bakers") & (pl.col("label") == 1)
    pl.read_csv(forum_file).with_columns(w=1 + 9 * is_heavy).write_csv("rows.csv")
    options = "--group", "community", "--method", "threshold", "--model", "linear,balance=false"
    evenhand("debias", "rows.csv", *options, "--out", "plain")
    evenhand("debias", "rows.csv", *options, "--weight", "w", "--out", "run")
    doubtful = ["That sourdough beside the oven today: bold choice."]
    plain, weighted = (load(f"{name}/baseline").predict(doubtful) for name in ("plain", "run"))
    assert (plain, weighted) == ([0], [1])

    evenhand("predict", "run/baseline", "run/test.jsonl", "--out", "scored.jsonl")
    rows = pl.read_ndjson("scored.jsonl")
    expected = recall_score(rows["label"], rows["prediction"], sample_weight=rows["weight"])
    assert report_in("run")["before"]["overall"]["recall"]["value"] == pytest.approx(expected)
