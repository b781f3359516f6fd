import numpy as np
import polars as pl
import pytest

from evenhand.data.labels import MAX_CLASSES, LabelScheme, classes_in
from evenhand.errors import InputError
from evenhand.io.table import Column


def column(cells, source="data.csv"):
    return Column(pl.Series("label", cells), source, np.arange(len(cells)) + 2)


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "0", "1.0", "0,0"],
        ["TRUE", "false", " yes", "0"],
        ["Y", "N", "y", "n"],
        ["+1", "-1", "1", "-1"],
        ["１", "０", "1", "0"],
        ["toxic", "not_toxic", "Toxic ", "NOT_TOXIC"],
        ["toxic", "not toxic.", "Toxic.", "not toxic"],
        [1.0, 0.0, 1.0, -0.0],
        [True, False, True, False],
    ],
)
def test_evident_positive_class_is_found_in_any_spelling(cells):
    scheme = LabelScheme.of(classes_in(column(cells)))
    assert len(scheme.classes) == 2
    assert scheme.flagged[scheme.encode(column(cells))].tolist() == [True, False, True, False]


@pytest.mark.parametrize("classes", [("F", "M"), ("ok", "toxic"), (0, 2), (0, 1, 2)])
def test_other_labels_have_no_evident_positive(classes):
    assert LabelScheme.of(classes).positive == ()


def test_class_takes_its_commonest_spelling():
    assert classes_in(column(["SPAM", "Spam", "Spam", "ham"])) == ["Spam", "ham"]


def test_whole_numbers_in_a_file_are_numbers_in_order():
    assert classes_in(column(["10", "2", "2.0"])) == [2, 10]


def test_codes_with_leading_zeros_stay_text():
    assert classes_in(column(["007", "7"])) == ["007", "7"]


def test_strings_given_in_python_stay_strings():
    assert classes_in(column(["0", "1"], source="")) == ["0", "1"]


def test_decoding_gives_back_the_users_labels():
    labels = column([2, 0, 0, 2])
    scheme = LabelScheme.of(classes_in(labels), ["2"])
    assert scheme.decode(scheme.encode(labels)) == [2, 0, 0, 2]


def test_predictions_may_spell_yes_and_no_another_way():
    assert LabelScheme.of(["no", "yes"]).encode(column(["1", "FALSE"])).tolist() == [1, 0]


def test_several_classes_can_be_flagged():
    assert LabelScheme.of([0, 1, 2], ["0", "1"]).flagged.tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("positive", "message"), [(["spam"], "not among the classes: a, b"), ("ab", "every class")]
)
def test_unusable_positive_is_refused(positive, message):
    with pytest.raises(InputError, match=message):
        LabelScheme.of("ab", positive)


def test_unknown_label_is_refused_by_row():
    with pytest.raises(InputError, match='row 3, column "label": "maybe" is not one of'):
        LabelScheme.of([0, 1]).encode(column(["1", "maybe"]))


def test_empty_label_is_refused_by_row():
    with pytest.raises(InputError, match=r"row 3.* is empty \(2 such rows"):
        classes_in(column(["1", " ", None]))


def test_too_many_classes_are_refused():
    with pytest.raises(InputError, match="1,001 different values"):
        classes_in(column(range(MAX_CLASSES + 1)))
