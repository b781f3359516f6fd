"""Which rows belong to which groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal, Self

import numpy as np

from evenhand.arrays import Bools, Floats, Ints, numbered

Source = Literal["column", "members", "dialect", "identity", "none"]

UNKNOWN = -1

# These fit in an int64 beside a row's code so far.
_BYTES_AT_ONCE = 4


@dataclass(frozen=True)
class Membership:
    """A rows × groups matrix, stored as its distinct rows so that its size stays small."""

    names: tuple[str, ...]
    patterns: Bools
    """Patterns × groups: each combination of groups that occurs."""
    codes: Ints
    """Each row's pattern, or UNKNOWN. A row known to be in no group has an empty pattern."""
    source: Source = "column"
    proportions: Floats | None = None
    """Rows × groups, where groups are inferred by degree. NaN for an unknown row."""
    warnings: tuple[str, ...] = ()

    @classmethod
    def exclusive(cls, names: Sequence[str], codes: Ints, source: Source = "column") -> Self:
        """Groups that share no rows. `codes` indexes `names`."""
        return cls(tuple(names), np.eye(len(names), dtype=bool), codes, source)

    @classmethod
    def overlapping(
        cls,
        names: Sequence[str],
        matrix: Bools,
        source: Source = "members",
        unknown: Bools | None = None,
    ) -> Self:
        patterns, codes = _distinct_rows(matrix)
        codes = codes if unknown is None else np.where(unknown, UNKNOWN, codes)
        return cls(tuple(names), patterns, codes, source)

    @classmethod
    def unknown(cls, rows: int) -> Self:
        return cls.exclusive((), np.full(rows, UNKNOWN), "none")

    @classmethod
    def stacked(cls, pieces: Sequence[Self]) -> Self:
        """Join rows that were taken from the same Membership."""
        known = [piece.proportions for piece in pieces if piece.proportions is not None]
        return replace(
            pieces[0],
            codes=np.concatenate([piece.codes for piece in pieces]),
            proportions=np.vstack(known) if len(known) == len(pieces) else None,
        )

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def may_overlap(self) -> bool:
        return self.source in ("members", "identity")

    @property
    def is_known(self) -> Bools:
        return np.asarray(self.codes != UNKNOWN)

    @property
    def padded_patterns(self) -> Bools:
        """`patterns` and a last, empty one, which is what UNKNOWN indexes."""
        return np.vstack([self.patterns, np.zeros((1, len(self.names)), dtype=bool)])

    @property
    def matrix(self) -> Bools:
        return self.padded_patterns[self.codes]

    @property
    def occurring(self) -> Bools:
        """For each group, whether any row is in it."""
        return np.asarray(self.padded_patterns[np.unique(self.codes)].any(axis=0))

    def only(self, kept: Bools) -> Self:
        """The same rows, with just the groups that `kept` marks."""
        names = tuple(compress(self.names, kept))
        return replace(self, names=names, patterns=self.patterns[:, kept], proportions=None)

    def in_any(self, names: Sequence[str], or_in_none: bool = False) -> Bools:
        columns = [self.names.index(name) for name in names]
        in_pattern: Bools = np.logical_or.reduce(self.patterns[:, columns], axis=1)
        if or_in_none:
            in_pattern |= ~self.patterns.any(axis=1)
        return np.append(in_pattern, or_in_none)[self.codes]

    def names_of(self, row: int) -> list[str]:
        if self.codes[row] == UNKNOWN:
            return []
        return [self.names[group] for group in np.flatnonzero(self.patterns[self.codes[row]])]

    def take(self, indices: Ints) -> Self:
        proportions = None if self.proportions is None else self.proportions[indices]
        return replace(self, codes=self.codes[indices], proportions=proportions)


def _distinct_rows(matrix: Bools) -> tuple[Bools, Ints]:
    """As `np.unique(matrix, axis=0, return_inverse=True)`, which compares rows far more slowly."""
    packed = np.packbits(matrix, axis=1)
    codes = np.zeros(len(matrix), dtype=np.int64)
    for start in range(0, packed.shape[1], _BYTES_AT_ONCE):
        for byte in packed.T[start : start + _BYTES_AT_ONCE]:
            codes = codes << 8 | byte
        codes = numbered(codes)
    examples = np.zeros(codes.max(initial=-1) + 1, dtype=np.int64)
    examples[codes] = np.arange(len(codes))
    return matrix[examples].astype(bool, copy=False), codes
