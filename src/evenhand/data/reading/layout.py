"""Working out how a delimited file separates its cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from evenhand.data.limits import MAX_TEXT
from evenhand.data.reading.header import SEARCHED_ROWS, count_expected, find_header

# No decoded text holds half of a surrogate pair, so this splits nothing.
NO_DELIMITER = "\udfff"

_DELIMITERS = ("\t", ",", ";", "|")
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_SAMPLE = 200_000
_LINE_END = r"(?:\r\n?+|\n)"


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: int = 0
    """The header's index among the rows."""
    width: int = 1
    is_spaced: bool = False
    """Whether a space follows each delimiter, as in a typed file."""
    is_quoted: bool = True

    def split(self, text: str, *, strict: bool = True) -> Iterator[list[str]]:
        # The limit is the whole process's, so only ever raise it.
        csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
        return csv.reader(
            io.StringIO(text, newline=""),
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.is_quoted else csv.QUOTE_NONE,
            skipinitialspace=self.is_spaced,
            strict=strict,
        )

    def header_line(self, text: str) -> str:
        """The header as it is written, without its line end."""
        found = re.match(rf"(?:{self._row}{_LINE_END}){{{self.header}}}({self._row})", text)
        return found[1] if found else text.splitlines()[self.header]

    def whole_rows(self, text: str) -> str:
        """The text up to its last line end that is outside quotes, without trailing line ends."""
        end = max(text.rfind("\n"), text.rfind("\r"), 0)
        if (
            self.is_quoted
            and '"' in text
            and (rows := re.match(rf"(?:{self._row}{_LINE_END})*+", text))
        ):
            # A quote that stays open for longer than any text may is a stray one.
            end = rows.end() if end - rows.end() <= 2 * MAX_TEXT else end
        return text[:end].rstrip("\r\n")

    @property
    def _row(self) -> str:
        delimiter, start = re.escape(self.delimiter), ' *"' if self.is_spaced else '"'
        cell = rf'(?:{start}(?:[^"]++|"")*+"|(?!{start}))[^\r\n{delimiter}]*+'
        return rf"{cell}(?:{delimiter}{cell})*+"


class _Fit(NamedTuple):
    """How well a delimiter fits, with the weightiest evidence first."""

    expected_names: int
    evenness: float
    """The share of rows that are as long as the header."""
    width: int


def find_layout(text: str, expected: Sequence[str]) -> tuple[str, Layout]:
    """The layout, and the text with Excel's `sep=` line blanked so that rows keep their numbers."""
    delimiters: Sequence[str] = _DELIMITERS
    if declared := _DECLARATION.match(text):
        text, delimiters = text[declared.end() :], [declared[1]]
    trials = [_try(delimiter, text[:_SAMPLE], expected) for delimiter in delimiters]
    return text, max(trials, key=lambda trial: trial[0])[1]


def _try(delimiter: str, sample: str, expected: Sequence[str]) -> tuple[_Fit, Layout]:
    rows = list(islice(Layout(delimiter).split(sample, strict=False), SEARCHED_ROWS)) or [[]]
    header = find_header(rows, expected)
    names = rows[header]
    hits = count_expected(names, expected)
    if len(names) < 2:
        return _Fit(hits, 0, 1), Layout(NO_DELIMITER, header)
    is_even = [len(row) == len(names) for row in rows[header:] if row]
    evenness = sum(is_even) / len(is_even)
    # Commas in a few texts of a one-column file must not turn the rows above into a title.
    if any(map(any, rows[:header])) and not hits and (evenness < 0.9 or len(is_even) < 2):
        evenness = -1
    is_spaced = not names[0].startswith(" ") and all(name.startswith(" ") for name in names[1:])
    return _Fit(hits, evenness, len(names)), Layout(delimiter, header, len(names), is_spaced)
