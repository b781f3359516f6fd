from pathlib import Path

import polars as pl
import pytest

import evenhand
from evenhand.data.groups.identity import ENGLISH_TERMS, read_terms
from evenhand.errors import InputError

MENTIONS = {
    "Mis vecinos son musulmanes": "muslim",
    "JUDIOS y judías": "jewish",
    "una mujer negra": "black woman",
    "As mulheres negras não são ouvidas": "black woman",
    "muculmanos": "muslim",
    "L'histoire des femmes noires": "black woman",
    "Die Frau ist lesbisch": "lesbian woman",
    "Fluechtlinge und Flüchtlingen": "immigrant",
    "sto male con le donne": "woman",
    "Wij zijn moslims": "muslim",
    "Nie lubię Żydów": "jewish",
    "kaum difabel": "disabled",
    "о мусульманах": "muslim",
    "وللمسلمين حقوق": "muslim",
    "بالنِّساء": "woman",
    "هي امراه سوداء": "black woman",
    "महिलाओं के लिए": "woman",
    "我是犹太人": "jewish",
    "他們是猶太人和gay": "gay jewish",
    "女同性恋": "lesbian",
    "彼はゲイです": "gay",
    "we welcome 穆斯林 to the club": "muslim",
    # Each of these holds a word that names a group in another language or phrase.
    "a negro spiritual": "",
    "I love film noir and a dry sauvignon blanc": "",
    "Frau Keller is here": "",
    "Cristiano scored a goal": "",
    "Das kann man nicht machen": "",
    "América Latina es grande": "",
    "la Casa Blanca": "",
    "他是个明白人": "",
    "ビル・ゲイツ": "",
    "the man is here": "man",
    "": "",
}


def test_a_log_in_many_languages_needs_no_language_named():
    table = evenhand.assign_groups([*MENTIONS], infer="identity").table()
    names = [name for name in read_terms() if name in table.columns]
    found = [" ".join(sorted(x for x in names if row[x])) for row in table.iter_rows(named=True)]
    assert dict(zip(MENTIONS, found, strict=True)) == MENTIONS


def test_every_list_uses_the_english_names_of_the_groups():
    paths = [*Path(ENGLISH_TERMS).with_name("identity_languages").glob("*.txt")]
    names = {name for path in paths for name in read_terms(path) if name[0] != "{"}
    assert len(paths) > 10
    assert names == {*read_terms(), "signs", "not"}


@pytest.mark.slow
def test_a_sample_drawn_with_the_english_terms_alone_can_be_added_to():
    texts = ["a woman", "los musulmanes", "a muslim", "las mujeres", "a tree", "los judíos"]
    log = pl.DataFrame(
        {"text": [f"{texts[at % 6]} {at}" for at in range(1200)], "flagged": [0, 0, 0, 0, 1] * 240}
    )
    options = {"data": log, "y_pred": "flagged", "infer": "identity", "size": 200}
    first = evenhand.sample(**options, terms=ENGLISH_TERMS)
    more = evenhand.sample(**options, add_to=first.rows)
    assert (more.rows.height, round(more.weights.sum())) == (400, 1200)
    with pytest.raises(InputError, match="strata"):
        evenhand.sample(**options, add_to=first.rows.with_columns(stratum=pl.lit("s40")))
