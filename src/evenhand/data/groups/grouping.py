"""The user's choice of where groups come from, and the groups that the data itself names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.groups import dialect, identity
from evenhand.data.groups.identity_lists import infer_in_any_language
from evenhand.data.labels import label_key, truth_values, whole_number
from evenhand.data.lists import first_list, joined_names, split_cells
from evenhand.data.membership import UNKNOWN, Membership
from evenhand.errors import InputError, counted, listing, shorten
from evenhand.io.table import Column, Table, is_null
from evenhand.spelling import both_spellings, one_of, option

MAX_GROUPS = 1000
CROSS = " & "

_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|\.\d+)(?:e[+-]?\d+)? ?%?", re.IGNORECASE)
# No group is called this, though a class may be.
_NO_GROUP = re.compile(r"""-+|[–—]|\?+|''|""|\[\]|\{\}|[<(\[]none[>)\]]""", re.IGNORECASE)

NOTICES = {"dialect": dialect.NOTICE, "identity": identity.NOTICE}

_SOURCES = ("--group COLUMN", "--members COLUMN,COLUMN", "--infer dialect|identity")


def from_categories(columns: Sequence[Column]) -> Membership:
    """A group for each value or, with several columns, for each combination that occurs."""
    warnings: list[str] = []
    names, codes = _categories(columns[0], warnings)
    for column in columns[1:]:
        more_names, more_codes = _categories(column, warnings)
        known = (codes != UNKNOWN) & (more_codes != UNKNOWN)
        pairs, crossed = np.unique(
            (codes * len(more_names) + more_codes)[known], return_inverse=True
        )
        firsts, seconds = np.divmod(pairs, len(more_names))
        names = [names[a] + CROSS + more_names[b] for a, b in zip(firsts, seconds, strict=True)]
        codes = np.full(len(codes), UNKNOWN)
        codes[known] = crossed
    _refuse_many_groups(len(names), columns)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"Crossing these columns gives two groups one name: {listing(repeated)}. "
            f'Respell the values that hold "{CROSS.strip()}".'
        )
    return replace(Membership.exclusive(names, codes), warnings=tuple(warnings))


def from_members(columns: Sequence[Column]) -> Membership:
    """A group for each column, holding the rows where it is true, or 0.5 or more.

    One column alone may instead list each row's groups.
    """
    if len(columns) == 1:
        columns = [columns[0].with_lists_as_text()]
        if not are_marks(columns[0].distinct()[0]):
            return _from_lists(columns[0])
    names = [column.values.name for column in columns]
    if len(set(names)) < len(names):
        raise InputError(f"The member columns ({listing(names)}) repeat a name. List each once.")
    shares = np.column_stack([_shares(column) for column in columns])
    unknown = np.asarray(np.isnan(shares).all(axis=1))
    return Membership.overlapping(names, shares >= 0.5, unknown=unknown)


def are_marks(cells: Sequence[str]) -> bool:
    """Whether a member column's distinct cells are yes, no and shares, and not names of groups."""
    cells = [cell for cell in cells if not is_null(cell)]
    is_mark = [
        bool(
            _NUMBER.fullmatch(cell) or truth_values([cell]) or cell.lower() in ("y", "n", "t", "f")
        )
        for cell in cells
    ]
    # A stray word among 0 and 1 is a mistake to report, and not a third group.
    is_listed = any(re.search(r"^[\[{]|[;|]|\d#\d|,.*,", cell) for cell in cells)
    return all(is_mark) or (sum(is_mark) >= len(cells) / 2 and not is_listed)


