"""Chunks set aside on disk, until it is known which columns and types the whole table has."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO

import polars as pl

from evenhand.data.stacking import Columns, frame_of


@dataclass
class Spool:
    file: IO[bytes]
    """A nameless temporary file, so that only what this process pickled is ever unpickled."""
    columns: Columns = field(default_factory=Columns)
    places: list[int] = field(default_factory=list)

    def add(self, frame: pl.DataFrame) -> None:
        self.columns.add(frame)
        self.places.append(self.file.tell())
        cells = [(c.name, c.to_list() if c.dtype == pl.Object else c) for c in frame]
        pickle.dump((frame.height, cells), self.file)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for place in self.places:
            self.file.seek(place)
            height, stored = pickle.load(self.file)
            columns = [
                pl.Series(name, cells, pl.Object) if isinstance(cells, list) else cells
                for name, cells in stored
            ]
            yield self.columns.aligned(frame_of(columns, height))
