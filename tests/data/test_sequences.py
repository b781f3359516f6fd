import numpy as np
import pandas as pd
import polars as pl
import pytest

from evenhand.errors import InputError
from evenhand.io.in_memory import as_column, as_frame, as_texts, check_aligned

CONTAINERS = [list, tuple, iter, np.array, pd.Series, pd.Categorical, pd.DataFrame, pl.Series]


@pytest.mark.parametrize("container", CONTAINERS)
def test_any_container_gives_the_same_texts(container):
    assert as_texts(container(["NA", "007"])) == ["NA", "007"]


@pytest.mark.parametrize("container", CONTAINERS)
def test_any_container_keeps_whole_numbers(container):
    values = as_column(container([2, 0]), "y").values
    assert (values.to_list(), values.dtype.is_integer()) == ([2, 0], True)


@pytest.mark.parametrize("missing", [None, float("nan"), np.float32("nan"), pd.NA, pd.NaT, ""])
def test_missing_value_is_never_a_category(missing):
    names, codes = as_column(["a", missing, "b"], "groups").distinct()
    assert (names, codes.tolist()) == (["a", "b"], [0, -1, 1])


def test_odd_cells_become_texts():
    assert as_texts(["a", None, pd.NA, 123, "é".encode()]) == ["a", "", "", "123", "é"]


@pytest.mark.parametrize(
    "values", ["one text", {"a": 1}, {1, 2}, 3, np.array(3), np.eye(2), [[1], [2]], [np.ones(2)]]
)
def test_anything_but_one_value_a_row_is_refused(values):
    with pytest.raises(InputError, match=r"^y .*Pass"):
        as_column(values, "y")


def test_different_lengths_are_refused():
    with pytest.raises(InputError, match="y has 2, groups has 1"):
        check_aligned({"y": [0, 1], "groups": ["a"], "absent": None})


def test_reversed_pandas_index_is_refused():
    with pytest.raises(InputError, match="indexes of y and groups differ"):
        check_aligned({"y": pd.Series([0, 1]), "groups": pd.Series(["a", "b"])[::-1]})


def test_equal_pandas_indexes_are_accepted():
    frame = pd.DataFrame({"y": [0, 1], "groups": ["a", "b"]}, index=[7, 3])
    columns = {"y": frame["y"], "groups": frame["groups"], "texts": ["c", "d"]}
    assert as_frame(columns).rows() == [(0, "a", "c"), (1, "b", "d")]
