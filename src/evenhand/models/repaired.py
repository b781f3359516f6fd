"""A frozen model, or a column of its scores, with a correction on top."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import expit

from evenhand.arrays import Floats
from evenhand.classifiers.calls import CallLimit, Remote
from evenhand.classifiers.classifier import scores_in
from evenhand.classifiers.logged import verdicts_as_scores
from evenhand.classifiers.model import Model, record_training, softmax
from evenhand.data.labels import Label, LabelScheme
from evenhand.data.meanings import UNNAMED
from evenhand.errors import InputError, counted
from evenhand.io.in_memory import as_column
from evenhand.io.table import Column
from evenhand.models.base import TrainedModel
from evenhand.models.correction import Correction, ScoreScale
from evenhand.models.frozen import FrozenModel
from evenhand.spelling import option


@dataclass(frozen=True, eq=False, repr=False)
class RepairedModel(TrainedModel):
    """Its score is cut at 0.5, wherever the frozen model's was."""

    kind = "repaired"

    scheme: LabelScheme
    scale: ScoreScale | None
    """None for many classes, where there is no one score."""
    base: FrozenModel | None
    """None if the caller brings the frozen model's scores."""
    correction: Correction | None = None
    """None leaves the frozen model's ranking as it is."""
    shift: float = 0.0
    base_scores: Floats | None = None
    """Set by `given`. A single score serves every text, as when one text is explained."""
    notes: Sequence[str] = ()

    @property
    def needs_scores(self) -> bool:
        return self.base is None and self.base_scores is None

    @property
    def remote(self) -> Remote | None:
        return self.base.model.remote if self.base else None

    def given(self, scores: Column) -> Model:
        if self.base is not None or self.scale is None:
            return super().given(scores)
        numbers = scores_or_decisions(scores, self.scale.threshold, self.scheme)
        return self._with(base_scores=numbers, notes=self.scale.check(numbers, scores))

    def predict_proba(self, texts: Iterable[str | None], scores: Any = None) -> Floats:
        if scores is None:
            return super().predict_proba(texts)
        return self._given_each(texts := list(texts), scores).predict_proba(texts)

    def predict(self, texts: Iterable[str | None], scores: Any = None) -> list[Label]:
        if scores is None:
            return super().predict(texts)
        return self._given_each(texts := list(texts), scores).predict(texts)

    def unanswered(self, texts: Sequence[str]) -> list[str | None]:
        return self.base.model.unanswered(texts) if self.base else super().unanswered(texts)

    def caveats(self, texts: Sequence[str]) -> list[str]:
        own = self.correction and self.correction.featuriser.caveats(
            texts, "it has little to go by"
        )
        return [*self.notes, *(self.base.caveats(texts) if self.base else []), *(own or [])]

    def shifted(self, log_odds: float) -> Self:
        return self._with(shift=self.shift + log_odds)

    def with_calls(self, limit: CallLimit, refresh: bool) -> Self:
        return self._with(base=self.base and self.base.with_calls(limit, refresh))

    def _probabilities(self, texts: list[str]) -> Floats:
        if self.base is not None:
            scores = self.base.scores(texts)
        elif self.base_scores is not None:
            scores = np.broadcast_to(self.base_scores, len(texts))
        else:
            raise InputError(
                f"This model corrects another model's {self.scale}, so it needs each text's score "
                f"too. Pass it with {option('--score')}."
            )
        base = base_log_odds(scores, self.scale)
        log_odds = self.correction.log_odds(base, texts) if self.correction else base
        return probabilities_of(log_odds + self.shift, self.scheme)

    def _given_each(self, texts: list[str | None], scores: Any) -> Model:
        column = as_column(scores, "scores")
        if len(column) != len(texts):
            raise InputError(
                f"There are {counted(len(texts), 'text')} and {counted(len(column), 'score')}. "
                "Pass one score for each text."
            )
        model = self.given(column)
        for note in getattr(model, "notes", ()):
            warnings.warn(note, stacklevel=3)
        return model

    def _with(self, **changes: Any) -> Self:
        changed = replace(self, **changes)
        record_training(changed, self.training_hashes)
        return changed

    def write(self, folder: Path) -> dict[str, Any]:
        return {
            "scale": self.scale and asdict(self.scale),
            "base": self.base and self.base.write(folder),
            "correction": self.correction and self.correction.write(folder),
            "shift": self.shift,
        }

    @classmethod
    def read(cls, folder: Path, scheme: LabelScheme, settings: dict[str, Any], trust: bool) -> Self:
        scale, base, correction = (settings[name] for name in ("scale", "base", "correction"))
        return cls(
            scheme,
            scale and ScoreScale(**scale),
            base and FrozenModel.read(folder, base, trust),
            correction and Correction.read(folder, correction),
            float(settings["shift"]),
        )


def scores_or_decisions(column: Column, threshold: float, scheme: LabelScheme) -> Floats:
    """Decisions, as labels or as yes and no, become 0 and 1."""
    try:
        return scores_in(column, threshold)
    except InputError:
        spellings, codes = column.distinct()
        known = [at for at in map(scheme.index, spellings) if at is not None]
        if len(known) == len(spellings) and (codes >= 0).all():
            return scheme.flagged[known].astype(np.float64)[codes]
        return scores_in(verdicts_as_scores(column, UNNAMED), threshold)


def base_log_odds(scores: Floats, scale: ScoreScale | None) -> Floats:
    """Rows × outputs, from what `FrozenModel.scores` gives."""
    return scores if scale is None else scale.log_odds(scores)[:, None]


def probabilities_of(log_odds: Floats, scheme: LabelScheme) -> Floats:
    if log_odds.shape[1] > 1:
        return softmax(log_odds)
    is_upper = scheme.flagged if scheme.positive else np.array([False, True])
    return np.asarray(expit(np.where(is_upper, log_odds, -log_odds)))
