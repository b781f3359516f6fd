"""The commands, flags, defaults and exit statuses of release 0.1.0."""

import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from release.surface import FORMAT_1, ROWS, command, counts, read_csv, read_json, read_lines

import evenhand

GROUPING = "--group a --members a,b --infer identity --terms a"
COLUMNS = "--minority a --text a --label a --label-threshold 0.5 --positive a --gap fpr"
SPLIT = "--test a --split a --split-by a --seed 1"
LIMITS = "--recall-budget 0.1 --group-recall-budget 0.1"
OUTSIDE = "--model-positive a --trust"
TRAINING = f"--out a --method a --model a {GROUPING} {COLUMNS} {SPLIT}"

FLAGS = {
    "demo": "--out a",
    "audit": f"--pred a --score a --model a --threshold 0.5 {OUTSIDE} --why --no-why --json a "
    f"--html a --ray local {GROUPING} {COLUMNS}",
    "debias": f"{TRAINING} --budget 1 {LIMITS}",
    "compare": f"{TRAINING} --budget 1 --runs 1 --folds 2 --jobs 1 --ray local {LIMITS}",
    "gate": "--before a --after a --before-pred a --after-pred a --before-positive a "
    f"--after-positive a {OUTSIDE} --json a {GROUPING} {COLUMNS} --max-gap 0.1 --max-fpr 0.1 "
    f"{LIMITS}",
    "sweep": f"{TRAINING} --tolerance 0.1,0.2 --selection 0.1,0.2",
    "predict": f"--out a {OUTSIDE} --text a --ray local",
    "explain": f"--json a --html a --terms a {OUTSIDE}",
    "groups": f"--out a {GROUPING} --text a",
    "serve": f"--host 127.0.0.1 --port 0 {OUTSIDE}",
    "reproduce": "--out a --quick --set a --method a --runs 1 --seed 1 --jobs 1 --ray local "
    "--dataset a --classifier a --row a --founta a --bios a --jigsaw a",
    "generate train": "--out a --model a --method a --limit 1 --epochs 1 --seed 1 --prompt a "
    "--continuation a --group a --person a --split-by a",
    "generate run": "--file a --json a --out a --max-tokens 1 --prompt a",
    "generate evaluate": "--limit 1 --scored-rows 1 --probe-rows 1 --pplm-rows 1 --pplm steps=1 "
    "--scorer none --json a --html a",
}
# Defaults that would take long to see at work.
DEFAULTS = {
    "demo": {"--out": "evenhand-demo"},
    "compare": {"--runs": "10", "--seed": "0"},
    "sweep": {
        "--tolerance": "0.3,0.7,0.9",
        "--selection": "0.4,0.7",
        "--method": "rationale,gamma=0.1",
    },
    "serve": {"--host": "127.0.0.1", "--port": "8000"},
    "reproduce": {"--runs": "10", "--seed": "0"},
    "generate train": {"--model": "hf:gpt2", "--method": "rationale", "--seed": "0"},
    "generate run": {"--max-tokens": "30"},
    "generate evaluate": {"--probe-rows": "2000", "--pplm-rows": "100"},
}


def skip_without_its_extra(name):
    if name.startswith("generate"):
        pytest.importorskip("torch")


def audited(options, data="rows.csv"):
    command(f"audit {data} {options} --no-why --json audit.json")
    return read_json("audit.json")


def counted(flagged, group="community"):
    """What `counts` should give for the stored rows, where `flagged` decides on each."""
    found = {}
    for row in read_csv("rows.csv"):
        cell = ["11", "01", "00", "10"].index(f"{row['label']}{int(flagged(row))}")
        for name in (row[group], "overall"):
            found.setdefault(name, [0, 0, 0, 0])[cell] += 1
    return found


@pytest.mark.parametrize("name", FLAGS)
def test_command_accepts_every_released_flag(name):
    skip_without_its_extra(name)
    assert f"evenhand {name}" in command(f"{name} {FLAGS[name]} --help").out
    # Or the line above would show nothing.
    refused = command(f"{name} {FLAGS[name]} --never-released --help", status=2)
    assert "--never-released" in refused.err


@pytest.mark.parametrize("name", DEFAULTS)
def test_help_shows_the_released_defaults(name):
    skip_without_its_extra(name)
    shown = re.sub(r"\x1b\[[\d;]*m", "", command(f"{name} -h").out)
    entries = re.split(r"(?m)^[│|*\s]{1,7}(?=--\w)", shown)
    for flag, default in DEFAULTS[name].items():
        found = " ".join(entry for entry in entries if entry.split()[0] == flag)
        assert default in re.findall(r"\w(?:[\w.,:=-]*\w)?", found), flag


