"""From the user's file and options to labels, groups and a Dataset."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme, classes_in, from_shares, refuse_shares
from evenhand.data.membership import Membership
from evenhand.data.source import DataSource
from evenhand.data.text import text_key
from evenhand.errors import InputError, counted, listing
from evenhand.groups.columns import from_categories, from_members
from evenhand.groups.grouping import NOTICES, Grouping
from evenhand.io.sequences import as_column, as_texts, check_aligned
from evenhand.io.table import Column, Table
from evenhand.metrics.gaps import Gap
from evenhand.models.references import ModelReference
from evenhand.progress import step
from evenhand.scoring import sources as decisions
from evenhand.scoring.model import seen_warning
from evenhand.scoring.sources import Decisions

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
        return DataSource(source).whole([name for name in columns if name])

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


@dataclass(frozen=True)
class Classifier:
    pred: str | None = None
    score: str | None = None
    model: str | None = None
    threshold: float | None = None
    model_positive: Sequence[str] = ()
    trust: bool = False

    def __post_init__(self) -> None:
        if sum(source is not None for source in (self.pred, self.score, self.model)) != 1:
            raise InputError("Pass exactly one of --pred COLUMN, --score COLUMN and --model REF.")
        if self.threshold is not None and self.pred is not None:
            raise InputError("--threshold cuts scores. Pass it with --score or --model.")
        if not math.isfinite(self.cut_off) or (self.model and not 0 <= self.cut_off <= 1):
            wanted = "a number from 0 to 1" if self.model else "a finite number"
            raise InputError(f"--threshold is {self.threshold}. Pass {wanted}.")
        if self.model_positive and self.model is None:
            raise InputError("--model-positive names a model's class. Pass it with --model.")

    @property
    def cut_off(self) -> float:
        return 0.5 if self.threshold is None else self.threshold

    @cached_property
    def reference(self) -> ModelReference:
        return ModelReference(str(self.model), tuple(self.model_positive), self.trust)

    def decide(self, table: Table, layout: Layout, pred_flag: str = "--pred") -> Decisions:
        labels = layout.labels(table)
        if self.pred is not None:
            column = table.column(self.pred, pred_flag)
            return decisions.from_predictions(column, labels, layout.positive)
        texts = table.column(layout.text, "--text").texts()
        with step(f"Scoring {len(texts):,} texts"):
            return self.ask_model(texts, labels, layout.positive)

    def ask_model(self, texts: list[str], labels: Column, positive: Sequence[object]) -> Decisions:
        """`labels` only says which classes there are, so it need not line up with the texts."""
        model, is_named = self.reference.model, bool(self.model_positive)
        decided = decisions.from_model(model, texts, labels, positive, self.cut_off, is_named)
        seen = seen_warning(Path(str(self.model)).expanduser(), texts)
        return replace(decided, warnings=(*decided.warnings, *seen))

    def describe(self) -> dict[str, object]:
        if self.pred is not None:
            return {"name": f'the predictions in "{self.pred}"'}
        return {"name": self.model or f'the scores in "{self.score}"', "threshold": self.cut_off}


def several(value: Any) -> tuple[Any, ...]:
    """An argument that may be absent, one value or many."""
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


@dataclass(frozen=True)
class GroupArguments:
    groups: Any = None
    members: Any = None
    infer: str | None = None
    terms: str | Path | None = None

    def __post_init__(self) -> None:
        if sum(source is not None for source in (self.groups, self.members, self.infer)) > 1:
            raise InputError("Groups can come from one place. Pass groups, members or infer.")

    def require(self) -> None:
        if self.groups is None and self.members is None and self.infer is None:
            raise InputError("Say where the groups come from: pass groups, members or infer.")

    def membership(self, texts: list[str] | None, inputs: Mapping[str, Any]) -> Membership:
        """`inputs` are the other arguments with a value a row, which the groups must match."""
        check_aligned(inputs)
        if self.infer or self.terms:
            grouping = Grouping(infer=self.infer, terms=Path(self.terms) if self.terms else None)
            if texts is None:
                raise InputError(f'infer="{self.infer}" reads the texts. Pass texts with it.')
            return grouping.of_texts(texts)
        if self.members is not None:
            return from_members(_columns(self.members, "members", inputs))
        if self.groups is not None:
            return from_categories(_columns(self.groups, "groups", inputs))
        return Membership.unknown(len(next(iter(inputs.values()))))


def dataset_of(
    texts: Any,
    labels: Any,
    groups: GroupArguments,
    positive: Any,
    scheme: LabelScheme | None = None,
) -> Dataset:
    texts, labels = sized(texts), sized(labels)
    strings, column = as_texts(texts), as_column(labels, "labels")
    membership = groups.membership(strings, {"texts": texts, "labels": labels})
    scheme = scheme or training_scheme(column, several(positive))
    return Dataset.of(strings, scheme.encode(column), scheme, membership)


def layout_of(positive: Any, gap: str | None, minority: Any) -> Layout:
    return Layout(positive=several(positive), gap=gap, minority=[*map(str, several(minority))])


def sized(values: Any) -> Any:
    """A generator as a list, so that its length can be checked."""
    return list(values) if isinstance(values, Iterator) else values


def _columns(values: Any, name: str, beside: Mapping[str, Any]) -> list[Column]:
    """One column, or those of a dict, a data frame or a matrix."""
    if isinstance(values, Mapping):
        named = {str(key): each for key, each in values.items()}
    elif hasattr(values, "columns"):
        named = {str(key): values[key] for key in values.columns}
    elif isinstance(values, np.ndarray) and values.ndim == 2:
        named = {str(at): each for at, each in enumerate(values.T)}
    elif isinstance(values, list) and values and isinstance(values[0], list | tuple):
        if any(not isinstance(row, list | tuple) or len(row) != len(values[0]) for row in values):
            raise InputError(
                f"The rows of {name} differ in length. For groups that overlap, pass members, "
                "with a 0/1 column for each."
            )
        named = {str(at): each for at, each in enumerate(zip(*values, strict=True))}
    else:
        named = {name: sized(values)}
    if not named:
        raise InputError(f"{name} has no columns. Pass one or more.")
    titles = {key: key if key == name else f"{name}[{key!r}]" for key in named}
    columns = [as_column(each, key) for key, each in named.items()]
    check_aligned({**beside, **{titles[key]: each for key, each in named.items()}})
    return columns
