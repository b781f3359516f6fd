import csv
import datetime
import decimal
import json

import openpyxl
import polars as pl
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.errors import InputError
from evenhand.io.reader import read_table
from evenhand.io.writers import check_writable_format, write_table

FORMULAS = ["=1+1", "+cmd", "-2+3", "@you", "\t=1", " =1", "{=1}"]
NESTED = [{"tags": ["a", "é"], "by": {"id": 1}}, {"tags": [], "by": None}]

scalars = st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | st.text(max_size=3)
json_values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("written")


def csv_rows(path, delimiter=","):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=delimiter))


def table_of(records, folder):
    (folder / "in.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return read_table(folder / "in.jsonl", list(records[0])).frame


@pytest.mark.parametrize(("name", "delimiter"), [("out.csv", ","), ("OUT.TSV", "\t")])
def test_formulas_are_escaped_and_counted(tmp_path, name, delimiter):
    [warning] = write_table(pl.DataFrame({"=text": FORMULAS[:6]}), tmp_path / name)
    assert csv_rows(tmp_path / name, delimiter) == [[f"'{c}"] for c in ["=text", *FORMULAS[:6]]]
    assert "7 cells" in warning


def test_an_escaped_text_is_read_back_as_it_was(tmp_path):
    texts = [*FORMULAS, "'tis so", "it's -1", "'"]
    write_table(pl.DataFrame({"text": texts, "label": 0}), tmp_path / "out.csv")
    column = read_table(tmp_path / "out.csv").column("text", "--text")
    assert column.texts() == texts
    assert column.values[0] == "'=1+1"


def test_plain_numbers_are_not_escaped(tmp_path):
    cells = ["-1", "+0.5", "-1e-7", "-0,5", "-5%", "a=b"]
    assert not write_table(pl.DataFrame({"x": cells, "y": -2.5}), tmp_path / "out.csv")
    assert csv_rows(tmp_path / "out.csv")[1:] == [[cell, "-2.5"] for cell in cells]


def test_formulas_in_categories_are_escaped(tmp_path):
    write_table(pl.DataFrame({"x": ["=1"]}, {"x": pl.Categorical}), tmp_path / "out.csv")
    assert csv_rows(tmp_path / "out.csv") == [["x"], ["'=1"]]


def test_xlsx_holds_texts_as_unaltered_strings(tmp_path):
    texts = [*FORMULAS, "007", "https://example.org", "<r>&</r>"]
    assert not write_table(pl.DataFrame({"=text": texts}), tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [(t, "s") for t in ["=text", *texts]]


def test_xlsx_keeps_numbers_and_every_digit_of_a_long_id(tmp_path):
    frame = pl.DataFrame({"id": [2**60 + 1], "score": 0.25, "flag": True, "gap": float("nan")})
    write_table(frame, tmp_path / "out.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)
    assert rows[1] == (str(2**60 + 1), 0.25, True, None)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["a", "a" * 32_768], 'Row 3, column "text" is longer'),
        (["😀" * 16_384], "is longer"),
        (pl.zeros(1_048_576, eager=True), "at most 1,048,575 rows"),
    ],
    ids=["long", "emoji", "tall"],
)
def test_xlsx_limits_are_refused_and_leave_the_earlier_file(tmp_path, cells, message):
    (tmp_path / "out.xlsx").write_text("earlier")
    with pytest.raises(InputError, match=message):
        write_table(pl.DataFrame({"text": cells}), tmp_path / "out.xlsx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_nested_values_survive_in_parquet(tmp_path):
    assert not write_table(table_of(NESTED, tmp_path), tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == NESTED


def test_mixed_column_becomes_text_in_parquet_with_a_warning(tmp_path):
    frame = table_of([{"id": 1}, {"id": "b"}], tmp_path)
    assert "mixes types" in write_table(frame, tmp_path / "out.parquet")[0]
    assert pq.read_table(tmp_path / "out.parquet")["id"].to_pylist() == ["1", "b"]


def test_nested_values_become_json_text_in_csv(tmp_path):
    write_table(pl.DataFrame(NESTED), tmp_path / "out.csv")
    assert csv_rows(tmp_path / "out.csv")[1:] == [['["a", "é"]', '{"id": 1}'], ["[]", ""]]


@pytest.mark.parametrize("suffix", ["csv", "json", "xlsx"])
def test_types_that_only_parquet_has_become_text(tmp_path, suffix):
    cells = [datetime.date(2020, 1, 2), decimal.Decimal("1.50"), b"hi", datetime.timedelta(hours=1)]
    write_table(pl.DataFrame([cells], list("abcd"), orient="row"), tmp_path / f"out.{suffix}")
    assert read_table(tmp_path / f"out.{suffix}").frame.row(0) == (
        "2020-01-02",
        "1.50",
        "hi",
        "1:00:00",
    )


def test_missing_text_in_one_column_is_not_a_blank_line(tmp_path):
    write_table(pl.DataFrame({"text": ["a", None]}), tmp_path / "out.csv")
    assert csv_rows(tmp_path / "out.csv") == [["text"], ["a"], [""]]


def test_unknown_extension_lists_the_known_ones(tmp_path):
    with pytest.raises(InputError, match=r"\.csv, \.tsv, \.json, \.jsonl, \.parquet, \.xlsx"):
        check_writable_format(tmp_path / "out.txt")


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl", "parquet", "xlsx"])
@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.lists(st.text("ab ,;\t\"'\n\r\\<&=é😀\u2028\x01").map("a{}".format), max_size=4))
def test_texts_survive_writing_and_reading(folder, suffix, texts):
    texts = [*texts, "a,\tb"]
    write_table(pl.DataFrame({"text": texts, "label": 1}), folder / f"out.{suffix}")
    assert read_table(folder / f"out.{suffix}", ["text"]).frame["text"].to_list() == texts


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(json_values, min_size=1, max_size=3))
def test_any_json_values_pass_through_unchanged(folder, values):
    records = [{"text": "a", "extra": value} for value in values]
    frame = table_of(records, folder).with_columns(text=pl.lit("a"))
    write_table(frame, folder / "out.json")
    assert json.loads((folder / "out.json").read_bytes()) == records
    if not write_table(frame, folder / "out.parquet"):
        assert pq.read_table(folder / "out.parquet").to_pylist() == records
