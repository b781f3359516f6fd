import polars as pl
import pytest

from evenhand.data.labels import classes_in
from evenhand.errors import InputError
from evenhand.io.reader import read_table


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


@pytest.mark.parametrize("pattern", ["", "part-*.csv", "**/*.csv"])
def test_shards_are_read_in_counting_order_whatever_their_columns_order(tmp_path, pattern):
    files = {"part-10.csv": "Label;TEXT\n0;c\n", "part-2.csv": "text,label\na,1\nb,0\n"}
    write(tmp_path, files | {"part-3.csv": "", "part-4.csv": "text,label\n", "_SUCCESS": "x"})
    table = read_table(tmp_path / pattern, ["text", "label"])
    assert table.frame.to_dict(as_series=False) == {"text": list("abc"), "label": list("100")}
    assert not table.warnings


def test_a_fault_is_named_by_its_shard_and_its_row_there(tmp_path):
    write(tmp_path, {"a.csv": "text,label\na,1\nb,0\n", "b.csv": "text,label\nc,1\nd,\n"})
    with pytest.raises(InputError, match=r"b\.csv, row 3"):
        classes_in(read_table(tmp_path).column("label", "--label"))


def test_values_in_folder_names_become_a_column(tmp_path):
    frame = pl.DataFrame({"text": list("abc"), "town": ["007", "St. Ann/East", None]})
    for text, folder in zip(
        "abc", ["007", "St. Ann%2FEast", "__HIVE_DEFAULT_PARTITION__"], strict=True
    ):
        write(tmp_path, {f"town={folder}/0.csv": f"text\n{text}\n"})
    assert read_table(tmp_path).frame.equals(frame)


def test_what_is_passed_over_or_missing_is_said(tmp_path):
    write(tmp_path, {"a.csv": "text,label\na,1\n", "b.csv": "text\nb\n", "README.md": "hello"})
    passed_over, lacking = read_table(tmp_path, ["text"]).warnings
    assert "passed over README.md" in passed_over
    assert "b.csv lacks label" in lacking


def test_a_folder_of_several_formats_is_ambiguous(tmp_path):
    write(tmp_path, {"a.csv": "text\na\n", "a.jsonl": '{"text": "a"}'})
    with pytest.raises(InputError, match=r"several formats \(CSV, JSON\)"):
        read_table(tmp_path)
