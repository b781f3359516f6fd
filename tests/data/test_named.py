import csv

import pytest

from evenhand.data.spec import DataSpec
from evenhand.errors import InputError


def test_unknown_dataset_lists_the_known_ones():
    bold = "bold, bold-gender, bold-politics, bold-profession, bold-religion"
    with pytest.raises(InputError, match=f"{bold}, davidson, hatecheck, hateval, olid"):
        DataSpec.at("dataset:nope").whole()


@pytest.mark.parametrize(
    ("name", "rows"),
    [("davidson", 24_783), ("HateCheck", 3_728), ("hateval", 12_970), ("olid", 14_100)],
)
def test_dataset_has_its_published_size_and_binary_labels(real_data, name, rows):
    table = DataSpec.at(f"dataset:{name}").whole()
    assert len(table) == table.frame["text"].count() == rows
    assert set(table.frame["label"]) == {0, 1}


def test_davidson_counts_hate_and_offence_as_toxic(real_data):
    with (real_data / "davidson/data/labeled_data.csv").open(newline="", encoding="utf-8") as file:
        rows = [(row["tweet"], int(row["class"] in "01")) for row in csv.DictReader(file)]
    assert DataSpec.at("dataset:davidson").whole().frame["text", "label"].rows() == rows
