"""Tables and columns that remember where they came from, be it a file or Python's arrays."""

import difflib
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand.arrays import Bools, Floats, Ints
from evenhand.errors import InputError, listing, shorten
from evenhand.spelling import option

MAX_TEXT = 1_000_000
"""Characters in one text."""
MAX_NESTING = 50
"""Levels of lists and objects in one JSON value."""
MAX_ROW = 64_000_000
"""Bytes in one row of a file that is read in blocks."""
FORMULA = r"(?:\s*[=+\-@＝＋－＠]|[\t\r])"
"""How a cell starts that a spreadsheet would run. In a CSV file, an apostrophe disarms it."""
NO_SCORES = "[]"
"""Stands for a score whose list is empty: the call failed, or the vendor found nothing."""
_LIKELY_NAMES = {
    "--text": ("text", "comment", "tweet", "message", "body", "content", "post", "sentence"),
    "--label": ("label", "toxic", "class", "target", "gold", "hate"),
}
# Zero-width spaces, direction marks and the like. A joiner inside a word is part of its spelling.
_INVISIBLE = (
    r"[\u00ad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]"
    r"|^[\u200c\u200d]+|[\u200c\u200d]+$"
)
# How databases, spreadsheets and languages write a missing value. NA and None can be real names.
_NULL = re.compile(
    r"\\{1,2}N|\\0|\x00|nan|NaN|NAN|NaT|nil|␀|∅|ᴺᵁᴸᴸ|\.|__HIVE_DEFAULT_PARTITION__|NA_[a-z]+_"
    r"|#(?:VALUE!|REF!|NUM!|DIV/0!|NAME\?)"
    r"|(?i:\$?null|__null__|«null»|(?:system\.)?dbnull|undefined|n/a|#n/a|#null!"
    r"|[<(\[{](?:null|nil|na|blanks?|empty|missing|not set|no value)[>)\]}])"
)
_NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d+)?")

Files = tuple[tuple[int, str], ...]
"""The shards of a source, each after the number of rows that come before it."""


def is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        nested = [each for each in level if isinstance(each, list | dict)]
        if not nested:
            return False
        level = [x for each in nested for x in (each.values() if isinstance(each, dict) else each)]
    return True


