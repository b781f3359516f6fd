"""evenhand audit"""

from typing import Annotated

import typer

from evenhand.cli import options as o
from evenhand.cli.console import refuse_overwriting, refuse_writing_into, show, warn


def audit(
    data: o.Data,
    pred: Annotated[str | None, o.option("COL", "Audit this column of predictions.")] = None,
    score: Annotated[str | None, o.option("COL", "Audit this column of scores.")] = None,
    model: Annotated[str | None, o.option("REF", f"Audit a model. {o.REF_HELP}")] = None,
    threshold: Annotated[
        float | None, o.option("X", "A score above this is flagged. By default 0.5.")
    ] = None,
    model_positive: o.ModelPositive = None,
    trust: o.Trust = False,
    why: Annotated[
        bool, typer.Option(help="Where there are texts, look for the causes of false positives.")
    ] = True,
    json: o.Json = None,
    html: o.Html = None,
    ray: o.Ray = None,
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
) -> None:
    """Measure how a classifier treats each group, and look for the causes."""
    from evenhand.files import write_json, write_text
    from evenhand.reports.terminal import audit_view
    from evenhand.workflows.audit import audit_file
    from evenhand.workflows.classifier import Classifier
    from evenhand.workflows.cluster import on_ray

    refuse_overwriting([json, html], [data, terms, model])
    refuse_writing_into(data, [json])
    grouping = o.grouping_of(group, members, infer, terms)
    layout = o.layout_of(text, label, positive, grouping, gap, minority, label_threshold)
    classifier = Classifier(pred, score, model, threshold, model_positive or (), trust)
    with on_ray(ray):
        run = audit_file(data, layout, classifier, with_evidence=html is not None, with_causes=why)
    if json:
        write_json(json, run.to_dict())
    if html:
        from evenhand.reports.html import audit_page

        write_text(html, audit_page(run))
    warn(run.audit.warnings)
    show(audit_view(run))
