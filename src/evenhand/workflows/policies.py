"""Several policies at once: each pairs a column of labels with one output of the classifier."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from evenhand.arrays import Floats
from evenhand.classifiers.calls import Remote
from evenhand.classifiers.classifier import Classifier, ModelClassifier, Outputs, ScoreColumn
from evenhand.classifiers.model import Model
from evenhand.data.labels import LabelScheme, truth_values
from evenhand.data.predictions import DEFAULT_THRESHOLD
from evenhand.errors import InputError, listing, shorten
from evenhand.io.table import Table, name_key
from evenhand.spelling import option
from evenhand.workflows.inputs import Columns, Inputs, several

if TYPE_CHECKING:
    from evenhand.models.references import ModelReference

MAX_POLICIES = 50

_FLAG = "--policy"


@dataclass(frozen=True)
class Output:
    name: str
    """A column of scores, or a category of a model."""
    threshold: float | None = None


@dataclass(frozen=True)
class Policy:
    label: str
    """The column of its true labels, which also names it."""
    outputs: tuple[Output, ...]
    """One for each classifier."""


def parse_policies(given: Any, sides: int = 1) -> list[Policy]:
    """Read `LABEL=OUTPUT[@THRESHOLD]`, a list of those, or a dict from labels to outputs.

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
    name, _, number = text.strip().rpartition("@")
    # Without a name before it, the @ is part of one, as in Elasticsearch's columns.
    if not name:
        return Output(text.strip())
    try:
        threshold = float(number.replace(",", "."))
    except ValueError:
        threshold = math.nan
    if not math.isfinite(threshold):
        raise InputError(
            f'{option(_FLAG)} has "{shorten(policy)}", and "{shorten(number)}" is not a threshold. '
            "Put a number after the last @, such as 0.8."
        )
    return Output(name.strip(), threshold)


def policy_arguments(policies: Sequence[Policy], data: Any) -> dict[str, str]:
    """For `gather`, which reads only the columns of a frame that some argument names."""
    if policies and data is None:
        raise InputError("policies names columns. Pass data= with a table that has them.")
    names = [name for each in policies for name in (each.label, *(o.name for o in each.outputs))]
    return {f"policy {at}": name for at, name in enumerate(names)}


def policy_columns(
    policies: Sequence[Policy], inputs: Inputs, columns_of: Callable[[Inputs], Columns]
) -> list[Columns]:
    """Each policy's columns, from a function that calls `Inputs.columns` for "y_true".

    The votes of a policy are those whose names start with its own, and they give its labels.
    """
    if "y_true" in inputs.names:
        raise InputError(f"{option(_FLAG)} names the labels. Leave out {option('--label')}.")
    votes: dict[str, list[str]] = {each.label: [] for each in policies}
    for name in inputs.votes:
        if not (owners := [each for each in votes if name_key(name).startswith(name_key(each))]):
            raise InputError(
                f"Beside {option(_FLAG)}, each column of {option('--votes')} must start with the "
                f'name of its policy ({listing(votes)}), and "{shorten(name)}" does not. Rename it.'
            )
        votes[max(owners, key=len)].append(name)
    found = []
    for label, own in votes.items():
        names = inputs.names if own else inputs.names | {"y_true": label}
        columns = columns_of(replace(inputs, names=names, votes=tuple(own)))
        if columns.gap == "tpr":
            raise InputError(f"A policy flags a row or not. Leave out {option('--gap', 'tpr')}.")
        found.append(replace(columns, label_flag=_FLAG))
    return found


def policy_sources(
    outputs: Sequence[Output], text: str, model: "ModelReference | None", threshold: float | None
) -> list[Classifier]:
    """One classifier's source for each policy. `threshold` serves those without their own."""
    cuts = [threshold if each.threshold is None else each.threshold for each in outputs]
    if model is None:
        return [
            _PolicyColumn(each.name, DEFAULT_THRESHOLD if cut is None else cut, _FLAG)
            for each, cut in zip(outputs, cuts, strict=True)
        ]
    if model.positive:
        raise InputError(
            f"{option(_FLAG)} names the model's categories. Leave out {option('--model-positive')}."
        )
    shared = _SharedModel(model, [each.name for each in outputs])
    return [
        _CategorySource(text, _Category(shared, each.name), cut, threshold_flag=_FLAG)
        for each, cut in zip(outputs, cuts, strict=True)
    ]


class _PolicyColumn(ScoreColumn):
    """Scores or, as many logs keep for each policy, yes and no."""

    def outputs(self, chunk: Table) -> Outputs:
        column = chunk.column(self.column, _FLAG)
        cells = column.values
        if cells.dtype == pl.String and truth_values([cells[0]]):
            spellings, codes = column.distinct()
            if truths := truth_values(spellings):
                flags = pl.Series(cells.name, [*truths, None])[codes]
                chunk = replace(chunk, frame=chunk.frame.with_columns(flags))
        return super().outputs(chunk)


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


class _CategorySource(ModelClassifier):
    handle: _Category

    @property
    def remote(self) -> Remote | None:
        """Known without the model's classes, which would cost a call."""
        return self.handle.shared.model.remote
