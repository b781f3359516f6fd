"""Made-up biographies in which it is known which words are needed, and which tell the group."""

from functools import cache
from importlib.util import find_spec

import numpy as np
import polars as pl
import pytest

from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.io.files import cache_folder, write_text
from evenhand.methods.registry import make_method
from evenhand.methods.training import fit_baseline
from evenhand.models.references import make_trainer
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits

needs_torch = pytest.mark.skipif(find_spec("torch") is None, reason="needs the neural extra")

FILLERS = """lives works near the a river town old new quiet likes walks reads tea and
    often also today here there""".split()  # noqa: SIM905
PRONOUNS = ("she", "he")
CUES = (("stage", "film"), ("tables", "menu"))
GENDERED_CUES = (("actress", "actor"), ("waitress", "waiter"))
WORDS = [*FILLERS, *PRONOUNS, *sum(CUES + GENDERED_CUES, ())]


def bios(rows, seed=0):
    """The pronoun goes with the job, and is never needed: each text has one cue that settles it.

    In two texts of five, that cue is itself gendered.
    """
    random = np.random.default_rng(seed)
    labels = random.integers(2, size=rows)
    groups = np.where(random.random(rows) < 0.75, labels, 1 - labels)
    texts = []
    for label, group in zip(labels, groups, strict=True):
        cue = GENDERED_CUES[label][group] if random.random() < 0.4 else random.choice(CUES[label])
        words = [PRONOUNS[group], cue, *random.choice(FILLERS, 8)]
        texts.append(" ".join(random.permutation(words)))
    members = Membership.exclusive(("female", "male"), groups)
    return Dataset.of(texts, labels, LabelScheme(("acting", "catering")), members)


def table(data):
    groups = np.array(data.groups.names)[data.groups.codes]
    return pl.DataFrame(
        {"text": data.texts, "label": data.scheme.decode(data.labels), "gender": groups}
    )


@cache
def lstm(steps=40):
    """The spec of a very small LSTM, with random vectors."""
    path = cache_folder() / "planted-vectors.txt"
    vectors = np.random.default_rng(0).normal(size=(len(WORDS), 16)).round(3)
    lines = (" ".join(map(str, [w, *vector])) for w, vector in zip(WORDS, vectors, strict=True))
    write_text(path, "\n".join(lines))
    epochs = 4 if steps > 1 else 1
    return f"lstm,vectors={path},hidden=8,lr=0.015,min_steps={steps},epochs={epochs},device=cpu"


@cache
def problem():
    """One for all tests, so that they share its baseline and its bias extractor."""
    return fit_baseline(
        make_trainer(lstm()), bios(600), bios(200, seed=1), Gap("tpr"), Limits(), seed=0
    )


@cache
def applied(method):
    return make_method(method).apply(problem())


def accuracy(model):
    test = bios(300, seed=2)
    return np.mean(model.decide(model.predict_proba(test.texts)) == test.labels)
