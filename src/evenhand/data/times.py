"""The day of each row, from dates as people and spreadsheets write them, and its period.

Whether 01/02/2024 is in January or February may be settled by a cell in another chunk. So
`day_keys` only reduces a chunk's cells to whole numbers, and `Calendar.periods` reads those once
the whole column has been seen.
"""

import re
import unicodedata
from dataclasses import dataclass
from datetime import date
from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand.arrays import Ints
from evenhand.data.labels import is_placeholder, label_key
from evenhand.errors import InputError, counted, shorten
from evenhand.io.table import Column, Table, visible
from evenhand.spelling import option

Days = NDArray[np.datetime64]

MAX_PERIODS = 1000
PERIODS = ("day", "week", "month")
ORDERS = {"dmy": "the day first", "mdy": "the month first", "ymd": "the year first"}

_EPOCH = date(1970, 1, 1)
_YEARS = range(1971, 2100)
# What programs write for "no date": the start of their own count, or the last day they know.
_NO_DATES = {(0, 0, 0), (1, 1, 1), (1899, 12, 30), (1899, 12, 31), (1900, 1, 0), (1900, 1, 1)}
_NO_DATES |= {(1969, 12, 31), (1970, 1, 1), (9999, 12, 31)}
_EXCEL_EPOCH = 25569
# A number is a date only from 1990 on, which keeps the ranges of the units apart.
_FIRST_DAY, _LAST_DAY = 7305, 47482
# From 2033 on, a Unix time has the digits of a date and hour, such as 2026013109.
_LAST_UNIX_DAY = 23010
_SECONDS = 86400
_LONGEST_LOG = 30 * 365

_ISO_IN_UTC = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9:.]+(?:Z| UTC|\+00:?(?:00)?)?)?$"
_CLOCK = (
    r"(?i)(?:T|(?-u:\b))(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})(?::[0-9]{2}(?:[.,][0-9]+)?)?"
    r"\s*(?:(?<half>[AP])\.?M\.?)?\s*(?:Z|UTC|GMT)?"
    r"\s*(?:(?<sign>[+-])(?<hours>[0-9]{1,2}):?(?<minutes>[0-9]{2})?(?-u:\b))?"
)
_COMPACT = r"^([0-9]{4})([0-9]{2})([0-9]{2})T([0-9]{2})([0-9]{2})(?:[0-9]{2}(?:\.[0-9]+)?)?"
_DIGITS = r"^(\d{4})(\d\d)(\d\d)(?:(?:[01]\d|2[0-4])(?:[0-5]\d(?:\d{2,5})?)?)?$"
_ISO_WEEK = re.compile(r"(\d{4})[- ]?w(\d\d?)(?:-(\d))?")
_MONTH_ALONE = re.compile(r"\d{4}[-/]\d\d?|\d\d?[-/]\d{4}")
# How the names start in English, French, German, Spanish, Portuguese, Italian and Dutch.
_MONTH_STARTS = (
    "jan|ene|gen", "feb|fev", "mar|maa|mrt|mrz", "apr|abr|avr", "may|mai|mag|mei", "jun|juin|giu",
    "jul|juil|lug", "aug|ago|aou", "sep|set", "oct|okt|out|ott", "nov", "dec|dez|dic",
)  # fmt: skip
_MONTH = re.compile("(?<![a-z])(?:" + "|".join(f"({each})" for each in _MONTH_STARTS) + ")")
_MAX_DATE_LENGTH = 80


