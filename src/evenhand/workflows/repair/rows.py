"""The labelled rows with the scores of the user's own model, checked and ready for a repair."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from evenhand.arrays import Bools, Floats, Ints
from evenhand.classifiers.classifier import ScoreColumn
from evenhand.classifiers.model import training_row_warnings
from evenhand.data.dataset import Dataset
from evenhand.data.predictions import DEFAULT_THRESHOLD, Predictions
from evenhand.data.splits import units_of
from evenhand.errors import InputError, counted, listing
from evenhand.io.table import Column
from evenhand.models.features import NGRAMS, embedder_of
from evenhand.models.frozen import FrozenModel
from evenhand.models.references import ModelReference
from evenhand.models.repair.model import base_log_odds, scores_or_decisions
from evenhand.models.repair.score_scale import ScoreScale, tiers_reached
from evenhand.progress import step
from evenhand.scan.experiment import ExperimentData, UnlabelledRows, leak_warnings
from evenhand.spelling import option
from evenhand.stats.harm import Limits
from evenhand.stats.unanswered import Unanswered

if TYPE_CHECKING:
    from evenhand.models.neural.encoder import HubClassifier

FEWEST_OF_A_CLASS = 10
# The optimiser has an amount for each class and group, and its work grows with their square.
MAX_CLASSES = 30
# The safety test's guarantee covers the groups with this share of the traffic.
_LARGE_SHARE = 0.05


@dataclass(frozen=True)
class Settings:
    reference: ModelReference | None
    """None if the scores are a column of the data."""
    thresholds: tuple[float, ...]
    """In ascending order. Without any, the model's own rule decides, or else 0.5."""
    only_unflag: bool
    features: str | None
    limits: Limits
    seed: int

    @property
    def allows_last_layer(self) -> bool:
        """One linear layer cannot cut each tier apart, or promise to add no flag."""
        return self.features is None and len(self.thresholds) < 2 and not self.only_unflag


@dataclass(frozen=True)
class ScoredRows:
    data: Dataset
    scores: Floats
    """For many classes, each row's centred log-probabilities."""
    thresholds: tuple[float, ...]
    """Many classes have none."""
    scale: ScoreScale | None
    frozen: FrozenModel | None = None
    """None if the scores are a column of the data."""
    checkpoint: "HubClassifier | None" = None
    """Set if the repair is to be a new last layer."""
    warnings: tuple[str, ...] = ()
    unlabelled: Self | None = None
    """The rest of the log or the sample, if not every row has a label."""

    @cached_property
    def log_odds(self) -> Floats:
        return base_log_odds(self.scores, self.scale)

    @cached_property
    def decisions(self) -> Ints:
        """How many of the thresholds each row is flagged at or, for many classes, its class."""
        if self.scale is None:
            return np.asarray(self.scores.argmax(axis=1))
        return tiers_reached(self.scores, self.thresholds)

    def test_rows(self, experiment: ExperimentData) -> Self:
        """The experiment's test rows, scored by the same model."""
        assert experiment.test is not None
        test = _two_sided(experiment.test, experiment.gap.kind)
        warnings = leak_warnings(self.data.texts, test.texts, "the repair")
        if self.frozen:
            test, unanswered = _answered(test, self.frozen)
            warnings += [*unanswered, *training_row_warnings(self.frozen.model, test.texts)]
            scores = self.frozen.scores(test.texts)
        else:
            assert self.scale is not None
            column = experiment.scores[1]
            scores = scores_or_decisions(column, self.thresholds[0], experiment.data.scheme)
            warnings += self.scale.check(scores, column)
        rest = self.scored_like(beside) if (beside := experiment.unlabelled[1]) else None
        return replace(self, data=test, scores=scores, warnings=tuple(warnings), unlabelled=rest)

    def scored_like(self, rows: UnlabelledRows) -> Self:
        """Unlabelled rows, scored by the same model."""
        data = replace(rows.data, scheme=self.data.scheme)
        if self.frozen:
            data, _ = _answered(data, self.frozen)
            return replace(self, data=data, scores=self.frozen.scores(data.texts))
        assert rows.scores is not None
        scores = scores_or_decisions(rows.scores, self.thresholds[0], rows.data.scheme)
        return replace(self, data=data, scores=scores)

    def only_flagged(self) -> Self:
        flagged = np.flatnonzero(self.decisions)
        return replace(self, data=self.data.take(flagged), scores=self.scores[flagged])


