"""Classifier: whatever gives each row a decision. A column of decisions or scores, or a model.

A classifier works in two steps, so that a large file never has to be held. `outputs` reads or
computes its decisions for one chunk. Once identical rows have been merged across all the chunks,
`predictions` puts those decisions in the terms of the data's labels.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Protocol, Self

import numpy as np
import polars as pl

from evenhand.arrays import Bools, Floats, Ints
from evenhand.classifiers.calls import Remote
from evenhand.classifiers.external import ScoringFunction
from evenhand.classifiers.logged import (
    decision_failures,
    flags_without_labels,
    logged_decisions,
    says_yes,
    score_failures,
)
from evenhand.classifiers.model import (
    Model,
    OwnRuleModel,
    classify,
    flagged_scores,
    reading_warnings,
    training_row_warnings,
)
from evenhand.data.dataset import Dataset
from evenhand.data.labels import Label, LabelScheme, classes_in, filled, refuse_shares, truth_values
from evenhand.data.meanings import UNNAMED, Meanings, negative_extremes
from evenhand.data.membership import Membership
from evenhand.data.predictions import DEFAULT_THRESHOLD, Predictions, is_flagged
from evenhand.data.thresholds import Ties, parse_threshold
from evenhand.errors import InputError, listing, note_if_any, shorten
from evenhand.io.table import Column, Table
from evenhand.spelling import both_spellings, option

Scorer = Callable[[list[str]], Floats]

_UNANSWERED_IN_LOG = (
    "The model gave no answer for {}. Here they count as unflagged, so they keep a chance."
)


@dataclass(frozen=True)
class Outputs:
    """What a classifier gives for the rows of one chunk."""

    decisions: pl.Series
    scores: pl.Series | None = None
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class MergedRows:
    """The distinct rows of the whole data. `labels.counts` says how often each occurs."""

    labels: Column
    positive: Sequence[object]
    """The labels that the user named as flagged."""
    groups: Membership
    decisions: Column
    scores: Floats | None

    def predictions(self, scheme: LabelScheme, decisions: Ints, is_binarised: bool) -> Predictions:
        return Predictions(
            scheme,
            scheme.encode(self.labels),
            decisions,
            self.groups,
            self.scores,
            is_binarised=is_binarised and len(scheme.classes) > 2,
            counts=self.labels.counts,
            rows=self.labels.rows,
        )


@dataclass(frozen=True)
class Classifier(ABC):
    column: str
    """The column that it reads."""
    meanings: Meanings = field(default=UNNAMED, kw_only=True)
    """What the user said of the values in that column."""

    @property
    def columns(self) -> list[str]:
        """All that it reads."""
        return [self.column]

    @abstractmethod
    def describe(self) -> dict[str, object]:
        """Its `name` and settings, for a report."""

    @abstractmethod
    def outputs(self, chunk: Table) -> Outputs: ...

    @abstractmethod
    def predictions(self, rows: MergedRows) -> Predictions: ...

    def unlabelled_outputs(self, chunk: Table) -> Outputs:
        """For a log without labels. Decisions are true for flagged, or are the log's own.

        A row without an answer has a null decision, and the lowest score.
        """
        if (reasons := self.unanswered(chunk)) is None:
            return self.outputs(chunk)
        has_answer = reasons.is_null()
        found = self.outputs(chunk.take(np.flatnonzero(has_answer)))
        places = (has_answer.cum_sum().cast(pl.Int64) - 1).set(~has_answer, None)
        scores = (
            found.scores
            if found.scores is None
            else found.scores.gather(places).fill_null(strategy="min").fill_null(0)
        )
        notes = note_if_any(_UNANSWERED_IN_LOG, reasons.count(), "row")
        return Outputs(found.decisions.gather(places), scores, [*found.warnings, *notes])

    def prepared(
        self, read_labels: Callable[[], Column], positive: Sequence[object]
    ) -> "Classifier":
        """The classifier, ready for `outputs`. Reading the labels costs a pass over the data."""
        return self

    def check(self, decisions: Column, labels: Column) -> None:
        """Refuse decisions that can be seen to be wrong before all the rows are read."""
        return

    @property
    def scorer(self) -> Scorer | None:
        """Scores other texts than the data's, if there is a model to ask."""
        return None

    def at_each(self, thresholds: Sequence[float]) -> list[Self]:
        """For one that gives scores: a copy for each threshold or, without any, just itself."""
        return [replace(self, threshold=each) for each in thresholds] or [self]  # type: ignore[call-arg]

    @property
    def applied_threshold(self) -> float | None:
        """Where its scores are cut. None if its decisions are its own."""
        return None

    @property
    def remote(self) -> Remote | None:
        """Set for a hosted model, whose calls cost money and whose answers may be missing."""
        return None

    def announce(self, chunks: Iterable[Table]) -> None:
        """Say how many texts will go to a hosted model. For any other, `chunks` stays unread."""
        if remote := self.remote:
            remote.announce(text for chunk in chunks for text in self._texts(chunk))

    def unanswered(self, chunk: Table) -> pl.Series | None:
        """Why each row has no answer, or null. It may be None if every row has one.

        `outputs` refuses a chunk that holds a row without an answer.
        """
        return None

    def _texts(self, chunk: Table) -> list[str]:
        return chunk.column(self.column, "--text").texts()


