"""`evenhand.explain`: which words a decision used, and which of them are sensitive."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np
import polars as pl
import regex
from scipy.special import expit

from evenhand.arrays import Bools, Floats
from evenhand.classifiers.model import Model, classify
from evenhand.data.groups.identity_lists import are_foreign, infer_in_any_language
from evenhand.data.groups.sensitive_words import WordList
from evenhand.data.labels import Label
from evenhand.data.text import token_spans
from evenhand.errors import InputError
from evenhand.io.in_memory import as_column
from evenhand.models.base import Rationalising
from evenhand.models.repair.model import RepairedModel, upper_class
from evenhand.report import tokens as shown
from evenhand.report.document import (
    Figure,
    Finding,
    Quote,
    Report,
    ReportTable,
    Section,
    SpanKind,
    sentences,
)
from evenhand.report.tokens import Token
from evenhand.scan.classifiers import reference_to
from evenhand.stats.audit import SCHEMA
from evenhand.stats.intervals import Estimate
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
# These scripts write a whole phrase as one token, so occlusion deletes a letter at a time.
_UNSPACED_PHRASE = regex.compile(r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
_LONGEST_TERM = 5
"""In tokens, of which each Chinese character is one."""

METHODS = {
    "rationale": "Explained by its rationale: the model's classifier reads only the used words. "
    "Sensitive words are those from which it learned to tell a text's group.",
    "occlusion": "Explained by occlusion: each token was deleted in turn. That is an estimate, "
    "which misses words that stand in for each other.",
}
_NO_WORD = (
    "No single word changes the score. Several words may stand in for each other, or the model "
    "may know none of them."
)
_NEXT_STEP = (
    "To learn whether the model treats a community worse, run `evenhand audit` on a log of its "
    "decisions."
)
_STRONGEST, _CHARTED, _NAMED = 10, 5, 3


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
    flagged: bool | None = None

    @property
    def decision(self) -> str:
        if self.flagged is None:
            return f'Predicted "{self.prediction}"'
        return "Flagged" if self.flagged else "Not flagged"

    @property
    def summary(self) -> str:
        """The score, and the words that did most for the decision and against it."""
        used = _strongest(self)
        if self.method == "rationale":
            words = f"The model read {shown.quoted_words(used, _NAMED) or 'no word'}."
            return f"The score is {self.score:.3f}. {words}"
        meanings, sides = push_marks(self.flagged is not None), []
        for side in dict.fromkeys(_side(self, word) for word in used):
            own = [word for word in used if _side(self, word) == side]
            sides.append(f"{meanings[side].capitalize()}: {shown.quoted_words(own, _NAMED)}.")
        return sentences(f"The score is {self.score:.3f}.", *sides or [_NO_WORD])

    @property
    def notice(self) -> str | None:
        """The rationale paper lets a model use a sensitive word only if the user is told."""
        if not (words := shown.sensitive_words_used(self.tokens)):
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
            "flagged": self.flagged,
            "score": self.score,
            "summary": self.summary,
            "method": self.method,
            "tokens": [asdict(token) for token in self.tokens],
            "words": [asdict(word) for word in shown.marked_words(self.tokens)],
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
        spans = [part for span in spans for part in _letters_if_unspaced(text, *span)]
        repaired = model.repaired([text]) if isinstance(model, RepairedModel) else None
        warnings += repaired.warnings if repaired else []
        is_corrected = repaired is not None and not repaired.unfamiliar
        weights, run = _occlusion_weights(model, text, spans, chosen, is_corrected)
        selected = np.abs(weights) > max(_ROUNDING, USED_SHARE * np.abs(weights).max(initial=0))
        sensitive = words.marks(text, spans) if words else _built_in_marks(text, spans)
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
        bool(model.scheme.flagged[chosen]) if model.scheme.positive else None,
    )


def _letters_if_unspaced(text: str, start: int, end: int) -> list[tuple[int, int]]:
    if not _UNSPACED_PHRASE.search(text, start, end):
        return [(start, end)]
    return [letter.span() for letter in regex.finditer(r"\X", text, pos=start, endpos=end)]


def _built_in_marks(text: str, spans: Sequence[tuple[int, int]]) -> Bools:
    """The English lists' words, and the shortest stretches that name a group in any language."""
    # An English word may mean something else in another language, as "son" does in Spanish.
    marks = WordList.named("all").marks(text, spans) & ~are_foreign([text])
    whole = infer_in_any_language([text])
    if not (groups := whole.names_of(0)):
        return marks
    shorter = np.zeros(len(spans) + 1, dtype=bool)
    for length in range(1, min(_LONGEST_TERM, len(spans)) + 1):
        ends = zip(spans, spans[length - 1 :], strict=False)
        stretches = [text[first[0] : last[1]] for first, last in ends]
        names_one = infer_in_any_language(stretches).in_any(groups)
        for at in np.flatnonzero(names_one & ~shorter[:-1] & ~shorter[1:]):
            marks[at : at + length] = True
        shorter = names_one | shorter[:-1] | shorter[1:]
    return marks


def _rationale(model: Rationalising, text: str, tokens: int) -> tuple[Floats, Bools]:
    """Tokens beyond the model's reach are neither selected nor judged."""
    (gates,), (sensitive,) = model.gates([text]), model.sensitive([text])
    unread = (0, tokens - len(gates))
    return np.pad(gates, unread), np.pad(sensitive, unread)


