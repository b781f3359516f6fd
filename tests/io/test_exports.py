"""Files as Spark, Delta, Arrow and Excel write them."""

import json
from datetime import UTC, datetime

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from evenhand.errors import InputError
from evenhand.io.reader import read_table
from evenhand.io.table import as_frame


@pytest.mark.parametrize("size", [16, 2**20])
@pytest.mark.parametrize("delimiter", ",\t")
def test_backslash_escapes_are_read(tmp_path, monkeypatch, size, delimiter):
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", str(size))
    cells = [r'"x,\\"', r"C:\\new", r'"a \"b\", c"', '"long first line\n\\"two\\"\nthree"', '""']
    lines = [f"text{delimiter}label", *(f"{cell}{delimiter}1" for cell in cells)]
    (path := tmp_path / "part-0.csv").write_text("\n".join(lines))
    expected = ["x,\\", r"C:\\new", 'a "b", c', 'long first line\n"two"\nthree', None]
    assert read_table(path, ["text", "label"]).frame["text"].to_list() == expected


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


@pytest.fixture
def commit(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    for name in ("a b", "c", "d", "uncommitted"):
        pl.DataFrame({"name": [name]}).write_parquet(tmp_path / f"{name}.parquet")

    def write(version, *actions):
        lines = "\n".join(map(json.dumps, actions))
        (tmp_path / "_delta_log" / f"{version:020}.json").write_text(lines)

    return write


@pytest.mark.parametrize("pattern", ["", "*.parquet"])
def test_delta_table_is_read_at_its_latest_version(tmp_path, commit, pattern):
    commit(0, {"add": {"path": "a%20b.parquet"}}, {"add": {"path": "c.parquet"}})
    commit(1, {"add": {"path": "d.parquet"}}, {"remove": {"path": "c.parquet"}})
    assert read_table(tmp_path / pattern).frame["name"].to_list() == ["a b", "d"]


def test_delta_log_may_start_at_a_checkpoint(tmp_path, commit):
    texts = pa.map_(pa.string(), pa.string())
    adds = [{"path": "c.parquet"}, {"path": "d.parquet"}, None]
    settings = pa.array(
        [None, None, {"configuration": [("k", "v")]}], pa.struct({"configuration": texts})
    )
    checkpoint = tmp_path / "_delta_log" / f"{10:020}.checkpoint.parquet"
    pq.write_table(pa.table({"add": adds, "metaData": settings}), checkpoint)
    commit(11, {"remove": {"path": "d.parquet"}})
    assert read_table(tmp_path).frame["name"].to_list() == ["c"]


@pytest.mark.parametrize(
    ("version", "file", "cause"),
    [
        (0, {"path": "c.parquet", "deletionVector": {"cardinality": 1}}, "deletion vectors"),
        (0, {"path": "gone.parquet"}, "gone.parquet is missing"),
        (1, {"path": "c.parquet"}, "version 0 is missing"),
    ],
)
def test_delta_table_whose_rows_cannot_be_told_is_refused(tmp_path, commit, version, file, cause):
    commit(version, {"add": file})
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path)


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