@dataclass(frozen=True)
class DecisionColumn(Classifier):
    """Predicted labels, yes and no, or a judge's replies."""

    flag: str = "--pred"
    read_labels: Callable[[], Column] | None = field(default=None, compare=False)

    def describe(self) -> dict[str, object]:
        return {"name": f'the predictions in "{self.column}"'}

    def outputs(self, chunk: Table) -> Outputs:
        return Outputs(logged_decisions(chunk.column(self.column, self.flag), self.meanings))

    def unanswered(self, chunk: Table) -> pl.Series | None:
        def is_label(cell: str) -> bool:
            return self._classes.index(cell) is not None

        return decision_failures(chunk.column(self.column, self.flag), self.meanings, is_label)

    def prepared(self, read_labels: Callable[[], Column], positive: Sequence[object]) -> Classifier:
        return replace(self, read_labels=read_labels)

    @cached_property
    def _classes(self) -> LabelScheme:
        return LabelScheme(tuple(classes_in(self.read_labels())) if self.read_labels else ())

    def __getstate__(self) -> dict[str, object]:
        """A cluster's worker cannot ask for the labels, so it is sent their classes."""
        return {**vars(self), "read_labels": None, "_classes": self._classes}

    def check(self, decisions: Column, labels: Column) -> None:
        _refuse_scores(decisions, labels)
        classes_in(decisions)

    def predictions(self, rows: MergedRows) -> Predictions:
        _refuse_scores(rows.decisions, rows.labels)
        if self.meanings.flagged and not rows.positive:
            # Votes gave labels of 0 and 1, while the decisions may name the votes' classes.
            scheme = _scheme_of(rows.labels, (), ())
            flags, values = flags_without_labels(rows.decisions, self.meanings)
            self.meanings.refuse_unknown_votes(values, "decision")
            return rows.predictions(scheme, scheme.stand_ins(flags), False)
        scheme = _scheme_of(rows.labels, rows.positive, classes_in(rows.decisions))
        if scheme.positive and (said := self._verdicts(rows.decisions, scheme)) is not None:
            return rows.predictions(scheme, scheme.stand_ins(said), True)
        found = rows.predictions(scheme, scheme.encode(rows.decisions), False)
        unlabelled = scheme.classes[len(classes_in(rows.labels)) :]
        if scheme.positive or not unlabelled:
            return found
        note = f"Some predictions name a class that no row is labelled with: {listing(unlabelled)}."
        return replace(found, warnings=(note,))

    def _verdicts(self, decisions: Column, scheme: LabelScheme) -> Bools | None:
        """Yes and no can stand beside labels such as toxic and ok. None if all are labels."""
        spellings, codes = filled(decisions)
        known = [scheme.index(each) for each in spellings]
        if None not in known:
            return None
        truths = says_yes(spellings, self.meanings)
        for code, (at, truth) in enumerate(zip(known, truths, strict=True)):
            if at is None and truth is None:
                value = shorten(spellings[code])
                raise InputError(
                    f'{decisions.place(int(np.argmax(codes == code)))}: "{value}" is not one of '
                    f"the labels ({listing(scheme.classes)}). If it means that the classifier "
                    f"gave no answer, pass {option('--missing', value)}. Otherwise correct the "
                    "cell, or choose another column."
                )
            if at is not None and truth not in (None, scheme.flagged[at]):
                return None  # It would mean one thing as a label, and the other as a yes or no.
            truths[code] = truth if at is None else bool(scheme.flagged[at])
        return np.array(truths, dtype=bool)[codes]


