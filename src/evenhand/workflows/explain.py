"""`evenhand.explain`: which words a decision used, and which of them are sensitive."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np
import polars as pl
from scipy.special import expit

from evenhand.arrays import Bools, Floats
from evenhand.classifiers.model import Model, classify
from evenhand.data.groups.sensitive_words import WordList
from evenhand.data.labels import Label
from evenhand.data.text import token_spans
from evenhand.errors import InputError, shorten
from evenhand.io.in_memory import as_column
from evenhand.models.base import Rationalising
from evenhand.models.repair.model import RepairedModel, upper_class
from evenhand.report.document import Quote, Report, ReportTable, Section
from evenhand.report.tokens import KEY, Token, marked_spans, sensitive_words_used, word_lists
from evenhand.scan.classifiers import reference_to
from evenhand.stats.audit import SCHEMA
from evenhand.workflows.options import EXPLAIN, ExplainOptions
from evenhand.workflows.result import Result

# Under occlusion, a token counts as used if it has this share of the strongest token's effect.
USED_SHARE = 0.1
_ROUNDING = 1e-5

_CONTEXT = (
    "This model's gates see the whole text, so a word that is not selected can still sway the "
    "decision, by changing which others are."
)
_SCORE_IS_FIXED = (
    "The frozen model's score was held at the one given, so this shows only the words that the "
    "correction used."
)
_MAX_DELETIONS = 400
_MAX_CHARACTERS = 4_000_000
_MIN_DELETIONS = 10


_METHODS = {
    "rationale": "Explained by its rationale: the model's classifier reads only the used words. "
    "Sensitive words are those from which it learned to tell a text's group.",
    "occlusion": "Explained by occlusion: each token was deleted in turn. That is an estimate, "
    "which misses words that stand in for each other. Sensitive words come from a list.",
}
_STRONGEST = 10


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
        """Give what the command writes as JSON."""
        return {
            "schema": SCHEMA,
            "prediction": self.prediction,
            "score": self.score,
            "method": self.method,
            "tokens": [asdict(token) for token in self.tokens],
            "notice": self.notice,
            "warnings": list(self.warnings),
        }


def explain_text(model: Model, text: str, words: WordList | None = None) -> Explanation:
    """`words` count as sensitive. By default a rationale model's own, or the built-in lists."""
    (probabilities, decisions), spans = classify(model, [text]), token_spans(text)
    chosen, warnings = int(decisions[0]), model.caveats([text])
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
    support = _support(model, [text, *shortened], chosen)
    return np.repeat(support[0] - support[1:], run)[: len(spans)], run


def _support(model: Model, texts: list[str], chosen: int) -> Floats:
    if isinstance(model, RepairedModel) and model.correction and model.scale:
        # A repair's score moves only when its decision does, so go by the risk behind it.
        risks = expit(model.repaired(texts).log_odds[:, 0])
        return np.asarray(risks if upper_class(model.scheme)[chosen] else 1 - risks)
    probabilities = model.predict_proba(texts)
    if not model.scheme.positive:
        return probabilities[:, chosen]
    scores = model.scores(probabilities)
    return scores if model.scheme.flagged[chosen] else 1 - scores


def decision_of(explanation: Explanation) -> str:
    scored = "being flagged" if explanation.scored is None else f'"{explanation.scored}"'
    return (
        f'Predicted "{explanation.prediction}". The score for {scored} is {explanation.score:.3f}.'
    )


def _strongest(explanation: Explanation) -> ReportTable:
    """Empty for a rationale, whose gates say what was read and not how much it counted."""
    used = [t for t in explanation.tokens if t.selected and explanation.method == "occlusion"]
    rows = [
        [shorten(token.text), f"{100 * token.weight:+.2f}", "yes" if token.sensitive else "no"]
        for token in sorted(used, key=lambda token: -abs(token.weight))[:_STRONGEST]
    ]
    note = "The effect is how many points the prediction's probability falls without the token."
    return ReportTable("The strongest tokens", ["Token", "Effect", "Sensitive"], rows, note)


@dataclass(frozen=True, repr=False)
class ExplainResult(Explanation, Result):
    """One decision, word by word.

    Attributes
    ----------
    prediction : label
        The model's decision.
    tokens : list of Token
        Each has its `text`, its `start` and `end`, its `weight`, whether the decision used it
        (`selected`), and whether it can give away an identity (`sensitive`).
    notice : str or None
        What to tell a person, if the decision used a sensitive word.
    warnings : tuple of str
        What to know before relying on the explanation.
    text, score, scored
        The text, its score, and the class that the score is of.
    method : {"rationale", "occlusion"}
        How the words were found.
    """

    __repr__ = Result.__repr__

    def table(self) -> pl.DataFrame:
        """Give a row for each token."""
        return pl.DataFrame(self.to_dict()["tokens"], dict(Token.__annotations__))

    def _report(self, full: bool) -> Report:
        text = Quote(list(marked_spans(self.text, self.tokens)), [])
        sections = [
            Section(quotes=[text, KEY] if full else [text], folds_quotes=False),
            # The lists say in words what the colours say, for a pipe or a reader without them.
            Section(paragraphs=word_lists(self.tokens), tables=[_strongest(self)]),
            Section(paragraphs=[_METHODS[self.method]]),
        ]
        return Report(
            "Which words did the decision use?",
            decision_of(self),
            sections,
            warnings=self.warnings,
            notice=f"Notice: {self.notice}" if self.notice else "",
        )


@EXPLAIN
def explain(model: Any, text: str, **options: Unpack[ExplainOptions]) -> ExplainResult:
    """Show the words that a model's decision used, and which of them are sensitive.

    A rationale model gives the words that it read. Any other model is explained by deleting
    each word in turn.

    Returns
    -------
    ExplainResult

    Examples
    --------
    >>> import evenhand
    >>> def biased(texts):
    ...     return [0.9 if "gay" in text else 0.1 for text in texts]
    >>> result = evenhand.explain(biased, "I am gay")
    >>> [(token.text, token.sensitive) for token in result.tokens if token.selected]
    [('gay', True)]
    """
    if not isinstance(text, str):
        raise InputError(f"text is a {type(text).__name__}. Pass one string.")
    terms, score = options["terms"], options["score"]
    words = WordList.named(str(Path(terms).expanduser().absolute())) if terms else None
    opened = reference_to(model, options, options["positive"]).model
    if score is None:
        return ExplainResult(**vars(explain_text(opened, text, words)))
    found = explain_text(opened.given(as_column([score], "score")), text, words)
    return ExplainResult(**vars(replace(found, warnings=(_SCORE_IS_FIXED, *found.warnings))))
