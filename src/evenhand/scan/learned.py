"""The rows of a sample that a model learned from, which are no evidence for that model."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.arrays import Bools, Floats, Ints, sums_by
from evenhand.classifiers.classifier import Classifier
from evenhand.classifiers.model import Model, recognised_texts
from evenhand.classifiers.model_classifier import ModelClassifier
from evenhand.data.design import strata_of
from evenhand.data.labelling import PROVISIONAL
from evenhand.data.sample_file import ROUND
from evenhand.data.spec import DataSpec
from evenhand.errors import note_if_any
from evenhand.io.table import Column

_CHANGE = re.compile(r"-\d+to\d+")
"""The part of a stratum's name that gives its old and its new decision."""
_LEARNED_ROUND = 1 / 3
"""A model that knows this share of a round's texts was given that round's file."""
_SET_ASIDE = (
    "The new model learned from the texts of {}, so they are set aside. The other labelled rows "
    "stand for them."
)


def rows_learned_from(model: Model, texts: list[str], rounds: Ints) -> Bools:
    """A repair keeps no trace of a very short text. Such a text goes with the rest of its round."""
    is_known, is_learned = recognised_texts(model, texts)
    is_given = sums_by(rounds, is_learned * 1) > _LEARNED_ROUND * sums_by(rounds, is_known * 1)
    return np.asarray(is_learned | (~is_known & is_given[rounds]))


def without_learned_rows(spec: DataSpec, classifier: Classifier) -> tuple[DataSpec, list[str]]:
    """A file from `sample` as it can judge the model, with a note of what was set aside.

    A file with no other labelled row is left as it is, since nothing could stand for those.
    """
    if not isinstance(classifier, ModelClassifier):
        return spec, []
    table, model = spec.whole(), classifier.handle.model
    design, labels = spec.as_sampled(table).design, spec.by_policy()[0].labelling.read(table)
    rounds = np.zeros(len(table), dtype=np.int64)
    if table.has(ROUND):
        rounds = table.column(ROUND, "--add-to").distinct()[1] + 1
    is_learned = rows_learned_from(model, table.column(spec.text, "--text").texts(), rounds)
    is_evidence = ~is_learned & (labels.distinct()[1] >= 0)
    if not (design.weight and design.strata and is_learned.any() and is_evidence.any()):
        return spec, []
    column = table.column(design.weight, "--weight")
    strata = table.column(design.strata, "--strata")
    weights, is_blank = _weights_without(is_learned, column.numbers(), strata)
    names = [PROVISIONAL, *(name for each in spec.by_policy() for name in each.labelling.names)]
    cells = [table.column(name, "--label").values for name in names if table.has(name)]
    places = pl.int_range(len(table), eager=True).set(pl.Series(is_blank), None)
    blanked = [each.gather(places) for each in cells]
    frame = table.frame.with_columns(*blanked, pl.Series(column.values.name, weights))
    kept = replace(table, frame=frame).take(np.flatnonzero(weights > 0))
    return replace(spec, origin=kept), note_if_any(_SET_ASIDE, int(is_learned.sum()), "row")


def _weights_without(is_learned: Bools, weights: Floats, strata: Column) -> tuple[Floats, Bools]:
    """Weights by which the other rows stand for the whole log, and the rows to keep unlabelled.

    Whether a model changes the decision on a row that it learned from says nothing of other rows.
    So such a row leaves its stratum, and is stood for by its whole band, changed or not.
    """
    _, stratum = strata_of(strata)
    _, band = strata_of(strata.respelled(lambda name: _CHANGE.sub("", name)))

    def total(values: Floats | Ints, within: Ints) -> Floats:
        return sums_by(within, values)[within]

    unseen = (total(weights, stratum) - total(is_learned * 1, stratum)).clip(min=0)
    # A stratum with no other row keeps these without their labels, and counts at its worst.
    is_blank = total(~is_learned * 1, stratum) == 0
    stands = (~is_learned | is_blank) * weights
    own = unseen * stands / total(stands, stratum)
    return own * total(weights, band) / total(own, band).clip(min=1), is_blank
