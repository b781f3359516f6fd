"""Groups of texts that mention an identity, by whole words."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.arrays import Bools
from evenhand.data.membership import Membership
from evenhand.errors import InputError
from evenhand.io.text import read_lines

NOTICE = "An identity group holds the texts that mention it, whoever wrote them."

ENGLISH_TERMS = Path(__file__).with_name("identity_terms.txt")

Terms = Mapping[str, Sequence[str]]

# These scripts have no word boundary to look for. Korean joins its particles to the noun.
UNSPACED = (
    r"\p{Han}\p{Hiragana}\p{Katakana}ーｰ\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
)
WIDE_PUNCTUATION = str.maketrans("：，、", ":,,")


def read_terms(path: Path | None = None) -> Terms:
    """Read lines of `term`, each its own group, or of `group: term, term`."""
    path = path or ENGLISH_TERMS
    terms: dict[str, list[str]] = {}
    for line in read_lines(path):
        name, _, listed = line.translate(WIDE_PUNCTUATION).partition(":")
        words = [word.strip() for word in (listed.strip() or name).split(",") if word.strip()]
        for word in words:
            terms.setdefault(name.strip() if listed.strip() else word, []).append(word)
    if not terms:
        raise InputError(
            f'{path} has no terms. Write a term, or "group: term, term", on each line.'
        )
    return terms


def infer_identity(texts: Sequence[str], terms: Terms) -> Membership:
    """Every group of `terms`, mentioned or not."""
    matrix = mentions(pl.Series(texts, dtype=pl.String), terms)
    return Membership.overlapping(sorted(terms), matrix, "identity")


def mentions(texts: pl.Series, terms: Terms) -> Bools:
    """Texts × groups, with the groups in alphabetical order."""
    found = texts.to_frame("text").select(
        pl.col("text").str.contains(_pattern(terms[name])).alias(str(index))
        for index, name in enumerate(sorted(terms))
    )
    return found.to_numpy().astype(np.bool_)


def has_any(texts: pl.Series, terms: Iterable[str]) -> Bools:
    return mentions(texts, {"any": [*terms]})[:, 0]


def whole_words(terms: Iterable[str], escape: Callable[[str], str], start: str, end: str) -> str:
    """A pattern for the terms, the longest first. An end in a spaced script needs its boundary."""

    def boundaries(term: str) -> tuple[str, str]:
        return "" if _is_unspaced(term[0]) else start, "" if _is_unspaced(term[-1]) else end

    def spelled(term: str) -> str:
        return r"[\s-]+".join(map(escape, term.replace("-", " ").split() or [term]))

    return "|".join(
        f"{before}(?:{'|'.join(map(spelled, alike))}){after}"
        for (before, after), alike in groupby(sorted(terms, key=len, reverse=True), boundaries)
    )


@cache
def _is_unspaced(character: str) -> bool:
    return not character.isascii() and pl.Series([character]).str.contains(f"[{UNSPACED}]").item()


def _pattern(terms: Sequence[str]) -> str:
    edge = rf"[\W{UNSPACED}]"
    return "(?i)" + whole_words(terms, pl.escape_regex, f"(?:^|{edge})", f"(?:$|{edge})")
