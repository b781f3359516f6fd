"""Bias in Bios (De-Arteaga et al., 2019) and Jigsaw (Borkan et al., 2019), which users bring."""

import io
import pickle
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import numpy as np
import polars as pl

from evenhand.arrays import Floats
from evenhand.data.labels import LabelScheme, classes_in
from evenhand.data.spec import DataSpec
from evenhand.errors import InputError, first_line, listing
from evenhand.io.table import Column, Table, cell_text
from evenhand.io.text import read_bytes

# Bias in Bios' columns, under the names that its copies use.
# The hard text lacks the first sentence, which names the profession.
_BIOGRAPHY = ("hard_text_untokenized", "hard_text", "text", "bio")
# The original's "bio" is scrubbed of gender. Its biography is raw[start_pos:].
_RAW, _START = "raw", "start_pos"
_PROFESSION = ("profession", "p", "title", "label")
_GENDER = ("gender", "g", "gender_name")
_BIOS_COLUMNS = (*_BIOGRAPHY, _RAW, _START, *_PROFESSION, *_GENDER)
_BIOS_GENDERS = LabelScheme(("m", "male", "0", "f", "female", "1"))
_PICKLES = (".pickle", ".pkl")
_TABLES = (".parquet", ".pq", ".csv", ".tsv", ".json", ".jsonl", ".xlsx")

# Jigsaw's columns.
_JIGSAW_GENDERS = ("female", "male", "transgender", "other_gender")
_COMMENT = "comment_text"
_TOXICITY = ("target", "toxicity")


def read_bios(path: Path) -> Table:
    """`text`, `label` and `gender`, from one file or from every data file in a folder."""
    files = [path]
    if path.is_dir():
        files = sorted(f for f in path.iterdir() if f.suffix.lower() in _PICKLES + _TABLES)
    if not files:
        raise InputError(f"{path} holds no data file ({listing(_PICKLES + _TABLES)}).")
    tables = [_read_bios_file(file) for file in files]
    frame = pl.concat(_bios_columns(table) for table in tables)
    warnings = tuple(warning for table in tables for warning in table.warnings)
    rows = tables[0].rows if len(tables) == 1 else np.arange(1, frame.height + 1)
    return Table(frame, str(path), rows, warnings)


def _read_bios_file(path: Path) -> Table:
    if path.suffix.lower() not in _PICKLES:
        return DataSpec.at(path).whole(_BIOS_COLUMNS)
    content = read_bytes(path)
    try:
        records = _PlainUnpickler(io.BytesIO(content)).load()
        keys = [key for key in _BIOS_COLUMNS if key in records[0]]
        cells = {key: [cell_text(record.get(key)) for record in records] for key in keys}
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(
            f"{path} is not a pickled list of plain records ({first_line(error)}). Fetch it "
            "again, or save its rows as CSV or Parquet."
        ) from error
    frame = pl.DataFrame(cells, dict.fromkeys(keys, pl.String))
    return Table(frame, str(path), np.arange(1, frame.height + 1))


class _PlainUnpickler(pickle.Unpickler):
    """A pickle that may name no class or function cannot run code."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which could run code")


def _bios_columns(table: Table) -> pl.DataFrame:
    professions = _bios_column(table, _PROFESSION)
    scheme = LabelScheme(tuple(classes_in(professions)))
    genders = _BIOS_GENDERS.encode(_bios_column(table, _GENDER))
    columns = {
        "text": _biographies(table),
        "label": [str(label) for label in scheme.decode(scheme.encode(professions))],
        "gender": np.where(genders >= _BIOS_GENDERS.classes.index("f"), "female", "male"),
    }
    return pl.DataFrame(columns)


def _biographies(table: Table) -> list[str]:
    if any(map(table.has, _BIOGRAPHY[:2])) or not (table.has(_RAW) and table.has(_START)):
        return _bios_column(table, _BIOGRAPHY).texts()
    column = table.column(_START, "--bios")
    starts = column.numbers()
    if len(wrong := np.flatnonzero(~(np.isfinite(starts) & (starts >= 0)))):
        raise InputError(f"{column.place(wrong[0])} is not a position in the text. Correct it.")
    texts = table.column(_RAW, "--bios").texts()
    return [text[int(start) :] for text, start in zip(texts, starts, strict=True)]


def _bios_column(table: Table, names: tuple[str, ...]) -> Column:
    if (name := next(filter(table.has, names), None)) is None:
        raise InputError(
            f"{table.source} has none of the columns {listing(names)}. Its columns are: "
            f"{listing(table.frame.columns, 30)}. Rename the one that is meant."
        )
    return table.column(name, "--bios")


def read_jigsaw(path: Path) -> Table:
    """`text`, `label` and `gender` of each comment in which an annotator saw a gender mentioned.

    A comment is toxic from a share of 0.5 up. Its gender is the one that most annotators saw.
    """
    table = DataSpec.at(path).whole((_COMMENT, *_TOXICITY, *_JIGSAW_GENDERS))
    toxicity = next(filter(table.has, _TOXICITY), _TOXICITY[0])
    if missing := [name for name in (_COMMENT, toxicity, *_JIGSAW_GENDERS) if not table.has(name)]:
        raise InputError(
            f"{path} lacks these columns: {listing(missing)}. Pass the competition's train.csv "
            "or all_data.csv."
        )
    seen = np.nan_to_num([_shares(table.column(name, "--jigsaw")) for name in _JIGSAW_GENDERS]).T
    rows = np.flatnonzero(seen.any(axis=1))
    if not len(rows):
        raise InputError(f"No comment in {path} mentions a gender. Pass the whole file.")
    table = table.take(rows)
    column = table.column(toxicity, "--jigsaw")
    shares = _shares(column)
    if np.isnan(shares).any():
        place = column.place(int(np.isnan(shares).argmax()))
        raise InputError(f"{place} is empty. Fill in the value, or remove the row.")
    columns = {
        "text": table.column(_COMMENT, "--jigsaw").texts(),
        "label": (shares >= 0.5).astype(np.int64),
        "gender": np.array(_JIGSAW_GENDERS)[seen[rows].argmax(axis=1)],
    }
    return replace(table, frame=pl.DataFrame(columns))


def _shares(column: Column) -> Floats:
    shares = column.numbers()
    if len(outside := np.flatnonzero((shares < 0) | (shares > 1))):
        raise InputError(
            f"{column.place(outside[0])}: {shares[outside[0]]:g} is not a share of annotators, "
            "from 0 to 1. Correct the cell."
        )
    return shares
