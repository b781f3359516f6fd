"""The model that is used where the user names none."""

from collections.abc import Sequence
from typing import Any

from evenhand.methods.registry import make_method
from evenhand.models.trainers import DEFAULT_MODEL


def model_for(methods: Sequence[str], model: Any = None) -> Any:
    """The user's model or else, so that all share a baseline, the first that a method asks for."""
    backbones = [make_method(method).backbone for method in methods]
    if model is not None:
        return model
    return next((backbone for backbone in backbones if backbone != DEFAULT_MODEL), DEFAULT_MODEL)
