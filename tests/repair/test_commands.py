"""The commands that take a model which was repaired from scores."""

import json
from pathlib import Path

import polars as pl
import pytest


@pytest.fixture
def model(evenhand, repaired, forum):
    forum[1].write_csv("new.csv")
    return repaired[1] / "model"


def json_in(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


@pytest.mark.slow
def test_the_command_writes_the_report_of_the_function(evenhand, repaired, forum):
    forum[0].write_csv("old.csv")
    ended = evenhand(
        "repair", "old.csv", "--group", "community", "--score", "score", "--out", "run"
    )
    ours, theirs = json_in("run/report.json"), json_in(repaired[1] / "report.json")
    assert all(ours[key] == theirs[key] for key in ("before", "after", "controls", "verdict"))
    assert "What did each part earn?" in ended.out
    assert "What did each part earn?" in Path("run/report.html").read_text(encoding="utf-8")


def test_predict_takes_the_scores_and_cuts_at_the_users_threshold(evenhand, model, repaired, forum):
    assert "--score" in evenhand("predict", model, "new.csv", "--out", "out.csv", status=2).err
    evenhand("predict", model, "new.csv", "--score", "score", "--out", "out.csv")
    out, new = pl.read_csv("out.csv"), forum[1]
    assert out["prediction"].to_list() == repaired[0].model.predict(
        new["text"], scores=new["score"]
    )
    assert (out["evenhand_score"] > 0.5).to_list() == out["prediction"].to_list()


def test_a_score_on_another_scale_is_refused_with_its_row(evenhand, model, forum):
    forum[1].with_columns(pl.col("score") * 100).write_csv("new.csv")
    ended = evenhand("predict", model, "new.csv", "--score", "score", "--out", "out.csv", status=2)
    assert "new.csv" in ended.err
    assert "repaired on scores from 0 to 1" in ended.err


@pytest.mark.slow
def test_audit_and_gate_count_what_predict_gives(evenhand, model):
    evenhand("predict", model, "new.csv", "--score", "score", "--out", "out.csv")
    groups = "--group", "community"
    evenhand("audit", "out.csv", *groups, "--score", "evenhand_score", "--json", "expected.json")
    evenhand("audit", "new.csv", *groups, "--model", model, "--score", "score", "--json", "a.json")
    evenhand(
        "gate", "new.csv", *groups, "--before-score", "score", "--after", model, "--json", "g.json"
    )
    expected, gate = json_in("expected.json"), json_in("g.json")
    assert json_in("a.json")["groups"] == expected["groups"]
    for name, group in expected["groups"].items():
        assert gate["after"]["groups"][name]["fpr"] == group["fpr"]
    assert gate["gap_after"] < gate["gap_before"] / 3


def test_audit_says_that_the_scores_are_missing(evenhand, model):
    ended = evenhand("audit", "new.csv", "--group", "community", "--model", model, status=2)
    assert "--score" in ended.err
    sides = "--before-pred", "label", "--after", model
    assert (
        "--after-score" in evenhand("gate", "new.csv", "--group", "community", *sides, status=2).err
    )


def test_an_audit_on_the_rows_that_were_repaired_on_is_warned_of(evenhand, model, forum):
    forum[0].write_csv("old.csv")
    ended = evenhand(
        "audit", "old.csv", "--group", "community", "--model", model, "--score", "score"
    )
    assert "trained or tuned on the texts of 3,000 rows" in ended.err


def test_explain_holds_the_score_fixed(evenhand, model, repaired):
    text = "That loaf beside the oven today: you are a menace."
    evenhand("explain", model, text, "--score", 0.9, "--json", "why.json")
    why = json_in("why.json")
    assert why["score"] == pytest.approx(
        repaired[0].model.predict_proba([text], scores=[0.9])[0, 1]
    )
    assert {"loaf", "oven"} & {token["text"] for token in why["tokens"] if token["selected"]}


def test_sample_flags_as_predict_does(evenhand, model):
    evenhand("predict", model, "new.csv", "--score", "score", "--out", "out.csv")
    common = "--group", "community", "--size", 200
    evenhand("sample", "out.csv", *common, "--score", "evenhand_score", "--out", "expected.csv")
    evenhand("sample", "new.csv", *common, "--model", model, "--score", "score", "--out", "a.csv")
    assert pl.read_csv("a.csv")["text"].equals(pl.read_csv("expected.csv")["text"])
