import numpy as np
import pytest
import torch
import transformers

from evenhand.errors import InputError
from evenhand.models.neural.encoder import Encoder, load_hub_classifier
from evenhand.models.neural.hub import load_checkpoint
from evenhand.models.neural.top_block import TopBlockEncoder
from evenhand.models.neural.transformer import TransformerTrainer
from evenhand.models.store import load_model, save_model

pytestmark = pytest.mark.slow

TEXTS = ["the soup is vile", "", "a walk is lovely again and again", "the soup is vile", "sale"]
SIZES = {
    "hidden_size": 8,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "intermediate_size": 8,
    "hidden_dim": 8,
    "pad_token_id": 0,
    "initializer_range": 0.5,
}


@pytest.fixture(scope="module")
def encoder_of(checkpoint):
    tokenizer = load_checkpoint(checkpoint(["a", "b"])).tokenizer

    def make(architecture):
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(architecture, vocab_size=len(tokenizer), **SIZES)
        network = transformers.AutoModelForSequenceClassification.from_config(config)
        for name, weight in network.named_parameters():
            if name.endswith("bias"):
                torch.nn.init.normal_(weight)
        return Encoder(network.eval(), tokenizer, 32)

    return make


def logits_and_gradients(encoder):
    encoder.network.zero_grad()
    logits = encoder.batch_logits(encoder.token_ids(TEXTS), torch.arange(len(TEXTS)))
    logits.square().sum().backward()
    weights = encoder.network.named_parameters()
    return logits, {name: each.grad for name, each in weights if each.grad is not None}


@pytest.mark.parametrize("architecture", ["bert", "distilbert", "roberta", "xlm-roberta"])
def test_logits_and_gradients_equal_those_of_the_whole_network(encoder_of, architecture):
    whole = encoder_of(architecture)
    top = TopBlockEncoder.for_training(whole)
    top.logits(TEXTS[:2])  # so that the batch mixes texts that are known with new ones
    (ours, our_gradients), (theirs, their_gradients) = map(logits_and_gradients, (top, whole))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    for name, gradient in their_gradients.items():
        if any(part in name for part in ("embeddings", "layer.0", "layer.1")):
            assert name not in our_gradients
        else:
            found = our_gradients.get(name, torch.zeros_like(gradient))
            torch.testing.assert_close(found, gradient, atol=1e-3, rtol=1e-3)


def test_it_learns_and_saves_an_ordinary_checkpoint(checkpoint, two_classes, tmp_path):
    validation = two_classes[1]
    folder = checkpoint(["a", "b"], num_hidden_layers=3, initializer_range=0.1)
    model = TransformerTrainer(folder, epochs=12, batch=16, lr=0.02, tune="top").fit(
        *two_classes, 0
    )
    assert model.predict(validation.texts) == validation.scheme.decode(validation.labels)
    before, after = load_checkpoint(folder).network.bert, model.encoder.network.bert
    torch.testing.assert_close(
        before.encoder.layer[:2].state_dict(), after.encoder.layer[:2].state_dict(), atol=0, rtol=0
    )
    save_model(model, tmp_path)
    scores = model.predict_proba(TEXTS)
    for loaded in (load_model(tmp_path), load_hub_classifier(str(tmp_path))):
        np.testing.assert_allclose(loaded.predict_proba(TEXTS), scores, atol=1e-5)


def test_states_of_one_network_are_never_used_for_another(encoder_of):
    first, second = encoder_of("bert"), encoder_of("bert")
    second.network.bert.encoder.layer[0].output.dense.bias.data[0] += 1
    tops = []
    for whole in (first, second):
        tops.append(TopBlockEncoder.for_training(whole))
        tops[-1].logits(TEXTS)
    for top, whole in zip(tops, (first, second), strict=True):
        torch.testing.assert_close(top.logits(TEXTS), whole.logits(TEXTS), atol=1e-4, rtol=1e-4)


def test_another_architecture_is_refused(encoder_of):
    with pytest.raises(InputError, match=r"tune=top needs .* electra"):
        TopBlockEncoder.for_training(encoder_of("electra"))
