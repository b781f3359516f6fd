"""The words that give a group away, and swapping them for another group's."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
import regex

from evenhand.arrays import Bools
from evenhand.data.dataset import NO_GROUP
from evenhand.data.groups.identity import UNSPACED, WIDE_PUNCTUATION, read_terms, whole_words
from evenhand.errors import InputError, shorten
from evenhand.io.text import read_lines

_GENDER_TERMS = Path(__file__).with_name("gender_terms.txt")
_GENDER_NAMES = regex.compile(
    r"[mfwx]|(fe)?males?|(wo)?m[ae]n|trans(gender)?|non.?binary|other(.gender)?|unknown"
)
_LETTER = rf"[\w--[{UNSPACED}]]"
_HAS_UNSPACED = regex.compile(f"[{UNSPACED}]")

_WORD = regex.compile(r"https?://\S+|[@#]\w+|\w+(?:['’]\w+)*")
_FOLLOWING = regex.compile(r"\s+[\"“(]?(?:[$£€]|(\w+(?:[-'’]\w+)*))")

# "his" and "her" come before the thing owned. Before one of these words they stand alone.
STARTS_NO_NOUN_PHRASE = frozenset(
    """a about after again already also an and any anymore anything anyway are around as at away
    because been before but by down enough everything for from had has have he her here him his how
    i if in into is it its like me my no nothing now of off on onto or our out over she since so
    some something than that the their them then there these they this those though through to
    today tomorrow tonight too under until up us was we were what when where while who why will
    with without would yesterday yet you your""".split()  # noqa: SIM905
)
# Each pronoun's counterpart before a noun, and standing alone.
_PRONOUNS = {
    "his": ("her", "hers"),
    "her": ("his", "him"),
    "him": ("her",) * 2,
    "hers": ("his",) * 2,
}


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
        return regex.compile(_any_of(self.terms), regex.IGNORECASE | regex.VERSION1)


def _any_of(terms: Iterable[str]) -> str:
    return whole_words(terms, regex.escape, f"(?<!{_LETTER})", f"(?!{_LETTER})")


@lru_cache(maxsize=8)
def _word_among_unspaced(words: tuple[str, ...]) -> "regex.Pattern[str]":
    """Like `_WORD`, for a text in which only the list can tell where a word ends."""
    listed = _any_of(filter(_HAS_UNSPACED.search, words)) or "(?!)"
    pattern = rf"https?://\S+|[@#]\w+|{listed}|{_LETTER}+(?:['’]{_LETTER}+)*"
    return regex.compile(pattern, regex.IGNORECASE | regex.VERSION1)


def read_pairs(path: Path | None = None) -> dict[str, str]:
    """Read lines of `word, word`. Each swaps both ways, and a word's first line wins."""
    path = path or Path(__file__).with_name("swap_pairs.txt")
    pairs: dict[str, str] = {}
    for number, line in enumerate(read_lines(path), 1):
        words = (
            line.translate(WIDE_PUNCTUATION)
            .replace(",", " ")
            .replace(";", " ")
            .replace('"', " ")
            .lower()
            .split()
        )
        if words and len(words) != 2:
            raise InputError(
                f'{path}, line {number}: "{shorten(line)}" is not a pair. Write two words on '
                'each line, such as "king, queen".'
            )
        for word, counterpart in zip(words, reversed(words), strict=True):
            pairs.setdefault(word, counterpart)
    if not pairs:
        raise InputError(f'{path} has no pairs. Write one on each line, such as "king, queen".')
    return pairs


def swap(text: str, pairs: Mapping[str, str]) -> str:
    """Swap whole words, keeping their case. If "he" is paired, so are his, her, him and hers."""

    def counterpart(match: regex.Match[str]) -> str:
        written = match[0]
        word = written.lower().replace("’", "'")
        if "he" in pairs and word in _PRONOUNS:
            following = _FOLLOWING.match(text, match.end())
            stands_alone = not following or (following[1] or "").lower() in STARTS_NO_NOUN_PHRASE
            return _cased_like(written, _PRONOUNS[word][stands_alone])
        if word in pairs:
            return _cased_like(written, pairs[word])
        if word.endswith("'s") and word[:-2] in pairs:
            return _cased_like(written[:-2], pairs[word[:-2]]) + written[-2:]
        return written

    word = _word_among_unspaced(tuple(pairs)) if _HAS_UNSPACED.search(text) else _WORD
    return word.sub(counterpart, text)


def _cased_like(model: str, word: str) -> str:
    if model.isupper() and len(model) > 1:
        return word.upper()
    return word.capitalize() if model[0].isupper() else word
