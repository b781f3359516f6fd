"""The user's choice of where groups come from."""

from dataclasses import dataclass, replace
from pathlib import Path

from evenhand.data.membership import Membership
from evenhand.data.table import Table
from evenhand.errors import InputError
from evenhand.groups import dialect, identity
from evenhand.groups.columns import from_categories, from_members

NOTICES = {"dialect": dialect.NOTICE, "identity": identity.NOTICE}


@dataclass(frozen=True)
class Grouping:
    group: tuple[str, ...] = ()
    members: tuple[str, ...] = ()
    infer: str | None = None
    terms: Path | None = None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.group, self.members, self.infer))) > 1:
            raise InputError("Groups can come from one place. Pass --group, --members or --infer.")
        if self.infer not in (None, *NOTICES):
            raise InputError(f'Cannot infer "{self.infer}". Infer dialect or identity.')
        if self.terms and self.infer != "identity":
            raise InputError("--terms lists identity terms. Pass --infer identity with it.")

    @property
    def columns(self) -> tuple[str, ...]:
        return self.group + self.members

    def require(self) -> None:
        if not (self.columns or self.infer):
            raise InputError(
                "Say where the groups come from: --group COLUMN, --members COLUMN,COLUMN, "
                "--infer dialect or --infer identity."
            )

    def of_table(self, table: Table, text: str) -> Membership:
        if self.group:
            return from_categories([table.column(name, "--group") for name in self.group])
        if self.members:
            return from_members([table.column(name, "--members") for name in self.members])
        if self.infer:
            return self.of_texts(table.column(text, "--text").texts())
        return Membership.unknown(len(table))

    def of_texts(self, texts: list[str]) -> Membership:
        if self.infer == "dialect":
            return dialect.infer_dialect(texts)
        found = identity.infer_identity(texts, identity.read_terms(self.terms))
        # The built-in list is long, and most data mentions little of it.
        return found if self.terms else _without_empty_groups(found)


def _without_empty_groups(groups: Membership) -> Membership:
    occurs = groups.patterns.sum(axis=0) > 0
    names = tuple(name for name, kept in zip(groups.names, occurs, strict=True) if kept)
    return replace(groups, names=names, patterns=groups.patterns[:, occurs])
