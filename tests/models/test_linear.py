from dataclasses import replace

import numpy as np
import pytest
from planted import BINARY, THREE_CLASSES, dataset, forum, forum_problem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from evenhand.data.named import named_table
from evenhand.data.splits import SHARES, assign_splits, splits_of
from evenhand.errors import InputError
from evenhand.models.linear import LinearTrainer


def fit(data, **options):
    return LinearTrainer(**options).fit(data, data, seed=0)


def with_labels(shares, scheme=BINARY):
    data = forum()[1]
    labels = np.random.default_rng(0).choice(len(shares), len(data), p=shares)
    return replace(data, labels=labels, scheme=scheme)


@pytest.mark.parametrize(
    ("shares", "scheme", "balance", "class_weight"),
    [
        pytest.param([0.5, 0.5], BINARY, "auto", None, id="even"),
        pytest.param([0.85, 0.15], BINARY, "auto", "balanced", id="flagged class is rare"),
        pytest.param([0.15, 0.85], BINARY, "auto", None, id="harmless class is rare"),
        pytest.param([0.85, 0.15], BINARY, "false", None, id="balance off"),
        pytest.param([0.6, 0.3, 0.1], THREE_CLASSES, "true", "balanced", id="three classes"),
    ],
)
def test_probabilities_equal_logistic_regressions(shares, scheme, balance, class_weight):
    data = with_labels(shares, scheme)
    features = LinearTrainer().features(data, seed=0)
    oracle = LogisticRegression(class_weight=class_weight, tol=1e-8, max_iter=500)
    # A weight of 4 on every row is C=4, in a spelling that every scikit-learn takes.
    expected = oracle.fit(features, data.labels, np.full(len(data), 4.0)).predict_proba(features)
    np.testing.assert_allclose(
        fit(data, balance=balance).predict_proba(data.texts), expected, atol=5e-3
    )


def test_heavier_rows_win_a_disagreement():
    data = replace(dataset(["same words"] * 2, [0, 1]), weights=np.array([1.0, 3.0]))
    assert fit(data).predict_proba(["same words"])[0, 1] == pytest.approx(0.75, abs=1e-3)


def test_scores_keep_their_order_and_do_not_depend_on_the_batch():
    model, short = forum_problem().baseline, forum()[2].texts[:80]
    long = (" ".join(short) * 40)[:100_000]
    alone = {text: model.predict_proba([text])[0] for text in [*short, long]}
    texts = [*short * 50, long, *short * 50]
    np.testing.assert_allclose(model.predict_proba(texts), [alone[t] for t in texts], atol=1e-12)


def test_end_of_a_long_text_is_read():
    endings = ["what a useless post", "thanks for sharing"]
    texts = ["你" * 100_000 + ending for ending in endings]
    assert forum_problem().baseline.predict(texts) == [1, 0]


def test_odd_cells_get_one_output_each_and_a_warning():
    model, texts = forum_problem().baseline, ["tu es un idiot", "你好", "", "123", "nice one"]
    assert len(model.predict([*texts, None, float("nan")])) == 7
    assert "none of the words in 4 texts" in model.caveats(texts)[0]
    assert model.caveats(["nice one"]) == model.predict([]) == []


def test_texts_with_nothing_in_common_are_refused():
    with pytest.raises(InputError, match="nothing to learn from"):
        fit(dataset(["a", "b"], [0, 1]))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "floor"), [("davidson", 0.89), ("hateval", 0.71)])
def test_baseline_is_a_strong_one(real_data, name, floor):
    frame = named_table(name).frame
    data = dataset(frame["text"].to_list(), frame["label"].to_numpy())
    train, _, test = splits_of(data, assign_splits(data, SHARES, seed=0), 3)
    f1 = f1_score(test.labels, fit(train).predict(test.texts), average="macro")
    print(f"{name}: macro-F1 {f1:.4f}")
    assert f1 >= floor
