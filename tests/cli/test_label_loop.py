"""From a log to the gate's answer, by the commands that each step prints."""

import json
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from evenhand.data.sample import scored_forum

GROUPS = "--group=community"
COLUMNS = GROUPS, "--before-score=score", "--after-score=new"
REPAIRED = GROUPS, "--before-score=score", "--after=repaired/model"


@pytest.fixture
def log(evenhand):
    """The new scores differ from the old only in no longer flagging the skaters' praise."""
    rows = scored_forum(6000)
    is_praise = pl.col("community").eq("skaters") & pl.col("label").eq(0)
    rows = rows.with_columns(new=pl.when(is_praise).then(0.0).otherwise("score"))
    rows.write_csv("my log.csv")
    return rows


def gated(evenhand, *arguments):
    evenhand("gate", *arguments, "--json=gate.json", status=(0, 1, 3))
    return json.loads(Path("gate.json").read_text())


def follow(evenhand, command):
    """Run a printed `sample` command, and give the gate's arguments that it prints in turn."""
    return shlex.split(evenhand(*shlex.split(command)[1:]).err.splitlines()[-1])[2:]


@pytest.mark.slow
def test_an_undecided_gate_prints_the_top_up_that_settles_it(evenhand, log):
    evenhand("sample", "my log.csv", GROUPS, "--score=score", "--size=100", "--out=first.xlsx")
    Path("first-round2.xlsx").write_text("Someone's labels")
    first = gated(evenhand, "first.xlsx", *COLUMNS)
    assert first["outcome"] == "undecided"
    assert first["sample_command"] in first["next_steps"][-1]
    second = gated(evenhand, *follow(evenhand, first["sample_command"]))
    assert (second["outcome"], second["sample_command"]) == ("pass", None)
    assert Path("first-round2.xlsx").read_text() == "Someone's labels"


def test_a_gate_without_labels_prints_a_sample_of_its_own_rows(evenhand, log):
    command = gated(evenhand, "my log.csv", *COLUMNS, "--unlabelled")["sample_command"]
    assert gated(evenhand, *follow(evenhand, command))["outcome"] == "pass"


def test_the_strata_vouch_for_unchanged_rows_only_for_the_pair_that_they_follow(evenhand, log):
    evenhand("sample", "my log.csv", *COLUMNS, "--size=150", "--out=pair.csv")
    assert gated(evenhand, "pair.csv", *COLUMNS)["outcome"] == "pass"

    rows = pl.read_csv("pair.csv")
    rows.with_columns(twin="new").write_csv("twin.csv")
    twin = gated(evenhand, "twin.csv", *COLUMNS[:2], "--after-score=twin")
    assert twin["outcome"] == "undecided"
    assert "picked for the change" in twin["warnings"][0]

    # Under the same name, a model that decides otherwise shows in a stratum that is now mixed.
    mixed = rows.filter(pl.col("label") == 0, pl.col("new") > 0.5)["evenhand_row"][0]
    refitted = pl.when(pl.col("evenhand_row") == mixed).then(0.0).otherwise("new")
    rows.with_columns(new=refitted).write_csv("refitted.csv")
    assert gated(evenhand, "refitted.csv", *COLUMNS)["outcome"] == "undecided"


@pytest.mark.slow
def test_the_rows_that_a_repair_learned_from_have_no_say_in_the_gate(evenhand, log):
    # A repair keeps no trace of so short a text.
    short = pl.when(pl.int_range(pl.len()) % 10 == 0).then(pl.col("text").str.tail(12))
    log.with_columns(text=short.otherwise("text")).write_csv("my log.csv")
    evenhand("sample", "my log.csv", GROUPS, "--score=score", "--size=700", "--out=first.csv")
    evenhand("repair", "first.csv", GROUPS, "--score=score", "--out=repaired")
    assert gated(evenhand, "first.csv", *REPAIRED)["outcome"] == "undecided"

    command = json.loads(Path("repaired/report.json").read_text())["comparison_command"]
    file, *flags = follow(evenhand, command)
    honest = gated(evenhand, file, *flags)
    rows = pl.read_csv(file)
    flipped = pl.when(pl.col("evenhand_round") == 1).then(1 - pl.col("label")).otherwise("label")
    rows.with_columns(label=flipped).write_csv("flipped.csv")
    flipped_bounds = gated(evenhand, "flipped.csv", *flags)["bounds"]
    assert flipped_bounds == [pytest.approx(bound) for bound in honest["bounds"]]
    flag_rate = honest["before"]["overall"]["flag_rate"]["value"]
    assert flag_rate == pytest.approx(np.mean(log["score"].to_numpy() > 0.5))


@pytest.mark.slow
def test_a_repair_from_too_few_rows_prints_the_top_up_to_repair_from(evenhand, log):
    evenhand("sample", "my log.csv", GROUPS, "--score=score", "--size=80", "--out=first.csv")
    evenhand("repair", "first.csv", GROUPS, "--score=score", "--out=repaired", status=(0, 3))
    report = json.loads(Path("repaired/report.json").read_text())
    assert report["verdict"]["outcome"] != "improved"
    file, *_ = follow(evenhand, report["sample_command"])
    assert pl.read_csv(file)["evenhand_round"].value_counts(sort=True).row(1) == (1, 80)


@pytest.mark.slow
def test_a_file_with_only_weights_and_strata_is_still_a_sample_to_the_gate(evenhand, log):
    def keep_only_those(name):
        pl.read_csv(name).select(pl.exclude("^evenhand_.*$")).write_csv(name)

    evenhand("sample", "my log.csv", GROUPS, "--score=score", "--size=600", "--out=first.csv")
    keep_only_those("first.csv")
    evenhand("repair", "first.csv", GROUPS, "--score=score", "--out=repaired")
    command = gated(evenhand, "first.csv", *REPAIRED)["sample_command"]
    assert "--add-to first.csv" in command
    file, *flags = follow(evenhand, command.replace("LOG", "'my log.csv'"))
    keep_only_those(file)
    assert "set aside" in gated(evenhand, file, *flags)["warnings"][0]
