import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import forum
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from evenhand.data.text import clean, tokens
from evenhand.models.ngrams import Ngrams

ODD = ["", "so so SO so", "你好 你好", "@name &amp; 👩🏽‍⚕️!", "123", "ha" * 20_000, "a#b c"]
PIECES = [
    *"abAB1_'’*@#&;.é\u0301Σς你あกﬁ𝐚🖕\u200d\0\ud800\U0010ffff \t\n\xa0\x1c",
    *["  ", " a ", " ab ", "&amp;", "&#32;", "http://", "RT", "🇬🇧", "1\ufe0f\u20e3"],
]
TEXTS = st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), max_size=8)


def tokens_in(text, cleaning):
    return [token for word in clean(text, cleaning).lower().split() for token in tokens(word)]


def check_against_scikit_learn(seen, unseen, cleaning, min_texts):
    def words_and_pairs(text):
        words = tokens_in(text, cleaning)
        return words + [" ".join(pair) for pair in pairwise(words)]

    def spaced(text):
        return " ".join(tokens_in(text, cleaning))

    shared = {"min_df": min_texts, "sublinear_tf": True}
    oracles = [
        TfidfVectorizer(analyzer=words_and_pairs, **shared),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), preprocessor=spaced, **shared),
    ]
    ngrams, fitted = Ngrams.fit(seen, cleaning, min_texts)
    expected = []
    for block, oracle in zip([ngrams.words, ngrams.characters], oracles, strict=True):
        assert set(block.vocabulary) == set(oracle.fit(seen).vocabulary_)
        columns = [oracle.vocabulary_[term] for term in block.vocabulary]
        expected.append(oracle.transform(seen + unseen + seen).toarray()[:, columns])
    found = sparse.vstack([fitted, ngrams.transform(unseen + seen)]).toarray()
    np.testing.assert_allclose(found, np.hstack(expected))
    known = oracles[0].vocabulary_.keys()
    unreadable = sum(known.isdisjoint(tokens_in(text, cleaning)) for text in unseen)
    assert ngrams.count_unreadable(unseen) == unreadable


@pytest.mark.parametrize("min_texts", [1, 3])
def test_features_equal_tfidf_vectorizers_with_the_same_analyser(min_texts):
    seen, unseen = forum()[1].texts[:60] + ODD, forum()[2].texts[:30] + ODD + ["zebra"]
    check_against_scikit_learn(seen, unseen, "gentle", min_texts)


@pytest.mark.slow
@settings(max_examples=100, derandomize=True, deadline=None)
@given(TEXTS, TEXTS, st.sampled_from(["gentle", "paper", "none"]), st.integers(1, 2))
def test_features_of_any_characters_equal_tfidf_vectorizers(seen, unseen, cleaning, min_texts):
    check_against_scikit_learn([*seen, "a ab", "a ab"], unseen, cleaning, min_texts)


@pytest.mark.slow
def test_apply_gives_each_of_many_texts_its_own_counts():
    ngrams, _ = Ngrams.fit(["a b"], "gentle", 1)
    repeats = np.random.default_rng(0).integers(0, 100, 1200)
    repeats[[0, 500]] = 40_000
    # The padding takes the texts past one batch, and is quick to read.
    texts = ["a " * count + " " * 4000 for count in repeats]
    column = ngrams.words.vocabulary["a"]

    found = ngrams.apply(texts, lambda counts: counts.words.toarray()[:, column])
    np.testing.assert_array_equal(found, repeats)


def test_scoring_adds_nothing_to_a_pickle():
    ngrams, _ = Ngrams.fit(["a b"], "gentle", 1)
    before = pickle.dumps(ngrams)
    ngrams.transform(["a b"])
    assert pickle.dumps(ngrams) == before


def test_emoji_are_distinct_features():
    ngrams, _ = Ngrams.fit(["you 🖕", "you ❤️", "👩🏽‍⚕️"], "gentle", 1)
    assert set(ngrams.words.vocabulary) == {"you", "🖕", "❤️", "👩🏽‍⚕️", "you 🖕", "you ❤️"}


def test_batch_of_empty_texts_has_no_features():
    ngrams, features = Ngrams.fit(["a b"], "gentle", 1)
    empty = ngrams.transform(["", " "])
    assert (empty.shape, empty.nnz) == ((2, features.shape[1]), 0)


def test_the_vocabulary_gives_away_no_contact_and_no_order_of_words():
    texts = ["zoe said call 415 555 0134 or write to zq@example.org about apples"] * 2
    ngrams, _ = Ngrams.fit(texts, "gentle", 2)
    for terms in (list(ngrams.words.vocabulary), list(ngrams.characters.vocabulary)):
        assert terms == sorted(terms)
        assert not [term for term in terms if any(part in term for part in ("55", "13", "zq"))]
    assert "apples" in ngrams.words.vocabulary
