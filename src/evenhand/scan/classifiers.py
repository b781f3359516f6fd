"""The classifiers that a command's options name: columns or a model, and one for each policy."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from evenhand.arrays import Floats
from evenhand.classifiers.calls import CallLimit, Remote
from evenhand.classifiers.classifier import Classifier, DecisionColumn, Outputs, ScoreColumn
from evenhand.classifiers.logged import verdicts_as_scores
from evenhand.classifiers.model import Model
from evenhand.classifiers.model_classifier import ModelClassifier
from evenhand.data.arguments import several
from evenhand.data.labels import LabelScheme
from evenhand.data.meanings import UNNAMED
from evenhand.data.policies import Output
from evenhand.data.spec import DataSpec
from evenhand.data.thresholds import parse_tiers
from evenhand.errors import InputError
from evenhand.io.table import Table, name_key
from evenhand.options import refuse_inapplicable
from evenhand.spelling import one_of, option

if TYPE_CHECKING:
    from evenhand.models.references import ModelReference

Tiers = Sequence[Classifier]
"""One classifier at each of its thresholds, from the lowest up."""

_FLAG = "--policy"
_FOR_MODELS = {
    "model_positive": "names a model's class",
    "trust": "lets a model run code",
    "max_calls": "caps the requests to a hosted model",
    "refresh": "asks a hosted model again",
}


def reference_to(
    model: Any, options: Mapping[str, Any], positive: Any = None, calls: CallLimit | None = None
) -> "ModelReference":
    """The model, to be opened as the options say. Models that share a cap pass the same `calls`."""
    # Most audits are of a column, and start sooner without this.
    from evenhand.models.references import ModelReference

    positive = several(positive) or several(options.get("model_positive"))
    trust, refresh = bool(options.get("trust")), bool(options.get("refresh"))
    return ModelReference(model, positive, trust, calls or options.get("max_calls"), refresh)


def optional_model(model: Any, options: Mapping[str, Any]) -> "ModelReference | None":
    """As `reference_to`, for a command that can take a column in place of a model."""
    if model is not None:
        return reference_to(model, options)
    refuse_model_options(options, option("--model"))
    return None


def refuse_model_options(options: Mapping[str, Any], model_flags: str) -> None:
    """For a run without any model."""
    for keyword, purpose in _FOR_MODELS.items():
        if (value := options.get(keyword)) is not False and several(value):
            flag = f"--{keyword.replace('_', '-')}"
            refuse_inapplicable(flag, f"{option(flag)} {purpose}. Pass it with {model_flags}.")


def base_scores_for(model: "ModelReference", column: str | None, flag: str) -> str | None:
    """The column of scores that the model corrects, if it is a repair of such scores."""
    if column is None or model.needs_scores:
        return column
    refuse_inapplicable(
        flag,
        f"This model reads only texts. Leave out {option(flag)}, which is for a model that was "
        "repaired from a column of scores.",
    )
    return None


def classifiers_of(
    spec: DataSpec, model: "ModelReference | None", threshold: Any, side: str = ""
) -> list[Tiers]:
    """The tiers of each policy, or of the only one. A gate's `side` is "before" or "after"."""
    found = _named_classifiers(spec, model, threshold, side)
    meanings = spec.labelling.meanings
    return [[replace(each, meanings=meanings) for each in tiers] for tiers in found]


def policy_labels(spec: DataSpec, classifiers: Iterable[Classifier]) -> list[str]:
    """The policies' columns of labels. In `hate=hate`, the scores only lend a policy their name."""
    outputs = {name_key(each.column) for each in classifiers}
    return [each.label for each in spec.policies if name_key(each.label) not in outputs]


def _named_classifiers(
    spec: DataSpec, model: "ModelReference | None", threshold: Any, side: str
) -> list[Tiers]:
    prefix = f"--{side}-" if side else "--"
    pred, score, cut = (prefix + name for name in ("pred", "score", "threshold"))
    tiers = parse_tiers(threshold, cut)
    decisions = spec.columns.get(side or "y_pred")
    scores = spec.columns.get(f"{side}_scores" if side else "scores")
    if spec.policies:
        if decisions or scores:
            given = option(pred if decisions else score)
            raise InputError(f"{option(_FLAG)} names the outputs. Leave out {given}.")
        outputs = [each.outputs[side == "after"] for each in spec.policies]
        return _for_policies(outputs, spec.text, model, tiers)
    if bool(decisions) == bool(scores or model):
        raise _not_one(side, pred, score)
    if model:
        if scores and not model.needs_scores:
            refuse_inapplicable(score, str(_not_one(side, pred, score)))
        base = (scores or _other_sides_scores(spec, side)) if model.needs_scores else None
        text = spec.require_texts()
        return [ModelClassifier(text, model, threshold_flag=cut, base_scores=base).at_each(tiers)]
    if scores:
        return [ScoreColumn(scores, flag=score, threshold_flag=cut).at_each(tiers)]
    if tiers:
        refuse_inapplicable(
            cut,
            f"{option(cut)} cuts scores, and {option(pred)} holds decisions. Leave it out, or "
            f"pass {option(score)}.",
        )
    return [[DecisionColumn(str(decisions), pred)]]


