"""The data of an experiment, and its splits into training, validation and test rows."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.data.dataset import Dataset
from evenhand.data.splits import SHARES, Split, assign_splits, own_splits, splits_of
from evenhand.data.text import text_key
from evenhand.errors import InputError, counted
from evenhand.io.table import Column
from evenhand.methods.registry import make_method
from evenhand.metrics.gaps import Gap
from evenhand.models.trainers import DEFAULT_MODEL
from evenhand.specs import Spec
from evenhand.workflows.inputs import Layout, require_two_groups, text_warnings

MAX_SEED = 2**32 - 1
_LOPSIDED = 0.10


@dataclass(frozen=True)
class ExperimentData:
    """Data that is ready to be split, for one run or for many."""

    data: Dataset
    gap: Gap
    source: str = ""
    test: Dataset | None = None
    parts: Column | None = None
    """The user's own split."""
    warnings: tuple[str, ...] = ()
    recipe: Callable[[], "ExperimentData"] | None = None
    """Reads it again from its files, as a cluster's workers do."""

    def __post_init__(self) -> None:
        require_two_groups((self.data if self.test is None else self.test).groups)

    def split(self, seed: int) -> Split:
        check_seed(seed)
        if self.test is not None:
            parts = assign_splits(self.data, SHARES[:2], seed)
            train, validation = splits_of(self.data, parts, 2)
            return Split(train, validation, self.test)
        if self.parts is not None:
            parts = own_splits(self.data, self.parts, seed)
        else:
            parts = assign_splits(self.data, SHARES, seed)
        return Split(*splits_of(self.data, parts, 3))

    def digest(self) -> str:
        return self.data.digest() if self.test is None else self.data.digest(self.test)

    def split_digest(self) -> str:
        """Tells apart the ways of splitting the same data."""
        parts = None if self.parts is None else self.parts.texts()
        together = None if self.data.together is None else self.data.together.tolist()
        return hashlib.sha256(ascii((parts, together)).encode()).hexdigest()

    def split_warnings(self, split: Split) -> list[str]:
        warnings = []
        seen = {text_key(text) for text in split.train.texts + split.validation.texts}
        if leaked := sum(text_key(text) in seen for text in split.test.texts):
            warnings.append(
                f"Texts that the models learned from come again in {counted(leaked, 'test row')}, "
                "which flatters both."
            )
        share = len(split.test) / len(self.data)
        if self.test is None and self.parts is None and abs(share - SHARES[2]) > _LOPSIDED:
            warnings.append(
                f"The test rows are {share:.0%} of the data, not {SHARES[2]:.0%}, because many "
                "rows had to stay together."
            )
        return warnings


def check_seed(seed: int) -> None:
    if not 0 <= seed <= MAX_SEED:
        raise InputError(f"The seed is {seed}. Pass a whole number from 0 to {MAX_SEED:,}.")


def read_experiment(
    source: str | Path,
    layout: Layout,
    test: str | Path | None = None,
    split: str | None = None,
    split_by: str | None = None,
) -> ExperimentData:
    layout.grouping.require()
    if test and split:
        raise InputError("--test and --split both choose the test rows. Pass one of them.")
    table = layout.read(source, split, split_by)
    data = layout.dataset(table)
    if split_by:
        data = replace(data, together=table.column(split_by, "--split-by").distinct()[1])
    warnings = [*table.warnings, *data.groups.warnings, *text_warnings(data)]
    held_out, groups = None, [data.groups]
    if test:
        test_table = layout.read(test)
        held_out = layout.dataset(test_table, data.scheme)
        warnings += test_table.warnings
        groups.append(held_out.groups)
    return ExperimentData(
        data,
        layout.gap_for(data.scheme, *groups),
        table.source,
        held_out,
        table.column(split, "--split") if split else None,
        tuple(warnings),
        partial(read_experiment, source, layout, test, split, split_by),
    )


def check_folds(experiment: ExperimentData, folds: int) -> None:
    if folds < 2:
        raise InputError(f"--folds is {folds}. Pass 2 or more.")
    if experiment.test is not None or experiment.parts is not None:
        raise InputError("--folds tests on every row in turn. Leave out --test and --split.")


def fold_split(experiment: ExperimentData, folds: int, fold: int, seed: int) -> Split:
    """Test on one fold, and split the others into training and validation rows."""
    data = experiment.data
    is_test = assign_splits(data, [1.0] * folds, seed) == fold
    rest = np.flatnonzero(~is_test)
    others = data.take(rest)
    train, validation = splits_of(others, assign_splits(others, SHARES[:2], seed + fold), 2)
    return Split(train, validation, data.take(np.flatnonzero(is_test)))


def model_for(methods: Sequence[str], model: Any = None) -> Any:
    """The user's model or else, so that all share a baseline, the first that a method asks for."""
    backbones = [make_method(method).backbone for method in methods]
    if model is not None:
        return model
    return next((backbone for backbone in backbones if backbone != DEFAULT_MODEL), DEFAULT_MODEL)


def with_budget(methods: Sequence[str], budget: int | None) -> list[str]:
    if budget is None:
        return list(methods)
    specs = [Spec.parse(method) for method in methods]
    if all(spec.name != "auto" for spec in specs):
        raise InputError("--budget caps the fits of auto. Leave it out, or pass --method auto.")
    return [
        str(spec.plus({"budget": str(budget)} if spec.name == "auto" else {})) for spec in specs
    ]
