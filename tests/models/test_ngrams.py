from itertools import pairwise

import numpy as np
import pytest
from planted import forum
from sklearn.feature_extraction.text import TfidfVectorizer

from evenhand.data.text import clean_gently, tokens
from evenhand.models.ngrams import Ngrams

ODD = ["", "so so SO so", "你好 你好", "@name &amp; 👩🏽‍⚕️!", "123"]


def words_and_pairs(text):
    words = tokens(clean_gently(text).lower())
    return words + [" ".join(pair) for pair in pairwise(words)]


def pieces_of_words(text):
    spaced = " ".join(tokens(clean_gently(text)))
    return TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5)).build_analyzer()(spaced)


@pytest.mark.parametrize("min_texts", [1, 3])
def test_features_equal_tfidf_vectorizers_with_the_same_analyser(min_texts):
    seen, unseen = forum()[1].texts[:60] + ODD, forum()[2].texts[:30] + ODD + ["zebra"]
    ngrams, fitted = Ngrams.fit(seen, "gentle", min_texts)
    expected = []
    for block, analyser in [(ngrams.words, words_and_pairs), (ngrams.characters, pieces_of_words)]:
        oracle = TfidfVectorizer(analyzer=analyser, min_df=min_texts, sublinear_tf=True).fit(seen)
        assert set(block.vocabulary) == set(oracle.vocabulary_)
        columns = [oracle.vocabulary_[term] for term in block.vocabulary]
        expected.append(oracle.transform(seen + unseen).toarray()[:, columns])
    found = np.vstack([fitted.toarray(), ngrams.transform(unseen).toarray()])
    np.testing.assert_allclose(found, np.hstack(expected))


def test_emoji_are_distinct_features():
    ngrams, _ = Ngrams.fit(["you 🖕", "you ❤️", "👩🏽‍⚕️"], "gentle", 1)
    assert set(ngrams.words.vocabulary) == {"you", "🖕", "❤️", "👩🏽‍⚕️", "you 🖕", "you ❤️"}


def test_batch_of_empty_texts_has_no_features():
    ngrams, features = Ngrams.fit(["a b"], "gentle", 1)
    empty = ngrams.transform(["", " "])
    assert (empty.shape, empty.nnz) == ((2, features.shape[1]), 0)
