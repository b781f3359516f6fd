import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.data.text import clean, clean_all_as_paper, clean_as_paper

AWKWARD = ["http", "#", "@", "RT", "R", "T", '"', "_", "é", "e\u0301", "²", "‿", "\u200d", "word"]
SPACES = [" ", "\n", "\r", "\t", "\x1c", "\x85", "\xa0", "\u2028", "\u200b"]
# Python and polars follow different versions of Unicode, so leave out what Python's lacks.
PIECES = st.sampled_from(AWKWARD + SPACES) | st.characters(exclude_categories=["Cs", "Cn"])


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ('RT @name: a "big" PARTY', "a big PAY"),
        ("one\ntwo \t three", "onetwo three"),
        ("see https://example.org #tag now", "see now"),
        ("a RT b", "a  b"),
    ],
)
def test_papers_recipe_is_followed_to_the_letter(text, cleaned):
    assert clean(text, "paper") == cleaned


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.lists(st.lists(PIECES, max_size=12).map("".join), min_size=1, max_size=8))
def test_cleaning_a_column_equals_cleaning_each_text(texts):
    assert clean_all_as_paper(pl.Series(texts)).to_list() == [clean_as_paper(t) for t in texts]


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ('a "big" PARTY #tag 👩🏽‍⚕️', 'a "big" PARTY #tag 👩🏽‍⚕️'),
        ("@name see https://example.org/a", "@user see http"),
        ("me@example.org", "me@example.org"),
        ("it’s 𝐛𝐨𝐥𝐝 &amp; &#128514;", "it's bold & 😂"),
    ],
)
def test_gentle_cleaning_keeps_the_words(text, cleaned):
    assert clean(text, "gentle") == cleaned


def test_escape_too_long_to_be_a_number_stays_as_written():
    text = f"&#{'9' * 5000};"
    assert clean(text, "gentle") == text
