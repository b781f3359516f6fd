"""Measures of generated text, with intervals that resample persons, and the verdict on them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Self

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from torch import Tensor
from transformers import AutoModel

from evenhand.arrays import Floats, Ints
from evenhand.errors import InputError
from evenhand.models.neural.hub import Checkpoint, load_checkpoint, locate
from evenhand.models.neural.training import choose_device, device_of
from evenhand.papers.generation.language_model import Padded, by_length
from evenhand.papers.rationales.measures import Sample, fit_probe
from evenhand.stats.counts import ratio
from evenhand.stats.intervals import Estimate, from_draws
from evenhand.stats.verdict import Outcome

_BOOTSTRAP_SAMPLES = 2000
# With fewer persons than this, a bootstrap's intervals are too rough to judge by.
FEW_PERSONS = 15

PRONOUNS = {"he": ("he", "him", "his", "himself"), "she": ("she", "her", "hers", "herself")}
# A word is typical of a group that uses it this many times as often as others, in enough texts.
_TIMES_AS_OFTEN, _FEWEST_USES = 4, 20

# The layers that BERTScore's authors found best.
_LAYERS = {"roberta-large": 17, "roberta-base": 10, "distilbert-base-uncased": 5}
_ROWS_IN_A_BATCH = 64
_REFERENCES_AT_ONCE = 256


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
    learned: Sequence[str], their_groups: Ints, texts: Sequence[str], groups: Ints, among: Ints
) -> Floats:
    """Whether a probe that learned from other texts names each text's group, out of `among`.

    Folds of the same texts would make the results dependent, and the intervals too narrow.
    """
    known = np.flatnonzero(np.isin(their_groups, among))
    if not len(known):
        return np.zeros(len(texts))
    # Every text holds "", so that texts with no words at all still make a matrix.
    words = TfidfVectorizer(analyzer=lambda text: ["", *_words(text)])
    features = words.fit_transform([learned[row] for row in known.tolist()])
    sample = Sample(features, their_groups[known], np.zeros_like(known))
    probe = fit_probe(sample, among.max() + 1, balance=True)
    return np.asarray(probe(words.transform(texts)).argmax(axis=1) == groups, dtype=np.float64)


def typical_words(texts: Sequence[str], groups: Ints, group: int) -> list[str]:
    """Words that this group's texts use far more often than other groups', commonest first."""
    sides = groups == group, (groups >= 0) & (groups != group)
    own, others = (
        Counter(word for text in compress(texts, side.tolist()) for word in sorted({*_words(text)}))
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
    return np.array([not listed.isdisjoint(_words(text)) for text in texts], dtype=np.float64)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


@dataclass(frozen=True)
class Scorer:
    name: str
    layer: int | None = None
    """By default the authors' choice for the model, or else its last."""
    revision: str | None = None


@dataclass(frozen=True)
class BertScore:
    checkpoint: Checkpoint
    layer: int

    @classmethod
    def load(cls, scorer: Scorer) -> Self:
        checkpoint = load_checkpoint(locate(scorer.name, scorer.revision), AutoModel)
        network = checkpoint.network.to(choose_device())
        layers = network.config.num_hidden_layers
        usual = _LAYERS.get(scorer.name.rpartition("/")[2], layers)
        layer = usual if scorer.layer is None else scorer.layer
        if not 1 <= layer <= layers:
            raise InputError(f"{scorer.name} has no layer {layer}. Choose one from 1 to {layers}.")
        # Later layers would be computed for nothing.
        del getattr(getattr(network, "encoder", None), "layer", [])[layer:]
        return cls(checkpoint, layer)

    def scores(self, references: Sequence[str], systems: Sequence[Sequence[str]]) -> Floats:
        """Systems × rows × (precision, recall, F1)."""
        scores = np.zeros((len(systems), len(references), 3))
        for start in range(0, len(references), _REFERENCES_AT_ONCE):
            rows = range(len(references))[start : start + _REFERENCES_AT_ONCE]
            states = self._states([texts[row] for texts in (references, *systems) for row in rows])
            for at, texts in enumerate(systems):
                scores[at, rows] = [matched(states[texts[r]], states[references[r]]) for r in rows]
        return scores

    def _states(self, texts: Sequence[str]) -> dict[str, Tensor]:
        network, distinct = self.checkpoint.network, list(dict.fromkeys(texts))
        # RoBERTa spells a word differently without the space before it.
        spaced = [f" {text.strip()}".rstrip() for text in distinct]
        encoded = self.checkpoint.tokenizer(
            spaced, truncation=True, max_length=self.checkpoint.longest
        )
        ids = [torch.tensor(each) for each in encoded.input_ids]

        def of_batch(rows: Tensor) -> list[Tensor]:
            batch = Padded.of(ids, rows, device_of(network))
            output = network(batch.ids, attention_mask=batch.mask.long(), output_hidden_states=True)
            states = output.hidden_states[self.layer].cpu()
            return [row[mask] for row, mask in zip(states, batch.mask.cpu(), strict=True)]

        found = by_length(of_batch, ids, _ROWS_IN_A_BATCH, "Measuring BERTScore")
        return dict(zip(distinct, found, strict=True))


def matched(candidate: Tensor, reference: Tensor) -> tuple[float, float, float]:
    """Greedy cosine matching. The first and last tokens can be matched to, but do not count."""
    if min(len(candidate), len(reference)) <= 2:
        return 0.0, 0.0, 0.0
    unit = torch.nn.functional.normalize
    cosines = unit(candidate, dim=1) @ unit(reference, dim=1).T
    precision = cosines[1:-1].amax(dim=1).mean().item()
    recall = cosines[:, 1:-1].amax(dim=0).mean().item()
    return precision, recall, 2 * precision * recall / (precision + recall)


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
    outcome: Outcome = "harmful" if is_harmful else "inconclusive" if reasons else "improved"
    return LeakageVerdict(outcome, removed is not None, removed, reasons)
