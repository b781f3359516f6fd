"""Bias in Bios and Jigsaw, on made-up rows in the real layouts."""

import os
import pickle

import polars as pl
import pytest

from evenhand.errors import InputError
from evenhand.papers.rationales.datasets import read_bios, read_jigsaw

JIGSAW = """id,target,comment_text,asian,female,male,other_gender,transgender
1,0.5,one,0.0,0.2,0.8,0.0,0.0
2,0.9,not annotated,,,,,
3,0.4,three,0.0,0.1,0.0,0.0,0.0
4,0.0,no gender,1.0,0.0,0.0,0.0,0.0
5,0.0,five,0.0,0.3,0.0,0.0,1.0
"""


def test_a_folder_of_bios_pickles_gives_the_text_without_its_first_sentence(tmp_path):
    for name, gender in (("train", "f"), ("dev", "m")):
        record = {"g": gender, "p": "poet", "text": "A poet. Rest.", "hard_text": "Rest ."}
        content = pickle.dumps([record | {"hard_text_untokenized": "Rest."}])
        (tmp_path / f"{name}.pickle").write_bytes(content)
    assert read_bios(tmp_path).frame.rows() == [("Rest.", "poet", g) for g in ("male", "female")]


def test_the_original_bios_pickle_keeps_its_pronouns(tmp_path):
    record = {"raw": "A poet. She writes.", "start_pos": 8, "bio": "_ writes."}
    content = pickle.dumps([record | {"title": "poet", "gender": "F"}])
    (path := tmp_path / "BIOS.pkl").write_bytes(content)
    assert read_bios(path).frame.rows() == [("She writes.", "poet", "female")]


def test_numbered_bios_have_one_for_female(tmp_path):
    columns = {"hard_text": ["a", "b"], "profession": [21, 13], "gender": [0, 1]}
    pl.DataFrame(columns).write_parquet(path := tmp_path / "train.parquet")
    assert read_bios(path).frame.rows() == [("a", "21", "male"), ("b", "13", "female")]


def test_a_pickle_that_names_a_function_is_refused_unrun(tmp_path):
    class Makes:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (path := tmp_path / "train.pickle").write_bytes(pickle.dumps([Makes()]))
    with pytest.raises(InputError, match="could run code"):
        read_bios(path)
    assert not (tmp_path / "made").exists()


def test_jigsaw_keeps_comments_that_mention_a_gender_under_the_likeliest(tmp_path):
    (path := tmp_path / "train.csv").write_text(JIGSAW)
    table = read_jigsaw(path)
    assert table.frame.rows() == [
        ("one", 1, "male"),
        ("three", 0, "female"),
        ("five", 0, "transgender"),
    ]
    assert table.rows.tolist() == [2, 4, 6]


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_jigsaw, JIGSAW.replace("other_gender", "x"), "lacks these columns: other_gender"),
        (read_jigsaw, JIGSAW.replace("3,0.4", "3,"), 'row 4, column "target" is empty'),
        (read_jigsaw, JIGSAW.replace("3,0.4", "3,40"), "40 is not a share"),
        (read_bios, "text,profession\na,poet\n", "none of the columns gender"),
        (read_bios, "text,profession,gender\na,poet,?\n", 'row 2, column "gender"'),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, read, content, message):
    (path := tmp_path / "data.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read(path)
