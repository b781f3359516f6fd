"""Models that others trained: estimators, scoring functions, and files that hold them."""

import importlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.labels import LabelScheme
from evenhand.errors import InputError, first_line, listing
from evenhand.options import option
from evenhand.scoring.model import Model, record_training, softmax

_BATCH = 2_000

# Plain data that common scikit-learn classifiers hold, but skops does not list as safe.
_ALSO_SAFE = {
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
}


@dataclass(frozen=True, eq=False, repr=False)
class ExternalModel(Model):
    scheme: LabelScheme
    function: Callable[[list[str]], Any]
    name: str

    def _probabilities(self, texts: list[str]) -> Floats:
        batches = (texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH))
        return np.vstack([_ask(self.function, self.name, batch) for batch in batches])


class ScoringFunction(ExternalModel):
    """Gives one score for a text. Its 1 means flagged, whatever the data's labels are called."""


def external_model(thing: Any, name: str, positive: Sequence[object] = ()) -> Model:
    """Wrap a fitted estimator, or a function from a list of texts to scores."""
    classes: Sequence[Any]
    if hasattr(thing, "predict") or hasattr(thing, "predict_proba"):
        if not hasattr(thing, "classes_"):
            raise InputError(f"{name} has no classes_, so it is not a fitted classifier. Fit it.")
        function: Callable[[list[str]], Any] = partial(estimator_probabilities, thing)
        classes = np.asarray(thing.classes_).tolist()
    elif callable(thing):
        function = thing
        classes = range(_ask(function, name, ["hello there", "good morning"]).shape[1])
    else:
        raise InputError(
            f"{name} is a {type(thing).__name__}. Name a fitted scikit-learn pipeline, or a "
            "function from a list of texts to scores."
        )
    kind = ScoringFunction if function is thing and len(classes) == 2 else ExternalModel
    model = kind(LabelScheme.of(classes, positive, "--model-positive"), function, name)
    # A Debiaser is an estimator around a model of ours, which knows what it learned from.
    if isinstance(inner := getattr(thing, "model_", None), Model):
        record_training(model, inner.training_hashes)
    return model


def estimator_probabilities(estimator: Any, texts: list[str]) -> Floats:
    if hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict_proba(texts), dtype=np.float64)
    if hasattr(estimator, "decision_function"):
        margins = np.asarray(estimator.decision_function(texts), dtype=np.float64)
        return softmax(margins if margins.ndim == 2 else np.pad(margins[:, None], ((0, 0), (1, 0))))
    predicted = np.asarray(estimator.predict(texts))
    return np.asarray(predicted[:, None] == np.asarray(estimator.classes_), dtype=np.float64)


def import_attribute(reference: str) -> Any:
    """What `python:module:attribute` names. The working folder is searched too."""
    module, _, attribute = reference.removeprefix("python:").rpartition(":")
    if not module or not attribute:
        raise InputError(f'"{reference}" is incomplete. Write python:module:attribute.')
    _search_working_folder()
    try:
        return reduce(getattr, attribute.split("."), importlib.import_module(module))
    except Exception as error:
        raise InputError(
            f"Cannot load {reference} ({first_line(error)}). Check both names, and that the "
            "module is installed or in the working folder."
        ) from error


def read_skops(path: Path, trust: bool) -> Any:
    import skops.io

    try:
        unlisted = skops.io.get_untrusted_types(file=path)
        custom = sorted(set(unlisted) - _ALSO_SAFE)
        if custom and trust:
            _search_working_folder()
        if trust or not custom:
            return skops.io.load(path, trusted=unlisted)
    except Exception as error:
        raise _unreadable(path, error) from error
    raise InputError(
        f"{path} holds custom types ({listing(custom)}), and loading them runs their code. "
        f"Pass {option('--trust', True)} if you know where the file came from."
    )


def read_pickle(path: Path, trust: bool) -> Any:
    if not trust:
        raise InputError(
            f"{path} is not a model folder or a skops file. If it is a pickle or joblib file, "
            f"loading it can run any code: pass {option('--trust', True)} if you know its origin."
        )
    import joblib

    _search_working_folder()
    try:
        return joblib.load(path)
    except Exception as error:
        raise _unreadable(path, error) from error


def _unreadable(path: Path, error: Exception) -> InputError:
    return InputError(
        f"Cannot load {path} ({first_line(error)}). Check that the file is whole, and that the "
        "libraries it was saved with are installed."
    )


def _search_working_folder() -> None:
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)


def _ask(function: Callable[[list[str]], Any], name: str, texts: list[str]) -> Floats:
    wanted = "It must take a list of texts and return a score from 0 to 1 for each."
    try:
        scores = np.asarray(function(texts), dtype=np.float64)
    except Exception as error:
        raise InputError(f"{name} failed ({first_line(error)}). {wanted}") from error
    if scores.ndim not in (1, 2) or len(scores) != len(texts) or not scores.size:
        raise InputError(f"{name} gave shape {scores.shape} for {len(texts)} texts. {wanted}")
    if len(outside := scores[~((scores >= 0) & (scores <= 1 + 1e-6))]):
        raise InputError(f"{name} gave the score {outside[0]:g}. {wanted}")
    return np.column_stack([1 - scores, scores]) if scores.size == len(texts) else scores
