"""`evenhand.gate`: check a new classifier against the one that it would replace."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.data.labels import LabelScheme
from evenhand.errors import InputError, counted
from evenhand.groups.grouping import group_warnings, require_two_groups
from evenhand.io.reader import TextFormat
from evenhand.metrics.audit import SCHEMA, Audit, faults_of, measure
from evenhand.metrics.gate import AbsoluteLimits, GateDecision, decide, past_absolute_limits
from evenhand.metrics.harm import Limits
from evenhand.metrics.intervals import as_json
from evenhand.metrics.next_steps import gate_steps
from evenhand.metrics.sample_design import queue_warnings, unknown_warnings
from evenhand.models.references import ModelReference
from evenhand.options import keywords, one_of
from evenhand.render.formats import interval, points
from evenhand.render.markdown import blocks, bullets, next_steps_markdown, table_markdown
from evenhand.render.rates import brief_change_table
from evenhand.scoring.predictions import Predictions
from evenhand.scoring.sources import DecisionColumn, ModelSource, PredictionSource
from evenhand.workflows.counting import count_rows
from evenhand.workflows.inputs import Columns, Inputs, gather, several
from evenhand.workflows.result import rates_by_model

_MAX_GROUPS = 20
_MAX_ITEMS = 10
_NO_RECALL = "No row should be flagged, so recall is unchecked: a model that flags nothing passes."
_PASSED = (
    "Nothing is worse beyond noise: no group, nor the rows in no group, all rows or the gap. A "
    "pass does not show that the models are equally fair: a smaller change than these rows can "
    "detect would pass too."
)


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
    limits, absolute_limits
        The recall budgets, and the `max_gap` and `max_fpr`, that were applied.
    warnings : tuple of str
        What to know before relying on the decision.
    next_steps : list of str
        What to run or label next.
    """

    before: Audit
    after: Audit
    ruling: GateDecision
    limits: Limits
    absolute_limits: AbsoluteLimits
    warnings: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return self.ruling.passed

    @property
    def next_steps(self) -> list[str]:
        return gate_steps(self.ruling, self.after)

    def to_dict(self) -> dict[str, Any]:
        """Give what the command writes as JSON."""
        ruling = self.ruling
        return {
            "schema": SCHEMA,
            "passed": ruling.passed,
            "reasons": ruling.failures,
            "within_noise": ruling.within_noise,
            "gap_before": ruling.gaps[0],
            "gap_after": ruling.gaps[1],
            "gap_rise": as_json(ruling.gap_rise),
            "before": self.before.to_dict(),
            "after": self.after.to_dict(),
            "checks": [check.to_dict() for check in ruling.checks],
            "limits": asdict(self.limits) | asdict(self.absolute_limits),
            "warnings": list(self.warnings),
            "next_steps": self.next_steps,
        }

    def table(self) -> pl.DataFrame:
        """Give an audit's table for each of the models "before" and "after"."""
        return rates_by_model({"before": self.before, "after": self.after})

    def __repr__(self) -> str:
        return _markdown(self)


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
    weights: Any = None,
    strata: Any = None,
    clusters: Any = None,
    partly_labelled: bool = False,
    votes: Any = None,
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
        How far overall recall, and each group's or class's, may fall, as a share of the old one.
    weights, strata, clusters, partly_labelled, votes
        How the rows were sampled and labelled, as for `audit`.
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
    rows = {"y_true": y_true, "before": before, "after": after, "texts": texts}
    rows |= {"weights": weights, "strata": strata, "clusters": clusters}
    text_format = TextFormat(encoding, delimiter)
    inputs = gather(data, rows, groups, members, infer, terms, text_format, votes=votes)

    def source(side: str) -> PredictionSource:
        _, model, own_positive = sides[side]
        if model is None:
            return DecisionColumn(inputs.names[side], f"--{side}-pred")
        shared = () if ModelReference(model).is_ours else several(model_positive)
        return ModelSource(
            inputs.text, ModelReference(model, several(own_positive) or shared, trust)
        )

    columns = inputs.columns("y_true", positive, minority, gap, label_threshold, partly_labelled)
    limits = Limits(recall_budget, group_recall_budget), AbsoluteLimits(max_gap, max_fpr)
    return _run(inputs, columns, [*map(source, sides)], *limits)


