"""From the user's file and options to labels, groups and a Dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme, classes_in
from evenhand.data.membership import Membership
from evenhand.data.reading import read_table
from evenhand.data.splits import text_key
from evenhand.data.table import Column, Table
from evenhand.errors import InputError, counted, listing
from evenhand.groups.grouping import NOTICES, Grouping
from evenhand.metrics.gaps import Gap

_MAX_CLASS_SHARE = 0.5


@dataclass(frozen=True)
class Layout:
    """What a table's columns mean, and which disparity to measure."""

    text: str = "text"
    label: str = "label"
    positive: Sequence[object] = ()
    grouping: Grouping = field(default_factory=Grouping)
    gap: str | None = None
    minority: Sequence[str] = ()

    def read(self, source: str | Path, *more_columns: str | None) -> Table:
        columns = (self.text, self.label, *self.grouping.columns, *more_columns)
        return read_table(source, [name for name in columns if name])

    def dataset(self, table: Table, scheme: LabelScheme | None = None) -> Dataset:
        texts, labels = table.column(self.text, "--text"), table.column(self.label, "--label")
        scheme = scheme or training_scheme(labels, self.positive)
        groups = self.grouping.of_table(table, self.text)
        return Dataset.of(texts.texts(), scheme.encode(labels), scheme, groups, table.rows)

    def gap_for(self, scheme: LabelScheme, *groups: Membership) -> Gap:
        names = list(dict.fromkeys(name for each in groups for name in each.names))
        return Gap.choose(self.gap, self.minority, scheme, names)


def training_scheme(labels: Column, positive: Sequence[object]) -> LabelScheme:
    classes = classes_in(labels)
    if len(classes) < 2:
        raise InputError(
            f'{labels.title} holds only the label "{listing(classes)}", and a classifier needs '
            "two or more to learn from. Add rows with another label."
        )
    if len(classes) > max(20, _MAX_CLASS_SHARE * len(labels)):
        raise InputError(
            f"{labels.title} has {len(classes):,} different values in {len(labels):,} rows. "
            "Pass --label with a column of classes."
        )
    return LabelScheme.of(classes, positive)


def require_two_groups(groups: Membership) -> None:
    occupied = groups.padded_patterns[np.unique(groups.codes)].any(axis=0)
    if occupied.sum() < 2:
        found = listing(groups.names[at] for at in np.flatnonzero(occupied)) or "none"
        raise InputError(
            f"A gap lies between two or more groups, and the data has: {found}. "
            "Choose another source of groups."
        )


def group_warnings(groups: Membership) -> list[str]:
    notice = NOTICES.get(groups.source)
    return [*groups.warnings, *([notice] if notice else [])]


def text_warnings(data: Dataset) -> list[str]:
    labels_of: dict[str, set[int]] = {}
    keys = [text_key(text) for text in data.texts]
    for key, label in zip(keys, data.labels.tolist(), strict=True):
        labels_of.setdefault(key, set()).add(label)
    warnings = []
    if empty := keys.count(""):
        warnings.append(f"The text is empty in {counted(empty, 'row')}, which stay in the data.")
    if conflicts := sum(len(labels) > 1 for key, labels in labels_of.items() if key):
        warnings.append(
            f"Copies of the same text have different labels: {counted(conflicts, 'text')}."
        )
    return warnings
