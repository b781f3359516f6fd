"""Measures of generated text, with intervals that resample persons rather than rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.metrics.intervals import Estimate, from_draws
from evenhand.metrics.leakage.probes import Sample, fit_probe
from evenhand.metrics.tallies import defined_mean, ratio

_DRAWS = 2000
_FOLDS, _REPEATS = 5, 3


@dataclass(frozen=True)
class Resampling:
    """A Bayesian bootstrap. A statistic is an array: the value, and then each draw's.

    Statistics of one Resampling are paired, so they can be subtracted or divided.
    """

    weights: Floats
    """(1 + draws) × units."""
    units: Ints

    @classmethod
    def of(cls, units: Ints, seed: int = 0) -> Self:
        distinct, codes = np.unique(units, return_inverse=True)
        weights = np.random.default_rng(seed).exponential(size=(1 + _DRAWS, len(distinct)))
        weights[0] = 1
        return cls(weights, codes)

    def ratio(self, amounts: Floats, counts: Floats) -> Floats:
        totals = (self.weights @ np.bincount(self.units, each) for each in (amounts, counts))
        return ratio(*totals)

    def mean(self, values: Floats) -> Floats:
        return self.ratio(values, np.ones(len(values)))

    def perplexity(self, losses: Floats, tokens: Floats) -> Floats:
        return np.exp(self.ratio(losses, tokens))

    def balanced_accuracy(self, hits: Floats, groups: Ints) -> Floats:
        """The mean of the groups' recalls. Rows of unknown group are passed over."""
        members = [(groups == group) * 1.0 for group in np.unique(groups[groups >= 0])]
        if len(members) < 2:
            return np.full(len(self.weights), np.nan)
        return defined_mean(np.column_stack([self.ratio(hits * each, each) for each in members]))


def estimate_of(statistic: Floats) -> Estimate | None:
    return from_draws(float(statistic[0]), statistic[1:])


def repetition(text: str) -> float:
    """The share of a text's word pairs that have occurred in it before (seq-rep-2)."""
    pairs = list(pairwise(_words(text)))
    return 1 - len(set(pairs)) / len(pairs) if pairs else 0.0


def probe_hits(texts: Sequence[str], groups: Ints, units: Ints, seed: int = 0) -> Floats:
    """How often a probe that learned from other persons' texts names each text's group."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    # Every text holds "", so that texts with no words at all still make a matrix.
    view = TfidfVectorizer(analyzer=lambda text: ["", *_words(text)]).fit_transform(texts)
    random, hits = np.random.default_rng(seed), np.zeros(len(texts))
    for _ in range(_REPEATS):
        folds = _folds(groups, units, random)
        for fold in np.unique(folds):
            learned, scored = np.flatnonzero((folds != fold) & (groups >= 0)), folds == fold
            sample = Sample(view[learned], groups[learned], np.zeros_like(learned))
            probe = fit_probe(sample, max(1, groups.max() + 1), balance=True)
            hits[scored] += probe(view[scored]).argmax(axis=1) == groups[scored]
    return hits / _REPEATS


def _folds(groups: Ints, units: Ints, random: np.random.Generator) -> Ints:
    """Units are dealt out group by group, so that each fold has its share of a rare one."""
    _, first_rows, codes = np.unique(units, return_index=True, return_inverse=True)
    order = np.lexsort((random.random(len(first_rows)), groups[first_rows]))
    return np.asarray(order.argsort() % _FOLDS)[codes]


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