def day_keys(column: Column) -> pl.Series:
    """Each cell as days since 1970 in UTC, below zero if its order is open, or null if blank."""
    values = column.values
    if isinstance(values.dtype, pl.Datetime):
        unit = {"ms": 10**3, "us": 10**6, "ns": 10**9}[values.dtype.time_unit]
        values = (values.to_physical() // (unit * _SECONDS)).cast(pl.Int32).cast(pl.Date)
    if values.dtype == pl.Date:
        keys = _from_day_texts(column, values)
    elif values.dtype.is_numeric():
        keys = _from_numbers(column, values.cast(pl.Float64).fill_nan(None))
    else:
        keys = _from_texts(column, column.strings())
    return keys.alias(column.values.name)


def _from_texts(column: Column, cells: pl.Series) -> pl.Series:
    if cells.str.contains(_ISO_IN_UTC).all():
        return _from_day_texts(column, cells.str.slice(0, 10))
    cells = cells.str.normalize("NFKC").str.strip_chars()
    numbers = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    keys = _from_numbers(column, numbers.fill_nan(None))
    if numbers.null_count() == cells.null_count():
        return keys
    cells = cells.set(numbers.is_not_null(), None).str.replace(_COMPACT, "$1-$2-$3 $4:$5")
    # A mark stays in the clock's place, so that a time without a date is not taken for a blank.
    written = _from_day_texts(column, cells.str.replace(_CLOCK, "@ "))
    if cells.str.contains(r":[0-9]{2}[^+-]*[+-][0-9]").any():
        written += _days_to_utc(cells)
    return written.fill_null(keys)


def _days_to_utc(cells: pl.Series) -> pl.Series:
    """-1, 0 or 1: how far the day in UTC lies from the day as it is written."""
    hour, minute, hours, minutes = (
        pl.col(name).cast(pl.Int64).fill_null(0) for name in ("hour", "minute", "hours", "minutes")
    )
    is_late = pl.col("half").str.to_lowercase() == "p"
    hour = pl.when(is_late.is_null()).then(hour).otherwise(hour % 12 + 12 * is_late)
    offset = (60 * hours + minutes) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    shift = ((60 * hour + minute - offset) // 1440).clip(-1, 1)
    return cells.str.extract_groups(_CLOCK).struct.unnest().select(shift).to_series()


def _from_numbers(column: Column, numbers: pl.Series) -> pl.Series:
    """Excel's serial numbers, Unix times in any unit, and digits such as 20240131 or 2024013109."""
    number = pl.col(numbers.name)
    readings = [(number / (_SECONDS * unit), _LAST_UNIX_DAY) for unit in (1, 1e3, 1e6, 1e9)]
    readings.append((number - _EXCEL_EPOCH, _LAST_DAY))
    found = numbers.to_frame().select(
        pl.coalesce(pl.when(day.is_between(_FIRST_DAY, last)).then(day) for day, last in readings)
    )
    keys = found.to_series().floor().cast(pl.Int64)
    others = numbers.set(keys.is_not_null() | numbers.is_in([0.0, -1.0]), None)
    if others.null_count() == len(others):
        return keys
    digits = others.cast(pl.Int64, strict=False).cast(pl.String)
    spelled = digits.str.replace(_DIGITS, "$1-$2-$3")
    return keys.fill_null(_from_day_texts(column, spelled.fill_null(others.cast(pl.String))))


def _from_day_texts(column: Column, cells: pl.Series) -> pl.Series:
    """Without the time of day, a log has few distinct dates, so each can be read with care."""
    distinct = cells.drop_nulls().unique(maintain_order=True)
    keys = []
    for at, text in enumerate(distinct.cast(pl.String)):
        try:
            keys.append(_key(text))
        except ValueError:
            row = int((cells == distinct[at : at + 1]).arg_true()[0])
            cell = column.take(np.array([row])).strings()[0]
            raise InputError(
                f'{column.place(row)}: "{shorten(cell)}" is not a date from {_YEARS[0]} to '
                f"{_YEARS[-1]}. Write it like 2024-01-31, or pass {option('--time')} with another "
                "column."
            ) from None
    return cells.replace_strict(distinct, pl.Series(keys, dtype=pl.Int64), default=None)


@lru_cache(maxsize=2**14)
def _key(text: str) -> int | None:
    """Raises ValueError for what is neither a date nor a mark for the lack of one."""
    text = unicodedata.normalize("NFKD", visible(text)).strip().casefold()
    if not text or is_placeholder(label_key(text)):
        return None
    if len(text) > _MAX_DATE_LENGTH:
        raise ValueError(text)
    if week := _ISO_WEEK.fullmatch(text):
        day = date.fromisocalendar(int(week[1]), int(week[2]), int(week[3] or 1))
        return _day(day.year, day.month, day.day)
    # A zone's name may follow in brackets, and a weekday such as "mardi" may precede the month.
    text = re.sub(r"[\u0300-\u036f]|(?<=\s)\(.*\)$|\[.*\]$", "", text)
    fields = re.findall(r"\d+", text)
    months = [found.lastindex or 0 for found in _MONTH.finditer(text)]
    if months or _MONTH_ALONE.fullmatch(text):
        return _with_month(months[-1] if months else int(min(fields, key=len)), fields, not months)
    first, second, last = map(int, fields)
    if len(fields[0]) == 4:
        return _day(first, second, last)
    if len(fields[2]) not in (2, 4) or max(first, second) > 99:
        raise ValueError(text)
    if {(last, first, second), (last, second, first)} & _NO_DATES and len(fields[2]) == 4:
        return None
    # Three keys a date leave room for the day before and the day after, in UTC.
    key = -3 * ((last * 100 + first) * 100 + second) - 2
    if all(_read(key, order) is None for order in ORDERS):
        raise ValueError(text)
    return key


def _with_month(month: int, fields: list[str], is_among_fields: bool) -> int | None:
    """A day and a year, or a whole year alone: "Jan-24" could be a month or a day."""
    fields = sorted(fields, key=lambda field: len(field) == 4)[is_among_fields:]
    day, year = ["1", *fields] if [*map(len, fields)] == [4] else fields
    return _day(_full_year(int(year)), month, int(day))


def _full_year(year: int) -> int:
    return year if year > 99 else year + (2000 if year < 69 else 1900)


def _day(year: int, month: int, day: int) -> int | None:
    if (year, month, day) in _NO_DATES:
        return None
    if year not in _YEARS or max(month, day) > 31:
        raise ValueError(year)
    return (date(year, month, day) - _EPOCH).days


def _fields(key: int) -> tuple[int, int, int]:
    """The three numbers of a date whose order is open, as they were written."""
    packed = (-key - 1) // 3
    return packed // 100 % 100, packed % 100, packed // 10_000


def _read(key: int, order: str) -> int | None:
    """None if there is no such day."""
    named = dict(zip(order, _fields(key), strict=True))
    try:
        day = _day(_full_year(named["y"]), named["m"], named["d"])
    except ValueError:
        return None
    return day and day + 1 - (-key - 1) % 3


@dataclass(frozen=True)
class Calendar:
    """Which column dates the rows, and how to cut it into periods."""

    column: str
    every: str | None = None
    """None chooses by the span of the dates."""
    order: str | None = None
    """How to read a date such as 01/02/2024. None goes by the column's other cells."""

    def __post_init__(self) -> None:
        choices = {"--every": (self.every, PERIODS), "--date-order": (self.order, [*ORDERS])}
        for flag, (value, (first, second, last)) in choices.items():
            if value not in (None, first, second, last):
                raise InputError(f'{option(flag)} is "{value}". Pass {first}, {second} or {last}.')

    def keys(self, chunk: Table) -> pl.Series:
        return day_keys(chunk.column(self.column, "--time"))

    def periods(self, keys: Column) -> tuple[Days, str, list[str]]:
        """From a whole column's `day_keys`: each row's period, their length, and any warnings.

        A period is given as its first day, or as NaT for a row without a date.
        """
        is_dated = keys.values.is_not_null().to_numpy()
        distinct, days, codes = self._days(keys)
        warnings = _doubts(keys.title, days, distinct)
        if undated := keys.rows_among(~is_dated):
            warnings.append(
                f"{keys.title} has no date in {counted(undated, 'row')}. Those rows count in the "
                "audit, but not in the trend."
            )
        every = self.every or _fitting_period(days)
        starts = _period_starts(days, every)
        if (count := len(np.unique(starts))) > MAX_PERIODS:
            raise InputError(
                f"{keys.title} has dates in {count:,} {every}s, and at most {MAX_PERIODS:,} "
                f"periods are supported. Pass {option('--every', 'month')}, or fewer years."
            )
        periods = np.full(len(keys), np.datetime64("NaT", "D"))
        periods[is_dated] = starts[codes]
        return periods, every, warnings

    def days_covered(self, keys: Column) -> int | None:
        """From the first date to the end of the last. None if there is only one date."""
        days = np.unique(self._days(keys)[1])
        # Dates that are all a month apart each stand for a month, the last one included.
        return int(np.ptp(days) + np.diff(days).min()) if len(days) > 1 else None

    def _days(self, keys: Column) -> tuple[Ints, Ints, Ints]:
        """The distinct keys, the day of each, and each dated row's place among them."""
        dated = keys.take(np.flatnonzero(keys.values.is_not_null().to_numpy()))
        if not len(dated.values):
            raise InputError(f"{keys.title} holds no dates. Pass {option('--time')} with another.")
        distinct, firsts, codes = np.unique(dated.values, return_index=True, return_inverse=True)
        days, is_open = distinct.copy(), distinct < 0
        days[is_open] = self._settled(dated.take(firsts[is_open]))
        return distinct, days, codes

    def _settled(self, keys: Column) -> list[int]:
        """The days of the distinct dates whose order is open, in the one order that fits all."""
        readings = {
            order: [_read(key, order) for key in keys.values]
            for order in ([self.order] if self.order else ORDERS)
        }
        fitting = {
            order: known
            for order, days in readings.items()
            if len(known := [day for day in days if day is not None]) == len(days)
        }
        if not fitting:
            raise self._misfits(keys, readings)
        # 13/01/24 could be in 2013, but a log has fewer years than it has days of the month.
        firsts, _, lasts = (len({_fields(key)[at] for key in keys.values}) for at in range(3))
        if len(fitting) > 1 and firsts >= lasts:
            fitting.pop("ymd", None)
        days, *others = fitting.values()
        if other := next((each for each in others if each != days), None):
            at = min(np.flatnonzero(np.not_equal(days, other)).tolist(), key=keys.rows.__getitem__)
            choices = " or ".join(option("--date-order", order) for order in fitting)
            raise InputError(
                f"{_quoted(keys, at)} is ambiguous: it could be {_in_words(days[at])} or "
                f"{_in_words(other[at])}, and no other cell shows which number is the day and "
                f"which the month. Pass {choices}."
            )
        return days

    def _misfits(self, keys: Column, readings: dict[str, list[int | None]]) -> InputError:
        def first_misfit(order: str) -> str:
            misfits = (at for at, day in enumerate(readings[order]) if day is None)
            return _quoted(keys, min(misfits, key=keys.rows.__getitem__))

        if self.order:
            return InputError(
                f"{first_misfit(self.order)} is not a date with {ORDERS[self.order]}. Correct the "
                f"cell, or pass another {option('--date-order')}."
            )
        return InputError(
            f"The dates are written in two orders. {first_misfit('mdy')} cannot have the month "
            f"first, and {first_misfit('dmy')} cannot have the day first. Write them all alike, "
            "such as 2024-01-31."
        )


def _quoted(keys: Column, at: int) -> str:
    return "{}: {:02}/{:02}/{:02}".format(keys.place(at), *_fields(keys.values[at]))


def _in_words(day: int) -> str:
    found = np.datetime64(day, "D").item()
    return f"{found.day} {found:%B %Y}"


def _doubts(title: str, days: Ints, keys: Ints) -> list[str]:
    warnings = []
    if np.ptp(days) > _LONGEST_LOG:
        warnings.append(
            f"{title} runs from {_in_words(int(days.min()))} to {_in_words(int(days.max()))}. "
            "Check that it holds dates, and that none is mistyped."
        )
    is_late, is_open = _day_of_month(days) > 12, keys < 0
    if (is_late == is_open).all() and 1 < is_open.sum() < len(days) - 1:
        warnings.append(
            f"{title} writes the days up to the 12th in one way and the later days in another. A "
            "spreadsheet does that when it swaps days and months: check the dates at their source."
        )
    return warnings


def _day_of_month(days: Ints) -> Ints:
    return days - _period_starts(days, "month").astype(np.int64) + 1


def _fitting_period(days: Ints) -> str:
    """Days for up to three weeks, weeks for up to a year, and otherwise months."""
    span = np.ptp(days)
    if span < 21:
        return "day"
    return "week" if span <= 366 and (_day_of_month(days) > 1).any() else "month"


def _period_starts(days: Ints, every: str) -> Days:
    if every == "month":
        return days.astype("datetime64[D]").astype("datetime64[M]").astype("datetime64[D]")
    # 1970 began on a Thursday, and a week starts on a Monday.
    return (days - (days + 3) % 7 if every == "week" else days).astype("datetime64[D]")
