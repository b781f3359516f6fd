"""Seeing through a disguised word, such as `1d10t`, `idoit`, `i***t`, `id iot` or `i.d.i.o.t`."""

import re
import unicodedata
from collections.abc import Container, Iterator, Sequence
from functools import lru_cache

from evenhand.data.text import tokens

SHORTEST_WORD = 3

# Digits and signs that stand in for letters, and Cyrillic and Greek letters that look Latin.
_LOOKALIKES = str.maketrans(
    "013457@$!|аеорсухіѕјкαεικνορτυ",
    "oieastasiiaeopcyxisjkaeikvoptu",
)
_AROUND = ".,;:!?\"'()[]…“”‘’"
_STRETCHED = re.compile(r"(.)\1{2,}")
_SPACED_OUT = re.compile(r"(?<!\S)(?:\w ){2,}\w\b")
_LONGEST_WORD = 40
_WORDS_REMEMBERED = 1 << 16


class Speller:
    """Reads an unknown word as the riskiest word that it is within one slip of.

    It takes `pitch` for another word as readily as a real disguise, so its reading is grounds only
    for keeping a flag, and never for adding one.
    """

    def __init__(self, known: Container[str], risky: Sequence[str]) -> None:
        """`risky` are the words to look for, the riskiest first."""
        self._known, self._risky = known, risky
        self._ranks: dict[str, int] = {}
        self._exact: dict[str, str] = {}
        for rank, word in enumerate(risky):
            self._exact.setdefault(_skeleton(word), word)
            for variant in _slips_of(_skeleton(word)):
                self._ranks.setdefault(variant, rank)
        self._read = lru_cache(_WORDS_REMEMBERED)(self._read_word)

    def respelled(self, text: str) -> str:
        """The text in lower case, with each word that may be in disguise put right."""
        text = _SPACED_OUT.sub(lambda found: found[0].replace(" ", ""), text.lower())
        words: list[str] = []
        last_letters, last_is_known = "", True
        for word, letters, is_known in map(self._read, text.split()):
            is_split = last_letters and letters and not (is_known and last_is_known)
            if is_split and (whole := self._exact.get(last_letters + letters)):
                words[-1], last_letters = whole, ""
            else:
                words.append(word)
                last_letters, last_is_known = letters, is_known
        return " ".join(words)

    def _read_word(self, word: str) -> tuple[str, str, bool]:
        """What to read in its place, its skeleton, and whether it is a word in its own right."""
        bare = word.strip(_AROUND)
        if len(bare) > _LONGEST_WORD:
            return word, "", True
        letters = _skeleton(bare)
        if bare in self._known or not letters:
            return word, letters, len(letters) >= SHORTEST_WORD
        if not (meant := self._exact.get(letters) or self._behind_stars(bare)):
            variants = letters, *_with_a_blank(letters)
            ranks = [self._ranks[each] for each in variants if each in self._ranks]
            is_disguised = ranks and any(each not in self._known for each in tokens(bare))
            meant = self._risky[min(ranks)] if is_disguised else bare
        return word.replace(bare, meant), letters, False

    def _behind_stars(self, word: str) -> str | None:
        if "*" not in word[1:] or not word[0].isalpha():
            return None
        pattern = re.compile(".".join(map(re.escape, word.split("*"))))
        return next(filter(pattern.fullmatch, self._risky), None)


def _skeleton(word: str) -> str:
    """Its plain letters, with no accent, and no letter more than twice running."""
    if not (word.isascii() and word.isalpha()):
        if not any(map(str.isalpha, word)):
            return ""
        plain = unicodedata.normalize("NFKD", word).lower().translate(_LOOKALIKES)
        word = "".join(filter(str.isalpha, plain))
    return _STRETCHED.sub(r"\1\1", word) if _STRETCHED.search(word) else word


def _slips_of(word: str) -> Iterator[str]:
    """With a letter changed, added, dropped, or swapped with the next. A blank is any letter."""
    yield from _with_a_blank(word)
    yield word + " "
    for at in range(len(word)):
        yield f"{word[:at]} {word[at:]}"
        yield word[:at] + word[at + 1 :]
        yield word[:at] + word[at : at + 2][::-1] + word[at + 2 :]


def _with_a_blank(word: str) -> list[str]:
    return [f"{word[:at]} {word[at + 1 :]}" for at in range(len(word))]
