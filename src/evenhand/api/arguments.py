"""From Python arguments to groups and datasets."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.sequences import as_column, as_texts, check_aligned
from evenhand.data.table import Column
from evenhand.errors import InputError
from evenhand.groups.columns import from_categories, from_members
from evenhand.groups.grouping import Grouping
from evenhand.workflows.inputs import Layout, training_scheme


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
