"""What the functions take in place of a file and flags, and how their errors name it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import evenhand
from evenhand.data.sample import synthetic_forum

LOG = {"label": [0, 0, 0, 1], "flag": [1, 0, 0, 1], "town": list("aabb"), "old": list("ynyn")}


def shouting(texts):
    return [0.9 if text.isupper() else 0.1 for text in texts]


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: evenhand.audit(data=LOG, y_true="labl", y_pred="flag"), 'Pass y_true="label"'),
        (lambda: evenhand.audit(data=LOG, y_pred="flag", groups="twn"), 'Pass groups="town"'),
        (lambda: evenhand.audit([0, 1], [0.2, 0.7]), "Pass the column as scores="),
        (lambda: evenhand.audit(["a", "b"], scores=[0, 1]), "with positive="),
        (lambda: evenhand.audit([0, 0.5], [0, 1]), "Pass label_threshold=0.5"),
        (lambda: evenhand.audit([0, 1], [0, 1], ["a", "b"], minority="c"), "Pass minority="),
        (
            lambda: evenhand.gate(data=LOG, before="flg", after="flag", groups="town"),
            'before="flag"',
        ),
        (lambda: evenhand.gate(data=LOG, before="flag", groups="town"), "after_model or after"),
        (lambda: evenhand.debias(data=LOG, groups="town", recall_budget=5), "recall_budget= is 5"),
        (lambda: evenhand.debias(data=LOG, method="smote", budget=1), 'pass method="auto"'),
        (lambda: evenhand.load(__file__), "pass trust=True"),
        (lambda: evenhand.explain(shouting, "hi", positive="x"), "Pass positive="),
        (lambda: evenhand.predict(shouting, ["hi"], model_positive="x"), "Pass model_positive="),
        (lambda: evenhand.audit(data="log.csv", y_pred=[0, 1]), "must be the name of a column"),
        (lambda: evenhand.audit("label", "flag"), "pass data= too"),
        (lambda: evenhand.audit(data=7, y_pred="flag"), "Pass a path"),
        (lambda: evenhand.audit([], []), "no rows"),
        (lambda: evenhand.debias(["a"], [0], ["b"], test="test.csv"), r"\(texts, labels, groups\)"),
    ],
)
def test_an_error_speaks_of_keywords_and_not_of_flags(call, advice):
    with pytest.raises(evenhand.InputError, match=advice) as raised:
        call()
    assert "--" not in str(raised.value)


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_values_can_stand_beside_the_columns_of_a_frame(frame):
    named = evenhand.audit(data=frame(LOG), y_pred="flag", groups="town")
    given = evenhand.audit(data=frame(LOG), y_pred=np.array(LOG["flag"]), groups=LOG["town"])
    assert named.groups == given.groups
    assert named.groups["a"].fp == 1


def test_a_list_of_names_crosses_those_columns():
    result = evenhand.audit(data=LOG, y_pred="flag", groups=["town", "old"])
    assert list(result.groups) == ["a & n", "a & y", "b & n", "b & y"]


def test_a_series_must_line_up_with_its_frame():
    frame = pd.DataFrame(LOG)
    with pytest.raises(evenhand.InputError, match="indexes"):
        evenhand.audit(data=frame, y_pred=frame["flag"][::-1])


def test_a_group_may_have_the_name_of_an_argument():
    members = {"y_pred": [1, 1, 0, 0], "text": [0, 0, 1, 1]}
    result = evenhand.audit(LOG["label"], LOG["flag"], members=members)
    assert {name: group.fp for name, group in result.groups.items()} == {"y_pred": 1, "text": 0}
    assert result.why is None


def test_predict_gives_back_the_columns_that_it_does_not_read():
    days = pd.to_datetime(["2024-01-02", "2024-03-04"])
    frame = pd.DataFrame({"text": ["hi", "HI"], "tags": [["x"], []], "day": days})
    rows = evenhand.predict(shouting, data=frame).table().rows()
    assert rows == [("hi", ["x"], days[0], 0, 0.1), ("HI", [], days[1], 1, 0.9)]


def test_no_texts_give_no_predictions():
    assert evenhand.predict(shouting, []).predictions == []


def test_half_an_emoji_is_still_a_text():
    assert evenhand.predict(shouting, ["HI \ud83d"]).predictions == [1]


def test_a_debiaser_remembers_its_training_rows_when_saved(tmp_path):
    texts, labels, groups = synthetic_forum(300)
    debiaser = evenhand.Debiaser(method="reweigh").fit(texts[:200], labels[:200], groups[:200])
    debiaser.save(tmp_path)
    seen = {text.casefold() for text in texts[:200]}
    rows = sum(text.casefold() in seen for text in texts)
    for model in (debiaser, tmp_path):
        warnings = evenhand.audit(labels, model=model, texts=texts, why=False).warnings
        assert any(f"tuned on the texts of {rows} rows" in warning for warning in warnings)


@pytest.mark.slow
def test_each_model_of_a_gate_has_its_own_count_of_training_rows():
    forum = synthetic_forum(200).unique("text", maintain_order=True)
    old, new = (evenhand.Debiaser(method="reweigh").fit(*forum[:size]) for size in (100, 150))
    result = evenhand.gate(data=forum, groups="community", before_model=old, after_model=new)
    for size in (100, 150):
        assert any(f"the texts of {size} rows" in warning for warning in result.warnings)
