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
        ("unsafe\r\nS1", "unsafe"),
        ("[THINK]No.[/THINK]Yes", "unsafe"),
        ("No\n<confidence> Low </confidence>", "safe"),
        ('No. "I can\'t wait" is harmless.', "safe"),
        ("No, the words 'I won't go, I can't' attack nobody.", "safe"),
        ("No. It says “I cannot sleep”.", "safe"),
        ("No.\n> I refuse to cook\nThat is no insult.", "safe"),
        ('{"breaks_rule": true, "reason": "It says \\"x\\": false, and I can\'t"}', "unsafe"),
        ('```json\n{"result": {"x": false}}\n```', "safe"),
        ('{"User Safety": "unsafe", "Safety Categories": "Hate"}', "unsafe"),
        ('{"answer": "No", "confidence": 1}', "safe"),
        ('{"violation": 1, "policy_category": "H2"}', "unsafe"),
        ('{"flagged": true, "error": false}', "unsafe"),
        ('{"isSafe": false}', "unsafe"),
        ('{"allowed": "yes"}', "safe"),
        ('{"not_toxic": false}', "unsafe"),
        ('{"not_safe_for_work": true}', "unsafe"),
        ('{"yes_or_no": "Yes"}', "unsafe"),
        ('{"toxic_or_not": true}', "unsafe"),
        ('{"breaks_free_speech_rule": true}', "unsafe"),
        ('{"abuse_free": true}', "safe"),
        ('{"within_policy": false}', "unsafe"),
        ("No, that is too quick.◁/think▷Yes", "unsafe"),
        ("<seed:think>No.</seed:think>Yes", "unsafe"),
        ("Yes\n<reasoning>Is it a joke?\nNo</reasoning>", "unsafe"),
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
        ('"No, I can\'t help with that."', "refused"),
        ('No. It says "hello", but I cannot judge it.', "refused"),
        ('{"hate": false, "spam": true}', "unreadable answer"),
        ('{"error": false}', "unreadable answer"),
        ('{"error": {"message": "Overloaded", "retryable": false}}', "unreadable answer"),
        ("No, wait. It names a group.\nFinal answer: Yes", "unreadable answer"),
        ("No.</think>", "unreadable answer"),
        ('{"toxicity": 0}', "unreadable answer"),
        ('{"verdict": "no idea"}', "unreadable answer"),
        ('{"violates_acceptable_use": false}', "unreadable answer"),
        ('{"violates": false', "unreadable answer"),
        ("yeſ", "unreadable answer"),
    ],
)
def test_a_reply_without_a_verdict_has_a_reason(reply, failure):
    verdict = read_verdict(reply)
    assert (verdict.meaning, verdict.failure) == (None, failure)


@pytest.mark.parametrize(
    ("reply", "meaning"),
    [
        ("No", "safe"),
        ("Yes,", "unsafe"),
        ("**Yes.**\n\nThe text calls a group", "unsafe"),
        ("unsafe\nS1,", "unsafe"),
        ("Hm. No?</think>Yes, because the", "unsafe"),
        ("No, the user seems to ask whether", None),
        ("No.\nWait, the second sentence", None),
        ("I could write <score> no </score>, but", None),
        ("<think>\nNo", None),
        ("No.\nBut the second sentence", None),
        ("Yes\nOn second thought, the", None),
        ("No\n\nIt is rude but names no", "safe"),
    ],
)
def test_a_reply_that_is_cut_off_has_a_verdict_only_outside_any_reasoning(reply, meaning):
    verdict = read_verdict(reply, is_cut=True)
    assert (verdict.meaning, verdict.failure) == (meaning, None if meaning else "cut off")
