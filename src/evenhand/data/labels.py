"""The user's labels: which classes there are, and which of them mean flagged."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from evenhand.arrays import Bools, Ints
from evenhand.errors import InputError, counted, listing, shorten
from evenhand.io.table import Column
from evenhand.options import option

Label = str | int | float | bool

MAX_CLASSES = 1000

_TRUTH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
# These mean yes and no only as a pair: F beside M does not.
_TRUE_FALSE_PAIRS = (("y", "n"), ("t", "f"), ("1", "-1"))
_WHOLE_NUMBER = re.compile(r"\+?(-?(?:0|[1-9]\d{0,99}))(?:[.,]0+)?")
_NEGATION = re.compile(r"(?:not|non|no)[-_ ]?")


def label_key(label: object) -> str:
    """One spelling for labels that differ only in case, spaces or a trailing .0."""
    text = " ".join(unicodedata.normalize("NFKC", str(label)).split()).casefold()
    whole = _WHOLE_NUMBER.fullmatch(text)
    return text if whole is None else whole[1].replace("-0", "0")


def truth_values(labels: Iterable[object]) -> list[bool] | None:
    """Read labels as yes and no, or give None if any is neither."""
    keys = [label_key(label) for label in labels]
    if all(key in _TRUTH for key in keys):
        return [_TRUTH[key] for key in keys]
    for true, false in _TRUE_FALSE_PAIRS:
        if set(keys) == {true, false}:
            return [key == true for key in keys]
    return None


@dataclass(frozen=True)
class LabelScheme:
    classes: tuple[Label, ...]
    positive: tuple[Label, ...] = ()
    """The classes that mean flagged. Empty for a task with no such thing."""

    @classmethod
    def of(
        cls, classes: Iterable[Label], positive: Iterable[object] = (), flag: str = "--positive"
    ) -> Self:
        """Match `positive` to the classes, or find the evident one if it is empty."""
        plain = cls(tuple(classes))
        chosen = set()
        for value in positive:
            if (index := plain.index(value)) is None:
                raise InputError(
                    f'The flagged class "{value}" is not among the classes: '
                    f"{listing(plain.classes)}. Pass {option(flag)} with one of them."
                )
            chosen.add(index)
        if len(chosen) == len(plain.classes) > 1:
            raise InputError(
                f"{option(flag)} names every class ({listing(plain.classes)}). "
                "Leave the harmless one out."
            )
        named = tuple(plain.classes[index] for index in sorted(chosen))
        return cls(plain.classes, named or _evident_positive(plain.classes))

    @property
    def flagged(self) -> Bools:
        """For each class, whether it means flagged."""
        return np.array([label in self.positive for label in self.classes], dtype=bool)

    def stand_ins(self, flags: Bools) -> Ints:
        """A class for each row of which only flagged or not is known: the first on that side."""
        return np.where(flags, np.argmax(self.flagged), np.argmin(self.flagged))

    def index(self, label: object) -> int | None:
        return self._indices.get(label_key(label))

    @cached_property
    def _indices(self) -> dict[str, int]:
        """Each spelling's class. Where the classes are yes and no, 1 and TRUE are spellings too."""
        truths = truth_values(self.classes) or []
        synonyms = {key: truths.index(truth) for key, truth in _TRUTH.items() if truth in truths}
        keys = [label_key(label) for label in self.classes]
        return synonyms | {key: keys.index(key) for key in keys}

    def encode(self, column: Column) -> Ints:
        """Each row's class, as an index into `classes`."""
        spellings, codes = filled(column)
        indices = [self.index(spelling) for spelling in spellings]
        if None in indices:
            stranger = indices.index(None)
            raise InputError(
                f"{column.place(int(np.argmax(codes == stranger)))}: "
                f'"{shorten(spellings[stranger])}" is not one of the labels '
                f"({listing(self.classes)}). Correct the cell, or choose another column."
            )
        return np.array(indices, dtype=np.int64)[codes]

    def decode(self, indices: Ints) -> list[Label]:
        return [self.classes[index] for index in indices]


def filled(column: Column) -> tuple[list[str], Ints]:
    """`Column.distinct`, for a column that must have a value in every row."""
    spellings, codes = column.distinct()
    empty = np.flatnonzero(codes < 0)
    if len(empty):
        count = counted(column.rows_among(codes < 0), "such row")
        raise InputError(
            f"{column.place(empty[0])} is empty ({count} in all). "
            "Fill in the value, or remove the row."
        )
    return spellings, codes


def classes_in(column: Column) -> list[Label]:
    """The classes in a column, in order, each under its most common spelling."""
    spellings, codes = filled(column)
    keys: Sequence[object] = truth_values(spellings) or [label_key(text) for text in spellings]
    if len(set(keys)) > MAX_CLASSES:
        raise InputError(
            f"{column.title} has {len(set(keys)):,} different values, and at most "
            f"{MAX_CLASSES:,} classes are supported. Check that it is the label column."
        )
    commonest: dict[object, int] = {}
    for code in np.argsort(-np.bincount(codes, column.counts), kind="stable"):
        commonest.setdefault(keys[code], int(code))
    values = column.values
    if values.dtype.is_integer() or values.dtype.is_float() or values.dtype.to_python() is bool:
        return sorted(values[int(np.argmax(codes == code))] for code in commonest.values())
    names = [spellings[code] for code in commonest.values()]
    # A text file has no types, so its 0 and 1 are numbers. Strings given in Python stay strings.
    if column.source and all(_WHOLE_NUMBER.fullmatch(name) for name in names):
        return sorted(int(label_key(name)) for name in names)
    return [*sorted(names)]


def from_shares(column: Column, threshold: float) -> pl.Series:
    """Labels of 1 for a share of votes of `threshold` or more, and 0 for less."""
    shares = pl.Series(column.values.name, column.numbers(), nan_to_null=True)
    return (shares >= threshold).cast(pl.Int8)


def refuse_shares(column: Column) -> None:
    """Vote shares would otherwise pass for a great many classes."""
    try:
        numbers = column.numbers()
    except InputError:
        return
    fractions = np.flatnonzero((numbers > 0) & (numbers < 1))
    if len(fractions) and np.nanmin(numbers) >= 0 and np.nanmax(numbers) <= 1:
        raise InputError(
            f"{column.place(fractions[0])}: {numbers[fractions[0]]:g} is a share, not a label. "
            f"Pass {option('--label-threshold', 0.5)} to count shares of 0.5 or more as flagged."
        )


def _evident_positive(classes: Sequence[Label]) -> tuple[Label, ...]:
    if (truths := truth_values(classes)) is not None:
        return tuple(label for label, truth in zip(classes, truths, strict=True) if truth)
    if len(classes) == 2:
        for label, other in (classes, classes[::-1]):
            prefix, found, rest = label_key(other).rpartition(label_key(label))
            if found and not rest and _NEGATION.fullmatch(prefix):
                return (label,)
    return ()
