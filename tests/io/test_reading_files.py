import gzip
import random
import subprocess
import sys

import pandas as pd
import pytest

from evenhand.errors import InputError
from evenhand.io.reader import TextFormat, read_table
from evenhand.io.text import decode, read_lines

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


def test_a_file_that_fits_no_encoding_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"mixes encodings.*encoding="):
        read_table(saved(tmp_path, CSV.encode() + "née,0\n".encode("cp1252")))


def test_a_late_change_of_encoding_is_refused_by_line(tmp_path):
    content = b"text,label\n" + "née,0\n".encode() * 40_000 + "née,0\n".encode("cp1252")
    with pytest.raises(InputError, match="line 40002 is not valid UTF-8"):
        read_table(saved(tmp_path, content))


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


@pytest.mark.slow
def test_reading_csv_imports_no_heavy_library(tmp_path):
    script = (
        "import sys, evenhand.io.writers, evenhand.io.reader as reading;"
        "reading.read_table(sys.argv[1]);"
        "print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, saved(tmp_path, CSV.encode())]
    loaded = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    assert "polars" in loaded
    assert not {"pandas", "scipy", "fastexcel", "xlsxwriter", "pyarrow"} & set(loaded)


@pytest.mark.parametrize(
    "text",
    [
        "é",
        "😀🔥💀" * 400,
        "h4x0r!!$#@ ☠ " * 50,
        "aБ中ع𝐛\u200b\u0301" * 99,
        '<meta charset="cp1252"> é',
        "+AGE- \x1b[0m",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_valid_unicode_is_never_taken_for_garbled_text(text, encoding):
    assert decode(text.encode(encoding), "text") == (text, [])


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_byte_order_is_found_in_text_that_also_reads_as_chinese(encoding):
    assert decode("text\nÀÉÎÀÉÎÀÉÎ".encode(encoding), "text") == ("text\nÀÉÎÀÉÎÀÉÎ", [])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("before", [2**16 - 1, 10**6])
def test_the_only_accent_may_come_late(encoding, before):
    text = "a" * before + "é"
    assert decode(text.encode(encoding), "text")[0] == text


@pytest.mark.parametrize("encoding", ["cp1251", "shift_jis", "utf-32-be", "iso2022_jp", "gb18030"])
def test_a_named_encoding_is_used_without_a_warning(tmp_path, encoding):
    path = saved(tmp_path, "text,label\nПривет,1\n".encode(encoding))
    table = read_table(path, text_format=TextFormat(encoding))
    assert (table.frame.rows(), table.warnings) == ([("Привет", "1")], ())


def test_a_guessed_or_wrong_encoding_points_to_the_option(tmp_path):
    path = saved(tmp_path, "text,label\nПривет,1\n".encode("cp1251"))
    assert "--encoding, or encoding= in Python" in read_table(path).warnings[0]
    with pytest.raises(InputError, match=r"line 2 is not valid UTF-8.*encoding="):
        read_table(path, text_format=TextFormat("utf8"))


@pytest.mark.parametrize(
    ("named", "written"), [(":", ":"), ("tab", "\t"), (r"\t", "\t"), ("§", "§"), (" ", " ")]
)
def test_a_named_delimiter_is_used(tmp_path, named, written):
    path = saved(tmp_path, f'a,b,c{written}d\n"1,2,{written}"{written}4\n'.encode())
    table = read_table(path, text_format=TextFormat(delimiter=named))
    assert table.frame.to_dicts() == [{"a,b,c": f"1,2,{written}", "d": "4"}]


@pytest.mark.parametrize("encoding", ["klingon", "base64", "idna", ""])
def test_what_is_no_text_encoding_is_refused(encoding):
    with pytest.raises(InputError, match="not a text encoding"):
        TextFormat(encoding)


@pytest.mark.parametrize("delimiter", ["", "::", '"', "\n"])
def test_what_cannot_be_a_delimiter_is_refused(delimiter):
    with pytest.raises(InputError, match="cannot be the delimiter"):
        TextFormat(delimiter=delimiter)
