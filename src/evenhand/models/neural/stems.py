"""How the obfuscation paper's MLP reads a text."""

import string
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from statistics import median_high

from nltk.stem.porter import PorterStemmer

from evenhand.data.cleaning import Cleaning, clean

_STEMMER = PorterStemmer()
_PUNCTUATION_TO_SPACES = str.maketrans(dict.fromkeys(string.punctuation.replace("'", ""), " "))
_LEAST_OCCURRENCES = 5
# The first layer grows with the length, so a few long texts must not set it.
_LONGEST_BY_DEFAULT = 512


def stems(text: str, cleaning: Cleaning) -> list[str]:
    return [stem for word in clean(text, cleaning).lower().split() for stem in _split_stem(word)]


def usual_length(texts: Sequence[str], cleaning: Cleaning) -> int:
    """The greatest count of words that five texts share or, failing that, the median count."""
    lengths = [len(clean(text, cleaning).split()) for text in texts]
    shared = [length for length, n in Counter(lengths).items() if n >= _LEAST_OCCURRENCES]
    return min(max(*shared, median_high(lengths), 1), _LONGEST_BY_DEFAULT)


@lru_cache(maxsize=1 << 18)
def _split_stem(word: str) -> tuple[str, ...]:
    # The paper stems first, so a word with punctuation attached keeps its ending.
    return tuple(_STEMMER.stem(word).translate(_PUNCTUATION_TO_SPACES).split())
