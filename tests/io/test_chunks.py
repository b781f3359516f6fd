"""Reading in chunks must give what reading the whole file gives."""

import csv
import gzip
import io
import json

import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from evenhand.errors import InputError
from evenhand.io import reader as chunks
from evenhand.io.reader import Wanted, read_chunks, read_table
from evenhand.io.shards import Shard
from evenhand.io.stacking import stacked
from evenhand.io.table import MAX_NESTING, MAX_TEXT

EXPECTED = ["text", "label"]
SEEDED = settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
PIECES = ["NA", "007", "café", "5€", " ", '"', '""', ", ", "; ", "a b", "\n so", "\r\n so", "=1"]
TEXTS = st.lists(
    st.lists(st.sampled_from(PIECES), max_size=6).map("".join), min_size=30, max_size=60
)


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 200)


def in_chunks(path):
    return list(read_chunks(Shard(str(path)), Wanted(EXPECTED)))


def numbered_rows(tables):
    rows = stacked([table.frame for table in tables]).rows()
    return list(zip([row for table in tables for row in table.rows], rows, strict=True))


@SEEDED
@given(
    TEXTS,
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
)
def test_delimited_files_give_back_what_was_written(
    tmp_path, texts, delimiter, encoding, end, untidy
):
    rows, numbers = [["Export"], [], EXPECTED] if untidy else [EXPECTED], []
    for at, text in enumerate(texts):
        rows += [[]] * (untidy and at % 7 == 3) + [[text, f"class {at}"]]
        numbers.append(len(rows))
    csv.writer(written := io.StringIO(), delimiter=delimiter, lineterminator=end).writerows(rows)
    content = written.getvalue().encode(encoding)
    (path := tmp_path / "rows.csv").write_bytes(gzip.compress(content) if untidy else content)
    expected = [(numbers[at], (text or None, f"class {at}")) for at, text in enumerate(texts)]
    assert len(in_chunks(path)) > 1
    assert numbered_rows(in_chunks(path)) == numbered_rows([read_table(path, EXPECTED)]) == expected


@SEEDED
@given(
    st.lists(st.none() | st.booleans() | st.integers(-9, 9) | st.text(), min_size=20, max_size=40)
)
def test_json_lines_keep_each_values_type(tmp_path, values):
    lines = [json.dumps({"text": "a", "label": value}, ensure_ascii=False) for value in values]
    (path := tmp_path / "rows.jsonl").write_bytes("\n".join(lines).encode())
    found = [(row, repr(label)) for row, (_, label) in numbered_rows(in_chunks(path))]
    assert found == list(enumerate(map(repr, values), start=1))


def test_a_key_that_first_occurs_in_a_late_chunk_is_empty_before(tmp_path):
    (path := tmp_path / "rows.jsonl").write_text(
        '{"text": "a"}\n' * 50 + '{"text": "a", "label": 1}'
    )
    assert [label for _, (_, label) in numbered_rows(in_chunks(path))] == [None] * 50 + [1]


def test_parquet_comes_in_chunks(tmp_path):
    frame = pl.DataFrame({"text": [f"text {at}" for at in range(100)], "label": range(100)})
    frame.write_parquet(path := tmp_path / "rows [1].parquet")
    assert len(in_chunks(path)) > 1
    assert numbered_rows(in_chunks(path)) == list(enumerate(frame.rows(), start=1))


@pytest.mark.parametrize(
    ("start", "row", "bad", "message"),
    [
        (b"text,label\n", b"a,1\n", b"a,1,2\n", "row 302 has 3 cells"),
        (b"text,label\n", b"a,1\n", b'"a,1\n', "row 302: a cell opens with a quote"),
        (b"text,label\n", "é,1\n".encode(), b"\xe9,1\n", "line 302 is not valid UTF-8"),
        (b"", b'{"text": "a"}\n', b'{"text": }\n', "line 301, character 10"),
    ],
)
def test_a_fault_in_a_late_chunk_is_named_by_its_place_in_the_file(
    tmp_path, start, row, bad, message
):
    (path := tmp_path / "rows").write_bytes(start + row * 300 + bad + row * 100)
    with pytest.raises(InputError, match=message):
        in_chunks(path)


def test_the_limit_on_a_texts_length(tmp_path):
    pl.DataFrame({"text": ["é" * MAX_TEXT, "a" * (MAX_TEXT + 1)]}).write_csv(tmp_path / "long.csv")
    with pytest.raises(InputError, match=r"row 3.*limit for a text is 1,000,000"):
        read_table(tmp_path / "long.csv").column("text", "--text").texts()


@pytest.mark.parametrize("depth", [MAX_NESTING, 400, 100_000])
def test_the_limit_on_nesting(tmp_path, depth):
    (path := tmp_path / "deep.jsonl").write_text(
        f'{{"text": "a", "x": {"[" * depth}{"]" * depth}}}'
    )
    with pytest.raises(InputError, match="the limit is 50 levels"):
        read_table(path, EXPECTED)


def test_after_a_stray_quote_a_tab_separated_file_keeps_its_quotes(tmp_path):
    (path := tmp_path / "rows.tsv").write_text('text\tlabel\n"a\t1\n' + '"b"\t0\n' * 200)
    assert [text for _, (text, _) in numbered_rows(in_chunks(path))] == ['"a', *['"b"'] * 200]
