"""`evenhand.gate` and its result."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.errors import InputError
from evenhand.metrics.audit import Audit
from evenhand.metrics.gate import AbsoluteLimits, GateDecision
from evenhand.metrics.harm import Limits
from evenhand.models.references import ModelReference
from evenhand.options import keywords, one_of
from evenhand.scoring.sources import DecisionColumn, ModelSource, PredictionSource
from evenhand.workflows.gate.report import gate_markdown
from evenhand.workflows.gate.run import GateRun, run_gate
from evenhand.workflows.inputs import gather, several
from evenhand.workflows.result import rates_by_model


@dataclass(frozen=True, repr=False)
class GateResult:
    """What `gate` decided. It prints as Markdown, for a pull request.

    Attributes
    ----------
    passed : bool
        False if the new model is worse beyond noise, or is past an absolute limit.
    ruling : GateDecision
        The reasons (`failures`), the regressions that could be noise (`within_noise`), the
        `gaps` before and after, their difference (`gap_rise`), and the no-harm `checks`.
    before, after : Audit
        Each model's rates, under the names that `AuditResult` has.
    limits : Limits
        The recall budgets that were applied.
    warnings : tuple of str
        What to know before relying on the decision.
    run : GateRun
        Everything behind the report. Its fields may change between releases.
    """

    run: GateRun

    @property
    def passed(self) -> bool:
        return self.run.ruling.passed

    @property
    def ruling(self) -> GateDecision:
        return self.run.ruling

    @property
    def before(self) -> Audit:
        return self.run.before

    @property
    def after(self) -> Audit:
        return self.run.after

    @property
    def limits(self) -> Limits:
        return self.run.limits

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.run.warnings

    def to_dict(self) -> dict[str, Any]:
        """Give what the command writes as JSON."""
        return self.run.to_dict()

    def table(self) -> pl.DataFrame:
        """Give an audit's table for each of the models "before" and "after"."""
        return rates_by_model({"before": self.before, "after": self.after})

    def __repr__(self) -> str:
        return gate_markdown(self.run)


@keywords(
    y_true="--label",
    before="--before-pred",
    after="--after-pred",
    before_model="--before",
    after_model="--after",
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
) -> GateResult:
    """Check that a new classifier treats no group worse than the old one does.

    Parameters
    ----------
    y_true, groups, data, members, infer, terms, texts
        The labelled rows and their groups, as for `audit`.
    before, after : column
        The old and the new classifier's predicted labels.
    before_model, after_model : Model, str, estimator or function
        In place of `before` or `after`: a classifier to run on `texts`, as `audit` takes it.
    model_positive : label or list of labels, optional
        The classes that mean flagged, in whichever of the models is external.
    before_positive, after_positive : label or list of labels, optional
        The same, for one of the models only.
    max_gap, max_fpr : float, optional
        Also fail if the new gap, or any group's new FPR, is above this share.
    recall_budget, group_recall_budget : float, default 0.05 and 0.10
        How far overall recall, and each group's, may fall, as a share of the old one.
    trust, minority, positive, label_threshold, gap, encoding, delimiter
        As for `audit`.

    Returns
    -------
    GateResult

    Examples
    --------
    >>> import evenhand
    >>> labels, towns = [0] * 200, ["north", "south"] * 100
    >>> old, new = [0] * 200, [1, 0] * 30 + [0] * 140
    >>> result = evenhand.gate(labels, old, new, towns)
    >>> result.passed, result.ruling.failures[0]
    (False, 'The false positive rate of north rose from 0.0% to 30.0%.')
    """
    sides = {
        "before": (before, before_model, before_positive),
        "after": (after, after_model, after_positive),
    }
    for side, (column, model, _) in sides.items():
        if (column is None) == (model is None):
            choices = one_of(f"--{side} REF", f"--{side}-pred COLUMN")
            raise InputError(f"Pass exactly one of {choices}.")
    inputs = gather(
        data,
        {"y_true": y_true, "before": before, "after": after, "texts": texts},
        groups,
        members,
        infer,
        terms,
        encoding=encoding,
        delimiter=delimiter,
        required=["y_true", "texts"] if before is None or after is None else ["y_true"],
    )

    def source(side: str) -> PredictionSource:
        _, model, own_positive = sides[side]
        if model is None:
            return DecisionColumn(inputs.names[side], f"--{side}-pred")
        shared = () if ModelReference(model).is_ours else several(model_positive)
        return ModelSource(
            inputs.text, ModelReference(model, several(own_positive) or shared, trust)
        )

    columns = inputs.columns("y_true", positive, minority, gap, label_threshold)
    limits = Limits(recall_budget, group_recall_budget), AbsoluteLimits(max_gap, max_fpr)
    return GateResult(run_gate(inputs.source, columns, [*map(source, sides)], *limits))
