"""Fit a repair on the scored rows, as a correction on top or as a new last layer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic

import numpy as np
from threadpoolctl import threadpool_limits

from evenhand.arrays import Bools, Floats, Ints
from evenhand.classifiers.model import hashes_of, outlines_of, record_training
from evenhand.data.labels import LabelScheme
from evenhand.data.splits import units_of
from evenhand.methods.base import MethodResult
from evenhand.methods.evasion import Evasion, measure_evasion
from evenhand.methods.repair.last_layer import LayerChange, repair_last_layer
from evenhand.methods.repair.problem import Built, Found, RepairProblem
from evenhand.methods.repair.tpr import repair_tpr_by_words
from evenhand.methods.repair.words import repair_by_words
from evenhand.models.base import TrainedModel
from evenhand.models.features import NGRAMS, embedder_of
from evenhand.models.repair.changes import Changes
from evenhand.models.repair.correction import Correction, Cuts
from evenhand.models.repair.lexicon import Lexicon
from evenhand.models.repair.model import RepairedModel, base_log_odds
from evenhand.models.repair.score_scale import tiers_reached
from evenhand.options import check_seed
from evenhand.scan.experiment import ExperimentData
from evenhand.workflows.repair.rows import ScoredRows, Settings, scored_rows

DEFAULT_FOLDS = 5

_PROBES, _WORDS_IN_A_PROBE = 32, 4
_MOST_ROWS_FOR_PROBES = 5000


@dataclass(frozen=True)
class Repair(ABC, Generic[Built]):
    """The search on some rows, and the models that follow from it."""

    rows: ScoredRows
    problem: RepairProblem
    settings: Settings

    @abstractmethod
    def _search(self) -> Found[Built]: ...

    @abstractmethod
    def model_of(self, built: Built | None) -> TrainedModel:
        """Without anything built, the user's own model."""

    @abstractmethod
    def applied(self, built: Built, scores: Floats, texts: list[str]) -> tuple[Floats, Ints]:
        """Its log-odds for any texts, and its decisions in the terms of `ScoredRows.decisions`."""

    def retrained_log_odds(self, rows: ScoredRows) -> Floats:
        return self.applied(self.found.retrained, rows.scores, rows.data.texts)[0]

    @cached_property
    def found(self) -> Found[Built]:
        # One thread sums in the same order on every machine.
        with threadpool_limits(1, user_api="blas"):
            return self._search()

    @cached_property
    def baseline(self) -> TrainedModel:
        return self.model_of(None)

    @cached_property
    def result(self) -> MethodResult:
        found, warnings = self.found, self.rows.warnings
        if found.chosen is None:
            kept = f"Your model was kept: {found.obstacle}."
            return MethodResult(self.baseline, None, found.facts, kept=kept, warnings=warnings)
        model = self.model_of(found.chosen)
        record_training(model, np.unique(hashes_of(outlines_of(self.rows.data.texts))))
        return MethodResult(model, None, found.facts, warnings=warnings)

    def evasion(self, built: Built | None, rows: ScoredRows) -> Evasion:
        """The user's model is asked about the padded texts too, unless that would cost calls."""
        frozen = rows.frozen if rows.frozen and not rows.frozen.model.remote else None

        def scores_of(texts: list[str], origins: Ints) -> Floats:
            return frozen.scores(texts) if frozen else rows.scores[origins]

        def before(texts: list[str], origins: Ints) -> tuple[Floats, Bools]:
            log_odds = base_log_odds(scores_of(texts, origins), rows.scale)[:, 0]
            return log_odds, log_odds > 0

        def after(texts: list[str], origins: Ints) -> tuple[Floats, Bools]:
            if built is None:
                return before(texts, origins)
            log_odds, decisions = self.applied(built, scores_of(texts, origins), texts)
            return log_odds[:, 0], decisions > 0

        return replace(measure_evasion(rows.data, before, after), holds_scores_fixed=not frozen)


