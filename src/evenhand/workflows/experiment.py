"""The data of an experiment, and its splits into training, validation and test rows."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from evenhand.data.dataset import Dataset
from evenhand.data.duplicates import duplicate_warnings, text_key
from evenhand.data.source import DataSource
from evenhand.data.splits import (
    SHARES,
    Split,
    assign_splits,
    own_splits,
    splits_of,
    train_and_validation,
)
from evenhand.errors import InputError, counted, listing, note_if_any
from evenhand.groups.grouping import require_two_groups
from evenhand.io.table import Column
from evenhand.methods.base import Method
from evenhand.methods.registry import make_method
from evenhand.metrics.gaps import Gap
from evenhand.models.references import DEFAULT_MODEL
from evenhand.options import caller_warnings, option
from evenhand.specs import Spec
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
        if folds < 2:
            raise InputError(f"{option('--folds')} is {folds}. Pass 2 or more.")
        if self.has_fixed_test:
            raise InputError(
                f"{option('--folds')} tests on every row in turn. Leave out {option('--test')} "
                f"and {option('--split')}."
            )
        require_two_groups(self.data.groups)
        is_test = assign_splits(self.data, [1.0] * folds, seed) == fold
        others, test = splits_of(self.data, is_test.astype(np.int64), 2)
        return Split(*train_and_validation(others, seed + fold), test)

    def digest(self) -> str:
        return self.data.digest() if self.test is None else self.data.digest(self.test)

    def split_digest(self) -> str:
        """Tells apart the ways of splitting the same data."""
        named = None if self.own_split is None else self.own_split.texts()
        together = None if self.data.together is None else self.data.together.tolist()
        return hashlib.sha256(ascii((named, together)).encode()).hexdigest()

    def split_warnings(self, split: Split) -> list[str]:
        warnings = []
        seen = {text_key(text) for text in split.train.texts + split.validation.texts}
        if leaked := sum(text_key(text) in seen for text in split.test.texts):
            warnings.append(
                f"Texts that the models learned from come again in {counted(leaked, 'test row')}, "
                "which flatters both."
            )
        share = len(split.test) / len(self.data)
        if not self.has_fixed_test and abs(share - SHARES[2]) > _LOPSIDED:
            warnings.append(
                f"The test rows are {share:.0%} of the data, not {SHARES[2]:.0%}, because many "
                "rows had to stay together."
            )
        return warnings


def experiment_of(inputs: Inputs, columns: Columns, test: Any) -> ExperimentData:
    """Read the data that the arguments of `debias`, `compare` and `sweep` describe."""
    columns = replace(columns, text=inputs.text)
    held_out = None if test is None else _test_source(inputs, columns, test)
    splitting = inputs.names.get("split"), inputs.names.get("split_by")
    return read_experiment(inputs.source, columns, held_out, *splitting)


def _test_source(inputs: Inputs, columns: Columns, test: Any) -> DataSource:
    grouping = columns.grouping
    if inputs.has_defaults and not isinstance(test, tuple):
        rows, names = {"texts": columns.text, "labels": columns.label}, list(grouping.columns)
        return gather(test, rows, names, text_format=inputs.source.text_format).source
    size = 2 if grouping.infer else 3
    if inputs.has_defaults or not (isinstance(test, tuple | list) and len(test) == size):
        raise InputError(
            "test must be given as the training rows are: a path or a frame beside data=, and "
            "otherwise (texts, labels, groups), without the groups if they are inferred."
        )
    texts, labels, *groups = test
    theirs = [None, *groups] if grouping.members else groups
    return gather(None, {"texts": texts, "labels": labels}, *theirs).source


def read_experiment(
    source: DataSource,
    columns: Columns,
    test: DataSource | None = None,
    split: str | None = None,
    split_by: str | None = None,
) -> ExperimentData:
    columns.grouping.require()
    if test and split:
        raise InputError(
            f"{option('--test')} and {option('--split')} both choose the test rows. Pass only one."
        )
    expected = [columns.text, columns.label, *columns.grouping.columns]
    table = columns.labelled(source.whole([*expected, *filter(None, (split, split_by))]))
    data = columns.dataset(table)
    if split_by:
        data = replace(data, together=table.column(split_by, "--split-by").distinct()[1])
    warnings = [
        *caller_warnings.get(),
        *table.warnings,
        *data.groups.warnings,
        *text_warnings(data),
    ]
    held_out, groups = None, [data.groups]
    if test:
        test_table = columns.labelled(test.whole(expected))
        held_out = columns.dataset(test_table, data.scheme)
        warnings += [
            w for w in (*test_table.warnings, *held_out.groups.warnings) if w not in warnings
        ]
        groups.append(held_out.groups)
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
    )


def _columns_in_words(columns: Columns) -> str:
    grouping = columns.grouping
    groups = listing(f'"{name}"' for name in grouping.columns) or f"their {grouping.infer}"
    return (
        f'The texts come from the column "{columns.text}", the labels from "{columns.label}", '
        f"and the groups from {groups}."
    )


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
