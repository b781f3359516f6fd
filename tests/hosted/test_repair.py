"""Repairing a hosted model, and using the result."""

import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from stand_ins import CUT_OFF, Reply, completion, error, score

import evenhand as library
from evenhand import InputError
from evenhand.data.sample import synthetic_forum
from evenhand.models.store import save_model

pytestmark = pytest.mark.slow

NEW = ["a text that was never sent", "and one more"]


@pytest.fixture(scope="module")
def forum():
    """Its words settle every label, so that a repair of the stand-in's random scores is safe."""
    return synthetic_forum(200, ambiguous_share=0).unique("text", maintain_order=True)


@pytest.fixture
def repaired(forum):
    def run(model="openai:omni", **options):
        options = {"folds": 2, "out": "run"} | options
        return library.repair(data=forum, groups="community", model=model, **options)

    return run


def test_before_is_the_vendors_decision_and_each_text_is_paid_once(evenhand, server, forum, key):
    forum.write_csv("rows.csv")
    options = "--group community --model openai:omni --model-positive hate --folds 2 --out run"
    evenhand("repair", "rows.csv", *options.split())
    report = json.loads(Path("run/report.json").read_text())
    flagged = forum.filter(pl.Series([score(text) > CUT_OFF for text in forum["text"]]))
    before = report["before"]["overall"]
    assert (before["tp"], before["tp"] + before["fp"]) == (flagged["label"].sum(), len(flagged))
    assert report["provenance"]["model"]["threshold"] is None
    evenhand("predict", "run/model", "rows.csv", "--max-calls", "0", "--out", "out.csv")
    assert sorted(server.answered) == sorted(forum["text"])
    files = [path for path in Path().rglob("*") if path.is_file()]
    assert not [path for path in files if key.encode() in path.read_bytes()]

    server.version = "2"
    pl.DataFrame({"text": [*NEW, "long " * 300]}).write_csv("new.csv")
    ended = evenhand("predict", "run/model", "new.csv", "--out", "out.csv")
    assert "now answers as omni-2, and was omni-1" in ended.err
    found = pl.read_csv("out.csv")
    assert found["unanswered"].to_list() == [None, None, "too long"]
    assert found["prediction"].is_null().to_list() == [False, False, True]


def test_the_vendors_scores_and_its_own_cut_are_kept(repaired, forum):
    save_model(repaired(model_positive="hate").baseline, Path("baseline"))
    model, raw = library.load("baseline"), np.array([*map(score, forum["text"])])
    assert model.predict(forum["text"]) == (raw > CUT_OFF).tolist()
    np.testing.assert_allclose(model.predict_proba(forum["text"])[:, 1], raw)


def test_a_saved_repair_sends_no_key_to_a_host_that_only_it_names(
    repaired, server, other, monkeypatch, key
):
    monkeypatch.setenv("OTHER_KEY", "other-key")
    repaired(f"openai:omni,url={other.url}/v1,key_env=OTHER_KEY")
    repaired(f"tei:{other.url}", model_positive="toxic", out="keyless")
    other.requests.clear()
    with pytest.raises(InputError, match="cannot choose where a key goes"):
        library.load("run/model", trust=True)
    with pytest.raises(InputError, match=f"sends each text to {other.url}.*trust=True"):
        library.load("keyless/model")
    assert not other.requests
    library.load("keyless/model", trust=True).predict(NEW)
    assert {each.key for each in other.requests} == {None}
    monkeypatch.setenv("OPENAI_BASE_URL", f"{other.url}/v1")
    library.load("run/model").predict(NEW)
    assert other.requests[-1].key == f"Bearer {key}"
    assert not server.requests


def test_a_saved_repair_calls_the_users_server_and_says_if_it_is_another(
    repaired, server, other, monkeypatch
):
    repaired()
    made = len(server.requests)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{other.url}/v1")
    notes = " ".join(library.predict("run/model", NEW).warnings)
    assert f"was repaired at {server.url}/v1, and is now called at {other.url}/v1" in notes
    assert (len(server.requests), other.answered) == (made, NEW)


def test_an_open_model_is_saved_by_name_and_takes_each_runs_cap(repaired, server, forum):
    model = library.load("openai:omni", positive="hate")
    with pytest.raises(InputError, match="max_calls=2"):
        library.audit(data=forum, groups="community", model=model, max_calls=2)
    assert len(server.requests) == 2
    result = repaired(model)
    assert result.run.provenance.model["name"] == "openai:omni"
    assert library.load("run/model").predict_proba(NEW) == pytest.approx(
        result.model.predict_proba(NEW)
    )
    save_model(repaired("run/model", out="again").model, Path("again/model"))
    for capped in (result.model, "again/model"):
        with pytest.raises(InputError, match="max_calls=0"):
            library.predict(capped, ["not cached"], max_calls=0)


def test_a_judges_refusals_are_left_out_and_its_policy_is_kept(repaired, server, forum):
    refused = set(forum.filter(community=forum["community"][0])["text"][:9])
    server.interfere = lambda each: each.texts[0] in refused and Reply(completion([], refusal="No"))
    result = repaired("chat:judge,policy=policy.txt")
    assert result.before.overall.rows == len(forum) - 9
    assert re.search(rf'9 of \d+ in "{forum["community"][0]}"', " ".join(result.warnings))
    Path("policy.txt").unlink()
    library.load("run/model").predict(NEW)
    assert "No insults." in server.requests[-1].body["messages"][0]["content"]


def test_the_server_passes_on_missing_answers_changes_and_the_cause_of_a_failure(
    repaired, server, key
):
    pytest.importorskip("fastapi")
    from fastapi.testclient import TestClient

    from evenhand.serve.app import create_app

    repaired()
    server.version, long = "2", "long " * 300
    with TestClient(create_app(library.load("run/model"), None, 30)) as client:
        reply = client.post("/predict", json={"texts": [NEW[0], long]}).json()
        assert (reply["unanswered"], reply["scores"][1]) == ([None, "too long"], None)
        assert "now answers as omni-2" in reply["warnings"][0]
        assert client.post("/explain", json={"text": long}).status_code == 422
        server.interfere = lambda each: "odd" in each.texts and error(400, "Try later")
        assert client.post("/predict", json={"texts": ["odd"]}).json()["scores"] == [None]
        server.interfere = lambda _: None
        assert client.post("/predict", json={"texts": ["odd"]}).json()["scores"] != [None]
        server.interfere = lambda _: error(401, f"Incorrect API key provided: {key}")
        failed = client.post("/predict", json={"texts": NEW})
    assert failed.status_code == 502
    assert "Check the key in OPENAI_API_KEY" in failed.text
    assert key not in failed.text
