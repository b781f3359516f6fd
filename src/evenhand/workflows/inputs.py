"""From the user's file and options to labels, groups and a Dataset."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme, classes_in, from_shares, refuse_shares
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
    label_threshold: float | None = None
    """Makes a label of a share of votes: one of this or more means flagged."""

    def __post_init__(self) -> None:
        if self.label_threshold is not None and not math.isfinite(self.label_threshold):
            raise InputError(f"--label-threshold is {self.label_threshold}. Pass a number.")
        if self.label_threshold is not None and self.positive:
            raise InputError("--label-threshold says what is flagged. Leave out --positive.")

    def labels(self, table: Table) -> Column:
        column = table.column(self.label, "--label")
        if self.label_threshold is None:
            return column
        return replace(column, values=from_shares(column, self.label_threshold))

    def read(self, source: str | Path, *more_columns: str | None) -> Table:
        columns = (self.text, self.label, *self.grouping.columns, *more_columns)
        return read_table(source, [name for name in columns if name])

    def dataset(self, table: Table, scheme: LabelScheme | None = None) -> Dataset:
        texts, labels = table.column(self.text, "--text"), self.labels(table)
        scheme = scheme or training_scheme(labels, self.positive)
        groups = self.grouping.of_table(table, self.text)
        return Dataset.of(texts.texts(), scheme.encode(labels), scheme, groups, table.rows)

    def gap_for(self, scheme: LabelScheme, *groups: Membership) -> Gap:
        names = list(dict.fromkeys(name for each in groups for name in each.names))
        return Gap.choose(self.gap, self.minority, scheme, names)


def training_scheme(labels: Column, positive: Sequence[object]) -> LabelScheme:
    refuse_shares(labels)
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
    if repeats := len(keys) - empty - len(labels_of.keys() - {""}):
        warnings.append(f"An earlier row's text comes again in {counted(repeats, 'row')}.")
    if conflicts := sum(len(labels) > 1 for key, labels in labels_of.items() if key):
        warnings.append(
            f"Copies of the same text have different labels: {counted(conflicts, 'text')}."
        )
    return warnings
