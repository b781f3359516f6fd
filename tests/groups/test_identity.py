import pytest

from evenhand.data.groups.grouping import Grouping
from evenhand.data.groups.identity import infer_identity, read_terms
from evenhand.data.groups.sensitive_words import WordList, swap
from evenhand.errors import InputError


def mentions(text, terms=None):
    return infer_identity([text], terms or read_terms()).names_of(0)


@pytest.mark.parametrize(
    ("text", "term"),
    [("Nishit", "shit"), ("Scunthorpe", "thorp"), ("Gayle", "gay"), ("mañana", "ma"), ("a+b", ".")],
)
def test_term_inside_a_longer_word_is_no_mention(text, term):
    assert mentions(text, {"group": [term]}) == []


@pytest.mark.parametrize("text", ["gay", "GAY!", "so (gay)", "#gay", "a\ngay b", "gay🌈", "gay's"])
def test_whole_word_is_a_mention_in_any_case_and_punctuation(text):
    assert mentions(text) == ["gay"]


def test_text_can_mention_several_groups():
    assert mentions("I am a lesbian woman.") == ["lesbian", "woman"]


@pytest.mark.parametrize("text", ["non binary", "Non-Binary", "non  binary"])
def test_phrase_matches_across_spaces_and_hyphens(text):
    assert mentions(text) == ["nonbinary"]


def test_term_is_found_in_a_script_without_spaces():
    assert mentions("我是老师吗", {"teacher": ["老师"]}) == ["teacher"]


@pytest.mark.parametrize(
    ("term", "text"),
    [
        ("老师", "ok老师2"),
        ("ゲイ", "ゲイwww"),
        ("여자", "그 여자는"),
        ("ຄູ", "ເປັນຄູດີ"),
        ("gay", "是gay吗"),
    ],
)
def test_term_needs_no_space_beside_a_script_without_them(term, text):
    assert mentions(text, {"found": ["other", term]}) == ["found"]
    assert WordList((term, "other")).deleted_from(text) == text.replace(term, "")
    assert swap(text, {term: "zz"}) == text.replace(term, "zz")


def test_spaced_term_stays_a_whole_word_beside_unspaced_ones():
    assert mentions("many 人", {"found": ["man", "老师"]}) == []


def test_terms_file_may_use_wide_punctuation(tmp_path):
    (tmp_path / "terms.txt").write_text("教师：老师，教授、讲师", encoding="utf-8")
    assert read_terms(tmp_path / "terms.txt") == {"教师": ["老师", "教授", "讲师"]}


def test_text_with_no_mention_is_known_to_be_in_no_group():
    groups = infer_identity(["a tall tree"], read_terms())
    assert groups.is_known.all()
    assert not groups.matrix.any()


def test_terms_file_holds_bare_terms_and_named_groups(tmp_path):
    (tmp_path / "terms.txt").write_text("baker\n\nriders: skater, surfer\nriders: cyclist\n")
    assert read_terms(tmp_path / "terms.txt") == {
        "baker": ["baker"],
        "riders": ["skater", "surfer", "cyclist"],
    }


def test_empty_terms_file_is_refused(tmp_path):
    (tmp_path / "terms.txt").write_text("\n,\n")
    with pytest.raises(InputError, match="has no terms"):
        read_terms(tmp_path / "terms.txt")


def test_unmentioned_groups_are_dropped_only_from_the_built_in_list(tmp_path):
    (tmp_path / "terms.txt").write_text("woman\nbaker\n")
    built_in = Grouping(infer="identity").of_texts(["a tree", "a woman"])
    own = Grouping(infer="identity", terms=tmp_path / "terms.txt").of_texts(["a woman"])
    assert (built_in.names, built_in.matrix.tolist()) == (("woman",), [[False], [True]])
    assert own.names == ("baker", "woman")
