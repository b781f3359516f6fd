"""Swapping identity words for their counterparts."""

from collections.abc import Mapping
from pathlib import Path

import regex

from evenhand.errors import InputError, shorten
from evenhand.io.text import read_lines

_WORD = regex.compile(r"https?://\S+|[@#]\w+|\w+(?:['’]\w+)*")
_FOLLOWING = regex.compile(r"\s+[\"“(]?(?:[$£€]|(\w+(?:[-'’]\w+)*))")

# "his" and "her" come before the thing owned. Before one of these words they stand alone.
_STARTS_NO_NOUN_PHRASE = frozenset(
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


def read_pairs(path: Path | None = None) -> dict[str, str]:
    """Read lines of `word, word`. Each swaps both ways, and a word's first line wins."""
    path = path or Path(__file__).with_name("swap_pairs.txt")
    pairs: dict[str, str] = {}
    for number, line in enumerate(read_lines(path), 1):
        words = line.replace(",", " ").replace(";", " ").replace('"', " ").lower().split()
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
            stands_alone = not following or (following[1] or "").lower() in _STARTS_NO_NOUN_PHRASE
            return _cased_like(written, _PRONOUNS[word][stands_alone])
        if word in pairs:
            return _cased_like(written, pairs[word])
        if word.endswith("'s") and word[:-2] in pairs:
            return _cased_like(written[:-2], pairs[word[:-2]]) + written[-2:]
        return written

    return _WORD.sub(counterpart, text)


def _cased_like(model: str, word: str) -> str:
    if model.isupper() and len(model) > 1:
        return word.upper()
    return word.capitalize() if model[0].isupper() else word
