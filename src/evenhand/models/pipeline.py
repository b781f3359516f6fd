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
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from evenhand.arrays import Floats
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.errors import InputError, first_line
from evenhand.models.base import TrainedModel
from evenhand.options import option
from evenhand.scoring.external import estimator_probabilities, read_skops

_FILE = "pipeline.skops"
_BATCH = 2_000
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


@dataclass(frozen=True, eq=False, repr=False)
class PipelineModel(TrainedModel):
    kind = "pipeline"

    scheme: LabelScheme
    estimator: Any
    log_odds: float = 0.0
    """A chosen threshold. It is kept beside the estimator, whose weights are not ours to edit."""

    def _probabilities(self, texts: list[str]) -> Floats:
        batches = (texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH))
        probabilities = np.vstack([estimator_probabilities(self.estimator, b) for b in batches])
        if not self.log_odds:
            return probabilities
        odds = probabilities * np.exp(self.log_odds * self.scheme.flagged)
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def shifted(self, log_odds: float) -> Self:
        return replace(self, log_odds=self.log_odds + log_odds)

    def write(self, folder: Path) -> dict[str, Any]:
        (folder / _FILE).write_bytes(_serialised(self.estimator))
        return {"log_odds": self.log_odds}

    @classmethod
    def read(cls, folder: Path, scheme: LabelScheme, settings: dict[str, Any], trust: bool) -> Self:
        estimator = read_skops(folder / _FILE, trust)
        if tuple(np.asarray(estimator.classes_).tolist()) != scheme.classes:
            raise ValueError("its classes are not the pipeline's")
        return cls(scheme, estimator, float(settings["log_odds"]))


@dataclass(frozen=True)
class PipelineTrainer:
    refits_quickly: ClassVar[bool] = True

    estimator: Any
    name: str

    def __post_init__(self) -> None:
        if isinstance(self.estimator, type) or not all(
            hasattr(self.estimator, method) for method in ("fit", "predict", "get_params")
        ):
            raise InputError(
                f"{self.name} cannot be refitted: it is not a scikit-learn estimator. Pass a "
                f"pipeline that takes raw texts, or measure it with audit's {option('--model')}."
            )

    def describe(self) -> dict[str, Any]:
        # A repr is cut short, and holds addresses that differ from one process to the next.
        shown = _ADDRESS.sub("", " ".join(repr(self.estimator).split()))
        digest = hashlib.sha256(_spelled_out(self.estimator).encode(errors="replace")).hexdigest()
        return {"name": self.name, "estimator": shown, "parameters_sha256": digest}

    def require_savable(self) -> None:
        _serialised(clone(self.estimator), read_back=True)

    def require_weights(self) -> None:
        self._weight_parameter()

    def fit(self, train: Dataset, validation: Dataset, seed: int) -> PipelineModel:
        estimator = clone(self.estimator)
        unseeded = [
            name
            for name, value in estimator.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        estimator.set_params(**dict.fromkeys(unseeded, seed))
        weights = {} if (train.weights == 1).all() else {self._weight_parameter(): train.weights}
        try:
            # Weights go by the last step's name, which metadata routing would refuse.
            with config_context(enable_metadata_routing=False):
                estimator.fit(train.texts, train.scheme.decode(train.labels), **weights)
        except Exception as error:
            raise InputError(
                f"{self.name} failed to fit ({first_line(error)}). It must take a list of raw "
                "texts, so begin the pipeline with a vectoriser such as TfidfVectorizer. Labels "
                "must be names or whole numbers."
            ) from error
        classes = tuple(np.asarray(estimator.classes_).tolist())
        if classes != train.scheme.classes:
            raise InputError(
                f"{self.name} learned the classes {classes}, not {train.scheme.classes}. "
                "Pass a classifier that keeps its labels in sorted order."
            )
        return PipelineModel(train.scheme, estimator)

    def _weight_parameter(self) -> str:
        last, prefix = self.estimator, ""
        while isinstance(last, Pipeline):
            name, last = last.steps[-1]
            prefix += f"{name}__"
        if not has_fit_parameter(last, "sample_weight"):
            raise InputError(
                f"{type(last).__name__} takes no sample weights. End {self.name} with a "
                "classifier that does, such as LogisticRegression."
            )
        return f"{prefix}sample_weight"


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


def _serialised(estimator: Any, read_back: bool = False) -> bytes:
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
