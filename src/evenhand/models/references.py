"""From a reference to a trained model."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from evenhand.data.labels import LabelScheme
from evenhand.errors import InputError, listing
from evenhand.extras import require_neural
from evenhand.models.store import load_model
from evenhand.scoring.external import external_model, import_attribute, read_pickle, read_skops
from evenhand.scoring.model import Model


@dataclass(frozen=True)
class ModelReference:
    """A model that is opened when it is first used, and that travels to a worker by name."""

    name: str
    positive: tuple[str, ...] = ()
    trust: bool = False

    @cached_property
    def model(self) -> Model:
        return open_model(self.name, self.positive, self.trust)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return ModelReference, (self.name, self.positive, self.trust)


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
            "Leave out --model-positive."
        )
    return thing
