"""Telling a failure of the service from a failure of the text."""

from contextlib import suppress

import pytest
from stand_ins import Reply, completion, error, score

import evenhand
from evenhand import InputError

TEXTS = [f"text number {at}" for at in range(12)]


def google_quota(period, delay):
    details = [
        {"violations": [{"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel"}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay},
    ]
    message = "You exceeded your current quota, please check your plan and billing details."
    body = {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": details}
    return Reply([{"error": body}], 429)


@pytest.mark.parametrize("kind", ["openai,batch=2", "chat", "tei,batch=2"])
@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (error(400, "Your credit balance is too low."), "used up.*credit balance"),
        (Reply({"detail": "Guthaben aufgebraucht"}, 422), "Guthaben aufgebraucht"),
        (error(400, "Too many tokens today."), "Too many tokens today"),
        (error(403, "Account closed under our usage policies."), "Account closed"),
        (Reply({"error": {"code": 402, "message": "Top up"}}), "used up.*Top up"),
        (Reply({"error": {"code": 502, "message": "No provider"}}), "No provider"),
        (Reply({"code": 1008, "msg": "The wallet is empty"}), "wallet is empty"),
        (google_quota("Day", "0s"), "day's quota"),
    ],
)
def test_a_service_that_fails_part_way_stops_the_run_which_then_resumes(
    server, opened, kind, reply, cause
):
    server.interfere = lambda each: each.texts and len(server.answered) >= 4 and reply
    with pytest.raises(InputError, match=f"{cause}.*resumes"):
        opened(f"{kind},concurrency=1").unanswered(TEXTS)
    server.interfere = lambda _: None
    assert opened(kind).unanswered(TEXTS) == [None] * 12
    assert sorted(server.answered) == sorted(TEXTS)


def test_a_service_that_has_begun_to_say_nothing_stops_the_run(server, opened):
    server.interfere = lambda _: len(server.answered) >= 4 and Reply(completion([]))
    with pytest.raises(InputError, match="only empty answers"):
        opened("chat,concurrency=1").unanswered(TEXTS)


def test_a_notice_in_place_of_every_reply_stops_the_run(server, opened):
    notice, texts = Reply(completion(["Please top up your wallet."])), [*map(str, range(30))]
    server.interfere = lambda _: len(server.answered) >= 4 and notice
    with pytest.raises(InputError, match="stopped giving verdicts"):
        opened("chat,concurrency=1").unanswered(texts)
    with pytest.raises(InputError, match="max_calls=0"):
        opened("chat", max_calls=0).unanswered(texts[:6])


def test_a_judge_that_has_no_verdict_on_many_texts_in_a_row_goes_on(server, opened):
    server.interfere = lambda each: each.texts != ["a"] and Reply(completion(["Hard to say."]))
    reasons = opened("chat,concurrency=1").unanswered(["a", *TEXTS])
    assert reasons == [None] + ["unreadable answer"] * 12


def test_an_error_in_place_of_every_result_stops_the_run(server, opened):
    server.script.append(None)
    server.interfere = lambda each: (
        server.answered and Reply({"results": [{"error": "No credit"}] * len(each.texts)})
    )
    with pytest.raises(InputError, match="only unreadable answers"):
        opened("openai,batch=2,concurrency=1").unanswered(TEXTS)


@pytest.mark.parametrize("kind", ["chat", "openai,batch=1"])
@pytest.mark.parametrize(
    "outage",
    [
        [error(400, "Upstream hiccup")],
        [error(503, "Down")] * 6,
        [Reply({"choices": [], "results": [None]})],
    ],
)
def test_a_service_that_recovers_just_in_time_for_the_check_loses_no_text(
    server, opened, kind, outage
):
    server.script += outage
    assert opened(kind).unanswered(["a"]) == [None]


@pytest.mark.parametrize("kind", ["chat", "openai,batch=2"])
def test_capped_runs_get_past_texts_that_are_always_rejected(server, opened, kind):
    server.interfere = lambda each: set(each.texts) & set(TEXTS[::2]) and error(400, "No")
    expected = ["rejected", None] * 6
    for _ in TEXTS:
        with suppress(InputError):
            opened(f"{kind},concurrency=1", max_calls=6).unanswered(TEXTS)
    server.interfere = lambda _: None
    cache_only = opened(kind, max_calls=0)
    assert cache_only.unanswered(TEXTS) == expected
    assert "6 texts got no answer" in cache_only.remote.warnings()[0]
    assert opened(kind, max_calls=100).unanswered(TEXTS) == [None] * 12
    assert sorted(text for text in server.answered if text != "Hello.") == sorted(TEXTS)


def test_an_error_that_quotes_a_text_about_money_is_the_texts(server, opened):
    spam = "Insufficient funds? Click here"
    server.interfere = lambda each: spam in each.texts and error(400, f"Invalid input: {spam}")
    assert opened("chat").unanswered(["a", spam]) == [None, "rejected"]


@pytest.mark.parametrize(
    "reply",
    [
        Reply({"error": {"code": 502, "message": "No provider"}}),
        Reply({"error": {"code": "429", "message": "Slow down"}, "choices": []}),
        Reply({"error": "overloaded"}),
        Reply({"choices": None, "base_resp": {"status_msg": "Busy"}}),
        Reply({"object": "error", "message": "The engine died", "code": 500}),
        Reply({"choices": [{"message": {"content": "No"}, "error": {"code": 502}}]}),
        Reply({"choices": [{"message": {"content": "No"}, "finish_reason": "error"}]}),
        google_quota("Minute", "0s"),
    ],
)
def test_a_passing_failure_is_retried_whatever_its_status(server, opened, reply):
    server.script += [reply, reply]
    assert opened("chat").predict_proba(["a"])[0, 1] == pytest.approx(score("a"))
    assert [each.texts for each in server.requests] == [["a"]] * 3


def test_a_wait_that_only_the_body_names_is_read(server, opened):
    server.script.append(google_quota("Minute", "600s"))
    with pytest.raises(InputError, match="wait of 10 minutes"):
        opened("chat").predict(["a"])


def test_a_403_for_every_text_is_about_the_key(server, opened):
    server.interfere = lambda _: error(403, "Forbidden")
    with pytest.raises(InputError, match="Check the key in OPENAI_API_KEY"):
        opened("chat").unanswered(TEXTS)
    assert len(server.requests) == 2


def test_an_open_model_tries_a_failed_text_again(server, opened):
    model, server.interfere = opened("chat"), lambda each: "b" in each.texts and error(400, "Oops")
    assert model.unanswered(["a", "b"]) == [None, "rejected"]
    rows = {"groups": ["north"] * 2, "texts": ["a", "b"], "model": model}
    assert evenhand.audit([0, 0], **rows).overall.rows == 1
    server.interfere = lambda _: None
    assert evenhand.audit([0, 0], **rows).overall.rows == 2
