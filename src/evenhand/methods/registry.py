"""Every method, by the name that a spec gives it."""

from collections.abc import Sequence
from dataclasses import fields

from evenhand.errors import InputError, listing
from evenhand.methods.adversarial import Adversarial
from evenhand.methods.auto.method import Auto
from evenhand.methods.base import Method
from evenhand.methods.cda_label import CdaLabel
from evenhand.methods.cda_swap import CdaSwap
from evenhand.methods.differential_tweetment import DifferentialTweetment
from evenhand.methods.erasure.methods import Inlp, Leace
from evenhand.methods.hard_debias import HardDebias
from evenhand.methods.obfuscation.controls import RandomEdits, RandomHarmless, RawFalsePositives
from evenhand.methods.obfuscation.method import Obfuscate
from evenhand.methods.preferential_sampling import PreferentialSampling
from evenhand.methods.rationale.constrained import Rationale, RationaleProbability
from evenhand.methods.rationale.unconstrained import GammaZero, RationaleRerank
from evenhand.methods.reweigh import Reweigh
from evenhand.methods.scrub import Scrub
from evenhand.methods.smote import Smote
from evenhand.methods.threshold import Threshold
from evenhand.specs import Spec

DEFAULT_METHOD = "auto"

METHODS: dict[str, type[Method]] = {
    "auto": Auto,
    "obfuscate": Obfuscate,
    "reweigh": Reweigh,
    "preferential-sampling": PreferentialSampling,
    "differential-tweetment": DifferentialTweetment,
    "smote": Smote,
    "cda-label": CdaLabel,
    "cda-swap": CdaSwap,
    "rationale": Rationale,
    "rationale-rerank": RationaleRerank,
    "rationale-probability": RationaleProbability,
    "adversarial": Adversarial,
    "hard-debias": HardDebias,
    "inlp": Inlp,
    "leace": Leace,
    "threshold": Threshold,
    "raw-false-positives": RawFalsePositives,
    "random-edits": RandomEdits,
    "random-harmless": RandomHarmless,
    "scrub": Scrub,
    "rationale-gamma-0": GammaZero,
}

_RATIONALES = ("rationale", "rationale-rerank", "rationale-probability")
CONTROLS: dict[str, tuple[str, ...]] = {
    "threshold": (),
    "raw-false-positives": (),
    "random-edits": ("obfuscate",),
    "random-harmless": ("obfuscate",),
    "scrub": (*_RATIONALES, "adversarial", "hard-debias", "inlp", "leace"),
    "rationale-gamma-0": _RATIONALES,
}
"""Each control, and the methods that bring it into a comparison. With none, every method does."""
_NEED_A_POSITIVE_CLASS = ("threshold", "random-harmless")


def is_control(text: str) -> bool:
    return Spec.parse(text).name in CONTROLS


def with_controls(methods: Sequence[str], has_positive: bool) -> list[str]:
    """The methods, and then each control that bears on them and is not yet among them."""
    specs = [Spec.parse(text) for text in methods]
    names = {spec.name for spec in specs}
    wanted = [
        name
        for name, served in CONTROLS.items()
        if name not in names
        and (has_positive or name not in _NEED_A_POSITIVE_CLASS)
        and (not served or names.intersection(served))
    ]
    return [*methods, *(_set_like(name, specs) for name in wanted)]


def _set_like(control: str, specs: Sequence[Spec]) -> str:
    """A control with the options of the first method it serves, so that one thing only differs."""
    served = CONTROLS[control] or ("obfuscate",)
    options = next((spec.options for spec in specs if spec.name in served), {})
    shared = {field.name for field in fields(METHODS[control])}  # type: ignore[arg-type]
    return str(Spec(control, {key: value for key, value in options.items() if key in shared}))


def make_method(text: str) -> Method:
    spec = Spec.parse(text)
    if spec.name not in METHODS:
        raise InputError(
            f'There is no method "{spec.name}". The methods are: {listing(METHODS, len(METHODS))}.'
        )
    return spec.build(METHODS[spec.name])
