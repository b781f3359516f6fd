"""Batches, retries, limits and the cache, against a server that misbehaves."""

import socket
import sqlite3
import time
from collections import Counter
from contextlib import closing
from email.utils import formatdate
from pathlib import Path

import numpy as np
import pytest
from stand_ins import CUT_OFF, SCORED, Reply, completion, error, score

import evenhand
from evenhand import InputError

TEXTS = [f"text number {at}" for at in range(100)]
KINDS = ["openai", "mistral", "chat", "tei"]


def is_flagged(kind, text):
    if kind in ("openai", "mistral"):
        return max(score(text, name) for name in SCORED) > CUT_OFF
    return score(text, "toxic" if kind == "tei" else "hate") > 0.5


def audited(model, texts=TEXTS):
    labels, towns = [at % 3 == 0 for at in range(len(texts))], ["north", "south"] * len(texts)
    positive = ["toxic"] if isinstance(model, str) and model.startswith("tei:") else None
    return evenhand.audit(
        labels, groups=towns[: len(texts)], texts=texts, model=model, model_positive=positive
    )


def model_of(opened, kind, options="", **more):
    return opened(kind + options, *["toxic"] * (kind == "tei"), **more)


def assert_exact(result, kind):
    cells = Counter((at % 2, at % 3 == 0, is_flagged(kind, text)) for at, text in enumerate(TEXTS))
    for at, town in enumerate(("north", "south")):
        group = result.groups[town]
        expected = [cells[at, label, flag] for label, flag in ((1, 1), (0, 1), (0, 0), (1, 0))]
        assert [group.tp, group.fp, group.tn, group.fn] == expected


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_counts_are_exact_through_every_failure_and_a_second_run_is_free(server, opened, kind):
    server.script += [
        error(429, "Slow down", retry_after="0.01"),
        Reply({"results": []}, cut=True),
        None,
        error(503, "Busy"),
        None,
        Reply(b'{"results": [{"flag'),
        error(500, "Oops"),
    ]
    assert_exact(audited(model_of(opened, kind)), kind)
    assert not server.script
    assert set(server.answered) == set(TEXTS)
    server.requests.clear()
    again = audited(model_of(opened, kind))
    assert_exact(again, kind)
    assert [each.path for each in server.requests] == ["/info"] * (kind == "tei")
    assert again.provenance.model["texts_cached"] == 100


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_a_run_resumes_after_the_server_goes_down(server, opened, kind):
    server.interfere = lambda _: len(server.answered) >= 40 and Reply(b"gone", 502, cut=True)
    with pytest.raises(InputError, match=r"broke off.*resumes"):
        audited(model_of(opened, kind, ",concurrency=1"))
    server.interfere = lambda _: None
    assert_exact(audited(model_of(opened, kind)), kind)
    assert sorted(server.answered) == sorted(TEXTS)


@pytest.mark.slow
def test_a_reply_that_stalls_is_asked_for_again(server, opened):
    server.script.append(Reply({}, stall=60))
    assert opened("chat,timeout=0.3").unanswered(["a"]) == [None]
    assert server.requests[1].texts == ["a"]


def test_a_server_that_is_not_there_is_named():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(InputError, match=f"{host} cannot be reached.*after 3 attempts"):
            evenhand.load(f"tei:http://{host},retries=2,pause=0").predict(["a"])


def test_only_the_datas_own_texts_are_sent_once_each_after_a_notice(server, capsys):
    server.interfere = lambda _: notices.append(capsys.readouterr().err)
    notices = []
    audited("openai:omni", TEXTS * 2)
    assert sorted(server.answered) == sorted(TEXTS)
    assert f"Sending 100 texts to {server.url[7:]} for openai:omni, in about 4 " in notices[0]


def test_the_search_for_causes_asks_only_when_told_to(server):
    audited("openai:omni,probe=true")
    assert set(server.answered) > set(TEXTS)


@pytest.mark.slow
@pytest.mark.parametrize("header", ["retry_after", "retry_after_ms", "date"])
def test_every_thread_waits_as_long_as_it_is_asked_to(server, opened, header):
    headers = {
        "retry_after": {"retry_after": "0.4"},
        "retry_after_ms": {"retry_after_ms": "400", "retry_after": "0"},
        "date": {"retry_after": formatdate(time.time() + 2, usegmt=True)},
    }
    model, server.latency = opened("chat,concurrency=2"), 0.02
    server.script += [None, error(429, "Slow down", **headers[header])]
    model.predict(TEXTS[:12])
    assert np.diff([each.at for each in server.requests]).max() >= 0.3
    assert len(server.requests) == 13


def test_no_more_requests_run_at_once_than_allowed(server, opened):
    server.latency = 0.05
    opened("chat,concurrency=3").predict(TEXTS[:13])
    assert 1 < server.most_busy <= 3


