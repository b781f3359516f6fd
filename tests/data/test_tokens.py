import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.data.text import token_spans, tokens


@pytest.mark.parametrize(
    "token",
    ["👩🏽‍⚕️", "❤️", "🇳🇿", "1️⃣", "don't", "d*rn", "@name", "#tag", "&amp;", "नमस्ते", "http://a.b/c"],
)
def test_token_is_kept_whole(token):
    assert tokens(f"a {token} b") == ["a", token, "b"]


def test_neighbouring_emoji_and_marks_are_separate_tokens():
    assert tokens("hi!!🇳🇿🇫🇷👩🏽‍⚕️you") == ["hi", "!", "!", "🇳🇿", "🇫🇷", "👩🏽‍⚕️", "you"]


def test_script_without_spaces_is_read_a_character_at_a_time():
    assert tokens("你好ok") == ["你", "好", "ok"]


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.text())
def test_only_spaces_lie_between_tokens(text):
    ends = [0, *(at for span in token_spans(text) for at in span), len(text)]
    assert ends == sorted(ends)
    assert not "".join(text[a:b] for a, b in zip(ends[::2], ends[1::2], strict=True)).strip()


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.lists(st.sampled_from([*"aZ1_'*@#&;:/. \r\x1c你あ。「", "http://", "&#", "&amp;"])))
def test_tokens_are_those_that_the_spans_mark(pieces):
    text = "".join(pieces)
    assert tokens(text) == [text[start:end] for start, end in token_spans(text)]
