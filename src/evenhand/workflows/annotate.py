"""Write a table back with its groups, or with a model's predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.data.membership import UNKNOWN, Membership
from evenhand.data.reading import read_table
from evenhand.data.table import Table
from evenhand.groups.grouping import Grouping
from evenhand.models.base import Model
from evenhand.progress import step
from evenhand.workflows.decisions import reading_caveats
from evenhand.workflows.inputs import group_warnings

_BATCH = 10_000


@dataclass(frozen=True)
class Annotated:
    frame: pl.DataFrame
    """Every input row and column, in order, and then the new columns."""
    counts: dict[str, int]
    """The rows in each group, or with each prediction."""
    warnings: list[str]
    ungrouped: int = 0


def add_groups(source: str | Path, grouping: Grouping, text: str = "text") -> Annotated:
    grouping.require()
    table = read_table(source, (text, *grouping.columns))
    groups = grouping.of_table(table, text)
    frame, warnings = table_beside(table, group_columns(groups))
    counts = {name: int(groups.in_any([name]).sum()) for name in groups.names}
    ungrouped = int((~groups.in_any(groups.names)).sum())
    return Annotated(frame, counts, [*warnings, *group_warnings(groups)], ungrouped)


def add_predictions(source: str | Path, model: Model, text: str = "text") -> Annotated:
    table = read_table(source, (text,))
    texts = table.column(text, "--text").texts()
    batches = []
    with step("Predicting", len(texts)) as advance:
        for start in range(0, len(texts), _BATCH):
            batches.append(model.predict_proba(texts[start : start + _BATCH]))
            advance(len(batches[-1]))
    probabilities = np.vstack(batches)
    classes = model.decide(probabilities)
    predictions = pl.Series("prediction", model.classes, strict=False).gather(classes)
    frame, warnings = table_beside(
        table, [predictions, pl.Series("score", model.scores(probabilities))]
    )
    sizes = np.bincount(classes, minlength=len(model.classes)).tolist()
    counts = dict(zip(map(str, model.classes), sizes, strict=True))
    return Annotated(frame, counts, [*warnings, *reading_caveats(model, texts)])


def group_columns(groups: Membership) -> list[pl.Series]:
    """One `group` column or, where groups may overlap, a 0/1 column for each."""
    if not groups.may_overlap:
        names = pl.Series("group", [*groups.names, None], dtype=pl.String)
        return [names.gather(groups.codes % len(names))]
    unknown = np.flatnonzero(groups.codes == UNKNOWN)
    return [
        pl.Series(name, groups.in_any([name]), dtype=pl.Int8).scatter(unknown, None)
        for name in groups.names
    ]


def beside(
    frame: pl.DataFrame, columns: Sequence[pl.Series]
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Add columns without overwriting any, and say which had to take another name."""
    renamed = {}
    for column in columns:
        name, taken = column.name, {each.casefold() for each in frame.columns}
        while name.casefold() in taken:
            name = renamed[column.name] = f"evenhand_{name}"
        frame = frame.with_columns(column.alias(name))
    return frame, renamed


def table_beside(table: Table, columns: Sequence[pl.Series]) -> tuple[pl.DataFrame, list[str]]:
    frame, renamed = beside(table.frame, columns)
    notes = [
        f'{table.source} already has a column "{old}", so the new one is "{new}".'
        for old, new in renamed.items()
    ]
    return frame, [*table.warnings, *notes]
