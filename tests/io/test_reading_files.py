import gzip
import random
import subprocess
import sys

import pandas as pd
import pytest

from evenhand.errors import InputError
from evenhand.io.reader import read_table
from evenhand.io.text import read_lines

CSV = "text,label\ncafé “ok”,1\n"
FRAME = pd.DataFrame({"text": ["café “ok”"], "label": ["1"]})
WRITERS = {
    "csv": lambda path: FRAME.to_csv(path, index=False),
    "json": lambda path: FRAME.to_json(path, orient="records"),
    "parquet": lambda path: FRAME.to_parquet(path),
    "xlsx": lambda path: FRAME.to_excel(path, index=False),
}


def saved(folder, content, name="data.csv"):
    (folder / name).write_bytes(content)
    return folder / name


def content_of(kind, folder):
    WRITERS[kind](folder / f"source.{kind}")
    return (folder / f"source.{kind}").read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_encodings_need_no_warning(tmp_path, encoding):
    table = read_table(saved(tmp_path, CSV.encode(encoding)))
    assert (table.frame.to_dicts(), table.warnings) == (FRAME.to_dict("records"), ())


def test_windows_1252_is_read_with_a_warning(tmp_path):
    table = read_table(saved(tmp_path, CSV.encode("cp1252")))
    assert table.frame.to_dicts() == FRAME.to_dict("records")
    assert "Windows-1252" in table.warnings[0]


def test_mixed_encodings_are_refused_by_line(tmp_path):
    with pytest.raises(InputError, match="line 3 is not valid UTF-8"):
        read_table(saved(tmp_path, CSV.encode() + "née,0\n".encode("cp1252")))


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("name", ["data.csv", "data.json", "data.xlsx", "data.gz"])
def test_content_decides_the_format(tmp_path, kind, name):
    content = content_of(kind, tmp_path)
    path = saved(tmp_path, gzip.compress(content) if name.endswith("gz") else content, name)
    assert read_table(path).frame.to_dicts() == FRAME.to_dict("records")


@pytest.mark.parametrize("kind", ["json", "parquet", "xlsx"])
def test_file_cut_short_is_refused_by_name(tmp_path, kind):
    content = content_of(kind, tmp_path)
    with pytest.raises(InputError, match=f"cut.{kind}"):
        read_table(saved(tmp_path, content[: len(content) // 2], f"cut.{kind}"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf\r\n \n", "is empty"),
        (b",,\n,,\n", "only empty cells"),
        (b"text,label\n", "header but no rows"),
        (b"<!DOCTYPE html>\n<p>Sign in</p>", "HTML"),
        (random.Random(0).randbytes(5000), "binary"),
        (gzip.compress(CSV.encode(), mtime=0)[:-9], "incomplete gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_file_without_a_table_says_why(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(tmp_path, content))


@pytest.mark.parametrize("read", [read_table, read_lines])
@pytest.mark.parametrize(("name", "message"), [("absent", "does not exist"), (".", "is a folder")])
def test_path_that_is_no_file_says_why(tmp_path, read, name, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_lines_are_split_at_any_line_end(tmp_path, encoding):
    path = saved(tmp_path, "née\r\n\r\ntwo words\rlast\n".encode(encoding))
    assert read_lines(path) == ["née", "", "two words", "last"]


def test_reading_csv_imports_no_heavy_library(tmp_path):
    script = (
        "import sys, evenhand.io.writers, evenhand.io.reader as reading;"
        "reading.read_table(sys.argv[1]);"
        "assert not {'pandas', 'scipy', 'fastexcel', 'xlsxwriter', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, saved(tmp_path, CSV.encode())], check=True)
