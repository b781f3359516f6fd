"""Tables that deltalake wrote, some with their log then changed as other writers leave it."""

import json
import struct
import sys
import zlib

import polars as pl
import pytest

from evenhand.errors import InputError
from evenhand.io.reader import Wanted, find_shards, read_chunks, read_table

deltalake = pytest.importorskip("deltalake")

TOWNS = ["north", "St John's", None]


@pytest.fixture
def table(tmp_path):
    """Rows 0 to 5 in two commits, of which a third deletes row 3."""
    for start in (0, 3):
        rows = pl.DataFrame({"Home town": TOWNS, "n": range(start, start + 3)})
        deltalake.write_deltalake(tmp_path / "log", rows, mode="append", partition_by="Home town")
    deltalake.DeltaTable(tmp_path / "log").delete("n = 3")
    return tmp_path / "log"


def rows_of(source):
    return dict(read_table(source).frame.select("n", "Home town").rows())


def edit_log(table, old, new):
    for commit in (table / "_delta_log").glob("*.json"):
        commit.write_text(commit.read_text().replace(old, new))


LATEST = {n: TOWNS[n % 3] for n in (0, 1, 2, 4, 5)}


@pytest.mark.parametrize("part", ["", "*/*.parquet", ".."])
def test_the_latest_version_is_read(table, part):
    assert rows_of(table / part) == LATEST


@pytest.mark.parametrize(("part", "numbers"), [("*=north", {0}), ("*=[S_]*", {1, 2, 4, 5})])
def test_partitions_can_be_read_alone(table, part, numbers):
    assert rows_of(table / part) == {n: LATEST[n] for n in numbers}


def test_a_part_of_a_partition_is_refused(table):
    file = next(table.glob("*=St*/*.parquet"))
    with pytest.raises(InputError, match="Only some files"):
        read_table(file.with_suffix(".*"))


def test_partition_values_come_from_the_log_and_not_from_folder_names(table):
    next(table.glob("*=north")).rename(table / "x7")
    edit_log(table, "Home%20town=north/", "x7/")
    assert rows_of(table) == LATEST


def test_a_file_may_lie_elsewhere(table, tmp_path):
    next(table.glob("*=north")).rename(tmp_path / "elsewhere")
    edit_log(table, "Home%20town=north/", f"{(tmp_path / 'elsewhere').as_uri()}/")
    assert rows_of(table) == LATEST


def test_mapped_columns_are_read_by_their_names(tmp_path):
    rows = pl.DataFrame({"Home town": TOWNS, "n": range(3)})
    mapping = {"delta.columnMapping.mode": "name"}
    deltalake.write_deltalake(tmp_path, rows, partition_by="Home town", configuration=mapping)
    assert "n" not in pl.read_parquet_schema(next(tmp_path.glob("[!_]*/*.parquet")))
    assert rows_of(tmp_path) == dict(enumerate(TOWNS))


def test_rows_in_a_deletion_vector_are_left_out(tmp_path):
    """deltalake deletes by rewriting files, so this vector is laid out as the protocol says."""
    rows = pl.DataFrame({"Home town": TOWNS * 2, "n": range(6)})
    deltalake.write_deltalake(tmp_path, rows, configuration={"delta.enableDeletionVectors": "true"})
    # The magic number, then one 32-bit Roaring bitmap, whose one container holds rows 1 and 4.
    bitmap = struct.pack("<IQI IIHHI HH", 1681511377, 1, 0, 12346, 1, 0, 1, 16, 1, 4)
    file = tmp_path / "deleted.bin"
    file.write_bytes(
        struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    )
    vector = {"storageType": "p", "pathOrInlineDv": file.as_uri(), "offset": 1}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": 2}
    first = tmp_path / "_delta_log" / f"{0:020}.json"
    (add,) = (x["add"] for x in map(json.loads, first.read_text().splitlines()) if "add" in x)
    actions = [
        {"remove": {"path": add["path"], "dataChange": True}},
        {"add": add | {"deletionVector": vector}},
    ]
    first.with_stem(f"{1:020}").write_text("\n".join(map(json.dumps, actions)))
    assert set(rows_of(tmp_path)) == {0, 2, 3, 5}


def test_a_checkpoint_with_a_missing_part_is_refused(table):
    deltalake.DeltaTable(table).create_checkpoint()
    for commit in (table / "_delta_log").glob("*0.json"):
        commit.unlink()
    assert rows_of(table) == LATEST
    (whole,) = (table / "_delta_log").glob("*.checkpoint.parquet")
    whole.rename(whole.with_suffix(f".{1:010}.{2:010}.parquet"))
    with pytest.raises(InputError, match=r"Delta table .* cannot be read"):
        read_table(table)


def test_a_newer_protocol_is_refused(table):
    edit_log(table, '"minReaderVersion":1', '"minReaderVersion":9')
    with pytest.raises(InputError, match="reader version 9"):
        read_table(table)


def test_a_missing_file_is_refused(table):
    next(table.glob("*=St*/*.parquet")).unlink()
    with pytest.raises(InputError, match=r"Delta table .* cannot be read"):
        read_table(table)


def test_every_pass_gives_the_same_chunks_whatever_is_written_meanwhile(tmp_path, monkeypatch):
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", "400")
    for start in range(0, 1500, 300):
        rows = pl.DataFrame({"out": [{"n": n} for n in range(start, start + 300)], "other": 1})
        deltalake.write_deltalake(tmp_path, rows, mode="append")
    (shard,), _ = find_shards(tmp_path)

    def chunks():
        wanted = Wanted(["out.n"], keeps_others=False)
        return [chunk.frame["out.n"].to_list() for chunk in read_chunks(shard, wanted)]

    first = chunks()
    deltalake.DeltaTable(tmp_path).delete("other = 1")
    assert chunks() == first
    assert max(map(len, first)) < 300
    assert sorted(n for chunk in first for n in chunk) == list(range(1500))


def test_without_the_extra_the_table_is_refused(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match="needs the delta extra"):
        read_table(table)
