"""What keeps the gate from passing however many rows it has, and what it says beside an answer."""

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from workflows.gated import COLUMNS, SCORES, agreeing, gate, rows

import evenhand as package
from evenhand.errors import InputError


def queue(unflagged=0):
    """The new model takes away some false flags. What it adds outside the queue is not seen."""
    cells = [(0, 1, 1, 200), (0, 1, 0, 50), (1, 1, 1, 500), (0, 0, 0, unflagged)]
    return rows(*((group, *cell) for group in "ab" for cell in cells))


@pytest.mark.parametrize("unflagged", [0, 150])
def test_a_review_queue_passes_no_model(unflagged):
    result = gate(queue(unflagged))
    assert not result.ruling.proof.not_ruled_out
    assert (result.outcome, result.labels_needed) == ("undecided", None)
    assert "--partly-labelled" in result.next_steps[0]


def test_no_weights_make_flagged_rows_stand_for_the_others():
    frame = queue().with_columns(weight=1 + pl.int_range(pl.len()) % 3)
    assert gate(frame, weights="weight").outcome == "undecided"


def test_traffic_that_is_mostly_flagged_passes_once_it_is_said_to_be_the_whole_log():
    assert gate(queue(150), partly_labelled=True).passed


def test_a_model_that_does_not_work_cannot_pass_by_matching_another():
    cells = [(0, 0, 0, 1000), (1, 0, 0, 4000), (1, 1, 1, 60)]
    result = gate(rows(*((group, *cell) for group in "ab" for cell in cells)))
    assert not result.ruling.proof.not_ruled_out
    assert result.outcome == "undecided"
    assert "flags almost nothing" in result.to_markdown().splitlines()[0]


def test_a_small_group_above_max_fpr_is_named_in_a_pass():
    small = ("c", 0, 1, 1, 4), ("c", 0, 0, 0, 16)
    result = gate(rows(*agreeing("a", 1000), *agreeing("b", 1000), *small), max_fpr=0.1)
    assert result.passed
    assert "of c is 20.0%, above the limit of 10.0%" in result.to_markdown()


def test_thresholds_that_differ_are_stated():
    frame = rows(*agreeing("a", 100, 0.1, 0.9), *agreeing("b", 100, 0.1, 0.9))
    result = package.gate(data=frame, **SCORES, before_threshold=0.7)
    assert "threshold is 0.7, and the new one's 0.5." in result.to_markdown()


def test_the_labels_to_add_are_those_of_the_tier_that_needs_them():
    high = [(group, 1, 0.95, 0.95, 5) for group in "ab"]
    frame = rows(*agreeing("a", 1000, 0.1, 0.7), *agreeing("b", 1000, 0.1, 0.7), *high)
    result = package.gate(data=frame, **SCORES, before_threshold="0.5,0.9")
    assert result.next_steps[0].startswith("Tier 0.9: Label about")


def test_few_clusters_call_for_new_ones():
    frame = rows(*agreeing("a", 1000), *agreeing("b", 1000))
    result = gate(frame.with_columns(author=np.arange(2000) % 20), clusters="author")
    assert any("new clusters" in step for step in result.next_steps)


@pytest.mark.parametrize("changed", [0, 1])
def test_a_model_that_changes_nothing_is_pointed_to_the_unlabelled_log(changed):
    result = gate(rows(*agreeing("a", 100), *agreeing("b", 100), ("a", 0, 1, 0, changed)))
    assert any("--unlabelled" in step for step in result.next_steps) == (not changed)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unlabelled": True, "y_true": "label"}, "reads no labels"),
        ({"unlabelled": True, "label_threshold": 0.5}, "label_threshold= needs labels"),
        ({"unlabelled": True, "gap": "tpr"}, "gap= needs labels"),
        ({"encoding": "cp1251"}, "encoding= says how to read a file"),
        ({"delimiter": ";"}, "delimiter= says how to read a file"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        gate(rows(*agreeing("a", 100), *agreeing("b", 100)), **options)


def test_shared_settings_about_labels_do_not_stop_an_unlabelled_gate(tmp_path):
    (config := tmp_path / "settings.toml").write_text('label = "label"\nencoding = "cp1251"\n')
    frame = rows(*agreeing("a", 1000), *agreeing("b", 1000))
    assert package.gate(data=frame, **COLUMNS, unlabelled=True, config=config).passed


def test_model_positive_is_refused_where_no_model_needs_it():
    log = {"text": ["kind", "rude"] * 10, "label": [0, 1] * 10, "group": ["a"] * 10 + ["b"] * 10}
    model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(["kind", "rude"], ["x", "y"])
    options = {"data": log, "groups": "group", "before": "label", "after_model": model}
    assert package.gate(**options, model_positive="y").after.overall.tp == 10
    with pytest.raises(InputError, match="No model needs model_positive="):
        package.gate(**options, model_positive="y", after_positive="y")


@pytest.mark.slow
@pytest.mark.parametrize(("unremoved", "outcome"), [(0, "fail"), (70, "pass")])
def test_wrongful_removals_that_go_from_46_to_129_fail_on_the_rows_picked_for_the_change(
    unremoved, outcome
):
    changed = [("a", 0, 0.7, 0.95, 83), ("a", 0, 0.95, 0.7, unremoved)]
    removed = [("b", 0, 0.95, 0.95, 46), ("a", 1, 0.95, 0.95, 900), ("b", 1, 0.95, 0.95, 900)]
    cells = [*agreeing("a", 16_000, 0.1, 0.7), *agreeing("b", 16_000, 0.1, 0.7), *removed]
    log = rows(*cells, *changed).rename({"label": "truth"})
    options = {**SCORES, "before_threshold": "0.5,0.9"}
    picked = package.sample(data=log, size=600, **options).rows.with_columns(label="truth")
    assert package.gate(data=picked, **options).outcome == outcome


@pytest.mark.slow
def test_picked_rows_allow_for_chance_in_how_many_rows_of_the_log_changed():
    """By McNemar's test, 170 new false flags against 150 fewer are well within noise."""
    changed = [("a", 0, 0.1, 0.7, 170), ("a", 0, 0.7, 0.1, 150)]
    log = rows(*agreeing("a", 1000, 0.1, 0.7), *agreeing("b", 1000, 0.1, 0.7), *changed)
    picked = package.sample(data=log.rename({"label": "truth"}), size=1500, **SCORES).rows
    assert package.gate(data=picked.with_columns(label="truth"), **SCORES).outcome != "fail"
