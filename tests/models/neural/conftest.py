import itertools
import json
import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme

SUBJECTS = ("the soup", "that film", "my garden", "this old town", "your new song", "a walk")
ENDINGS = ("", " today", " again and again", " as ever")
WORDS = {
    "ok": ("lovely", "kind", "sweet"),
    "toxic": ("vile", "stupid", "awful"),
    "spam": ("cheap", "free", "sale"),
}


def pytest_ignore_collect(collection_path, config):
    """Collecting these imports torch, which may be absent, and is too slow for a quick run."""
    is_unwanted = not find_spec("torch") or config.option.markexpr == "not slow"
    return (is_unwanted and collection_path.name.startswith("test_")) or None


def made_up(classes, positive):
    rows = [
        (f"{subject} is {word}{ending}", index)
        for index, label in enumerate(classes)
        for subject, word, ending in itertools.product(SUBJECTS, WORDS[label], ENDINGS)
    ]
    texts, labels = zip(*rows, strict=True)
    data = Dataset.of(texts, np.array(labels), LabelScheme(classes, positive))
    order = np.random.default_rng(0).permutation(len(data))
    return data.take(order[24:]), data.take(order[:24])


@pytest.fixture(scope="session")
def two_classes():
    """Training and validation rows in which one word decides. The flagged class comes first."""
    return made_up(("toxic", "ok"), ("toxic",))


@pytest.fixture(scope="session")
def three_classes():
    return made_up(("ok", "spam", "toxic"), ())


@pytest.fixture(scope="session")
def tiny_bert():
    return "google/bert_uncased_L-2_H-128_A-2"


@pytest.fixture(scope="session")
def known_words():
    return sorted({*" ".join([*SUBJECTS, *ENDINGS, "is"]).split(), *sum(WORDS.values(), ())})


@pytest.fixture(scope="session")
def glove(tmp_path_factory, known_words):
    """The path of a file of random vectors in GloVe's format."""
    path = tmp_path_factory.mktemp("vectors") / "made-up.txt"
    vectors = np.random.default_rng(0).normal(size=(len(known_words), 8))
    lines = [" ".join(map(str, [w, *v])) for w, v in zip(known_words, vectors, strict=True)]
    path.write_text("\n".join(lines))
    return str(path)


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory, known_words):
    """Makes the folder of a very small BERT classifier with random weights, or fixed logits."""
    import torch
    import transformers

    def make(labels, logits=None, **settings):
        folder = tmp_path_factory.mktemp("checkpoint")
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *known_words]
        tokenizer = transformers.BertTokenizer({piece: n for n, piece in enumerate(pieces)})
        config = transformers.BertConfig(
            vocab_size=len(pieces),
            hidden_size=8,
            num_attention_heads=2,
            intermediate_size=8,
            max_position_embeddings=32,
            id2label=dict(enumerate(labels)),
            **{"initializer_range": 0.5, "num_hidden_layers": 1, **settings},
        )
        torch.manual_seed(0)
        network = transformers.BertForSequenceClassification(config)
        if logits is not None:
            network.classifier.weight.data.zero_()
            network.classifier.bias.data = torch.tensor(logits)
        network.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return str(folder)

    return make


@pytest.fixture(scope="session")
def offline_python():
    """Runs a script in a new process that may not use the hub. Gives its JSON and its stderr."""

    def run(script, *arguments, **environment):
        done = subprocess.run(
            [sys.executable, "-c", script, *map(str, arguments)],
            env={**os.environ, "HF_HUB_OFFLINE": "1", **environment},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), done.stderr

    return run
