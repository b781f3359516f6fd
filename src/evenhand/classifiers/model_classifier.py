"""The Classifier that runs a Model on the texts, and matches its classes to the data's labels."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress
from typing import Protocol

import numpy as np
import polars as pl

from evenhand.arrays import Bools, Floats, Ints
from evenhand.classifiers.calls import Remote
from evenhand.classifiers.classifier import (
    UNANSWERED_IN_LOG,
    Classifier,
    MergedRows,
    Outputs,
    Scorer,
    scheme_of,
)
from evenhand.classifiers.external import ScoringFunction
from evenhand.classifiers.logged import score_failures
from evenhand.classifiers.model import (
    Model,
    OwnRuleModel,
    classify,
    flagged_scores,
    reading_warnings,
    training_row_warnings,
)
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme, classes_in, refuse_shares
from evenhand.data.predictions import DEFAULT_THRESHOLD, Predictions, is_flagged
from evenhand.errors import InputError, listing, note_if_any
from evenhand.io.table import Column, Table
from evenhand.spelling import both_spellings, option


class ModelHandle(Protocol):
    """A model that is opened when it is first used."""

    @property
    def name(self) -> str: ...

    @property
    def positive(self) -> Sequence[object]:
        """The model's classes that the user named as flagged."""

    @property
    def model(self) -> Model: ...


@dataclass(frozen=True)
class ClassMatch:
    """How a model's classes stand to the data's labels."""

    scheme: LabelScheme
    flagged: Bools
    """For each of the model's classes, whether it counts as flagged."""
    labels: Ints | None
    """The label of each of the model's classes. None if it can say only flagged or not."""


