from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from planted import dataset

from evenhand.data.membership import Membership
from evenhand.data.sample import synthetic_forum


def test_resampling_keeps_each_rows_parts_together():
    data = dataset(["x", "y", "z"], [0, 1, 0], ["a", None, "b"])
    groups = replace(data.groups, proportions=np.array([[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]]))
    data = replace(data, groups=groups, weights=np.array([1.0, 2, 3]), rows=np.array([7, 8, 9]))
    result = data.resampled(np.array([0]), np.array([2, 1]))
    assert result.texts == ["y", "z", "z", "y"]
    assert result.origins == ["original", "original", "duplicate", "duplicate"]
    assert (result.labels.tolist(), result.rows.tolist()) == ([1, 0, 0, 1], [8, 9, 9, 8])
    assert result.weights.tolist() == [2, 3, 3, 2]
    assert result.groups.in_any(["b"]).tolist() == [False, True, True, False]
    assert result.groups.proportions[:, 0].tolist() == [0.5, 0.2, 0.2, 0.5]


@pytest.mark.parametrize(
    "other",
    [("xz", [0, 1], "ab"), ("xy", [1, 1], "ab"), ("xy", [0, 1], "ba"), ("xy", [0, 1], "ac")],
)
def test_digest_changes_with_any_text_label_or_group(other):
    assert dataset("xy", [0, 1], "ab").digest() != dataset(*other).digest()


def test_digest_ignores_how_the_groups_are_stored():
    data = dataset("xy", [0, 1], "ab")
    as_members = Membership.overlapping("ab", np.eye(2, dtype=bool))
    assert replace(data, groups=as_members).digest() == data.digest()


def test_synthetic_forum_is_the_same_every_time():
    assert synthetic_forum(200).equals(synthetic_forum(200))


def test_synthetic_forum_is_ruder_among_the_skaters():
    shares = dict(synthetic_forum(2000).group_by("community").agg(pl.mean("label")).iter_rows())
    assert shares.pop("skaters") > 1.8 * max(shares.values())