def _not_one(side: str, pred: str, score: str) -> InputError:
    if side:
        choices = one_of(f"--{side} REF", f"{pred} COLUMN")
        return InputError(f"Pass exactly one of {choices}, or else {option(score)}.")
    choices = one_of(f"{pred} COLUMN", f"{score} COLUMN", "--model REF")
    return InputError(f"Pass exactly one of {choices}.")


def _other_sides_scores(spec: DataSpec, side: str) -> str | None:
    """In a gate, a repair mostly corrects the scores that it is compared with."""
    found = spec.columns.get("before_scores") or spec.columns.get("after_scores")
    if side and not found:
        raise InputError(
            f"The {option(f'--{side}')} model corrects another model's scores. Pass their "
            f"column as {option(f'--{side}-score')}."
        )
    return found


def _for_policies(
    outputs: Sequence[Output], text: str, model: "ModelReference | None", tiers: Sequence[float]
) -> list[Tiers]:
    """`tiers` serve the policies that have no thresholds of their own."""
    if model is None:
        return [
            _PolicyColumn(each.name, flag=_FLAG, threshold_flag=_FLAG).at_each(each.tiers or tiers)
            for each in outputs
        ]
    if model.positive:
        raise InputError(
            f"{option(_FLAG)} names the model's categories. Leave out {option('--model-positive')}."
        )
    shared = _SharedModel(model, [each.name for each in outputs])
    categories = (_Category(shared, each.name) for each in outputs)
    return [
        _CategoryClassifier(text, category, threshold_flag=_FLAG).at_each(each.tiers or tiers)
        for each, category in zip(outputs, categories, strict=True)
    ]


class _PolicyColumn(ScoreColumn):
    """Scores or, as many logs keep for each policy, yes and no."""

    def outputs(self, chunk: Table) -> Outputs:
        scores = verdicts_as_scores(chunk.column(self.column, _FLAG), UNNAMED).values
        return super().outputs(replace(chunk, frame=chunk.frame.with_columns(scores)))


@dataclass
class _SharedModel:
    """Opened once, and asked once for each chunk, however many of its categories are read."""

    reference: "ModelReference"
    categories: Sequence[str]
    last: tuple[list[str | None], Floats] | None = field(default=None, repr=False)

    @cached_property
    def model(self) -> Model:
        # Any other model needs a flagged class to be opened, or says that it lacks one.
        named = () if self.reference.is_ours or self.reference.is_hosted else self.categories[:1]
        try:
            return replace(self.reference, positive=named).model
        except InputError as error:
            raise InputError(
                str(error).replace(option("--model-positive"), option(_FLAG))
            ) from error

    @cached_property
    def schemes(self) -> dict[str, LabelScheme]:
        """All at once, so that a misspelt category is refused before texts are paid for."""
        return {each: LabelScheme.of(self.model.classes, [each], _FLAG) for each in self.categories}

    def predict_proba(self, texts: Iterable[str | None]) -> Floats:
        texts = list(texts)
        if self.last is None or self.last[0] != texts:
            self.last = texts, self.model.predict_proba(texts)
        return self.last[1]

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return _SharedModel, (self.reference, self.categories)


@dataclass(frozen=True, eq=False)
class _Category:
    """The shared model, as if it had been opened with only this category flagged."""

    shared: _SharedModel
    category: str

    @property
    def name(self) -> str:
        return f'"{self.category}" of {self.shared.reference.name}'

    @property
    def positive(self) -> Sequence[object]:
        return (self.category,)

    @cached_property
    def model(self) -> Model:
        scheme, model = self.shared.schemes[self.category], copy.copy(self.shared.model)
        vars(model).update(scheme=scheme, predict_proba=self.shared.predict_proba)
        return model

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return _Category, (self.shared, self.category)


class _CategoryClassifier(ModelClassifier):
    handle: _Category

    @property
    def remote(self) -> Remote | None:
        """Known without the model's classes, which would cost a call."""
        return self.handle.shared.model.remote
