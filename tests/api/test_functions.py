import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import evenhand
from evenhand.data.sample import synthetic_forum

Y, P, G = [0, 0, 0, 1, 0, 0], [1, 1, 0, 1, 0, 0], list("aaabbb")


@pytest.fixture(scope="module")
def forum():
    return synthetic_forum(1200)


@pytest.fixture(scope="module")
def debiased(forum):
    labels = [2 * label for label in forum["label"]]
    return evenhand.debias(forum["text"], labels, forum["community"], positive=2)


@pytest.mark.parametrize("container", [list, tuple, iter, np.array, pd.Series, pl.Series])
def test_audit_takes_any_container(container):
    result = evenhand.audit(container(Y), container(P), groups=container(G))
    assert result.table().select("group", "fp", "tn").rows() == [
        ("a", 2, 1),
        ("b", 0, 2),
        (None, 2, 3),
    ]


@pytest.mark.parametrize("missing", [float("nan"), None, pd.NA, ""])
def test_missing_group_is_never_a_group(missing):
    report = evenhand.audit([0] * 4, [1] * 4, groups=pd.Series(["a", "a", "b", missing])).to_dict()
    assert (list(report["groups"]), report["ungrouped"], report["rows"]) == (["a", "b"], 1, 4)


@pytest.mark.parametrize("argument", ["groups", "members"])
def test_misaligned_pandas_indexes_are_refused(argument):
    reversed_rows = pd.DataFrame({"x": [1, 1, 1, 0, 0, 0]})[::-1]
    with pytest.raises(evenhand.InputError, match="indexes"):
        evenhand.audit(pd.Series(Y), pd.Series(P), **{argument: reversed_rows})


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_group_columns_are_crossed_and_member_columns_overlap(frame):
    columns = frame({"x": [1, 1, 0, 0, 0, 0], "y": [1, 0, 0, 0, 0, 1]})
    assert len(evenhand.audit(Y, P, groups=columns).groups) == 4
    members = evenhand.audit(Y, P, members=columns).groups
    assert {name: group.fp for name, group in members.items()} == {"x": 2, "y": 1}


def test_scores_and_a_function_that_gives_them_agree():
    texts = ["a gay man", "a woman", "a gay woman", "a man"]
    scores = dict.fromkeys(texts, 0.2) | {"a gay man": 0.9}
    common = {"texts": texts, "infer": "identity", "threshold": 0.8}
    given = evenhand.audit([0, 0, 0, 1], scores=list(scores.values()), **common)
    asked = evenhand.audit([0, 0, 0, 1], model=lambda ts: [scores.get(t, 0) for t in ts], **common)
    assert given.groups == asked.groups
    assert given.groups["gay"].fpr.value == 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y_pred": P[:5]}, "differ in length"),
        ({"y_pred": P, "groups": G[:5]}, "differ in length"),
        ({}, "exactly one of y_pred"),
        ({"y_pred": P, "infer": "dialect"}, "Pass texts"),
        ({"y_pred": P, "groups": "community"}, "groups is a str"),
        ({"scores": [0.1] * 6, "threshold": float("nan")}, "finite"),
    ],
)
def test_bad_arguments_name_the_cause(arguments, message):
    with pytest.raises(evenhand.InputError, match=message):
        evenhand.audit(Y, **arguments)


def test_notebook_view_keeps_group_names_as_text():
    view = evenhand.audit(Y, P, groups=["<img src=x>"] * 3 + ["b"] * 3)._repr_html_()
    assert "<img" not in view
    assert "img src=x" in view


@pytest.mark.slow
def test_saved_result_predicts_the_users_own_labels(debiased, forum, tmp_path):
    debiased.save(tmp_path)
    predictions = evenhand.load(tmp_path / "model").predict(forum["text"])
    assert predictions == debiased.model.predict(forum["text"])
    assert set(predictions) == {0, 2}
    assert json.loads((tmp_path / "report.json").read_text()) == json.loads(
        json.dumps(debiased.to_dict())
    )


def test_debias_result_shows_its_verdict_and_each_model(debiased):
    assert debiased.verdict.outcome.capitalize() in repr(debiased)
    assert debiased.table()["model"].unique(maintain_order=True).to_list() == [
        "before",
        "after",
        "threshold",
    ]


def test_debias_needs_groups(forum):
    with pytest.raises(evenhand.InputError, match="pass groups, members or infer"):
        evenhand.debias(forum["text"], forum["label"])


@pytest.mark.slow
def test_compare_summarises_its_runs(forum, tmp_path):
    result = evenhand.compare(*forum, methods="cda-label", runs=2, jobs=1, out=tmp_path)
    gaps = result.runs().filter(method="cda-label")["gap_after"]
    assert result.methods["cda-label"].gap.after == pytest.approx(gaps.mean())


@pytest.mark.parametrize("labels", [["ok", "rude"], ["hate", "rude"]])
def test_rows_may_lack_a_class_that_the_classifier_has(labels):
    predictions = ["hate", "ok", "rude", "rude"]
    overall = evenhand.audit(labels * 2, predictions, positive=["hate", "rude"]).overall
    assert (overall.tp + overall.fp, overall.fn) == (3, 1)


def test_gate_fails_only_the_clearly_worse_predictions():
    labels, groups, worse = [0] * 200, ["a", "b"] * 100, [1, 0] * 30 + [0] * 140
    assert evenhand.gate(labels, worse, labels, groups).outcome == "undecided"
    assert evenhand.gate(labels, labels, worse, groups).outcome == "fail"


def test_an_audit_prints_its_report_and_not_its_fields():
    result = evenhand.audit([0] * 200, [1, 0] * 30 + [0] * 140, ["north", "south"] * 100)
    assert repr(result).startswith("Group ")
