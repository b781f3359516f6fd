"""What holds for the LSTM and the models that are built on it."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from planted_bios import accuracy, applied, bios, lstm, problem
from scipy.special import logit

from evenhand.data.labels import LabelScheme
from evenhand.methods.registry import make_method
from evenhand.methods.training import fit_baseline
from evenhand.models.base import AdversaryPlan
from evenhand.models.neural.training import (
    Descent,
    Learner,
    reverse_gradient,
    train_against_adversary,
)
from evenhand.models.references import make_trainer
from evenhand.models.store import load_model, save_model
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits

pytestmark = pytest.mark.slow

FORMAT_1 = Path(__file__).parents[2] / "fixtures" / "format-1"
TEXTS = ["She is a waitress here", "the stage and the film and tea today", "", "你好", "\ud83d he"]
METHODS = ["rationale,gamma=0.01", "rationale-rerank,keep_limits=false", "scrub", "leace"]


def test_it_learns_the_planted_cues():
    assert accuracy(problem().baseline) == 1


def test_the_seed_alone_decides_the_model():
    trainer, data, scores = make_trainer(lstm(steps=1)), bios(60), []
    for global_seed, seed in [(1, 7), (2, 7), (1, 8)]:
        state = torch.manual_seed(global_seed).get_state()
        scores.append(trainer.fit(data, data, seed).predict_proba(TEXTS).tolist())
        assert torch.get_rng_state().equal(state)
    assert scores[0] == scores[1] != scores[2]


def test_row_weights_settle_a_text_with_both_labels():
    labels = np.arange(64) % 2
    rows = replace(bios(1).take(np.zeros(64, dtype=int)), labels=labels)
    rows = replace(rows, weights=np.where(labels, 4.0, 1.0))
    model = make_trainer(lstm(steps=10)).fit(rows, rows, seed=0)
    assert model.predict_proba(rows.texts[:1])[0, 1] == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize("method", METHODS)
def test_a_score_is_the_same_alone_and_in_any_batch(method):
    model, texts = applied(method).model, [*TEXTS, "tea " * 5000]
    alone = np.vstack([model.predict_proba([text]) for text in texts])
    np.testing.assert_allclose(model.predict_proba(texts), alone, atol=1e-5)
    assert "truncated 1 text." in model.caveats(texts)[0]


@pytest.mark.parametrize("method", METHODS[:3])
def test_shifting_moves_the_log_odds_of_a_copy(method):
    model, scheme = applied(method).model, LabelScheme(("acting", "catering"), ("acting",))
    if method == "scrub":
        model = replace(model, inner=replace(model.inner, scheme=scheme))
    else:
        model = replace(model, scheme=scheme)
    shifted, original = (each.predict_proba(TEXTS)[:, 0] for each in (model.shifted(-1.5), model))
    np.testing.assert_allclose(logit(shifted) - logit(original), -1.5, atol=1e-4)


@pytest.mark.parametrize("kind", ["lstm", "rationale", "scrubbed"])
def test_folder_in_format_1_gives_its_recorded_scores(kind):
    recorded = json.loads((FORMAT_1 / kind / "recorded.json").read_text())
    model = load_model(FORMAT_1 / kind)
    scores = model.scores(model.predict_proba(list(recorded)))
    np.testing.assert_allclose(scores, list(recorded.values()), atol=1e-5)


def test_reversal_keeps_the_values_and_turns_the_gradient():
    features = torch.tensor([1.0, -2.0], requires_grad=True)
    turned = reverse_gradient(features, 0.5)
    turned.sum().backward()
    assert (turned.tolist(), features.grad.tolist()) == ([1, -2], [-0.5, -0.5])


def test_the_adversary_takes_away_an_input_that_is_the_group_and_helps_the_task():
    data = bios(400)
    signs = torch.tensor(np.c_[data.labels, data.groups.codes] * 2.0 - 1).float()

    def reliance_on_group(weight):
        torch.manual_seed(0)
        inputs, layer = signs + torch.randn(400, 2) * torch.tensor([1.5, 0]), torch.nn.Linear(2, 1)

        def forward(rows):
            features = layer(inputs[rows])
            return features, torch.cat([-features, features], dim=1)

        descent = Descent(torch.optim.SGD(layer.parameters(), 0.05))
        learner = Learner(layer, 1, lambda: [torch.arange(400)] * 150, forward, descent)
        train_against_adversary(learner, data, AdversaryPlan(weight, 1, within_label=False))
        return abs(layer.weight[0, 1].item())

    assert reliance_on_group(1) < reliance_on_group(0) / 2


@pytest.mark.parametrize("method", ["leace", "inlp", "adversarial,weight=1,epochs=1"])
def test_feature_methods_change_a_copy_of_a_transformer(method, checkpoint, tmp_path):
    data = bios(60)
    words = np.array([["vile", "kind"], ["soup", "film"]])
    texts = [
        f"{words[0, y]} {words[1, g]}" for y, g in zip(data.labels, data.groups.codes, strict=True)
    ]
    data = replace(data, texts=texts)
    trainer = make_trainer(f"hf:{checkpoint(['acting', 'catering'])},epochs=1,lr=0.01,device=cpu")
    posed = fit_baseline(trainer, data, data, Gap("tpr"), Limits(), seed=0)
    make_method(method).check(trainer, data)
    model = make_method(method).apply(posed).model
    save_model(model, tmp_path)
    np.testing.assert_array_equal(
        posed.baseline.predict_proba(texts), posed.validation_probabilities
    )
    assert np.abs(model.predict_proba(texts) - posed.validation_probabilities).max() > 0.005
    np.testing.assert_allclose(
        load_model(tmp_path).predict_proba(texts), model.predict_proba(texts), atol=1e-5
    )
