"""Reading a file, or a folder or glob of shards, a chunk at a time."""

import base64
import glob
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl

from evenhand.errors import InputError, first_line, listing, merged
from evenhand.io.delimited import delimited_chunks
from evenhand.io.delta import Snapshot, delta_tables, version_warnings
from evenhand.io.grid import warnings_only
from evenhand.io.nested import FieldReader, columns_behind, notes_among, paths_among, struct_fields
from evenhand.io.records import json_chunks
from evenhand.io.stacking import stacked
from evenhand.io.table import Table, name_key
from evenhand.io.text import Content, Text
from evenhand.io.workbook import read_workbook
from evenhand.spelling import option

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv"), "CSV"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "JSON"),
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
    ".xlsx": "xlsx",
}
TABLE_SUFFIXES = tuple(_FORMATS)
_WILDCARD = re.compile(r"[*?[]")
_NO_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"

_CHUNK_BYTES = 4 * 2**20
_PARQUET_START = b"PAR1"
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_JSON_RECORD = r'[ \t]*(?:\[\s*)?\{\s*"'
_MARKUP_START = re.compile(r"<(?:!doctype|html|table|\?xml)\b", re.IGNORECASE)
_START_BYTES = 2**14
_ROWS_MEASURED = 1000
_NARROW_ROW_BYTES = 48
# A time zone such as +05:30 in an Arrow schema: a string, after its length.
_ODD_OFFSET = re.compile(rb"(?<=\x06\0\0\0)[+-]\d\d:(?!00)\d\d(?=\0)")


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
    snapshot: Snapshot | None = None
    """Set for a Delta table, which is one shard however many files it has."""

    @property
    def is_file(self) -> bool:
        """False for a pipe, which can be read only once."""
        return self.snapshot is not None or Path(self.source).expanduser().is_file()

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
    found = [file for match in matches for file in _files_in(match)]
    in_delta = delta_tables(found)
    deltas = [
        Shard(str(folder), (), name, text_format, Snapshot.of(folder, own))
        for folder, own in in_delta.items()
        if not (folder.is_relative_to(root.resolve()) and _is_hidden(folder, root.resolve()))
    ]
    found = sorted(set(found).difference(*in_delta.values()), key=_in_counting_order)
    files = [file for file in found if not _is_hidden(file, root)]
    tables = [file for file in files if _format_of(file)] or [
        file for file in files if not (path.is_dir() and file.suffix.removesuffix(".gz"))
    ]
    if not (tables or deltas):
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
    warnings += version_warnings(tables)
    shards = [Shard(str(file), _partition(file, root), name, text_format) for file in tables]
    return [*deltas, *shards], warnings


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


