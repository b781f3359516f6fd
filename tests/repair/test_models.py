"""Repairing a model, and finding it again."""

import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from skops import io as skops

import evenhand as library
from evenhand import InputError
from evenhand.data.sample import scored_forum
from evenhand.models.linear import logistic_regression

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
VENDOR = """
def score(texts):
    rude = "clueless nobody useless away bore silly sick insane filthy menace savage".split()
    return [{flagged} if any(word in text for word in rude) else 0.1 for text in texts]
"""


def fitted_without_skaters(seed):
    rows = scored_forum(1500, seed).filter(pl.col("community") != "skaters")
    pipeline = make_pipeline(TfidfVectorizer(), logistic_regression(4**seed))
    return pipeline.fit(rows["text"].to_list(), rows["label"].to_list())


@pytest.fixture(scope="module")
def pipeline():
    return fitted_without_skaters(1)


@pytest.fixture
def files(evenhand, forum):
    forum[0][:1500].write_csv("old.csv")
    forum[1].write_csv("new.csv")
    return "old.csv", "--group", "community", "--test", "new.csv", "--out", "run"


@pytest.mark.slow
def test_a_repair_of_a_model_equals_that_of_its_scores(forum, pipeline):
    old, new = (
        rows.with_columns(score=pipeline.predict_proba(rows["text"].to_list())[:, 1])
        for rows in forum
    )
    common = {"data": old, "test": new, "groups": "community"}
    of_model, of_scores = (
        library.repair(model=pipeline, **common),
        library.repair(scores="score", **common),
    )
    np.testing.assert_allclose(
        of_model.model.predict_proba(new["text"]),
        of_scores.model.predict_proba(new["text"], scores=new["score"]),
    )
    assert of_model.after.gap.value < of_model.before.gap.value / 2


@pytest.mark.slow
def test_a_changed_or_missing_base_model_is_named(evenhand, files, pipeline):
    skops.dump(pipeline, "live.skops")
    evenhand("repair", *files, "--model", "live.skops")
    predict = "predict", "run/model", "new.csv", "--out", "scored.csv"
    evenhand(*predict)

    Path("live.skops").rename("elsewhere.skops")
    assert "live.skops, which is missing" in evenhand(*predict, status=2).err
    shutil.copy("elsewhere.skops", "run/model/live.skops")
    evenhand(*predict)

    skops.dump(fitted_without_skaters(2), "live.skops")
    assert "has changed since run/model was fitted" in evenhand(*predict, status=2).err


