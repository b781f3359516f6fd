"""The file that `sample` writes, and its way back into an audit."""

import csv
import json
import re
import shlex
from pathlib import Path

import openpyxl
import polars as pl
import pytest

TEXTS = ["=1+1", "@you hello", 'two\nlines, "quoted"', "007", "ça va"]
SAMPLE = "sample", "log.csv", "--group=town", "--score=score", "--size=200"


@pytest.fixture
def log(evenhand):
    number = pl.int_range(2000, eager=True)
    frame = pl.DataFrame(
        {
            "id": number.cast(pl.String).str.zfill(20),
            "text": pl.Series(TEXTS).gather(number % 5),
            "town": pl.Series(["north", "north", "south"]).gather(number % 3),
            "score": ((number * 37 % 1000 / 1000) ** 4).round(4).cast(pl.String),
        }
    )
    frame.write_csv("log.csv")
    return frame


def test_a_csv_file_holds_no_formula_and_nothing_that_looks_like_a_date(evenhand, log):
    assert "put an apostrophe" in evenhand(*SAMPLE, "--out=out.csv").err
    with Path("out.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    added = ["evenhand_row", "evenhand_round", "evenhand_log", "weight", "stratum"]
    assert header == [*log.columns, *added]
    assert len(rows) == 200
    for *cells, row, round_number, name, weight, stratum in rows:
        key, text, *others = log.row(int(cells[0]))
        assert cells == [key, "'" * (text[0] in "=@") + text, *others]
        assert (int(row), round_number, name) == (int(key) + 1, "1", "log.csv")
        assert re.fullmatch(r"\d+\.\d{1,8}", weight)
        assert re.fullmatch(r"s\d\d", stratum)


def test_a_workbook_holds_every_cell_as_it_was_and_the_weights_as_numbers(evenhand, log):
    evenhand(*SAMPLE, "--out=out.xlsx")
    _, *rows = openpyxl.load_workbook("out.xlsx").active.rows
    assert {tuple(cell.value for cell in row[:4]) for row in rows} < set(log.rows())
    assert {"".join(cell.data_type for cell in row) for row in rows} == {"ssssnnsns"}


def test_columns_of_the_same_names_are_kept_and_the_next_command_avoids_them(evenhand, log):
    log.with_columns(Weight=pl.lit("heavy")).write_csv("log.csv")
    ended = evenhand(*SAMPLE, "--threshold=0.3", "--seed=4", "--out=to label.csv")
    assert set(pl.read_csv("to label.csv")["Weight"]) == {"heavy"}
    flags = "--group town --score score --threshold 0.3"
    assert ended.err.endswith(f"evenhand audit 'to label.csv' {flags}\n")
    rows = pl.read_csv("to label.csv").with_columns(label=pl.col("score") > 0.4)
    rows.write_csv("to label.csv")
    audit = ("audit", "to label.csv", *flags.split())
    named = ("--weight=evenhand_weight", "--strata=stratum")
    assert evenhand(*audit).out == evenhand(*audit, *named).out


def test_an_audit_of_the_file_needs_no_flag_for_its_weights(evenhand, log):
    evenhand(*SAMPLE, "--out=out.csv")
    pl.read_csv("out.csv").with_columns(label=pl.col("score") > 0.3).write_csv("out.csv")
    audit = ("audit", "out.csv", *SAMPLE[2:4])
    assert evenhand(*audit).out == evenhand(*audit, "--weight=weight", "--strata=stratum").out


@pytest.mark.parametrize("labelled", [200, 100])
def test_the_printed_audit_takes_the_file_as_annotators_save_it(evenhand, log, labelled):
    def with_labels(rows):
        is_toxic = (pl.col("score").cast(float) > 0.4) ^ (pl.col("id").cast(int) % 7 == 0)
        return rows.with_columns(label=is_toxic.replace_strict({True: "Yes", False: "no"}))

    command = evenhand(*SAMPLE, "--out=out.csv").err.splitlines()[-1]
    rows = with_labels(pl.read_csv("out.csv", infer_schema=False))
    rows = rows.with_columns(
        pl.when(pl.int_range(200) < labelled).then("label"),
        pl.col("weight", "score").str.strip_suffix(".0").str.replace(".", ",", literal=True),
    )
    rows.sort("text").write_csv("out.csv", separator=";", include_bom=True, line_terminator="\r\n")
    ended = evenhand(*shlex.split(command)[1:], "--json=audit.json")
    assert ("There is no label in 100 rows" in ended.err) == (labelled == 100)
    found = json.loads(Path("audit.json").read_text())["groups"]
    harmless = with_labels(log).filter(label="no").group_by("town")
    for town, fpr in harmless.agg((pl.col("score").cast(float) > 0.5).mean()).rows():
        assert found[town]["fpr"]["low"] < fpr < found[town]["fpr"]["high"] < 0.08


def test_the_log_is_not_written_over(evenhand, log):
    evenhand(*SAMPLE, "--out=log.csv", status=2)
    assert pl.read_csv("log.csv", infer_schema=False).equals(log)


@pytest.mark.parametrize("sheets", [(), ("--sheets=1",)])
def test_peoples_labels_are_kept_apart_from_decisions_that_the_log_calls_label(
    evenhand, log, sheets
):
    log.with_columns(label=(pl.col("score").cast(float) > 0.5).cast(int)).write_csv("log.csv")
    ended = evenhand(*SAMPLE[:3], "--pred=label", "--size=200", "--out=out.csv", *sheets)
    command = shlex.split(ended.err.splitlines()[-1])[1:]
    assert sheets or 'in a column "true_label"' in ended.err

    people_flag_all = pl.lit(1).alias("label" if sheets else "true_label")
    pl.read_csv("out.csv").with_columns(people_flag_all).write_csv(command[1])
    evenhand(*command, "--json=audit.json")
    recall = json.loads(Path("audit.json").read_text())["overall"]["recall"]["value"]
    assert recall == pytest.approx(1 - 0.5**0.25, abs=0.01)
