"""The user's own model, as a repair reads it, records it, and finds it again."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.labels import LabelScheme
from evenhand.errors import InputError, listing
from evenhand.io.table import as_column
from evenhand.models.base import TrainedModel
from evenhand.models.references import ModelReference
from evenhand.models.store import save_model
from evenhand.options import option
from evenhand.scoring.external import import_attribute
from evenhand.scoring.model import Model, classify
from evenhand.scoring.sources import ModelSource
from evenhand.specs import Spec

_COPY = "base"
# Another device, or half precision, moves a score by less. Any retraining moves it by more.
_MEAN_TOLERANCE, _MAX_TOLERANCE = 0.005, 0.05
_EDGE = 1e-12


@dataclass(frozen=True, eq=False)
class FrozenModel:
    reference: ModelReference
    scheme: LabelScheme
    """The data's labels, to which the model's classes are matched."""
    threshold: float | None = None
    """None leaves the decision to the model."""
    probes: Sequence[str] = ()
    """Texts whose scores tell this model from another."""
    versions: Sequence[str] = ()
    """Of a hosted model: what its replies called it at the time of the repair."""

    @property
    def model(self) -> Model:
        return self.reference.model

    @property
    def is_two_sided(self) -> bool:
        return bool(self.scheme.positive) or len(self.scheme.classes) == 2

    @cached_property
    def source(self) -> ModelSource:
        scheme, labels = self.scheme, as_column(list(self.scheme.classes), "labels")
        # Of two classes that are equals, the score is the second one's.
        positive = scheme.positive or (scheme.classes[1:] if self.is_two_sided else ())
        source = ModelSource("", self.reference, self.threshold, labels, positive)
        if not scheme.positive and source.match.labels is None:
            raise InputError(
                f"The model's classes ({listing(self.model.classes)}) are not the labels "
                f"({listing(scheme.classes)}). Give both the same names."
            )
        return source

    def scores(self, texts: list[str]) -> Floats:
        """A score for each text or, for many classes, a row of centred log-probabilities."""
        if self.is_two_sided:
            return self.source.decided_scores(texts)
        probabilities, decisions = classify(self.model, texts)
        logs = np.log(np.maximum(probabilities, _EDGE))
        # A model's own rule may pass over its likeliest class.
        logs[np.arange(len(texts)), decisions] = logs.max(axis=1) + 1e-9
        ordered = np.full((len(texts), len(self.scheme.classes)), np.log(_EDGE))
        ordered[:, self.class_labels] = logs
        return np.asarray(ordered - ordered.mean(axis=1, keepdims=True))

    @property
    def class_labels(self) -> list[int]:
        """The label of each of the model's classes."""
        known = [self.scheme.index(label) for label in self.source.handle.model.classes]
        if None in known:
            strangers = listing(c for c in self.model.classes if self.scheme.index(c) is None)
            raise InputError(f"No row has the model's class {strangers}. Add rows that do.")
        return [each for each in known if each is not None]

    def caveats(self, texts: Sequence[str]) -> list[str]:
        if not (new := sorted(set(self.answered_by) - set(self.versions))) or not self.versions:
            return self.model.caveats(texts)
        changed = (
            f"{self.reference.name} now answers as {listing(new)}, and was "
            f"{listing(self.versions)} when it was repaired. Run `evenhand repair` again."
        )
        return [changed, *self.model.caveats(texts)]

    @property
    def answered_by(self) -> list[str]:
        names: Any = remote.usage()["answered_by"] if (remote := self.model.remote) else []
        return list(names)

    def with_calls(self, max_calls: Any, refresh: bool) -> Self:
        if not self.reference.is_hosted:
            return self
        return replace(
            self, reference=replace(self.reference, max_calls=max_calls, refresh=refresh)
        )

    def write(self, folder: Path) -> dict[str, Any] | None:
        """None for a model that has no name to be found by, and cannot be copied."""
        if (place := self._place(folder)) is None:
            if not self.is_two_sided:
                raise InputError(
                    f"{self.reference.name} cannot be saved. Define it at the top of a module, and "
                    'pass model="python:module:attribute".'
                )
            warnings.warn(
                f"{self.reference.name} cannot be saved, so the saved model takes its scores as "
                'scores=. To avoid that, pass it as model="python:module:attribute".',
                stacklevel=2,
            )
            return None
        probes = [] if self.model.remote else list(self.probes)
        return place | {
            "model_positive": [str(label) for label in self.reference.positive],
            "classes": self.scheme.classes,
            "positive": self.scheme.positive,
            "threshold": self.threshold,
            "probes": probes,
            "probe_scores": self._fingerprint(probes).tolist(),
            "versions": list(self.versions),
        }

    @classmethod
    def read(cls, folder: Path, saved: dict[str, Any], trust: bool) -> Self:
        name = _find(folder, saved)
        if name.startswith("python:") and not trust:
            raise InputError(
                f"{folder} corrects {name}, and opening that runs its code. Pass "
                f"{option('--trust', True)} if you know where the folder came from."
            )
        # With `saved`, a hosted model sends no key to a host that only this folder names.
        hosted = saved.get("hosted") or {}
        reference = ModelReference(name, saved["model_positive"], trust, saved=hosted)
        scheme = LabelScheme(tuple(saved["classes"]), tuple(saved["positive"]))
        frozen = cls(reference, scheme, saved["threshold"], saved["probes"], saved["versions"])
        try:
            now, then = frozen._fingerprint(saved["probes"]), np.array(saved["probe_scores"])
        except InputError as error:
            raise InputError(f"{folder} corrects {name}, which cannot be used. {error}") from error
        moves = np.abs(now - then) if now.shape == then.shape else np.ones(1)
        if moves.size and (moves.mean() > _MEAN_TOLERANCE or moves.max() > _MAX_TOLERANCE):
            raise InputError(
                f"{name} has changed since {folder} was fitted on it: its scores for the same "
                f"texts differ by up to {moves.max():.2g}. Restore it, or run `evenhand repair` "
                "again."
            )
        return frozen

    def _fingerprint(self, probes: list[str]) -> Floats:
        if not probes:
            return np.empty(0)
        return self.scores(probes) if self.is_two_sided else self.model.predict_proba(probes)

    def _place(self, folder: Path) -> dict[str, Any] | None:
        given, model = self.reference.given, self.model
        if self.reference.is_hosted:
            return {"name": given, "hosted": getattr(model, "saved", {})}
        if isinstance(given, str | Path):
            return _named(str(given), getattr(model, "settings", {}).get("revision"))
        if isinstance(given, TrainedModel):
            save_model(given, folder / _COPY)
            return {"copy": _COPY}
        if hasattr(given, "classes_") and hasattr(given, "get_params"):
            from evenhand.models.pipeline import serialised

            try:
                (folder / f"{_COPY}.skops").write_bytes(serialised(given, read_back=True))
            except InputError:
                return None
            return {"copy": f"{_COPY}.skops"}
        return _importable(given)


