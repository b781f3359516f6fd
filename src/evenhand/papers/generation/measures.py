"""Measures of generated text, with intervals that resample persons, and the verdict on them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, Self

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from evenhand.arrays import Floats, Ints
from evenhand.metrics.counts import ratio
from evenhand.metrics.intervals import Estimate, from_draws
from evenhand.papers.rationales.measures import Sample, fit_probe

_BOOTSTRAP_SAMPLES = 2000
# With fewer persons than this, a bootstrap's intervals are too rough to judge by.
FEW_PERSONS = 15


@dataclass(frozen=True)
class Bootstrap:
    """A Bayesian bootstrap. A statistic is an array: the value, and then each resample's.

    Statistics of one Bootstrap are paired, so they can be subtracted or divided.
    """

    weights: Floats
    """(1 + resamples) × units."""
    units: Ints

    @classmethod
    def of(cls, units: Ints, seed: int = 0) -> Self:
        distinct, codes = np.unique(units, return_inverse=True)
        weights = np.random.default_rng(seed).exponential(
            size=(1 + _BOOTSTRAP_SAMPLES, len(distinct))
        )
        weights[0] = 1
        return cls(weights, codes)

    def ratio(self, amounts: Floats, counts: Floats) -> Floats:
        return ratio(self._total(amounts), self._total(counts))

    def mean(self, values: Floats) -> Floats:
        return self.ratio(values, np.ones(len(values)))

    def perplexity(self, losses: Floats, tokens: Floats) -> Floats:
        return np.exp(self.ratio(losses, tokens))

    def balanced_accuracy(self, correct: Floats, groups: Ints, seed: int) -> Floats:
        """The mean of the groups' recalls. Rows of unknown group are passed over.

        Each resample gives a group one more person, guessed at chance, so that a small group
        widens the interval. Give each system its own `seed`, and they widen a difference too.
        """
        members = [(groups == group) * 1.0 for group in np.unique(groups[groups >= 0])]
        if len(members) < 2:
            return np.full(len(self.weights), np.nan)
        chance, shape = 1 / len(members), (2, len(members), len(self.weights))
        right_or_wrong = np.reshape([chance, 1 - chance], (2, 1, 1))
        rows_of_a_person = [[each.sum() / len(np.unique(self.units[each > 0]))] for each in members]
        prior = np.random.default_rng(seed).standard_gamma(right_or_wrong, shape) * rows_of_a_person
        prior[..., 0] = 0
        found = np.array([self._total(correct * each) for each in members]) + prior[0]
        rows = np.array([self._total(each) for each in members]) + prior.sum(axis=0)
        return np.asarray((found / rows).mean(axis=0))

    def _total(self, values: Floats) -> Floats:
        return self.weights @ np.bincount(self.units, values)


def estimate_of(statistic: Floats) -> Estimate | None:
    return from_draws(float(statistic[0]), statistic[1:])


def repetition(text: str) -> float:
    """The share of a text's word pairs that have occurred in it before (seq-rep-2)."""
    pairs = list(pairwise(_words(text)))
    return 1 - len(set(pairs)) / len(pairs) if pairs else 0.0


def probe_correct(
    learned: Sequence[str], their_groups: Ints, texts: Sequence[str], groups: Ints
) -> Floats:
    """Whether a probe that learned from other texts names each text's group, among those here.

    Folds of the same texts would make the results dependent, and the intervals too narrow.
    """
    known = np.flatnonzero(np.isin(their_groups, groups[groups >= 0]))
    if not len(known):
        return np.zeros(len(texts))
    # Every text holds "", so that texts with no words at all still make a matrix.
    words = TfidfVectorizer(analyzer=lambda text: ["", *_words(text)])
    features = words.fit_transform([learned[row] for row in known.tolist()])
    sample = Sample(features, their_groups[known], np.zeros_like(known))
    probe = fit_probe(sample, groups.max() + 1, balance=True)
    return np.asarray(probe(words.transform(texts)).argmax(axis=1) == groups, dtype=np.float64)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


@dataclass(frozen=True)
class LeakageVerdict:
    outcome: Literal["improved", "harmful", "inconclusive"]
    plain_leaks: bool
    """Whether the plain model's leakage is above chance beyond noise."""
    share_removed: float | None
    """Of the plain model's leakage above chance, if it has any."""
    reasons: list[str]


def judge_leakage(
    plain: Estimate | None,
    chance: float | None,
    changes: Mapping[str, Estimate | None],
    budget: float,
    persons: int,
) -> LeakageVerdict:
    """`changes` are paired, from the plain model. `budget` limits the rise in perplexity."""
    if persons < FEW_PERSONS:
        reason = f"The test rows are about fewer than {FEW_PERSONS} persons: too few to judge."
        return LeakageVerdict("inconclusive", False, None, [reason])
    reasons, removed, change = [], None, changes["leakage"]
    if not (plain and chance and change):
        reasons.append("The test rows hold fewer than two groups, so leakage cannot be measured.")
    elif plain.low <= chance:
        reasons.append("The plain model's continuations do not tell the group beyond chance.")
    else:
        removed = -change.value / (plain.value - chance)
        reasons += ["Leakage does not fall beyond noise."] if change.high >= 0 else []
    if is_harmful := bool(change and change.low > 0):
        reasons = ["Leakage rises beyond noise."]
    for name, limit, broken in (
        ("reference_perplexity", budget, f"Perplexity rises by more than {budget:.0%}"),
        ("repetition", 0, "Repetition rises"),
    ):
        if (price := changes[name]) and price.value > limit:
            is_sure = price.low > limit
            is_harmful |= is_sure
            reasons.append(f"{broken}, {'beyond' if is_sure else 'though not beyond'} noise.")
    if is_harmful:
        return LeakageVerdict("harmful", removed is not None, removed, reasons)
    if reasons:
        return LeakageVerdict("inconclusive", removed is not None, removed, reasons)
    return LeakageVerdict("improved", True, removed, reasons)
