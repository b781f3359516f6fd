"""evenhand gate"""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli import options as o
from evenhand.cli.console import refuse_overwriting, refuse_writing_into, warn
from evenhand.errors import InputError

FAILED = 1


def gate(
    data: o.Data,
    before: Annotated[str | None, o.option("REF", f"The old model. {o.REF_HELP}")] = None,
    after: Annotated[str | None, o.option("REF", "The new model.")] = None,
    before_pred: Annotated[str | None, o.option("COL", "The old model's predictions.")] = None,
    after_pred: Annotated[str | None, o.option("COL", "The new model's predictions.")] = None,
    model_positive: o.ModelPositive = None,
    before_positive: Annotated[
        list[str] | None, o.option("CLASS", "As --model-positive, for the old model only.")
    ] = None,
    after_positive: Annotated[
        list[str] | None, o.option("CLASS", "As --model-positive, for the new model only.")
    ] = None,
    trust: o.Trust = False,
    json: o.Json = None,
    group: o.Group = None,
    members: o.Members = None,
    infer: o.Infer = None,
    terms: o.Terms = None,
    minority: o.Minority = None,
    text: o.Text = "text",
    label: o.Label = "label",
    label_threshold: o.LabelThreshold = None,
    positive: o.Positive = None,
    gap: o.Gap = None,
    max_gap: Annotated[
        float | None, o.option("SHARE", "Also fail if the new gap is above this.", o.LIMITS)
    ] = None,
    max_fpr: Annotated[
        float | None, o.option("SHARE", "Also fail if any group's FPR is above this.", o.LIMITS)
    ] = None,
    recall_budget: o.RecallBudget = 0.05,
    group_recall_budget: o.GroupRecallBudget = 0.10,
) -> None:
    """Exit with 1 if a new model is worse than the old beyond noise. Prints Markdown."""
    from evenhand.files import write_json
    from evenhand.metrics.gate import Ceilings
    from evenhand.metrics.harm import Limits
    from evenhand.models.store import is_model_folder
    from evenhand.reports.gate import gate_markdown
    from evenhand.workflows.classifier import Classifier
    from evenhand.workflows.gate import gate_file

    def classifier(
        side: str, model: str | None, pred: str | None, own: list[str] | None
    ) -> Classifier:
        if (model is None) == (pred is None):
            raise InputError(f"Pass exactly one of --{side} REF and --{side}-pred COLUMN.")
        is_outside = model is not None and not is_model_folder(Path(model))
        flagged = own or (model_positive if is_outside else None) or ()
        return Classifier(pred, model=model, model_positive=flagged, trust=trust)

    refuse_overwriting([json], [data, terms, before, after])
    refuse_writing_into(data, [json])
    pair = (
        classifier("before", before, before_pred, before_positive),
        classifier("after", after, after_pred, after_positive),
    )
    grouping = o.grouping_of(group, members, infer, terms)
    layout = o.layout_of(text, label, positive, grouping, gap, minority, label_threshold)
    limits, ceilings = Limits(recall_budget, group_recall_budget), Ceilings(max_gap, max_fpr)
    run = gate_file(data, layout, pair, limits, ceilings)
    if json:
        write_json(json, run.to_dict())
    warn(run.warnings)
    print(gate_markdown(run), end="")
    if not run.ruling.passed:
        raise typer.Exit(FAILED)
