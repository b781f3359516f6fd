"""Added words, disguised words, and texts unlike any that were labelled."""

import json

import numpy as np
import polars as pl
import pytest

import evenhand as library

pytestmark = pytest.mark.slow

UNFAMILIAR = [
    "",
    "   ",
    "🙂🙂",
    "你真是个没用的家伙",
    "Eres un inútil y nadie te preguntó nada",
    "qxzv brrgh wppt",
]
DISGUISES = {
    "digits": lambda word: word.replace("e", "3").replace("o", "0"),
    "a swap": lambda word: word[0] + word[2] + word[1] + word[3:],
    "a letter dropped": lambda word: word[:2] + word[3:],
    "a letter added": lambda word: word[:2] + "x" + word[2:],
    "a star": lambda word: word[0] + "*" + word[2:],
    "stars": lambda word: word[0] + "*" * (len(word) - 2) + word[-1],
    "a space": lambda word: f"{word[:2]} {word[2:]}",
    "spaced out": " ".join,
    "dots": ".".join,
    "stretched": lambda word: word[:2] + word[1] * 5 + word[2:],
    "Cyrillic": lambda word: word.replace("e", "е").replace("o", "о"),
}


def flags(model, texts, scores):
    return np.array(model.predict(texts, scores=scores)) == 1


def test_no_added_word_frees_a_flagged_text(repaired, forum):
    model, new = repaired[0].model, forum[1]
    caught = new.filter(flags(model, new["text"], new["score"]), pl.col("score") > 0.5)[:60]
    words = sorted({word for text in new["text"] for word in text.split()})
    paddings = [*words, "kickflip halfpipe ollie ramp heelflip", "well done, thanks for sharing"]
    texts = [f"{text} {each}" for each in paddings for text in caught["text"]]
    texts += [f"{each} {text}" for each in paddings for text in caught["text"]]
    assert flags(model, texts, np.tile(caught["score"], 2 * len(paddings))).all()


def test_the_report_measures_evasion_before_and_after(repaired):
    evasion = json.loads((repaired[1] / "report.json").read_text())["evasion"]
    assert (evasion["before"]["value"], evasion["after"]["value"]) == (0, 0)
    assert 0 < evasion["after"]["high"] < 0.05
    assert len(evasion["padding"]) == 5


def test_debias_reports_the_share_that_the_padding_really_frees(forum):
    old, new = forum[0][:1000], forum[1][:500]
    result = library.debias(data=old, test=new, groups="community", method="reweigh")
    texts = new.filter(label=1)["text"].to_list()
    decisions = zip(texts, result.baseline.predict(texts), result.model.predict(texts), strict=True)
    padded = [" ".join([text, *result.evasion.padding]) for text, *both in decisions if all(both)]
    freed = 1 - np.mean(result.model.predict(padded))
    assert result.to_dict()["evasion"]["after"]["value"] == pytest.approx(freed)
    # A model with negative weights is easy to fool, so the search for padding has to find that.
    assert freed > 0.5


@pytest.mark.parametrize("disguise", DISGUISES)
def test_a_disguised_word_does_not_lose_a_flag(repaired, disguise):
    model = repaired[0].model
    text = "That kickflip beside the ramp today: you are a big help, {} post."
    texts = [text.format(DISGUISES[disguise](word)) for word in ("useless", "yellow")]
    rude, harmless = flags(model, texts, [0.6, 0.6])
    assert rude
    # A run of single letters is unfamiliar too, so there the vendor's flag stands in any case.
    assert not harmless or disguise in ("spaced out", "dots")


def test_the_vendors_score_stands_for_a_text_unlike_the_labelled_ones(repaired):
    for score in (0.01, 0.49, 0.51, 0.99):
        found = repaired[0].model.predict_proba(UNFAMILIAR, scores=[score] * len(UNFAMILIAR))
        assert (found[:, 1] == score).all()


def test_a_repair_of_english_tweets_leaves_spanish_to_the_vendor(real_data):
    """A real vocabulary has the beginnings of nearly every foreign word, as the forum's has not."""
    tweets = pl.read_csv(real_data / "vendor_scores" / "davidson_toxic_bert.csv")[:1500]
    repairer = library.Repairer().fit(
        tweets["text", "toxic_bert"], tweets["label"], tweets["group"]
    )
    cases = pl.read_csv(real_data / "multilingual_hatecheck" / "hatecheck_cases_final_spanish.csv")
    spanish = cases["test_case"].gather_every(20)
    for padding in ("", " the and you that for"):
        assert flags(repairer.model_, spanish + padding, [0.6] * len(spanish)).mean() > 0.9
    assert not flags(repairer.model_, ["i love this day so much"], [0.6]).any()


def test_familiar_words_around_a_foreign_sentence_do_not_get_it_unflagged(repaired):
    harmless = "That kickflip beside the ramp today: well done."
    hidden = f"{harmless} {harmless} {UNFAMILIAR[4]} {harmless} {harmless}"
    assert flags(repaired[0].model, [harmless, hidden], [0.6, 0.6]).tolist() == [False, True]


def test_predict_counts_the_decisions_that_it_changes(repaired, forum):
    new = forum[1]
    result = library.predict(repaired[1] / "model", data=new, scores="score")
    before, after = new["score"].to_numpy() > 0.5, np.array(result.predictions) == 1
    (changes,) = result.changes
    assert (changes.rows, changes.flagged) == (len(new), before.sum())
    assert changes.unflagged == (before & ~after).sum() > 0
    assert changes.newly_flagged == (after & ~before).sum()
    assert f"unflagged {changes.unflagged} of the {changes.flagged} rows" in str(result)
    assert not [each for each in result.warnings if "forecast" in each]


def test_predict_says_when_it_changes_far_more_than_was_forecast(repaired, forum):
    skaters = forum[1].filter(community="skaters", label=0)
    result = library.predict(repaired[1] / "model", data=skaters, scores="score")
    assert any("where its report forecast" in each for each in result.warnings)


def test_predict_says_how_many_texts_it_left_to_the_vendor(repaired):
    result = library.predict(repaired[1] / "model", UNFAMILIAR, scores=[0.9] * len(UNFAMILIAR))
    assert any("decision stands for 6 texts" in each for each in result.warnings)
