from dataclasses import replace

import numpy as np
import pytest
from planted import (
    THREE_CLASSES,
    RecordingTrainer,
    WordModel,
    dataset,
    forum,
    forum_problem,
    pose,
    rows_added,
    without_refitting,
)

from evenhand.data.text import tokens
from evenhand.errors import InputError
from evenhand.methods.registry import make_method
from evenhand.models.store import save_model
from evenhand.papers.obfuscation.methods import Obfuscate, mistakes, training_vocabulary


@pytest.fixture
def problem():
    return without_refitting(forum_problem())


def false_positives(data, model):
    return data.take(np.flatnonzero(np.array(model.predict(data.texts)) > data.labels))


def test_every_validation_false_positive_is_added_as_harmless_and_unflagged(problem):
    added = rows_added(Obfuscate().apply(problem), problem)
    wrong = false_positives(problem.validation, problem.baseline)
    assert added.rows.tolist() == wrong.rows.tolist() != []
    assert set(added.labels) == set(problem.baseline.predict(added.texts)) == {0}
    assert set(added.origins) == {"obfuscated"}


def test_model_is_retrained_once_on_the_rows_that_are_handed_over(problem):
    result = Obfuscate().apply(problem)
    assert [fit.texts for fit in problem.trainer.fits] == [result.training.texts]


def test_one_token_form_changes_one_token_in_each_row(problem):
    for edit in make_method("obfuscate,form=one-token").apply(problem).edits:
        pairs = zip(tokens(edit.original), tokens(edit.edited), strict=True)
        assert sum(old != new for old, new in pairs) == 1


def test_rows_that_do_not_flip_are_kept_and_counted():
    data = dataset(["!!!", "hello hello hello", "rude"], [0, 0, 1])
    problem = pose(data, data, RecordingTrainer([WordModel({}, intercept=2)]))
    result = Obfuscate().apply(problem)
    assert (result.diagnostics["flipped"], result.diagnostics["not_flipped"]) == (0, 2)
    assert len(rows_added(result, problem)) == 2


def test_baseline_without_false_positives_is_kept():
    data = dataset(["fine", "rude"], [0, 1])
    problem = pose(data, data, RecordingTrainer([WordModel({"rude": 3})]))
    result = Obfuscate().apply(problem)
    assert result.model is problem.baseline
    assert "no false positives" in result.kept


def test_replacements_come_from_the_first_word_of_each_listed_line(problem, tmp_path):
    (tmp_path / "glove.txt").write_text("pebble 0.1 0.2\n\ncloud 0.3 0.4\n")
    edits = Obfuscate(words=tmp_path / "glove.txt").apply(problem).edits
    assert {word for edit in edits for *_, word in edit.changes} == {"pebble", "cloud"}


def test_training_vocabulary_holds_only_words():
    data = dataset(["Hello, @you 123", "hello there https://example.org"], [0, 1])
    assert training_vocabulary(data) == ["hello", "there"]


def test_saved_model_can_be_the_guide(problem, tmp_path):
    save_model(problem.baseline.shifted(-30), tmp_path)
    diagnostics = Obfuscate(guide=str(tmp_path)).apply(problem).diagnostics
    assert diagnostics["already_harmless"] == diagnostics["harvested"] > 0


def test_cross_fit_draws_no_validation_rows(problem):
    added = rows_added(make_method("obfuscate,harvest=cross-fit").apply(problem), problem)
    assert len(added)
    assert set(added.rows) <= set(problem.train.rows) - set(problem.validation.rows)


def test_cross_fit_judges_each_row_by_a_model_that_did_not_see_it():
    train, validation, _ = forum()
    trainer = RecordingTrainer([WordModel({}, intercept=2) for _ in range(3)])
    problem = pose(train, validation, trainer, baseline=WordModel({}))
    catches = Obfuscate(harvest="cross-fit", folds=3).collect(problem)
    for catch, fitted, model in zip(catches, trainer.fits, trainer.models, strict=True):
        assert catch.model is model
        assert not set(catch.rows.texts) & set(fitted.texts)
    caught = np.concatenate([catch.rows.rows for catch in catches])
    assert sorted(caught) == sorted(train.rows[train.labels == 0])


def test_without_a_flagged_class_every_mistake_is_harvested():
    data = dataset(list("abcd"), [0, 1, 2, 2], scheme=THREE_CLASSES)
    assert mistakes(data, np.array([0, 0, 2, 1])).tolist() == [1, 3]


def test_raw_false_positives_are_added_unedited(problem):
    added = rows_added(make_method("raw-false-positives").apply(problem), problem)
    assert added.texts == false_positives(problem.validation, problem.baseline).texts
    assert set(added.labels) == {0}


def test_random_edits_change_the_same_rows_at_other_places(problem):
    greedy, random = (
        make_method(f"{name},form=one-token").apply(problem).edits
        for name in ("obfuscate", "random-edits")
    )
    assert [edit.row for edit in random] == [edit.row for edit in greedy]
    moved = [a.changes[0][0] != b.changes[0][0] for a, b in zip(greedy, random, strict=True)]
    assert np.mean(moved) > 0.5


def test_random_harmless_adds_as_many_rows_whatever_the_model_made_of_them(problem):
    added = rows_added(make_method("random-harmless").apply(problem), problem)
    wrong = false_positives(problem.validation, problem.baseline)
    assert len(set(added.rows)) == len(wrong)
    assert set(added.rows) <= set(problem.validation.rows[problem.validation.labels == 0])
    assert set(added.rows) != set(wrong.rows)


@pytest.mark.parametrize("name", ["obfuscate", "random-edits", "random-harmless"])
def test_seed_decides_the_added_rows(problem, name):
    first, again, other = (
        make_method(name).apply(replace(problem, seed=seed)).training.texts for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("guide=midass", "not self, midas, nuli or sentiment"),
        ("guide_epochs=2", "Leave them out with guide=self"),
        ("words=no-such-file.txt", "no-such-file.txt"),
        ("folds=1", "2 or more"),
        ("max_queries=2", "3 or more"),
        ("draws=0", "above zero"),
    ],
)
def test_bad_option_is_refused_before_training(problem, options, message):
    with pytest.raises(InputError, match=message):
        make_method(f"obfuscate,{options}").check(problem.trainer, problem.train)