def _from_lists(column: Column) -> Membership:
    cells, codes = column.distinct()
    listed = split_cells(cells, column.title)
    sizes: Counter[str] = Counter()
    for own, size in zip(listed, _sizes(column, codes, len(cells)), strict=True):
        sizes.update(dict.fromkeys(own, size))
    names, places, warnings = _merged_spellings(sizes, column.title)
    is_plain = max(map(len, listed), default=0) < 2 and not any(x[0] in "[{(" for x in cells)
    if is_plain and (joined := joined_names(names)):
        raise InputError(
            f'In {column.title}, "{shorten(joined)}" could be one group or several. If each cell '
            f"is one group, pass the column as {option('--group')}. If that cell lists several, "
            "put a semicolon between them."
        )
    if len(names) > MAX_GROUPS:
        raise InputError(
            f"{column.title} lists {len(names):,} groups, and at most {MAX_GROUPS:,} are "
            "supported. Choose a column that lists categories."
        )
    # The last row is for an empty cell, which lists no group.
    matrix = np.zeros((len(cells) + 1, len(names)), dtype=bool)
    for row, own in zip(matrix, listed, strict=False):
        row[[places[name] for name in own if name in places]] = True
    if not names:
        return Membership((), matrix[:1], np.zeros(len(codes), dtype=np.int64), "members")
    used, codes = np.unique(codes, return_inverse=True)
    groups = Membership.overlapping(names, matrix[used]).take(codes)
    return replace(groups, warnings=tuple(warnings))


def rounded_shares(column: Column) -> pl.Series:
    """A member column's cells, with each share between 0 and 1 as the 0 or 1 that it counts as."""
    if column.values.dtype.is_integer() or column.values.dtype == pl.Boolean:
        return column.values
    cells = column.with_lists_as_text().strings()
    share = (
        cells.str.strip_chars().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    )
    rounded = (share >= 0.5).cast(pl.Int8).cast(pl.String)
    return rounded.zip_with(share.is_between(0, 1, "none").fill_null(False), cells)


def _categories(column: Column, warnings: list[str]) -> tuple[list[str], Ints]:
    names, codes = _one_a_row(column).distinct()
    sizes = dict(zip(names, _sizes(column, codes, len(names)), strict=True))
    merged, places, notes = _merged_spellings(sizes, column.title)
    warnings += notes
    if listed := first_list(merged):
        warnings.append(
            f'{column.title} has cells that look like lists, such as "{shorten(listed)}", and each '
            "is read as one group. To count a row in every group that it lists, pass the column as "
            f"{both_spellings('--members')}."
        )
    return merged, np.array([*(places.get(name, UNKNOWN) for name in names), UNKNOWN])[codes]


def _sizes(column: Column, codes: Ints, count: int) -> list[int]:
    """How many rows each of the column's `count` distinct cells stands in."""
    return [int(size) for size in np.bincount(codes + 1, column.counts, count + 1)[1:]]


def _one_a_row(column: Column) -> Column:
    """A group column, in a type that rows can be grouped by."""
    try:
        return replace(column, values=column.categories())
    except InputError as error:
        cells = column.with_lists_as_text().values
        if cells.dtype != pl.String or not cells.str.starts_with("[").any():
            raise
        raise InputError(
            f"{column.title} holds lists. To count a row in every group that it lists, pass the "
            f"column as {option('--members')}."
        ) from error


def group_key(name: str) -> str:
    """One spelling for names that differ in case, spacing, width, a final stop or a trailing .0."""
    key = label_key(name)
    return key.rstrip(".,;。") or key


def _merged_spellings(
    sizes: Mapping[str, int], title: str
) -> tuple[list[str], dict[str, int], list[str]]:
    """From each spelling's rows: the groups' names, each spelling's index among them, and notes.

    A group takes its commonest spelling. A database's null gets no index.
    """
    same: dict[str, list[str]] = {}
    nulls = sorted(each for each in sizes if is_null(each) or _NO_GROUP.fullmatch(each))
    for spelling in sorted(sizes, key=lambda each: (-sizes[each], len(each), each)):
        if spelling not in nulls:
            same.setdefault(group_key(spelling), []).append(spelling)
    groups = {
        min(each, key=len) if whole_number(each[0]) else each[0]: each for each in same.values()
    }
    groups = {unicodedata.normalize("NFC", name): each for name, each in groups.items()}
    names, notes = sorted(groups), []
    if nulls:
        rows = counted(sum(sizes[each] for each in nulls), "row")
        notes.append(f"{title}: {_quoted(nulls)} in {rows} is a missing value, and no group.")
    if joined := [" = ".join(groups[name]) for name in names if _look_different(groups[name])]:
        notes.append(
            f"{title} has names that differ only in letter case, spacing, width or a final stop "
            f"({listing(joined)}). Each is read as one group, under its commonest spelling."
        )
    places = {spelling: at for at, name in enumerate(names) for spelling in groups[name]}
    return names, places, notes + _likeness_warnings(names, title)