def scored_rows(experiment: ExperimentData, settings: Settings, folds: int) -> ScoredRows:
    if experiment.gap.kind == "tpr" and (settings.only_unflag or len(settings.thresholds) > 1):
        flag = option("--only-unflag", True) if settings.only_unflag else "more than one threshold"
        raise InputError(
            f"{option('--gap', 'tpr')} evens out the recall of every class at one threshold, so it "
            f"cannot be used with {flag}. Pass only one of the two."
        )
    data = _two_sided(experiment.data, experiment.gap.kind)
    _require_enough(data, folds)
    if settings.reference is None:
        rows = _of_column(experiment, data, settings.thresholds)
    else:
        rows = _of_model(experiment, data, settings.reference, settings, folds)
    if not (unlabelled := experiment.unlabelled[0]):
        return rows
    rest = rows.scored_like(unlabelled)
    if rows.data.scheme.positive:
        _require_labels_for_changes(rows, rest, settings.only_unflag)
    return replace(rows, unlabelled=rest)


def _require_labels_for_changes(rows: ScoredRows, rest: ScoredRows, only_unflag: bool) -> None:
    """A repair would change such rows unseen, so its limits could not hold in their group."""
    names = ["the data", *(f'"{name}"' for name in rows.data.groups.names)]

    def masses(part: ScoredRows, chosen: Bools | bool) -> Floats:
        weights = part.data.traffic * chosen
        return np.append(weights.sum(), weights @ part.data.groups.matrix)

    # The labelled rows' weights already count the rows that they stand for.
    is_unknown = ~np.isin(np.asarray(rest.data.strata), np.asarray(rows.data.strata))
    traffic = masses(rows, True) + masses(rest, is_unknown)
    for is_flagged in (True,) if only_unflag else (True, False):
        known = masses(rows, (rows.decisions > 0) == is_flagged)
        unknown = masses(rest, is_unknown & ((rest.decisions > 0) == is_flagged))
        is_blind = (known == 0) & (unknown > _LARGE_SHARE * traffic)
        if len(blind := np.flatnonzero(is_blind & (traffic >= _LARGE_SHARE * traffic[0]))):
            kind, change = ("flagged", "unflagging") if is_flagged else ("unflagged", "flagging")
            other = "" if is_flagged else f", or pass {option('--only-unflag', True)}"
            raise InputError(
                f"No {kind} row of {names[blind[0]]} has a label, so a repair cannot tell whether "
                f"{change} such rows does harm. Label some of them{other}."
            )


def _of_column(experiment: ExperimentData, data: Dataset, given: tuple[float, ...]) -> ScoredRows:
    labels, thresholds = experiment.data.scheme, given or (DEFAULT_THRESHOLD,)
    if not labels.positive:
        raise InputError(
            f"A score says how likely a row is to be flagged, and the labels are: "
            f"{listing(labels.classes)}. Name the one that it scores with {option('--positive')}."
        )
    scores = scores_or_decisions(experiment.scores[0], thresholds[0], labels)
    if not (given or (scores.min() >= 0 and scores.max() <= 1 + 1e-6)):
        raise InputError(
            f"The scores run from {scores.min():g} to {scores.max():g}, so 0.5 is unlikely to "
            f"be where you cut them. Pass that score as {option('--threshold')}."
        )
    # Reading the rows has checked for scores that lie on the lowest threshold.
    higher = (ScoreColumn("", each).check_scores(experiment.scores[0]) for each in thresholds[1:])
    scale = ScoreScale.of(scores, thresholds[0])
    return ScoredRows(data, scores, thresholds, scale, warnings=tuple(chain(*higher)))


