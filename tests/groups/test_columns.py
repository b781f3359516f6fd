import numpy as np
import pandas as pd
import pytest

import evenhand
from evenhand.data.groups.grouping import from_categories, from_members
from evenhand.errors import InputError
from evenhand.io.in_memory import as_column

NULLS = ["\\N", "NULL", "null", "(null)", "[NULL]", "<nil>", "#N/A", "undefined"]


def categories(*columns):
    return from_categories([as_column(values, "g") for values in columns])


def members(**columns):
    return from_members([as_column(values, name) for name, values in columns.items()])


def by_row(groups):
    return [groups.names_of(row) for row in range(len(groups))]


@pytest.mark.parametrize(
    "missing", [np.nan, None, pd.NA, "", "  ", "nan", "<NA>", *NULLS], ids=repr
)
def test_missing_value_is_no_group(missing):
    groups = categories(["a", "a", missing, "z"])
    assert groups.names == ("a", "z")
    assert by_row(groups) == [["a"], ["a"], [], ["z"]]


def test_written_out_nan_is_counted_in_a_warning():
    (warning,) = categories(["a", "nan", None, "NaN"]).warnings
    assert "2 rows" in warning


def test_na_and_none_can_be_real_groups():
    assert categories(["NA", "None", "EU"]).names == ("EU", "NA", "None")


def test_numbers_are_read_as_names():
    assert by_row(categories([1.0, 2.0, np.nan])) == [["1"], ["2"], []]


@pytest.mark.parametrize("other", ["Old Town", "OLD TOWN", "old  town", "old town.", "ｏｌｄ town"])
def test_spellings_of_one_name_are_one_group_under_the_commonest(other):
    for groups in (
        categories([other, "old town", "old town"]),
        members(g=[other, "old town", "old town"]),
    ):
        assert by_row(groups) == [["old town"]] * 3
        assert "read as one group" in groups.warnings[0]


@pytest.mark.parametrize("names", [["old-town", "old town"], ["01", "1"]])
def test_names_that_may_be_two_codes_stay_apart_with_a_warning(names):
    groups = categories(names)
    assert len(groups.names) == 2
    assert "kept apart" in groups.warnings[0]


@pytest.mark.parametrize(
    "other", ["7.0", "7.00E+00", "7\u200b", "\ufeff7", "\u200e 7", "7\u200d"], ids=ascii
)
def test_two_spellings_of_a_number_are_one_group(other):
    assert by_row(categories([other, "7", "8"])) == [["7"], ["7"], ["8"]]


def test_two_encodings_of_an_accent_are_one_group():
    assert by_row(categories(["cafe\u0301"])) == [["café"]]
    assert by_row(categories(["cafe\u0301", "café"])) == [["café"], ["café"]]


def test_a_lone_spelling_keeps_its_name():
    names = ["1.0", "1E5", "می\u200cرود"]
    assert categories(names).names == tuple(names)


@pytest.mark.parametrize(
    "both",
    [
        "b;a",
        "a | b",
        "a, b",
        '["a","b"]',
        "['a', 'b']",
        "['b' 'a']",
        "{a,b}",
        "a;b;a;",
        "('a', 'b')",
        "a#b",
        "a/b",
        "b + a",
        "a & b",
        "a\tb",
        'c("a", "b")',
        "WrappedArray(a, b)",
        "['a', None, 'b']",
    ],
)
def test_one_member_column_may_list_groups(both):
    assert by_row(members(tags=[both, "a", None, "[]"])) == [["a", "b"], ["a"], [], []]
    (warning,) = categories([both, "a"]).warnings
    assert "--members" in warning


def test_comma_in_a_name_is_no_list():
    assert categories(["Black, other", "White, other", "[18, 25]", "(25, 35]"]).warnings == ()
    assert members(tags=["Black, other;deaf", "deaf"]).names == ("Black, other", "deaf")