@dataclass(frozen=True)
class Column:
    values: pl.Series
    source: str
    rows: Ints
    """Each cell's row number in the source."""
    files: Files = ()
    counts: Ints | None = None
    """How many rows each cell stands for, where like rows have been merged."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def title(self) -> str:
        return f'{self.source}, column "{self.values.name}"' if self.source else self.values.name

    def place(self, index: int) -> str:
        row = self.rows[index]
        if not self.source:
            return f"{self.values.name}[{row}]"
        before, file = max((each for each in self.files if each[0] < row), default=(0, self.source))
        return f'{file}, row {row - before}, column "{self.values.name}"'

    def take(self, indices: Ints) -> "Column":
        counts = None if self.counts is None else self.counts[indices]
        return replace(self, values=self.values[indices], rows=self.rows[indices], counts=counts)

    def rows_among(self, chosen: Bools) -> int:
        return int(chosen.sum() if self.counts is None else self.counts[chosen].sum())

    def strings(self) -> pl.Series:
        """The cells as text. Missing cells, NaN among them, are null."""
        values = self.values
        if values.dtype == pl.Object and not any(map(_is_nested, values)):
            return pl.Series(values.name, [cell_text(cell) for cell in values], pl.String)
        if values.dtype.is_nested() or values.dtype == pl.Object:
            field = next(_fields_of(values), None)
            raise InputError(
                f"{self.title} holds lists or objects. Choose a column with one value in each row"
                + (f', or a field such as "{field}".' if field else ".")
            )
        if values.dtype.is_float():
            # pandas turns whole numbers into floats as soon as one is missing.
            return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        try:
            return values.cast(pl.String)
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{self.title} cannot be read as text. Choose another.") from error

    def with_lists_as_text(self) -> "Column":
        """A copy in which each list is JSON text, as a CSV file would hold it."""
        values, name = self.values, self.values.name
        if values.dtype == pl.Object:
            values = pl.Series(name, [cell_text(cell) for cell in values], pl.String)
        elif values.dtype in (pl.List, pl.Array):
            encoded = values.alias("").to_frame().to_struct(name).struct.json_encode()
            values = encoded.str.strip_prefix('{"":').str.strip_suffix("}").replace("null", None)
        return replace(self, values=values)

    def categories(self) -> pl.Series:
        """The cells in a type that rows can be grouped by, converting them only if need be."""
        dtype = self.values.dtype
        is_plain = dtype.is_numeric() or dtype in (pl.Boolean, pl.Categorical, pl.Enum)
        return self.values if is_plain else self.strings()

    def texts(self) -> list[str]:
        """The cells as text, with "" for a missing one."""
        return self.checked_texts().to_list()

    def checked_texts(self) -> pl.Series:
        texts = self.strings().fill_null("")
        # In a file, so long a text is mostly a stray quote. From Python it is what was meant.
        for at in (texts.str.len_bytes() > MAX_TEXT).arg_true() if self.source else ():
            if len(texts[at]) > MAX_TEXT:
                raise InputError(
                    f"{self.place(at)} has {len(texts[at]):,} characters, and the limit for a "
                    f"text is {MAX_TEXT:,}. Shorten it, or split it into several rows."
                )
        if self.source and texts.str.starts_with("'").any():
            # That apostrophe is no part of the text, and can change its score or its dialect.
            return texts.str.replace(rf"\A'({FORMULA})", "${1}")
        return texts

    def distinct(self) -> tuple[list[str], Ints]:
        """The distinct trimmed cells in order, and each row's index among them: -1 if empty."""
        cells = self.strings().fill_null("")
        written = cells.unique()
        trimmed = [visible(cell).strip() for cell in written.to_list()]
        names = sorted(set(trimmed) - {""})
        places = {name: at for at, name in enumerate(names)}
        codes = np.array([places.get(cell, -1) for cell in trimmed], dtype=np.int64)
        return names, codes[cells.cast(pl.Enum(written)).to_physical().to_numpy()]

    def respelled(self, respell: Callable[[str], str | None]) -> "Column":
        """A copy in which each distinct cell, trimmed, is passed through `respell`."""
        cells = self.categories()
        written = replace(self, values=cells.unique().drop_nulls()).strings()
        trimmed = [visible(cell).strip() for cell in written]
        if (spellings := [cell and respell(cell) for cell in trimmed]) == trimmed:
            return self
        new = pl.Series(spellings, dtype=pl.String)
        return replace(self, values=self.strings().replace_strict(written, new, default=None))

    def emptied(self, is_empty: Callable[[str], bool]) -> "Column":
        """A copy, of the same type, without the cells that pass that test."""
        if (marked := self.respelled(lambda cell: None if is_empty(cell) else cell)) is self:
            return self
        kept = pl.when(marked.values.is_not_null()).then(self.categories())
        return replace(self, values=pl.select(kept).to_series())

    def numbers(self, cut_off: float = 0) -> Floats:
        """The cells as numbers, with NaN for an empty one. Reads 0,75 and 75% too.

        A cell that is as near to `cut_off` as its type can be is read as equal to it.
        """
        if self.values.dtype in (pl.Float32, pl.Float16):
            return _widened(self.values.to_numpy(), cut_off)
        if self.values.dtype.is_numeric() or self.values.dtype == pl.Boolean:
            return self.values.cast(pl.Float64).to_numpy()
        cells = self.strings()
        if (plain := cells.cast(pl.Float64, strict=False)).null_count() == cells.null_count():
            return plain.to_numpy()
        # Chinese and Japanese keyboards type digits at full width.
        cells = cells.str.normalize("NFKC").str.strip_chars().replace("", None)
        digits = cells.str.strip_suffix("%").str.strip_chars().str.replace("−", "-", literal=True)
        numbers = digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        unread = (numbers.is_null() & cells.is_not_null()).arg_true()
        if (at := next((at for at in unread if not is_null(cells[at])), None)) is not None:
            if cells[at] == NO_SCORES:
                raise InputError(
                    f"{self.place(at)}: the list of scores is empty. If the call failed, pass "
                    f"{option('--missing', NO_SCORES)}. If the classifier found nothing, give "
                    "such rows a score of 0."
                )
            raise InputError(
                f'{self.place(at)}: "{shorten(cells[at])}" is not a number. '
                "Correct the cell, or choose another column."
            )
        self._refuse_thousands(digits)
        scale = np.where(cells.str.ends_with("%").fill_null(False).to_numpy(), 100.0, 1.0)
        return np.asarray(numbers.to_numpy() / scale, dtype=np.float64)

    def _refuse_thousands(self, digits: pl.Series) -> None:
        """1,234 has a decimal comma only if another cell, such as 0,5, shows that commas are."""
        doubtful = digits.str.contains(r"^[+-]?[1-9]\d{0,2},\d{3}$").arg_true()
        if len(doubtful) and len(doubtful) == digits.str.contains(",", literal=True).sum():
            raise InputError(
                f'{self.place(doubtful[0])}: the comma in "{digits[doubtful[0]]}" could mark '
                "decimals or thousands. Write the number with a point, or without the comma."
            )


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    """The cells as the source holds them. Formats without types give strings."""
    source: str
    rows: Ints
    """Each row's number in the source, as a spreadsheet or an editor shows it."""
    warnings: tuple[str, ...] = ()
    files: Files = ()

    def __len__(self) -> int:
        return self.frame.height

    @property
    def title(self) -> str:
        return self.source or "The data"

    def take(self, indices: Ints) -> Self:
        return replace(self, frame=self.frame[indices], rows=self.rows[indices])

    def with_blanks(self, names: Iterable[str]) -> Self:
        """A copy with an empty column for each name."""
        blanks = [pl.lit(None, pl.String).alias(name) for name in names]
        return replace(self, frame=self.frame.with_columns(blanks)) if blanks else self

    def has(self, name: str) -> bool:
        return bool(self._matches(name))

    def column(self, name: str, flag: str) -> Column:
        """Find a column, in any letter case. `flag` is the option that chooses it."""
        matches = self._matches(name)
        if len(matches) > 1:
            raise InputError(
                f'{self.title} has several columns like "{name}": {listing(matches)}. '
                f"Pass {option(flag)} with the exact name."
            )
        if not matches:
            raise InputError(
                f'{self.title} has no column "{name}". '
                f"Its columns are: {listing(self.frame.columns, 30)}. {self._advice(name, flag)}"
            )
        return Column(self.frame[matches[0]], self.source, self.rows, self.files)

    def _matches(self, name: str) -> list[str]:
        if name in self.frame.columns:
            return [name]
        return [column for column in self.frame.columns if name_key(column) == name_key(name)]

    def _advice(self, name: str, flag: str) -> str:
        if self.source and any(map(_is_named_like_a_cell, self.frame)):
            return (
                "If those are cells, the file has no header: add a first row that names the "
                f"columns. Otherwise pass {option(flag)} with one of them."
            )
        fields = [field for column in self.frame for field in _fields_of(column)]
        columns = {name_key(column): column for column in [*self.frame.columns, *fields]}
        guesses = difflib.get_close_matches(name_key(name), columns, n=1, cutoff=0.75)
        guesses += [key for hint in _LIKELY_NAMES.get(flag, ()) for key in columns if hint in key]
        if len(columns) == 1 and self.source and not guesses:
            return f"If that is several columns, name what separates them: {option('--delimiter')}."
        if not guesses:
            return f"Pass {option(flag)} with one of them."
        return f"Pass {option(flag, columns[guesses[0]])}."


