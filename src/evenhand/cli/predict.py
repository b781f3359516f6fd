"""evenhand predict"""

from evenhand.cli import options as o
from evenhand.cli.console import refuse_overwriting, refuse_writing_into, show, warn


def predict(
    ref: o.Ref,
    data: o.Data,
    out: o.OutFile,
    model_positive: o.ModelPositive = None,
    trust: o.Trust = False,
    text: o.Text = "text",
    ray: o.Ray = None,
) -> None:
    """Write the data back with a model's prediction and score."""
    from evenhand.models.references import ModelReference
    from evenhand.reports.terminal import counts_view
    from evenhand.workflows.cluster import on_ray
    from evenhand.workflows.streaming.annotate import add_predictions

    refuse_overwriting([out], [data, ref])
    refuse_writing_into(data, [out])
    reference = ModelReference(ref, tuple(model_positive or ()), trust)
    with on_ray(ray):
        annotated = add_predictions(data, reference, out, text)
    warn(annotated.warnings)
    show(counts_view(annotated, "Prediction"))
