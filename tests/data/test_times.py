from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest

from evenhand.data.times import Calendar, day_keys
from evenhand.errors import InputError
from evenhand.io.in_memory import as_column
from evenhand.io.reader import read_table
from evenhand.io.table import Column


def read(*chunks, every="day", order=None):
    """The periods of a column that arrives in chunks, their length, and the warnings."""
    keys = pl.concat(day_keys(as_column(chunk, "when")) for chunk in chunks)
    column = Column(keys, "log.csv", np.arange(2, len(keys) + 2))
    periods, length, warnings = Calendar("when", every, order).periods(column)
    return [str(each) for each in periods], length, warnings


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-25",
        " 2024-03-25\u00a0",
        "2024/3/25",
        "2024.03.25.",
        "2024-03-25T23:59:59.999",
        "2024-03-25 00:00:00Z",
        "2024-03-25 10:00:00 UTC",
        "2024-03-26T01:30:00+02:00",
        "2024-03-26T05:29+05:30",
        "2024-03-24 19:00:00.5-05",
        "2024-03-26T00:30:00+01:00[Europe/Paris]",
        "20240325",
        2024032514,
        "2024032500",
        202403251430,
        "20240325143000",
        "20240325143000123",
        "20240326T003000+0100",
        "2024-W13",
        "2024-W13-1",
        "25/03/2024",
        "25.3.24",
        "25-03-2024 14:30",
        "3/25/2024 12:05 AM",
        "3/24/2024 7:05:00 PM -05:00",
        "3/26/2024 12:05 AM +01:00",
        "25-Mar-24",
        "25MAR2024",
        "March 25th, 2024 at 2:30 p.m.",
        "Monday, 25 March 2024",
        "2024-Mar-25",
        "Mon Mar 25 20:19:24 +0000 2024",
        "Sun, 24 Mar 2024 20:00:00 -0700",
        "Tue Mar 26 2024 00:30:00 GMT+0100 (Central European Standard Time)",
        "25/Mar/2024:13:55:36 -0700",
        "25 de março de 2024",
        "25. März 2024",
        "2024年3月25日",
        45376,
        45376.99,
        "45376,5",
        1711368000,
        "1711368000.25",
        1711368000000,
        "1.711368E+12",
        1711368000000000,
        1711368000000000000,
        date(2024, 3, 25),
        datetime(2024, 3, 26, 1, tzinfo=timezone(timedelta(hours=2))),
        pd.Timestamp("2024-03-25 08:00"),
    ],
)
def test_each_way_to_write_a_day_gives_that_day_in_utc(cell):
    assert read([cell])[0] == ["2024-03-25"]


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%dT%H:%M:%S%z", "%d/%m/%Y %H:%M %z", "%m/%d/%y %I:%M %p %z", "%a, %d %b %Y %T %z"],
)
def test_random_times_agree_with_pythons_own_conversion(form):
    random = np.random.default_rng(0)
    times = [
        datetime.fromtimestamp(int(second), timezone(timedelta(minutes=15 * int(quarters))))
        for second, quarters in random.integers([1.6e9, -48], [1.66e9, 57], (300, 2))
    ]
    expected = [str(each.astimezone(UTC).date()) for each in times]
    assert read([each.strftime(form) for each in times])[0] == expected


def test_a_weekday_that_starts_like_a_month_is_not_the_month():
    assert read(["mardi 2 juillet 2024", "martes, 4 de junio de 2024"])[0] == [
        "2024-07-02",
        "2024-06-04",
    ]


def test_a_later_chunk_settles_the_order_of_an_earlier_one():
    assert read(["01/02/2024"], ["13/02/2024"])[0] == ["2024-02-01", "2024-02-13"]
    assert read(["01/02/2024"], ["02/13/2024"])[0] == ["2024-01-02", "2024-02-13"]


