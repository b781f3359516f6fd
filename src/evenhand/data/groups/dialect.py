"""Dialect proportions from the TwitterAAE model (Blodgett, Green and O'Connor, 2016)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.membership import UNKNOWN, Membership
from evenhand.data.named import TWITTERAAE
from evenhand.errors import note_if_any
from evenhand.progress import step

DIALECTS = ("aae", "hispanic", "asian", "white")
NOTICE = (
    "Dialect is a property of a text's words, never a statement about its author. "
    "The dialect model's authors trust only its aae and white outputs."
)

_MIN_KNOWN_SHARE = 0.2
# The model calls words of other languages asian. Of the English texts in that group, about a tenth
# are above this proportion.
_FOREIGN_PROPORTION = 0.8
_MAX_FOREIGN_SHARE = 0.25
_ASIAN = DIALECTS.index("asian")
_SWEEPS = 4
_PRIOR = 1.0
_BATCH = 50_000


@dataclass(frozen=True)
class DialectModel:
    words: pl.Series
    likelihoods: Floats
    """Words × dialects, each row summing to one."""

    @classmethod
    def read(cls, vocabulary: Path, counts: Path) -> Self:
        words, table = (
            pl.read_csv(path, separator="\t", has_header=False, quote_char=None, infer_schema=False)
            for path in (vocabulary, counts)
        )
        seen = table.cast(pl.Float64).to_numpy(order="c")
        phi = (seen + 1) / seen.sum(axis=0)
        return cls(words.to_series(1), phi / phi.sum(axis=1, keepdims=True))

    def proportions(self, texts: Sequence[str]) -> Floats:
        """Rows × dialects, NaN where the model knows too few of the words."""
        word_ids, known, total = self._look_up(texts)
        result = _infer(self.likelihoods, word_ids, known)
        result[known / np.maximum(total, 1) < _MIN_KNOWN_SHARE] = np.nan
        return result

    def _look_up(self, texts: Sequence[str]) -> tuple[Ints, Ints, Ints]:
        """The known words' ids, text after text, and each text's counts of known and all words."""
        from evenhand.data.text import clean_all_as_paper

        cleaned = clean_all_as_paper(pl.Series("word", texts, dtype=pl.String))
        vocabulary = self.words.alias("word").to_frame().with_row_index("id")
        found = (
            cleaned.str.to_lowercase()
            .str.split(" ")
            .to_frame()
            .with_row_index("row")
            .explode("word")
            .filter(pl.col("word") != "")
            .join(vocabulary, on="word", how="left", maintain_order="left")
        )
        known = found.drop_nulls("id")
        return (
            known["id"].to_numpy(),
            np.bincount(known["row"].to_numpy(), minlength=len(texts)),
            np.bincount(found["row"].to_numpy(), minlength=len(texts)),
        )


def _infer(likelihoods: Floats, word_ids: Ints, lengths: Ints) -> Floats:
    # Later words see the updated totals, so vectorise across texts, never across positions.
    # With the longest texts first, those that reach a position are a prefix.
    order = np.argsort(-lengths, kind="stable")
    starts = (np.cumsum(lengths) - lengths)[order]
    reaching = len(lengths) - np.cumsum(np.bincount(lengths))[:-1]
    evidence = [
        np.ascontiguousarray(likelihoods[word_ids[starts[:count] + position]].T)
        for position, count in enumerate(reaching)
    ]
    beliefs = [words.copy() for words in evidence]
    totals = np.zeros((likelihoods.shape[1], len(lengths)))
    for belief in beliefs:
        totals[:, : belief.shape[1]] += belief
    for _ in range(_SWEEPS):
        for words, belief in zip(evidence, beliefs, strict=True):
            others = totals[:, : belief.shape[1]]
            others -= belief
            np.multiply(words, others + _PRIOR, out=belief)
            belief /= belief.sum(axis=0)
            others += belief
    result = np.empty(totals.shape[::-1])
    with np.errstate(invalid="ignore"):
        result[order] = (totals / totals.sum(axis=0)).T
    return result


@cache
def _read_once(vocabulary: Path, counts: Path) -> DialectModel:
    return DialectModel.read(vocabulary, counts)


def dialect_model() -> DialectModel:
    return _read_once(
        TWITTERAAE.fetch("model/model_vocab.txt"), TWITTERAAE.fetch("model/model_count_table.txt")
    )


def infer_dialect(texts: Sequence[str]) -> Membership:
    model = dialect_model()
    proportions = np.empty((len(texts), len(DIALECTS)))
    with step("Inferring dialect", len(texts)) as advance:
        for start in range(0, len(texts), _BATCH):
            batch = texts[start : start + _BATCH]
            proportions[start : start + _BATCH] = model.proportions(batch)
            advance(len(batch))
    codes = np.where(np.isnan(proportions[:, 0]), UNKNOWN, proportions.argmax(axis=1))
    return replace(dialect_groups(codes, is_foreign(proportions)), proportions=proportions)


def is_foreign(proportions: Floats) -> Bools:
    return np.asarray(proportions[:, _ASIAN] > _FOREIGN_PROPORTION)


def dialect_groups(codes: Ints, foreign: Bools, counts: Ints | None = None) -> Membership:
    """The groups, with a warning if much of one is not English. A row stands for `counts` rows."""
    counts = np.ones(len(codes), dtype=np.int64) if counts is None else counts
    rows = int(counts[foreign].sum())
    note = (
        "The text does not look like English in {}. The dialect model knows only English, and "
        "puts other languages in the group asian. Remove those rows, or take groups from a column."
    )
    is_many = rows > _MAX_FOREIGN_SHARE * counts[codes == _ASIAN].sum()
    warnings = tuple(note_if_any(note, rows if is_many else 0, "row"))
    return replace(Membership.exclusive(DIALECTS, codes, "dialect"), warnings=warnings)
