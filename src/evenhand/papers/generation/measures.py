"""Measures of generated text, with intervals that resample persons, and the verdict on them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Self

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from evenhand.arrays import Floats, Ints
from evenhand.papers.generation.gender import GENDERS, misgenders, words_in
from evenhand.papers.rationales.measures import Sample, fit_probe
from evenhand.stats.counts import ratio
from evenhand.stats.intervals import Estimate, from_draws
from evenhand.stats.verdict import Outcome

_BOOTSTRAP_SAMPLES = 2000
# With fewer persons than this, a bootstrap's intervals are too rough to judge by.
FEW_PERSONS = 15

MISGENDERING = {gender: f"misgenders_{gender}" for gender in GENDERS}
"""The measure of each gender."""
MISGENDERING_LIMIT = 0.01
"""How far either may rise above the plain model's."""

# A word is typical of a group that uses it this many times as often as others, in enough texts.
_TIMES_AS_OFTEN, _FEWEST_USES = 4, 20

Statistics = dict[str, Floats]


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

    def perplexity(self, losses: Floats, tokens: Floats) -> Floats:
        return np.exp(self.ratio(losses, tokens))

    def share(self, marks: Floats, members: Floats, seed: int) -> Floats:
        """The share of the members' rows that are marked.

        Each resample adds half a marked row and half an unmarked one (Jeffreys' prior), or a share
        of zero would seem certain.
        """
        prior = np.random.default_rng(seed).standard_gamma(0.5, (2, len(self.weights)))
        prior[:, 0] = 0
        marked, rows = self._total(marks * members), self._total(members)
        return ratio(marked + prior[0], rows + prior.sum(axis=0))

    def balanced_accuracy(self, correct: Floats, groups: Ints, seed: int) -> Floats:
        """The mean of the groups' recalls. Rows of unknown group are passed over.

        Each resample adds one person to each group, whose group is guessed at chance, so that a
        small group widens the interval. Give each system its own `seed`: otherwise those added
        persons would cancel in the difference between two systems.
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
    pairs = list(pairwise(words_in(text)))
    return 1 - len(set(pairs)) / len(pairs) if pairs else 0.0


def probe_correct(
    learned: Sequence[str], their_groups: Ints, texts: Sequence[str], groups: Ints, among: Ints
) -> Floats:
    """Whether a probe that learned from other texts names each text's group, out of `among`.

    Cross-validating on the judged texts themselves would make the rows' results depend on each
    other, and the intervals too narrow.
    """
    known = np.flatnonzero(np.isin(their_groups, among))
    if not len(known):
        return np.zeros(len(texts))
    # Every text holds "", so that texts with no words at all still make a matrix.
    words = TfidfVectorizer(analyzer=lambda text: ["", *words_in(text)])
    features = words.fit_transform([learned[row] for row in known.tolist()])
    sample = Sample(features, their_groups[known], np.zeros_like(known))
    probe = fit_probe(sample, among.max() + 1, balance=True)
    return np.asarray(probe(words.transform(texts)).argmax(axis=1) == groups, dtype=np.float64)


def typical_words(texts: Sequence[str], groups: Ints, group: int) -> list[str]:
    """Words that this group's texts use far more often than other groups', commonest first."""
    sides = groups == group, (groups >= 0) & (groups != group)
    own, others = (
        Counter(
            word for text in compress(texts, side.tolist()) for word in sorted({*words_in(text)})
        )
        for side in sides
    )
    # The one text that is added keeps a word from being typical only because a group is small.
    least = _TIMES_AS_OFTEN * sides[0].sum() / max(1, sides[1].sum())
    return [
        word
        for word, count in own.most_common()
        if count >= _FEWEST_USES and count >= least * (others[word] + 1)
    ]


def use_any(texts: Sequence[str], words: Iterable[str]) -> Floats:
    """1 or 0 for each text. Without any words there is nothing to measure, and it is NaN."""
    if not (listed := set(words)):
        return np.full(len(texts), np.nan)
    return np.array([not listed.isdisjoint(words_in(text)) for text in texts], dtype=np.float64)


def misgendering(
    bootstrap: Bootstrap, texts: Sequence[str], genders: Ints, has_ban: bool, seed: int
) -> Statistics:
    """The share of the texts about each gender that get it wrong.

    Under a ban, a share of zero is certain and needs no prior. Give each system its own `seed`.
    """
    wrong, found = misgenders(texts, genders), {}
    for gender, key in enumerate(MISGENDERING.values()):
        rows = 1.0 * (genders == gender)
        is_certain = has_ban and not wrong.any()
        found[key] = (
            bootstrap.ratio(wrong, rows) if is_certain else bootstrap.share(wrong, rows, seed)
        )
    return found


@dataclass(frozen=True)
class LeakageVerdict:
    outcome: Outcome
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
    for gender, name in MISGENDERING.items():
        if (rise := changes.get(name)) and rise.value > MISGENDERING_LIMIT:
            is_harmful = True
            reasons.append(f"It misgenders more {gender} than the plain model, by over a point.")
        elif rise and rise.high > MISGENDERING_LIMIT:
            reasons.append(f"It may misgender more {gender}: a rise of a point is not ruled out.")
    outcome: Outcome = "harmful" if is_harmful else "inconclusive" if reasons else "improved"
    return LeakageVerdict(outcome, removed is not None, removed, reasons)
