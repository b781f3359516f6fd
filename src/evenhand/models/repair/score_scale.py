"""The scale of a frozen model's scores, and the tiers at which its user acts on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from scipy.special import logit

from evenhand.arrays import Floats, Ints
from evenhand.data.predictions import is_flagged
from evenhand.data.thresholds import show_threshold
from evenhand.errors import InputError
from evenhand.io.table import Column

_EDGE = 1e-12
# A flagged row stays at least this far above zero, so that rounding cannot unflag it.
_ABOVE = 1e-9
# With fewer scores, their range says little about their scale.
_FEWEST_TO_TELL = 20
# How far from a threshold a changed score lies, as a share of the scale: far enough to survive
# being stored in single precision, or with four decimals.
_STEP = 1e-4


@dataclass(frozen=True)
class ScoreScale:
    """Turns a frozen model's scores into log-odds that are above zero where it flags a row."""

    threshold: float
    kind: Literal["decisions", "shares", "margins"]
    unit: float
    """The highest possible score or, for margins, how far apart scores usually are."""

    @classmethod
    def of(cls, scores: Floats, threshold: float) -> Self:
        if scores.min() < 0 or threshold < 0:
            return cls(threshold, "margins", float(scores.std()) or 1.0)
        if threshold <= 1 and np.isin(scores, (0, 1)).all():
            return cls(threshold, "decisions", 1.0)
        # A probability in single precision can be a hair above 1.
        highest = max(float(scores.max()) - 1e-6, threshold, 1)
        return cls(threshold, "shares", 10.0 ** math.ceil(math.log10(highest)))

    def __str__(self) -> str:
        words = {"decisions": "that are 0 or 1", "margins": "that can be negative"}
        return f"scores {words.get(self.kind, f'from 0 to {self.unit:g}')}"

    def log_odds(self, scores: Floats) -> Floats:
        if self.kind == "margins":
            raw = 2 * (scores - self.threshold) / self.unit
        else:
            ends = _EDGE, 1 - _EDGE
            raw = logit(np.clip(scores / self.unit, *ends))
            raw -= logit(np.clip(self.threshold / self.unit, *ends))
        flags = is_flagged(scores, self.threshold)
        return np.where(flags, np.maximum(raw, _ABOVE), np.minimum(raw, 0))

    def check(self, scores: Floats, column: Column) -> list[str]:
        """Refuse scores that cannot be on this scale, and warn of those that seem not to be."""
        if not len(scores):
            return []
        fitted = f"This model was repaired on {self}, cut at {show_threshold(self.threshold)}"
        advice = "Pass the scores of the same model on the same scale, or repair it again."
        is_outside = (scores < 0) | (scores > self.unit + 1e-6)
        if self.kind != "margins" and is_outside.any():
            at = int(is_outside.argmax())
            raise InputError(f"{column.place(at)}: the score is {scores[at]:g}. {fitted}. {advice}")
        given = ScoreScale.of(scores, 0)
        if self.kind == "margins":
            is_other = given.kind != "margins" or not 0.2 < given.unit / self.unit < 5
        else:
            is_other = given.unit == 1 and (given.kind, given.unit) != (self.kind, self.unit)
        is_plain = self.kind == "decisions" or (len(scores) >= _FEWEST_TO_TELL and scores.std() > 0)
        if not (is_other and is_plain):
            return []
        return [f"{fitted}, and these look like {given} on another scale. {advice}"]


def softened(log_odds: Floats) -> Floats:
    """Nearly the same up to 2, and logarithmic beyond, so that a score of 0 or 1 can be undone."""
    return np.asarray(2 * np.arcsinh(log_odds / 2))


def tiers_reached(scores: Floats, thresholds: Sequence[float]) -> Ints:
    """How many of the thresholds each score is flagged at."""
    return np.asarray(np.sum([is_flagged(scores, each) for each in thresholds], axis=0))


def moved_to(scores: Floats, reached: Ints, thresholds: Sequence[float], unit: float) -> Floats:
    """The nearest scores that reach just so many of the ascending `thresholds`.

    A score whose tier is unchanged stays as it is. One that rises lies just above its new tier, and
    one that falls lies just below the lowest tier that it lost.
    """
    edges, before = np.array(thresholds), tiers_reached(scores, thresholds)
    step = min(_STEP * unit, np.diff(edges).min(initial=np.inf) / 4)
    # A score on a scale from 0 to `unit` stays inside it.
    below = np.where(edges >= 0, np.maximum(edges - step, 0), edges - step)
    above = np.where(edges < unit, np.minimum(edges + step, unit), edges + step)
    above = np.maximum(above, np.nextafter(edges, np.inf))
    moved = np.where(reached > before, above[reached - 1], scores)
    return np.where(reached < before, below.take(reached, mode="clip"), moved)
