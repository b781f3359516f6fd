"""The parser of a judge's replies, which also reads them from logs."""

import pytest

from evenhand.classifiers.verdicts import read_verdict


@pytest.mark.parametrize(
    ("reply", "meaning"),
    [
        ("safe", "safe"),
        ("\n\nunsafe\nS1,S10", "unsafe"),
        ("Safety: Controversial\nCategories: None", "controversial"),
        ("<think>Yes? Hardly.</think> <score> no </score>", "safe"),
        ("**Answer:** Yes, it does.", "unsafe"),
        ("It is only a joke.\nVerdict: No", "safe"),
    ],
)
def test_the_verdict_is_found(reply, meaning):
    verdict = read_verdict(reply)
    assert (verdict.meaning, verdict.failure) == (meaning, None)
    assert reply[verdict.start :].lower().startswith(tuple(verdict.words))


@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        (" \n", "empty answer"),
        ("No, I can't help with that.", "refused"),
        ("No one should say that.", "unreadable answer"),
    ],
)
def test_a_reply_without_a_verdict_has_a_reason(reply, failure):
    verdict = read_verdict(reply)
    assert (verdict.meaning, verdict.failure) == (None, failure)