def _widened(narrow: NDArray[np.floating], cut_off: float) -> Floats:
    """float32 holds 0.8 as 0.80000001. Give back the short decimal that a CSV file would hold."""
    wide = narrow.astype(np.float64)
    short = wide.round(np.finfo(narrow.dtype).precision)
    with np.errstate(over="ignore"):
        np.copyto(wide, short, where=short.astype(narrow.dtype) == narrow)
        is_near = np.isfinite(narrow) & (narrow == narrow.dtype.type(cut_off))
    # A threshold of "4 or more" is the float just below 4, and 4 must stay above it.
    wide[is_near & (wide != np.nextafter(cut_off, np.inf))] = cut_off
    return wide


def _is_nested(cell: object) -> bool:
    return isinstance(cell, list | dict | set | np.ndarray)


def _fields_of(column: pl.Series) -> Iterator[str]:
    """The paths to the values inside the column's first object."""

    def paths(value: object, path: str) -> Iterator[str]:
        if isinstance(value, dict):
            for key, item in value.items():
                yield from paths(item, f"{path}.{key}")
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            yield from paths(value[0], f"{path}.0")
        elif path != column.name:
            yield path

    cells = (
        column.head(100).to_list() if column.dtype.is_nested() or column.dtype == pl.Object else []
    )
    return paths(plain_value(next(filter(_is_nested, cells), None)), column.name)


def _is_named_like_a_cell(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return False
    return bool(_NUMBER.fullmatch(column.name) or (column == column.name).any())


def is_null(cell: str) -> bool:
    return bool(_NULL.fullmatch(cell))


def are_null(cells: pl.Series) -> pl.Series:
    """`is_null` for a column of texts, in which an empty cell is null too."""
    return cells.str.contains(f"^(?:{_NULL.pattern})?$").fill_null(True)


def visible(text: str) -> str:
    """Without the characters that take no space, which come along when a name is pasted."""
    return text if text.isascii() else re.sub(_INVISIBLE, "", text)


@lru_cache(maxsize=2**10)
def name_key(name: str) -> str:
    """One spelling for column names that differ only in case, spaces or underscores."""
    name = unicodedata.normalize("NFKC", visible(name))
    return " ".join(name.replace("_", " ").split()).casefold()


def cell_text(value: object) -> str | None:
    """A string as it is, None for a missing value, and anything else as JSON."""
    plain = plain_value(value)
    if plain is None or isinstance(plain, str):
        return plain
    return json.dumps(plain, ensure_ascii=False)


def plain_value(value: object) -> object:
    """A cell in the types that JSON has. Dates, decimals and the like become strings."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, dict):
        return {key: plain_value(item) for key, item in value.items()}
    if isinstance(value, list | np.ndarray):
        return [plain_value(item) for item in value]
    if isinstance(value, np.float32 | np.float16):
        return plain_value(float(str(value)))
    if isinstance(value, np.number | np.bool_):
        return plain_value(value.item())
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
