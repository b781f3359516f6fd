"""The files that a folder or a glob stands for."""

import glob
import re
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from evenhand.data.table import Table
from evenhand.errors import InputError, listing

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv"), "CSV"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "JSON"),
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
    ".xlsx": "xlsx",
}
_WILDCARD = re.compile(r"[*?[]")
_NO_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Part:
    source: str
    """A file, or `dataset:NAME`."""
    partition: tuple[tuple[str, str], ...] = ()
    """Values that stand in its folders' names, as in `community=north/`, and not in the file."""
    is_one_of_many: bool = False

    @property
    def is_file(self) -> bool:
        """False for a named dataset, and for a pipe."""
        return Path(self.source).expanduser().is_file()

    def completed(self, table: Table) -> Table:
        values = [
            pl.lit(None if value == _NO_PARTITION_VALUE else value, pl.String).alias(name)
            for name, value in dict(self.partition).items()
            if not table.has(name)
        ]
        return replace(table, frame=table.frame.with_columns(values)) if values else table


def find_parts(source: str | Path) -> tuple[list[Part], list[str]]:
    """The parts in order of their names, and any warnings."""
    path, name = Path(source).expanduser(), str(source)
    if name.startswith("dataset:") or not (path.is_dir() or _is_pattern(path)):
        return [Part(name)], []
    if path.is_dir():
        root, found = path, list(path.rglob("*"))
    else:
        fixed = next(at for at, part in enumerate(path.parts) if _WILDCARD.search(part))
        root = Path(*path.parts[:fixed])
        matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        found = [each for match in matches for each in (match, *match.rglob("*"))]
    files = sorted({file for file in found if _is_listed(file, root)}, key=_in_counting_order)
    tables = [file for file in files if _format_of(file)] or [
        file for file in files if not (path.is_dir() and file.suffix.removesuffix(".gz"))
    ]
    if not tables:
        raise InputError(
            f"{name} is a {'folder' if path.is_dir() else 'pattern'} with no CSV, TSV, JSON, "
            "JSON Lines, Parquet or xlsx file. Check the name."
        )
    if path.is_dir() and len(formats := sorted(set(map(_format_of, tables)))) > 1:
        raise InputError(
            f"{name} holds files of several formats ({listing(formats)}). Name the parts with a "
            f"pattern in quotes, such as '{path / '*'}{tables[0].suffix}'."
        )
    others = [file.name for file in sorted(set(files) - set(tables))]
    warnings = (
        [f"{name}: passed over {listing(others, 3)}, for not being tables."] if others else []
    )
    return [Part(str(file), _partition(file, root), True) for file in tables], warnings


def _is_pattern(path: Path) -> bool:
    return bool(_WILDCARD.search(str(path))) and not path.exists()


def _is_listed(file: Path, root: Path) -> bool:
    """Spark leaves _SUCCESS and .crc files beside its parts, and Excel a ~$ lock."""
    names = file.relative_to(root).parts
    is_hidden = any(name.startswith((".", "_", "~$")) and "=" not in name for name in names)
    return file.is_file() and not is_hidden


def _format_of(file: Path) -> str:
    return _FORMATS.get(Path(file.name.lower().removesuffix(".gz")).suffix, "")


def _in_counting_order(file: Path) -> tuple[str, str]:
    """So that part-2 comes before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)), str(file)


def _partition(file: Path, root: Path) -> tuple[tuple[str, str], ...]:
    pairs = (name.partition("=") for name in file.relative_to(root).parent.parts)
    return tuple((unquote(key), unquote(value)) for key, sign, value in pairs if key and sign)
