"""The user's own model, as a repair reads it, records it, and finds it again."""

import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from evenhand.arrays import Floats
from evenhand.classifiers.calls import CallLimit
from evenhand.classifiers.external import import_attribute
from evenhand.classifiers.model import Model, OwnRuleModel, classify, flagged_scores
from evenhand.classifiers.model_classifier import ModelClassifier
from evenhand.context import holding
from evenhand.data.labels import LabelScheme
from evenhand.data.predictions import is_flagged
from evenhand.errors import InputError, listing, shorten
from evenhand.io.in_memory import as_column
from evenhand.models.base import OpenHosted, TrainedModel
from evenhand.models.references import ModelReference
from evenhand.models.store import save_model
from evenhand.specs import Spec
from evenhand.spelling import option

_COPY = "base"
# Another device, or half precision, moves a score by less. Any retraining moves it by more.
_MEAN_TOLERANCE, _MAX_TOLERANCE = 0.005, 0.05
_EDGE = 1e-12
_BEING_OPENED: ContextVar[tuple[Path, ...]] = ContextVar("being opened", default=())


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
    own_cut: float | None = None
    """Of a hosted model that decides: the score that best divides its decisions."""

    @property
    def model(self) -> Model:
        return self.reference.model

    @property
    def is_two_sided(self) -> bool:
        return bool(self.scheme.positive) or len(self.scheme.classes) == 2

    @cached_property
    def source(self) -> ModelClassifier:
        scheme, labels = self.scheme, as_column(list(self.scheme.classes), "labels")
        # Of two classes that are equals, the score is the second one's.
        positive = scheme.positive or (scheme.classes[1:] if self.is_two_sided else ())
        source = ModelClassifier(
            "", self.reference, self.threshold, labels, positive, own_cut=self.own_cut
        )
        if not scheme.positive and None in map(scheme.index, self.model.classes):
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
        """First, any sign that a hosted model is not the one that was repaired."""
        name, model, notes = self.reference.name, self.model, []
        then = (self.reference.saved or {}).get("endpoint")
        if then and isinstance(model, OpenHosted) and (now := model.saved["endpoint"]) != then:
            notes.append(
                f"{name} was repaired at {shorten(then, 200)}, and is now called at {now}. If "
                "that is another model, run `evenhand repair` again."
            )
        if self.versions and (new := sorted(set(self.answered_by) - set(self.versions))):
            notes.append(
                f"{name} now answers as {listing(new)}, and was {listing(self.versions)} when it "
                "was repaired. Run `evenhand repair` again."
            )
        return [*notes, *model.caveats(texts)]

    @property
    def answered_by(self) -> list[str]:
        names: Any = remote.usage()["answered_by"] if (remote := self.model.remote) else []
        return list(names)

    def with_calls(self, limit: CallLimit, refresh: bool) -> Self:
        if not self.model.remote:
            return self
        return replace(self, reference=replace(self.reference, max_calls=limit, refresh=refresh))

    def with_own_cut(self, texts: list[str]) -> Self:
        """Find where a vendor's decision turns, since that is seldom 0.5 and it does not say.

        Scores on the wrong side of the cut are moved to it, and so lose their order.
        """
        model = self.model
        if not (self.decides_remotely and model.gives_scores and self.is_two_sided):
            return self
        probabilities, decisions = classify(model, texts)
        flagged = self.source.match.flagged
        scores, flags = flagged_scores(model, probabilities, flagged), flagged[decisions]
        distinct, codes = np.unique(scores, return_inverse=True)
        if len(distinct) < 2 or (flags == is_flagged(scores)).all():
            return self
        # For a cut just above each score: the unflagged rows below it, less the flagged ones.
        at = int(np.bincount(codes, np.where(flags, -1, 1)).cumsum()[:-1].argmax())
        return replace(self, own_cut=float(distinct[at : at + 2].mean()))

    @property
    def decides_remotely(self) -> bool:
        model = self.model
        return self.threshold is None and isinstance(model, OwnRuleModel) and bool(model.remote)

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
        return {
            "model_positive": [str(label) for label in self.reference.positive],
            **place,
            "classes": self.scheme.classes,
            "positive": self.scheme.positive,
            "threshold": self.threshold,
            "probes": probes,
            "probe_scores": self._fingerprint(probes).tolist(),
            "versions": list(self.versions),
            "own_cut": self.own_cut,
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
        frozen = replace(frozen, own_cut=saved.get("own_cut"))
        try:
            # Opening a hosted model makes no call, and shows at once whether it may be used.
            with _opening(folder):
                _ = frozen.model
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
        if isinstance(model, OpenHosted):
            own = {"model_positive": list(model.positive)}
            return {"name": model.reference, "hosted": model.saved, **own}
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


def _opening(folder: Path) -> AbstractContextManager[None]:
    if (place := folder.resolve()) in _BEING_OPENED.get():
        raise InputError("That leads back to this folder. Restore the model that was there.")
    return holding(_BEING_OPENED, (*_BEING_OPENED.get(), place))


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
        *(each / saved["as_given"] for each in folder.absolute().parents),
    ]
    for place in places:
        if place.exists() and place.resolve() != folder.resolve():
            return str(saved["form"]).replace("{}", str(place.absolute()), 1)
    raise InputError(
        f"{folder} corrects the model at {path}, which is missing. Put it back, or copy it to "
        f"{folder / path.name}."
    )
