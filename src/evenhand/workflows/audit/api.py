"""`evenhand.audit` and its result."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.errors import InputError
from evenhand.io.sequences import as_column, as_texts
from evenhand.metrics.intervals import Estimate
from evenhand.metrics.rates import GroupRates
from evenhand.render.terminal import as_text
from evenhand.scoring import sources as decisions
from evenhand.workflows.audit.causes import Diagnosis, diagnose
from evenhand.workflows.audit.report import audit_page, audit_view
from evenhand.workflows.audit.run import AuditRun, audit_decisions
from evenhand.workflows.inputs import GroupArguments, layout_of, sized
from evenhand.workflows.loading import as_model
from evenhand.workflows.result import Result, rates_frame, with_notes


@dataclass(frozen=True, repr=False)
class AuditResult(Result):
    run: AuditRun

    @property
    def groups(self) -> dict[str, GroupRates]:
        return self.run.audit.groups

    @property
    def overall(self) -> GroupRates:
        return self.run.audit.overall

    @property
    def minority(self) -> tuple[str, ...]:
        return self.run.audit.minority

    @property
    def gap(self) -> Estimate | None:
        return self.run.audit.gap

    @property
    def why(self) -> Diagnosis | None:
        return self.run.why

    @property
    def gap_found(self) -> bool:
        return self.run.audit.gap_found

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.run.audit.warnings

    def to_dict(self) -> dict[str, Any]:
        return self.run.to_dict()

    def table(self) -> pl.DataFrame:
        """A row for each group, and a last one, without a name, for all rows together."""
        return rates_frame(self.run.audit)

    def to_html(self) -> str:
        return audit_page(self.run)

    def __repr__(self) -> str:
        return with_notes(as_text(audit_view(self.run)), self.warnings)


def audit(
    y_true: Any,
    y_pred: Any = None,
    groups: Any = None,
    *,
    scores: Any = None,
    model: Any = None,
    texts: Any = None,
    threshold: float = 0.5,
    members: Any = None,
    infer: str | None = None,
    terms: str | Path | None = None,
    minority: Any = None,
    positive: Any = None,
    model_positive: Any = None,
    gap: str | None = None,
    why: bool = True,
) -> AuditResult:
    """Measure how a classifier treats each group.

    The classifier is one of `y_pred`, `scores` (flagged above `threshold`), or `model` with
    `texts`. Groups are one of `groups` (categories; several columns are crossed), `members`
    (a 0/1 column for each group), or `infer` ("dialect" or "identity", from `texts`).
    With `texts` and `why`, the result also says what goes with the false positives.
    """
    y_true, y_pred, scores, texts = map(sized, (y_true, y_pred, scores, texts))
    if sum(source is not None for source in (y_pred, scores, model)) != 1:
        raise InputError("Pass exactly one of y_pred, scores and model.")
    if not math.isfinite(threshold) or (model is not None and not 0 <= threshold <= 1):
        wanted = "a finite number" if model is None else "a number from 0 to 1"
        raise InputError(f"The threshold is {threshold}. Pass {wanted}.")
    labels, strings = as_column(y_true, "y_true"), None if texts is None else as_texts(texts)
    if not len(labels):
        raise InputError("y_true is empty. Pass a label for each row.")
    inputs = {"y_true": y_true, "y_pred": y_pred, "scores": scores, "texts": texts}
    membership = GroupArguments(groups, members, infer, terms).membership(strings, inputs)
    layout = layout_of(positive, gap, minority)
    if y_pred is not None:
        described: dict[str, object] = {"name": "the predictions in y_pred"}
        decided = decisions.from_predictions(as_column(y_pred, "y_pred"), labels, layout.positive)
    elif scores is not None:
        described = {"name": "the scores passed", "threshold": threshold}
        column = as_column(scores, "scores")
        decided = decisions.from_scores(column, labels, layout.positive, threshold)
    elif strings is None:
        raise InputError("A model needs something to read. Pass texts with it.")
    else:
        name = model if isinstance(model, str | Path) else type(model).__name__
        described = {"name": str(name), "threshold": threshold}
        opened, is_named = as_model(model, model_positive), model_positive is not None
        decided = decisions.from_model(
            opened, strings, labels, layout.positive, threshold, is_named
        )
    run = audit_decisions(labels, decided, membership, layout, described, strings or [])
    if why and strings:
        run = replace(
            run, why=diagnose(strings, labels, decided, membership, Path(terms) if terms else None)
        )
    return AuditResult(run)
