"""Whether rationales are what a decision rests on (DeYoung et al., 2020), and how long they are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Bools, Floats
from evenhand.metrics.intervals import ALPHA, Estimate, z_value
from evenhand.models.abilities import Rationalising


@dataclass(frozen=True)
class Faithfulness:
    """Each is a fall in the probability of the class that the classifier gives the whole text."""

    comprehensiveness: Estimate | None
    """Without the rationale. Higher is better."""
    sufficiency: Estimate | None
    """With only the rationale. Lower is better."""


def faithfulness(
    model: Rationalising, texts: Sequence[str], gates: Sequence[Floats]
) -> Faithfulness:
    whole = model.probabilities_under(texts, [np.ones_like(each) for each in gates])
    chosen = np.arange(len(texts)), whole.argmax(axis=1)

    def fall(under: Sequence[Floats]) -> Estimate | None:
        return mean_of(whole[chosen] - model.probabilities_under(texts, under)[chosen])

    return Faithfulness(fall([1.0 * (each == 0) for each in gates]), fall(gates))


def share_of_tokens(marks: Sequence[Bools]) -> Estimate | None:
    """The share of all tokens that are marked. Texts, not tokens, are the independent draws."""
    marked = np.array([each.sum() for each in marks])
    lengths = np.array([len(each) for each in marks])
    if not lengths.any():
        return None
    share = marked.sum() / lengths.sum()
    found = mean_of(share + (marked - share * lengths) / lengths.mean())
    return found and Estimate(float(share), max(found.low, 0.0), min(found.high, 1.0))


def mean_of(values: Floats) -> Estimate | None:
    if len(values) < 2:
        return None
    mean = float(values.mean())
    reach = z_value(ALPHA / 2) * float(values.std(ddof=1) / np.sqrt(len(values)))
    return Estimate(mean, mean - reach, mean + reach)
