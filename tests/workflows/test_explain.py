import numpy as np
import pytest
from planted import BINARY
from planted_bios import applied, needs_torch

from evenhand.classifiers.model import Model
from evenhand.data.text import tokens
from evenhand.report.terminal import as_text
from evenhand.workflows.explain import explain as explain_in_python
from evenhand.workflows.explain import (
    explain_text,
    explanation_page,
    explanation_view,
    marked_spans,
)

ODD = "  Ｓhe &amp; 👩🏽‍⚕️ <b>actress</b>\nİ 你好 [red]\x1b[2J https://a.example/x "


class Adding(Model):
    scheme = BINARY

    def _probabilities(self, texts):
        worth = {"vile": 0.4, "gay": 0.2, "kind": -0.1}
        scores = np.array([0.2 + sum(worth.get(w, 0) for w in set(tokens(t))) for t in texts])
        return np.c_[1 - scores, scores]


def test_occlusion_gives_each_words_worth_and_is_named():
    found = explain_text(Adding(), "vile gay kind Gayle she")
    assert [token.weight for token in found.tokens] == pytest.approx([0.4, 0.2, -0.1, 0, 0])
    assert [token.selected for token in found.tokens] == [True, True, True, False, False]
    assert [token.text for token in found.tokens if token.sensitive] == ["gay", "she"]
    assert (found.prediction, found.method) == (1, "occlusion")
    assert "Explained by occlusion" in as_text(explanation_view(found))


def test_weights_support_the_predicted_class_though_the_score_is_the_flagged_ones():
    found = explain_text(Adding(), "kind")
    assert (found.prediction, found.score) == (0, pytest.approx(0.1))
    assert found.tokens[0].weight == pytest.approx(0.1)


def test_the_notice_names_only_sensitive_words_that_were_used():
    assert ': "gay". ' in explain_text(Adding(), "she is vile and gay").notice
    assert explain_text(Adding(), "she is vile").notice is None


def test_a_long_text_is_occluded_in_runs_and_says_so():
    found = explain_text(Adding(), "a " * 999 + "vile")
    assert [token.text for token in found.tokens if token.selected] == ["vile"]
    assert "run of 3 tokens" in found.warnings[0]


@pytest.mark.parametrize("method", [None, pytest.param("rationale,gamma=0.01", marks=needs_torch)])
@pytest.mark.parametrize("text", [ODD, "", "tea " * 300])
def test_offsets_refer_to_the_original_text(method, text):
    found = explain_text(applied(method).model if method else Adding(), text)
    assert [text[token.start : token.end] for token in found.tokens] == tokens(text)
    assert [token.text for token in found.tokens] == tokens(text)
    assert "".join(part for _, part in marked_spans(text, found.tokens)) == text.replace("\n", " ")


def test_a_users_text_stays_text_in_the_page_and_the_terminal():
    found = explain_text(Adding(), f"vile gay {ODD}")
    page, view = explanation_page(found), as_text(explanation_view(found))
    assert '<mark class="needed">gay</mark>' in page
    assert "&lt;b&gt;actress" in page
    assert r"[red]\x1b[2J" in view


def test_python_explains_a_function_with_the_users_own_terms(tmp_path):
    (terms := tmp_path / "terms.txt").write_text("kind\n")
    result = explain_in_python(
        lambda texts: Adding().predict_proba(texts)[:, 1], "kind she", terms=terms
    )
    assert result.table()["sensitive"].to_list() == [True, False]
    assert '"kind"' in result.notice
