"""A classifier's decisions, from a column or a model, in the terms of the data's labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.labels import Label, LabelScheme, classes_in, filled, refuse_shares, truth_values
from evenhand.errors import InputError, listing
from evenhand.io.table import Column
from evenhand.notes import note_if_any
from evenhand.scoring.external import ScoringFunction
from evenhand.scoring.model import Model


@dataclass(frozen=True)
class Decisions:
    scheme: LabelScheme
    classes: Ints
    scores: Floats | None = None
    only_sides: bool = False
    """The source says flagged or not, so `classes` holds a stand-in for each side."""
    warnings: tuple[str, ...] = ()
    scorer: Callable[[list[str]], Floats] | None = None
    """Gives the scores of other texts, where there is a model to ask."""
    threshold: float = 0.5

    def take(self, indices: Ints) -> Self:
        scores = None if self.scores is None else self.scores[indices]
        return replace(self, classes=self.classes[indices], scores=scores)


def from_predictions(column: Column, labels: Column, positive: Sequence[object]) -> Decisions:
    refuse_scores(column, labels)
    scheme = _audit_scheme(labels, positive, classes_in(column))
    spellings, codes = filled(column)
    known = [scheme.index(spelling) for spelling in spellings]
    truths = truth_values(spellings)
    if None in known and scheme.positive and truths is not None:
        # Yes-or-no predictions can stand beside labels such as toxic and ok, unless a value
        # would mean one thing as a label and the other as a yes or no.
        pairs = zip(known, truths, strict=True)
        if all(at is None or scheme.flagged[at] == truth for at, truth in pairs):
            return _from_sides(scheme, np.array(truths)[codes])
    unlabelled = scheme.classes[len(classes_in(labels)) :]
    note = f"Some predictions name a class that no row is labelled with: {listing(unlabelled)}."
    is_noted = bool(unlabelled) and not scheme.positive
    return Decisions(scheme, scheme.encode(column), warnings=(note,) if is_noted else ())


def from_scores(
    column: Column, labels: Column, positive: Sequence[object], threshold: float
) -> Decisions:
    scheme = _audit_scheme(labels, positive, ())
    if not scheme.positive:
        raise InputError(
            f"A score says how likely a row is to be flagged, and the labels are: "
            f"{listing(scheme.classes)}. Name the flagged one with --positive."
        )
    scores = scores_in(column)
    warnings: tuple[str, ...] = ()
    if (scores.min() < 0 or scores.max() > 1) and 0 < threshold < 1:
        warnings = (
            f"The scores run from {scores.min():g} to {scores.max():g}, and rows above "
            f"{threshold:g} count as flagged. Pass --threshold if that is not your cut-off.",
        )
    return _from_sides(scheme, scores > threshold, scores, warnings)


def scores_in(column: Column) -> Floats:
    scores = column.numbers()
    if len(missing := np.flatnonzero(~np.isfinite(scores))):
        raise InputError(f"{column.place(missing[0])} has no score. Fill it in, or remove the row.")
    return scores


def from_model(
    model: Model,
    texts: list[str],
    labels: Column,
    positive: Sequence[object],
    threshold: float,
    model_positive_is_named: bool = False,
) -> Decisions:
    """Match the model's classes to the labels by name or, failing that, by side."""
    refuse_shares(labels)
    is_named = not (model_positive_is_named or isinstance(model, ScoringFunction))
    if is_named and not positive and _are_among(classes_in(labels), model.scheme):
        positive = model.scheme.positive
    scheme = _audit_scheme(labels, positive, model.classes if is_named else ())
    known = [scheme.index(label) for label in model.classes]
    by_name = None not in known and (not scheme.positive or len(known) == len(scheme.classes))
    by_side = bool(scheme.positive and model.scheme.positive) and not (is_named and by_name)
    if not (by_name or by_side):
        advice = (
            "Say which of the model's classes mean flagged, with --model-positive."
            if scheme.positive
            else "Name the flagged label with --positive, or give both the same names."
        )
        raise InputError(
            f"The model's classes ({listing(model.classes)}) are not the labels "
            f"({listing(scheme.classes)}). {advice}"
        )
    probabilities = model.predict_proba(texts)
    places = None if by_side else np.array(known, dtype=np.int64)
    flagged = model.scheme.flagged if places is None else scheme.flagged[places]
    scores = probabilities[:, flagged].sum(axis=1)
    if places is None or (scheme.positive and (flagged != model.scheme.flagged).any()):
        decided = _from_sides(scheme, scores > threshold, scores)
    else:
        classes = places[model.decide(probabilities, threshold)]
        decided = Decisions(scheme, classes, scores if scheme.positive else None)
    return replace(
        decided,
        warnings=reading_caveats(model, texts) if texts else (),
        scorer=lambda others: model.predict_proba(others)[:, flagged].sum(axis=1),
        threshold=threshold,
    )


def reading_caveats(model: Model, texts: list[str]) -> tuple[str, ...]:
    empty = sum(not text.strip() for text in texts)
    return (*note_if_any("The text is empty in {}.", empty, "row"), *model.caveats(texts))


def stand_ins(scheme: LabelScheme, is_flagged: Bools) -> Ints:
    return np.where(is_flagged, np.argmax(scheme.flagged), np.argmin(scheme.flagged))


def _from_sides(
    scheme: LabelScheme,
    is_flagged: Bools,
    scores: Floats | None = None,
    warnings: tuple[str, ...] = (),
) -> Decisions:
    return Decisions(
        scheme, stand_ins(scheme, is_flagged), scores, len(scheme.classes) > 2, warnings
    )


def _audit_scheme(
    labels: Column, positive: Sequence[object], predicted: Sequence[Label]
) -> LabelScheme:
    """The labels' classes, and those that an audit's rows may happen to lack."""
    refuse_shares(labels)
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


def _are_among(labels: Sequence[Label], scheme: LabelScheme) -> bool:
    return all(scheme.index(label) is not None for label in labels)


def refuse_scores(column: Column, labels: Column) -> None:
    try:
        numbers = column.numbers()
    except InputError:
        return
    fractions = np.flatnonzero(numbers % 1 > 0)
    if len(fractions) and not set(column.distinct()[0]) <= set(labels.distinct()[0]):
        raise InputError(
            f"{column.place(fractions[0])}: {numbers[fractions[0]]:g} is a score, not a label. "
            "Pass the column as --score."
        )
