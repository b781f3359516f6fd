"""The built-in identity terms of every language, and which of them count in a text.

Each file in `identity_languages/` has lines of `name: item, item`:

    black: ?negr{o}       a group's terms, under its English name
    {o}: o, a, os, as     what {o} stands for in a term, where _ is nothing
    signs: el, la, que    common words, which show that a text is in this language
    not: casa blanca      words and phrases that name nobody, though they hold a term

A term in Latin letters counts unless the text has more signs of English than of the term's
language. One that starts with ? means something else elsewhere, so its language must have the most
signs. Case, accents, Arabic's vowel marks and punctuation make no difference.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, product
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.arrays import Bools
from evenhand.data.groups.identity import UNSPACED, Terms, has_any, mentions, read_terms
from evenhand.data.membership import Membership

ENGLISH = "english"

_SIGNS, _NOT = "signs", "not"
_AFFIX = re.compile(r"(\{[^}]+\})")
# Latin accents, Arabic's vowel marks, hamzas and stretching stroke, and the dot of Hindi's loans.
_MARKS = "[\u0300-\u036f\u064b-\u065f\u0670\u0640\u093c]"
_SAME_LETTERS = {"ß": "ss", "ł": "l", "œ": "oe", "ة": "ه", "ى": "ي", "ی": "ي"}
# Words are parted by two spaces, so that each of two neighbouring terms can match one of its own.
_GAP = "  "


def infer_in_any_language(texts: Sequence[str]) -> Membership:
    """Every built-in group, mentioned or not. English texts get just the English list's groups."""
    english, column = read_terms(), pl.Series(texts, dtype=pl.String)
    names, matrix = sorted(english), np.zeros((len(column), len(english)), dtype=bool)
    # Most texts mention nobody, and one search for every term spares them a search for each group.
    rows = np.flatnonzero(has_any(column, chain(*english.values())))
    matrix[rows] = mentions(column.gather(rows), english)
    found = _found_in(column)
    # A term of English may be an ordinary word of the text's language, as "man" is in German.
    vetoes = found.filter(pl.col("group") == _NOT, "is_leading", "has_english_term")
    for (phrase,), vetoed in vetoes.group_by("term"):
        own = vetoed["row"].to_numpy()
        rest = _normalised(column.gather(own)).str.replace_all(phrase, " ", literal=True)
        matrix[own] &= mentions(rest, english)
    counts = pl.when("is_ambiguous").then("is_leading").otherwise("is_possible")
    terms = found.filter(pl.col("group").is_in(names), counts | ~pl.col("is_latin"))
    matrix[terms["row"], terms["group"].cast(pl.Enum(names)).to_physical()] = True
    return Membership.overlapping(names, matrix, "identity")


def are_foreign(texts: Sequence[str]) -> Bools:
    """Whether each text shows more signs of another language than of English."""
    column = pl.Series(texts, dtype=pl.String)
    latin = column.str.count_matches(r"\p{Latin}")
    foreign = (column.str.count_matches(r"\p{L}") > 2 * latin).to_numpy().copy()
    foreign[_found_in(column).filter("is_leading")["row"]] = True
    return foreign


def _found_in(texts: pl.Series) -> pl.DataFrame:
    """A row for each entry of the lists that a text holds, with how its language stands there."""
    lists = _lists()
    held = _normalised(texts).str.extract_many(lists.patterns, leftmost=True).alias("term")
    found = held.to_frame().with_row_index("row").explode("term")
    # Most texts of an English log hold only words that English has too, and are done with here.
    found = found.filter(pl.col("term").is_in(lists.foreign.implode()).any().over("row"))
    found = found.unique().join(lists.entries, on="term")
    is_sign = (pl.col("group") == _SIGNS) | ~(pl.col("is_ambiguous") | pl.col("has_english_term"))
    signs, is_english = pl.col("signs"), pl.col("language") == ENGLISH
    english = (signs * is_english).max().over("row")
    return found.with_columns(signs=is_sign.sum().over("row", "language")).with_columns(
        is_possible=signs >= english,
        is_leading=(signs > english) & (signs == signs.max().over("row")),
    )


def _normalised(texts: pl.Series) -> pl.Series:
    """Lower-case words without accents, each between spaces of its own."""
    texts = texts.str.to_lowercase()
    if len(rows := texts.str.contains(r"[\p{L}\p{M}--[a-z]]").arg_true()):
        plain = texts.gather(rows).str.normalize("NFKD").str.replace_all(_MARKS, "")
        plain = plain.str.normalize("NFC").str.replace_many(_SAME_LETTERS)
        texts = texts.scatter(rows, plain.str.replace_all(f"[{UNSPACED}]+", " $0 "))
    words = texts.str.replace_all(r"\W{2,}|[^\w ]", " ").str.replace_many([" "], [_GAP])
    return " " + words + " "


@dataclass(frozen=True)
class _Lists:
    entries: pl.DataFrame
    patterns: list[str]
    """The longest first, so that a phrase is matched in place of its words."""
    foreign: pl.Series
    """The patterns that are not signs of English."""


@cache
def _lists() -> _Lists:
    paths = sorted(Path(__file__).with_name("identity_languages").glob("*.txt"))
    rows = [(path.stem, *entry) for path in paths for entry in _entries(read_terms(path))]
    entries = pl.DataFrame(rows, ["language", "group", "written"], orient="row")
    words = _normalised(entries["written"]).str.strip_chars()
    term = pl.col("term")
    entries = entries.with_columns(term=words).select(
        "language",
        "group",
        term=pl.when(term.str.contains(f"[{UNSPACED}]")).then(term).otherwise(" " + term + " "),
        is_ambiguous=pl.col("written").str.starts_with("?"),
        is_latin=term.str.contains("^[a-z ]+$"),
        has_english_term=has_any(words, chain(*read_terms().values())),
    )
    patterns = sorted(set(entries["term"]), key=lambda each: (-len(each), each))
    shared = set(entries.filter(language=ENGLISH)["term"])
    foreign = pl.Series([each for each in patterns if each not in shared])
    return _Lists(entries.unique(), patterns, foreign)


def _entries(lines: Terms) -> Iterator[tuple[str, str]]:
    """Each line's name with each of its terms, in every form."""
    for name, terms in lines.items():
        for term in () if _AFFIX.fullmatch(name) else terms:
            parts = (lines[x] if _AFFIX.fullmatch(x) else [x] for x in _AFFIX.split(term))
            for form in product(*parts):
                yield name, "".join(form).replace("_", "")
