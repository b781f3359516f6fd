"""Filling in the specs of models and methods."""

from collections.abc import Sequence
from typing import Any

from evenhand.errors import InputError
from evenhand.methods.registry import make_method
from evenhand.models.trainers import DEFAULT_MODEL
from evenhand.specs import Spec


def model_for(methods: Sequence[str], model: Any = None) -> Any:
    """The user's model or else, so that all share a baseline, the first that a method asks for."""
    backbones = [make_method(method).backbone for method in methods]
    if model is not None:
        return model
    return next((backbone for backbone in backbones if backbone != DEFAULT_MODEL), DEFAULT_MODEL)


def with_budget(methods: Sequence[str], budget: int | None) -> list[str]:
    if budget is None:
        return list(methods)
    specs = [Spec.parse(method) for method in methods]
    if all(spec.name != "auto" for spec in specs):
        raise InputError("--budget caps the fits of auto. Leave it out, or pass --method auto.")
    return [
        str(spec.plus({"budget": str(budget)} if spec.name == "auto" else {})) for spec in specs
    ]