def test_module_runs_as_a_program_and_shows_its_version():
    line = [sys.executable, "-m", "evenhand", "--version"]
    ended = subprocess.run(line, capture_output=True, text=True, check=True)
    assert evenhand.__version__ in ended.stdout


@pytest.mark.parametrize(
    "line",
    [
        "no-such-command",
        "audit missing.csv --group community --pred old",
        f"audit {ROWS} --pred missing",
        f"audit {ROWS} --pred old --score toxicity",
        f"audit {ROWS} --pred old --gap other",
        f"gate {ROWS} --before-pred old",
        f"debias {ROWS} --method missing --out out",
        f"debias {ROWS} --model missing --out out",
        f"compare {ROWS} --method reweigh --runs 0 --out out",
        "predict missing rows.csv --out out.csv",
        "explain missing text",
        "groups rows.csv --group missing --out out.csv",
        "reproduce missing --out out",
    ],
)
def test_bad_input_exits_with_2_and_says_so_on_stderr(line):
    assert command(line, status=2).err


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("--after-pred old", 0),
        ("--after-pred young", 1),
        ("--after-pred old --max-fpr 0.01", 1),
        ("--after-pred old --max-gap 0.01", 1),
    ],
)
def test_gate_exits_with_1_only_if_it_fails(options, status):
    ended = command(f"gate {ROWS} --before-pred old {options} --json gate.json", status)
    report = read_json("gate.json")
    assert ended.out
    assert (report["schema"], report["passed"]) == (1, status == 0)
    assert counts(report["before"]) == counted(lambda row: row["old"])


def test_gate_takes_two_models(stored):
    command(f"gate {ROWS} --before stored/run/model --after stored/run/model --json gate.json")
    report = read_json("gate.json")
    limits = report["limits"]
    assert counts(report["after"]) == counts(audited("--group community --model stored/run/model"))
    assert (limits["recall_budget"], limits["group_recall_budget"]) == (0.05, 0.1)
    assert (limits["max_gap"], limits["max_fpr"]) == (None, None)


def test_audit_counts_a_column_of_predictions():
    audit = audited("--group community --pred old")
    assert counts(audit) == counted(lambda row: row["old"])
    assert (audit["schema"], audit["rows"], audit["ungrouped"]) == (1, 600, 0)
    assert (audit["classes"], audit["positive"], audit["gap_kind"]) == ([0, 1], [1], "fpr")
    assert audit["why"] is None


@pytest.mark.parametrize(("option", "threshold"), [("", 0.5), ("--threshold 0.8", 0.8)])
def test_audit_flags_a_score_only_above_the_threshold(option, threshold):
    assert any(float(row["toxicity"]) == threshold for row in read_csv("rows.csv"))
    audit = audited(f"--group community --score toxicity {option}")
    assert counts(audit) == counted(lambda row: float(row["toxicity"]) > threshold)


def test_audit_takes_other_columns_and_several_flagged_classes():
    pl.read_csv("rows.csv").rename({"text": "body"}).drop("label").write_csv("other.csv")
    options = "--text body --label tone --positive rude --positive vile --minority bakers"
    audit = audited(f"--group community --pred guess {options}", "other.csv")
    assert counts(audit) == counted(lambda row: row["old"])
    assert audit["minority"] == ["bakers"]


def test_audit_takes_shares_of_votes_as_labels():
    audit = audited("--group community --pred old --label toxicity --label-threshold 0.5")
    flagged = sum(float(row["toxicity"]) >= 0.5 for row in read_csv("rows.csv"))
    assert audit["overall"]["tp"] + audit["overall"]["fn"] == flagged


@pytest.mark.parametrize("options", ["--pred old --gap tpr", "--label tone --pred guess"])
def test_tpr_gap_is_chosen_by_flag_or_by_having_no_flagged_class(options):
    assert audited(f"--group community {options}")["gap_kind"] == "tpr"


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ("--members young,local", {"young": 300, "local": 200}),
        ("--members young --members local", {"young": 300, "local": 200}),
        ("--group young --group local", {"0 & 0": 200, "0 & 1": 100, "1 & 0": 200, "1 & 1": 100}),
        ("--infer identity --terms terms.txt", {"loaf": 145, "sky": 216}),
    ],
)
def test_groups_come_from_each_released_source(options, sizes):
    Path("terms.txt").write_text("sky: comet, lens\nloaf\n")
    groups = audited(f"--pred old {options}")["groups"]
    assert {name: group["rows"] for name, group in groups.items()} == sizes


