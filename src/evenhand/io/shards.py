"""The files that a folder or a glob stands for."""

import glob
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from evenhand.errors import InputError, listing
from evenhand.io.table import Table
from evenhand.options import option

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv"), "CSV"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "JSON"),
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
    ".xlsx": "xlsx",
}
TABLE_SUFFIXES = tuple(_FORMATS)
_WILDCARD = re.compile(r"[*?[]")
_NO_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class TextFormat:
    """What the user says about a text file. What they leave out is detected."""

    encoding: str | None = None
    """The name of any Python text codec."""
    delimiter: str | None = None
    """One character. A tab may be spelled `tab` or `\\t`."""

    def __post_init__(self) -> None:
        if self.encoding is not None:
            try:
                b"\n".decode(self.encoding, "replace")
            except (LookupError, ValueError, TypeError) as error:
                raise InputError(
                    f'"{self.encoding}" is not a text encoding that Python knows. Pass one such as '
                    f"{option('--encoding', 'utf-8')} or {option('--encoding', 'cp1251')}."
                ) from error
        if (delimiter := self.delimiter) is None:
            return
        if str(delimiter).lower() in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        elif not isinstance(delimiter, str) or len(delimiter) != 1 or delimiter in '"\r\n\0':
            raise InputError(
                f"{delimiter!r} cannot be the delimiter. Pass one character that is not a quote or "
                f"a line end, or {option('--delimiter', 'tab')}."
            )


DETECTED = TextFormat()


@dataclass(frozen=True)
class Shard:
    """One file to read: the only one, or one of a folder or glob."""

    source: str
    """The file's name."""
    partition: tuple[tuple[str, str], ...] = ()
    """Values that stand in its folders' names, as in `community=north/`, and not in the file."""
    whole: str = ""
    """The folder or glob that it belongs to, if any."""
    text_format: TextFormat = DETECTED

    @property
    def is_file(self) -> bool:
        """False for a pipe, which can be read only once."""
        return Path(self.source).expanduser().is_file()

    def with_partition(self, table: Table) -> Table:
        """The table, with a column for each value in the folders' names that it lacks."""
        values = [
            pl.lit(None if value == _NO_PARTITION_VALUE else value, pl.String).alias(name)
            for name, value in dict(self.partition).items()
            if not table.has(name)
        ]
        return replace(table, frame=table.frame.with_columns(values)) if values else table


def find_shards(
    source: str | Path, text_format: TextFormat = DETECTED
) -> tuple[list[Shard], list[str]]:
    """The shards in order of their names, and any warnings."""
    path, name = Path(source).expanduser(), str(source)
    if not (path.is_dir() or _is_pattern(path)):
        return [Shard(name, text_format=text_format)], []
    root, matches = path, [path]
    if not path.is_dir():
        fixed = next(at for at, part in enumerate(path.parts) if _WILDCARD.search(part))
        root = Path(*path.parts[:fixed])
        matches = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    found = sorted({file for match in matches for file in _files_in(match)}, key=_in_counting_order)
    files = [file for file in found if not _is_hidden(file, root)]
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
            f"{name} holds files of several formats ({listing(formats)}). Name the shards with a "
            f"pattern in quotes, such as '{path / '*'}{tables[0].suffix}'."
        )
    marked = [file for file in found if _format_of(file) and file.name.startswith("_")]
    others = [file.name for file in sorted({*marked, *files} - {*tables})]
    warnings = [f"{name}: passed over {listing(others, 3)}."] if others else []
    shards = [Shard(str(file), _partition(file, root), name, text_format) for file in tables]
    return shards, warnings


def would_be_read(file: Path, source: str) -> bool:
    """Whether a table written there would be one of the source's shards."""
    path = Path(source).expanduser()
    if not _format_of(file):
        return False
    if _is_pattern(path):
        places = file.absolute(), file.absolute().parent
        return any(place.match(str(path.absolute())) for place in places)
    return path.is_dir() and file.resolve().is_relative_to(path.resolve())


def _is_pattern(path: Path) -> bool:
    return bool(_WILDCARD.search(str(path))) and not path.exists()


def _files_in(path: Path) -> list[Path]:
    """A broken link is among them, so that reading it fails by name."""
    if not path.is_dir():
        return [path]
    walk = os.walk(path, followlinks=True)
    return [Path(folder, name) for folder, _, names in walk for name in names]


def _is_hidden(file: Path, root: Path) -> bool:
    """Spark leaves _SUCCESS and .crc files beside its shards, and Excel a ~$ lock."""
    names = file.relative_to(root).parts
    return any(name.startswith((".", "_", "~$")) and "=" not in name for name in names)


def _format_of(file: Path) -> str:
    return _FORMATS.get(Path(file.name.lower().removesuffix(".gz")).suffix, "")


def _in_counting_order(file: Path) -> tuple[str, str]:
    """So that part-2 comes before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)), str(file)


def _partition(file: Path, root: Path) -> tuple[tuple[str, str], ...]:
    pairs = (name.partition("=") for name in file.relative_to(root).parent.parts)
    return tuple((unquote(key), unquote(value)) for key, sign, value in pairs if key and sign)
