"""Sampling a log with a hosted model."""

import pytest
from stand_ins import CUT_OFF, score

import evenhand

TEXTS = [f"text number {at}" for at in range(40)]
ROWS = {"texts": [*TEXTS, "long " * 300], "groups": ["a"] * 41, "model": "openai:omni"}


def test_a_row_without_an_answer_keeps_its_chance(server):
    result = evenhand.sample(**ROWS, model_positive="hate", size=41)
    assert result.rows.height == 41
    assert result.overall.flagged == sum(score(text) > CUT_OFF for text in TEXTS)
    assert any("no answer for 1 row" in warning for warning in result.warnings)
    assert sorted(server.answered) == sorted([*TEXTS, "Hello."])


def test_the_cap_on_calls_holds(server):
    with pytest.raises(evenhand.InputError, match="max_calls"):
        evenhand.sample(**ROWS, size=10, max_calls=0)
    assert not server.answered