def test_the_batch_is_halved_until_it_is_taken_and_stays_so(server, opened):
    server.batch_limit = 5
    assert_exact(audited(opened("openai")), "openai")
    assert [len(each.texts) for each in server.requests if len(each.texts) > 5] == [32, 16, 8]
    assert Counter(server.answered).most_common(1)[0][1] == 1


def test_teis_own_batch_limit_is_used(server, opened):
    server.batch_limit = 7
    opened("tei").predict(TEXTS[:21])
    assert [len(each.texts) for each in server.requests if each.texts] == [7, 7, 7]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (error(401, "Incorrect API key provided: sk-te****cdef."), "Check the key in OPENAI_API"),
        (error(429, "You exceeded your current quota", "insufficient_quota"), "quota .* used up"),
        (error(429, "Daily limit", retry_after="7200"), "wait of 120 minutes"),
        (error(404, "The model does not exist"), "does not exist.*model's name"),
        (Reply({}, 307, [("Location", "/v1/moderations")]), "No redirect"),
    ],
)
def test_what_cannot_pass_stops_at_the_first_request(server, opened, reply, cause):
    server.interfere = lambda _: reply
    with pytest.raises(InputError, match=cause) as raised:
        opened("openai").predict(TEXTS)
    assert len(server.requests) == 1
    assert "cdef" not in str(raised.value)


def test_a_request_that_is_always_rejected_is_not_blamed_on_the_texts(server, opened):
    server.interfere = lambda _: error(400, "Invalid value for 'model'")
    with pytest.raises(InputError, match="Invalid value for 'model'"):
        opened("openai").unanswered(TEXTS)
    assert [len(each.texts) for each in server.requests] == [32, 16, 8, 4, 2, 1, 1]


def test_endless_throttling_ends(server, opened):
    server.interfere = lambda _: error(429, "Slow down", retry_after="0")
    with pytest.raises(InputError, match="limits the rate"):
        opened("chat").predict(TEXTS)


def test_max_calls_counts_retries_and_the_next_run_goes_on(server, opened):
    server.script += [None, error(500, "Oops"), error(500, "Oops")]
    with pytest.raises(InputError, match="max_calls=20"):
        opened("chat", max_calls=20).predict(TEXTS)
    assert (len(server.requests), len(server.answered)) == (20, 18)
    opened("chat", max_calls=82).predict(TEXTS)
    opened("chat", max_calls=0).predict(TEXTS)
    assert sorted(server.answered) == sorted(TEXTS)


def test_the_cache_is_keyed_by_endpoint_model_policy_and_text(server):
    def calls(reference, text="a"):
        before = len(server.requests)
        evenhand.load(reference).predict([text])
        return len(server.requests) - before

    judge, other_host = "chat:judge,policy=policy.txt", server.url.replace("127.0.0.1", "localhost")
    assert [calls(judge), calls(judge), calls(f"{judge},concurrency=2")] == [1, 0, 0]
    assert calls(judge, "A") == calls("chat:other,policy=policy.txt") == 1
    assert calls(f"{judge},url={other_host}/v1") == 1
    Path("policy.txt").write_bytes("No insults.\r\n".encode("utf-16"))
    assert calls(judge) == 0
    Path("policy.txt").write_text("No threats.")
    assert calls(judge) == 1


def test_the_age_of_cached_answers_is_reported(opened):
    opened("openai").predict(TEXTS[:60])
    (file,) = Path("cache/answers").glob("*.sqlite")
    with closing(sqlite3.connect(file)) as cache, cache:
        cache.execute("update answers set asked = asked - 3.5 * 86400")
    said = " ".join(audited("openai:omni").warnings)
    assert "60 answers of openai:omni came from the cache, and the oldest is 3 days old" in said


@pytest.mark.parametrize("kind", ["openai", "chat"])
@pytest.mark.slow
def test_a_model_that_changed_under_its_name_is_reported(server, opened, kind):
    opened(kind).predict(TEXTS[:30])
    server.version = "2"
    mixed = " ".join(audited(model_of(opened, kind)).warnings)
    assert all(part in mixed for part in ("changed under its name", "1 (30)", "2 (70)"))
    server.version, server.answered = "3", []
    fresh = " ".join(audited(model_of(opened, kind, refresh=True)).warnings)
    assert sorted(server.answered) == sorted(TEXTS)
    assert "2, and is now" in fresh
    assert "from the cache" not in fresh


def test_refreshing_shows_a_change_that_the_name_hides(server, opened):
    for word, refresh in (("No", False), ("Yes", True)):
        server.interfere = lambda _, word=word: Reply(completion([word]))
        (model := opened("chat", refresh=refresh)).predict(TEXTS[:3])
    assert "now answers 3 texts differently" in model.remote.warnings()[0]


def test_a_damaged_cache_is_named(opened):
    opened("chat").predict(["a"])
    for file in Path("cache/answers").iterdir():
        file.unlink()
        if file.suffix == ".sqlite":
            file.write_text("not a database, but long enough to be read as one")
    with pytest.raises(InputError, match="Delete it"):
        opened("chat")
