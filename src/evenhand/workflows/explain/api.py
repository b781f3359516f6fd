"""evenhand.explain"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from rich.console import RenderableType

from evenhand.data.labels import Label
from evenhand.errors import InputError
from evenhand.groups.sensitive_words import WordList
from evenhand.models.references import ModelReference
from evenhand.options import keywords
from evenhand.workflows.explain.report import explanation_page, explanation_view
from evenhand.workflows.explain.run import Explanation, Token
from evenhand.workflows.explain.run import explain as explain_text
from evenhand.workflows.inputs import several
from evenhand.workflows.result import ReportedResult


@dataclass(frozen=True, repr=False)
class ExplainResult(ReportedResult):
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
    explanation : Explanation
        Everything behind the report. Its fields may change between releases.
    """

    explanation: Explanation

    @property
    def prediction(self) -> Label:
        return self.explanation.prediction

    @property
    def tokens(self) -> list[Token]:
        return self.explanation.tokens

    @property
    def notice(self) -> str | None:
        return self.explanation.notice

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.explanation.warnings

    def to_dict(self) -> dict[str, Any]:
        return self.explanation.to_dict()

    def table(self) -> pl.DataFrame:
        """Give a row for each token."""
        return pl.DataFrame(self.to_dict()["tokens"], dict(Token.__annotations__))

    def to_html(self) -> str:
        return explanation_page(self.explanation)

    def __rich__(self) -> RenderableType:
        return explanation_view(self.explanation)


@keywords(positive="--model-positive")
def explain(
    model: Any,
    text: str,
    *,
    terms: str | Path | None = None,
    positive: Any = None,
    trust: bool = False,
) -> ExplainResult:
    """Show the words that a model's decision used, and which of them are sensitive.

    A rationale model gives the words that it read. Any other model is explained by deleting
    each word in turn.

    Parameters
    ----------
    model : Model, str, estimator or function
        The classifier, as `audit` takes it.
    text : str
        The text to explain.
    terms : path, optional
        Your own list of sensitive words.
    positive, trust
        As for `load`.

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
    words = WordList.named(str(Path(terms).expanduser().absolute())) if terms else None
    opened = ModelReference(model, several(positive), trust).model
    return ExplainResult(explain_text(opened, text, words))
