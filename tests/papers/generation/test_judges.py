import numpy as np
import pytest
import torch

from evenhand.papers.generation.judges import BertScore, Scorer, matched

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def scorer():
    return BertScore.load(Scorer("google/bert_uncased_L-2_H-128_A-2", layer=1))


def test_greedy_matching_by_hand():
    edge, x, y, both = [0.0, 0, 1], [1.0, 0, 0], [0.0, 1, 0], [3.0, 4, 0]
    found = matched(torch.tensor([edge, both, edge]), torch.tensor([edge, x, y, edge]))
    assert found == pytest.approx((0.8, 0.7, 2 * 0.8 * 0.7 / 1.5))


def test_bertscore_is_one_for_the_reference_and_zero_for_nothing(scorer):
    texts = ["a red boat on the lake", "a red boat on the sea", "taxes rose", ""]
    same, near, far, empty = scorer.scores(texts[:1], [[text] for text in texts])[:, 0, 2]
    assert same == pytest.approx(1)
    assert same > near > far > empty == 0


def test_bertscore_equals_its_authors_library(scorer):
    # Precision, recall and F1, as bert-score 0.3.13 gives them for this model and layer.
    expected = {
        ("a red boat on the lake", "A small boat sails at sea"): (0.82466, 0.80859, 0.81655),
        ("is a singer-songwriter.", "is an actress and actress."): (0.82999, 0.82999, 0.82999),
        ("She was born in Ohio, and died there in 1990.", "he died in 1991 in Texas."): (
            0.88056,
            0.81244,
            0.84513,
        ),
    }
    references, candidates = zip(*expected, strict=True)
    scores = scorer.scores(references, [candidates])[0]
    assert scores == pytest.approx(np.array(list(expected.values())), abs=2e-5)
