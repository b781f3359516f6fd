"""From a model spec to a trainer."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from evenhand.errors import InputError
from evenhand.extras import require_neural
from evenhand.models.base import ExternalTrainer, Trainer
from evenhand.scoring.external import import_attribute
from evenhand.specs import Spec

DEFAULT_MODEL = "linear"

_TRAINERS = {
    "linear": ("evenhand.models.linear:LinearTrainer", False),
    "mlp": ("evenhand.papers.obfuscation.mlp:MlpTrainer", True),
    "lstm": ("evenhand.models.neural.lstm_model:LstmTrainer", True),
    "hf:": ("evenhand.models.neural.transformer:TransformerTrainer", True),
}
"""Each trainer's class, which is imported on first use, and whether it needs the neural extra."""


@dataclass(frozen=True)
class _NoOptions:
    pass


def make_trainer(model: str | Any) -> Trainer:
    """Return the trainer for a spec, or for a scikit-learn pipeline."""
    if not isinstance(model, str):
        return _pipeline_trainer(model, type(model).__name__)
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


def require_savable(trainer: Trainer) -> None:
    """Fail before training if the model could not be saved, which only a user's own risks."""
    if isinstance(trainer, ExternalTrainer):
        trainer.require_savable()


def _pipeline_trainer(estimator: Any, name: str) -> Trainer:
    # This imports scikit-learn, which is slow.
    from evenhand.models.pipeline import PipelineTrainer

    return PipelineTrainer(estimator, name)
