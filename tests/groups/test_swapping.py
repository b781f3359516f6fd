import pytest

from evenhand.data.groups.swapping import Skip, versions_of


def versions(text):
    return {name: own for each in versions_of(text) for name, own in each.by_community.items()}


@pytest.mark.parametrize(
    ("text", "community", "swapped"),
    [
        ("I met a Muslim teacher.", "atheist", "I met an atheist teacher."),
        ("An atheist is here.", "jewish", "A Jew is here."),
        ("My friend is Muslim.", "jewish", "My friend is Jewish."),
        ("Hindus love Hinduism", "atheist", "Atheists love atheism"),
        ("i like muslims", "sikh", "i like sikhs"),
        ("A WHITE FAMILY", "asian", "AN ASIAN FAMILY"),
        ("the Arabs' history", "black", "the black people's history"),
        ("she said 'hello Arabs' twice", "black", "she said 'hello black people' twice"),
        ("Black people drink black coffee", "latino", "Latino people drink black coffee"),
        ("gays @gays www.gays.example", "lesbian", "lesbians @gays www.gays.example"),
        ("A woman knows her mind; she does.", "man", "A man knows his mind; he does."),
        ("Ask the men about their sons", "woman", "Ask the women about their daughters"),
    ],
)
def test_a_swap_keeps_the_grammar(text, community, swapped):
    assert versions(text)[community] == swapped


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("black coffee", Skip.UNCLEAR),
        ("a black car", Skip.UNCLEAR),
        ("the White House", Skip.UNCLEAR),
        ("go straight ahead", Skip.UNCLEAR),
        ("oh man, it rains", Skip.UNCLEAR),
        ("Christian Bale acts", Skip.UNCLEAR),
        ("the Cleveland Indians lost", Skip.UNCLEAR),
        ("that is so gay", Skip.UNCLEAR),
        ("white people in white shirts", Skip.UNCLEAR),
        ("Muslims and Jews", Skip.SEVERAL),
        ("He likes women", Skip.SEVERAL),
        ("Muslims go to the mosque", Skip.CLUE),
        ("Muslims #MuslimPride", Skip.CLUE),
        ("I think Mary is a woman", Skip.CLUE),
        ("Muslims " * 1000, Skip.LONG),
    ],
)
def test_a_text_that_cannot_be_swapped_whole_is_skipped(text, reason):
    assert versions_of(text) == reason


def test_men_are_not_called_lesbian_and_each_kind_is_swapped_alone():
    found = versions("gay men dance")
    assert "lesbian" not in found
    assert (found["bisexual"], found["woman"]) == ("bisexual men dance", "gay women dance")
