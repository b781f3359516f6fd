"""A frozen model, or a column of its scores, with a correction on top."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, Self

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.classifiers.calls import CallLimit, Remote
from evenhand.classifiers.classifier import scores_in
from evenhand.classifiers.logged import verdicts_as_scores
from evenhand.classifiers.model import Model, record_training, softmax
from evenhand.data.labels import Label, LabelScheme
from evenhand.data.meanings import UNNAMED
from evenhand.data.predictions import DEFAULT_THRESHOLD
from evenhand.errors import InputError, counted, note_if_any
from evenhand.io.in_memory import as_column
from evenhand.io.table import Column
from evenhand.models.base import TrainedModel
from evenhand.models.frozen import FrozenModel
from evenhand.models.repair.changes import Changes
from evenhand.models.repair.correction import Correction
from evenhand.models.repair.score_scale import ScoreScale, moved_to, tiers_reached
from evenhand.spelling import option


@dataclass(frozen=True)
class Repaired:
    """What a repair made of some texts."""

    probabilities: Floats
    log_odds: Floats
    """The correction's own. Unlike a score, they move with every word."""
    decisions: Ints
    """How many of the thresholds each text is flagged at or, for many classes, its class."""
    changes: Sequence[Changes] = ()
    """For each threshold."""
    unfamiliar: int = 0
    """How many texts were so unlike the labelled ones that the frozen model's decision stood."""

    @property
    def warnings(self) -> list[str]:
        note = "Your model's decision stands for {} unlike any that the repair was fitted on."
        return note_if_any(note, self.unfamiliar, "text")


@dataclass(frozen=True, eq=False, repr=False)
class RepairedModel(TrainedModel):
    """Its score is on the frozen model's scale, and is cut at the same thresholds.

    Where that scale does not run from 0 to 1, neither do the columns of `predict_proba`.
    """

    kind = "repaired, format 2"
    hashes_outlines = True

    scheme: LabelScheme
    scale: ScoreScale | None
    """None for many classes, where there is no one score."""
    base: FrozenModel | None
    """None if the caller brings the frozen model's scores."""
    correction: Correction | None = None
    """None leaves the frozen model as it is."""
    thresholds: tuple[float, ...] = ()
    """The user's tiers, in ascending order. Many classes have none."""
    forecast: Sequence[Changes] = ()
    """For each tier: what the correction changed in labelled rows that it had not seen."""
    base_scores: Floats | None = None
    """Set by `given`. A single score serves every text, as when one text is explained."""
    notes: Sequence[str] = ()

    @property
    def needs_scores(self) -> bool:
        return self.base is None and self.base_scores is None

    @property
    def threshold(self) -> float:
        return self.thresholds[0] if self.thresholds else DEFAULT_THRESHOLD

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
        return [*self.notes, *(self.base.caveats(texts) if self.base else [])]

    def shifted(self, log_odds: float) -> Self:
        raise InputError("A repair keeps your thresholds. To move one, repair the model again.")

    def with_calls(self, limit: CallLimit, refresh: bool) -> Self:
        return self._with(base=self.base and self.base.with_calls(limit, refresh))

    def repaired(self, texts: list[str]) -> Repaired:
        """The probabilities, with what it took to change the frozen model's."""
        return self.corrected(self.frozen_scores(texts), texts)

    def corrected(self, scores: Floats, texts: list[str]) -> Repaired:
        """`scores` are the frozen model's for these texts."""
        base, is_familiar = base_log_odds(scores, self.scale), np.ones(len(texts), dtype=bool)
        if self.scale is None:
            log_odds = base
            if self.correction:
                log_odds, is_familiar = self.correction.log_odds(base, texts)
            log_odds = np.where(is_familiar[:, None], log_odds, base)
            return Repaired(
                softmax(log_odds), log_odds, log_odds.argmax(axis=1), (), int((~is_familiar).sum())
            )
        before = after = tiers_reached(scores, self.thresholds)
        if self.correction:
            risks = self.correction.risks(base, before, texts)
            after = risks.tiers_reached(before, self.correction.cuts)
            base, is_familiar = risks.plain[:, None], risks.is_familiar
        moved = moved_to(scores, after, self.thresholds, self.scale.unit)[:, None]
        other = -moved if self.scale.kind == "margins" else self.scale.unit - moved
        seen = zip_longest(Changes.by_tier(before, after, self.thresholds), self.forecast)
        changes = [replace(own, forecast=forecast) for own, forecast in seen]
        probabilities = np.where(upper_class(self.scheme), moved, other)
        return Repaired(probabilities, base, after, changes, int((~is_familiar).sum()))

    def frozen_scores(self, texts: list[str]) -> Floats:
        if self.base is not None:
            return self.base.scores(texts)
        if self.base_scores is not None:
            return np.broadcast_to(self.base_scores, len(texts))
        raise InputError(
            f"This model corrects another model's {self.scale}, so it needs each text's score "
            f"too. Pass it with {option('--score')}."
        )

    def _probabilities(self, texts: list[str]) -> Floats:
        return self.repaired(texts).probabilities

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
            "thresholds": self.thresholds,
            "forecast": [each.to_dict() for each in self.forecast],
        }

    @classmethod
    def read(cls, folder: Path, scheme: LabelScheme, settings: dict[str, Any], trust: bool) -> Self:
        scale, base, correction = (settings[name] for name in ("scale", "base", "correction"))
        return cls(
            scheme,
            scale and ScoreScale(**scale),
            base and FrozenModel.read(folder, base, trust),
            correction and Correction.read(folder, correction),
            tuple(map(float, settings["thresholds"])),
            [Changes(**each) for each in settings["forecast"]],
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


def upper_class(scheme: LabelScheme) -> Bools:
    """Of two classes, the one that a high score stands for: the flagged one, or else the last."""
    return scheme.flagged if scheme.positive else np.array([False, True])