class WordRepair(Repair[Correction]):
    @cached_property
    def lexicon(self) -> Lexicon:
        data, embedder = self.rows.data, embedder_of(self.settings.features or NGRAMS)
        return Lexicon.fit(data.texts, units_of(data.texts, data.together), embedder)

    def _search(self) -> Found[Correction]:
        search = repair_by_words if self.problem.gap.kind == "fpr" else repair_tpr_by_words
        return search(self.problem, self.lexicon)

    def model_of(self, built: Correction | None) -> RepairedModel:
        rows, forecast = self.rows, list[Changes]()
        if built is not None:
            tiers, weights = rows.thresholds, rows.data.traffic
            forecast = Changes.by_tier(rows.decisions, self.found.expected, tiers, weights)
        frozen = rows.frozen and replace(
            rows.frozen, probes=self._probes, versions=rows.frozen.answered_by
        )
        return RepairedModel(rows.data.scheme, rows.scale, frozen, built, rows.thresholds, forecast)

    def applied(self, built: Correction, scores: Floats, texts: list[str]) -> tuple[Floats, Ints]:
        rows = self.rows
        model = RepairedModel(rows.data.scheme, rows.scale, None, built, rows.thresholds)
        repaired = model.corrected(scores, texts)
        return repaired.log_odds, repaired.decisions

    def retrained_log_odds(self, rows: ScoredRows) -> Floats:
        if self.problem.gap.kind == "tpr":
            return super().retrained_log_odds(rows)
        # With every flag in doubt, every flagged text gets its second reading.
        control = replace(self.found.retrained, cuts=[Cuts(keep=np.finfo(float).max.item())])
        flags = tiers_reached(rows.scores, rows.thresholds[:1])
        return control.risks(rows.log_odds, flags, rows.data.texts).at_one_cut(flags)[:, None]

    @cached_property
    def _probes(self) -> list[str]:
        """Runs of common words, and of words that go with high scores: never a user's text."""
        words, rows = self.lexicon.single_words, slice(_MOST_ROWS_FOR_PROBES)
        reading = replace(self.lexicon, embedder=None).reading(self.rows.data.texts[rows])
        present = reading.terms @ reading.parts[:, [self.lexicon.words[word] for word in words]]
        log_odds, probes = self.rows.log_odds[rows, -1], list[str]()
        for worth in (np.ones(len(log_odds)), log_odds - log_odds.mean()):
            order = np.argsort(-(present.T @ worth), kind="stable")[: _PROBES * _WORDS_IN_A_PROBE]
            runs = (order[at::_PROBES] for at in range(min(_PROBES, len(order))))
            probes += [" ".join(words[at] for at in run) for run in runs]
        return probes


class LastLayerRepair(Repair[LayerChange]):
    def _search(self) -> Found[LayerChange]:
        vectors = self._vectors(self.rows.data.texts)
        return repair_last_layer(
            self.problem, vectors, lambda change: self.evasion(change, self.rows).rise
        )

    def model_of(self, built: LayerChange | None) -> TrainedModel:
        from evenhand.models.neural.last_layer import RefittedClassifier

        rows, frozen, checkpoint = self.rows, self.rows.frozen, self.rows.checkpoint
        assert frozen is not None
        assert checkpoint is not None
        classes = checkpoint.classes
        if rows.scale:
            flagged = frozen.source.match.flagged
            to_classes = flagged[None].astype(np.float64)
        else:
            flagged = np.zeros(len(classes), dtype=bool)
            to_classes = np.eye(len(rows.data.scheme.classes))[:, frozen.class_labels]
        positive = [label for label, is_on in zip(classes, flagged, strict=True) if is_on]
        scheme = LabelScheme(classes, tuple(positive) if rows.data.scheme.positive else ())
        model = RefittedClassifier.of(
            checkpoint, scheme, (*rows.thresholds, checkpoint.threshold)[0]
        )
        if built is None:
            return model
        return model.changed(built.weights @ to_classes, built.offsets @ to_classes)

    def applied(self, built: LayerChange, scores: Floats, texts: list[str]) -> tuple[Floats, Ints]:
        log_odds = built.log_odds(base_log_odds(scores, self.rows.scale), self._vectors(texts))
        decisions = (log_odds[:, 0] > 0).astype(np.int64) if self.rows.scale else log_odds.argmax(1)
        return log_odds, decisions

    def _vectors(self, texts: list[str]) -> Floats:
        encoder: Any = self.rows.checkpoint and self.rows.checkpoint.encoder
        return np.asarray(encoder.vectors(texts), dtype=np.float64)


def fit_repair(
    experiment: ExperimentData, settings: Settings, folds: int = DEFAULT_FOLDS
) -> Repair[Any]:
    check_seed(settings.seed)
    rows = scored_rows(experiment, settings, folds)
    problem = RepairProblem(
        rows.data,
        rows.log_odds,
        rows.decisions,
        experiment.gap,
        settings.limits,
        len(rows.thresholds),
        settings.only_unflag,
        folds,
        settings.seed,
    )
    return (LastLayerRepair if rows.checkpoint else WordRepair)(rows, problem, settings)
