"""Like rows merged into one, with their count. Tallies of chunks add up to the file's."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from evenhand.arrays import Floats
from evenhand.errors import counted
from evenhand.io.table import Column
from evenhand.notes import merged

LABEL, SCORE, TEXT, ROW, COUNT = "label", "score", "text", "row", "count"
MAX_SCORES = 500_000
MAX_TEXTS = 100_000

_HASH = "hash"
_BITS_KEPT = 10
_MAX_CHARACTERS = 30_000_000


@dataclass(frozen=True)
class Tally:
    cells: pl.DataFrame
    """Each distinct combination of the columns, with its COUNT and its first ROW."""
    texts: pl.DataFrame | None = None
    """The same for each distinct text and label. Of many, those with the lowest hashes."""
    notes: tuple[str, ...] = ()
    last_row: int = 0
    is_rounded: bool = False
    highest_hash: int | None = None
    """Texts with a higher one were let go."""

    @classmethod
    def of(cls, rows: pl.DataFrame, texts: pl.Series | None, notes: tuple[str, ...]) -> Self:
        """`rows` has a ROW column."""
        keys = [name for name in rows.columns if name != ROW]
        totals = pl.col(ROW).min(), pl.len().cast(pl.Int64).alias(COUNT)
        cells = rows.lazy().group_by(keys).agg(totals).collect(engine="streaming")
        if texts is None:
            return cls(cells, None, notes, rows[-1, ROW])._bounded()
        key = texts.str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars().hash()
        with_texts = rows.with_columns(texts.alias(TEXT), key.alias(_HASH), pl.lit(1).alias(COUNT))
        return cls(cells, _distinct(with_texts), notes, rows[-1, ROW])._bounded()

    def plus(self, later: "Tally") -> "Tally":
        both = _stacked(self.cells, later.cells)
        sampled = [each.texts for each in (self, later) if each.texts is not None]
        cuts = [each.highest_hash for each in (self, later) if each.highest_hash is not None]
        is_rounded = self.is_rounded or later.is_rounded
        return Tally(
            _summed(_with_rounded_scores(both) if is_rounded else both),
            _distinct(_stacked(*sampled)) if sampled else None,
            (*self.notes, *later.notes),
            later.last_row,
            is_rounded,
            min(cuts, default=None),
        )._bounded()

    def after(self, rows: int) -> Self:
        """Numbered as in a source that has this many rows before it."""
        moved = pl.col(ROW) + rows
        texts = None if self.texts is None else self.texts.with_columns(moved)
        return replace(
            self, cells=self.cells.with_columns(moved), texts=texts, last_row=self.last_row + rows
        )

    def frame(self) -> tuple[pl.DataFrame, list[str]]:
        """The kept texts' rows, which count for nothing, and then the cells; and those texts."""
        cells = self.cells.sort(ROW)
        if self.texts is None:
            return cells, []
        shown = self.texts.select(cells.columns).with_columns(pl.lit(0, pl.Int64).alias(COUNT))
        return _stacked(shown, cells), self.texts[TEXT].to_list()

    def warnings(self) -> list[str]:
        rounded = (
            f"There are more than {MAX_SCORES:,} different scores, so the AUCs and the curve use "
            "them rounded to three digits. The counts and rates are exact."
        )
        return [*merged(self.notes), *([rounded] if self.is_rounded else [])]

    def repeats(self, truth: pl.Series) -> list[str]:
        """Warnings of repeated texts. `truth` has each kept text's class."""
        if self.texts is None:
            return []
        texts = self.texts.with_columns(truth.alias(LABEL)).filter(pl.col(TEXT).str.contains(r"\S"))
        rows, distinct = int(texts[COUNT].sum()), texts[_HASH].n_unique()
        conflicts = texts.unique([_HASH, LABEL]).filter(pl.col(_HASH).is_duplicated())[_HASH]
        scope = "" if self.highest_hash is None else f", in a sample of {rows:,} rows"
        warnings = []
        if rows > distinct:
            warnings.append(
                f"An earlier row's text comes again in {counted(rows - distinct, 'row')}{scope}. "
                "Copies count as separate evidence, which makes the intervals too narrow."
            )
        if len(conflicts):
            found = counted(conflicts.n_unique(), "text")
            warnings.append(f"Copies of the same text have different labels: {found}{scope}.")
        return warnings

    def _bounded(self) -> Self:
        tally = self
        if SCORE in self.cells.columns and self.cells.height > MAX_SCORES and not self.is_rounded:
            tally = replace(tally, cells=_summed(_with_rounded_scores(self.cells)), is_rounded=True)
        if (texts := self.texts) is None:
            return tally
        ranked = texts.sort(_HASH)
        fit = int((ranked[TEXT].str.len_bytes().cast(pl.Int64).cum_sum() <= _MAX_CHARACTERS).sum())
        cuts = [] if self.highest_hash is None else [self.highest_hash]
        cuts += [first - 1 for first in ranked[_HASH].slice(min(fit, MAX_TEXTS), 1)]
        if not cuts:
            return tally
        kept = texts.filter(pl.col(_HASH) <= pl.lit(min(cuts), pl.UInt64))
        return replace(tally, texts=kept, highest_hash=min(cuts))


def rounded_scores(scores: Floats) -> Floats:
    """Keep the leading bits of a score or, near 1 where probabilities crowd, of what it lacks."""
    near_one = (scores > 0.5) & (scores <= 1)
    fractions, exponents = np.frexp(np.where(near_one, 1 - scores, scores))
    rounded = np.ldexp(np.round(fractions * 2**_BITS_KEPT), exponents - _BITS_KEPT)
    return np.asarray(np.where(near_one, 1 - rounded, rounded))


def _with_rounded_scores(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.with_columns(pl.Series(SCORE, rounded_scores(cells[SCORE].to_numpy())))


def _summed(cells: pl.DataFrame) -> pl.DataFrame:
    keys = [name for name in cells.columns if name not in (ROW, COUNT)]
    return cells.group_by(keys).agg(pl.col(ROW).min(), pl.col(COUNT).sum())


def _distinct(texts: pl.DataFrame) -> pl.DataFrame:
    copies = pl.col(COUNT).cast(pl.Int64).sum().over(_HASH, LABEL)
    return texts.with_columns(copies).unique([_HASH, LABEL], keep="first", maintain_order=True)


def _stacked(*frames: pl.DataFrame) -> pl.DataFrame:
    """One chunk may hold a label as 1 and the next as "1"."""
    mixed = [name for name in frames[0].columns if len({each[name].dtype for each in frames}) > 1]
    return pl.concat(
        frame.with_columns(Column(frame[name], "", np.arange(0)).strings() for name in mixed)
        for frame in frames
    )
