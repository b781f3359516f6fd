"""The array types that signatures use, and ways to number, sum and order things."""

from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
_Item = TypeVar("_Item")


def sums_by(codes: Ints, values: Floats | Ints | None, size: int = 0) -> Floats:
    """The sum of the values that have each code. Without values, how many have it."""
    return np.bincount(codes, values, size).astype(np.float64, copy=False)


def numbered(values: ArrayLike) -> Ints:
    """A code for each value that occurs, from 0 up, in the order of the values."""
    return np.unique(values, return_inverse=True)[1]


def crossed(first: Ints, second: Ints) -> Ints:
    """A code for each pair of codes that occurs, from 0 up."""
    return numbered(first * (second.max() + 1) + second)


def in_turn(queues: Iterable[Sequence[_Item]]) -> list[_Item]:
    """The first of each, then the second of each, and so on."""
    return [each for each in chain.from_iterable(zip_longest(*queues)) if each is not None]
