"""What holds for the MLP, MIDAS and the transformer alike."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from planted_bios import applied
from scipy.special import logit

from evenhand.models.neural.transformer import TransformerTrainer
from evenhand.models.store import load_model, save_model
from evenhand.papers.obfuscation.guides import MidasTrainer, Sizes
from evenhand.papers.obfuscation.mlp import MlpTrainer

pytestmark = pytest.mark.slow

KINDS = ["mlp", "midas", "transformer"]
ON_THE_LSTM = ["rationale,gamma=0.01", "rationale-rerank,keep_limits=false", "scrub", "leace"]
FORMAT_1 = Path(__file__).parents[2] / "fixtures" / "format-1"
TEXTS = ["the soup is vile", "a walk is lovely again and again", "", "soup"]

every_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture(scope="module")
def trainers(glove, checkpoint):
    encoder = checkpoint(["LABEL_0", "LABEL_1"], initializer_range=0.1)
    return {
        "mlp": MlpTrainer(glove, hidden=16, epochs=12, batch=16, lr=0.03, device="cpu"),
        "midas": MidasTrainer(glove, 6, batch=16, lr=0.03, sizes=Sizes(8, 8, 8), device="cpu"),
        "transformer": TransformerTrainer(encoder, epochs=12, batch=16, lr=0.02, device="cpu"),
    }


@pytest.fixture(scope="module")
def models(trainers, two_classes):
    return {kind: trainer.fit(*two_classes, seed=0) for kind, trainer in trainers.items()}


@every_kind
def test_it_learns_and_answers_in_the_users_labels(models, two_classes, kind):
    validation = two_classes[1]
    assert models[kind].predict(validation.texts) == validation.scheme.decode(validation.labels)


@every_kind
def test_the_seed_alone_decides_the_model(trainers, two_classes, kind):
    trainer, scores = replace(trainers[kind], epochs=1), []
    for global_seed, seed in [(1, 7), (2, 7), (1, 8)]:
        state = torch.manual_seed(global_seed).get_state()
        scores.append(trainer.fit(*two_classes, seed).predict_proba(TEXTS).tolist())
        assert torch.get_rng_state().equal(state)
    assert scores[0] == scores[1] != scores[2]


@every_kind
def test_row_weights_settle_a_text_with_both_labels(trainers, two_classes, kind):
    labels = np.arange(96) % 2
    rows = replace(two_classes[0].take(np.zeros(96, dtype=int)), labels=labels)
    rows = replace(rows, weights=np.where(labels, 4.0, 1.0))
    model = trainers[kind].fit(rows, rows, seed=0)
    assert model.predict_proba(rows.texts[:1])[0, 1] == pytest.approx(0.8, abs=0.1)


@every_kind
def test_shifting_moves_the_log_odds_of_a_copy(models, kind):
    shifted = models[kind].shifted(-1.5).predict_proba(TEXTS)[:, 0]
    original = models[kind].predict_proba(TEXTS)[:, 0]
    np.testing.assert_allclose(logit(shifted) - logit(original), -1.5, atol=1e-4)


@every_kind
def test_large_batch_keeps_its_order_and_counts_truncation(models, kind):
    model, distinct = models[kind], [*TEXTS, "vile " * 2000]
    picks = np.insert(np.random.default_rng(0).integers(len(TEXTS), size=2200), 1100, len(TEXTS))
    texts = [distinct[pick] for pick in picks]
    alone = np.vstack([model.predict_proba([text]) for text in distinct])
    np.testing.assert_allclose(model.predict_proba(texts), alone[picks], atol=1e-5)
    assert any("truncated 1 text." in caveat for caveat in model.caveats(texts))


@every_kind
def test_odd_cells_each_get_a_score_and_a_warning(models, kind):
    texts = ["tu es un idiot", "你好", "", "123", "\ud83d", "the soup"]
    probabilities = models[kind].predict_proba([*texts, None])
    np.testing.assert_allclose(probabilities.sum(axis=1), np.ones(7))
    assert "none of the words in 5 texts" in models[kind].caveats(texts)[-1]


@pytest.mark.parametrize("kind", ["mlp", "transformer"])
def test_description_is_json(trainers, kind):
    description = trainers[kind].describe()
    assert json.loads(json.dumps(description)) == description


def test_saved_models_load_silently_in_a_new_process_offline(models, offline_python, tmp_path):
    # One process loads every kind, because importing torch takes far longer than the rest.
    saved = [model.shifted(0.7) for model in models.values()]
    saved += [applied(method).model for method in ON_THE_LSTM]
    folders, empty = [tmp_path / str(at) for at in range(len(saved))], str(tmp_path / "empty")
    for model, folder in zip(saved, folders, strict=True):
        save_model(model, folder)
    script = f"""
import json, pathlib, sys
from evenhand.models.store import load_model
models = [load_model(pathlib.Path(folder)) for folder in sys.argv[1:]]
print(json.dumps([(model.classes, model.predict_proba({TEXTS}).tolist()) for model in models]))
"""
    loaded, noise = offline_python(script, *folders, HF_HOME=empty, EVENHAND_CACHE=empty)
    assert noise == ""
    for model, (classes, probabilities) in zip(saved, loaded, strict=True):
        assert tuple(classes) == model.classes
        np.testing.assert_allclose(probabilities, model.predict_proba(TEXTS), atol=1e-6)


@every_kind
def test_folder_in_format_1_gives_its_recorded_scores(kind):
    recorded = json.loads((FORMAT_1 / kind / "recorded.json").read_text())
    model = load_model(FORMAT_1 / kind)
    scores = model.scores(model.predict_proba(list(recorded)))
    np.testing.assert_allclose(scores, list(recorded.values()), atol=1e-5)


@pytest.mark.skipif(
    not (torch.cuda.is_available() or torch.mps.is_available()), reason="needs a GPU"
)
@every_kind
def test_it_learns_and_saves_on_a_gpu(trainers, two_classes, tmp_path, kind):
    train, validation = two_classes
    save_model(replace(trainers[kind], device="auto").fit(train, validation, 0), tmp_path)
    predicted = load_model(tmp_path).predict(validation.texts)
    assert np.mean(np.array(predicted) == train.scheme.decode(validation.labels)) > 0.9
