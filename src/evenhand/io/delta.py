"""Delta tables, read by `deltalake`. Only their log says which files and rows are current."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import polars as pl

from evenhand.errors import InputError, first_line
from evenhand.extras import require_extra

if TYPE_CHECKING:
    from deltalake import DeltaTable

_LOG = "_delta_log"
# With one worker the rows come in the same order each time, which a second pass relies on.
_ENGINE = {"datafusion.execution.target_partitions": "1"}


@dataclass(frozen=True)
class Snapshot:
    """One version of a table, so that a write during a run changes none of its passes."""

    folder: Path
    version: int
    condition: str = "true"
    """In SQL, the partitions to read."""

    @classmethod
    def of(cls, folder: Path, named: Sequence[Path]) -> Self:
        """The latest version of the partitions that hold the `named` files."""
        require_extra(f"The Delta table {folder}", "delta", ["deltalake"])
        from deltalake import DeltaTable

        with _naming_failures(folder):
            table = DeltaTable(folder)
            return cls(folder, table.version(), _condition(table, folder, named))

    def column_names(self) -> list[str]:
        with _naming_failures(self.folder):
            return [field.name for field in self._table().schema().fields]

    def frames(self, columns: Sequence[str], rows: int) -> Iterator[pl.DataFrame]:
        """Those columns, about `rows` at a time."""
        from deltalake import QueryBuilder

        names = ", ".join(_quoted(name, '"') for name in columns)
        with _naming_failures(self.folder):
            engine = QueryBuilder({**_ENGINE, "datafusion.execution.batch_size": str(rows)})
            engine.register("log", self._table())
            yield from map(
                pl.DataFrame, engine.execute(f"SELECT {names} FROM log WHERE {self.condition}")
            )

    def _table(self) -> "DeltaTable":
        from deltalake import DeltaTable

        return DeltaTable(self.folder, self.version)


def delta_tables(paths: Sequence[Path]) -> dict[Path, list[Path]]:
    """The folder of each Delta table that any of the paths lies in, with those paths."""
    return {
        folder: [path for path in paths if _absolute(path).is_relative_to(folder)]
        for folder in _folders_above(paths)
        if (folder / _LOG).is_dir()
    }


def version_warnings(files: Sequence[Path]) -> list[str]:
    """Hudi and Iceberg keep old files too, in logs that are not read here."""
    return [
        f"{folder} is a Hudi or Iceberg table. All its files were read, so deleted rows and old "
        "versions of rows count too. Export its current rows."
        for folder in _folders_above(files)
        if (folder / ".hoodie").is_dir() or any(folder.glob("metadata/*.metadata.json"))
    ]


def _folders_above(files: Sequence[Path]) -> list[Path]:
    folders = {folder.resolve() for folder in {file.parent for file in files}}
    return sorted(folders.union(*(folder.parents for folder in folders)))


def _absolute(file: Path) -> Path:
    return file.parent.resolve() / file.name


def _condition(table: "DeltaTable", folder: Path, named: Sequence[Path]) -> str:
    chosen = set(map(_absolute, named))
    is_named = [Path(uri) in chosen for uri in table.file_uris()]
    if all(is_named) or any(file.parent == folder / _LOG for file in chosen):
        return "true"
    files = pl.DataFrame(table.get_add_actions(flatten=True))
    names = table.metadata().partition_columns
    values = (
        files.select(pl.selectors.by_name([f"partition.{name}" for name in names]))
        .cast(pl.String)
        .rows()
    )
    wanted = {each for each, is_wanted in zip(values, is_named, strict=False) if is_wanted}
    if not wanted or [each in wanted for each in values] != is_named:
        raise InputError(
            f"Only some files of the Delta table {folder} were named, and its files cannot be "
            "read alone. Give the table's folder, or the folders of whole partitions."
        )
    return " OR ".join(" AND ".join(map(_equals, names, each)) for each in sorted(wanted, key=str))


def _equals(column: str, value: str | None) -> str:
    return _quoted(column, '"') + (" IS NULL" if value is None else " = " + _quoted(value, "'"))


def _quoted(text: str, quote: str) -> str:
    return quote + text.replace(quote, 2 * quote) + quote


@contextmanager
def _naming_failures(folder: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # deltalake reports a missing file as a bare Exception.
        raise InputError(
            f"The Delta table {folder} cannot be read ({first_line(error)}). Copy it again whole, "
            "upgrade deltalake, or export its current rows as Parquet."
        ) from error
