"""Cross-validation, in which every row is tested once."""

import numpy as np

from evenhand.data.splits import SHARES, Split, assign_parts, parts_of
from evenhand.errors import InputError
from evenhand.workflows.splitting import Study


def check_folds(study: Study, folds: int) -> None:
    if folds < 2:
        raise InputError(f"--folds is {folds}. Pass 2 or more.")
    if study.test is not None or study.parts is not None:
        raise InputError("--folds tests on every row in turn. Leave out --test and --split.")


def fold_split(study: Study, folds: int, fold: int, seed: int) -> Split:
    """Test on one fold, and split the others into training and validation rows."""
    data = study.data
    is_test = assign_parts(data, [1.0] * folds, seed) == fold
    rest = np.flatnonzero(~is_test)
    others = data.take(rest)
    train, validation = parts_of(others, assign_parts(others, SHARES[:2], seed + fold), 2)
    return Split(train, validation, data.take(np.flatnonzero(is_test)))
