"""The correction that `repair` puts on top of a frozen model, and the features that it reads.

Log-odds have a column for each output: one for a task with two sides, and else one for each class.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save
from scipy import sparse
from scipy.special import expit, logit

from evenhand.arrays import Floats
from evenhand.data.predictions import is_flagged
from evenhand.errors import InputError
from evenhand.io.table import Column
from evenhand.models.features import Features, Featuriser

_FILE = "correction.safetensors"
_EDGE = 1e-12
# A flagged row stays at least this far above zero, so that rounding cannot unflag it.
_ABOVE = 1e-9
# With fewer scores, their range says little about their scale.
_FEWEST_TO_TELL = 20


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
        fitted = f"This model was repaired on {self}, flagged above {self.threshold:g}"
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


def group_scores(group_log_odds: Floats) -> Floats:
    """From 0 to 1: how much a text reads like each group's, against an average text."""
    return np.asarray(expit(group_log_odds / 2))


@dataclass(frozen=True)
class Linear:
    weights: NDArray[np.float32]
    """Features × outputs."""
    intercepts: Floats

    @classmethod
    def mean(cls, fits: Sequence[Self]) -> Self:
        weights = np.mean([each.weights for each in fits], axis=0)
        return cls(weights, np.mean([each.intercepts for each in fits], axis=0))

    def __call__(self, inputs: "Features | sparse.csr_array | NDArray[np.float32]") -> Floats:
        return np.asarray(inputs @ self.weights + self.intercepts)

    def times(self, amounts: Floats) -> Self:
        """Its outputs, mixed by a matrix."""
        return type(self)((self.weights @ amounts).astype(np.float32), self.intercepts @ amounts)

    def plus(self, other: Self) -> Self:
        return type(self)(self.weights + other.weights, self.intercepts + other.intercepts)

    def shifted(self, change: Floats | float) -> Self:
        return replace(self, intercepts=self.intercepts + change)


@dataclass(frozen=True, eq=False)
class Correction:
    """The frozen model's softened log-odds times a weight, plus a linear function of the text.

    How much a text reads like each group's moves both the sum and that weight.
    """

    featuriser: Featuriser
    base_weight: float
    text: Linear
    groups: Linear
    group_amounts: Floats
    """Groups × outputs."""
    group_trust: Floats
    """What each group adds to `base_weight`."""

    def log_odds(self, base: Floats, texts: Sequence[str]) -> Floats:
        return self.featuriser.apply(
            texts, lambda rows, features: self._corrected(base[rows], features)
        )

    def _corrected(self, base: Floats, features: Features) -> Floats:
        groups = group_scores(self.groups(features.words_present()))
        weights = self.base_weight + groups @ self.group_trust[:, None]
        return np.asarray(
            weights * softened(base) + self.text(features) + groups @ self.group_amounts
        )

    def write(self, folder: Path) -> dict[str, Any]:
        arrays = {"group_amounts": self.group_amounts, "group_trust": self.group_trust}
        for name, part in (("text", self.text), ("groups", self.groups)):
            arrays |= {f"{name}.{field}": array for field, array in vars(part).items()}
        arrays |= self.featuriser.arrays()
        whole = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        (folder / _FILE).write_bytes(save(whole))
        return {"base_weight": self.base_weight, **self.featuriser.write(folder)}

    @classmethod
    def read(cls, folder: Path, settings: dict[str, Any]) -> Self:
        arrays = load_file(folder / _FILE)
        text, groups = (
            Linear(arrays[f"{name}.weights"], arrays[f"{name}.intercepts"])
            for name in ("text", "groups")
        )
        featuriser = Featuriser.read(folder, settings, arrays)
        by_group = arrays["group_amounts"], arrays["group_trust"]
        return cls(featuriser, settings["base_weight"], text, groups, *by_group)
