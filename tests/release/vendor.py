"""A user's own scoring function. A stored pickle names it, so it must stay here."""

WEIGHTS = {"bore": 0.5, "away": 0.5, "ollie": 0.25, "ramp": 0.25, "thanks": -0.2, "done": -0.2}


def score(texts):
    return [0.22 + sum(WEIGHTS.get(word, 0) for word in set(text.split())) * 0.7 for text in texts]
