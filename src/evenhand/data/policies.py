"""Several policies at once: each pairs a column of labels with one output of the classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.data.arguments import several
from evenhand.data.thresholds import parse_tiers
from evenhand.errors import InputError, shorten
from evenhand.io.table import name_key
from evenhand.spelling import option

MAX_POLICIES = 50

_FLAG = "--policy"


@dataclass(frozen=True)
class Output:
    name: str
    """A column of scores, or a category of a model."""
    tiers: tuple[float, ...] = ()
    """Its own thresholds, if it has any."""


@dataclass(frozen=True)
class Policy:
    label: str
    """The column of its true labels, which also names it."""
    outputs: tuple[Output, ...]
    """One for each classifier."""


def parse_policies(given: Any, sides: int = 1) -> list[Policy]:
    """Read `LABEL=OUTPUT[@THRESHOLD...]`, a list of those, or a dict from labels to outputs.

    For two classifiers, one output serves both, and `OLD,NEW` gives each its own.
    """
    if isinstance(given, Mapping):
        given = [f"{label}={'@'.join(map(str, several(each)))}" for label, each in given.items()]
    policies = [_policy(str(each), sides) for each in several(given)]
    if len(policies) > MAX_POLICIES:
        raise InputError(
            f"There are {len(policies):,} policies, and at most {MAX_POLICIES} are supported. "
            "Pass fewer at a time."
        )
    keys = [name_key(each.label) for each in policies]
    if repeated := [each.label for at, each in enumerate(policies) if keys[at] in keys[:at]]:
        raise InputError(
            f'{option(_FLAG)} names the labels "{shorten(repeated[0])}" twice. Give each policy '
            "once. To compare two outputs on one policy, use gate."
        )
    return policies


def _policy(text: str, sides: int) -> Policy:
    label, _, rest = text.partition("=")
    outputs = [_output(each, text) for each in (rest.split(",") if sides > 1 else [rest])]
    if not (label.strip() and all(each.name for each in outputs)) or len(outputs) > sides:
        form = "LABEL=OUTPUT" + (" or LABEL=OLD,NEW" if sides > 1 else "")
        raise InputError(
            f'{option(_FLAG)} has "{shorten(text)}". Write {form}: a column of labels, then a '
            "column of scores or a model's category, as in hate=hate_score or hate=hate_score@0.8."
        )
    return Policy(label.strip(), tuple(outputs * (sides // len(outputs))))


def _output(text: str, policy: str) -> Output:
    text = text.strip()
    # Without a name before it, an @ is part of one, as in Elasticsearch's columns.
    name, *numbers = text[1:].split("@")
    # So is the first one in "a@b@0.8".
    while len(numbers) > 1 and numbers[0][:1].isalpha():
        name += f"@{numbers.pop(0)}"
    try:
        tiers = parse_tiers([number.replace(",", ".") for number in numbers], _FLAG)
    except InputError as error:
        raise InputError(
            f'{option(_FLAG)} has "{shorten(policy)}", and "{shorten("@".join(numbers))}" is not a '
            "threshold. Put a different number after each @, as in @0.8 or @0.5@0.9."
        ) from error
    return Output((text[:1] + name).strip(), tiers)


def policy_columns(policies: Sequence[Policy], data: Any) -> dict[str, str]:
    """For `gather`, which reads only the columns of a frame that some argument names."""
    if policies and data is None:
        raise InputError("policies names columns. Pass data= with a table that has them.")
    names = [name for each in policies for name in (each.label, *(o.name for o in each.outputs))]
    return {f"policy {at}": name for at, name in enumerate(names)}
