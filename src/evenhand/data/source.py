"""Where rows come from: a file, a folder or glob of shards, a named dataset, or memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from evenhand.io import reader
from evenhand.io.table import Table

_NAMED = "dataset:"


@dataclass(frozen=True)
class DataSource:
    """Rows that have yet to be read. A table that is already in memory is one chunk."""

    origin: str | Path | Table
    text_format: reader.TextFormat = reader.DETECTED

    @property
    def name(self) -> str:
        """Empty for rows that were passed in Python."""
        return self.origin.source if isinstance(self.origin, Table) else str(self.origin)

    def shards(self) -> tuple[Sequence[reader.Shard | Table], list[str]]:
        """The pieces to pass to `chunks_of`, in order, and any warnings."""
        if (table := self._in_memory()) is not None:
            return [table], []
        return reader.find_shards(self.name, self.text_format)

    def whole(self, expected: Sequence[str] = ()) -> Table:
        """All the rows at once. `expected` column names help to find a file's header."""
        table = self._in_memory()
        return reader.read_table(self.name, expected, self.text_format) if table is None else table

    def _in_memory(self) -> Table | None:
        if isinstance(self.origin, Table):
            return self.origin
        if not self.name.startswith(_NAMED):
            return None
        from evenhand.data.named import named_table

        return named_table(self.name.removeprefix(_NAMED))


def chunks_of(shard: reader.Shard | Table, wanted: reader.Wanted) -> Iterator[Table]:
    return iter([shard]) if isinstance(shard, Table) else reader.read_chunks(shard, wanted)
