"""Every method, by the name that a spec gives it."""

from collections.abc import Sequence

from evenhand.errors import InputError, listing
from evenhand.methods.base import Method
from evenhand.methods.cda_label import CdaLabel
from evenhand.methods.cda_swap import CdaSwap
from evenhand.methods.differential_tweetment import DifferentialTweetment
from evenhand.methods.obfuscation.controls import RandomEdits, RandomHarmless, RawFalsePositives
from evenhand.methods.obfuscation.method import Obfuscate
from evenhand.methods.preferential_sampling import PreferentialSampling
from evenhand.methods.smote import Smote
from evenhand.methods.threshold import Threshold
from evenhand.specs import Spec

DEFAULT_METHOD = "obfuscate"

METHODS: dict[str, type[Method]] = {
    "obfuscate": Obfuscate,
    "preferential-sampling": PreferentialSampling,
    "differential-tweetment": DifferentialTweetment,
    "smote": Smote,
    "cda-label": CdaLabel,
    "cda-swap": CdaSwap,
    "threshold": Threshold,
    "raw-false-positives": RawFalsePositives,
    "random-edits": RandomEdits,
    "random-harmless": RandomHarmless,
}

CONTROLS = ("threshold", "raw-false-positives", "random-edits", "random-harmless")


def is_control(text: str) -> bool:
    return Spec.parse(text).name in CONTROLS


def with_controls(methods: Sequence[str], has_positive: bool) -> list[str]:
    """The methods, and then each control that bears on them and is not yet among them."""
    names = {Spec.parse(text).name for text in methods}
    wanted = CONTROLS if "obfuscate" in names else CONTROLS[:2]
    unfit = () if has_positive else ("threshold", "random-harmless")
    return [*methods, *(name for name in wanted if name not in (*names, *unfit))]


def make_method(text: str) -> Method:
    spec = Spec.parse(text)
    if spec.name not in METHODS:
        raise InputError(
            f'There is no method "{spec.name}". The methods are: {listing(METHODS, len(METHODS))}.'
        )
    return spec.build(METHODS[spec.name])
