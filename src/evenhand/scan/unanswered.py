"""The rows that one of the compared classifiers left unanswered, with all that is known of them.

A gate counts a missing answer at its worst. The row's label and the other classifier's decision
say how bad that can be.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from evenhand.arrays import Ints
from evenhand.classifiers.classifier import Classifier, DecisionColumn, MergedRows
from evenhand.classifiers.verdicts import EMPTY
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.predictions import UNKNOWN, Predictions
from evenhand.errors import InputError
from evenhand.io.table import Table
from evenhand.scan.tally import COUNT, DECISION, LABEL, REASON, ROW, Total, stacked
from evenhand.spelling import option

_FEWEST_FLAGS = 10


def decisions_where_given(chunk: Table, classifiers: Sequence[Classifier]) -> dict[str, pl.Series]:
    """Each classifier's decisions, which are null where it gave no answer."""
    found = {}
    for at, classifier in enumerate(classifiers):
        reasons = classifier.unanswered(chunk)
        has_answer = np.ones(len(chunk), dtype=bool) if reasons is None else reasons.is_null()
        answered = np.flatnonzero(has_answer)
        decisions = classifier.outputs(chunk.take(answered)).decisions
        found[f"{DECISION} {at}"] = decisions.clear(len(chunk)).scatter(answered, decisions)
    return found


def refuse_blanks_beside_flags(
    total: Total, classifiers: Sequence[Classifier], answered: Sequence[Predictions]
) -> None:
    """Some logs record only the flags. Leaving out their blanks would give an FPR of 100%."""
    if not total.unanswered.pieces or not (total.unanswered.frame()[REASON] == EMPTY).any():
        return
    for classifier, rows in zip(classifiers, answered, strict=True):
        size = rows.sizes.sum()
        if classifier.remote or size < _FEWEST_FLAGS or not rows.scheme.positive:
            continue
        if rows.scheme.flagged[rows.decisions].all() and not classifier.meanings.is_missing(""):
            fix = (
                f"pass {option('--negative', '')}"
                if isinstance(classifier, DecisionColumn)
                else "fill those cells with a score below the threshold"
            )
            raise InputError(
                f'Every row of "{classifier.column}" is either flagged or blank. If a blank means '
                f"not flagged, {fix}. If it is a failed call, pass {option('--missing', '')}."
            )


def known_labels(total: Total, missed: pl.DataFrame, scheme: LabelScheme) -> Ints:
    spellings, codes = total.column(missed, LABEL).distinct()
    return _indices(spellings, scheme)[codes]


def known_decisions(
    total: Total,
    missed: pl.DataFrame,
    labelled: pl.DataFrame,
    classifier: Classifier,
    key: str,
    scheme: LabelScheme,
) -> Ints:
    """They are read beside the `labelled` rows, whose labels give a decision its meaning."""
    has_answer = missed[key].is_not_null().to_numpy()
    names = (LABEL, key, ROW, COUNT)
    any_label = labelled[LABEL].new_from_index(0, missed.height)
    answered = missed.with_columns(any_label).filter(has_answer)
    rows = stacked(labelled.select(names), answered.select(names))
    labels, groups = total.column(rows, LABEL), Membership.unknown(rows.height)
    labelling, cells = total.spec.labelling, total.column(rows, key)
    read = classifier.predictions(
        MergedRows(labels, labelling.positive, groups, cells, None, labelling.is_absent)
    )
    decisions = np.full(missed.height, UNKNOWN)
    decisions[has_answer] = _indices(read.scheme.classes, scheme)[read.decisions[labelled.height :]]
    return decisions


def _indices(labels: Sequence[object], scheme: LabelScheme) -> Ints:
    """Each label's class, and then UNKNOWN, which is what a blank cell's code picks."""
    known = (scheme.index(label) for label in labels)
    return np.array([*(UNKNOWN if at is None else at for at in known), UNKNOWN])
