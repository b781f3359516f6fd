"""evenhand predict"""

from evenhand.cli import options as o
from evenhand.cli.console import refuse_overwriting, show, warn


def predict(
    ref: o.Ref,
    data: o.Data,
    out: o.OutFile,
    model_positive: o.ModelPositive = None,
    trust: o.Trust = False,
    text: o.Text = "text",
) -> None:
    """Write the data back with a model's prediction and score."""
    from evenhand.data.writing import check_writable_format, write_table
    from evenhand.models.references import open_model
    from evenhand.reports.terminal import counts_view
    from evenhand.workflows.annotate import add_predictions

    refuse_overwriting([out], [data, ref])
    check_writable_format(out)
    annotated = add_predictions(data, open_model(ref, model_positive or (), trust), text)
    warn([*annotated.warnings, *write_table(annotated.frame, out)])
    show(counts_view(annotated, "Prediction"))
