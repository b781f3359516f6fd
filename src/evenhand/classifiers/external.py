"""Models that others trained: estimators, pipelines, functions, and files that hold them."""

import importlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.classifiers import estimators
from evenhand.classifiers.model import (
    Model,
    OwnRuleModel,
    likeliest_given,
    multi_label_scheme,
    record_training,
    sums_to_one,
    with_no_label,
)
from evenhand.data.labels import Label, LabelScheme
from evenhand.errors import InputError, first_line, listing, note_if_any
from evenhand.io.in_memory import from_torch
from evenhand.spelling import both_spellings, option

_BATCH = 2_000
_FLAG = "--model-positive"
# Their outputs show a model's labels, and whether those are independent.
_PROBES = ["hello there", "stupid idiot"]
_WANTED = "It must take a list of texts and return a score from 0 to 1 for each."
# A tokenizer that knows no limit states an enormous one.
_NO_LIMIT = 10**9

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
    labels: tuple[Label, ...] | None = None
    """The names of its outputs, if it gives them by name."""
    notes: tuple[str, ...] = ()

    def _probabilities(self, texts: list[str]) -> Floats:
        ask = partial(_ask, self.function, self.name, labels=self.labels)
        parts = [ask(texts[rows])[0] for rows in batches(len(texts))]
        if self.is_multi_label or parts[0].shape[1] == 1:
            parts = [with_no_label(part) for part in parts]
        if any(part.shape[1] != len(self.classes) for part in parts):
            raise InputError(f"{self.name} gave some texts more scores than others. {_WANTED}")
        return np.vstack(parts)

    def caveats(self, texts: Sequence[str]) -> list[str]:
        cut = self.function.caveats(texts) if isinstance(self.function, _TextPipeline) else []
        return [*self.notes, *cut]


class ScoringFunction(ExternalModel):
    """Gives one score for a text. Its 1 means flagged, whatever the data's labels are called."""


class MultiLabelFunction(ExternalModel):
    is_multi_label = True


class TopLabelModel(ExternalModel, OwnRuleModel):
    """A transformers pipeline, which answers with its likeliest label."""

    def own_decisions(self, texts: list[str], probabilities: Floats) -> Ints:
        return np.asarray(probabilities.argmax(axis=1))


@dataclass(frozen=True, eq=False, repr=False)
class EstimatorModel(ExternalModel, OwnRuleModel):
    estimator: Any = None

    def own_decisions(self, texts: list[str], probabilities: Floats) -> Ints:
        with _blaming(self.name, "Its predict must give one of its classes for each text."):
            found = [self._decided(texts[at], probabilities[at]) for at in batches(len(texts))]
        return np.concatenate(found)

    def own_threshold(self, flagged: Bools) -> float:
        return estimators.declared_threshold(self.estimator, flagged)

    def _decided(self, texts: list[str], probabilities: Floats) -> Ints:
        return estimators.predicted_classes(self.estimator, texts, probabilities)


class MultiLabelEstimator(EstimatorModel):
    is_multi_label = True

    def _decided(self, texts: list[str], probabilities: Floats) -> Ints:
        given = estimators.given_labels(self.estimator, texts)
        return likeliest_given(probabilities, given, self.scheme.flagged)


def external_model(thing: Any, name: str, positive: Sequence[object] = ()) -> Model:
    """Wrap a fitted estimator, a transformers pipeline, or a function from texts to scores."""
    if any(kind.__module__.startswith("transformers.pipelines") for kind in type(thing).__mro__):
        return _pipeline_model(thing, name, positive)
    method = getattr(thing, "predict_proba", None) or getattr(thing, "predict", None)
    if method and hasattr(thing, "classes_"):
        model = _estimator_model(thing, name, positive)
        # A Debiaser is an estimator around a model of ours, which knows what it learned from.
        if isinstance(inner := getattr(thing, "model_", None), Model):
            record_training(model, inner.training_hashes)
        return model
    if method and hasattr(thing, "fit"):
        raise InputError(f"{name} has no classes_, so it is not a fitted classifier. Fit it.")
    if not callable(method or thing):
        raise InputError(
            f"{name} is a {type(thing).__name__}. Name a fitted scikit-learn pipeline, or a "
            "function from a list of texts to scores."
        )
    return _function_model(method or thing, name, positive)


