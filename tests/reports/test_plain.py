"""How many texts a figure is, against counts that are known by hand."""

from datetime import date, timedelta

import pytest

import evenhand
from evenhand.report.plain import Volume, in_words, weight_behind

# 120 harmless rows of "a", of which 30 are flagged, and 80 of "b", of which none is.
LOG = {"label": [0] * 200, "flagged": [1] * 30 + [0] * 170, "town": ["a"] * 120 + ["b"] * 80}
TEN_DAYS = [date(2026, 3, 1) + timedelta(at % 10) for at in range(200)]


def wrongly_flagged(columns, **options):
    result = evenhand.audit(data=LOG | columns, y_pred="flagged", groups="town", **options)
    rows = result.predictions
    return Volume.of(rows).texts(result.groups["a"].fpr.value * weight_behind(rows, "fpr", "a"))


@pytest.mark.parametrize(
    ("columns", "options", "said"),
    [
        ({}, {}, "about 30 texts in these 200 rows"),
        ({"on": TEN_DAYS}, {"times": "on"}, "about 30 texts in these 200 rows, or 3 a day"),
        (
            {"on": ["2026-04", "2026-05"] * 100},
            {"times": "on"},
            "about 30 texts in these 200 rows, or 4 a week",
        ),
        ({"on": ["2026-04"] * 200}, {"times": "on"}, "about 30 texts in these 200 rows"),
        (
            {"w": [4] * 30 + [10] * 170},
            {"weights": "w"},
            "about 120 texts in the 1,800 texts that this sample stands for",
        ),
        ({"w": [0.005] * 200}, {"weights": "w"}, "about 1,500 texts in every 10,000 texts"),
        ({"label": [0, None] * 100}, {"partly_labelled": True}, "about 30 texts in this log"),
    ],
)
def test_a_number_of_texts_says_what_it_is_a_number_of(columns, options, said):
    assert wrongly_flagged(columns, **options) == said


def test_rates_in_words_are_neither_rounded_together_nor_to_all_or_none():
    assert in_words(0.101, 0.104) == ["101 in 1,000", "104 in 1,000"]
    assert in_words(0.997) == ["997 in 1,000"]
    assert in_words(0.3, 0) == ["30 in 100", "0 in 100"]
