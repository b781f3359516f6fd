"""The data of an experiment, and its splits into training, validation and test rows."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from evenhand.data.dataset import Dataset
from evenhand.data.design import DesignColumns
from evenhand.data.duplicates import duplicate_warnings, text_key
from evenhand.data.groups.grouping import require_two_groups
from evenhand.data.labels import LabelScheme
from evenhand.data.source import DataSource
from evenhand.data.splits import (
    SHARES,
    Split,
    assign_splits,
    check_fold_count,
    joined_units,
    own_splits,
    splits_of,
    train_and_validation,
)
from evenhand.errors import InputError, listing, note_if_any
from evenhand.io.table import Column, Table
from evenhand.methods.base import Method
from evenhand.methods.registry import make_method
from evenhand.models.references import DEFAULT_MODEL
from evenhand.specs import Spec
from evenhand.spelling import caller_warnings, option
from evenhand.stats.gaps import Gap
from evenhand.workflows.inputs import Columns, Inputs, gather

MAX_SEED = 2**32 - 1
_LOPSIDED = 0.10


@dataclass(frozen=True)
class ExperimentData:
    """Data that is ready to be split, for one run or for many."""

    data: Dataset
    gap: Gap
    source: str = ""
    test: Dataset | None = None
    own_split: Column | None = None
    """The user's own split."""
    warnings: tuple[str, ...] = ()
    recipe: Callable[[], "ExperimentData"] | None = None
    """Reads it again from its files, as a cluster's workers do."""
    columns: str = ""
    """Which columns were read, in words. Empty for rows that were passed one by one."""
    scores: tuple[Column, ...] = ()
    """A frozen model's scores, for the data and then for any test rows."""

    @property
    def has_fixed_test(self) -> bool:
        return self.test is not None or self.own_split is not None

    def split(self, seed: int) -> Split:
        check_seed(seed)
        require_two_groups((self.data if self.test is None else self.test).groups)
        if self.test is not None:
            return Split(*train_and_validation(self.data, seed), self.test)
        if self.own_split is not None:
            return Split(*splits_of(self.data, own_splits(self.data, self.own_split, seed), 3))
        return Split(*splits_of(self.data, assign_splits(self.data, SHARES, seed), 3))

    def fold(self, fold: int, folds: int, seed: int) -> Split:
        """One split of a cross-validation. Over all the folds, every row is tested once."""
        self.check_folds(folds)
        is_test = assign_splits(self.data, [1.0] * folds, seed) == fold
        others, test = splits_of(self.data, is_test.astype(np.int64), 2)
        return Split(*train_and_validation(others, seed + fold), test)

    def check_folds(self, folds: int) -> None:
        check_fold_count(folds)
        if self.has_fixed_test:
            other = option("--split" if self.test is None else "--test")
            raise InputError(
                f"{option('--folds')} tests on every row in turn, and {other} names the test rows. "
                "Pass only one."
            )
        require_two_groups(self.data.groups)

    def digest(self) -> str:
        return self.data.digest() if self.test is None else self.data.digest(self.test)

    def split_digest(self) -> str:
        """Tells apart the ways of splitting the same data."""
        named = None if self.own_split is None else self.own_split.texts()
        together = None if self.data.together is None else self.data.together.tolist()
        return hashlib.sha256(ascii((named, together)).encode()).hexdigest()

    def split_warnings(self, split: Split) -> list[str]:
        warnings = leak_warnings(split.train.texts + split.validation.texts, split.test.texts)
        share = len(split.test) / len(self.data)
        if not self.has_fixed_test and abs(share - SHARES[2]) > _LOPSIDED:
            warnings.append(
                f"The test rows are {share:.0%} of the data, not {SHARES[2]:.0%}, because many "
                "rows had to stay together."
            )
        return warnings


def experiment_of(inputs: Inputs, columns: Columns, test: Any) -> ExperimentData:
    """Read the data that the arguments of `repair`, `debias`, `compare` and `sweep` describe."""
    columns = replace(columns, text=inputs.text)
    held_out = None if test is None else _test_source(inputs, columns, test)
    names = map(inputs.names.get, ("split", "split_by", "scores"))
    return read_experiment(inputs.source, columns, held_out, *names)


def _test_source(inputs: Inputs, columns: Columns, test: Any) -> DataSource:
    grouping, scores = columns.grouping, inputs.names.get("scores")
    if inputs.has_defaults and not isinstance(test, tuple):
        rows = {"texts": columns.text, "labels": columns.label, "scores": scores}
        names, text_format = list(grouping.columns), inputs.source.text_format
        has_design = bool(columns.design)
        return gather(test, rows, names, text_format=text_format, keeps_others=has_design).source
    parts = ["texts", "labels", *([] if grouping.infer else ["groups"]), *["scores"] * bool(scores)]
    if inputs.has_defaults or not (isinstance(test, tuple | list) and len(test) == len(parts)):
        raise InputError(
            "test must be given as the training rows are: a path or a frame beside data=, and "
            f"otherwise (texts, labels, groups{', scores' * bool(scores)}), without the groups if "
            "they are inferred."
        )
    rows = dict(zip(parts, test, strict=True))
    groups: Any = rows.pop("groups", None)
    return gather(None, rows, **{"members" if grouping.members else "groups": groups}).source


