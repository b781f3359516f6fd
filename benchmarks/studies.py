"""The three datasets on which `auto` is measured."""

import os
from pathlib import Path

from evenhand.data.groups.grouping import Grouping
from evenhand.data.source import DataSource
from evenhand.workflows.experiment import ExperimentData, read_experiment
from evenhand.workflows.inputs import Columns

DATASETS = ("davidson", "hateval", "civilcomments")
_IDENTITIES = ("black", "white", "LGBTQ", "muslim", "other_religions")


def experiment_of(name: str) -> ExperimentData:
    if name != "civilcomments":
        columns = Columns(grouping=Grouping(infer="dialect"), minority=("aae", "hispanic"))
        return read_experiment(DataSource(f"dataset:{name}"), columns)
    path = Path(os.environ.get("EVENHAND_DATA", ".")) / "civilcomments" / "civilcomments.csv"
    return read_experiment(
        DataSource(path), Columns("comment_text", "toxic", grouping=Grouping(members=_IDENTITIES))
    )