def _named(name: str, revision: str | None) -> dict[str, Any]:
    """A path is recorded in full, and a hub model with its commit."""
    if name.startswith("python:"):
        return {"name": name}
    prefix, rest = ("hf:", name.removeprefix("hf:")) if name.startswith("hf:") else ("", name)
    spec = Spec(rest, {}) if Path(rest).expanduser().exists() else Spec.parse(rest)
    if revision:
        pinned = Spec(prefix + spec.name.partition("@")[0], spec.options)
        return {"name": str(pinned.plus({"revision": revision}))}
    path = Path(spec.name).expanduser()
    form = str(Spec(prefix + "{}", spec.options))
    return {"path": str(path.absolute()), "as_given": str(path), "form": form}


def _importable(function: Any) -> dict[str, Any] | None:
    module, attribute = (getattr(function, each, "") for each in ("__module__", "__qualname__"))
    try:
        is_found = module != "__main__" and import_attribute(f"{module}:{attribute}") is function
    except InputError:
        return None
    return {"name": f"python:{module}:{attribute}"} if is_found else None


def _find(folder: Path, saved: dict[str, Any]) -> str:
    if "copy" in saved:
        return str(folder / Path(saved["copy"]).name)
    if "name" in saved:
        return str(saved["name"])
    path = Path(saved["path"])
    places = [
        path,
        Path(saved["as_given"]),
        *(each / path.name for each in (folder, folder.parent)),
    ]
    for place in places:
        if place.exists() and place.resolve() != folder.resolve():
            return str(saved["form"]).replace("{}", str(place.absolute()), 1)
    raise InputError(
        f"{folder} corrects the model at {path}, which is missing. Put it back, or copy it to "
        f"{folder / path.name}."
    )
