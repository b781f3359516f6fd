from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest

from evenhand.errors import InputError
from evenhand.specs import Spec, require_positive


@dataclass
class Options:
    max_rows: int = 1
    rate: float | None = None
    fast: bool = False
    form: Literal["flip", "one-token"] = "flip"
    words: Path | None = None


def test_options_are_read_as_their_fields_types():
    spec = Spec.parse(" thing, max-rows=3,rate = 1e-3,fast=Yes,form=one-token,words=a.txt")
    assert spec.build(Options) == Options(3, 0.001, True, "one-token", Path("a.txt"))


def test_comma_without_a_key_belongs_to_the_value():
    assert Spec.parse("hf:a,b,group=x, y") == Spec("hf:a,b", {"group": "x, y"})


def test_spec_reads_back_from_its_text():
    spec = Spec.parse("thing,rate=1").plus({"rate": "2", "fast": "no"})
    assert Spec.parse(str(spec)) == Spec("thing", {"rate": "2", "fast": "no"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("max_rows=1.5", "a whole number"),
        ("rate=nan", "a number"),
        ("fast=maybe", "true or false"),
        ("form=all", "one of: flip, one-token"),
        ("speed=1", "Its options are: max_rows, rate"),
        ("max-rows=1,max_rows=2", "sets max_rows twice"),
    ],
)
def test_bad_option_says_what_is_wanted(options, message):
    with pytest.raises(InputError, match=message):
        Spec.parse(f"thing,{options}").build(Options)


def test_fixed_field_is_not_an_option():
    with pytest.raises(InputError, match='no option "rate"'):
        Spec.parse("thing,rate=1").build(Options, rate=2.0)


def test_zero_is_refused_and_an_unset_option_is_not():
    with pytest.raises(InputError, match="max_rows=0"):
        require_positive(Options(max_rows=0), "rate", "max_rows")
