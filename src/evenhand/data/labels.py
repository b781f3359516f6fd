"""The user's labels: which classes there are, and which of them mean flagged."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from evenhand.arrays import Bools, Ints
from evenhand.errors import InputError, counted, listing, shorten
from evenhand.io.table import Column, is_null, visible
from evenhand.spelling import both_spellings, option

Label = str | int | float | bool

MAX_CLASSES = 1000

_TRUTH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
# These mean yes and no only as a pair: F beside M does not.
_TRUE_FALSE_PAIRS = (("y", "n"), ("t", "f"), ("1", "-1"))
_WHOLE_NUMBER = re.compile(r"\+?(-?(?:0|[1-9]\d{0,99}))(?:[.,]0+)?")
_SCIENTIFIC = re.compile(r"[+-]?\d(?:\.\d{1,40})?[eE](?:[+-]\d\d?|0)")
_FINAL_STOP = re.compile(r"(?<=[^\W\d_])[.。]$")
_NEGATION = re.compile(r"(?:not|non|no)[-_ ]?")
# How R, pandas, SQL, Excel and people write that a row has no label.
_NO_LABEL = re.compile(
    r"[<#(\[]?(?:n[./]?a\.?|nan|nat|null|nil|missing|blank|unknown|undefined|pending|tbd|todo"
    r"|skip(?:ped)?|abstain(?:ed)?|abstention|unsure|uncertain|undecided|unclear|idk"
    r"|(?:un|not[-_ ]?|no[-_ ]?)(?:label(?:l?ed)?|voted?|answer(?:ed)?|response|rated|sure)"
    r"|(?:can['’]?t|cannot|don['’]?t|do not)[-_ ](?:tell|say|judge|decide|know)"
    r")[>)\]]?|\\+n|#[a-z/0]+!|[-–—?._]+"
)
# These are often classes: "none" of the kinds of abuse, and negative sentiment.
_NONE, _MINUS_ONE = "none", "-1"
_FRACTION = re.compile(r"-?\d+[.,]\d+")
_SCALES = [[str(step) for step in range(1, top + 1)] for top in (5, 7, 10)]


def whole_number(text: str) -> str | None:
    """Give "1" for 1, 1.0 or 1.0E+00, and None for anything else, such as the code 007."""
    if _SCIENTIFIC.fullmatch(text):
        text = format(Decimal(text), "f")
    whole = _WHOLE_NUMBER.fullmatch(text)
    return None if whole is None else whole[1].replace("-0", "0")


def label_key(label: object) -> str:
    """One spelling for labels that differ only in case, spaces, a final stop or a trailing .0."""
    text = " ".join(unicodedata.normalize("NFKC", visible(str(label))).split()).casefold()
    return whole_number(text) or _FINAL_STOP.sub("", text)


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
    if column.source and all(map(whole_number, names)):
        return sorted(int(label_key(name)) for name in names)
    return [*sorted(names)]


def from_shares(column: Column, threshold: float) -> pl.Series:
    """Labels of 1 for a share of votes of `threshold` or more, and 0 for less."""
    shares = pl.Series(column.values.name, column.numbers(threshold), nan_to_null=True)
    return (shares >= threshold).cast(pl.Int8)


def labelled_rows(
    column: Column,
    positive: Sequence[object],
    predicted: Sequence[Label] = (),
    are_kept: bool = False,
    negative: Sequence[object] = (),
) -> tuple[Bools, list[str]]:
    """Which rows have a label, and warnings of the others and of labels that may be misread.

    A placeholder such as NA is no label if the other classes hold both sides without it, and it is
    not among the classes that are `predicted`. `are_kept` says that the others are of use too.
    `negative` are the labels that the user named as harmless.
    """
    refuse_shares(column, positive)
    classes = [label_key(label) for label in classes_in(column)]
    named = LabelScheme(tuple(map(str, positive)))
    spellings, codes = filled(column)
    keys = [label_key(spelling) for spelling in spellings]
    vouched = set(map(label_key, negative))
    doubtful = [
        k for k in classes if is_placeholder(k) and named.index(k) is None and k not in vouched
    ]
    rest = [key for key in classes if key not in doubtful]
    if not (len(rest) > 1 and _evident_positive(rest)):
        doubtful = [key for key in doubtful if key != _NONE]
        rest = [key for key in classes if key not in doubtful]
    flagged = [key for key in rest if named.index(key) is not None] or _evident_positive(rest)
    absent = [key for key in doubtful if key not in map(label_key, predicted)]
    absent = absent if 0 < len(flagged) < len(rest) else []
    sizes = np.bincount(codes, column.counts).astype(np.int64)

    def sized(chosen: Sequence[str]) -> str:
        return listing(
            f'"{shorten(spellings[keys.index(key)], 30)}" in '
            + counted(sum(n for each, n in zip(keys, sizes, strict=True) if each == key), "row")
            for key in chosen
        )

    warnings = []
    if absent:
        warnings.append(
            f"{column.title} has {sized(absent)}. Those rows have no label"
            f"{'' if are_kept else ', and were left out'}. If that is a class, give it "
            "another name."
        )
    kept = [key for key in classes if key not in absent]
    harmless = [key for key in kept if key not in flagged] if flagged else []
    odd = [key for key in kept if key in doubtful or (key == _MINUS_ONE and len(kept) > 2)]
    odd += [_NONE] if _NONE in kept and any(key in _TRUTH for key in kept) else []
    unnamed = set(harmless) - vouched
    if unnamed and (len(harmless) > 1 or unnamed & set(odd)):
        warnings.append(
            f"{column.title}: these count as harmless: {sized(harmless)}. If one of them means "
            f"that a row has no label, name it with {both_spellings('--missing')}."
        )
    elif odd and not flagged:
        warnings.append(
            f"{column.title} has {sized(odd)}, read as a class. If it means that a row has no "
            f"label, name it with {both_spellings('--missing')}."
        )
    if any(_FRACTION.fullmatch(key) for key in kept) or (not flagged and kept in _SCALES):
        warnings.append(
            f"{column.title}: each number is read as a class. If they are ratings, say from which "
            f"one a row is flagged with {both_spellings('--label-threshold')}."
        )
    return ~np.isin(codes, [at for at, key in enumerate(keys) if key in absent]), warnings


def is_placeholder(key: str) -> bool:
    return key == _NONE or is_no_label(key)


def is_no_label(cell: str) -> bool:
    return is_null(cell) or bool(_NO_LABEL.fullmatch(label_key(cell)))


def refuse_shares(column: Column, positive: Sequence[object] = ()) -> None:
    """Vote shares and mean ratings would otherwise pass for a great many classes."""
    spellings, codes = column.distinct()
    real = [at for at, each in enumerate(spellings) if not is_placeholder(label_key(each))]
    found, firsts = np.unique(codes, return_index=True)
    column = column.take(np.sort(firsts[np.isin(found, real)]))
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
    fractions = np.flatnonzero(np.isfinite(numbers) & (numbers != numbers.round()))
    # Sections of a policy, such as 1.2 and 3.1, are classes.
    are_sections = all(re.fullmatch(r"\d+\.[1-9]", spellings[at]) for at in real)
    if len(fractions) and not (positive or are_sections):
        raise InputError(
            f"{column.place(fractions[0])}: {numbers[fractions[0]]:g} is a rating, not a label. "
            f"The ratings run from {numbers.min():g} to {numbers.max():g}: pass "
            f"{option('--label-threshold')} with the lowest one that means flagged."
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
