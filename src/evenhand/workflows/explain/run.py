"""Which words a decision used, and which of them are sensitive."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from evenhand.arrays import Bools, Floats
from evenhand.data.labels import Label
from evenhand.data.text import token_spans
from evenhand.errors import listing
from evenhand.groups.sensitive_words import WordList
from evenhand.metrics.audit import SCHEMA
from evenhand.models.base import Rationalising
from evenhand.scoring.model import Model

# Under occlusion, a token counts as used if it has this share of the strongest token's effect.
USED_SHARE = 0.1
_ROUNDING = 1e-5

_CONTEXT = (
    "This model's gates see the whole text, so a word that is not selected can still sway the "
    "decision, by changing which others are."
)
_MAX_DELETIONS = 400
_MAX_CHARACTERS = 4_000_000
_MIN_DELETIONS = 10


@dataclass(frozen=True)
class Token:
    text: str
    start: int
    end: int
    """Offsets into the original text, in code points."""
    weight: float
    """Its gate or, under occlusion, how far the prediction's probability falls without it."""
    selected: bool
    sensitive: bool


def sensitive_words_used(tokens: list[Token]) -> str:
    """Each in quotes, once, for a notice. Empty if there are none."""
    used = [token.text for token in tokens if token.selected and token.sensitive]
    return listing(f'"{word}"' for word in dict.fromkeys(used))


@dataclass(frozen=True)
class Explanation:
    text: str
    prediction: Label
    score: float
    scored: Label | None
    """The class whose probability the score is. None where it sums several flagged ones."""
    method: Literal["rationale", "occlusion"]
    tokens: list[Token]
    warnings: tuple[str, ...] = ()

    @property
    def notice(self) -> str | None:
        """The rationale paper lets a model use a sensitive word only if the user is told."""
        if not (words := sensitive_words_used(self.tokens)):
            return None
        kind = "can give away" if self.method == "rationale" else "names"
        return (
            f"This decision used wording that {kind} a gender or another identity: {words}. "
            "Review the decision, or reword the text, before you rely on it."
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "prediction": self.prediction,
            "score": self.score,
            "method": self.method,
            "tokens": [asdict(token) for token in self.tokens],
            "notice": self.notice,
            "warnings": list(self.warnings),
        }


def explain(model: Model, text: str, words: WordList | None = None) -> Explanation:
    """`words` count as sensitive. By default a rationale model's own, or the built-in lists."""
    probabilities, spans = model.predict_proba([text]), token_spans(text)
    chosen, warnings = int(model.decide(probabilities)[0]), model.caveats([text])
    if isinstance(model, Rationalising):
        weights, sensitive = _rationale(model, text, len(spans))
        selected = weights > 0
        sensitive |= words.marks(text, spans) if words else False
        warnings += [_CONTEXT] if model.sees_context() else []
    else:
        weights, run = occlusion_weights(model, text, spans, chosen)
        selected = np.abs(weights) > max(_ROUNDING, USED_SHARE * np.abs(weights).max(initial=0))
        sensitive = (words or WordList.named("all")).marks(text, spans)
        if run > 1:
            warnings.append(f"The text is long, so each run of {run:,} tokens shares one weight.")
    marks = zip(spans, weights.tolist(), selected.tolist(), sensitive.tolist(), strict=True)
    scored = model.scheme.positive or (model.classes[chosen],)
    return Explanation(
        text,
        model.classes[chosen],
        float(model.scores(probabilities)[0]),
        scored[0] if len(scored) == 1 else None,
        "rationale" if isinstance(model, Rationalising) else "occlusion",
        [Token(text[start:end], start, end, *rest) for (start, end), *rest in marks],
        tuple(warnings),
    )


def _rationale(model: Rationalising, text: str, tokens: int) -> tuple[Floats, Bools]:
    """Tokens beyond the model's reach are neither selected nor judged."""
    (gates,), (sensitive,) = model.gates([text]), model.sensitive([text])
    unread = (0, tokens - len(gates))
    return np.pad(gates, unread), np.pad(sensitive, unread)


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
