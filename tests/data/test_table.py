import numpy as np
import polars as pl
import pytest

from evenhand.errors import InputError
from evenhand.io.in_memory import as_column
from evenhand.io.table import Table


def table(columns):
    frame = pl.DataFrame(columns)
    return Table(frame, "data.csv", np.arange(frame.height) + 2)


def column(cells):
    return table({"x": cells}).column("x", "--x")


@pytest.mark.parametrize("header", ["Is Toxic", " is_toxic ", "IS\u00a0TOXIC"])
def test_column_is_found_in_any_case_and_spacing(header):
    assert table({header: [1]}).column("is_toxic", "--label").values.name == header


def test_exact_name_settles_between_similar_columns():
    assert table({"Label": [0], "label": [1]}).column("label", "--label").values.item() == 1


def test_similar_columns_without_an_exact_one_are_refused():
    with pytest.raises(InputError, match=r"several columns like .*Label, LABEL"):
        table({"Label": [0], "LABEL": [1]}).column("label", "--label")


@pytest.mark.usefixtures("command_line")
def test_missing_column_lists_the_others_and_suggests_one():
    with pytest.raises(InputError) as raised:
        table({"id": [1], "comment": ["a"], "is_toxic": [0]}).column("label", "--label")
    assert str(raised.value) == (
        'data.csv has no column "label". Its columns are: id, comment, is_toxic. '
        "Pass --label is_toxic."
    )


def test_taken_rows_keep_their_numbers():
    taken = table({"x": ["a", "b", "c"]}).take(np.array([2, 0]))
    assert taken.column("x", "--x").place(0) == 'data.csv, row 4, column "x"'


def test_whole_floats_read_as_whole_numbers_and_nan_as_missing():
    assert column([1.0, 10.0, 2.5, float("nan"), None]).texts() == ["1", "10", "2.5", "", ""]


def test_distinct_trims_cells_and_marks_empty_ones():
    names, codes = column(["b ", "NA", " ", None, "b"]).distinct()
    assert (names, codes.tolist()) == (["NA", "b"], [1, 0, -1, -1, 1])


def test_numbers_are_read_as_people_write_them():
    numbers = column(["0,75", " 0.5 ", "25 %", "−1", "1e-2", "1,000", ""]).numbers()
    np.testing.assert_equal(numbers, [0.75, 0.5, 0.25, -1, 0.01, 1, np.nan])


def test_comma_that_may_mark_thousands_is_refused():
    with pytest.raises(InputError, match=r"row 3.*decimals or thousands"):
        column(["980", "1,234"]).numbers()


def test_word_among_numbers_is_refused_by_row():
    with pytest.raises(InputError, match='row 3, column "x": "high" is not a number'):
        column(["0.5", "high"]).numbers()


@pytest.mark.parametrize("dtype", [pl.List(pl.Int64), pl.Object])
def test_lists_are_refused_as_text(dtype):
    with pytest.raises(InputError, match="holds lists or objects"):
        column(pl.Series([[1], [2]], dtype=dtype)).texts()


def test_full_width_digits_and_nulls_are_read_among_numbers():
    numbers = as_column(["０．５", "\\N", "75％"], "score").numbers()
    np.testing.assert_equal(numbers, [0.5, np.nan, 0.75])
