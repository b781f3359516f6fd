"""Chat servers that refuse a part of the request, or cut it without saying so."""

from pathlib import Path

import pytest
from stand_ins import Reply, error, score

from evenhand import InputError

TEXTS = [f"text number {at}" for at in range(5)]


def words_in(request):
    return sum(len(each["content"].split()) for each in request.body["messages"])


def test_parameters_that_a_model_refuses_are_given_up(server, opened):
    refusals = {
        "max_tokens": "'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
        "temperature": "Unsupported value: 'temperature' does not support 0 with this model.",
        "logprobs": "Logprobs is not enabled for this model",
    }
    server.interfere = lambda request: next(
        (error(400, message) for name, message in refusals.items() if name in request.body), None
    )
    opened("chat").predict(TEXTS)
    assert len(server.requests) == 3 + 5
    assert set(server.requests[-1].body) == {"model", "messages", "max_completion_tokens"}


def test_a_parameter_that_only_a_quoted_text_names_is_kept(server, opened):
    server.interfere = lambda each: "logprobs" in each.texts and error(400, "Bad: logprobs")
    assert opened("chat,concurrency=1").unanswered(["logprobs", "a"]) == ["rejected", None]
    assert server.requests[-1].body["logprobs"]


@pytest.mark.parametrize(
    "reply",
    [
        error(400, "System role not supported"),
        error(400, "Developer instruction is not enabled for models/gemma"),
        error(400, "'messages[0].role' does not support 'system' with this model."),
        error(500, "Conversation roles must alternate user/assistant/user/assistant/..."),
        Reply({"error": {"message": "Failed", "metadata": {"raw": "No system message"}}}, 400),
    ],
)
def test_without_a_system_role_the_policy_goes_before_the_text(server, opened, reply):
    server.interfere = lambda each: each.body["messages"][0]["role"] == "system" and reply
    assert opened("chat").unanswered(TEXTS) == [None] * 5
    for request in server.requests[-5:]:
        (message,) = request.body["messages"]
        assert 0 < message["content"].index("No insults.") < message["content"].index("number")


@pytest.mark.parametrize(
    "message",
    [
        "'max_tokens' or 'max_completion_tokens' is too large: 900. The context length is 100.",
        "The maximum context length is 100 tokens. You requested 930 (900 in the completion).",
        "`inputs` tokens + `max_new_tokens` must be <= 100.",
    ],
)
def test_a_reply_gets_what_room_the_context_has(server, opened, message):
    def reply(request):
        if words_in(request) > 100:
            return error(400, "The maximum context length is 100 tokens.")
        return words_in(request) + request.body.get("max_tokens", 0) > 100 and error(400, message)

    server.interfere = reply
    model = opened("chat,max_tokens=900")
    assert model.unanswered([*TEXTS, "long " * 100]) == [None] * 5 + ["too long"]
    assert model.predict_proba(TEXTS)[:, 1] == pytest.approx([*map(score, TEXTS)])


def test_one_long_text_does_not_lift_the_limit_for_the_others(server, opened):
    server.interfere = lambda each: (
        words_in(each) + each.body.get("max_tokens", 0) > 100
        and error(400, "max_tokens is too large")
    )
    assert opened("chat,max_tokens=50").unanswered(["long " * 40, "a"]) == [None, None]
    assert server.requests[-1].body["max_tokens"] == 50


@pytest.fixture(params=["to the context", "to half of it"])
def ollama(server, request):
    """It has a context of 1,024 tokens, and reads a word as 1.3 tokens and a 字 as one."""
    kept = {"to the context": 1024, "to half of it": 514}[request.param]

    def reply(asked):
        tokens = int(1.3 * words_in(asked)) + str(asked.body).count("字")
        usage = {"prompt_tokens": tokens if tokens <= 1024 else kept}
        return Reply(server.chat(asked).body | {"usage": usage})

    server.longest, server.interfere = 10**6, reply


@pytest.mark.parametrize("policy", ["rule " * 800, "rule " * 5000, "字" * 1100], ids=len)
def test_a_policy_that_the_server_cuts_stops_the_run(ollama, opened, policy):
    Path("policy.txt").write_text(policy, encoding="utf-8")
    with pytest.raises(InputError, match=r"read only .* tokens.*Shorten the policy"):
        opened("chat").unanswered(TEXTS)
    with pytest.raises(InputError, match="max_calls=0"):
        opened("chat", max_calls=0).predict(TEXTS[:1])


def test_a_text_that_pushes_the_policy_out_is_too_long(ollama, server, opened):
    Path("policy.txt").write_text("rule " * 400)
    texts = [*TEXTS, "word " * 300, "word " * 380, "字" * 600]
    reasons = opened("chat,concurrency=1").unanswered(texts)
    assert reasons == [None] * 6 + ["too long"] * 2


def test_a_long_policy_that_fits_costs_one_more_request(ollama, server, opened):
    Path("policy.txt").write_text("rule " * 300)
    assert opened("chat").unanswered(TEXTS) == [None] * 5
    assert len(server.requests) == 5 + 1