def _occlusion_weights(
    model: Model, text: str, spans: Sequence[tuple[int, int]], chosen: int, is_corrected: bool
) -> tuple[Floats, int]:
    """How far the support for class `chosen` falls without each token, and how many went at once.

    The work grows with the square of a text's length, so a long one loses runs of tokens.
    """
    deletions = min(_MAX_DELETIONS, max(_MIN_DELETIONS, _MAX_CHARACTERS // max(1, len(text))))
    run = max(1, math.ceil(len(spans) / deletions))
    runs = [spans[at : at + run] for at in range(0, len(spans), run)]
    # A space, so that the words on either side do not fuse.
    shortened = [f"{text[: each[0][0]]} {text[each[-1][1] :]}" for each in runs]
    support = _support(model, [text, *shortened], chosen, is_corrected)
    return np.repeat(support[0] - support[1:], run)[: len(spans)], run


def _support(model: Model, texts: list[str], chosen: int, is_corrected: bool) -> Floats:
    """A repair leaves a text in another language alone, and the frozen model then decides."""
    if is_corrected and isinstance(model, RepairedModel) and model.correction and model.scale:
        # A repair's score moves only when its decision does, so go by the risk behind it.
        risks = expit(model.repaired(texts).log_odds[:, 0])
        return np.asarray(risks if upper_class(model.scheme)[chosen] else 1 - risks)
    probabilities = model.predict_proba(texts)
    if not model.scheme.positive:
        return probabilities[:, chosen]
    scores = model.scores(probabilities)
    return scores if model.scheme.flagged[chosen] else 1 - scores


def push_marks(can_flag: bool) -> dict[SpanKind, str]:
    """What the marks of an occlusion mean."""
    aim = "flagging" if can_flag else "this class"
    return {"for": f"for {aim}", "against": f"against {aim}", "identity": "names an identity"}


def _push(explanation: Explanation, word: Token) -> float:
    """A weight supports the decision, which may be not to flag. A push is towards flagging."""
    return -word.weight if explanation.flagged is False else word.weight


def _side(explanation: Explanation, word: Token) -> Literal["for", "against"]:
    return "for" if _push(explanation, word) > 0 else "against"


def _mark(explanation: Explanation, word: Token) -> SpanKind:
    if explanation.method == "rationale":
        return shown.gate_mark(word)
    if not word.selected:
        return "identity"
    side = _side(explanation, word)
    if word.sensitive:
        return "for identity" if side == "for" else "against identity"
    return side


def _strongest(explanation: Explanation) -> list[Token]:
    used = [word for word in shown.marked_words(explanation.tokens) if word.selected]
    return sorted(used, key=lambda word: -abs(word.weight))


def _effects(explanation: Explanation, limit: int) -> list[tuple[Token, float, str]]:
    """None for a rationale, whose gates say what was read and not how much it counted."""
    words = _strongest(explanation)[:limit] if explanation.method == "occlusion" else []
    return [
        (word, push, f"{100 * push:+.2f}") for word in words for push in [_push(explanation, word)]
    ]


def _effect_note(explanation: Explanation) -> str:
    of = "this class" if explanation.flagged is None else "being flagged"
    return f"A word's effect is how many points it adds to the probability of {of}."


def _effects_table(explanation: Explanation) -> ReportTable:
    rows = [
        [word.text, effect, "yes" if word.sensitive else "no"]
        for word, _, effect in _effects(explanation, _STRONGEST)
    ]
    header = ["Word", "Effect", "Sensitive"]
    return ReportTable("The strongest words", header, rows, _effect_note(explanation))


def _effects_chart(explanation: Explanation) -> Figure | None:
    from evenhand.report.charts.intervals import Bar, Row, interval_chart
    from evenhand.report.charts.svg import change_tick

    rows = [
        Row(word.text, [Bar("Effect", Estimate(push, push, push), effect)], is_marked=push > 0)
        for word, push, effect in _effects(explanation, _CHARTED)
    ]
    note = _effect_note(explanation)
    return interval_chart("Each word's effect", rows, None, note, change_tick) if rows else None


@dataclass(frozen=True, repr=False)
class ExplainResult(Explanation, Result):
    """One decision, word by word.

    Attributes
    ----------
    prediction : label
        The model's decision.
    flagged : bool or None
        Whether that decision flags the text. None for a model with no flagged class.
    decision, summary : str
        The decision in a word or two, and the score and the strongest words in a sentence or two.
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
        spans = shown.marked_spans(self.text, self.tokens, partial(_mark, self))
        key = (
            shown.GATE_MARKS if self.method == "rationale" else push_marks(self.flagged is not None)
        )
        quotes = [Quote(list(spans), []), *([shown.key_of(key)] if full else [])]
        # The lists say in words what the marks say, for a pipe or a reader without colours.
        lists = shown.word_lists(self.tokens)
        sections = [
            Section(quotes=quotes, folds_quotes=False),
            Section(
                "Every word that counted" if full else "", lists, tables=[_effects_table(self)]
            ),
        ]
        finding = Finding(
            self.decision,
            "neutral",
            answer=self.summary,
            certainty=METHODS[self.method],
            chart=_effects_chart(self) if full else None,
        )
        return Report(
            "Which words did the decision use?",
            sections=sections,
            finding=finding,
            warnings=self.warnings,
            next_steps=[_NEXT_STEP] if full else [],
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