def batches(size: int) -> Iterator[slice]:
    return (slice(start, start + _BATCH) for start in range(0, size, _BATCH))


def _estimator_model(estimator: Any, name: str, positive: Sequence[object]) -> Model:
    with _blaming(name):
        shape = np.shape(estimator.predict(_PROBES)) if hasattr(estimator, "predict") else None
    if shape and len(shape) == 2 and shape[1] > 1:
        scheme, notes = _independent(tuple(range(shape[1])), name, positive, ())
        function = partial(estimators.label_probabilities, estimator)
        return MultiLabelEstimator(scheme, function, name, None, notes, estimator)
    classes = np.asarray(estimator.classes_).tolist()
    function = partial(estimators.class_probabilities, estimator)
    if shape is None and not sums_to_one(_ask(function, name, _PROBES)[0]).all():
        scheme, notes = _independent(
            tuple(classes), name, positive, LabelScheme.of(classes).positive
        )
        return MultiLabelFunction(scheme, function, name, None, notes)
    scheme = LabelScheme.of(classes, positive, _FLAG)
    if shape is None:
        return ExternalModel(scheme, function, name)
    return EstimatorModel(scheme, function, name, estimator=estimator)


def _function_model(
    function: Callable[[list[str]], Any],
    name: str,
    positive: Sequence[object],
    labels: tuple[Label, ...] | None = None,
    is_multi_label: bool = False,
) -> ExternalModel:
    outputs, labels = _ask(function, name, _PROBES, labels)
    classes = labels or tuple(range(max(2, outputs.shape[1])))
    if len(classes) == 1:
        classes, positive = (f"not {classes[0]}", *classes), positive or classes
    elif outputs.shape[1] > 1 and (is_multi_label or not sums_to_one(outputs).all()):
        scheme, notes = _independent(classes, name, positive, LabelScheme.of(classes).positive)
        return MultiLabelFunction(scheme, function, name, labels, notes)
    kind = ScoringFunction if labels is None and len(classes) == 2 else ExternalModel
    return kind(LabelScheme.of(classes, positive, _FLAG), function, name, labels)


def _independent(
    labels: tuple[Label, ...], name: str, positive: Sequence[object], evident: Sequence[Label]
) -> tuple[LabelScheme, tuple[str, ...]]:
    """The classes for outputs that do not add up, and a warning if none was named as flagged."""
    scheme = multi_label_scheme(labels, positive or evident or labels)
    note = (
        f"The outputs of {name} ({listing(labels)}) are independent labels, not class "
        f"probabilities. A text's score is the highest of: {listing(scheme.positive)}. To choose "
        f"others, pass {both_spellings(_FLAG)}."
    )
    return scheme, () if positive else (note,)


@dataclass(frozen=True)
class _TextPipeline:
    """Asks a transformers pipeline for every label, and cuts the texts that would overflow it."""

    pipeline: Any

    def __call__(self, texts: list[str]) -> Any:
        own = self.pipeline._preprocess_params.get("truncation")
        cut = {"truncation": own or True, "max_length": self._length} if self._length else {}
        return self.pipeline(_encodable(texts), top_k=None, **cut)

    def caveats(self, texts: Sequence[str]) -> list[str]:
        if not (texts and (length := self._length)):
            return []
        read = self.pipeline.tokenizer(_encodable(texts), truncation=True, max_length=length + 1)
        cut = sum(len(ids) > length for ids in read["input_ids"])
        return note_if_any(f"The model reads only {length:,} tokens, which cuts {{}}.", cut, "text")

    @property
    def _length(self) -> int | None:
        network = self.pipeline.model
        positions = getattr(network.config, "max_position_embeddings", None) or 0
        table = getattr(
            getattr(network.base_model, "embeddings", None), "position_embeddings", None
        )
        # RoBERTa and its kin number their positions from after the padding index.
        if (padding := getattr(table, "padding_idx", None)) is not None:
            positions -= padding + 1
        limits = (positions, self.pipeline.tokenizer.model_max_length)
        longest = min((each for each in limits if 0 < each < _NO_LIMIT), default=None)
        length: int | None = self.pipeline._preprocess_params.get("max_length") or longest
        return length


