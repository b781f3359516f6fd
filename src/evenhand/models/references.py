"""From whatever the user passes as a model to a Model to run, or to a Trainer that fits one."""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from evenhand.classifiers.calls import HOSTED, CallLimit
from evenhand.classifiers.external import external_model, import_attribute, read_pickle, read_skops
from evenhand.classifiers.model import Model
from evenhand.data.labels import LabelScheme
from evenhand.errors import InputError, listing
from evenhand.extras import require_extra, require_neural
from evenhand.models.base import CallsHosted, ExternalTrainer, OpenHosted, Trainer
from evenhand.models.store import is_model_folder, load_model
from evenhand.options import refuse_inapplicable
from evenhand.specs import Spec
from evenhand.spelling import option

DEFAULT_MODEL = "linear"

_TRAINERS = {
    "linear": ("evenhand.models.linear:LinearTrainer", False),
    "mlp": ("evenhand.papers.obfuscation.mlp:MlpTrainer", True),
    "lstm": ("evenhand.models.neural.lstm_model:LstmTrainer", True),
    "hf:": ("evenhand.models.neural.transformer:TransformerTrainer", True),
}
"""Each trainer's class, which is imported on first use, and whether it needs the neural extra."""


@dataclass(frozen=True, eq=False)
class ModelReference:
    """A model that is opened when it is first used, so that it travels to a worker by name."""

    given: Any
    """What `open_model` takes, a Model, a fitted estimator, or a function from texts to scores."""
    positive: Sequence[object] = ()
    trust: bool = False
    max_calls: int | CallLimit | None = None
    """The most requests to a hosted model. Models that share a limit pass one CallLimit."""
    refresh: bool = False
    """A hosted model is asked again, whatever is cached."""
    saved: Mapping[str, str] | None = None
    """Set if `given` was read from a folder, and not typed: the hosted model's `saved`, or {}."""

    @property
    def name(self) -> str:
        if isinstance(self.given, str | Path):
            return str(self.given)
        if isinstance(self.given, OpenHosted):
            return str(self.given.reference)
        return getattr(self.given, "__name__", type(self.given).__name__)

    @property
    def is_ours(self) -> bool:
        """A model that evenhand trained knows which of its classes mean flagged."""
        if isinstance(self.given, str | Path):
            return is_model_folder(Path(self.given).expanduser())
        return isinstance(self.given, Model)

    @property
    def needs_scores(self) -> bool:
        """Whether it was repaired from a column of scores, and so reads them beside the texts."""
        return self.is_ours and self.model.needs_scores

    @property
    def is_hosted(self) -> bool:
        return isinstance(self.given, str) and self.given.startswith(HOSTED)

    @cached_property
    def model(self) -> Model:
        if self.is_hosted:
            require_extra(f"A model such as {self.given.partition(':')[0]}:", "hosted", ["httpx2"])
            from evenhand.classifiers.hosted.model import open_hosted

            positive = [str(label) for label in self.positive]
            return open_hosted(
                self.given, positive, self._limit, self.refresh, self.saved, self.trust
            )
        if isinstance(self.given, str | Path):
            model = open_model(self.given, [str(label) for label in self.positive], self.trust)
        elif isinstance(self.given, Model):
            model = self.given
        else:
            return external_model(self.given, self.name, self.positive)
        if model.remote:
            model.remote.end_run()
        # An open model keeps the cap that it was opened with, unless this run sets its own.
        if (self._limit.most is not None or self.refresh) and isinstance(model, CallsHosted):
            return model.with_calls(self._limit, self.refresh)
        return model

    @cached_property
    def _limit(self) -> CallLimit:
        limit = self.max_calls
        return limit if isinstance(limit, CallLimit) else CallLimit(limit)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        opened = self.given if isinstance(self.given, Model) else vars(self).get("model")
        if self.is_hosted or (opened and opened.remote):
            raise InputError(
                "A hosted model is called from one process, so that its limits hold. Leave out "
                f"{option('--ray')}. For more requests at once, add ,concurrency=N to the model."
            )
        return ModelReference, (self.given, self.positive, self.trust)


def open_model(reference: str | Path, positive: Sequence[str] = (), trust: bool = False) -> Model:
    """Open a saved folder, `hf:NAME`, `python:module:attribute`, or a skops or pickle file."""
    name = str(reference)
    if name.startswith("hf:"):
        require_neural(name)
        from evenhand.models.neural.encoder import load_hub_classifier

        return load_hub_classifier(name.removeprefix("hf:"), positive)
    if name.startswith("python:"):
        thing = import_attribute(name)
    elif (path := Path(name).expanduser()).is_dir():
        thing = load_model(path, trust)
    elif path.is_file():
        is_skops = path.suffix == ".skops" or zipfile.is_zipfile(path)
        thing = (read_skops if is_skops else read_pickle)(path, trust)
    else:
        raise InputError(
            f'There is no model at "{name}". Pass a folder that evenhand saved, hf:NAME, '
            "python:module:attribute, a skops file, openai:MODEL, chat:MODEL or tei:URL."
        )
    if not isinstance(thing, Model):
        return external_model(thing, name, positive)
    if positive and LabelScheme.of(thing.classes, positive, "--model-positive") != thing.scheme:
        raise InputError(
            f"{name} was trained to flag {listing(thing.scheme.positive) or 'no class'}. "
            f"Leave out {option('--model-positive')}."
        )
    return thing


@dataclass(frozen=True)
class _NoOptions:
    pass


def make_trainer(model: str | Any) -> Trainer:
    """Return the trainer for a spec, or for a scikit-learn pipeline."""
    if not isinstance(model, str):
        return _pipeline_trainer(model, type(model).__name__)
    if model.startswith(HOSTED):
        raise InputError(
            "A hosted model cannot be trained. Use `evenhand repair`, which corrects its scores."
        )
    spec = Spec.parse(model)
    if spec.name.startswith("python:"):
        spec.build(_NoOptions)
        return _pipeline_trainer(import_attribute(spec.name), spec.name)
    kind, colon, checkpoint = spec.name.partition(":")
    if kind + colon not in _TRAINERS:
        raise InputError(
            f'There is no model "{spec.name}". '
            "The models are: linear, mlp, lstm, hf:NAME_OR_FOLDER, python:module:attribute."
        )
    path, is_neural = _TRAINERS[kind + colon]
    if is_neural:
        require_neural(spec.name if colon else f"The {kind} model")
    trainer: type[Trainer] = resolve_name(path)
    return spec.build(trainer, name=checkpoint) if colon else spec.build(trainer)


def with_features(trainer: Trainer, features: str | None) -> Trainer:
    """The `linear` trainer, with the embeddings that `features` names."""
    from evenhand.models.features import NGRAMS
    from evenhand.models.linear import LinearTrainer

    if features is None:
        return trainer
    if not isinstance(trainer, LinearTrainer):
        refuse_inapplicable(
            "--features",
            f"{option('--features')} is for the linear model, and {trainer.describe()['name']} has "
            f"features of its own. Leave it out, or pass {option('--model', 'linear')}.",
        )
        return trainer
    return replace(trainer, encoder=None if features == NGRAMS else features)


def require_savable(trainer: Trainer) -> None:
    """Fail before training if the model could not be saved, which only a user's own risks."""
    if isinstance(trainer, ExternalTrainer):
        trainer.require_savable()


def _pipeline_trainer(estimator: Any, name: str) -> Trainer:
    # This imports scikit-learn, which is slow.
    from evenhand.models.pipeline import PipelineTrainer

    return PipelineTrainer(estimator, name)
