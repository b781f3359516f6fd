from dataclasses import replace

import numpy as np
import pytest
from planted import THREE_CLASSES, dataset

from evenhand.data.labels import LabelScheme
from evenhand.data.splits import SHARES, Split, assign_splits, own_splits, require_every_class
from evenhand.errors import InputError
from evenhand.io.in_memory import as_column


def numbered(rows):
    random = np.random.default_rng(0)
    groups = random.choice(["a", "b", "c"], rows, p=[0.7, 0.25, 0.05]).tolist()
    return dataset([f"text {row}" for row in range(rows)], random.random(rows) < 0.1, groups)


def test_shares_are_65_15_and_20():
    parts = assign_splits(numbered(2000), SHARES, seed=0)
    np.testing.assert_allclose(np.bincount(parts), [1300, 300, 400], atol=1)


def test_each_label_within_each_group_is_split_in_those_shares():
    data = numbered(2000)
    parts, strata = assign_splits(data, SHARES, seed=0), data.groups.codes * 2 + data.labels
    for stratum in range(6):
        found = np.bincount(parts[strata == stratum], minlength=3)
        np.testing.assert_allclose(found, found.sum() * np.array(SHARES), atol=1.5)


def test_seed_decides_the_split():
    first, again, other = (assign_splits(numbered(200), SHARES, s).tolist() for s in (1, 1, 2))
    assert first == again != other


def test_texts_equal_but_for_case_and_spacing_share_a_part_whatever_their_labels():
    texts = [f"text {row}" for row in range(100)] + [f" TEXT  {row}" for row in range(100)]
    parts = assign_splits(dataset(texts, [0] * 100 + [1] * 100), SHARES, seed=0)
    assert parts[:100].tolist() == parts[100:].tolist()
    assert np.bincount(parts).tolist() == [130, 30, 40]


def test_authors_rows_share_a_part():
    authors = np.random.default_rng(1).integers(100, size=1000)
    parts = assign_splits(replace(numbered(1000), together=authors), SHARES, 0)
    assert len(set(zip(authors, parts, strict=True))) == 100
    np.testing.assert_allclose(np.bincount(parts) / 1000, SHARES, atol=0.02)


def test_authors_who_share_a_text_share_a_part():
    texts = [
        text for pair in range(30) for text in (f"x{pair}", f"s{pair}", f"s{pair}", f"y{pair}")
    ]
    data = replace(dataset(texts, [0] * 120), together=np.arange(120) // 2)
    parts = assign_splits(data, SHARES, 0).reshape(30, 4)
    assert (parts == parts[:, :1]).all()
    assert set(parts[:, 0]) == {0, 1, 2}


def test_rows_without_an_author_are_split_freely():
    parts = assign_splits(
        replace(dataset(list(map(str, range(20))), [0] * 20), together=np.full(20, -1)), SHARES, 0
    )
    assert np.bincount(parts).tolist() == [13, 3, 4]


def test_users_own_split_is_taken_as_it_is():
    column = as_column(["Test", "train", "dev", "VAL", "training"], "part")
    assert own_splits(numbered(5), column, seed=0).tolist() == [2, 0, 1, 1, 0]


def test_validation_rows_come_out_of_training_where_the_user_names_none():
    parts = own_splits(numbered(200), as_column(["train"] * 160 + ["test"] * 40, "part"), seed=0)
    assert (parts[160:] == 2).all()
    np.testing.assert_allclose(np.bincount(parts), [130, 30, 40], atol=1)


def test_unknown_part_is_named_with_its_row():
    with pytest.raises(InputError, match=r'part\[1\]: "holdout"'):
        own_splits(numbered(2), as_column(["train", "holdout"], "part"), seed=0)


@pytest.mark.parametrize("positive", [("rude",), ()])
def test_split_with_one_class_names_the_absent_one(positive):
    scheme = LabelScheme(("fine", "rude"), positive)
    both, one = (dataset("ab", labels, scheme=scheme) for labels in ([0, 1], [1, 1]))
    with pytest.raises(InputError, match='2 validation rows has the label "fine"'):
        Split(both, one, both)


def test_only_training_needs_each_of_several_classes():
    data = dataset("ab", [0, 1], scheme=THREE_CLASSES)
    require_every_class(data, "test")
    with pytest.raises(InputError, match='training rows has the label "2"'):
        require_every_class(data, "training")
