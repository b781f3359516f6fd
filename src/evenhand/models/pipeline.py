"""The user's own scikit-learn text pipeline."""

import hashlib
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self
from zipfile import ZIP_DEFLATED

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from evenhand.arrays import Floats, Ints
from evenhand.classifiers.estimators import class_probabilities, predicted_classes
from evenhand.classifiers.external import batches, read_skops
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.errors import InputError, first_line
from evenhand.models.base import TrainedModel
from evenhand.models.weights import prepare_for_weights, without_requests
from evenhand.spelling import option

_FILE = "pipeline.skops"
_NUDGE = 1e-4
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


@dataclass(frozen=True, eq=False, repr=False)
class PipelineModel(TrainedModel):
    kind = "pipeline"

    scheme: LabelScheme
    estimator: Any
    log_odds: float = 0.0
    """Added to the flagged classes' log-odds, to move the threshold. The estimator is untouched."""
    follows_predict: bool = False
    """Whether scores are nudged to agree with the estimator's `predict`. Early folders were not."""

    def _probabilities(self, texts: list[str]) -> Floats:
        probabilities = np.vstack([self._unshifted(texts[rows]) for rows in batches(len(texts))])
        if not self.log_odds:
            return probabilities
        odds = probabilities * np.exp(self.log_odds * self.scheme.flagged)
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def _unshifted(self, texts: list[str]) -> Floats:
        probabilities = class_probabilities(self.estimator, texts).copy()
        if self.follows_predict:
            own = predicted_classes(self.estimator, texts, probabilities)
            rows = np.flatnonzero(self.decide(probabilities) != own)
            probabilities[rows] = self._tipped(probabilities[rows], own[rows])
        return probabilities

    def _tipped(self, probabilities: Floats, chosen: Ints) -> Floats:
        """Move rows just far enough for `decide` to give `chosen`, and keep them in order.

        Every method flags scores above 0.5, so an estimator with another rule needs them moved.
        """
        side = self.scheme.flagged == self.scheme.flagged[chosen, None]
        near, far = probabilities * side, probabilities * ~side
        mass = near.sum(axis=1, keepdims=True)
        mass = np.where(mass > 0.5, mass, 0.5 + _NUDGE * (mass + _NUDGE))
        near[np.arange(len(near)), chosen] = near.max(axis=1) + _NUDGE
        near, far = (x / x.sum(axis=1, keepdims=True).clip(1e-300) for x in (near, far))
        return np.asarray(near * mass + far * (1 - mass))

    def shifted(self, log_odds: float) -> Self:
        return replace(self, log_odds=self.log_odds + log_odds)

    def write(self, folder: Path) -> dict[str, Any]:
        (folder / _FILE).write_bytes(serialised(self.estimator))
        return {"log_odds": self.log_odds, "follows_predict": self.follows_predict}

    @classmethod
    def read(cls, folder: Path, scheme: LabelScheme, settings: dict[str, Any], trust: bool) -> Self:
        estimator = read_skops(folder / _FILE, trust)
        if tuple(np.asarray(estimator.classes_).tolist()) != scheme.classes:
            raise ValueError("its classes are not the pipeline's")
        return cls(
            scheme, estimator, float(settings["log_odds"]), bool(settings.get("follows_predict"))
        )


@dataclass(frozen=True)
class PipelineTrainer:
    refits_quickly: ClassVar[bool] = True

    estimator: Any
    name: str

    def __post_init__(self) -> None:
        # An unfitted wrapper can hide its `predict`, which its class still has.
        if isinstance(self.estimator, type) or not all(
            hasattr(self.estimator, method) or hasattr(type(self.estimator), method)
            for method in ("fit", "predict", "get_params")
        ):
            raise InputError(
                f"{self.name} cannot be refitted: it is not a scikit-learn estimator. Pass a "
                f"pipeline that takes raw texts, or measure it with audit's {option('--model')}."
            )

    @property
    def notice(self) -> str | None:
        # A frozen estimator is its own clone, and fitting leaves it as it is.
        if isinstance(self.estimator, FrozenEstimator) or not hasattr(self.estimator, "classes_"):
            return None
        return (
            f'"Before" is not your fitted {self.name}, but a fresh copy of it, retrained on the '
            "training split. To measure the fitted one, run `evenhand audit --model`."
        )

    def describe(self) -> dict[str, Any]:
        # A repr is cut short, and holds addresses that differ from one process to the next.
        shown = _ADDRESS.sub("", " ".join(repr(self.estimator).split()))
        digest = hashlib.sha256(_spelled_out(self.estimator).encode(errors="replace")).hexdigest()
        return {"name": self.name, "estimator": shown, "parameters_sha256": digest}

    def require_savable(self) -> None:
        serialised(without_requests(clone(self.estimator)), read_back=True)

    def require_weights(self) -> None:
        prepare_for_weights(clone(self.estimator), self.name)

    def fit(self, train: Dataset, validation: Dataset, seed: int) -> PipelineModel:
        estimator = without_requests(clone(self.estimator))
        unseeded = [
            name
            for name, value in estimator.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        estimator.set_params(**dict.fromkeys(unseeded, seed))
        weights, is_routed = {}, False
        if (train.weights != 1).any():
            keyword, is_routed = prepare_for_weights(estimator, self.name)
            weights[keyword] = train.weights
        try:
            with config_context(enable_metadata_routing=is_routed):
                estimator.fit(train.texts, train.scheme.decode(train.labels), **weights)
        except Exception as error:
            raise InputError(
                f"{self.name} failed to fit ({first_line(error)}). It must take a list of raw "
                "texts, so begin the pipeline with a vectoriser such as TfidfVectorizer. Labels "
                "must be names or whole numbers."
            ) from error
        if is_routed:
            without_requests(estimator)
        classes = tuple(np.asarray(estimator.classes_).tolist())
        if classes != train.scheme.classes:
            raise InputError(
                f"{self.name} learned the classes {classes}, not {train.scheme.classes}. "
                "Pass a classifier that keeps its labels in sorted order."
            )
        return PipelineModel(train.scheme, estimator, follows_predict=True)


def _spelled_out(value: Any) -> str:
    """Return a full repr that is the same in every process."""
    if hasattr(value, "get_params") and not isinstance(value, type):
        return type(value).__qualname__ + _spelled_out(value.get_params(deep=False))
    if isinstance(value, dict | set | frozenset):
        items = value.items() if isinstance(value, dict) else value
        return str(sorted(map(_spelled_out, items)))
    if isinstance(value, list | tuple | np.ndarray):
        return f"[{', '.join(map(_spelled_out, value))}]"
    return _ADDRESS.sub("", repr(value))


def serialised(estimator: Any, read_back: bool = False) -> bytes:
    # skops imports every scikit-learn estimator, which takes seconds.
    import skops.io

    try:
        content: bytes = skops.io.dumps(estimator, compression=ZIP_DEFLATED)
        if read_back:
            skops.io.loads(content, trusted=skops.io.get_untrusted_types(data=content))
    except Exception as error:
        raise InputError(
            f"The pipeline cannot be saved ({first_line(error)}). Replace lambdas and nested "
            "functions with functions defined at the top of a module."
        ) from error
    return content