@pytest.mark.parametrize(
    "name", ["Asian/Pacific Islander", "LGBTQ+", "C#", "Team #1", "[old town]"]
)
def test_a_mark_inside_a_name_is_no_separator(name):
    assert by_row(members(tags=[name, "deaf", "N/A"])) == [[name.strip("[]")], ["deaf"], []]


def test_a_space_separates_only_names_that_also_stand_alone():
    assert by_row(members(tags=["deaf blind", "deaf", "blind"]))[0] == ["blind", "deaf"]
    groups = members(tags=["Asian American", "Asian"])
    assert groups.names == ("Asian", "Asian American")
    assert members(tags=['["deaf/blind"]', '["deaf"]']).names == ("deaf", "deaf/blind")


@pytest.mark.parametrize("joiner", ["-", "_", " ", ".", " x "])
def test_members_that_may_be_one_name_or_several_are_refused(joiner):
    cells = ["deaf", "blind", f"deaf{joiner}old", f"blind{joiner}old"]
    with pytest.raises(InputError, match="could be one group or several"):
        members(tags=cells)
    assert len(categories(cells).names) == 4


@pytest.mark.parametrize("null", ["(none)", "-", "?", "#VALUE!", "<no value>", "DBNull", "''"])
def test_other_programs_nulls_are_no_group(null):
    assert by_row(categories(["a", null, "b"])) == [["a"], [], ["b"]]


def test_a_null_in_a_member_column_is_an_empty_cell():
    assert members(a=["1", "\\N", "0"], b=["no", "NULL", "yes"]).is_known.tolist() == [
        True,
        False,
        True,
    ]


def test_stray_word_in_a_member_column_is_no_group():
    with pytest.raises(InputError, match='"NA" is not a number'):
        members(deaf=["0", "1", "NA"])


def test_distinct_names_give_no_warning():
    assert categories(["cafe", "café"]).warnings == ()


def test_crossing_gives_the_combinations_that_occur():
    groups = categories(["a", "a", "b", None, "b"], ["x", "y", "x", "y", None], [1, 1, 2, 2, 2])
    assert by_row(groups) == [["a & x & 1"], ["a & y & 1"], ["b & x & 2"], [], []]
    assert len(groups.names) == 3


def test_crossed_groups_never_share_a_name():
    with pytest.raises(InputError, match="one name: a & b & c"):
        categories(["a & b", "a"], ["c", "b & c"])


def test_crossing_with_an_empty_column_leaves_every_row_ungrouped():
    assert by_row(categories(["a", "b"], [None, None])) == [[], []]


def test_column_of_ids_is_refused():
    with pytest.raises(InputError, match="1,001 groups"):
        categories(list(range(1001)))


def test_members_overlap_and_count_from_a_half():
    groups = members(a=[0.5, 0.49, 1.0, 0.0], b=["yes", "no", "no", "TRUE"])
    assert by_row(groups) == [["a", "b"], [], ["a"], ["b"]]


def test_membership_is_unknown_only_where_every_cell_is_empty():
    assert members(a=[None, None, 0], b=[None, 1, 0]).is_known.tolist() == [False, True, True]


def test_many_member_columns_keep_their_matrix():
    matrix = np.random.default_rng(0).random((200, 19)) < 0.3
    groups = members(**{f"g{at}": column for at, column in enumerate(matrix.T)})
    assert (groups.matrix == matrix).all()


@pytest.mark.usefixtures("command_line")
def test_member_column_of_categories_points_to_group():
    with pytest.raises(InputError, match=r"a\[1\]: 3 is not between 0 and 1.*--group"):
        members(a=[1, 3])


def test_repeated_member_column_is_refused():
    with pytest.raises(InputError, match="List each once"):
        from_members([as_column([1], "a")] * 2)


@pytest.mark.usefixtures("command_line")
@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"members": "g", "infer": "dialect"}, "cannot be crossed"),
        ({"infer": "age"}, "dialect or identity"),
        ({}, "Say where the groups come from"),
    ],
)
def test_unclear_source_of_groups_is_refused(choice, message):
    with pytest.raises(InputError, match=message):
        evenhand.assign_groups(data={"text": ["a"], "g": ["b"]}, **choice)
