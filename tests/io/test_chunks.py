"""The chunk size changes nothing: not the rows, their numbers, the errors or the warnings."""

import csv
import gzip
import io
import json
import os
import random
import threading

import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from evenhand.errors import InputError, merged
from evenhand.io.reader import Shard, Wanted, read_chunks, read_table
from evenhand.io.stacking import stacked
from evenhand.io.table import MAX_NESTING, MAX_TEXT

EXPECTED = ["text", "label"]
SEEDED = settings(
    max_examples=20,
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
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", "200")


def in_chunks(path):
    return list(read_chunks(Shard(str(path)), Wanted(EXPECTED)))


def numbered_rows(tables):
    rows = stacked([table.frame for table in tables]).rows()
    return list(zip([row for table in tables for row in table.rows], rows, strict=True))


@pytest.mark.slow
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


@pytest.mark.slow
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


def outcome(path, wanted):
    """All that a caller can see of a file."""
    try:
        tables = list(read_chunks(Shard(str(path)), wanted))
    except InputError as error:
        return str(error)
    frame = stacked([table.frame for table in tables])
    warnings = merged(warning for table in tables for warning in table.warnings)
    return frame.schema, repr(numbered_rows(tables)), warnings


def untidy_csv(draw):
    delimiter, end = draw.choice(",;\t|"), draw.choice(["\n", "\r\n", "\r"])
    header = ["text", "label", draw.choice(["note", "note", "", "text"])]
    oddities = [
        *([], ["", " ", ""], header, ["short"], ["a", "1", "", ""], ["a", "1", "late"]),
        *(['"two\nlines"', "0", ""], ['"say ""hi"""', "0", '""'], ['5" nail', "1", ""]),
        *(['"opens', "1", ""], ['closes"', "1", ""], ["a", "1", "b", "c"], ["café", "0", ""]),
        ["Total", "9", ""],
    ]
    chosen = draw.sample(oddities, draw.randint(1, 4))
    rows = [draw.choice(chosen) if draw.random() < 0.15 else [f"t{n}", "1", ""] for n in range(40)]
    rows = [*draw.choice([[], [["Export"], []]]), header, *rows, *draw.choices(chosen, k=2)]
    text = end.join(map(delimiter.join, rows)) + end * draw.randint(0, 2)
    return text.encode(draw.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


def untidy_json_lines(draw):
    oddities = [
        *("", '{"Label": 1}', '{"label": 1, "LABEL": 2}', '{"label": "x"}', '{"label": 0.5}', "{}"),
        *(
            '{"label": 2.0}',
            '{"late": [1], "TEXT": "\\ud83d"}',
            '{"text":\n"b"}',
            "7",
            '{"text": }',
        ),
    ]
    chosen = draw.sample(oddities, draw.randint(1, 4))
    usual = draw.choice(['{"text": "é", "label": 1}', '{"text": "é"}'])
    lines = [draw.choice(chosen) if n > 9 and draw.random() < 0.2 else usual for n in range(40)]
    return "\n".join(lines).encode()


@pytest.mark.slow
@pytest.mark.parametrize("write", [untidy_csv, untidy_json_lines])
@pytest.mark.parametrize("seed", range(30))
def test_the_chunk_size_changes_nothing(tmp_path, monkeypatch, write, seed):
    draw = random.Random(seed)
    (path := tmp_path / "rows").write_bytes(write(draw))
    wanted = Wanted(["label"], draw.choice([[], ["text"]]), keeps_others=draw.random() < 0.5)
    outcomes = []
    for size in (2**20, draw.randint(20, 60), draw.randint(61, 300)):
        monkeypatch.setenv("EVENHAND_CHUNK_BYTES", str(size))
        outcomes.append(outcome(path, wanted))
    assert outcomes[0] == outcomes[1] == outcomes[2]


def test_skipped_rows_are_counted_across_chunks_and_said_once(tmp_path):
    (path := tmp_path / "rows.csv").write_text("text,label\n" + ("a,1\n" * 99 + ",\n") * 6)
    assert [warning for table in in_chunks(path) for warning in table.warnings] == [
        f"{path}: skipped 5 rows (101, 201, 301 and 2 more) with nothing in any cell."
    ]


def test_a_late_stray_quote_keeps_the_quotes_of_earlier_chunks(tmp_path):
    (path := tmp_path / "rows.tsv").write_text("text\tlabel\n" + '"b"\t0\n' * 200 + '"a\t1\n')
    assert [text for _, (text, _) in numbered_rows(in_chunks(path))] == [*['"b"'] * 200, '"a']


def test_a_json_key_that_changes_case_stays_one_column(tmp_path):
    (path := tmp_path / "rows.jsonl").write_text('{"label": 0}\n' * 30 + '{"Label": 1}\n' * 30)
    assert read_table(path).frame.to_dict(as_series=False) == {"label": [0] * 30 + [1] * 30}


def test_floats_have_one_spelling_in_chunks_with_and_without_a_string(tmp_path):
    (path := tmp_path / "rows.jsonl").write_text('{"label": 1.0}\n' * 50 + '{"label": "x"}')
    cells = [cell for table in in_chunks(path) for cell in table.column("label", "").strings()]
    assert cells == ["1"] * 50 + ["x"]


def test_a_row_is_kept_for_a_cell_in_a_column_that_is_not_read(tmp_path):
    (path := tmp_path / "rows.csv").write_text("id,label\n1,\n,\n2,label\nid,label\n")
    [table] = read_chunks(Shard(str(path)), Wanted(["label"], keeps_others=False))
    assert numbered_rows([table]) == [(2, (None,)), (4, ("label",))]


@pytest.mark.slow
def test_a_large_quoted_file_matches_the_csv_module(tmp_path, monkeypatch):
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", "300000")
    draw = random.Random(0)
    rows = [("".join(draw.choices(PIECES, k=20)), str(number)) for number in range(10_000)]
    with (path := tmp_path / "rows.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([EXPECTED, *rows])
    assert numbered_rows(in_chunks(path)) == list(enumerate(rows, start=2))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_like_a_file(tmp_path):
    content = ("text\tlabel\t\n" + "a\t1\t\n" * 99 + '"café\t0\t\n').encode("cp1252")
    os.mkfifo(path := tmp_path / "pipe")
    threading.Thread(target=path.write_bytes, args=[gzip.compress(content)], daemon=True).start()
    assert numbered_rows(in_chunks(path))[-2:] == [(100, ("a", "1")), (101, ('"café', "0"))]
