"""From a model spec to a trainer."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from evenhand.errors import InputError
from evenhand.extras import require_neural
from evenhand.models.base import Trainer
from evenhand.specs import Spec

DEFAULT_MODEL = "linear"


@dataclass(frozen=True)
class _NoOptions:
    pass


def make_trainer(model: str | Any) -> Trainer:
    """The trainer for a spec, or for a scikit-learn pipeline."""
    if not isinstance(model, str):
        return _pipeline_trainer(model, type(model).__name__)
    spec = Spec.parse(model)
    if spec.name == "linear":
        from evenhand.models.linear import LinearTrainer

        return spec.build(LinearTrainer)
    if spec.name == "mlp":
        require_neural("The mlp model")
        mlp: type[Trainer] = resolve_name("evenhand.papers.obfuscation.mlp:MlpTrainer")
        return spec.build(mlp)
    if spec.name == "lstm":
        require_neural("The lstm model")
        from evenhand.models.neural.lstm import LstmTrainer

        return spec.build(LstmTrainer)
    if spec.name.startswith("hf:"):
        require_neural(spec.name)
        from evenhand.models.neural.transformer import TransformerTrainer

        return spec.build(TransformerTrainer, name=spec.name.removeprefix("hf:"))
    if spec.name.startswith("python:"):
        from evenhand.scoring.external import import_attribute

        spec.build(_NoOptions)
        return _pipeline_trainer(import_attribute(spec.name), spec.name)
    raise InputError(
        f'There is no model "{spec.name}". '
        "The models are: linear, mlp, lstm, hf:NAME_OR_FOLDER, python:module:attribute."
    )


def require_savable(trainer: Trainer) -> None:
    """Find out before training if the result could not be saved. Only a user's own can fail."""
    if check := getattr(trainer, "require_savable", None):
        check()


def _pipeline_trainer(estimator: Any, name: str) -> Trainer:
    from evenhand.models.pipeline import PipelineTrainer

    return PipelineTrainer(estimator, name)
