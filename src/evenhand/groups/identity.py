"""Groups of texts that mention an identity, by whole words."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.data.membership import Membership
from evenhand.errors import InputError
from evenhand.io.text import read_lines

NOTICE = "An identity group holds the texts that mention it, whoever wrote them."

Terms = Mapping[str, Sequence[str]]


def read_terms(path: Path | None = None) -> Terms:
    """Read lines of `term`, each its own group, or of `group: term, term`."""
    path = path or Path(__file__).with_name("identity_terms.txt")
    terms: dict[str, list[str]] = {}
    for line in read_lines(path):
        name, _, listed = line.partition(":")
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
    names = sorted(terms)
    frame = pl.DataFrame({"text": texts}, schema={"text": pl.String})
    mentions = frame.select(
        pl.col("text").str.contains(_pattern(terms[name])).alias(str(index))
        for index, name in enumerate(names)
    )
    return Membership.overlapping(names, mentions.to_numpy().astype(np.bool_), "identity")


def _pattern(terms: Sequence[str]) -> str:
    spellings = (
        r"[\s-]+".join(map(pl.escape_regex, term.replace("-", " ").split() or [term]))
        for term in terms
    )
    # Scripts that are written without spaces have no word boundary to look for.
    edge = r"[\W\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
    return rf"(?i)(?:^|{edge})(?:{'|'.join(spellings)})(?:$|{edge})"
