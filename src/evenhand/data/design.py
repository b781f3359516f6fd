"""From the columns that say how rows were sampled, to each row's weight, stratum and cluster."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from evenhand.arrays import Bools, Floats, Ints, crossed, numbered, sums_by
from evenhand.data.labelling import PROVISIONAL
from evenhand.data.labels import filled, whole_number
from evenhand.data.predictions import Predictions
from evenhand.errors import InputError, counted, listing, note_if_any, shorten
from evenhand.io.table import Column, Table, are_null
from evenhand.options import refuse_inapplicable
from evenhand.spelling import option

WEIGHT, STRATUM, CLUSTER = "weight", "stratum", "cluster"
MAX_STRATA = 10_000
# `sample` adds a prefix to a name that the log already has, so the longest name is its own.
_SAMPLE_WEIGHTS, _SAMPLE_STRATA = (
    ["evenhand_" * times + name for times in (2, 1, 0)] for name in (WEIGHT, STRATUM)
)
SAMPLE_COLUMNS = (*_SAMPLE_WEIGHTS, *_SAMPLE_STRATA, PROVISIONAL)
_SAMPLE_STRATUM = r"(?i)^\s*s\d{2,}(-r\d+)?(-\d+to\d+)?(-p\d+)?\s*$"
_WEIGHT_RANGE = 1e-100, 1e100
_CLEAR_Z = 3.5
_EMPTY_CHANCE = 0.01
"""A part of a stratum that is likelier than this to get no label does not stand alone."""


@dataclass(frozen=True)
class DesignColumns:
    """The user's names for those columns."""

    weight: str | None = None
    strata: str | None = None
    cluster: str | None = None
    partly_labelled: bool = False

    def __post_init__(self) -> None:
        if self.partly_labelled and (self.weight or self.strata):
            raise InputError(
                f"{option('--partly-labelled', True)} works out the weights and strata from the "
                f"whole log. Leave it out, or leave out {option('--weight')} and "
                f"{option('--strata')}."
            )

    def __bool__(self) -> bool:
        return bool(self.names or self.partly_labelled)

    @property
    def names(self) -> list[str]:
        return [name for name in (self.weight, self.strata, self.cluster) if name]

    @property
    def has_keys(self) -> bool:
        """Whether rows that are otherwise alike must be kept apart."""
        return bool(self.strata or self.cluster)

    @property
    def allows_blank_labels(self) -> bool:
        return bool(self.strata or self.partly_labelled)

    def read(self, chunk: Table) -> tuple[dict[str, pl.Series], list[str]]:
        """A chunk's WEIGHT, STRATUM and CLUSTER, as far as they were named, and any warnings."""
        found: dict[str, pl.Series] = {}
        warnings: list[str] = []
        if self.weight:
            found[WEIGHT] = pl.Series(_weights(chunk.column(self.weight, "--weight")))
        if self.strata:
            found[STRATUM] = chunk.column(self.strata, "--strata").categories()
        if self.cluster:
            found[CLUSTER], warnings = _clusters(chunk.column(self.cluster, "--cluster"))
        return found, warnings

    def with_those_of_sample(self, rows: Table) -> Self:
        """A file from `sample` is known by its strata's names, and its rates need its weights."""
        strata = next((name for name in _SAMPLE_STRATA if _holds_sample_strata(rows, name)), None)
        if strata is None or (self.weight and self.strata):
            return self
        weight = next(filter(rows.has, _SAMPLE_WEIGHTS), None)
        found = f'{rows.title} comes from `sample`, to judge by its column "{strata}"'
        if self.partly_labelled:
            refuse_inapplicable(
                "--partly-labelled",
                f"{found}, and so is no whole log. Leave out {option('--partly-labelled', True)}.",
            )
        if not (self.weight or (weight and _is_one_in_each_stratum(rows, weight, strata))):
            raise InputError(
                f'{found}, but it has no column "{WEIGHT}" with one value for each stratum. Such a '
                "file holds more than its share of flagged rows, so its rates need the weights. "
                f"Name their column with {option('--weight')} or, if the rows are a random "
                f'sample, rename "{strata}".'
            )
        return replace(
            self, weight=self.weight or weight, strata=self.strata or strata, partly_labelled=False
        )

    def heaviest(self, chunk: Table, weights: pl.Series) -> tuple[float, str]:
        """A chunk's greatest weight, and where it stands."""
        at = weights.arg_max() or 0
        return weights[at], chunk.column(self.weight or "", "--weight").place(at)


def is_from_sample(rows: Table) -> bool:
    return any(_holds_sample_strata(rows, name) for name in _SAMPLE_STRATA)


def _holds_sample_strata(rows: Table, name: str) -> bool:
    if not rows.has(name):
        return False
    cells = rows.column(name, "--strata").values
    if not (cells.dtype == pl.String or isinstance(cells.dtype, pl.Categorical | pl.Enum)):
        return False
    names = cells.unique().cast(pl.String).replace("", None).drop_nulls()
    return len(names) > 0 and names.str.contains(_SAMPLE_STRATUM).all()


def _is_one_in_each_stratum(rows: Table, weight: str, strata: str) -> bool:
    """Otherwise the column is the log's own, and the sample's was deleted."""
    names, codes = strata_of(rows.column(strata, "--strata"))
    weights, one_of_each = _weights(rows.column(weight, "--weight")), np.zeros(len(names))
    one_of_each[codes] = weights
    return np.allclose(weights, one_of_each[codes], rtol=0.01)


