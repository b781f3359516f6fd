import json

import numpy as np
import pandas as pd
import pytest

from evenhand.errors import InputError
from evenhand.io.reader import read_table

RECORDS = [{"text": "NA", "label": 0}, {"text": "007", "label": 1}]


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "data.json").write_bytes(content.encode())
        return read_table(tmp_path / "data.json", ("text", "label"))

    return read


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS, indent=2),
        lines(RECORDS),
        json.dumps({"count": 2, "items": RECORDS}),
        json.dumps(pd.DataFrame(RECORDS).to_dict("list")),
        *(pd.DataFrame(RECORDS).to_json(orient=kind) for kind in ("columns", "split", "index")),
    ],
)
def test_common_layouts_give_the_same_rows(read, content):
    assert read(content).frame["text", "label"].to_dicts() == RECORDS


def test_single_line_is_one_row(read):
    record = {"text": "hi", "label": 1, "votes": [{"by": "a"}]}
    assert read(lines([record])).frame.to_dicts() == [record]


def test_rows_of_json_lines_are_numbered_by_line(read):
    table = read('\n{"text": "a\u2028b"}\r\n\r\n{"text": "c"}\n')
    assert table.rows.tolist() == [2, 4]


def test_key_that_first_appears_late_is_kept(read):
    table = read(lines([{"text": "a"}] * 2000 + [{"text": "b", "group": "x"}]))
    assert table.frame["group"].to_list() == [None] * 2000 + ["x"]


def test_mixed_types_are_read_as_text(read):
    table = read(lines({"text": value} for value in ["a", 7, 2.5, True, None, float("nan")]))
    assert table.column("text", "--text").texts() == ["a", "7", "2.5", "true", "", ""]


def test_rows_with_mixed_and_nested_values_can_be_taken(read):
    records = [{"id": 1, "tags": [1, 2]}, {"id": "b", "tags": [3, 4]}]
    assert read(lines(records)).take(np.array([1])).frame.to_dicts() == records[1:]


def test_half_of_an_emoji_is_replaced_with_a_warning(read):
    table = read(json.dumps([{"text": "😀 \ud83d"}, {"text": r"\ud83d"}]))
    assert table.frame["text"].to_list() == ["😀 \ufffd", r"\ud83d"]
    assert "1 broken character" in table.warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"text": "a"}\n{"text": oops}\n', "line 2, character 10 is not valid JSON"),
        ('{"text": "a"}\n{"text": "b"\n{"text": "c"}\n', "starts on line 2"),
        ('// exported today\n{"text": "a"}\n', "line 1, character 1 is not valid JSON"),
        ('[{"text": "a"}, "b"]', 'row 2 is "b", not an object'),
        ("[]", "no rows"),
        ('{"train": [{"text": "a"}], "test": [{"text": "b"}]}', "several lists.*train, test"),
        ('{"text": ["a", "b"], "label": [1]}', "text has 2, label has 1"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_broken_or_ambiguous_json_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.slow
def test_public_files_match_the_json_module(real_data):
    for path in real_data.rglob("*.jsonl"):
        with path.open(encoding="utf-8") as file:
            assert read_table(path).frame.to_dicts() == [json.loads(line) for line in file]
