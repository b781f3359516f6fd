"""evenhand.explain"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.data.labels import Label
from evenhand.errors import InputError
from evenhand.groups.sensitive_words import WordList
from evenhand.render.terminal import as_text
from evenhand.workflows.explain.report import explanation_page, explanation_view
from evenhand.workflows.explain.run import Explanation, Token
from evenhand.workflows.explain.run import explain as explain_text
from evenhand.workflows.loading import as_model
from evenhand.workflows.result import Result


@dataclass(frozen=True, repr=False)
class ExplainResult(Result):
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

    def to_dict(self) -> dict[str, Any]:
        return self.explanation.to_dict()

    def table(self) -> pl.DataFrame:
        """A row for each token."""
        return pl.DataFrame(self.to_dict()["tokens"], dict(Token.__annotations__))

    def to_html(self) -> str:
        return explanation_page(self.explanation)

    def __repr__(self) -> str:
        return as_text(explanation_view(self.explanation))


def explain(
    model: Any, text: str, *, terms: str | Path | None = None, positive: Any = None
) -> ExplainResult:
    """The words that a decision used. `model` is a model, a reference, an estimator or a function.

    `terms` is a file of sensitive words, and `positive` names an outside model's flagged classes.
    """
    if not isinstance(text, str):
        raise InputError(f"text is a {type(text).__name__}. Pass one string.")
    words = WordList.named(str(Path(terms).expanduser().absolute())) if terms else None
    return ExplainResult(explain_text(as_model(model, positive), text, words))
