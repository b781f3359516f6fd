"""The blind sheets that `sample` hands to reviewers, read with another library."""

import json
from collections import Counter
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import openpyxl
import polars as pl
import pytest
from scipy.stats import spearmanr

import evenhand as library

ROWS = 2000
LOG = pl.DataFrame(
    {
        "id": [10**18 + n // 2 for n in range(ROWS)],
        "text": [f"post {n}" for n in range(ROWS)],
        "town": ["north"] * 1500 + ["south"] * 500,
        "score": np.linspace(0, 1, ROWS),
    }
)


def pick(out, log=LOG, **options):
    return library.sample(data=log, groups="town", scores="score", out=out, **options)


def rows_of(path):
    return list(openpyxl.load_workbook(path).worksheets[0].values)[1:]


def test_a_sheet_has_only_an_id_a_text_and_a_drop_down(tmp_path):
    result = pick(tmp_path / "s.csv", size=60, sheets=2)
    assert result.handouts == (tmp_path / "s-1.xlsx", tmp_path / "s-2.xlsx")
    (sheet,) = openpyxl.load_workbook(result.handouts[0]).worksheets
    header, *rows = sheet.values
    assert header == ("id", "text", "label")
    texts = dict(pl.read_csv(tmp_path / "s.csv").select("sheet_id", "text").iter_rows())
    assert [(texts[key], None) for key, _, _ in rows] == [row[1:] for row in rows]
    (drop_down,) = sheet.data_validations.dataValidation
    assert (drop_down.formula1, str(drop_down.sqref)) == ('"yes,no,unsure"', "C2:C31")
    assert result.rows["id"].to_list() == LOG["id"][result.positions].to_list()


def test_neither_the_ids_nor_the_order_tell_the_score_or_the_weight(tmp_path):
    result = pick(tmp_path / "s.csv", size=600, sheets=1)
    ids = [row[0] for row in rows_of(tmp_path / "s-1.xlsx")]
    assert ids == sorted(ids)
    in_order = result.rows.with_row_index().sort("sheet_id")
    for name in ("score", "weight", "index"):
        assert abs(spearmanr(range(600), in_order[name]).statistic) < 3.5 / 600**0.5


@pytest.mark.parametrize(("sheets", "overlap"), [(2, 0), (3, 0.25), (4, 0.5), (2, 1)])
def test_the_overlap_is_shared_evenly_among_all_pairs(tmp_path, sheets, overlap):
    result = pick(tmp_path / "s.csv", size=120, sheets=sheets, overlap=overlap)
    ids = [{row[0] for row in rows_of(path)} for path in result.handouts]
    times = Counter(key for each in ids for key in each)
    assert set(times) == set(result.rows["sheet_id"])
    assert Counter(times.values()) == +Counter({1: 120 * (1 - overlap), 2: 120 * overlap})
    assert np.ptp([*map(len, ids)]) <= 1
    assert np.ptp([len(a & b) for a, b in combinations(ids, 2)]) <= 1


def test_texts_stay_text(tmp_path):
    texts = ["=1+1", "@you", "007", "1/2", "TRUE", "<r>a & b</r>", "http://a.example", "a\nb 😀"]
    log = LOG.head(9).with_columns(text=pl.Series([*texts, "😀" * 20_000]))
    result = pick(tmp_path / "s.jsonl", log, size=9, sheets=1)
    cells = openpyxl.load_workbook(tmp_path / "s-1.xlsx").active["B"][1:]
    *short, long = sorted((cell.value for cell in cells), key=len)
    assert sorted(short) == sorted(texts)
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}
    assert long.endswith("😀 [cut short]")
    assert any("only the start of 1 text" in note for note in result.warnings)


def test_the_same_command_gives_the_same_ids_and_another_sample_none_of_them(tmp_path):
    first, again, other = (
        pick(tmp_path / "s.csv", size=size, sheets=1).rows["sheet_id"] for size in (50, 50, 51)
    )
    assert first.equals(again)
    assert not set(first) & set(other)


@pytest.mark.parametrize("cell", ["C2", "E5"])
def test_a_sheet_that_was_worked_on_is_never_replaced(tmp_path, cell):
    pick(tmp_path / "s.csv", size=20, sheets=2)
    book = openpyxl.load_workbook(tmp_path / "s-2.xlsx")
    book.active[cell] = "yes"
    book.save(tmp_path / "s-2.xlsx")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(library.InputError, match=r"s-2\.xlsx would be replaced"):
        pick(tmp_path / "s.csv", size=30, sheets=2)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_rows_with_a_label_are_not_handed_out(tmp_path):
    log = LOG.with_columns(label=pl.when(pl.col("town") == "south").then(1))
    result = pick(tmp_path / "s.csv", log, size=60, sheets=1)
    needed = result.rows.filter(town="north")["sheet_id"]
    assert [row[0] for row in rows_of(tmp_path / "s-1.xlsx")] == sorted(needed)


def test_a_log_with_a_label_in_every_row_keeps_it_apart(tmp_path):
    result = pick(tmp_path / "s.csv", LOG.with_columns(label=1), size=20, sheets=1)
    assert "label" not in result.rows.columns
    assert result.rows["log_label"].sum() == len(rows_of(tmp_path / "s-1.xlsx")) == 20


def test_label_studio_gets_blind_tasks_and_a_config(tmp_path):
    result = pick(tmp_path / "s.csv", size=20, label_studio=True)
    tasks, config = result.handouts
    blind = result.rows.select("sheet_id", "text").sort("sheet_id").to_dicts()
    assert json.loads(tasks.read_text()) == [{"data": row} for row in blind]
    # label-studio-sdk 2.1.6 accepted this config, and such tasks for it.
    checked = Path(__file__).parents[1] / "fixtures/label_studio/config.xml"
    assert ElementTree.canonicalize(from_file=config) == ElementTree.canonicalize(from_file=checked)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sheets": 0}, "number of reviewers"),
        ({"sheets": 30}, "too few to hand out"),
        ({"sheets": 2, "overlap": 10}, "share from 0 to 1"),
        ({"sheets": 1, "overlap": 0.1}, "sheets=2 or more"),
        ({"sheets": 2, "out": None}, "Pass out="),
        ({"sheets": 2, "log": LOG.rename({"text": "comment"})}, 'texts="comment"'),
        ({"sheets": 2, "log": LOG.with_columns(sheet_id=pl.lit("7"))}, "rename it"),
    ],
)
def test_bad_options_write_nothing(tmp_path, options, message):
    with pytest.raises(library.InputError, match=message):
        pick(**{"out": tmp_path / "s.csv", "size": 20} | options)
    assert not [*tmp_path.iterdir()]
