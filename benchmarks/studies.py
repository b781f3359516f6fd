"""The three datasets on which `auto` is measured."""

import os
from pathlib import Path

from evenhand.groups.grouping import Grouping
from evenhand.workflows.inputs import Layout
from evenhand.workflows.splitting import Study, read_study

DATASETS = ("davidson", "hateval", "civilcomments")
_IDENTITIES = ("black", "white", "LGBTQ", "muslim", "other_religions")


def study_of(name: str) -> Study:
    if name != "civilcomments":
        layout = Layout(grouping=Grouping(infer="dialect"), minority=("aae", "hispanic"))
        return read_study(f"dataset:{name}", layout)
    path = Path(os.environ.get("EVENHAND_DATA", ".")) / "civilcomments" / "civilcomments.csv"
    return read_study(path, Layout("comment_text", "toxic", grouping=Grouping(members=_IDENTITIES)))