def _of_model(
    experiment: ExperimentData,
    data: Dataset,
    reference: ModelReference,
    settings: Settings,
    folds: int,
) -> ScoredRows:
    # An encoder that cannot be had is refused before a hosted model is paid.
    embedder_of(settings.features or NGRAMS)
    labels, given = experiment.data.scheme, settings.thresholds
    frozen = FrozenModel(reference, labels, given[0] if given else None)
    if frozen.model.needs_scores:
        raise InputError(
            f"{reference.name} is already a repair of some scores. Repair those scores again, "
            f"with {option('--score')}."
        )
    if given and not frozen.is_two_sided:
        raise InputError(
            f"With {len(labels.classes)} classes there is no one score to cut. "
            f"Leave out {option('--threshold')}."
        )
    data, warnings = _answered(data, frozen)
    _require_enough(data, folds)
    model, checkpoint = frozen.model, None
    warnings += [*model.caveats(data.texts), *training_row_warnings(model, data.texts)]
    # Only a neural model has an encoder, and asking anything more of it would import torch.
    if settings.allows_last_layer and {"encoder", "classifier"} & set(vars(model)):
        from evenhand.models.neural.last_layer import with_cached_features

        if checkpoint := with_cached_features(model):
            cut = frozen.source.cut if frozen.is_two_sided else None
            frozen = FrozenModel(replace(reference, given=checkpoint), labels, cut)
    with step("Scoring the texts with your model"):
        frozen = frozen.with_own_cut(data.texts)
        scores = frozen.scores(data.texts)
    if not frozen.is_two_sided:
        return ScoredRows(data, scores, (), None, frozen, checkpoint, tuple(warnings))
    thresholds = given or (frozen.source.cut,)
    scale = ScoreScale.of(scores, thresholds[0])
    return ScoredRows(data, scores, thresholds, scale, frozen, checkpoint, tuple(warnings))


def _two_sided(data: Dataset, kind: str) -> Dataset:
    """A repair corrects one score, so the flagged labels count as one, as do the others."""
    if not data.scheme.positive or len(data.scheme.classes) == 2:
        return data
    if kind == "tpr":
        raise InputError(
            f"{option('--gap', 'tpr')} compares every class, and {option('--positive')} merges "
            "them into flagged or not. Pass only one."
        )
    merged_labels = Predictions.on(data, data.labels).binarised()
    return replace(data, scheme=merged_labels.scheme, labels=merged_labels.labels)


def _require_enough(data: Dataset, folds: int) -> None:
    if len(classes := data.scheme.classes) > MAX_CLASSES:
        raise InputError(
            f"There are {len(classes)} classes, and a repair takes {MAX_CLASSES} at most."
        )
    units, fewest = units_of(data.texts, data.together), max(FEWEST_OF_A_CLASS, folds)
    for label, name in enumerate(classes):
        if (count := len(np.unique(units[(data.labels == label) & (data.weights > 0)]))) < fewest:
            noun = "different text" if data.together is None else "separate cluster"
            raise InputError(
                f'The label "{name}" is on {counted(count, noun)}, and a repair needs at least '
                f"{fewest}, and in practice some hundreds. Label more rows."
            )


def _answered(data: Dataset, base: FrozenModel) -> tuple[Dataset, list[str]]:
    """Without the rows that a hosted model gives no answer for."""
    if not (remote := base.model.remote):
        return data, []
    remote.announce(data.texts)
    reasons = pl.Series(base.model.unanswered(data.texts), dtype=pl.String)
    warnings = Unanswered.of(Column(reasons, "", data.rows), data.groups).warnings
    return data.take(np.flatnonzero(reasons.is_null().to_numpy())), warnings
