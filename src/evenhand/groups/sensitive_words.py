"""Lists of words that name a gender or an identity, and where they occur in a text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
import regex

from evenhand.arrays import Bools
from evenhand.data.dataset import NO_GROUP
from evenhand.groups.identity import read_terms

_GENDER_TERMS = Path(__file__).with_name("gender_terms.txt")
_GENDER_NAMES = regex.compile(
    r"[mfwx]|(fe)?males?|(wo)?m[ae]n|trans(gender)?|non.?binary|other(.gender)?|unknown"
)
# Scripts that are written without spaces have no word boundary to look for.
_LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]"


def are_genders(groups: Iterable[str]) -> bool:
    return all(_GENDER_NAMES.fullmatch(name.casefold()) for name in groups if name != NO_GROUP)


@dataclass(frozen=True)
class WordList:
    terms: tuple[str, ...]

    @classmethod
    def named(cls, name: str) -> Self:
        """The list `gender`, `identity` or `all`, or else that of the file with this path."""
        lists: dict[str, list[Path | None]] = {
            "gender": [_GENDER_TERMS],
            "identity": [None],
            "all": [_GENDER_TERMS, None],
        }
        paths = lists.get(name, [Path(name).expanduser()])
        terms = chain.from_iterable(each for path in paths for each in read_terms(path).values())
        return cls(tuple(dict.fromkeys(term.lower() for term in terms)))

    def deleted_from(self, text: str) -> str:
        return self._pattern.sub("", text)

    def marks(self, text: str, spans: Sequence[tuple[int, int]]) -> Bools:
        """For each span of the text, whether a term touches it."""
        listed = np.zeros(len(text) + 1, dtype=np.int64)
        for match in self._pattern.finditer(text):
            listed[match.start() + 1 : match.end() + 1] = 1
        starts, ends = np.array(spans, dtype=np.int64).reshape(-1, 2).T
        before = listed.cumsum()
        return np.asarray(before[ends] > before[starts])

    @cached_property
    def _pattern(self) -> "regex.Pattern[str]":
        spellings = (
            r"[\s-]+".join(map(regex.escape, term.replace("-", " ").split() or [term]))
            for term in sorted(self.terms, key=len, reverse=True)
        )
        whole_words = f"(?<!{_LETTER})(?:{'|'.join(spellings)})(?!{_LETTER})"
        return regex.compile(whole_words, regex.IGNORECASE | regex.VERSION1)