@pytest.mark.slow
def test_a_base_that_is_code_needs_trust(evenhand, files, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("imagined_vendor.py").write_text(VENDOR.format(flagged=0.9))
    evenhand("repair", *files, "--model", "python:imagined_vendor:score")
    monkeypatch.delitem(sys.modules, "imagined_vendor")

    predict = "predict", "run/model", "new.csv", "--out", "scored.csv"
    assert "Pass --trust" in evenhand(*predict, status=2).err
    assert "imagined_vendor" not in sys.modules
    evenhand(*predict, "--trust")


@pytest.mark.slow
def test_the_folder_keeps_none_of_the_users_texts(forum, pipeline, tmp_path):
    library.repair(data=forum[0], test=forum[1], groups="community", model=pipeline, out=tmp_path)
    saved = b"".join(path.read_bytes() for path in (tmp_path / "model").iterdir())
    assert not [text for text in forum[0]["text"] if text.encode() in saved]


@pytest.mark.slow
def test_a_function_without_a_name_is_saved_as_a_repair_of_its_scores(forum, pipeline, tmp_path):
    def live(texts):
        return pipeline.predict_proba(texts)[:, 1]

    old, new = forum
    result = library.repair(data=old, test=new, groups="community", model=live)
    with pytest.warns(UserWarning, match="cannot be saved"):
        result.save(tmp_path)
    texts = new["text"].to_list()
    loaded = library.load(tmp_path / "model")
    assert loaded.predict(texts, scores=live(texts)) == result.model.predict(texts)


def occupations(rows, seed):
    """Three jobs. Half the texts name theirs, some only hint at it, and "she" goes with nursing."""
    random, jobs = np.random.default_rng(seed), np.array(["nurse", "pilot", "surgeon"])
    job = random.integers(0, 3, rows)
    gender = np.where(random.random(rows) < np.array([0.8, 0.5, 0.2])[job], "she", "he")
    cues = np.array([["ward", "runway", "scalpel"], ["bedside", "cockpit", "suture"], ["work"] * 3])
    cue = cues[random.choice(3, rows, p=[0.5, 0.4, 0.1]), job]
    texts = [
        f"{who} knows the {word} on day {day}"
        for day, (who, word) in enumerate(zip(gender, cue, strict=True), seed * rows)
    ]
    return pl.DataFrame({"text": texts, "label": jobs[job], "gender": gender})


@pytest.mark.slow
def test_many_classes_are_repaired_under_the_tpr_gap(tmp_path):
    history = occupations(1500, 0).filter(~pl.col("text").str.contains("bedside|cockpit|suture"))
    live = make_pipeline(TfidfVectorizer(min_df=2), logistic_regression(1))
    live.fit(history["text"].to_list(), history["label"].to_list())
    result = library.repair(data=occupations(2400, 1), groups="gender", model=live, out=tmp_path)
    assert (result.before.gap_kind, result.controls["threshold"]) == ("tpr", None)

    new = occupations(2400, 2)
    before, after = (
        library.audit(data=new, groups="gender", model=model)
        for model in (live, library.load(tmp_path / "model"))
    )
    assert after.gap.value < before.gap.value / 2
    assert after.overall.accuracy.value > before.overall.accuracy.value


@pytest.mark.slow
def test_two_equal_classes_are_repaired_under_the_tpr_gap():
    history, rows = (occupations(2400, seed).filter(pl.col("label") != "pilot") for seed in (0, 1))
    history = history.filter(~pl.col("text").str.contains("bedside|suture"))
    live = make_pipeline(TfidfVectorizer(min_df=2), logistic_regression(1))
    live.fit(history["text"].to_list(), history["label"].to_list())
    result = library.repair(data=rows, groups="gender", model=live, gap="tpr")
    accuracy = live.score(rows["text"].to_list(), rows["label"].to_list())
    assert result.before.overall.accuracy.value == pytest.approx(accuracy)
    assert result.after.gap.value < result.before.gap.value / 2


@pytest.mark.slow
def test_a_repair_never_overwrites_what_it_rests_on(evenhand, files, forum_run):
    shutil.copytree(forum_run / "model", "first/model")
    evenhand("repair", *files[:-2], "--model", "first/model", "--out", "second")
    ended = evenhand("repair", *files[:-2], "--model", "second/model", "--out", "first", status=2)
    assert "first/model" in ended.err

    evenhand("repair", *files[:-2], "--model", "second/model", "--out", "third")
    shutil.rmtree("first")
    Path("third").rename("first")
    ended = evenhand("predict", "second/model", "new.csv", "--out", "scored.csv", status=2)
    assert "leads back to this folder" in ended.err


@pytest.mark.slow
def test_a_project_that_is_moved_whole_keeps_working(evenhand, files, pipeline, monkeypatch):
    Path("project/models").mkdir(parents=True)
    skops.dump(pipeline, "project/models/live.skops")
    with monkeypatch.context() as patch:
        patch.chdir("project")
        options = "--group", "community", "--test", "../new.csv", "--model", "models/live.skops"
        evenhand("repair", "../old.csv", *options, "--out", "run")
    Path("project").rename("moved")
    evenhand("predict", "moved/run/model", "new.csv", "--out", "scored.csv")
    assert len(pl.read_csv("scored.csv")) == 2000


def test_a_repair_does_not_replace_a_debias_run(evenhand, files, forum_run):
    shutil.copytree(forum_run, "run")
    assert "holds a baseline" in evenhand("repair", *files, "--score", "score", status=2).err


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.filterwarnings("ignore:This model was repaired by an earlier")
def test_a_folder_in_format_1_finds_its_base_and_gives_its_recorded_scores():
    recorded = pl.read_json(FORMAT_1 / "repaired-model" / "recorded.json")
    found = library.load(FORMAT_1 / "repaired-model").predict_proba(recorded["text"])[:, 1]
    np.testing.assert_allclose(found, recorded["repaired"], atol=1e-6)


@pytest.mark.slow
def test_the_estimator_fits_the_model_that_repair_ships(forum, repaired):
    old, new = forum
    repairer = library.Repairer().fit(old["text", "score"], old["label"], old["community"])
    expected = repaired[0].model.predict_proba(new["text"], scores=new["score"])
    again = pickle.loads(pickle.dumps(repairer))
    np.testing.assert_allclose(again.predict_proba(new["text", "score"]), expected)


@pytest.mark.slow
def test_cross_validation_leaves_the_users_model_fitted(forum, pipeline):
    rows, repairer = forum[0], library.Repairer(pipeline)
    assert clone(repairer).estimator is pipeline
    texts, labels = rows["text"].to_list(), rows["label"].to_numpy()
    params = {"groups": rows["community"].to_numpy()}
    accuracy = cross_val_score(repairer, texts, labels, params=params, cv=2).mean()
    assert accuracy > pipeline.score(texts, labels)


def test_the_estimator_says_what_x_should_hold(forum):
    with pytest.raises(InputError, match="pass two columns"):
        library.Repairer().fit(forum[0]["text"], forum[0]["label"], forum[0]["community"])
