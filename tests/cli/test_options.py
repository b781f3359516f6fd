"""Options are declared once, for Python and the command line."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import evenhand as library
from evenhand.data.sample import scored_forum


@pytest.mark.parametrize(
    ("command", "report"),
    [
        ("audit --pred label --json out.json", "out.json"),
        ("gate --before-pred label --after-pred label --json out.json", "out.json"),
        ("debias --method threshold --out out", "out/report.json"),
        ("compare --method threshold --runs 1 --jobs 1 --out out", "out/summary.json"),
    ],
)
def test_the_value_used_is_named_once_and_reported(evenhand, forum_file, command, report):
    options = "--group", "community", "--label", "verdict", "--label=label"
    warning = '--label was given 2 times, and only the last was used: --label "label".'
    assert evenhand(*command.split(), forum_file, *options).err.count(warning) == 1
    assert json.loads(Path(report).read_text())["warnings"].count(warning) == 1


def test_switches_count_but_repeatable_options_and_earlier_commands_do_not(evenhand, forum_file):
    audit = "audit", forum_file, "--label=label", "--pred=label"
    assert "the last was used: --no-why." in evenhand(*audit, "--why", "--no-why").err
    repeatable = evenhand(*audit, "--group=community", "--group=verdict", "--json=out.json")
    assert "was given" not in repeatable.err + Path("out.json").read_text()


def test_the_warning_comes_before_an_error_that_it_may_explain(evenhand):
    ended = evenhand("generate", "run", "folder", "--max-tokens=5", "--max-tokens=9", status=2)
    assert ended.err.splitlines()[0].endswith('--max-tokens "9".')


ROW_FLAGS = (
    "--text --label --positive --label-threshold --votes --gap --minority --group --members "
    "--infer --terms --weight --strata --cluster --partly-labelled --encoding --delimiter --config"
)


@pytest.mark.parametrize("command", ["audit", "gate", "repair", "debias", "compare", "sweep"])
def test_every_command_that_reads_labelled_rows_takes_the_same_options(evenhand, command):
    assert set(ROW_FLAGS.split()) <= set(evenhand(command, "--help").out.split())


@pytest.mark.parametrize("command", ["audit", "gate", "repair", "sample", "predict", "explain"])
def test_every_command_that_runs_a_model_takes_the_same_options(evenhand, command):
    flags = {"--model-positive", "--trust", "--max-calls", "--refresh"}
    assert flags <= set(evenhand(command, "--help").out.split())


@pytest.mark.parametrize(
    ("option", "fix"),
    [
        ({"threshold": 0.9}, "y_pred= holds decisions"),
        ({"model_positive": "toxic"}, "Pass it with model="),
        ({"max_calls": 0}, "Pass it with model="),
        ({"refresh": True}, "Pass it with model="),
        ({"every": "week"}, "Pass times="),
    ],
)
def test_an_option_that_cannot_apply_is_an_error(option, fix):
    with pytest.raises(library.InputError, match=fix):
        library.audit([0, 1], [0, 1], ["a", "b"], **option)


def test_an_unknown_keyword_is_an_error():
    with pytest.raises(TypeError, match=r"audit\(\) .* 'treshold'"):
        library.audit([0, 1], [0, 1], ["a", "b"], treshold=0.5)


def test_a_new_model_cannot_be_trained_on_a_partly_labelled_log(evenhand, forum_file):
    line = "debias", forum_file, "--group=community", "--partly-labelled", "--out=out"
    assert "pass --strata" in evenhand(*line, status=2).err


@pytest.mark.slow
def test_repair_takes_labels_from_votes():
    rows = scored_forum(600).with_columns(a="label", b="label", c=1 - pl.col("label"))
    given = {"groups": "community", "scores": "score", "folds": 2}
    result = library.repair(data=rows.drop("label"), votes=["a", "b", "c"], **given)
    assert result.before.overall.fp == len(rows.filter(pl.col("score") > 0.5, label=0))


@pytest.mark.slow
def test_repair_weighs_a_partly_labelled_log_by_group_and_decision():
    rows = scored_forum(1500).with_columns(flag=pl.col("score") > 0.5)
    is_labelled = pl.col("flag") | (pl.int_range(pl.len()) % 4 == 0)
    log = rows.with_columns(label=pl.when(is_labelled).then("label"))
    weight = (pl.len() / pl.col("label").count()).over("community", "flag")
    harmless = log.with_columns(weight=weight).filter(label=0)
    expected = harmless.filter("flag")["weight"].sum() / harmless["weight"].sum()
    result = library.repair(
        data=log, groups="community", scores="score", partly_labelled=True, folds=2
    )
    assert result.before.overall.fpr.value == pytest.approx(expected)


@pytest.mark.slow
def test_a_comparison_follows_weights_and_refuses_to_resume_with_others(tmp_path):
    rows = scored_forum(400).with_columns(w=1 + pl.int_range(pl.len()) % 3)
    given = {"data": rows, "groups": "community", "methods": "threshold", "jobs": 1}
    result = library.compare(weights="w", folds=2, out=tmp_path, **given)
    found = pl.read_csv(next(tmp_path.glob("predictions.*"))).with_columns(rows["w"])
    expected = np.average(found["baseline"] == found["label"], weights=found["w"])
    baseline = result.to_dict()["pooled"]["methods"]["baseline"]["scores"]
    assert baseline["accuracy"]["value"] == pytest.approx(expected)
    with pytest.raises(library.InputError, match="split"):
        library.compare(folds=2, out=tmp_path, **given)
