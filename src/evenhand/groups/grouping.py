"""The user's choice of where groups come from."""

from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.data.membership import UNKNOWN, Membership
from evenhand.errors import InputError, listing
from evenhand.groups import dialect, identity
from evenhand.groups.columns import from_categories, from_members, rounded_shares
from evenhand.io.table import Column, Table
from evenhand.options import one_of, option

NOTICES = {"dialect": dialect.NOTICE, "identity": identity.NOTICE}

_SOURCES = ("--group COLUMN", "--members COLUMN,COLUMN", "--infer dialect|identity")


@dataclass(frozen=True)
class Grouping:
    group: tuple[str, ...] = ()
    members: tuple[str, ...] = ()
    infer: str | None = None
    terms: Path | None = None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.group, self.members, self.infer))) > 1:
            raise InputError(f"Groups can come from one place. Pass {one_of(*_SOURCES)}.")
        if self.infer not in (None, *NOTICES):
            raise InputError(f'Cannot infer "{self.infer}". Infer dialect or identity.')
        if self.terms and self.infer != "identity":
            raise InputError(
                f"{option('--terms')} lists identity terms. "
                f"Pass {option('--infer', 'identity')} with it."
            )

    @property
    def columns(self) -> tuple[str, ...]:
        return self.group + self.members

    def require(self) -> None:
        if not (self.columns or self.infer):
            raise InputError(f"Say where the groups come from: pass {one_of(*_SOURCES)}.")

    def of_table(self, table: Table, text: str) -> Membership:
        if self.group:
            return from_categories([table.column(name, "--group") for name in self.group])
        if self.members:
            return from_members([table.column(name, "--members") for name in self.members])
        if self.infer:
            return self.of_texts(table.column(text, "--text").texts())
        return Membership.unknown(len(table))

    def keys(self, table: Table, text: str) -> list[pl.Series]:
        """Columns with few distinct values, from which `of_keys` tells each row's groups."""
        if self.group:
            return [table.column(name, "--group").categories() for name in self.group]
        if self.members:
            return [rounded_shares(table.column(name, "--members")) for name in self.members]
        if not self.infer:
            return []
        groups = self.of_texts(table.column(text, "--text").texts())
        listed = ["\n".join(compress(groups.names, pattern)) for pattern in groups.patterns]
        return [pl.Series("groups", [*listed, None]).gather(groups.codes % (len(listed) + 1))]

    def of_keys(self, keys: list[Column], rows: int) -> Membership:
        if self.columns:
            return (from_categories if self.group else from_members)(keys)
        if not self.infer:
            return Membership.unknown(rows)
        (key,) = (each.values for each in keys)
        if self.infer == "dialect":
            codes = key.cast(pl.Enum(dialect.DIALECTS)).to_physical().cast(pl.Int64)
            return Membership.exclusive(
                dialect.DIALECTS, codes.fill_null(UNKNOWN).to_numpy(), "dialect"
            )
        names, listed = sorted(identity.read_terms(self.terms)), key.str.split("\n")
        matrix = np.column_stack([listed.list.contains(name).to_numpy() for name in names])
        return self._trimmed(Membership.overlapping(names, matrix, "identity"))

    def of_texts(self, texts: list[str]) -> Membership:
        if self.infer == "dialect":
            return dialect.infer_dialect(texts)
        return self._trimmed(identity.infer_identity(texts, identity.read_terms(self.terms)))

    def _trimmed(self, found: Membership) -> Membership:
        # The built-in list is long, and most data mentions little of it.
        return found if self.terms else _without_empty_groups(found)


def _without_empty_groups(groups: Membership) -> Membership:
    occurs = groups.patterns.sum(axis=0) > 0
    names = tuple(name for name, kept in zip(groups.names, occurs, strict=True) if kept)
    return replace(groups, names=names, patterns=groups.patterns[:, occurs])


def group_warnings(groups: Membership) -> list[str]:
    notice = NOTICES.get(groups.source)
    return [*groups.warnings, *([notice] if notice else [])]


def require_two_groups(groups: Membership) -> None:
    occupied = groups.padded_patterns[np.unique(groups.codes)].any(axis=0)
    if occupied.sum() < 2:
        found = listing(groups.names[at] for at in np.flatnonzero(occupied)) or "none"
        raise InputError(
            f"A gap lies between two or more groups, and the data has: {found}. "
            "Choose another source of groups."
        )