def _quoted(names: Sequence[str]) -> str:
    return listing(f'"{name}"' for name in names)


def _look_different(spellings: Sequence[str]) -> bool:
    """1 and 1.0 need no note, nor do the two encodings of é."""
    return len({whole_number(each) or unicodedata.normalize("NFC", each) for each in spellings}) > 1


def _likeness_warnings(names: Sequence[str], title: str) -> list[str]:
    """01 and 1 may be two codes, as may a-b and a_b."""
    similar: dict[object, list[str]] = {}
    for name in names:
        key = re.sub(r"(?<=[^\W\d])[-_](?=[^\W\d])", " ", group_key(name))
        is_number = re.fullmatch(r"\d{1,15}(?:\.\d+)?", key)
        similar.setdefault(float(key) if is_number else key, []).append(name)
    if not (alike := [name for each in similar.values() if len(each) > 1 for name in each]):
        return []
    return [
        f"{title} has groups that differ only in zeros, hyphens or underscores ({listing(alike)}). "
        "They are kept apart: spell them alike if they are one group."
    ]


def _shares(column: Column) -> Floats:
    if column.values.dtype.is_integer() or column.values.dtype == pl.Boolean:
        # The usual column of 0 and 1 need not be spelled out as text.
        shares = column.numbers()
        if not ((shares < 0) | (shares > 1)).any():
            return shares
    column = column.emptied(is_null) if column.values.dtype == pl.String else column
    spellings, codes = column.distinct()
    # A column, or a chunk of it, may hold only the N of Y and N.
    for pair in ((), ("y", "n"), ("t", "f")):
        if (truths := truth_values([*spellings, *pair])) is not None:
            return np.array([*truths[: len(spellings)], np.nan])[codes]
    shares = column.numbers()
    if len(outside := np.flatnonzero((shares < 0) | (shares > 1))):
        raise InputError(
            f"{column.place(outside[0])}: {shares[outside[0]]:g} is not between 0 and 1. A member "
            f"column holds 0 and 1, or shares. For categories, use {option('--group')}."
        )
    return shares


@dataclass(frozen=True)
class Grouping:
    group: tuple[str, ...] = ()
    members: tuple[str, ...] = ()
    infer: str | None = None
    terms: Path | None = None

    def __post_init__(self) -> None:
        if self.members and (self.group or self.infer):
            other = option("--group" if self.group else "--infer")
            raise InputError(
                f"{option('--members')} cannot be crossed with {other}. Pass one of them."
            )
        if self.infer not in (None, *NOTICES):
            raise InputError(f'Cannot infer "{self.infer}". Infer dialect or identity.')

    @property
    def columns(self) -> tuple[str, ...]:
        return self.group + self.members

    def require(self) -> None:
        if not (self.columns or self.infer):
            raise InputError(f"Say where the groups come from: pass {one_of(*_SOURCES)}.")

    def of_table(self, table: Table, text: str) -> Membership:
        if self.members:
            return from_members([table.column(name, "--members") for name in self.members])
        columns = [table.column(name, "--group") for name in self.group]
        if self.infer:
            return _crossed(self.of_texts(table.column(text, "--text").texts()), columns)
        return from_categories(columns) if columns else Membership.unknown(len(table))

    def keys(self, table: Table, text: str) -> list[pl.Series]:
        """Columns with few distinct values, from which `of_keys` tells each row's groups."""
        if self.members:
            return [rounded_shares(table.column(name, "--members")) for name in self.members]
        columns = [_one_a_row(table.column(name, "--group")).values for name in self.group]
        if not self.infer:
            return columns
        groups = self.of_texts(table.column(text, "--text").texts())
        listed = ["\n".join(compress(groups.names, pattern)) for pattern in groups.patterns]
        key = pl.Series("groups", [*listed, None]).gather(groups.codes % (len(listed) + 1))
        if groups.proportions is None:
            return [*columns, key]
        return [*columns, key, pl.Series("foreign", dialect.is_foreign(groups.proportions))]

    def of_keys(self, keys: list[Column], rows: int) -> Membership:
        if self.infer:
            return _crossed(self._inferred(keys[len(self.group) :]), keys[: len(self.group)])
        if self.columns:
            return (from_categories if self.group else from_members)(keys)
        return Membership.unknown(rows)

    def _inferred(self, keys: list[Column]) -> Membership:
        key = keys[0].values
        if self.infer == "dialect":
            codes = key.cast(pl.Enum(dialect.DIALECTS)).to_physical().cast(pl.Int64)
            is_foreign = keys[1].values.to_numpy()
            return dialect.dialect_groups(
                codes.fill_null(UNKNOWN).to_numpy(), is_foreign, keys[0].counts
            )
        names, listed = sorted(identity.read_terms(self.terms)), key.str.split("\n")
        matrix = np.column_stack([listed.list.contains(name).to_numpy() for name in names])
        return self._trimmed(Membership.overlapping(names, matrix, "identity"))

    def of_texts(self, texts: list[str]) -> Membership:
        if self.infer == "dialect":
            return dialect.infer_dialect(texts)
        if self.terms:
            return identity.infer_identity(texts, identity.read_terms(self.terms))
        return self._trimmed(infer_in_any_language(texts))

    def _trimmed(self, found: Membership) -> Membership:
        # The built-in list is long, and most data mentions little of it.
        return found if self.terms else found.only(found.patterns.sum(axis=0) > 0)


