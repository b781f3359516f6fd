"""Every method, by the name that a spec gives it."""

from collections.abc import Collection, Sequence
from dataclasses import fields
from pkgutil import resolve_name
from typing import Any

from evenhand.errors import InputError, listing
from evenhand.methods import controls, representations, resampling
from evenhand.methods.auto.method import Auto
from evenhand.methods.base import Method
from evenhand.models.references import DEFAULT_MODEL
from evenhand.options import refuse_inapplicable
from evenhand.specs import Spec
from evenhand.spelling import option

DEFAULT_METHOD = "auto"

_OBFUSCATION_PAPER = "evenhand.papers.obfuscation.methods"
_RATIONALE_PAPER = "evenhand.papers.rationales.methods"

METHODS: dict[str, type[Method] | str] = {
    "auto": Auto,
    "obfuscate": f"{_OBFUSCATION_PAPER}:Obfuscate",
    "reweigh": resampling.Reweigh,
    "preferential-sampling": resampling.PreferentialSampling,
    "differential-tweetment": resampling.DifferentialTweetment,
    "smote": resampling.Smote,
    "cda-label": f"{_OBFUSCATION_PAPER}:CdaLabel",
    "cda-swap": resampling.CdaSwap,
    "rationale": f"{_RATIONALE_PAPER}:Rationale",
    "rationale-rerank": f"{_RATIONALE_PAPER}:RationaleRerank",
    "rationale-probability": f"{_RATIONALE_PAPER}:RationaleProbability",
    "adversarial": representations.Adversarial,
    "hard-debias": representations.HardDebias,
    "inlp": representations.Inlp,
    "leace": representations.Leace,
    "threshold": controls.Threshold,
    "raw-false-positives": f"{_OBFUSCATION_PAPER}:RawFalsePositives",
    "random-edits": f"{_OBFUSCATION_PAPER}:RandomEdits",
    "random-harmless": f"{_OBFUSCATION_PAPER}:RandomHarmless",
    "scrub": controls.Scrub,
    "rationale-gamma-0": f"{_RATIONALE_PAPER}:GammaZero",
}
"""Each method's class or, for a paper's method, the name that it is loaded by on first use."""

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


def with_controls(
    methods: Sequence[str], has_positive: bool, only: Collection[str] = tuple(CONTROLS)
) -> list[str]:
    """The methods, and then each control that bears on them and is not yet among them."""
    specs = [Spec.parse(text) for text in methods]
    names = {spec.name for spec in specs}
    wanted = [
        name
        for name, served in CONTROLS.items()
        if name in only
        and name not in names
        and (has_positive or name not in _NEED_A_POSITIVE_CLASS)
        and (not served or names.intersection(served))
    ]
    return [*methods, *(_with_shared_options(name, specs) for name in wanted)]


def _with_shared_options(control: str, specs: Sequence[Spec]) -> str:
    """A control with the options of the first method it serves, so that one thing only differs."""
    served = CONTROLS[control] or ("obfuscate",)
    options = next((spec.options for spec in specs if spec.name in served), {})
    shared = option_names(control)
    return str(Spec(control, {key: value for key, value in options.items() if key in shared}))


def make_method(method: str | Method) -> Method:
    if isinstance(method, Method):
        return method
    spec = Spec.parse(method)
    if spec.name not in METHODS:
        raise InputError(
            f'There is no method "{spec.name}". The methods are: {listing(METHODS, len(METHODS))}.'
        )
    return spec.build(_class_of(spec.name))


def method_version(text: str) -> int:
    return _class_of(Spec.parse(text).name).version


def option_names(name: str) -> set[str]:
    return {field.name for field in fields(_class_of(name))}  # type: ignore[arg-type]


def _class_of(name: str) -> type[Method]:
    entry = METHODS[name]
    return resolve_name(entry) if isinstance(entry, str) else entry


def model_for(methods: Sequence[str | Method], model: Any = None) -> Any:
    """The user's model or else, so that all share a baseline, the first that a method asks for."""
    backbones = [make_method(method).backbone for method in methods]
    if model is not None:
        return model
    return next((backbone for backbone in backbones if backbone != DEFAULT_MODEL), DEFAULT_MODEL)


def with_budget(methods: Sequence[Any], budget: int | None) -> list[Any]:
    """The methods, with the budget set in each spec of `auto`."""
    if budget is None:
        return list(methods)
    specs = {method: Spec.parse(method) for method in methods if isinstance(method, str)}
    budgeted = {
        method: str(spec.plus({"budget": str(budget)}))
        for method, spec in specs.items()
        if spec.name == "auto"
    }
    if not budgeted:
        refuse_inapplicable(
            "--budget",
            f"{option('--budget')} caps the fits of auto. "
            f"Leave it out, or pass {option('--method', 'auto')}.",
        )
    return [budgeted.get(each, each) if isinstance(each, str) else each for each in methods]
