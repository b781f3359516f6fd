"""Classifier: whatever gives each row a decision. A column of decisions or scores, or a model.

The two kinds of column are here, and the model is in `model_classifier.py`.

A classifier works in two steps, so that a large file never has to be held. `outputs` reads or
computes its decisions for one chunk. Once identical rows have been merged across all the chunks,
`predictions` puts those decisions in the terms of the data's labels.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from evenhand.arrays import Bools, Floats, Ints
from evenhand.classifiers.calls import Remote
from evenhand.classifiers.logged import (
    decision_failures,
    flags_without_labels,
    logged_decisions,
    says_yes,
    score_failures,
)
from evenhand.data.labels import Label, LabelScheme, classes_in, filled, refuse_shares, truth_values
from evenhand.data.meanings import UNNAMED, Meanings, negative_extremes
from evenhand.data.membership import Membership
from evenhand.data.predictions import DEFAULT_THRESHOLD, Predictions, is_flagged
from evenhand.data.thresholds import Ties, parse_threshold
from evenhand.errors import InputError, listing, note_if_any, shorten
from evenhand.io.table import Column, Table
from evenhand.spelling import option

Scorer = Callable[[list[str]], Floats]

UNANSWERED_IN_LOG = (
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
    is_unlabelled: bool = False
    """The labels are only stand-ins, and so say nothing of what the decisions mean."""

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
        notes = note_if_any(UNANSWERED_IN_LOG, reasons.count(), "row")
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
        return

    def unanswered(self, chunk: Table) -> pl.Series | None:
        """Why each row has no answer, or null. It may be None if every row has one.

        `outputs` refuses a chunk that holds a row without an answer.
        """
        return None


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
        if rows.is_unlabelled:
            scheme = scheme_of(rows.labels, rows.positive, ())
            flags = flags_in_log(rows.decisions, self.meanings)
            return rows.predictions(scheme, scheme.stand_ins(flags), True)
        _refuse_scores(rows.decisions, rows.labels)
        if self.meanings.flagged and not rows.positive:
            # Votes gave labels of 0 and 1, while the decisions may name the votes' classes.
            scheme = scheme_of(rows.labels, (), ())
            flags, values = flags_without_labels(rows.decisions, self.meanings)
            self.meanings.refuse_unknown_votes(values, "decision")
            return rows.predictions(scheme, scheme.stand_ins(flags), False)
        scheme = scheme_of(rows.labels, rows.positive, classes_in(rows.decisions))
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


def flags_in_log(decisions: Column, meanings: Meanings) -> Bools:
    """Which of a log's decisions are flags, where it has no labels to read them beside."""
    _refuse_scores(decisions, decisions.take(np.arange(0)))
    plain = LabelScheme.of(classes_in(decisions))
    # Beside decisions such as 0 and 1, the classes that were named are a proxy's or the labels'.
    is_evident = plain.positive and all(plain.index(each) is None for each in meanings.flagged)
    scheme = plain if is_evident else LabelScheme.of(plain.classes, meanings.flagged)
    meanings = replace(meanings, flagged=scheme.positive)
    flags, values = flags_without_labels(decisions, meanings)
    meanings.refuse_unknown_labels(values, ())
    return flags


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
        scheme = scheme_of(rows.labels, rows.positive, ())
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


def scheme_of(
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
        is_all_flagged = named.index(classes[0]) is not None or not absent
        opposite = [f"not {classes[0]}"] * is_all_flagged
        classes += (unseen if is_overlapping else []) or [*absent, *opposite]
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
