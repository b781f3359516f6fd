import polars as pl
import pytest

import evenhand

SCORES = [0.1, 0.4, 0.6, 0.75, 0.9]
LOG = pl.DataFrame(
    dict.fromkeys(["hate/threatening", "@spam", "old", "new"], SCORES * 4)
    | dict.fromkeys(["hate", "is spam"], [0] * 10 + [1] * 10)
    | {"town": ["north", "south"] * 10}
)


def flagged(audit):
    """How many of the five scores were flagged."""
    return (audit["overall"]["tp"] + audit["overall"]["fp"]) / 4


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["hate=hate/threatening@0.8", " is spam = @spam"], {"hate": 1, "is spam": 3}),
        ({"hate": "hate/threatening @ 0,8", "is spam": "@spam"}, {"hate": 1, "is spam": 3}),
        ("hate=hate/threatening@.8", {"hate": 1}),
    ],
)
def test_a_policy_is_a_label_an_output_and_maybe_a_threshold(given, expected):
    policies = evenhand.audit(data=LOG, groups="town", policies=given).policies
    assert {name: flagged(each.to_dict()) for name, each in policies.items()} == expected


def test_two_classifiers_share_an_output_or_have_one_each():
    given = ["hate=old@0.3", "is spam=old@0.7,new"]
    policies = evenhand.gate(data=LOG, groups="town", policies=given).to_dict()["policies"]
    found = {
        name: [flagged(each[side]) for side in ("before", "after")]
        for name, each in policies.items()
    }
    assert found == {"hate": [4, 4], "is spam": [2, 3]}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("hate", "Write LABEL=OUTPUT"),
        ("=score", "Write LABEL=OUTPUT"),
        ("hate=score@high", '"high" is not a threshold'),
        ("hate=score@nan", '"nan" is not a threshold'),
        (["hate=a", "Hate=b"], '"Hate" twice'),
        ([f"p{at}=s" for at in range(51)], "at most 50"),
    ],
)
def test_a_policy_that_cannot_be_read_is_refused(given, message):
    with pytest.raises(evenhand.InputError, match=message):
        evenhand.audit(data=LOG, groups="town", policies=given)