def _run(
    inputs: Inputs,
    columns: Columns,
    sources: Sequence[PredictionSource],
    limits: Limits,
    absolute_limits: AbsoluteLimits,
) -> GateResult:
    """`sources` are the old classifier and the new one."""
    columns.grouping.require()
    # The texts show duplicates, which would make noise look like a regression.
    counted = count_rows(inputs.source, columns, sources, inputs.has_texts)
    (old, new), pair = _in_one_scheme(counted.predictions), _in_one_scheme(counted.paired)
    require_two_groups(new.groups)
    gap = columns.gap_for(new.scheme, new.groups)
    before, after = (measure(each, gap, bool(gap.minority)) for each in (old, new))
    unknown = [
        note
        for each in (after, before)
        for note in unknown_warnings(each.groups, each.overall, each.main_rate)
    ]
    if any(each.main_rate in (each.overall.bounds or ()) for each in (before, after)):
        raise InputError(
            "Too many rows have no labelled row to stand for them, so the gate could miss a "
            "regression. Label some rows of each stratum, or of each group and decision. "
            + unknown[0]
        )
    if after.gap is None:
        raise InputError(
            "Fewer than two groups have rows to compare, so the gate would pass any model. "
            "Add harmless rows, or rows of each class, for each group."
        )
    ruling = decide(*pair, gap, limits)
    past = past_absolute_limits(new, gap, after, absolute_limits)
    ruling = replace(ruling, failures=ruling.failures + past)
    warnings = [*_faults(before, after), *counted.warnings, *old.warnings, *new.warnings]
    if after.gap_kind == "fpr" and after.overall.recall is None:
        warnings.append(_NO_RECALL)
    warnings += [*unknown, *([] if before.fault else queue_warnings(before.overall))]
    warnings += group_warnings(new.groups)
    return GateResult(
        before, after, ruling, limits, absolute_limits, tuple(dict.fromkeys(warnings))
    )


def _faults(before: Audit, after: Audit) -> list[str]:
    return faults_of({"The new model": after, "The old model": before})


def _in_one_scheme(pair: Sequence[Predictions]) -> tuple[Predictions, Predictions]:
    """Either model may predict a class that no row is labelled with."""
    old, new = pair
    extra = [label for label in new.scheme.classes if old.scheme.index(label) is None]
    scheme = LabelScheme((*old.scheme.classes, *extra), old.scheme.positive or new.scheme.positive)
    return old.in_scheme(scheme), new.in_scheme(scheme)


def _markdown(result: GateResult) -> str:
    ruling, symptom = result.ruling, result.after.fault and result.after.fault.symptom
    fault = f", {'but' if ruling.passed else 'and'} the new model {symptom}" if symptom else ""
    table = brief_change_table(result.before, result.after, ruling.checks, _MAX_GROUPS)
    return blocks(
        [
            f"## Fairness gate: {'passed' if ruling.passed else 'failed'}{fault}",
            _PASSED if ruling.passed else _listed(ruling.failures),
            _gap(result),
            table_markdown(table).rstrip(),
            *(
                ["Worse, but within noise:", _listed(ruling.within_noise)]
                if ruling.within_noise
                else []
            ),
            *(["Notes:", _listed([*result.warnings])] if result.warnings else []),
            next_steps_markdown(result.next_steps),
        ]
    )


def _gap(result: GateResult) -> str:
    (before, after), rise = result.ruling.gaps, result.ruling.gap_rise
    if rise is None:
        return ""
    return (
        f"On {counted(result.after.overall.rows, 'row')}, the gap went from {points(before)} "
        f"to {points(after)} points (95% interval of the change: "
        f"{interval(rise, signed=True)})."
    )


def _listed(items: list[str]) -> str:
    more = len(items) - _MAX_ITEMS
    return bullets(
        [*items[:_MAX_ITEMS], *([f"And {more:,} more: the JSON report has all."] * (more > 0))]
    )
