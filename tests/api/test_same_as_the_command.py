"""A command and its function give the same report, warnings included."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from planted_bios import bios, lstm, needs_torch, table

import evenhand as api
from evenhand.data.sample import synthetic_forum


@pytest.fixture
def log(evenhand):
    """A file that earns warnings: a repeated text, an empty one, and a tiny group."""
    forum, random = synthetic_forum(400), np.random.default_rng(0)
    score = (0.3 * forum["label"].to_numpy() + 0.7 * random.random(400)).round(3)
    frame = forum.with_columns(
        forum["text"].scatter([1, 2], [forum["text"][0].upper(), ""]),
        forum["community"].scatter([3, 4], "tiny"),
        score=score,
        old=(score > 0.6) * 1,
        new=(score > 0.4) * 1,
    )
    frame.write_csv("log.csv")
    return frame


def as_json(result):
    return json.loads(json.dumps(result.to_dict()))


def stored(path):
    return json.loads(Path(path).read_text())


def notes(ended):
    return [line.removeprefix("Note: ") for line in ended.err.splitlines() if "Note: " in line]


def assert_same(ended, path, result):
    assert stored(path) == as_json(result)
    assert notes(ended) == list(result.warnings)
    assert result.warnings


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("--pred old --group community", {"y_pred": "old", "groups": "community"}),
        ("--score score --members old,new", {"scores": "score", "members": ["old", "new"]}),
        ("--score score --threshold 0.7", {"scores": "score", "threshold": 0.7}),
    ],
)
def test_audit(evenhand, log, options, arguments):
    ended = evenhand("audit", "log.csv", *options.split(), "--json", "audit.json")
    assert_same(ended, "audit.json", api.audit(data="log.csv", **arguments))


@pytest.mark.slow
def test_audit_of_a_model_on_its_training_rows(evenhand, log):
    run = api.debias(data="log.csv", groups="community", method="reweigh", out="run")
    ended = evenhand("audit", "log.csv", "--model=run/model", "--json=audit.json")
    assert_same(ended, "audit.json", api.audit(data="log.csv", model="run/model"))
    for model in (run.model, api.load("run/model")):
        warnings = api.audit(log["label"], model=model, texts=log["text"]).warnings
        assert list(warnings) == notes(ended)
        assert any("trained or tuned" in warning for warning in warnings)


@pytest.mark.parametrize(
    "frame", [pl.DataFrame.clone, pl.DataFrame.lazy, pl.DataFrame.to_arrow, pl.DataFrame.to_pandas]
)
def test_a_frame_gives_the_report_of_its_file(log, frame):
    found, expected = (
        as_json(api.audit(data=data, scores="score", groups="community"))
        for data in (frame(log), "log.csv")
    )
    for report in (found, expected):
        del report["provenance"]["source"], report["provenance"]["versions"]
    assert found == expected


@pytest.mark.slow
def test_arrays_give_the_report_of_their_file(log):
    arrays = api.audit(log["label"], log["old"].to_list(), log["community"], texts=log["text"])
    file = api.audit(data="log.csv", y_pred="old", groups="community")
    assert as_json(arrays) | {"provenance": None} == as_json(file) | {"provenance": None}
    assert arrays.provenance.data_sha256 == file.provenance.data_sha256


@pytest.mark.slow
def test_gate(evenhand, log):
    options = "--before-pred old --after-pred new --infer identity --terms terms.txt"
    Path("terms.txt").write_text("today\nagain\n")
    ended = evenhand("gate", "log.csv", *options.split(), "--json", "gate.json", status=1)
    result = api.gate(
        data="log.csv", before="old", after="new", infer="identity", terms="terms.txt"
    )
    assert_same(ended, "gate.json", result)
    assert ended.out == str(result)


@pytest.mark.slow
def test_debias(evenhand, log):
    log[300:].write_csv("test.csv")
    options = "--group community --method reweigh --test test.csv --seed 3 --out run"
    ended = evenhand("debias", "log.csv", *options.split())
    result = api.debias(
        data="log.csv", groups="community", method="reweigh", test="test.csv", seed=3
    )
    assert_same(ended, "run/report.json", result)
    arrays = api.debias(*log[:, :3], method="reweigh", test=tuple(log[300:, :3]), seed=3)
    assert (arrays.verdict, arrays.warnings) == (result.verdict, result.warnings)


@pytest.mark.slow
def test_compare(evenhand, log):
    options = "--group community --method reweigh --folds 2 --jobs 1 --out one"
    ended = evenhand("compare", "log.csv", *options.split())
    result = api.compare(
        data="log.csv", groups="community", methods="reweigh", folds=2, jobs=1, out="two"
    )
    assert_same(ended, "one/summary.json", result)


def test_predict(evenhand, log, forum_run):
    ended = evenhand("predict", forum_run / "model", "log.csv", "--out", "scored.jsonl")
    result = api.predict(forum_run / "model", data="log.csv")
    assert pl.read_ndjson("scored.jsonl").rows() == result.table().rows()
    renamed = 'log.csv already has a column "score", so the new one is "evenhand_score".'
    assert sorted(notes(ended)) == sorted(result.warnings)
    assert renamed in result.warnings
    assert api.predict(forum_run / "model", pd.Series(log["text"])).scores == result.scores


def test_groups(evenhand, log):
    pl.DataFrame({"text": ["a gay man", "hello", "a muslim"]}).write_csv("texts.csv")
    ended = evenhand("groups", "texts.csv", "--infer", "identity", "--out", "groups.csv")
    result = api.assign_groups(data="texts.csv", infer="identity")
    assert pl.read_csv("groups.csv").rows(named=True) == result.table().rows(named=True)
    assert notes(ended) == list(result.warnings) != []


def test_explain(evenhand, forum_run):
    ended = evenhand("explain", forum_run / "model", "ζζζ", "--json", "explain.json")
    assert_same(ended, "explain.json", api.explain(forum_run / "model", "ζζζ"))


@needs_torch
def test_sweep(evenhand):
    table(bios(120)).write_csv("bios.csv")
    model = lstm(steps=1)
    options = "--group gender --gap tpr --tolerance 0.7 --selection 0.5 --out one --model"
    ended = evenhand("sweep", "bios.csv", *options.split(), model)
    result = api.sweep(
        data="bios.csv", groups="gender", gap="tpr", tolerance=0.7, selection=0.5, model=model
    )
    assert stored("one/sweep.json") == as_json(result)
    assert notes(ended) == list(result.warnings)
