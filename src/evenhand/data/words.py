"""The word that each token stands for."""

from functools import lru_cache

from evenhand.data.cleaning import clean_gently
from evenhand.data.tokens import tokens

_LONGEST_REMEMBERED = 2000


def words_of(text: str) -> tuple[str, ...]:
    """A cleaned, lower-case word for each of `token_spans(text)`."""
    return _remembered(text) if len(text) <= _LONGEST_REMEMBERED else _words(text)


def _words(text: str) -> tuple[str, ...]:
    return tuple(map(_word, tokens(text)))


# Every network and probe of a comparison reads the same texts, and tokenising costs about as much
# as a pass of a small LSTM.
_remembered = lru_cache(maxsize=2**15)(_words)


@lru_cache(maxsize=2**16)
def _word(token: str) -> str:
    return clean_gently(token).lower()