def _crossed(inferred: Membership, columns: Sequence[Column]) -> Membership:
    """A group for each inferred one in each category that has it, such as "muslim & north"."""
    if not columns:
        return inferred
    categories = from_categories(columns)
    known = inferred.is_known & categories.is_known
    size = max(len(categories.names), 1)
    pairs, codes = np.unique((inferred.codes * size + categories.codes)[known], return_inverse=True)
    patterns, groups = np.nonzero(inferred.patterns[pairs // size])
    crossings, places = np.unique(groups * size + (pairs % size)[patterns], return_inverse=True)
    _refuse_many_groups(len(crossings), columns)
    names = [inferred.names[at // size] + CROSS + categories.names[at % size] for at in crossings]
    if inferred.may_overlap:
        matrix = np.zeros((len(pairs), len(names)), dtype=bool)
        matrix[patterns, places] = True
        distinct = Membership.overlapping(names, matrix)
    else:
        distinct = Membership.exclusive(names, places)
    every_code = np.full(len(known), UNKNOWN)
    every_code[known] = distinct.codes[codes]
    warnings = (*inferred.warnings, *categories.warnings)
    return replace(distinct, codes=every_code, source=inferred.source, warnings=warnings)


def _refuse_many_groups(count: int, columns: Sequence[Column]) -> None:
    if count > MAX_GROUPS:
        raise InputError(
            f"{' and '.join(column.title for column in columns)} would make {count:,} groups, "
            f"and at most {MAX_GROUPS:,} are supported. Choose a column of categories or, if its "
            f"cells list several groups, pass it as {option('--members')}."
        )


def spelled_like(groups: Membership, other: Membership) -> Membership:
    """A group's commonest spelling may differ between two files. Take the other's."""
    spellings = {group_key(name): name for name in other.names}
    if len(spellings) < len(other.names) or len(set(map(group_key, groups.names))) < len(
        groups.names
    ):
        return groups
    return replace(
        groups, names=tuple(spellings.get(group_key(name), name) for name in groups.names)
    )


def group_warnings(groups: Membership) -> list[str]:
    notice = NOTICES.get(groups.source)
    return [*groups.warnings, *([notice] if notice else [])]


def require_two_groups(groups: Membership) -> None:
    occupied = groups.occurring
    if occupied.sum() < 2:
        found = listing(groups.names[at] for at in np.flatnonzero(occupied)) or "none"
        raise InputError(
            f"A gap lies between two or more groups, and the data has: {found}. "
            + " ".join([*groups.warnings, "Choose another source of groups."])
        )
