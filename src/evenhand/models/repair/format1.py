"""Repaired models in format 1. They open and score as they did, and none is made any more."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save
from scipy import sparse
from scipy.special import expit

from evenhand._released import warn_of_old_repair
from evenhand.arrays import Floats
from evenhand.classifiers.external import batches
from evenhand.classifiers.model import softmax
from evenhand.data.labels import LabelScheme
from evenhand.models.features import Featuriser
from evenhand.models.frozen import FrozenModel
from evenhand.models.repair.model import Repaired, RepairedModel, base_log_odds, upper_class
from evenhand.models.repair.score_scale import ScoreScale, softened

_FILE = "correction.safetensors"


@dataclass(frozen=True)
class Linear:
    weights: NDArray[np.float32]
    """Features × outputs."""
    intercepts: Floats

    def __call__(self, inputs: sparse.csr_array) -> Floats:
        return np.asarray(inputs @ self.weights + self.intercepts)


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
        return np.vstack([self._corrected(base[rows], texts[rows]) for rows in batches(len(texts))])

    def _corrected(self, base: Floats, texts: Sequence[str]) -> Floats:
        features = self.featuriser.matrix(texts)
        # The matrix's own `astype` would also sort each row, and so change how its sum rounds.
        features.data = features.data.astype(np.float32)
        # A mention of a group counts however long the text is.
        words_present = features[:, : len(self.featuriser.ngrams.words.idf)]
        words_present.data[:] = 1
        groups = expit(self.groups(words_present) / 2)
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


@dataclass(frozen=True, eq=False, repr=False)
class FirstRepairedModel(RepairedModel):
    """Its score is on a scale of its own, and is cut at 0.5."""

    kind = "repaired"
    hashes_outlines = False

    correction: Correction | None = None  # type: ignore[assignment]
    shift: float = 0.0

    def corrected(self, scores: Floats, texts: list[str]) -> Repaired:
        base = base_log_odds(scores, self.scale)
        log_odds = (self.correction.log_odds(base, texts) if self.correction else base) + self.shift
        if self.scale is None:
            return Repaired(softmax(log_odds), log_odds, log_odds.argmax(axis=1))
        signed = np.where(upper_class(self.scheme), log_odds, -log_odds)
        return Repaired(expit(signed), log_odds, (log_odds[:, 0] > 0) * 1)

    def caveats(self, texts: Sequence[str]) -> list[str]:
        own = self.correction and self.correction.featuriser.caveats(
            texts, "it has little to go by"
        )
        return [*super().caveats(texts), *(own or [])]

    def write(self, folder: Path) -> dict[str, Any]:
        return {
            "scale": self.scale and asdict(self.scale),
            "base": self.base and self.base.write(folder),
            "correction": self.correction and self.correction.write(folder),
            "shift": self.shift,
        }

    @classmethod
    def read(cls, folder: Path, scheme: LabelScheme, settings: dict[str, Any], trust: bool) -> Self:
        scale, base, correction = (settings[name] for name in ("scale", "base", "correction"))
        model = cls(
            scheme,
            scale and ScoreScale(**scale),
            base and FrozenModel.read(folder, base, trust),
            correction and Correction.read(folder, correction),
            shift=float(settings["shift"]),
        )
        model._warn()
        return model

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._warn()

    def _warn(self) -> None:
        # Without either, it is the user's own model: a pickled Repairer holds that one too.
        if self.correction or self.shift:
            warn_of_old_repair()