def _weights(column: Column) -> Floats:
    weights, (least, most) = column.numbers(), _WEIGHT_RANGE
    is_usable = ((weights >= least) & (weights <= most)) | (weights == 0)
    if is_usable.all():
        return weights
    at = int(is_usable.argmin())
    if np.isnan(weights[at]):
        raise InputError(f"{column.place(at)} has no weight. Fill it in, or remove the row.")
    allowed = "0 or more" if weights[at] < 0 else f"0, or from {least:g} to {most:g}"
    raise InputError(
        f"{column.place(at)}: the weight is {weights[at]:g}. A weight is how many rows of the "
        f"traffic a row stands for, so it must be {allowed}. Correct the cell."
    )


def _clusters(column: Column) -> tuple[pl.Series, list[str]]:
    """A hash of each cell, which is the same whether a file holds it as 7, "7" or 7.0."""
    if column.values.dtype in (pl.Int8, pl.Int16, pl.Int32, pl.Int64):
        numbers = column.values.cast(pl.Int64)
    else:
        cells = column.strings().str.strip_chars().str.strip_suffix(".0")
        numbers = cells.cast(pl.Int64, strict=False)
        if numbers.has_nulls():
            is_named = numbers.is_null() & ~are_null(cells)
            numbers = _hashed(cells).zip_with(is_named, numbers)
    if blanks := numbers.null_count():
        numbers = numbers.zip_with(numbers.is_not_null(), _hashed(pl.Series(column.rows)))
    note = "The cluster is blank in {}, and each such row counts as a cluster of its own."
    return _hashed(numbers), note_if_any(note, blanks, "row")


def _hashed(values: pl.Series) -> pl.Series:
    return values.hash().reinterpret(signed=True)


def strata_of(column: Column) -> tuple[list[str], Ints]:
    """The strata's names, and each row's index among them."""
    spellings, codes = filled(column)
    names, places = np.unique([whole_number(s) or s for s in spellings], return_inverse=True)
    if len(names) > MAX_STRATA:
        raise InputError(
            f"{column.title} has more than {MAX_STRATA:,} different values, which is the most "
            f"strata supported. For authors or threads, pass it as {option('--cluster')}."
        )
    return names.tolist(), places[codes]


def strata_of_log(models: Sequence[Predictions], is_labelled: Bools) -> Ints:
    """A stratum for each combination of groups and decisions.

    A queue comes from the first model, so a later model's decisions only divide its strata, where
    each part can expect some labels. To divide wherever a rare part happened to get one would
    count that part in full or not at all, and so too little on the whole.
    """
    first = models[0]
    coarse = crossed(first.groups.codes, first.decisions)
    if len(models) == 1:
        return coarse
    shape = [len(each.scheme.classes) for each in models]
    decisions = np.ravel_multi_index([each.decisions for each in models], shape)
    fine = crossed(coarse, decisions)
    rows, labels = first.mass, first.mass * is_labelled
    shares = (sums_by(coarse, labels) / sums_by(coarse, rows))[coarse]
    is_thin = sums_by(fine, labels) == 0
    # If the later models' decisions swayed the labelling too, even a rare part must stand apart.
    surplus = sums_by(decisions, labels - rows * shares)
    variance = sums_by(decisions, rows * shares * (1 - shares))
    if (surplus**2 <= _CLEAR_Z**2 * (variance + 1)).all():
        is_thin |= sums_by(fine, rows * np.log1p(-shares.clip(0, 0.999))) > math.log(_EMPTY_CHANCE)
    else:
        # Nor may the rows that were sought out, such as the changed ones, stand for the others.
        sought = coarse[is_labelled & (surplus[decisions] > 0)]
        is_thin[fine[np.isin(coarse, sought)]] = False
    is_whole = np.isin(coarse, coarse[is_thin[fine]])
    return numbered(np.where(is_whole, -1 - coarse, fine))


def stand_in_factors(strata: Ints, mass: Floats, is_labelled: Bools) -> Floats:
    """By how much each labelled row's weight grows, to stand for its stratum's unlabelled rows."""
    whole, labelled = sums_by(strata, mass), sums_by(strata, mass * is_labelled)
    factors = np.divide(whole, labelled, out=np.ones(len(whole)), where=labelled > 0)
    return np.where(is_labelled, factors[strata], 1)


def blank_warnings(
    names: Sequence[str], strata: Ints, rows: Floats, mass: Floats, is_labelled: Bools
) -> list[str]:
    is_known = sums_by(strata, mass * is_labelled) > 0
    warnings = []
    if blanks := int(rows[~is_labelled & is_known[strata]].sum()):
        warnings.append(
            f"There is no label in {counted(blanks, 'row')}, so the labelled rows of the same "
            "stratum stand for them. That is fair if the rows were labelled in a random order, "
            "and not if the hard ones were skipped."
        )
    if (is_lost := ~is_labelled & ~is_known[strata]).any():
        lost = listing((f'"{shorten(names[at], 30)}"' for at in np.unique(strata[is_lost])), 6)
        warnings.append(
            f"These strata have no label at all, so how the model does there cannot be known: "
            f"{lost}. They stand for {mass[is_lost].sum() / mass.sum():.1%} of the traffic. "
            "Label some rows of each."
        )
    return warnings


def weight_warnings(
    rows: int, total: float, squares: float, heaviest: tuple[float, str]
) -> list[str]:
    """From the labelled rows' number, and the sums of their weights and of their squares."""
    if not total:
        raise InputError(
            f"Every labelled row has a weight of 0. Pass {option('--weight')} with a column that "
            "says how many rows of the traffic each row stands for."
        )
    worth = total**2 / squares
    if worth > rows / (4 if worth < 50 else 20):
        return []
    return [
        f"A few weights dominate: the {rows:,} labelled rows are worth about "
        f"{counted(round(worth), 'row')} of equal weight. The greatest is {heaviest[0]:g} "
        f"({heaviest[1]}). Check it, or label more rows like it."
    ]
