"""From whatever the user passes as a model to a Model."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from evenhand.data.labels import LabelScheme
from evenhand.errors import InputError, listing
from evenhand.extras import require_neural
from evenhand.models.store import is_model_folder, load_model
from evenhand.options import option
from evenhand.scoring.external import external_model, import_attribute, read_pickle, read_skops
from evenhand.scoring.model import Model


@dataclass(frozen=True, eq=False)
class ModelReference:
    """A model that is opened when it is first used, so that it travels to a worker by name."""

    given: Any
    """What `open_model` takes, a Model, a fitted estimator, or a function from texts to scores."""
    positive: Sequence[object] = ()
    trust: bool = False

    @property
    def name(self) -> str:
        if isinstance(self.given, str | Path):
            return str(self.given)
        return getattr(self.given, "__name__", type(self.given).__name__)

    @property
    def is_ours(self) -> bool:
        """A model that evenhand trained knows which of its classes mean flagged."""
        if isinstance(self.given, str | Path):
            return is_model_folder(Path(self.given).expanduser())
        return isinstance(self.given, Model)

    @cached_property
    def model(self) -> Model:
        if isinstance(self.given, str | Path):
            return open_model(self.given, [str(label) for label in self.positive], self.trust)
        if isinstance(self.given, Model):
            return self.given
        return external_model(self.given, self.name, self.positive)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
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
            "python:module:attribute or a skops file."
        )
    if not isinstance(thing, Model):
        return external_model(thing, name, positive)
    if positive and LabelScheme.of(thing.classes, positive, "--model-positive") != thing.scheme:
        raise InputError(
            f"{name} was trained to flag {listing(thing.scheme.positive) or 'no class'}. "
            f"Leave out {option('--model-positive')}."
        )
    return thing