def test_ambiguous_dates_are_refused_with_both_readings_and_the_fix():
    with pytest.raises(InputError) as error:
        read(["01/01/2024", "03/02/2024", "01/02/2024"])
    assert 'row 3, column "when": 03/02/2024 is ambiguous' in str(error.value)
    assert "3 February 2024 or 2 March 2024" in str(error.value)
    assert 'date_order="dmy" or date_order="mdy".' in str(error.value)


def test_the_order_can_be_given():
    days = [read(["01/02/03"], order=order)[0][0] for order in ("dmy", "mdy", "ymd")]
    assert days == ["2003-02-01", "2003-01-02", "2001-02-03"]
    with pytest.raises(InputError, match="13/02/2024 is not a date with the month first"):
        read(["01/02/2024", "13/02/2024"], order="mdy")


def test_two_digit_years_that_may_come_first_are_not_guessed_at():
    with pytest.raises(InputError, match='date_order="ymd"'):
        read(["24/01/13", "24/01/14", "24/02/20"])


def test_dates_in_two_orders_are_refused_by_row():
    with pytest.raises(InputError, match=r"row 2.*13/01/2024 cannot.*row 4.*01/14/2024 cannot"):
        read(["13/01/2024", "01/01/2024"], ["01/14/2024"])


def test_dates_that_a_spreadsheet_half_converted_earn_a_warning():
    _, _, (warning,) = read(["2024-11-03", "2024-12-03", "13/03/2024", "14/03/2024"])
    assert "swaps days and months" in warning


@pytest.mark.parametrize(
    "cell",
    ["yesterday", "2024-02-30", "31/31/2024", "Q1 2024", "Jan-24", "14:30", "7", "2024", "inf"],
)
def test_what_is_no_date_is_refused_by_its_place(cell):
    with pytest.raises(InputError, match=rf'when\[1\]: "{cell}" is not a date'):
        read(["2024-01-01", cell])


def test_blanks_and_stand_ins_for_no_date_are_counted_and_left_out():
    blanks = [None, "", " ", "NaT", "N/A", "0", "0000-00-00 00:00:00", "1970-01-01", "1/1/1900"]
    days, _, (warning,) = read(["2024-01-31", *blanks], [None])
    assert days == ["2024-01-31", *["NaT"] * 10]
    assert "no date in 10 rows" in warning
    with pytest.raises(InputError, match="holds no dates"):
        read(blanks)


def test_typed_columns_of_parquet_and_xlsx_are_read(tmp_path):
    moment = pl.lit(datetime(2024, 3, 5, 23, 30))
    frame = pl.select(day=moment.dt.date(), time=moment, precise=moment.dt.cast_time_unit("ns"))
    frame.write_excel(tmp_path / "log.xlsx")
    zoned = moment.dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
    frame.with_columns(zoned=zoned).write_parquet(tmp_path / "log.parquet")
    for file in tmp_path.iterdir():
        assert {read(column)[0][0] for column in read_table(file).frame} == {"2024-03-05"}


def test_weeks_start_on_monday_and_months_on_the_first():
    days = pd.date_range("2023-12-20", "2024-03-10")
    for every, code in (("week", "W"), ("month", "M")):
        expected = days.to_period(code).start_time.strftime("%Y-%m-%d").tolist()
        assert read(days, every=every)[0] == expected


@pytest.mark.parametrize(
    ("cells", "every"),
    [
        (["2024-01-01", "2024-01-14"], "day"),
        (["2024-01-01", "2024-03-10"], "week"),
        (["2024-01", "Feb 2024", "3/2024"], "month"),
        (["2022-01-05", "2024-03-10"], "month"),
    ],
)
def test_the_span_chooses_the_period(cells, every):
    assert read(cells, every=None)[1] == every


def test_too_many_periods_are_refused():
    with pytest.raises(InputError, match=r'1,001 days.*every="month"'):
        read(list(range(44000, 45001)))


@pytest.mark.parametrize("digits", [2403251430, 2503202414, 2024133100])
def test_digits_are_never_taken_for_a_unix_time_in_the_far_future(digits):
    with pytest.raises(InputError, match=f'"{digits}" is not a date'):
        read([digits])
