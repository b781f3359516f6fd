import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from evenhand.errors import InputError
from evenhand.models.base import BlendingTrainer, Blends
from evenhand.papers.obfuscation.mlp import (
    BlendedLoss,
    MlpNetwork,
    MlpTrainer,
    PenalisedAdam,
    stems,
    usual_length,
)
from evenhand.specs import Spec

pytestmark = pytest.mark.slow


@pytest.fixture
def trainer(glove):
    return MlpTrainer(glove, hidden=16, epochs=12, batch=16, lr=0.03)


@pytest.fixture
def network():
    torch.manual_seed(0)
    embeddings = torch.randn(30, 5)
    embeddings[0] = 0
    return MlpNetwork(embeddings, length=7, hidden=6, classes=2)


def random_ids(rows):
    return torch.randint(1, 20, (rows, 7)) * (torch.arange(7) < torch.randint(0, 8, (rows, 1)))


def plain_logits(network, vectors):
    return network.output(
        (vectors.flatten(1) @ network.hidden_weight + network.hidden_bias).sigmoid()
    )


def embedded(network, ids):
    return functional.embedding(ids, network.embeddings, padding_idx=0)


@pytest.mark.parametrize(("l1", "clip"), [(1e-6, 0.5), (1e-2, 0.05), (0, 0.05), (1e-3, 0)])
def test_quick_steps_equal_the_plain_loop(network, l1, clip):
    plain, start = copy.deepcopy(network), network.embeddings.detach().clone()
    plain_adam = torch.optim.Adam(plain.parameters(), 1e-3, weight_decay=1e-3)
    update = PenalisedAdam(network, 1e-3, l1, 1e-3, clip)
    for rows in [16, 1, 5, 3, 16] * 4:
        ids, labels = random_ids(rows), torch.randint(0, 2, (rows,))
        update(functional.cross_entropy(network(ids), labels))
        plain_adam.zero_grad()
        loss = functional.cross_entropy(plain_logits(plain, embedded(plain, ids)), labels)
        (loss + l1 * sum(weight.abs().sum() for weight in plain.parameters())).backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), clip or np.inf)
        plain_adam.step()
    assert (network.embeddings - start).abs().max() > 0.01
    torch.testing.assert_close(network.state_dict(), plain.state_dict())


def test_a_blend_lies_between_embedded_vectors_and_has_the_first_label(network, two_classes):
    train = replace(two_classes[0].take(np.arange(3)), labels=np.array([0, 1, 0]))
    ids, blends = random_ids(3), Blends(np.array([1]), np.array([2]), np.array([0.25]))
    vectors = embedded(network, ids)
    mixed = torch.stack([0.75 * vectors[1] + 0.25 * vectors[2], vectors[0]])
    expected = functional.cross_entropy(plain_logits(network, mixed), torch.tensor([1, 0]))
    gradient = torch.autograd.grad(expected, network.embeddings)[0]
    loss = BlendedLoss(network, ids, train, blends)(torch.tensor([3, 0]))
    loss.backward()
    torch.testing.assert_close((loss, network.embeddings.grad), (expected, gradient))


def test_blends_of_a_class_raise_its_scores(trainer, two_classes):
    train, validation = two_classes
    toxic = np.tile(np.flatnonzero(train.is_positive), 5)
    blends = Blends(toxic, toxic[::-1], np.full(len(toxic), 0.5))
    trainer = replace(trainer, epochs=1)
    models = trainer.fit(train, validation, 0), trainer.fit_blended(train, validation, blends, 0)
    before, after = (model.predict_proba(["the soup"])[0, 0] for model in models)
    assert isinstance(trainer, BlendingTrainer)
    assert after > before + 0.1


def test_features_are_the_flattened_word_vectors(trainer, two_classes, tmp_path):
    (tmp_path / "v.txt").write_text("cat 1 2\ndog 3 4\n")
    train = replace(two_classes[0].take(np.arange(2)), texts=["Dogs cat", "cats"])
    features = replace(trainer, vectors=str(tmp_path / "v.txt")).features(train, seed=0)
    assert features.tolist() == [[3, 4, 1, 2], [1, 2, 0, 0]]


def test_kept_weights_have_the_lowest_validation_loss_with_its_penalty(trainer, two_classes):
    train, validation = two_classes
    contrary = replace(validation, labels=1 - validation.labels)
    model = replace(trainer, l1=1e-3, patience=2).fit(train, contrary, seed=0)
    likelihoods = model.predict_proba(contrary.texts)[np.arange(len(contrary)), contrary.labels]
    penalty = 1e-3 * sum(weight.abs().sum().item() for weight in model.network.parameters())
    assert len(model.validation_losses) < trainer.epochs
    assert min(model.validation_losses) == pytest.approx(penalty - np.log(likelihoods).mean(), 1e-4)


def test_three_classes_are_learned(trainer, three_classes):
    train, validation = three_classes
    predicted = trainer.fit(train, validation, seed=0).predict(validation.texts)
    assert predicted == train.scheme.decode(validation.labels)


def test_vocabulary_comes_from_each_fits_training_rows(trainer, two_classes):
    train, validation = two_classes
    extra = replace(train.take(np.arange(1)), texts=["zebra"])
    trainer = replace(trainer, epochs=1)
    assert trainer.fit(train, validation.plus(extra), 0).caveats(["zebra"])
    assert not trainer.fit(train.plus(extra), validation, 0).caveats(["zebra"])


def test_text_is_stemmed_before_punctuation_is_split_off():
    assert stems("Running dogs, don't re-use 🖕", "none") == [
        "run",
        "dogs",
        "don't",
        "re",
        "us",
        "🖕",
    ]


def test_length_is_the_greatest_that_five_texts_share():
    assert usual_length(["a"] * 20 + ["a b c"] * 5 + ["a b c d"] * 4, "none") == 3


def test_one_huge_text_does_not_set_the_length_of_a_small_dataset():
    assert usual_length(["a", "a b", "a " * 50_000], "none") == 2


@pytest.mark.parametrize("option", ["epochs=0", "dim=-1", "dropout=1", "l1=-1", "device=tpu"])
def test_bad_option_is_named(option):
    with pytest.raises(InputError, match=option.partition("=")[0]):
        Spec.parse(f"mlp,{option}").build(MlpTrainer)
