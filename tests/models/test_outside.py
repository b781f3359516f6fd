import sys

import joblib
import numpy as np
import pytest
import skops.io
from planted import forum, forum_problem
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from evenhand.classifiers.external import external_model
from evenhand.classifiers.model import softmax
from evenhand.errors import InputError
from evenhand.models.references import open_model
from evenhand.models.store import save_model

TEXTS = ["thanks for sharing", "what a useless post"]


@pytest.fixture(scope="module")
def pipeline():
    data = forum()[1]
    labels = np.array(["LABEL_0", "LABEL_1"])[data.labels]
    return make_pipeline(CountVectorizer(), LogisticRegression()).fit(data.texts, labels)


@pytest.fixture
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    sys.modules.pop("own_scorer", None)


@pytest.mark.parametrize(
    "answer", [lambda s: s, lambda s: [s], lambda s: [1 - s, s]], ids=["flat", "column", "pairs"]
)
def test_function_may_answer_in_any_usual_shape(answer):
    model = external_model(lambda texts: [answer(len(text) / 20) for text in texts], "scorer")
    np.testing.assert_allclose(model.predict_proba(["ab", "a" * 16]), [[0.9, 0.1], [0.2, 0.8]])
    assert model.predict(["a" * 10, "a" * 11]) == [0, 1]


def test_function_is_asked_in_batches_and_order_is_kept():
    sizes = []

    def scorer(texts):
        sizes.append(len(texts))
        return [int(text) / 5000 if text.isdigit() else 0 for text in texts]

    found = external_model(scorer, "scorer").predict_proba(list(map(str, range(5000))))
    np.testing.assert_allclose(found[:, 1], np.arange(5000) / 5000)
    assert max(sizes) < 5000


@pytest.mark.parametrize(
    ("thing", "message"),
    [
        (lambda texts: [3.2] * len(texts), "gave the score 3.2"),
        (lambda texts: [np.nan] * len(texts), "gave the score nan"),
        (lambda texts: 0.5, r"gave shape \(\)"),
        (lambda texts: [[]] * len(texts), r"gave shape \(2, 0\)"),
        (lambda texts: ["rude"] * len(texts), "failed"),
        (lambda text: text.lower(), "must take a list of texts"),
        (LogisticRegression(), "not a fitted classifier"),
        (7, "is a int"),
    ],
)
def test_unusable_model_is_refused_with_what_it_did(thing, message):
    with pytest.raises(InputError, match=message):
        external_model(thing, "scorer")


def test_estimator_with_only_decisions_scores_zero_or_one():
    class Rule:
        classes_ = ("no", "yes")

        def predict(self, texts):
            return ["yes" if "useless" in text else "no" for text in texts]

    assert external_model(Rule(), "rule").predict_proba(TEXTS).tolist() == [[1, 0], [0, 1]]


def test_function_is_imported_from_the_working_folder(working_folder):
    (working_folder / "own_scorer.py").write_text("score = lambda ts: ['post' in t for t in ts]")
    assert open_model("python:own_scorer:score").predict(TEXTS) == [0, 1]


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("python:json", "Write python:module:attribute"),
        ("python:json:score", "Check both names"),
        ("python:own_scorer:score", "installed or in the working folder"),
        ("run/model", 'no model at "run/model"'),
    ],
)
def test_reference_to_nothing_is_refused(working_folder, reference, message):
    with pytest.raises(InputError, match=message):
        open_model(reference)


def test_skops_file_opens_without_trust_and_takes_a_named_positive(tmp_path, pipeline):
    skops.io.dump(pipeline, tmp_path / "model.skops")
    model = open_model(tmp_path / "model.skops", ["label_1"])
    scores = model.scores(model.predict_proba(TEXTS))
    np.testing.assert_allclose(scores, pipeline.predict_proba(TEXTS)[:, 1])


def test_pickle_opens_only_with_trust(working_folder, pipeline, command_line):
    joblib.dump(pipeline, "model.joblib")
    with pytest.raises(InputError, match="--trust"):
        open_model("model.joblib")
    assert open_model("model.joblib", trust=True).predict(TEXTS) == ["LABEL_0", "LABEL_1"]


@pytest.mark.parametrize("name", ["model.skops", "model.joblib"])
def test_damaged_file_is_refused(working_folder, name):
    (working_folder / name).write_bytes(b"\0half a model")
    with pytest.raises(InputError, match="Check that the file is whole"):
        open_model(name, trust=True)


def test_saved_model_keeps_its_own_flagged_class(tmp_path):
    save_model(forum_problem().baseline, tmp_path)
    assert open_model(tmp_path, ["1"]).predict(TEXTS) == [0, 1]
    with pytest.raises(InputError, match="was trained to flag 1"):
        open_model(tmp_path, ["0"])


def test_softmax_survives_large_logits():
    np.testing.assert_allclose(softmax(np.array([[1000, 1000 + np.log(3)]])), [[0.25, 0.75]])
