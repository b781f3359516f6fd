"""Opening a trained model."""

from pathlib import Path
from typing import Any

from evenhand.models.references import open_model
from evenhand.scoring.external import external_model
from evenhand.scoring.model import Model
from evenhand.workflows.inputs import several


def load(reference: str | Path, *, positive: Any = None, trust: bool = False) -> Model:
    """Open a saved folder, "hf:NAME", "python:module:attribute" or a skops file.

    `positive` names an outside model's flagged classes. `trust` allows pickles and custom types.
    """
    return open_model(reference, [str(label) for label in several(positive)], trust)


def as_model(model: Any, positive: Any = None) -> Model:
    """A Model from a reference, a fitted estimator or a function from texts to scores."""
    if isinstance(model, str | Path):
        return load(model, positive=positive)
    if isinstance(model, Model):
        return model
    name = getattr(model, "__name__", type(model).__name__)
    return external_model(model, name, several(positive))
