import html
import io
import re
from pathlib import Path

import numpy as np
import pytest
from planted_bios import applied, needs_torch
from rich.console import Console

from evenhand import explain, load

ODD = "  Ｓhe &amp; 👩🏽‍⚕️ <b>actress</b>\nİ 你好 [red]\x1b[2J https://a.example/x "


def adding(texts):
    worth = {"vile": 0.4, "gay": 0.2, "kind": -0.1}
    return np.array([0.2 + sum(worth.get(word, 0) for word in set(t.split())) for t in texts])


def printed(result):
    console = Console(file=io.StringIO(), width=200)
    console.print(result)
    return console.file.getvalue()


def test_occlusion_gives_each_words_worth_and_is_named():
    found = explain(adding, "vile gay kind Gayle she")
    assert [token.weight for token in found.tokens] == pytest.approx([0.4, 0.2, -0.1, 0, 0])
    assert [token.selected for token in found.tokens] == [True, True, True, False, False]
    assert [token.text for token in found.tokens if token.sensitive] == ["gay", "she"]
    assert (found.prediction, found.method) == (1, "occlusion")
    assert "Explained by occlusion" in printed(found)


def test_weights_support_the_predicted_class_though_the_score_is_the_flagged_ones():
    found = explain(adding, "kind")
    assert (found.prediction, found.score) == (0, pytest.approx(0.1))
    assert found.tokens[0].weight == pytest.approx(0.1)


def test_the_notice_names_only_sensitive_words_that_were_used():
    assert ': "gay". ' in explain(adding, "she is vile and gay").notice
    assert explain(adding, "she is vile").notice is None


def test_a_long_text_is_occluded_in_runs_and_says_so():
    found = explain(adding, "a " * 999 + "vile")
    assert [token.text for token in found.tokens if token.selected] == ["vile"]
    assert "run of 3 tokens" in found.warnings[0]


@pytest.mark.parametrize(
    "method", [None, pytest.param("rationale,gamma=0.01", marks=[needs_torch, pytest.mark.slow])]
)
@pytest.mark.parametrize("text", [ODD, "", "tea " * 300], ids=["odd", "empty", "long"])
def test_offsets_refer_to_the_original_text(method, text):
    found = explain(applied(method).model if method else adding, text)
    words = [token.text for token in found.tokens]
    assert [text[token.start : token.end] for token in found.tokens] == words
    assert "".join(words) == "".join(text.split())


def test_the_page_shows_the_whole_text_around_its_marks():
    text = "vile  <b>gay</b> &amp; 你好\nkind"
    shown = html.unescape(re.sub("</?(mark|span)[^>]*>", "", explain(adding, text).to_html()))
    assert text in shown


def test_a_users_text_stays_text_in_the_page_and_the_terminal():
    found = explain(adding, f"vile gay {ODD}")
    page, view = found.to_html(), printed(found)
    assert '<mark class="for identity">gay</mark>' in page
    assert "&lt;b&gt;actress" in page
    assert r"[red]\x1b[2J" in view


@pytest.mark.parametrize(
    ("text", "summary"),
    [
        ("vile gay kind", 'Flagged. The score is 0.700. For flagging: "vile", "gay". Against'),
        ("gay kind", 'Not flagged. The score is 0.300. For flagging: "gay". Against flagging: "k'),
        ("tea", "Not flagged. The score is 0.200. No single word changes the score."),
    ],
)
def test_words_are_for_or_against_flagging_whatever_the_decision(text, summary):
    assert summary in printed(explain(adding, text))


@pytest.mark.parametrize(
    ("text", "insult", "identities"),
    [
        ("你这个穆斯林真是白痴", "白痴", ["穆斯林"]),
        ("أنت مسلم غبي جدا", "غبي", ["مسلم"]),
        ("तुम मुसलमान बेवकूफ़ हो", "बेवकूफ़", ["मुसलमान"]),
        ("los judíos y las mujeres son tontos", "tontos", ["judíos", "mujeres"]),
        ("คุณเป็นคนโง่มาก", "โง่", []),
        ("𠮷 𝒽𝒾 🖕🏽 there", "🖕🏽", []),
    ],
)
def test_words_are_found_whole_in_any_script(text, insult, identities):
    found = explain(lambda texts: [0.2 + 0.6 * (insult in each) for each in texts], text)
    words = found.to_dict()["words"]
    assert [text[word["start"] : word["end"]] for word in words if word["selected"]] == [insult]
    assert [word["text"] for word in words if word["sensitive"]] == identities


def test_a_repair_says_when_it_leaves_a_text_in_another_script_alone():
    repair = load(Path(__file__).parents[1] / "fixtures" / "format-2" / "repaired")
    assert "decision stands" in explain(repair, "你真是白痴", score=0.7).warnings[-1]


def test_the_users_own_terms_say_which_words_are_sensitive(tmp_path):
    (terms := tmp_path / "terms.txt").write_text("kind\n")
    result = explain(adding, "kind she", terms=terms)
    assert result.table()["sensitive"].to_list() == [True, False]
    assert '"kind"' in result.notice