@dataclass(frozen=True)
class ModelClassifier(Classifier):
    """An estimator, a function, a checkpoint or one of our own models, run on a column of texts."""

    handle: ModelHandle
    threshold: float | None = None
    """None leaves the decision to the model."""
    labels: Column | None = field(default=None, repr=False)
    positive: Sequence[object] = ()
    threshold_flag: str = "--threshold"
    own_cut: float | None = None
    """Where the model's own decision was seen to turn."""
    base_scores: str | None = None
    """For a model that was repaired from scores, the column of those scores."""
    also_sends: Sequence[str] = field(default=(), repr=False)
    """Texts that will be scored after the data's, so that one notice gives the whole cost."""
    last_chunk: list[tuple[Table, Floats]] = field(default_factory=list, repr=False, compare=False)
    """With its probabilities. A model's tiers share this list, so that each text is scored once."""

    def __post_init__(self) -> None:
        is_past = self.threshold is not None and not 0 <= self.threshold <= 1
        if is_past and not self._has_own_scale:
            raise InputError(
                f"{option(self.threshold_flag)} is {self.threshold}. Pass a number from 0 to 1."
            )

    @property
    def _has_own_scale(self) -> bool:
        """True of a regression head, and of a repair, whose scale is the frozen model's."""
        model = self.handle.model
        return getattr(model, "activation", None) == "none" or hasattr(model, "thresholds")

    @property
    def columns(self) -> list[str]:
        return [self.column] if self.base_scores is None else [self.column, self.base_scores]

    def model_for(self, chunk: Table) -> Model:
        if self.base_scores is None:
            return self.handle.model
        return self.handle.model.given(chunk.column(self.base_scores, "--score"))

    def describe(self) -> dict[str, object]:
        settings = getattr(self.handle.model, "settings", {})
        usage = self.remote.usage() if self.remote else {}
        cut = self.applied_threshold if self.remote else self.cut
        return {"name": self.handle.name, "threshold": cut, **settings, **usage}

    @property
    def applied_threshold(self) -> float | None:
        has_own_rule = self.threshold is None and isinstance(self.handle.model, OwnRuleModel)
        return None if has_own_rule or not self.match.scheme.positive else self.cut

    @property
    def remote(self) -> Remote | None:
        return self.handle.model.remote

    def announce(self, chunks: Iterable[Table]) -> None:
        if remote := self.remote:
            own = (text for chunk in chunks for text in self._texts(chunk))
            remote.announce(chain(own, self.also_sends))

    def _texts(self, chunk: Table) -> list[str]:
        return chunk.column(self.column, "--text").texts()

    def unanswered(self, chunk: Table) -> pl.Series | None:
        if self.base_scores is not None:
            return score_failures(chunk.column(self.base_scores, "--score"), self.meanings)
        if not self.remote:
            return None
        # A class that the model lacks is refused before more than one batch is paid for.
        _ = self.match
        return pl.Series(self.handle.model.unanswered(self._texts(chunk)), dtype=pl.String)

    def prepared(
        self, read_labels: Callable[[], Column], positive: Sequence[object]
    ) -> "ModelClassifier":
        return replace(self, labels=read_labels(), positive=positive)

    def outputs(self, chunk: Table) -> Outputs:
        model, texts = self.model_for(chunk), self._texts(chunk)
        if not (self.last_chunk and self.last_chunk[0][0] is chunk):
            self.last_chunk[:] = [(chunk, model.predict_proba(texts))]
        (_, probabilities), match = self.last_chunk[0], self.match
        scores, own = self._scores(probabilities), self._own_decisions(texts, probabilities)
        warnings = [*reading_warnings(model, texts), *training_row_warnings(model, texts)]
        flags = is_flagged(scores, self.cut) if own is None else match.flagged[own]
        if match.labels is None:
            decisions = match.scheme.stand_ins(flags)
        else:
            decisions = match.labels[model.decide(probabilities, self.cut) if own is None else own]
        if not (match.scheme.positive and model.gives_scores):
            return Outputs(pl.Series(decisions), None, warnings)
        overruled = note_if_any(
            f"The model's own {'verdict' if model.remote else 'predict'} decides, and in {{}} it "
            "differs from a threshold of 0.5. "
            f"An audit can cut its scores instead, with {both_spellings('--threshold')}.",
            0 if own is None else int((flags != is_flagged(scores)).sum()),
            "row",
        )
        return Outputs(pl.Series(decisions), pl.Series(scores), [*warnings, *overruled])

    def unlabelled_outputs(self, chunk: Table) -> Outputs:
        """With no labels to match the model's classes to, it must say which are flagged."""
        model, texts = self.model_for(chunk), self._texts(chunk)
        if not model.scheme.positive:
            raise InputError(
                f"The model's classes are {listing(model.classes)}. Say which of them mean "
                f"flagged, with {option('--model-positive')}."
            )
        has_answer = np.array([reason is None for reason in model.unanswered(texts)])
        texts = list(compress(texts, has_answer))
        probabilities, decisions = classify(model, texts)
        flags, scores = np.zeros(len(chunk), dtype=bool), np.zeros(len(chunk))
        scores[has_answer], flags[has_answer] = (
            model.scores(probabilities),
            model.scheme.flagged[decisions],
        )
        if self.threshold is not None:
            flags = is_flagged(scores, self.threshold) & has_answer
        notes = note_if_any(UNANSWERED_IN_LOG, len(chunk) - len(texts), "row")
        return Outputs(
            pl.Series(flags), pl.Series(scores), [*reading_warnings(model, texts), *notes]
        )

    def predictions(self, rows: MergedRows) -> Predictions:
        match, decisions = self.match, rows.decisions.values.to_numpy()
        found = rows.predictions(match.scheme, decisions, match.labels is None)
        warnings = self.remote.warnings() if self.remote else ()
        return replace(found, threshold=self.cut, warnings=tuple(warnings))

    @property
    def scorer(self) -> Scorer | None:
        is_free = not self.remote or self.remote.may_probe
        return self.decided_scores if is_free and not self.handle.model.needs_scores else None

    def decided_scores(self, texts: list[str]) -> Floats:
        """Scores that are above the `cut` just where the model flags, whatever its own rule."""
        probabilities = self.handle.model.predict_proba(texts)
        scores = self._scores(probabilities)
        if (own := self._own_decisions(texts, probabilities)) is None:
            return scores
        above = np.maximum(scores, np.nextafter(self.cut, np.inf))
        return np.where(self.match.flagged[own], above, np.minimum(scores, self.cut))

    @cached_property
    def cut(self) -> float:
        """The threshold that was given, or else the model's own."""
        if self.threshold is not None:
            return self.threshold
        if self.own_cut is not None:
            return self.own_cut
        model = self.handle.model
        if isinstance(model, OwnRuleModel) and self.match.scheme.positive:
            return model.own_threshold(self.match.flagged)
        return model.threshold

    def _own_decisions(self, texts: list[str], probabilities: Floats) -> Ints | None:
        model = self.handle.model
        is_cut = self.threshold is not None and self.match.scheme.positive
        if is_cut or not (texts and isinstance(model, OwnRuleModel)):
            return None
        return model.own_decisions(texts, probabilities)

    def _scores(self, probabilities: Floats) -> Floats:
        model, flagged = self.handle.model, self.match.flagged
        if self.threshold is not None and not model.gives_scores:
            raise InputError(
                f"{self.handle.name} gives verdicts without log-probabilities, so there is no "
                f"score to cut. Leave out {option(self.threshold_flag)}."
            )
        if (flagged == model.scheme.flagged).all():
            return model.scores(probabilities)
        return flagged_scores(model, probabilities, flagged)

    @cached_property
    def match(self) -> ClassMatch:
        """Match the model's classes to the labels by name or, failing that, as flagged or not."""
        model, labels, positive = self.handle.model, self.labels, self.positive
        assert labels is not None, "call prepared() first"
        refuse_shares(labels, positive)
        # Independent labels are not the data's classes, even where both are numbered from 0.
        own = scheme_of(labels, positive, ()) if model.is_multi_label else None
        if own and own.positive and model.scheme.positive:
            return ClassMatch(own, model.scheme.flagged, None)
        has_names = not (self.handle.positive or isinstance(model, ScoringFunction))
        is_known = None not in map(model.scheme.index, classes_in(labels))
        if has_names and is_known and not (positive or model.is_multi_label):
            positive = model.scheme.positive
        scheme = scheme_of(labels, positive, model.classes if has_names else ())
        known = [scheme.index(label) for label in model.classes]
        by_name = None not in known and (not scheme.positive or len(known) == len(scheme.classes))
        if scheme.positive and model.scheme.positive and not (has_names and by_name):
            return ClassMatch(scheme, model.scheme.flagged, None)
        if not by_name:
            raise _unmatched(model, scheme)
        places = np.array(known, dtype=np.int64)
        flagged = scheme.flagged[places]
        flags_others = scheme.positive and (flagged != model.scheme.flagged).any()
        return ClassMatch(scheme, flagged, None if flags_others else places)


def predictions_of(
    model: Model,
    data: Dataset,
    probabilities: Floats | None = None,
    threshold: float = DEFAULT_THRESHOLD,
) -> Predictions:
    """The predictions of a model that was trained on the labels that `data` has."""
    if probabilities is None:
        probabilities = model.predict_proba(data.texts)
    return Predictions.on(
        data,
        model.decide(probabilities, threshold),
        scores=model.scores(probabilities) if data.scheme.positive else None,
        threshold=threshold,
        warnings=tuple(model.caveats(data.texts)),
    )


def _unmatched(model: Model, scheme: LabelScheme) -> InputError:
    advice = (
        f"Say which of the model's classes mean flagged, with {option('--model-positive')}."
        if scheme.positive
        else f"Name the flagged label with {option('--positive')}, or give both the same names."
    )
    return InputError(
        f"The model's classes ({listing(model.classes)}) are not the labels "
        f"({listing(scheme.classes)}). {advice}"
    )
