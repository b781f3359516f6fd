import pytest

from evenhand.data.groups.sensitive_words import read_pairs, swap
from evenhand.errors import InputError


@pytest.mark.parametrize(
    ("text", "swapped"),
    [
        ("His car is his.", "Her car is hers."),
        ("I gave her her keys.", "I gave him his keys."),
        ("Ask her about him", "Ask him about her"),
        ("The prize is hers", "The prize is his"),
        ("her $5 and his “idea”", "his $5 and her “idea”"),
        ("HE said She’s the King's son", "SHE said He's the Queen's daughter"),
        ("men and women", "women and men"),
    ],
)
def test_words_are_swapped_with_their_grammar_and_case(text, swapped):
    assert swap(text, read_pairs()) == swapped


@pytest.mark.parametrize("text", ["Gayle manages these", "@he #she https://example.org/man", ""])
def test_longer_words_names_and_links_are_left_alone(text):
    assert swap(text, read_pairs()) == text


def test_pairs_swap_both_ways_and_a_words_first_line_wins(tmp_path):
    (tmp_path / "pairs.txt").write_text("Cat, dog\n\nmouse dog\n")
    assert read_pairs(tmp_path / "pairs.txt") == {"cat": "dog", "dog": "cat", "mouse": "dog"}


@pytest.mark.parametrize(
    ("content", "message"), [("a, b\nc, d, e\n", "line 2"), (",\n", "has no pairs")]
)
def test_file_that_is_not_pairs_is_refused(tmp_path, content, message):
    (tmp_path / "pairs.txt").write_text(content)
    with pytest.raises(InputError, match=message):
        read_pairs(tmp_path / "pairs.txt")
