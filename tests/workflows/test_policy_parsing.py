import pytest

from evenhand.errors import InputError
from evenhand.workflows.policies import Output, Policy, parse_policies


def test_a_policy_is_a_label_an_output_and_maybe_a_threshold():
    expected = [
        Policy("hate", (Output("hate/threatening", 0.8),)),
        Policy("is spam", (Output("@spam"),)),
    ]
    assert parse_policies(["hate=hate/threatening@0.8", " is spam = @spam"]) == expected
    assert parse_policies({"hate": "hate/threatening @ 0,8", "is spam": "@spam"}) == expected
    assert parse_policies("hate=hate/threatening@.8") == expected[:1]


def test_two_classifiers_share_an_output_or_have_one_each():
    shared, own = parse_policies(["a=x@0.3", "b=old@0.7,new"], sides=2)
    assert shared.outputs == (Output("x", 0.3), Output("x", 0.3))
    assert own.outputs == (Output("old", 0.7), Output("new"))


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
    with pytest.raises(InputError, match=message):
        parse_policies(given)
