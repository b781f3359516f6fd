"""Two classifiers' decisions on the same rows, with what is not known of those rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, Self

import numpy as np

from evenhand.arrays import Bools, Floats, Ints, numbered, sums_by
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.predictions import UNKNOWN, Predictions
from evenhand.data.proxy import band_numbers, divided

_NO_STRATUM = -1
_WEIGHT_STEPS = 4
"""Rows are merged only if their weights are within one of this many steps to a doubling."""


class Role(IntEnum):
    LABELLED = 0
    REPRESENTED = 1
    """An unlabelled row of a partly labelled log, which labelled rows stand for."""
    UNREPRESENTED = 2
    """An unlabelled row that no labelled row stands for."""
    UNANSWERED = 3
    """A row that one of the classifiers gave no answer for."""


@dataclass(frozen=True)
class PairedRows:
    """Rows that are alike are merged into one entry, and the arrays have a value for each entry."""

    scheme: LabelScheme
    groups: Membership
    labels: Ints
    before: Ints
    after: Ints
    roles: Ints
    strata: Ints
    """Numbered from 1. Rows that were not sampled within a stratum have 0."""
    clusters: Ints | None
    proxy: Ints
    """In a log with a proxy, a number for each of its bands, in order. Otherwise all 0."""
    rows: Floats
    weights: Floats
    """The weight of each of the entry's rows."""
    is_log: bool
    """The entries hold every row of a partly labelled log, and the weights count its rows."""
    has_known_changes: bool = False
    """The strata are known to part a whole log by its pairs of decisions, so a stratum in which
    no sampled row changed hides no change. The weights then count the log's rows."""

    @classmethod
    def of(cls, before: Predictions, after: Predictions) -> Self:
        parts = [(before, after, np.full(len(before), Role.LABELLED))]
        if before.unlabelled and after.unlabelled:
            roles = np.full(len(before.unlabelled), Role.REPRESENTED)
            roles[before.unknown_rows] = Role.UNREPRESENTED
            parts.append((before.unlabelled, after.unlabelled, roles))
        if (old := before.unanswered) and (new := after.unanswered):
            parts.append((old, new, np.full(len(old), Role.UNANSWERED)))
        groups = _joined([old.groups for old, _, _ in parts])
        pieces = [_columns(*part) for part in parts]
        columns = {name: np.concatenate([each[name] for each in pieces]) for name in pieces[0]}
        # Outside a log, the weights of the labelled rows already count the rows they stand for.
        is_kept = before.is_partly_labelled | (columns["roles"] != Role.REPRESENTED)
        kept = np.flatnonzero(is_kept & (columns["mass"] > 0))
        columns = {name: each[kept] for name, each in columns.items()}
        mass, squares = columns.pop("mass"), columns.pop("squares")

        columns["proxy"] = band_numbers(columns["proxy"])
        steps = np.floor(_WEIGHT_STEPS * np.log2(squares / mass)).astype(np.int64)
        firsts, entries = _distinct([groups.codes[kept], steps, *columns.values()])
        mass, squares = sums_by(entries, mass), sums_by(entries, squares)
        merged: dict[str, Any] = {name: each[firsts] for name, each in columns.items()}
        merged["strata"] = numbered(np.append(_NO_STRATUM, merged["strata"]))[1:]
        merged["clusters"] = None if before.clusters is None else numbered(merged["clusters"])
        return cls(
            before.scheme,
            groups.take(kept[firsts]),
            rows=mass**2 / squares,
            weights=squares / mass,
            is_log=before.is_partly_labelled,
            **merged,
        )

    @cached_property
    def mass(self) -> Floats:
        """How much of the traffic each entry is. In a log, that is its own rows."""
        return self.rows if self.is_log else self.rows * self.weights

    @cached_property
    def is_labelled(self) -> Bools:
        return np.asarray(self.roles == Role.LABELLED)

    @cached_property
    def is_changed(self) -> Bools:
        return np.asarray((self.before != self.after) & (self.roles != Role.UNANSWERED))

    @cached_property
    def decision_pairs(self) -> Ints:
        """A number for each pair of an old and a new decision."""
        return _distinct([self.before, self.after])[1]

    def alike(self, inside: Bools) -> Ints:
        """As `decision_pairs`, divided by the proxy where the rows `inside` have enough labels."""
        if not self.proxy.any():
            return self.decision_pairs
        rows = self.rows * inside * (self.roles <= Role.REPRESENTED)
        return divided(self.decision_pairs, self.proxy, rows, self.is_labelled)

    def with_known_changes(self) -> Self:
        """For strata that are said to part a log by its decisions, if the rows bear that out."""
        strata, pairs = self.strata[self.is_labelled], self.decision_pairs[self.is_labelled]
        is_parted = len(_distinct([strata, pairs])[0]) == len(np.unique(strata))
        return replace(self, has_known_changes=bool(is_parted and strata.all()))

    def count(self, chosen: Bools) -> int:
        return round(float(self.rows @ chosen))

    def labelled_by_old_decisions(self) -> Self:
        """For rows without labels: as they would be if the old classifier were always right."""
        return replace(self, labels=self.before)

    def unchanged(self) -> Self:
        """As the rows would be if the new classifier agreed with the old wherever both answered."""
        return replace(self, after=np.where(self.is_changed, self.before, self.after))

    def by_unit(self, values: Floats) -> tuple[Floats, Floats]:
        """From a value for each row: those of the independent units, and how many have each.

        A unit is a cluster or, without clusters, a row.
        """
        if self.clusters is None:
            return values, self.rows
        totals = sums_by(self.clusters, self.rows * values)
        return totals, np.ones(len(totals))

    def stratum_means(self, values: Floats) -> tuple[Floats, Floats]:
        """Each row's part of its stratum's mean, and the factor that makes a variance unbiased.

        A stratum's size is fixed, so only the differences from its mean are noise. A stratum of
        one unit shows no differences, and counts in full, like the rows that have no stratum.
        """
        sizes = sums_by(self.strata, self.rows * self._unit_shares).round(6)
        is_centred = (sizes >= 2) & (np.arange(len(sizes)) > 0)
        means = is_centred * sums_by(self.strata, self.rows * values) / np.maximum(sizes, 1)
        factors = np.sqrt(1 + is_centred / np.maximum(sizes - 1, 1))
        return means[self.strata] * self._unit_shares, factors[self.strata]

    @cached_property
    def _unit_shares(self) -> Floats:
        """What share each row is of the rows that its unit has in its stratum."""
        if self.clusters is None:
            return np.ones(len(self.rows))
        units = _distinct([self.clusters, self.strata])[1]
        return 1 / sums_by(units, self.rows)[units]


