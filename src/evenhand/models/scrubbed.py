"""A model that deletes listed words before it reads."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.groups.sensitive_words import WordList
from evenhand.data.labels import LabelScheme
from evenhand.data.text import token_spans
from evenhand.models.base import TrainedModel
from evenhand.models.store import load_model, save_model

_INNER = "inner"


@dataclass(frozen=True, eq=False)
class ScrubbedModel(TrainedModel):
    kind = "scrubbed"

    inner: TrainedModel
    words: WordList
    scheme: LabelScheme = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "scheme", self.inner.scheme)

    def scrubbed(self, texts: Sequence[str]) -> list[str]:
        return [self.words.deleted_from(text) for text in texts]

    def gates(self, texts: Sequence[str]) -> list[Floats]:
        return [np.where(self.words.marks(text, token_spans(text)), 0.0, 1.0) for text in texts]

    def _probabilities(self, texts: list[str]) -> Floats:
        return self.inner.predict_proba(self.scrubbed(texts))

    def caveats(self, texts: Sequence[str]) -> list[str]:
        return self.inner.caveats(self.scrubbed(texts))

    def shifted(self, log_odds: float) -> Self:
        return replace(self, inner=self.inner.shifted(log_odds))

    def write(self, folder: Path) -> dict[str, Any]:
        save_model(self.inner, folder / _INNER)
        return {"words": list(self.words.terms)}

    @classmethod
    def read(cls, folder: Path, scheme: LabelScheme, settings: dict[str, Any], trust: bool) -> Self:
        return cls(load_model(folder / _INNER, trust), WordList(tuple(settings["words"])))
