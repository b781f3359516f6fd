"""Explaining any model by deleting one token at a time."""

import math
from collections.abc import Sequence

import numpy as np

from evenhand.arrays import Floats
from evenhand.models.base import Model

_MAX_DELETIONS = 400
_MAX_CHARACTERS = 4_000_000
_MIN_DELETIONS = 10


def occlusion_weights(
    model: Model, text: str, spans: Sequence[tuple[int, int]], chosen: int
) -> tuple[Floats, int]:
    """How far the support for class `chosen` falls without each token, and how many went at once.

    The work grows with the square of a text's length, so a long one loses runs of tokens.
    """
    deletions = min(_MAX_DELETIONS, max(_MIN_DELETIONS, _MAX_CHARACTERS // max(1, len(text))))
    run = max(1, math.ceil(len(spans) / deletions))
    runs = [spans[at : at + run] for at in range(0, len(spans), run)]
    # A space, so that the words on either side do not fuse.
    shortened = [f"{text[: each[0][0]]} {text[each[-1][1] :]}" for each in runs]
    support = _support(model, model.predict_proba([text, *shortened]), chosen)
    return np.repeat(support[0] - support[1:], run)[: len(spans)], run


def _support(model: Model, probabilities: Floats, chosen: int) -> Floats:
    if not model.scheme.positive:
        return probabilities[:, chosen]
    scores = model.scores(probabilities)
    return scores if model.scheme.flagged[chosen] else 1 - scores