def read_experiment(
    source: DataSource,
    columns: Columns,
    test: DataSource | None = None,
    split: str | None = None,
    split_by: str | None = None,
    scores: str | None = None,
) -> ExperimentData:
    columns.grouping.require()
    if test and split:
        raise InputError(
            f"{option('--test')} and {option('--split')} both choose the test rows. Pass only one."
        )
    expected = [columns.text, columns.label, *columns.grouping.columns, *filter(None, [scores])]
    whole = source.whole([*expected, *columns.design.names, *filter(None, (split, split_by))])
    table, data = _labelled_data(whole, columns)
    if split_by:
        authors = table.column(split_by, "--split-by").distinct()[1]
        together = authors if data.together is None else joined_units(data.together, authors)
        data = replace(data, together=together)
    warnings = [
        *caller_warnings.get(),
        *table.warnings,
        *data.groups.warnings,
        *text_warnings(data),
    ]
    held_out, groups, tables = None, [data.groups], [table]
    if test:
        test_table, held_out = _labelled_data(
            *_as_sampled(test.whole(expected), columns), data.scheme
        )
        warnings += [
            w for w in (*test_table.warnings, *held_out.groups.warnings) if w not in warnings
        ]
        groups.append(held_out.groups)
        tables.append(test_table)
    recipe = partial(read_experiment, source, columns, test, split, split_by)
    return ExperimentData(
        data,
        columns.gap_for(data.scheme, *groups),
        table.source,
        held_out,
        table.column(split, "--split") if split else None,
        tuple(warnings),
        recipe if source.name else None,
        _columns_in_words(columns) if source.name else "",
        tuple(each.column(scores, "--score") for each in tables) if scores else (),
    )


def _labelled_data(
    whole: Table, columns: Columns, scheme: LabelScheme | None = None
) -> tuple[Table, Dataset]:
    """The rows that have a label, as a table and as a dataset that follows the sample's design."""
    places = np.arange(len(whole))
    if columns.design.strata:
        places = np.flatnonzero(columns.labels(whole).distinct()[1] >= 0)
    table = columns.labelled(whole.take(places) if 0 < len(places) < len(whole) else whole)
    data = columns.dataset(table, scheme)
    if not columns.design:
        notes = columns.design.unweighted_warnings(table)
        return replace(table, warnings=(*table.warnings, *notes)), data
    is_labelled = np.isin(whole.rows, table.rows)
    design = columns.design.of_table(whole, is_labelled)
    if design.weights is not None:
        weights = design.weights[is_labelled] / design.weights[is_labelled].mean()
        data = replace(data, weights=weights, sample_weights=weights)
    if design.strata is not None:
        data = replace(data, strata=design.strata[is_labelled])
    if design.clusters is not None:
        clusters = np.unique(design.clusters[is_labelled], return_inverse=True)[1]
        data = replace(data, clusters=clusters, together=clusters)
    return replace(table, warnings=(*table.warnings, *design.warnings)), data


def _as_sampled(test: Table, columns: Columns) -> tuple[Table, Columns]:
    """Test rows may be a random sample, though the training rows came from a queue."""
    names = columns.design.names
    if not names or any(map(test.has, names)):
        return test, columns
    quoted = listing(f'"{name}"' for name in names)
    note = f"The test rows have no column {quoted}, so they count as a random sample."
    return replace(test, warnings=(*test.warnings, note)), replace(columns, design=DesignColumns())


def _columns_in_words(columns: Columns) -> str:
    grouping = columns.grouping
    groups = listing(f'"{name}"' for name in grouping.columns) or f"their {grouping.infer}"
    return (
        f'The texts come from the column "{columns.text}", the labels from "{columns.label}", '
        f"and the groups from {groups}."
    )


def leak_warnings(learned: list[str], tested: list[str], flattered: str = "both") -> list[str]:
    seen = {text_key(text) for text in learned}
    note = f"Texts that the models learned from come again in {{}}, which flatters {flattered}."
    return note_if_any(note, sum(text_key(text) in seen for text in tested), "test row")


def text_warnings(data: Dataset) -> list[str]:
    empty = sum(not text.strip() for text in data.texts)
    return [
        *note_if_any("The text is empty in {}, which stay in the data.", empty, "row"),
        *duplicate_warnings(data.texts, data.labels.tolist()),
    ]


def check_seed(seed: int) -> None:
    if not 0 <= seed <= MAX_SEED:
        raise InputError(f"The seed is {seed}. Pass a whole number from 0 to {MAX_SEED:,}.")


def model_for(methods: Sequence[str | Method], model: Any = None) -> Any:
    """The user's model or else, so that all share a baseline, the first that a method asks for."""
    backbones = [make_method(method).backbone for method in methods]
    if model is not None:
        return model
    return next((backbone for backbone in backbones if backbone != DEFAULT_MODEL), DEFAULT_MODEL)


def with_budget(methods: Sequence[Any], budget: int | None) -> list[Any]:
    """The methods, with the budget set in each spec of `auto`."""
    if budget is None:
        return list(methods)
    specs = {method: Spec.parse(method) for method in methods if isinstance(method, str)}
    budgeted = {
        method: str(spec.plus({"budget": str(budget)}))
        for method, spec in specs.items()
        if spec.name == "auto"
    }
    if not budgeted:
        raise InputError(
            f"{option('--budget')} caps the fits of auto. "
            f"Leave it out, or pass {option('--method', 'auto')}."
        )
    return [budgeted.get(each, each) if isinstance(each, str) else each for each in methods]