def test_outside_model_is_named_by_module_and_attribute(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("released_rule.py").write_text(
        "def score(texts):\n    return [0.9 if 'bore' in text else 0.1 for text in texts]\n"
    )
    audit = audited("--group community --model python:released_rule:score")
    assert counts(audit) == counted(lambda row: "bore" in row["text"])


@pytest.mark.slow
def test_pickled_model_needs_trust():
    import joblib
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline

    rows = pl.read_csv("rows.csv")
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB())
    pipeline.fit(rows["text"].to_list(), ["AB"[label] for label in rows["label"]])
    joblib.dump(pipeline, "own.joblib")
    options = "--group community --model own.joblib --model-positive B"
    command(f"audit rows.csv {options}", status=2)
    audit = audited(f"{options} --trust")
    assert counts(audit) == counted(lambda row: pipeline.predict([row["text"]])[0] == "B")


def test_predict_adds_the_prediction_and_the_flagged_class_score():
    recorded = read_json(FORMAT_1 / "linear/recorded.json")
    pl.DataFrame({"body": list(recorded), "score": 7}).write_parquet("new.parquet")
    command(f"predict '{FORMAT_1 / 'linear'}' new.parquet --text body --out out.jsonl")
    rows = read_lines("out.jsonl")
    assert [(row["body"], row["score"]) for row in rows] == [(text, 7) for text in recorded]
    scores = list(recorded.values())
    assert [row["evenhand_score"] for row in rows] == pytest.approx(scores, abs=1e-5)
    assert [row["prediction"] for row in rows] == ["toxic" if s > 0.5 else "ok" for s in scores]


@pytest.mark.slow
def test_debias_has_the_released_defaults():
    command(f"debias {ROWS} --out out")
    report = read_json("out/report.json")
    limits, provenance = report["limits"], report["provenance"]
    model = {"name": "linear", "c": 4, "min_texts": 2, "balance": "auto", "clean": "gentle"}
    assert (limits["recall_budget"], limits["group_recall_budget"]) == (0.05, 0.1)
    assert (report["schema"], provenance["seed"]) == (1, 0)
    assert model.items() <= provenance["model"].items()
    shares = [provenance["rows"][part] / 600 for part in ("train", "validation", "test")]
    assert shares == pytest.approx([0.65, 0.15, 0.2], abs=0.03)


@pytest.mark.slow
def test_debias_takes_its_seed_limits_and_budget():
    limits = "--recall-budget 0.2 --group-recall-budget 0.3"
    command(f"debias {ROWS} --budget 0 --seed 3 {limits} --out out")
    report = read_json("out/report.json")
    limits = report["limits"]
    assert (limits["recall_budget"], limits["group_recall_budget"]) == (0.2, 0.3)
    assert (report["provenance"]["seed"], report["diagnostics"]["fits"]) == (3, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("option", "rows"),
    [("--split part", 200), ("--test test.csv", 90), ("--split-by author", None)],
)
def test_debias_tests_on_the_rows_that_it_is_given(option, rows):
    data = (
        pl.read_csv("rows.csv")
        .with_row_index()
        .with_columns(
            text=pl.format("{} {}", "text", "index"),
            part=pl.Series(["train", "validation", "test"] * 200),
            author=pl.col("index") // 10,
        )
    )
    data.write_csv("rows.csv")
    data[:90].with_columns(pl.col("text") + " too").write_csv("test.csv")
    command(f"debias {ROWS} --method threshold {option} --out out")
    tested = [row["text"] for row in read_lines("out/test.jsonl")]
    authors = data.filter(pl.col("text").is_in(tested))["author"].n_unique()
    assert len(tested) == (rows or 10 * authors) > 0


@pytest.mark.slow
def test_compare_takes_several_methods_after_one_flag():
    command(f"compare {ROWS} --method reweigh cda-swap --runs 1 --jobs 1 --out out")
    methods = {row["method"] for row in read_csv("out/results.csv")}
    assert {"reweigh", "cda-swap", "threshold", "raw-false-positives"} <= methods
