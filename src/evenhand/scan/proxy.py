"""A first pass over a proxy's column, so that the scan can count its rows by a few bands."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from evenhand.arrays import Floats
from evenhand.classifiers.logged import proxy_scores
from evenhand.data.meanings import Meanings, negative_extremes
from evenhand.data.proxy import band_starts, banded
from evenhand.data.spec import DataSpec
from evenhand.errors import InputError
from evenhand.io.reader import Wanted
from evenhand.io.table import Table
from evenhand.scan.tally import COUNT, ROW, SCORE, Tally
from evenhand.spelling import option


@dataclass(frozen=True)
class ProxyBands:
    column: str
    meanings: Meanings
    starts: Floats

    @classmethod
    def of(cls, spec: DataSpec, column: str) -> Self:
        meanings, tally, title = spec.labelling.meanings, Tally(), None
        negatives: dict[str, str] = {}
        for chunk in filter(len, spec.chunks(Wanted([column], keeps_others=False))):
            cells = chunk.column(column, "--proxy")
            scores, title = proxy_scores(cells, meanings), title or cells.title
            tally.add(pl.DataFrame({SCORE: scores, ROW: chunk.rows}).drop_nans())
            negatives = negative_extremes(cells, scores) | negatives
        if title is None:
            raise spec.no_rows()
        if not (found := tally.frame()).height:
            raise InputError(
                f"{title} has no yes or no, verdict or score in any row, so it is no proxy. If it "
                f"holds classes, name the flagged ones with {option('--positive')}."
            )
        # Values of -1 and 1 alone are a no and a yes.
        if found.height > 2:
            meanings.refuse_lone_negative(negatives, "score")
        return cls(column, meanings, band_starts(found[SCORE].to_numpy(), found[COUNT].to_numpy()))

    def read(self, chunk: Table) -> pl.Series:
        """Each row's band, or NaN where the proxy has no answer."""
        scores = proxy_scores(chunk.column(self.column, "--proxy"), self.meanings)
        return pl.Series(self.column, banded(scores, self.starts), pl.Float64)
