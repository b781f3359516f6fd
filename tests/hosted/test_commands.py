"""Hosted models under `audit` and `gate`."""

import json
from pathlib import Path

import polars as pl
import pytest
from stand_ins import CUT_OFF, Reply, completion, score

pytestmark = pytest.mark.slow

JUDGE = "chat:judge,policy=policy.txt"


@pytest.fixture
def rows(server):
    """The judge refuses every third text from the north."""
    texts = [f"{'odd' if at % 6 == 0 else 'plain'} text {at}" for at in range(120)]
    labels = [int(at % 5 == 0) for at in range(120)]
    frame = pl.DataFrame({"text": texts, "label": labels, "town": ["north", "south"] * 60})
    frame = frame.with_columns(threat="label", old=pl.Series([*map(score, texts)]))
    frame.write_csv("rows.csv")
    refusal = Reply(completion([], refusal="I cannot."))
    server.interfere = lambda each: "messages" in each.body and "odd" in each.texts[0] and refusal
    return frame


@pytest.fixture
def run(evenhand, rows):
    def report(command, options, status=0):
        arguments = [command, "rows.csv", "--group", "town", *options.split(), "--json", "out"]
        ended = evenhand(*arguments, status=status)
        return ended.err, status != 2 and json.loads(Path("out").read_text())

    return report


def test_an_audit_leaves_refusals_out_and_reports_them_by_group(run, rows, server, monkeypatch):
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", "1000")
    said, report = run("audit", f"--model {JUDGE}")
    harmless = rows.filter(~pl.col("text").str.contains("odd"), town="north", label=0)
    north, flags = report["groups"]["north"], harmless["old"] > 0.5
    assert (north["fp"], north["tn"]) == (flags.sum(), (~flags).sum())
    missing = report["unanswered"]
    assert [missing["groups"][town]["rows"] for town in ("north", "south")] == [20, 0]
    assert missing["uneven"]
    assert said.count("Sending") == said.count("Sending 120 texts") == 1
    assert '20 of 60 in "north"' in said
    assert run("audit", f"--model {JUDGE}")[1]["groups"] == report["groups"]
    assert len(server.requests) == 120 + 20
    run("audit", f"--model {JUDGE} --refresh")
    assert len(server.requests) == 120 + 20 + 120


def test_a_wrong_category_costs_one_request(run, server):
    said, _ = run("audit", "--model openai:omni --model-positive hat", status=2)
    assert '"hat" is not among the classes' in said
    assert len(server.requests) == 1


def test_a_gate_compares_only_the_rows_that_both_answer_and_pays_once(run, server):
    _, report = run("gate", f"--before-score old --after {JUDGE} --match flag-rate", status=3)
    assert report["before"]["rows"] == report["after"]["rows"] == 100
    assert report["unanswered"]["groups"]["north"]["reasons"] == {"refused": 20}
    assert report["after_threshold"] == pytest.approx(0.5, abs=0.03)
    assert report["flips"]["north"] == {"newly_flagged": 0, "no_longer_flagged": 0}
    assert len(server.requests) == 120


def test_two_models_share_one_cap(run, server):
    said, _ = run("gate", "--before openai:omni --after openai:mistral --max-calls 6", status=2)
    assert "--max-calls 6" in said
    assert len(server.requests) == 6


def test_several_policies_are_read_from_one_call(run, rows, server):
    policies = "--policy label=hate --policy threat=harassment"
    _, report = run(
        "gate", f"--before openai:omni --after openai:mistral {policies}", status=(1, 3)
    )
    for label, category in (("label", "hate"), ("threat", "harassment")):
        flags = sum(score(text, category) > CUT_OFF for text in rows.filter(label=0)["text"])
        assert report["policies"][label]["after"]["overall"]["fp"] == flags
    assert sorted(server.answered) == sorted([*rows["text"]] * 2)


def test_the_share_without_an_answer_follows_the_weights_and_clusters(run, rows, evenhand):
    is_refused = pl.col("text").str.contains("odd")
    weighted = rows.with_columns(weight=1 + 3 * is_refused, refused=is_refused)
    weighted.with_columns(author=pl.int_range(pl.len()) // 12, none=0).write_csv("rows.csv")
    design = "--weight weight --cluster author"
    missing = run("audit", f"--model {JUDGE} {design} --html page.html")[1]["unanswered"]
    north = missing["groups"]["north"]
    assert (north["rows"], north["of"]) == (20, 60)
    assert north["share"]["value"] == pytest.approx(80 / 120)
    as_flags = run("audit", f"--label none --pred refused {design}")[1]
    assert north["share"] == pytest.approx(as_flags["groups"]["north"]["fpr"])
    # Ten authors are less evidence than 120 independent rows.
    unclustered = run("audit", f"--model {JUDGE} --weight weight")[1]["unanswered"]
    assert unclustered["p_value"] < missing["p_value"] < 0.05
    assert "Whose texts get no answer?" in Path("page.html").read_text(encoding="utf-8")
    options = f"--group town --before-score old --after {JUDGE} {design}"
    assert (
        "| north | 20 of 60 | 66.7% | refused: 20 |"
        in evenhand("gate", "rows.csv", *options.split(), status=3).out
    )


@pytest.mark.parametrize("command", ["audit --model", "gate --before openai:mistral --after"])
def test_policies_share_the_cap_the_cache_and_the_missing_rows(run, rows, server, command):
    server.longest = len("plain text 99")
    name, _, flags = command.partition(" ")
    status = 3 if name == "gate" else 0
    options = f"{flags} openai:omni --policy label=hate --policy threat=harassment"
    assert "--max-calls 1" in run(name, f"{options} --max-calls 1", status=2)[0]
    assert len(server.requests) == 1
    too_long = rows.filter(pl.col("text").str.len_chars() > server.longest, town="south").height
    for each in run(name, options, status)[1]["policies"].values():
        assert each["unanswered"]["groups"]["south"]["reasons"] == {"too long": too_long}
    paid = sorted(text for text in server.answered if text != "Hello.")
    server.answered.clear()
    run(name, options, status)
    assert set(server.answered) == {"Hello."}
    run(name, f"{options} --refresh", status)
    assert sorted(text for text in server.answered if text != "Hello.") == paid