@dataclass(frozen=True)
class Wanted:
    """The columns that a command looks for."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    keeps_others: bool = True
    """If False, the other columns of a CSV or Parquet file are not parsed."""

    @property
    def names(self) -> list[str]:
        return [*self.required, *self.optional]

    def missing_from(self, columns: Iterable[str]) -> list[str]:
        present = set(map(name_key, columns))
        return [name for name in dict.fromkeys(self.required) if name_key(name) not in present]

    def among(self, columns: list[str]) -> list[str]:
        """The columns to read: all of them if one is missing, so that the error can list them."""
        if self.keeps_others or self.missing_from(columns):
            return columns
        keys = set(map(name_key, self.names))
        return [column for column in columns if name_key(column) in keys] or columns[:1]

    def behind(self, columns: list[str]) -> list[str]:
        """As `among`, for a table with nested columns, which the names may be paths into."""
        roots = {path: columns_behind(path, columns) for path in paths_among(self.names, columns)}
        required = [name for each in self.required for name in roots.get(each) or [each]]
        optional = [name for each in self.optional for name in roots.get(each) or [each]]
        optional += notes_among(columns)
        return Wanted(required, optional, self.keeps_others).among(columns)


def read_table(
    source: str | Path, expected: Sequence[str] = (), text_format: TextFormat = DETECTED
) -> Table:
    """Read a file, or a folder or glob of shards, whole.

    `expected` column names help to find the header.
    """
    shards, warnings = find_shards(source, text_format)
    chunks_by_shard = (list(read_chunks(shard, Wanted((), expected))) for shard in shards)
    if not (tables := [_joined(chunks) for chunks in chunks_by_shard if chunks]):
        raise no_rows(source)
    if not shards[0].whole:
        return tables[0]
    frame = stacked([table.frame for table in tables])
    for table in tables:
        warnings += table.warnings
        if absent := [name for name in frame.columns if not table.has(name)]:
            warnings.append(_lacks(table.source, absent))
    starts = np.cumsum([0, *(table.rows[-1] for table in tables[:-1])]).tolist()
    rows = np.concatenate([table.rows + start for table, start in zip(tables, starts, strict=True)])
    files = tuple(zip(starts, (table.source for table in tables), strict=True))
    return Table(frame, str(source), rows, tuple(merged(warnings)), files)


def read_chunks(shard: Shard, wanted: Wanted) -> Iterator[Table]:
    """The shard's rows in order, in chunks of about `chunk_bytes()`. No chunk is empty.

    The last chunk holds the shard's warnings. xlsx and plain JSON come as one chunk.
    """
    held: Table | None = None
    warnings: list[str] = []
    absent: list[str] | None = None
    for table in _parsed(shard, wanted):
        warnings += table.warnings
        if not len(table):
            continue
        if held is not None:
            yield held
        held = replace(shard.with_partition(table), warnings=())
        if absent is None:
            missing = wanted.missing_from(held.frame.columns)
            absent = [name for name in missing if _is_in_another_shard(name, shard, wanted)]
        held = held.with_blanks(absent)
    if held is not None:
        warnings += [_lacks(shard.source, absent)] if absent else []
        yield replace(held, warnings=tuple(warnings))


def chunk_bytes() -> int:
    """How much of a file is read at a time. Smaller chunks need less memory, and more time."""
    chosen = os.environ.get("EVENHAND_CHUNK_BYTES") or str(_CHUNK_BYTES)
    if not (chosen.isdecimal() and int(chosen)):
        raise InputError(
            f'EVENHAND_CHUNK_BYTES is "{chosen}". Set it to a number of bytes, such as 1000000.'
        )
    return int(chosen)


def no_rows(source: str | Path) -> InputError:
    return InputError(f"{source} has a header but no rows. Export it again with its data.")


def _joined(chunks: list[Table]) -> Table:
    frame = stacked([chunk.frame for chunk in chunks])
    return replace(chunks[-1], frame=frame, rows=np.concatenate([chunk.rows for chunk in chunks]))


def _lacks(source: str, names: list[str]) -> str:
    return f"{source} lacks {listing(names)}, read there as empty."


def _is_in_another_shard(name: str, shard: Shard, wanted: Wanted) -> bool:
    others = find_shards(shard.whole, shard.text_format)[0] if shard.whole else []
    for other in others:
        if other != shard and other.is_file:
            first = next(filter(len, _parsed(other, wanted)), None)
            if first is not None and other.with_partition(first).has(name):
                return True
    return False


def _parsed(shard: Shard, wanted: Wanted) -> Iterator[Table]:
    """The shard's tables, of which any may have warnings and no rows.

    The first table with rows has every required column that the shard has.
    """
    in_file = wanted.missing_from(name for name, _ in shard.partition)
    wanted = Wanted(in_file, wanted.names, wanted.keeps_others)
    if shard.snapshot:
        yield from _delta_chunks(shard.snapshot, shard.source, wanted)
        return
    content = Content.at(shard.source)
    start = content.start(len(_PARQUET_START))
    if start == _PARQUET_START:
        yield from _parquet_chunks(content, wanted)
    elif start in _WORKBOOK_STARTS:
        yield read_workbook(content.whole(), shard.source, wanted.names)
    else:
        text = Text(content, shard.text_format.encoding, chunk_bytes(), has_option=True)
        yield warnings_only(shard.source, text.warnings)
        yield from _text_chunks(text, shard, wanted)


def _text_chunks(text: Text, shard: Shard, wanted: Wanted) -> Iterator[Table]:
    start = text.start(_START_BYTES).strip()
    if start in ("", "[]") and (whole := text.whole().strip()) in ("", "[]"):
        if shard.whole:
            return iter([])
        if not whole:
            raise InputError(f"{shard.source} is empty. Export it again with its data.")
    if _MARKUP_START.match(start):
        raise InputError(
            f"{shard.source} holds HTML or XML, not a table. Save the data as CSV or xlsx."
        )
    if _is_json(start, Path(shard.source)):
        return FieldReader(wanted.names).checked(json_chunks(text, wanted.names, wanted.required))
    return delimited_chunks(text, shard.text_format.delimiter, wanted.names, wanted.among)


def _is_json(start: str, path: Path) -> bool:
    if _JSON_SUFFIXES.isdisjoint(map(str.lower, path.suffixes)):
        # A bracket is not enough, since a title or a column name may start with one.
        return bool(re.match(_JSON_RECORD, start))
    return start.startswith(("[", "{")) or bool(re.search("\n" + _JSON_RECORD, start))


def _with_known_zones(origin: Path | bytes) -> Path | io.BytesIO:
    """polars panics at an offset of part of an hour. The times are stored in UTC, so say UTC."""
    with io.BytesIO(origin) if isinstance(origin, bytes) else origin.open("rb") as file:
        stored = pl.read_parquet_metadata(file).get("ARROW:schema", "").encode()
    schema, changes = _ODD_OFFSET.subn(b"+00:00", base64.b64decode(stored + b"=="))
    if changes:
        content = origin if isinstance(origin, bytes) else origin.read_bytes()
        origin = content.replace(stored, base64.b64encode(schema)[: len(stored)])
    return io.BytesIO(origin) if isinstance(origin, bytes) else origin


def _rows_a_chunk(head: pl.DataFrame) -> int:
    row_bytes = head.estimated_size() / head.height
    # A text costs many times its size to work on. A category or a number is only counted.
    row_cost = row_bytes / 4 if row_bytes < _NARROW_ROW_BYTES else row_bytes
    return max(1, int(chunk_bytes() / max(1, row_cost)))


def _numbered(frames: Iterable[pl.DataFrame], source: str, wanted: Wanted) -> Iterator[Table]:
    def tables() -> Iterator[Table]:
        done = 0
        for frame in frames:
            yield Table(frame, source, np.arange(done + 1, done + frame.height + 1))
            done += frame.height

    fields = FieldReader(wanted.names)
    return fields.checked(map(fields.with_fields, tables()))


def _delta_chunks(snapshot: Snapshot, source: str, wanted: Wanted) -> Iterator[Table]:
    columns = wanted.behind(snapshot.column_names())
    if (head := next(filter(len, snapshot.frames(columns, _ROWS_MEASURED)), None)) is not None:
        yield from _numbered(snapshot.frames(columns, _rows_a_chunk(head)), source, wanted)


def _parquet_chunks(content: Content, wanted: Wanted) -> Iterator[Table]:
    origin = content.whole() if content.is_gzip else content.origin
    try:
        scan = pl.scan_parquet(_with_known_zones(origin), glob=False, hive_partitioning=False)
        scan = scan.with_columns(struct_fields(scan.collect_schema(), wanted.names))
        scan = scan.select(pl.selectors.by_name(wanted.behind(scan.collect_schema().names())))
        if (head := scan.head(_ROWS_MEASURED).collect()).height:
            frames = scan.collect_batches(chunk_size=_rows_a_chunk(head))
            yield from _numbered(frames, content.source, wanted)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(
            f"{content.source} is a damaged or incomplete Parquet file ({first_line(error)}). "
            "Copy or export it again."
        ) from error
