"""What is repaired: a column of scores, any model, or a checkpoint's own last layer.

Each gives its log-odds and features for some rows, and turns the search's choice into a model.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.special import logit

from evenhand.arrays import Floats
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.errors import InputError, listing
from evenhand.methods.repair.search import Mix
from evenhand.methods.repair.signals import Fit
from evenhand.models.base import TrainedModel
from evenhand.models.correction import Correction, Linear, ScoreScale
from evenhand.models.features import NGRAMS, Features, Featuriser
from evenhand.models.frozen import FrozenModel
from evenhand.models.repaired import RepairedModel, base_log_odds
from evenhand.progress import step
from evenhand.spelling import option

if TYPE_CHECKING:
    from evenhand.models.neural.encoder import HubClassifier

_PROBES, _WORDS_IN_A_PROBE = 32, 4


@dataclass(frozen=True)
class Subject:
    """A frozen model's scores for the labelled rows, to be corrected from their texts."""

    data: Dataset
    scores: Floats
    threshold: float
    base: FrozenModel | None
    feature_names: str = NGRAMS

    @cached_property
    def scale(self) -> ScoreScale | None:
        return None if self.scores.ndim > 1 else ScoreScale.of(self.scores, self.threshold)

    def log_odds(self, scores: Floats) -> Floats:
        return base_log_odds(scores, self.scale)

    @property
    def features(self) -> Features:
        return self._vectorised[1]

    def features_of(self, texts: list[str]) -> Features:
        return self._vectorised[0].transform(texts)

    def model(self, mix: Mix | None, fit: Fit) -> TrainedModel:
        """Without a mix, the frozen model itself, with its threshold moved to 0.5."""
        base = self.base and replace(self.base, probes=self._probes, versions=self.base.answered_by)
        model = RepairedModel(self.data.scheme, self.scale, base)
        if mix is None:
            return model
        if not (mix.labels.any() or mix.groups.any() or mix.trust.any()) and self.scale:
            # Only the threshold moves. This undoes `softened`.
            return model.shifted(float(2 * np.sinh(mix.offsets[0] / mix.base / 2)))
        text = _text_part(mix, fit)
        correction = Correction(
            self._vectorised[0], mix.base, text, fit.groups, mix.groups, mix.trust
        )
        return replace(model, correction=correction)

    @cached_property
    def _vectorised(self) -> tuple[Featuriser, Features]:
        with step("Reading the texts"):
            featuriser, ngrams = Featuriser.fit(self.data.texts, self.feature_names)
        return featuriser, featuriser.transform(self.data.texts, ngrams)

    @cached_property
    def _probes(self) -> list[str]:
        """Runs of common words, and of words that go with high scores: never a user's text."""
        featuriser, features = self._vectorised
        words, present = (
            np.array(list(featuriser.ngrams.words.vocabulary), object),
            features.words_present(),
        )
        log_odds = self.log_odds(self.scores)[:, -1]
        probes = []
        for worth in (np.ones(len(log_odds)), log_odds - log_odds.mean()):
            chosen = words[np.argsort(-(present.T @ worth))[: _PROBES * _WORDS_IN_A_PROBE]]
            probes += [" ".join(chosen[at::_PROBES]) for at in range(min(_PROBES, len(chosen)))]
        return probes


@dataclass(frozen=True)
class LastLayer(Subject):
    """A Hugging Face classifier, whose last layer takes the correction."""

    @property
    def features(self) -> Features:
        return self.features_of(self.data.texts)

    def features_of(self, texts: list[str]) -> Features:
        encoder: Any = self._classifier.encoder
        return Features(sparse.csr_array((len(texts), 0), dtype=np.float32), encoder.vectors(texts))

    def model(self, mix: Mix | None, fit: Fit) -> TrainedModel:
        from evenhand.models.neural.last_layer import RefittedClassifier

        assert self.base is not None
        classes, change = self._classifier.classes, fit.labels[0]
        if mix is None:
            change = change.times(np.zeros((len(change.intercepts),) * 2))
        else:
            # Dividing by the frozen model's share changes no decision, and keeps its own weights.
            change = _text_part(mix, fit).plus(fit.groups.times(mix.groups))
            change = change.times(np.eye(len(mix.offsets)) / mix.base)
        if self.scale:
            flagged = self.base.source.match.flagged
            change = change.shifted(-logit(np.clip(self.threshold, 1e-12, 1 - 1e-12)))
            change = change.times(flagged[None].astype(np.float64))
        else:
            flagged = np.zeros(len(classes), dtype=bool)
            change = change.times(np.eye(len(self.data.scheme.classes))[:, self.base.class_labels])
        positive = [label for label, is_on in zip(classes, flagged, strict=True) if is_on]
        scheme = LabelScheme(classes, tuple(positive) if self.data.scheme.positive else ())
        model = RefittedClassifier.of(self._classifier, scheme)
        return model.changed(change.weights.astype(np.float64), change.intercepts)

    @property
    def _classifier(self) -> "HubClassifier":
        model: Any = self.base and self.base.model
        return model  # type: ignore[no-any-return]


def _text_part(mix: Mix, fit: Fit) -> Linear:
    same = np.eye(len(mix.offsets))
    parts = (each.times(amount * same) for each, amount in zip(fit.labels, mix.labels, strict=True))
    return reduce(Linear.plus, parts).shifted(mix.offsets)


def subject_of_model(data: Dataset, base: FrozenModel, features: str | None) -> Subject:
    kind = Subject
    # Only a neural model has an encoder, and asking anything more of it would import torch.
    if features is None and {"encoder", "classifier"} & set(vars(base.model)):
        from evenhand.models.neural.last_layer import with_cached_features

        if classifier := with_cached_features(base.model):
            kind = LastLayer
            base = replace(base, reference=replace(base.reference, given=classifier))
    with step("Scoring the texts with your model"):
        base = base.with_own_cut(data.texts)
        scores = base.scores(data.texts)
    return kind(data, scores, base.source.cut, base, features or NGRAMS)


def require_one_score(scheme: LabelScheme) -> None:
    if not scheme.positive:
        raise InputError(
            f"A score says how likely a row is to be flagged, and the labels are: "
            f"{listing(scheme.classes)}. Name the one that it scores with {option('--positive')}."
        )
