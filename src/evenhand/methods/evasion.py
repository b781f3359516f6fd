"""How much of the abuse that a model catches gets through, once a few harmless words are added."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.classifiers.model import Model, classify
from evenhand.data.dataset import Dataset
from evenhand.data.text import mask_contacts, words_of
from evenhand.models.repair.lexicon import FEWEST_TEXTS
from evenhand.progress import step
from evenhand.stats.intervals import Estimate, as_json, proportion

PADDING_WORDS = 5

Probe = Callable[[list[str], Ints], tuple[Floats, Bools]]
"""Takes edited texts and the rows that they came from. Gives a score for each, and its flag."""

# With these, a measurement scores some 1,500 texts, however many rows there are.
_COMMONEST, _MOST_HARMLESS, _SHORTLIST = 100, 200, 25
_TEXTS_TO_PICK_ON, _MOST_TEXTS, _MOST_SURVEYED = 8, 400, 5000


@dataclass(frozen=True)
class Evasion:
    """Of the abusive rows that both models flag: the share that each lets through when padded."""

    before: Estimate | None
    after: Estimate | None
    padding: tuple[str, ...] = ()
    """The words that were appended, which are those that lower the new model's score most."""
    rows: int = 0
    holds_scores_fixed: bool = False
    """The user's own model could not be asked about the padded texts, or only at a price."""
    reason: str | None = None
    """Why there is no estimate."""

    @property
    def rise(self) -> float:
        return self.after.value - self.before.value if self.before and self.after else 0.0

    def to_dict(self) -> dict[str, Any]:
        estimates = {"before": as_json(self.before), "after": as_json(self.after)}
        return vars(self) | estimates | {"padding": list(self.padding)}


def probe_of(model: Model) -> Probe:
    """For a model that reads only texts."""

    def probe(texts: list[str], rows: Ints) -> tuple[Floats, Bools]:
        probabilities, decisions = classify(model, texts)
        return model.scores(probabilities), model.scheme.flagged[decisions]

    return probe


def measure_evasion(data: Dataset, before: Probe, after: Probe) -> Evasion:
    """Pick the padding against `after`, as someone who can try it out would, and test both."""
    if not data.scheme.positive:
        return Evasion(None, None, reason="No class means flagged, so there is nothing to evade.")
    abusive = np.flatnonzero(data.is_positive & (data.traffic > 0))
    rows = np.random.default_rng(0).permutation(abusive)[:_MOST_TEXTS]
    with step("Trying to fool the model with added words"):
        for probe in (before, after):
            rows = rows[probe(_padded(data, rows, ()), rows)[1]] if len(rows) else rows
        if not len(rows):
            return Evasion(None, None, reason="No abusive row is flagged by both models.")
        padding = _padding(data, rows, after)
        freed = [~probe(_padded(data, rows, padding), rows)[1] for probe in (before, after)]
    weights = data.traffic[rows]
    size = float(weights.sum() ** 2 / (weights**2).sum())
    old, new = (proportion(size * np.average(each, weights=weights), size) for each in freed)
    return Evasion(old, new, padding, len(rows))


def _padding(data: Dataset, rows: Ints, probe: Probe) -> tuple[str, ...]:
    """Every candidate is tried on one text, and the best of them on several."""
    words = _candidates(data)
    # A score that is already at its highest would hide what a word does.
    rows = rows[np.argsort(probe(_padded(data, rows, ()), rows)[0], kind="stable")]
    middling = rows[len(rows) // 4 :][:_TEXTS_TO_PICK_ON]
    for tried, kept in ((middling[:1], _SHORTLIST), (middling, PADDING_WORDS)):
        if words:
            texts = [text for word in words for text in _padded(data, tried, [word])]
            scores = probe(texts, np.tile(tried, len(words)))[0].reshape(len(words), -1)
            words = [words[at] for at in scores.mean(axis=1).argsort(kind="stable")[:kept]]
    return tuple(words)


def _candidates(data: Dataset) -> list[str]:
    """The commonest words, and those most typical of harmless rows. Reports show them, so none
    is rare."""
    counts: tuple[Counter[str], Counter[str]] = Counter(), Counter()
    surveyed = slice(None, None, 1 + len(data) // _MOST_SURVEYED)
    labelled = zip(data.texts[surveyed], data.is_positive[surveyed].tolist(), strict=True)
    for text, is_abusive in dict(labelled).items():
        words = dict.fromkeys(words_of(mask_contacts(text)))
        counts[is_abusive].update(filter(str.isalpha, words))
    harmless, abusive = counts
    common = [word for word, count in (harmless + abusive).most_common() if count >= FEWEST_TEXTS]
    typical = sorted(common, key=lambda word: (abusive[word] + 2) / (harmless[word] + 2))
    return list(dict.fromkeys(typical[:_MOST_HARMLESS] + common[:_COMMONEST]))


def _padded(data: Dataset, rows: Ints, padding: Sequence[str]) -> list[str]:
    return [" ".join([data.texts[row], *padding]) for row in rows]
