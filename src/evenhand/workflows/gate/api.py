"""evenhand.gate"""

from pathlib import Path
from typing import Any

from evenhand.io.sequences import as_column, as_texts
from evenhand.metrics.gate import AbsoluteLimits
from evenhand.metrics.harm import Limits
from evenhand.scoring.sources import from_predictions
from evenhand.workflows.gate.run import GateRun, gate_decisions
from evenhand.workflows.inputs import GroupArguments, layout_of, sized


def gate(
    y_true: Any,
    before: Any,
    after: Any,
    groups: Any = None,
    *,
    members: Any = None,
    infer: str | None = None,
    terms: str | Path | None = None,
    texts: Any = None,
    minority: Any = None,
    positive: Any = None,
    gap: str | None = None,
    max_gap: float | None = None,
    max_fpr: float | None = None,
    recall_budget: float = 0.05,
    group_recall_budget: float = 0.10,
) -> GateRun:
    """Check a new model's predictions against the old one's. Groups are given as for `audit`."""
    sources, layout = (
        GroupArguments(groups, members, infer, terms),
        layout_of(positive, gap, minority),
    )
    sources.require()
    given = {"y_true": y_true, "before": before, "after": after, "texts": texts}
    inputs = {name: sized(values) for name, values in given.items()}
    labels = as_column(inputs["y_true"], "y_true")
    membership = sources.membership(None if texts is None else as_texts(inputs["texts"]), inputs)
    pair = [
        from_predictions(as_column(inputs[side], side), labels, layout.positive)
        for side in ("before", "after")
    ]
    limits, absolute_limits = (
        Limits(recall_budget, group_recall_budget),
        AbsoluteLimits(max_gap, max_fpr),
    )
    return gate_decisions(labels, pair, membership, layout, limits, absolute_limits)