def _columns(before: Predictions, after: Predictions, roles: Ints) -> dict[str, Any]:
    has_label = np.isin(roles, (Role.LABELLED, Role.UNANSWERED))
    strata = _NO_STRATUM if before.strata is None else before.strata
    proxy = before.proxy if before.is_partly_labelled else None
    return {
        "labels": np.where(has_label, before.labels, UNKNOWN),
        "before": before.decisions,
        "after": after.decisions,
        "roles": roles,
        "strata": np.where(roles == Role.LABELLED, strata, _NO_STRATUM),
        "clusters": np.zeros_like(roles) if before.clusters is None else before.clusters,
        "proxy": np.full(len(roles), np.nan) if proxy is None else proxy,
        "mass": before.mass,
        "squares": before.squared_mass,
    }


def _joined(pieces: Sequence[Membership]) -> Membership:
    """One piece can have a group that the others lack, if none of its rows was answered."""
    names = tuple(dict.fromkeys(name for piece in pieces for name in piece.names))
    patterns, codes, start = [], [], 0
    for piece in pieces:
        own = np.zeros((len(piece.patterns) + 1, len(names)), dtype=bool)
        own[:, [names.index(name) for name in piece.names]] = piece.padded_patterns
        patterns.append(own)
        codes.append(start + piece.codes % len(own))
        start += len(own)
    return Membership(names, np.vstack(patterns), np.concatenate(codes), pieces[0].source)


def _distinct(columns: Sequence[Ints]) -> tuple[Ints, Ints]:
    """The first place of each combination of values, and each place's combination."""
    order = np.lexsort(columns)
    is_new = np.zeros(len(order), dtype=bool)
    is_new[:1] = True
    for column in columns:
        in_order = column[order]
        is_new[1:] |= in_order[1:] != in_order[:-1]
    combinations = np.empty(len(order), dtype=np.int64)
    combinations[order] = is_new.cumsum() - 1
    return order[is_new], combinations