def _pipeline_model(pipeline: Any, name: str, positive: Sequence[object]) -> Model:
    if "TextClassificationPipeline" not in [kind.__name__ for kind in type(pipeline).__mro__]:
        raise InputError(
            f"{name} is not a text-classification pipeline. Pass one, or a function from a list "
            "of texts to scores."
        )
    config = pipeline.model.config
    labels = tuple(label for _, label in sorted(config.id2label.items()))
    is_multi_label = config.problem_type == "multi_label_classification"
    model = _function_model(_TextPipeline(pipeline), name, positive, labels, is_multi_label)
    return model if model.classes != labels else TopLabelModel(**vars(model))


def _encodable(texts: Sequence[str]) -> list[str]:
    # Half of a surrogate pair, as a cut-off emoji leaves, makes a tokenizer raise.
    return [text.encode(errors="replace").decode() for text in texts]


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


@contextmanager
def _blaming(name: str, advice: str = _WANTED) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise InputError(f"{name} failed ({first_line(error)}). {advice}") from error


def _ask(
    function: Callable[[list[str]], Any],
    name: str,
    texts: list[str],
    labels: tuple[Label, ...] | None = None,
) -> tuple[Floats, tuple[Label, ...] | None]:
    """Rows × outputs, and the outputs' names if they have any. `labels` fixes their order."""
    with _blaming(name):
        answer = function(texts)
        if (columns := _named_columns(answer)) is not None:
            labels = labels or tuple(columns)
            if set(labels) != set(columns):
                raise ValueError(f"it gave the labels {listing(labels)}, then {listing(columns)}")
            answer = np.column_stack([_numbers(columns[label]) for label in labels])
        scores = _numbers(answer)
    if scores.ndim not in (1, 2) or len(scores) != len(texts) or not scores.size:
        raise InputError(f"{name} gave shape {scores.shape} for {len(texts)} texts. {_WANTED}")
    if len(outside := scores[~((scores >= 0) & (scores <= 1 + 1e-6))]):
        raise InputError(f"{name} gave the score {outside[0]:g}. {_WANTED}")
    return scores.reshape(len(texts), -1), labels


def _named_columns(answer: Any) -> Mapping[Any, Any] | None:
    """Each label's scores, from a dict of lists, a dict a text, or a transformers answer."""
    if isinstance(answer, Mapping):
        return answer
    if not (isinstance(answer, list | tuple) and answer):
        return None
    if isinstance(answer[0], Mapping) and set(answer[0]) == {"label", "score"}:
        raise ValueError("it gave only the top label; a pipeline gives them all with top_k=None")
    if isinstance(answer[0], list) and answer[0] and isinstance(answer[0][0], Mapping):
        answer = [dict(sorted((each["label"], each["score"]) for each in row)) for row in answer]
    if not isinstance(answer[0], Mapping):
        return None
    if any(row.keys() != answer[0].keys() for row in answer):
        raise ValueError("it did not score the same labels for every text")
    return {label: [row[label] for row in answer] for label in answer[0]}


def _numbers(values: Any) -> Floats:
    def plain(each: Any) -> Any:
        return [*map(plain, each)] if isinstance(each, list | tuple) else from_torch(each)

    return np.asarray(plain(values), dtype=np.float64)
