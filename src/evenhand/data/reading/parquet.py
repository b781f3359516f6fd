"""Parquet, whole or in batches of rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.data.table import Table
from evenhand.errors import InputError, first_line

MAGIC = b"PAR1"

_ROWS_MEASURED = 1000
_NARROW = 48


def read_parquet(content: bytes, source: str) -> Table:
    with _naming_damage(source):
        frame = pl.read_parquet(content)
    return Table(frame, source, np.arange(1, frame.height + 1))


def parquet_chunks(
    path: Path, source: str, size: int, choose: Callable[[list[str]], list[str]]
) -> Iterator[Table]:
    """Chunks of about `size` bytes, with the columns that `choose` picks from the file's."""
    with _naming_damage(source):
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        scan = scan.select(pl.selectors.by_name(choose(scan.collect_schema().names())))
        head = scan.head(_ROWS_MEASURED).collect()
        # A text costs many times its size to work on. A category or a number is only counted.
        width = head.estimated_size() / max(1, head.height)
        rows, done = max(1, int(size / max(1, width / 4 if width < _NARROW else width))), 0
        for frame in scan.collect_batches(chunk_size=rows) if head.height else [head]:
            yield Table(frame, source, np.arange(done + 1, done + frame.height + 1))
            done += frame.height


@contextmanager
def _naming_damage(source: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(
            f"{source} is a damaged or incomplete Parquet file ({first_line(error)}). "
            "Copy or export it again."
        ) from error
