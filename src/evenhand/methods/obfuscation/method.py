"""Obfuscate the false positives, add them as harmless rows, and retrain."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

from evenhand.data.dataset import Dataset
from evenhand.data.reading import read_lines
from evenhand.data.tokens import tokens
from evenhand.errors import InputError
from evenhand.methods.base import Edit, MethodResult, Problem
from evenhand.methods.obfuscation.guides import GuideChoice
from evenhand.methods.obfuscation.harvest import Catch, HarvestingMethod, pooled
from evenhand.methods.obfuscation.search import Rules, obfuscate
from evenhand.models.base import Model, Trainer
from evenhand.specs import require_positive


@dataclass(frozen=True)
class Obfuscate(HarvestingMethod):
    guide: str = "self"
    form: Literal["flip", "one-token"] = "flip"
    words: Path | None = None
    """Replacement words, the first on each line, so that a GloVe file serves."""
    draws: int = 50
    max_queries: int = 2000
    guide_model: str | None = None
    guide_epochs: int | None = None
    guide_batch: int | None = None
    guide_positive: str | None = None
    trust: bool = False

    greedy: ClassVar[bool] = True
    origin: ClassVar[str] = "obfuscated"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "draws", "guide_epochs", "guide_batch")
        if self.max_queries < 3:
            raise InputError("One edit takes three queries. Set max_queries to 3 or more.")

    def check(self, trainer: Trainer, train: Dataset) -> None:
        # Both can fail on bad input, which should not wait for the baseline to train.
        _ = self._listed_words, self._outside_guide

    def learn_from(self, problem: Problem, catches: list[Catch]) -> MethodResult:
        added, edits = self.synthesise(problem, catches)
        result = problem.retrain(problem.train.plus(added), **self._diagnostics(edits))
        return replace(result, edits=edits)

    def synthesise(self, problem: Problem, catches: list[Catch]) -> tuple[Dataset, list[Edit]]:
        """The edited rows, which keep their true labels. Those that did not flip stay too."""
        words = self._listed_words or training_vocabulary(problem.train)
        rules = Rules(self.form == "one-token", self.greedy, self.draws, self.max_queries)
        edits: list[Edit] = []
        for catch in catches:
            guide, rows = self._outside_guide or catch.model, catch.rows
            edits += obfuscate(rows.texts, rows.rows.tolist(), guide, words, rules, problem.seed)
        added = replace(pooled(catches), texts=[edit.edited for edit in edits])
        return added.marked(self.origin), edits

    @cached_property
    def _outside_guide(self) -> Model | None:
        settings = self.guide_model, self.guide_epochs, self.guide_batch, self.guide_positive
        return GuideChoice(self.guide, *settings, self.trust).open()

    @cached_property
    def _listed_words(self) -> list[str] | None:
        if self.words is None:
            return None
        firsts = (line.split(maxsplit=1)[0] for line in read_lines(self.words) if line.strip())
        if not (words := list(dict.fromkeys(firsts))):
            raise InputError(f"{self.words} has no words. Write one on each line.")
        return words

    def _diagnostics(self, edits: list[Edit]) -> dict[str, Any]:
        flipped = sum(edit.flipped for edit in edits)
        already_harmless = sum(edit.already_harmless for edit in edits)
        return {
            "guide": self.guide,
            "form": self.form,
            "harvest": self.harvest,
            "words": self.words.name if self.words else "training vocabulary",
            "harvested": len(edits),
            "flipped": flipped,
            "not_flipped": len(edits) - flipped - already_harmless,
            "already_harmless": already_harmless,
            "tokens_replaced": sum(len(edit.changes) for edit in edits),
            "queries": sum(edit.queries for edit in edits),
        }


def training_vocabulary(train: Dataset) -> list[str]:
    """The distinct words of the training texts or, if they have none, their distinct tokens."""
    chunks = {chunk for text in train.texts for chunk in text.lower().split()}
    found = sorted({token for chunk in chunks for token in tokens(chunk)})
    return [token for token in found if token.isalpha()] or found or ["word"]
