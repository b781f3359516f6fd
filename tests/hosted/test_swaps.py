"""Hosted models under `audit --swap`."""

import json
from pathlib import Path

import polars as pl
import pytest
from stand_ins import Reply, completion

pytestmark = pytest.mark.slow


@pytest.fixture
def run(evenhand):
    pl.DataFrame({"text": ["women run", "men walk", "a tree"]}).write_csv("log.csv")

    def audit(options, status=0):
        arguments = f"audit log.csv --swap --json out.json {options}".split()
        said = " ".join(evenhand(*arguments, status=status).err.split())
        return said, status == 0 and json.loads(Path("out.json").read_text())

    return audit


def test_the_whole_cost_is_stated_first_and_paid_once(run, server):
    judge = "--model chat:judge,policy=policy.txt"
    refusal = Reply(completion([], refusal="I cannot."))
    server.interfere = lambda each: "men run" in each.texts[0].split("wo")[0] and refusal
    said, _ = run(f"{judge} --max-calls 0", status=2)
    assert "adds 8 versions of 2 texts" in said
    assert "Sending 9 texts" in said
    assert not server.requests

    _, report = run(judge)
    assert (report["swap_run"]["calls"], report["swap_run"]["unanswered"]) == (6, 1)
    assert report["provenance"]["model"]["calls"] == len(server.requests) == 9
    assert report["swaps"]["woman"]["texts"] == 1
    assert run(f"{judge} --max-calls 0")[1]["swaps"] == report["swaps"]


def test_policies_share_the_calls(run, server):
    _, report = run("--model openai:omni --unlabelled --policy a=hate --policy b=violence")
    assert [each["swaps"]["man"]["texts"] for each in report["policies"].values()] == [2, 2]
    assert sum(len(each.texts) for each in server.requests) == 9


def test_a_column_that_may_be_labels_is_asked_about_before_anything_is_paid(run, server):
    log = pl.read_csv("log.csv").with_columns(is_reply=pl.Series([0, 1, 0]))
    log.with_columns(x="is_reply").write_csv("log.csv")
    assert 'but "x" looks like labels' in run("--model openai:omni", status=2)[0]
    assert not server.requests
