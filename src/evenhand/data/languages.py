"""The user's column of languages: which cells mean the same language, and which mean none."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from evenhand.data.groups.grouping import group_key
from evenhand.data.labels import is_no_label
from evenhand.data.membership import Membership
from evenhand.errors import InputError, counted, listing
from evenhand.io.table import Column
from evenhand.spelling import option

MAX_LANGUAGES = 300
NO_LANGUAGE = "unknown"

# A BCP 47 tag or a POSIX locale: the language, then any script, and any region.
_TAG = re.compile(r"([a-z]{2,3})(?:[-_]([a-z]{4}))?(?:[-_](?:[a-z]{2}|\d{3}))?(?:\.utf-?8)?")
_UNDETERMINED = ("und", "none")


@dataclass(frozen=True)
class Languages:
    """en, EN and en-US are one language. A script, as in zh-Hant or hi-Latn, makes another."""

    names: tuple[str, ...]
    """The commonest first, and last NO_LANGUAGE, if any row has none."""
    places: Mapping[str, int]
    """Each distinct cell's index among the names."""
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, column: Column) -> Self:
        """From the whole column."""
        cells, codes = column.distinct()
        sizes = np.bincount(codes + 1, column.counts, len(cells) + 1)
        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        for cell, size in zip(["", *cells], sizes.astype(int).tolist(), strict=True):
            if size:
                spellings[_key(cell)][cell] = size
        if len(spellings) > MAX_LANGUAGES:
            raise InputError(
                f"{column.title} has more than {MAX_LANGUAGES} different values, which is the most "
                f"languages supported. Pass {option('--language')} with a column of languages."
            )
        keys = sorted(spellings, key=lambda key: (not key, -spellings[key].total(), key))
        names = tuple(_name(key, spellings[key]) for key in keys)
        places = {cell: at for at, key in enumerate(keys) for cell in spellings[key]}
        warnings = []
        if joined := [" = ".join(own) for key in keys if key and len(own := spellings[key]) > 1]:
            warnings.append(f"{column.title}: each of these is one language: {listing(joined, 6)}.")
        if "" in spellings:
            warnings.append(
                f"{column.title} names no language in {counted(spellings[''].total(), 'row')}. "
                f'Those rows are compared among themselves, as "{NO_LANGUAGE}".'
            )
        return cls(names, places, tuple(warnings))

    def read(self, column: Column) -> Membership:
        """Some rows of that column, with a group for each language."""
        cells, codes = column.distinct()
        places = np.array([self.places.get(cell, 0) for cell in (*cells, "")], dtype=np.int64)
        return Membership.exclusive(self.names, places[codes])


def _key(cell: str) -> str:
    """Empty for a cell that names no language."""
    key = group_key(cell)
    if not key or key in _UNDETERMINED or is_no_label(cell):
        return ""
    if tag := _TAG.fullmatch(key):
        return tag[1] + (f"-{tag[2].title()}" if tag[2] else "")
    return key


def _name(key: str, spellings: Counter[str]) -> str:
    """The commonest spelling, unless it names one of several regions."""
    if not key:
        return NO_LANGUAGE
    is_one_tag = len({group_key(cell).replace("_", "-") for cell in spellings}) == 1
    return spellings.most_common(1)[0][0] if is_one_tag else key
