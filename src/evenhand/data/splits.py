"""Training, validation and test rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Ints, numbered
from evenhand.data.dataset import Dataset
from evenhand.data.duplicates import text_key
from evenhand.data.labels import filled
from evenhand.errors import InputError, listing, shorten
from evenhand.io.table import Column
from evenhand.spelling import option

SHARES = (0.65, 0.15, 0.20)
SPLIT_NAMES = ("training", "validation", "test")
TRAIN, VALIDATION, TEST = range(3)

_SPLIT_SPELLINGS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}


@dataclass(frozen=True)
class Split:
    train: Dataset
    validation: Dataset
    test: Dataset

    def __post_init__(self) -> None:
        require_every_class(self.train, "training")
        require_every_class(self.validation, "validation")
        require_every_class(self.test, "test")


def require_every_class(data: Dataset, split: str) -> None:
    """Refuse rows that lack a class. Outside training, one on each side, or any two, will do."""
    scheme = data.scheme
    present = np.bincount(data.labels, minlength=len(scheme.classes)) > 0
    if split != "training":
        if scheme.positive:
            present = np.isin(scheme.flagged, scheme.flagged[present])
        elif present.sum() > 1:
            return
    if not present.all():
        absent = listing(f'"{label}"' for label in scheme.decode(np.flatnonzero(~present)))
        raise InputError(
            f"None of the {len(data):,} {split} rows has the label {absent}. "
            "Add rows with that label, or split the data differently."
        )


def splits_of(data: Dataset, splits: Ints, count: int) -> list[Dataset]:
    return [data.take(np.flatnonzero(splits == split)) for split in range(count)]


def assign_splits(data: Dataset, shares: Sequence[float], seed: int) -> Ints:
    """Give each row a split at random, stratified by label and group.

    Duplicate texts share a split, and so do rows that the data keeps `together`.
    """
    units = units_of(data.texts, data.together)
    sizes = np.bincount(units)
    first_rows = np.unique(units, return_index=True)[1]
    labels, patterns = data.labels[first_rows], data.groups.codes[first_rows]
    order = np.lexsort((np.random.default_rng(seed).random(len(sizes)), patterns, labels))
    wanted = (np.asarray(shares) / sum(shares)).tolist()
    splits = np.empty(len(sizes), dtype=np.int64)
    for label in np.unique(labels):
        members = order[labels[order] == label]
        splits[members] = _deal(sizes[members].tolist(), wanted)
    return splits[units]


def check_fold_count(folds: int) -> None:
    if folds < 2:
        raise InputError(f"{option('--folds')} is {folds}. Pass 2 or more.")


def train_and_validation(data: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    """Split rows that hold no test rows."""
    train, validation = splits_of(data, assign_splits(data, SHARES[:2], seed), 2)
    require_every_class(train, "training")
    require_every_class(validation, "validation")
    return train, validation


def own_splits(data: Dataset, column: Column, seed: int) -> Ints:
    """The splits that a column names. Validation rows come out of training if it names none."""
    names, codes = filled(column)
    for code, name in enumerate(names):
        if name.casefold() not in _SPLIT_SPELLINGS:
            raise InputError(
                f'{column.place(int(np.argmax(codes == code)))}: "{shorten(name)}" is not a part '
                "of a split. Use train, validation (or val, or dev) and test."
            )
    splits = np.array([_SPLIT_SPELLINGS[name.casefold()] for name in names])[codes]
    if VALIDATION not in splits and TRAIN in splits:
        rows = np.flatnonzero(splits == TRAIN)
        splits[rows] = assign_splits(data.take(rows), SHARES[:2], seed)
    return splits


def _deal(sizes: list[int], shares: list[float]) -> list[int]:
    """Hand each unit to the split that is furthest behind, so any run of units is split fairly."""
    held, total, splits = [0] * len(shares), 0, []
    for size in sizes:
        total += size
        owed = [share * total - rows for share, rows in zip(shares, held, strict=True)]
        splits.append(owed.index(max(owed)))
        held[splits[-1]] += size
    return splits


def units_of(texts: list[str], together: Ints | None) -> Ints:
    """A code for each row, shared by equal texts and by rows that are kept `together`."""
    seen: dict[str, int] = {}
    units = np.array([seen.setdefault(text_key(text), len(seen)) for text in texts], dtype=np.int64)
    return units if together is None else joined_units(units, together)


def joined_units(units: Ints, together: Ints) -> Ints:
    """Join the units whose rows share a code in `together`, unless that is negative."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # Two authors who share a text must share a split too, so follow the links between them.
    linked, count = together >= 0, int(units.max()) + 1
    nodes = count + int(together.max()) + 1
    edges = (units[linked], count + together[linked])
    graph = coo_array((np.ones(linked.sum()), edges), shape=(nodes, nodes))
    components = connected_components(graph, directed=False)[1]
    return numbered(components[units])


def sampled_rows(rows: int, size: int | None, seed: int) -> Ints:
    """At most `size` rows, drawn at random and left in order. None is all of them."""
    if size is not None and size < 1:
        raise InputError(f"{option('--limit', str(size))} would leave no rows. Pass 1 or more.")
    return np.sort(np.random.default_rng(seed).permutation(rows)[:size])
