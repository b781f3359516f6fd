"""evenhand groups"""

from evenhand.cli import options as o
from evenhand.cli.console import refuse_overwriting, refuse_writing_into, show, warn


def groups(
    data: o.Data,
    out: o.OutFile,
    group: o.Group = None,
    members: o.Members = None,
    infer: o.Infer = None,
    terms: o.Terms = None,
    text: o.Text = "text",
) -> None:
    """Write the data back with each row's group."""
    from evenhand.reports.terminal import counts_view
    from evenhand.workflows.streaming.annotate import add_groups

    refuse_overwriting([out], [data, terms])
    refuse_writing_into(data, [out])
    annotated = add_groups(data, o.grouping_of(group, members, infer, terms), out, text)
    warn(annotated.warnings)
    show(counts_view(annotated, "Group"))
