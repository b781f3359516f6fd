from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import get_linear_schedule_with_warmup, pipeline

from evenhand.data.labels import LabelScheme
from evenhand.errors import InputError
from evenhand.models.neural.encoder import load_hub_classifier
from evenhand.models.neural.hub import load_checkpoint
from evenhand.models.neural.transformer import TransformerTrainer
from evenhand.models.store import load_model, save_model
from evenhand.specs import Spec

pytestmark = pytest.mark.slow

TEXTS = ["the soup is vile", "A walk is lovely, @someone!", "free sale " * 200]


@pytest.fixture(scope="module")
def tuned(tiny_bert, three_classes):
    train, validation = three_classes
    train = replace(train, scheme=replace(train.scheme, positive=("spam", "toxic")))
    return TransformerTrainer(tiny_bert, epochs=3, batch=16, lr=1e-3).fit(train, validation, 0)


def barely_tuned(folder, data, scheme):
    train, validation = (replace(part, scheme=scheme) for part in data)
    return TransformerTrainer(folder, epochs=1, lr=1e-12).fit(train, validation, seed=0)


def test_pretrained_encoder_learns_three_classes(tuned, three_classes):
    validation = three_classes[1]
    assert tuned.predict(validation.texts) == validation.scheme.decode(validation.labels)
    assert tuned.caveats(validation.texts) == []


@pytest.mark.parametrize("shift", [0, 2.0])
def test_saved_folder_gives_the_same_scores_in_a_plain_pipeline(tuned, tmp_path, shift):
    model = tuned.shifted(shift)
    save_model(model, tmp_path)
    answers = pipeline("text-classification", str(tmp_path))(TEXTS, top_k=None, truncation=True)
    by_label = [{each["label"]: each["score"] for each in answer} for answer in answers]
    theirs = [[scores[label] for label in ("ok", "spam", "toxic")] for scores in by_label]
    np.testing.assert_allclose(model.predict_proba(TEXTS), theirs, atol=1e-5)


@pytest.mark.parametrize(
    ("labels", "order"),
    [
        (["1", "0"], [1, 0]),
        (["LABEL_0", "LABEL_1"], [0, 1]),
        (["toxic", "non-toxic"], [1, 0]),
    ],
)
def test_own_checkpoint_keeps_its_head_in_the_datas_order(checkpoint, two_classes, labels, order):
    folder = checkpoint(labels)
    model = barely_tuned(folder, two_classes, LabelScheme((0, 1), (1,)))
    before = load_hub_classifier(folder).predict_proba(TEXTS)
    np.testing.assert_allclose(model.predict_proba(TEXTS), before[:, order], atol=1e-5)
    assert not model.notes


def test_three_labels_are_matched_by_name_in_any_case(checkpoint, three_classes):
    folder = checkpoint(["TOXIC", "OK", "SPAM"], logits=[3.0, 1.0, 2.0])
    model = barely_tuned(folder, three_classes, three_classes[0].scheme)
    np.testing.assert_allclose(np.diff(np.log(model.predict_proba(["soup"]))), [[1, 1]], 1e-5)


@pytest.mark.parametrize("labels", [["sad", "glad"], ["ok", "toxic", "spam"], ["toxicity"]])
def test_head_that_does_not_fit_is_replaced_with_a_note(checkpoint, two_classes, tmp_path, labels):
    save_model(barely_tuned(checkpoint(labels), two_classes, two_classes[0].scheme), tmp_path)
    model = load_model(tmp_path)
    assert model.predict_proba(TEXTS).shape == (3, 2)
    assert "last layer was trained anew" in model.caveats([])[0]


def test_rate_follows_transformers_schedule_but_never_starts_at_zero(checkpoint):
    network = load_checkpoint(checkpoint(["a", "b"])).network
    descent = TransformerTrainer("any", lr=1, head_lr=10).descent(network, steps=100)
    theirs = get_linear_schedule_with_warmup(torch.optim.SGD(network.parameters()), 6, 100)
    ours, expected = descent.schedule.lr_lambdas[0], theirs.lr_lambdas[0]
    assert [ours(step) for step in range(6)] == [expected(step + 1) for step in range(6)]
    assert [ours(step) for step in range(6, 100)] == [expected(step) for step in range(6, 100)]
    body, head = descent.optimiser.param_groups
    assert (body["initial_lr"], head["initial_lr"], len(head["params"])) == (1, 10, 2)


@pytest.mark.parametrize("option", ["batch=0", "warmup=2", "clip=-1", "length=2"])
def test_bad_option_is_named(checkpoint, two_classes, option):
    spec, folder = Spec.parse(f"hf,{option}"), checkpoint(["a", "b"])
    with pytest.raises(InputError, match=option):
        spec.build(TransformerTrainer, name=folder).fit(*two_classes, seed=0)


def test_bfloat16_on_a_cpu_learns_and_scores_nearly_the_same(checkpoint, two_classes, monkeypatch):
    train, validation = two_classes
    folder = checkpoint(["a", "b"], initializer_range=0.1)
    trainer = TransformerTrainer(folder, epochs=12, batch=16, lr=0.02, cpu_bfloat16=True)
    model = trainer.fit(train, validation, seed=0)
    assert model.predict(validation.texts) == validation.scheme.decode(validation.labels)
    exact = model.predict_proba(validation.texts)
    monkeypatch.setenv("EVENHAND_SCORE_BFLOAT16", "1")
    assert 0 < np.abs(model.predict_proba(validation.texts) - exact).max() < 0.02
