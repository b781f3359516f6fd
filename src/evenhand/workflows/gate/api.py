"""`evenhand.gate`: check a new classifier against the one that it would replace."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evenhand.classifiers.calls import CallLimit
from evenhand.classifiers.classifier import Classifier, DecisionColumn, ModelClassifier, ScoreColumn
from evenhand.data.predictions import DEFAULT_THRESHOLD
from evenhand.errors import InputError
from evenhand.io.reader import TextFormat
from evenhand.models.references import ModelReference
from evenhand.spelling import keywords, one_of, option
from evenhand.stats.gate import AbsoluteLimits
from evenhand.stats.harm import Limits
from evenhand.workflows.gate.results import GateResult, PolicyGateResult, UnlabelledGateResult
from evenhand.workflows.gate.run import MATCHES, Gate, Job, NoLabels
from evenhand.workflows.inputs import LABEL, Columns, Inputs, gather, several
from evenhand.workflows.policies import (
    Policy,
    parse_policies,
    policy_arguments,
    policy_columns,
    policy_sources,
)


@keywords(
    y_true="--label",
    before="--before-pred",
    after="--after-pred",
    before_model="--before",
    after_model="--after",
    before_scores="--before-score",
    after_scores="--after-score",
)
def gate(
    y_true: Any = None,
    before: Any = None,
    after: Any = None,
    groups: Any = None,
    *,
    data: Any = None,
    before_model: Any = None,
    after_model: Any = None,
    model_positive: Any = None,
    before_positive: Any = None,
    after_positive: Any = None,
    trust: bool = False,
    members: Any = None,
    infer: str | None = None,
    terms: str | Path | None = None,
    texts: Any = None,
    minority: Any = None,
    positive: Any = None,
    label_threshold: float | None = None,
    gap: str | None = None,
    max_gap: float | None = None,
    max_fpr: float | None = None,
    recall_budget: float = 0.05,
    group_recall_budget: float = 0.10,
    encoding: str | None = None,
    delimiter: str | None = None,
    weights: Any = None,
    strata: Any = None,
    clusters: Any = None,
    partly_labelled: bool = False,
    votes: Any = None,
    before_scores: Any = None,
    after_scores: Any = None,
    before_threshold: float | None = None,
    after_threshold: float | None = None,
    match: str | None = None,
    unlabelled: bool = False,
    policies: Any = None,
    max_calls: int | None = None,
    refresh: bool = False,
) -> GateResult | UnlabelledGateResult | PolicyGateResult:
    """Check that a new classifier treats no group worse than the old one does.

    Parameters
    ----------
    y_true, groups, data, members, infer, terms, texts
        The labelled rows and their groups, as for `audit`.
    before, after : column
        The old and the new classifier's predicted labels.
    before_model, after_model : Model, str, estimator or function
        In place of `before` or `after`: a classifier to run on `texts`, as `audit` takes it.
    before_scores, after_scores : column
        In place of `before` or `after`: scores on any scale. A model that was repaired from scores
        corrects those of its own side or, if that has none, of the other.
    before_threshold, after_threshold : float, optional
        Where each side's scores are cut. By default a model decides, and a column is cut at 0.5.
    match : {"recall", "flag-rate"}, optional
        Find the `after_threshold` that gives the old classifier's rate on all rows together.
    unlabelled : bool, default False
        Read no labels, and judge nothing: give only the flips and the flag rates.
    policies : str, list of str or dict, optional
        In place of `y_true`, several "LABEL=OLD[@THRESHOLD],NEW[@THRESHOLD]". Each output is a
        column of scores, or a category of that side's model. One output can serve both sides.
    model_positive : label or list of labels, optional
        The classes that mean flagged, in whichever of the models is external.
    before_positive, after_positive : label or list of labels, optional
        The same, for one of the models only.
    max_gap, max_fpr : float, optional
        Also fail if the new gap, or any group's new FPR, is above this share.
    recall_budget, group_recall_budget : float, default 0.05 and 0.10
        How far overall recall, and each group's or class's, may fall, as a share of the old one.
    weights, strata, clusters, partly_labelled, votes
        How the rows were sampled and labelled, as for `audit`.
    trust, minority, positive, label_threshold, gap, encoding, delimiter, max_calls, refresh
        As for `audit`. The two models share `max_calls`.

    Returns
    -------
    GateResult
        Or, with `unlabelled`, an `UnlabelledGateResult`; with `policies`, a `PolicyGateResult`.

    Examples
    --------
    >>> import evenhand
    >>> labels, towns = [0] * 200, ["north", "south"] * 100
    >>> old, new = [0] * 200, [1, 0] * 30 + [0] * 140
    >>> result = evenhand.gate(labels, old, new, towns)
    >>> result.passed, result.ruling.failures[0]
    (False, 'The false positive rate of north rose from 0.0% to 30.0%.')
    """
    named, calls = parse_policies(policies, sides=2), CallLimit(max_calls)

    def reference(model: Any, own_positive: Any) -> ModelReference | None:
        if model is None:
            return None
        shared = () if ModelReference(model).is_ours else several(model_positive)
        return ModelReference(model, several(own_positive) or shared, trust, calls, refresh)

    old, new = reference(before_model, before_positive), reference(after_model, after_positive)
    sides = (
        _Side("before", before is not None, before_scores is not None, old, before_threshold),
        _Side("after", after is not None, after_scores is not None, new, after_threshold),
    )
    for side in sides:
        side.check(has_policies=bool(named))
    _check_match(match, sides[1], named)
    if unlabelled:
        limits = {"--max-gap": max_gap, "--max-fpr": max_fpr, "--votes": votes or None}
        _refuse_without_labels(match, limits | {"--partly-labelled": partly_labelled or None})
    rows = {"y_true": None if unlabelled else y_true, "before": before, "after": after}
    rows |= {"before_scores": before_scores, "after_scores": after_scores, "texts": texts}
    rows |= {"weights": weights, "strata": strata, "clusters": clusters}
    text_format = TextFormat(encoding, delimiter)
    rows |= policy_arguments(named, data)
    inputs = gather(data, rows, groups, members, infer, terms, text_format, votes=votes)

    def columns_of(own: Inputs) -> Columns:
        own = replace(own, names=own.names | {"y_true": LABEL}) if unlabelled else own
        return own.columns("y_true", positive, minority, gap, label_threshold, partly_labelled)

    columns = policy_columns(named, inputs, columns_of) if named else [columns_of(inputs)]
    pairs = zip(*(side.sources(inputs, named) for side in sides), strict=True)
    jobs: list[Job] = [
        (_without_labels(own, pair[0]) if unlabelled else own, pair)
        for own, pair in zip(columns, pairs, strict=True)
    ]
    # A plain gate's output goes to pull requests, and so quotes no user's text.
    with_examples = bool(match or unlabelled or named) or any(side.is_vendor for side in sides)
    budgets = Limits(recall_budget, group_recall_budget), AbsoluteLimits(max_gap, max_fpr)
    results = Gate(*budgets, match, inputs.has_texts, with_examples).run(inputs.source, jobs)
    if not named:
        return results[0]
    return PolicyGateResult({p.label: each for p, each in zip(named, results, strict=True)})


@dataclass(frozen=True)
class _Side:
    """How the old or the new classifier was given."""

    name: str
    has_decisions: bool
    has_scores: bool
    model: ModelReference | None
    threshold: float | None

    @property
    def is_vendor(self) -> bool:
        return (
            self.has_scores
            or self.threshold is not None
            or bool(self.model and self.model.is_hosted)
        )

    def flag(self, suffix: str) -> str:
        return f"--{self.name}-{suffix}"

    def check(self, has_policies: bool) -> None:
        decisions, scores = self.flag("pred"), self.flag("score")
        if has_policies and (self.has_decisions or self.has_scores):
            raise InputError(
                f"{option('--policy')} names the columns, as in LABEL=OLD,NEW. Leave out "
                f"{option(scores if self.has_scores else decisions)}."
            )
        corrects_them = self.has_scores and self.model and self.model.needs_scores
        given = self.has_decisions + self.has_scores + bool(self.model and not corrects_them)
        if not has_policies and given != 1:
            choices = one_of(f"--{self.name} REF", f"{decisions} COLUMN")
            raise InputError(f"Pass exactly one of {choices}, or else {option(scores)}.")
        if self.has_decisions and self.threshold is not None:
            raise InputError(
                f"{option(self.flag('threshold'))} cuts scores, and {option(decisions)} holds "
                f"decisions. Leave it out, or pass {option(scores)}."
            )

    def sources(self, inputs: Inputs, policies: list[Policy]) -> list[Classifier]:
        """One for each policy, or a single one."""
        threshold, flag = self.threshold, self.flag("threshold")
        if policies:
            outputs = [policy.outputs[self.name == "after"] for policy in policies]
            return policy_sources(outputs, inputs.text if self.model else "", self.model, threshold)
        if self.model:
            base = self._base_scores(inputs) if self.model.needs_scores else None
            return [
                ModelClassifier(
                    inputs.text, self.model, threshold, threshold_flag=flag, base_scores=base
                )
            ]
        if self.has_decisions:
            return [DecisionColumn(inputs.names[self.name], self.flag("pred"))]
        cut = DEFAULT_THRESHOLD if threshold is None else threshold
        return [ScoreColumn(inputs.names[f"{self.name}_scores"], cut, self.flag("score"), flag)]

    def _base_scores(self, inputs: Inputs) -> str:
        """The scores that a repaired model corrects: its own side's, or else the other's."""
        for side in (self.name, "before", "after"):
            if name := inputs.names.get(f"{side}_scores"):
                return name
        raise InputError(
            f"The {option(f'--{self.name}')} model corrects another model's scores. Pass their "
            f"column as {option(self.flag('score'))}."
        )


def _check_match(match: str | None, after: _Side, policies: list[Policy]) -> None:
    if match is None:
        return
    if match not in MATCHES:
        choices = " or ".join(option("--match", each) for each in MATCHES)
        raise InputError(f'There is no rate "{match}" to match. Pass {choices}.')
    if after.threshold is not None or any(p.outputs[1].threshold is not None for p in policies):
        given = option("--after-threshold") if not policies else "any threshold of the new model"
        raise InputError(
            f"{option('--match')} finds the new threshold. Leave it out, or leave out {given}."
        )
    if after.has_decisions:
        raise InputError(
            f"{option('--match')} moves a threshold, so it needs the new model's scores. Pass "
            f"{one_of('--after-score COLUMN', '--after REF')}."
        )


def _refuse_without_labels(match: str | None, given: dict[str, Any]) -> None:
    switch = option("--unlabelled", True)
    if match == "recall":
        raise InputError(
            f"Recall needs labels. With {switch}, pass {option('--match', 'flag-rate')}."
        )
    if needing := [flag for flag, value in given.items() if value is not None]:
        raise InputError(f"{option(needing[0])} needs labels. Leave it out, or leave out {switch}.")


def _without_labels(columns: Columns, source: Classifier) -> NoLabels:
    return NoLabels(**vars(replace(columns, label=source.column, label_threshold=None)))