@dataclass(frozen=True)
class ScoreColumn(Classifier):
    """Scores on any scale, which are flagged above the threshold."""

    threshold: float = DEFAULT_THRESHOLD
    flag: str = "--score"
    threshold_flag: str = "--threshold"

    def __post_init__(self) -> None:
        parse_threshold(self.threshold, self.threshold_flag)

    def describe(self) -> dict[str, object]:
        return {"name": f'the scores in "{self.column}"', "threshold": self.threshold}

    @property
    def applied_threshold(self) -> float:
        return self.threshold

    def outputs(self, chunk: Table) -> Outputs:
        scores = scores_in(chunk.column(self.column, self.flag), self.threshold)
        return Outputs(pl.Series(is_flagged(scores, self.threshold)), pl.Series(scores))

    def unanswered(self, chunk: Table) -> pl.Series | None:
        return score_failures(chunk.column(self.column, self.flag), self.meanings)

    def check_scores(self, column: Column) -> list[str]:
        """Given all its scores, refuse those whose decision is in doubt. Returns any warnings."""
        scores = column.numbers(self.threshold)
        # Scores of -1 and 1 alone are a no and a yes.
        if self.threshold > 0 and column.rows_among(scores < 0) > 2 and len(np.unique(scores)) > 2:
            self.meanings.refuse_lone_negative(negative_extremes(column, scores), "score")
        return Ties.of(self.threshold, scores, column.counts).check(
            column.title, self.threshold_flag
        )

    def predictions(self, rows: MergedRows) -> Predictions:
        scheme = _scheme_of(rows.labels, rows.positive, ())
        if not scheme.positive:
            raise InputError(
                f"A score says how likely a row is to be flagged, and the labels are: "
                f"{listing(scheme.classes)}. Name the flagged one with {option('--positive')}"
                f" or, for ratings, the lowest flagged one with {option('--label-threshold')}."
            )
        found = rows.predictions(scheme, scheme.stand_ins(rows.decisions.values.to_numpy()), True)
        return replace(found, threshold=self.threshold)


def scores_in(column: Column, threshold: float) -> Floats:
    scores = column.numbers(threshold)
    if not (is_finite := np.isfinite(scores)).all():
        place = column.place(int(is_finite.argmin()))
        raise InputError(f"{place} has no score that is a finite number. Correct the cell.")
    return scores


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
        notes = note_if_any(_UNANSWERED_IN_LOG, len(chunk) - len(texts), "row")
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
        own = _scheme_of(labels, positive, ()) if model.is_multi_label else None
        if own and own.positive and model.scheme.positive:
            return ClassMatch(own, model.scheme.flagged, None)
        has_names = not (self.handle.positive or isinstance(model, ScoringFunction))
        is_known = None not in map(model.scheme.index, classes_in(labels))
        if has_names and is_known and not (positive or model.is_multi_label):
            positive = model.scheme.positive
        scheme = _scheme_of(labels, positive, model.classes if has_names else ())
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


def _scheme_of(
    labels: Column, positive: Sequence[object], predicted: Sequence[Label]
) -> LabelScheme:
    """The labels' classes, and those that an audit's rows may happen to lack."""
    refuse_shares(labels, positive)
    classes = classes_in(labels)
    plain = LabelScheme(tuple(classes))
    unseen = [label for label in predicted if plain.index(label) is None]
    named = LabelScheme(tuple(map(str, positive)))
    # Rows that lack a flagged class, or hold nothing else, are still an ordinary sample.
    is_partial = any(named.index(label) is not None for label in unseen) or all(
        named.index(label) is not None for label in classes
    )
    if len(classes) == 1 and (truths := truth_values(classes)) is not None:
        other: Label = not truths[0] if isinstance(classes[0], bool) else int(not truths[0])
        classes = [other, *classes] if truths[0] else [*classes, other]
    elif len(classes) == 1:
        absent = [str(label) for label in positive if plain.index(label) is None]
        is_overlapping = len(unseen) < len(predicted)
        classes += (unseen if is_overlapping else []) or absent or [f"not {classes[0]}"]
    elif len(unseen) < len(predicted) and (
        is_partial or not LabelScheme.of(classes, positive).positive
    ):
        classes += unseen
    return LabelScheme.of(classes, positive)


def _refuse_scores(column: Column, labels: Column) -> None:
    try:
        numbers = column.numbers()
    except InputError:
        return
    fractions = np.flatnonzero(numbers % 1 > 0)
    if len(fractions) and not set(column.distinct()[0]) <= set(labels.distinct()[0]):
        raise InputError(
            f"{column.place(fractions[0])}: {numbers[fractions[0]]:g} is a score, not a label. "
            f"Pass the column as {option('--score')}."
        )
