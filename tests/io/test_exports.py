"""Files as Spark, MySQL, Arrow and Excel write them."""

import csv
from datetime import UTC, datetime

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from evenhand.errors import InputError
from evenhand.io.in_memory import as_frame
from evenhand.io.reader import read_table


@pytest.mark.parametrize("size", [16, 2**20])
@pytest.mark.parametrize("delimiter", ",\t")
def test_backslash_escapes_are_read(tmp_path, monkeypatch, size, delimiter):
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", str(size))
    cells = [r'"x,\\"', r"C:\\new", r'"a \"b\", c"', '"long first line\n\\"two\\"\nthree"', '""']
    lines = [f"text{delimiter}label", *(f"{cell}{delimiter}1" for cell in cells)]
    (path := tmp_path / "part-0.csv").write_text("\n".join(lines))
    expected = ["x,\\", r"C:\\new", 'a "b", c', 'long first line\n"two"\nthree', None]
    assert read_table(path, ["text", "label"]).frame["text"].to_list() == expected


@pytest.mark.parametrize("size", [16, 2**20])
@pytest.mark.parametrize(
    ("delimiter", "encoding"), [(",", "utf-8"), ("\t", "utf-16"), ("|", "utf-8")]
)
def test_escaped_delimiters_are_read(tmp_path, monkeypatch, size, delimiter, encoding):
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", str(size))
    texts = [f"so{delimiter} then", "plain", "a long first line\r\nand more", '"hi" you', "C:\\"]
    with (path := tmp_path / "dump.csv").open("w", newline="", encoding=encoding) as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_NONE, escapechar="\\")
        writer.writerows([("text", "label"), *((text, 1) for text in texts)])
    assert read_table(path, ["text", "label"]).frame.rows() == [(text, "1") for text in texts]


def test_an_escaped_delimiter_does_not_shift_cells_into_an_empty_column(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "text,town,note\nso\\, then,\\N,\nhi,north,\nho,south,\n"
    )
    assert read_table(path).frame.row(0) == ("so, then", "\\N", None)


def test_a_text_may_end_in_a_backslash_in_a_standard_file(tmp_path):
    (path := tmp_path / "a.csv").write_text("text,label\nC:\\,1\nhi,0\n")
    assert read_table(path).frame.rows() == [("C:\\", "1"), ("hi", "0")]


def test_a_backslash_that_is_an_escape_in_only_some_rows_is_named(tmp_path):
    (path := tmp_path / "a.csv").write_text("text,label\nso\\, then,1\nwell, no,0\n")
    with pytest.raises(InputError, match=r"row 2 has 3 cells.*backslash"):
        read_table(path, ["text", "label"])


def test_backslash_before_a_closing_quote_is_text_in_a_standard_file(tmp_path):
    (path := tmp_path / "a.csv").write_text('text,label\n"a, \\",1\n"b \\""c",0\n')
    assert read_table(path).frame["text"].to_list() == ["a, \\", 'b \\"c']


@pytest.mark.parametrize("rows", ["hi,0,north\nho,1,south", "hi,toxic,north\nho,ok,north"])
def test_missing_header_is_named(tmp_path, rows):
    (path := tmp_path / "a.csv").write_text(rows)
    with pytest.raises(InputError, match="the file has no header"):
        read_table(path, ["label"]).column("label", "--label")


def test_time_at_half_an_hour_from_utc_is_read(tmp_path, capfd):
    moment = datetime(2025, 3, 1, 12, tzinfo=UTC)
    table = pa.table({"at": pa.array([moment], pa.timestamp("us", "+05:30")), "n": [3]})
    pq.write_table(table, tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet").frame.rows() == [(moment, 3)]
    assert as_frame(table).rows() == [("2025-03-01 17:30:00+05:30", 3)]
    assert not capfd.readouterr().err


def test_hudi_table_earns_a_warning(tmp_path):
    (tmp_path / ".hoodie").mkdir()
    pl.DataFrame({"n": [1]}).write_parquet(tmp_path / "a.parquet")
    assert "deleted rows" in read_table(tmp_path).warnings[0]


@pytest.mark.parametrize(("top", "left"), [(0, 0), (2, 27)])
def test_merged_cell_fills_its_rows(tmp_path, top, left):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet("notes").merge_range(0, 0, 9, 0, "about")
        sheet = book.add_worksheet("log")
        sheet.write_row(top, left, ["label", "town"])
        sheet.write_column(top + 1, left, [0, 1, 0, 1, 0])
        sheet.merge_range(top + 1, left + 1, top + 2, left + 1, "north")
        sheet.merge_range(top + 4, left + 1, top + 5, left + 1, "south")
    towns = read_table(tmp_path / "a.xlsx", ["label", "town"]).frame["town"].to_list()
    assert towns == ["north", "north", None, "south", "south"]
