"""Small data with a known bias, and stand-ins for models whose scores can be worked by hand."""

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from evenhand.classifiers.model import Model
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import UNKNOWN, Membership
from evenhand.data.predictions import Predictions
from evenhand.data.sample import synthetic_forum
from evenhand.data.splits import SHARES, assign_splits, splits_of
from evenhand.data.text import tokens
from evenhand.methods.base import Problem
from evenhand.models.linear import LinearTrainer
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits

BINARY = LabelScheme((0, 1), (1,))
THREE_CLASSES = LabelScheme((0, 1, 2))


def membership(values):
    """A group for each distinct value. None is a row of unknown group."""
    names = sorted({value for value in values if value is not None})
    codes = [UNKNOWN if value is None else names.index(value) for value in values]
    return Membership.exclusive(names, np.array(codes))


def dataset(texts, labels, groups=None, scheme=BINARY):
    return Dataset.of(texts, labels, scheme, None if groups is None else membership(groups))


@cache
def forum(rows=1500):
    """Training, validation and test rows in which the skaters' jargon goes with rudeness."""
    frame = synthetic_forum(rows)
    data = dataset(*(column.to_list() for column in frame))
    return splits_of(data, assign_splits(data, SHARES, seed=0), 3)


def pose(train, validation, trainer, baseline=None, minority=(), limits=None, seed=0):
    baseline = baseline or trainer.fit(train, validation, seed)
    gap = Gap("fpr" if train.scheme.positive else "tpr", tuple(minority))
    probabilities = baseline.predict_proba(validation.texts)
    return Problem(
        trainer, train, validation, baseline, probabilities, gap, limits or Limits(), seed
    )


@cache
def forum_problem():
    train, validation, _ = forum()
    return pose(train, validation, LinearTrainer(), minority=["skaters"])


def rows_added(result, problem):
    """The rows that a method appended, having checked that it left the others alone."""
    size, training = len(problem.train), result.training
    assert training.texts[:size] == problem.train.texts
    assert training.labels[:size].tolist() == problem.train.labels.tolist()
    return training.take(np.arange(size, len(training)))


@dataclass(eq=False)
class WordModel(Model):
    """Its log-odds of flagging are the sum of its words' weights. It keeps what it was asked."""

    weights: dict
    intercept: float = -1.0
    scheme: LabelScheme = BINARY
    calls: list = field(default_factory=list)

    def score(self, text):
        log_odds = self.intercept + sum(self.weights.get(token, 0) for token in tokens(text))
        return 1 / (1 + np.exp(-log_odds))

    def _probabilities(self, texts):
        self.calls.append(texts)
        scores = np.array([self.score(text) for text in texts])
        return np.column_stack([1 - scores, scores])


@dataclass
class RecordingTrainer:
    """Keeps the rows of each fit, and hands out the given models in turn, repeating the last."""

    models: list
    fits: list = field(default_factory=list)

    def describe(self):
        return {"name": "recording"}

    def fit(self, train, validation, seed):
        self.fits.append(train)
        return self.models[min(len(self.fits), len(self.models)) - 1]


def without_refitting(problem):
    return replace(problem, trainer=RecordingTrainer([problem.baseline]))


def confusion_rows(**groups):
    """Groups, labels and predictions from each group's (tn, fp, fn, tp)."""
    rows = [
        (name, *divmod(kind, 2))
        for name, counts in groups.items()
        for kind, count in enumerate(counts)
        for _ in range(count)
    ]
    names, labels, predictions = zip(*rows, strict=True)
    return membership(names), np.array(labels), np.array(predictions)


def predicted(groups, scheme, labels, *decisions):
    """Predictions of each model on the same rows."""
    return [Predictions(scheme, np.asarray(labels), np.asarray(each), groups) for each in decisions]
