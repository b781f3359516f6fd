"""The control that only deletes the words that name a gender or an identity."""

from dataclasses import dataclass, replace
from typing import ClassVar

from evenhand.data.dataset import Attribute, Dataset
from evenhand.groups.sensitive_words import WordList, are_genders
from evenhand.methods.base import Method, MethodResult, Problem
from evenhand.models.base import Trainer
from evenhand.models.scrubbed import ScrubbedModel
from evenhand.progress import step


@dataclass(frozen=True)
class Scrub(Method):
    """Retrain without the listed words. The model deletes them itself, so it takes raw text."""

    probed: ClassVar[bool] = True

    words: str = "auto"
    """`gender`, `identity`, `all` or a file. `auto` is `gender` for gender groups, else `all`."""

    def check(self, trainer: Trainer, train: Dataset) -> None:
        WordList.named(self._list_name(train))

    def apply(self, problem: Problem) -> MethodResult:
        name = self._list_name(problem.train)
        words = WordList.named(name)
        train, validation = (
            replace(data, texts=[words.deleted_from(text) for text in data.texts])
            for data in (problem.train, problem.validation)
        )
        changed = sum(new != old for new, old in zip(train.texts, problem.train.texts, strict=True))
        if not changed:
            return problem.keep_baseline("no training text has a word to delete", scrubbed=0)
        with step(f"Retraining on {len(train):,} scrubbed rows"):
            model = ScrubbedModel(problem.trainer.fit(train, validation, problem.seed), words)
        return MethodResult(model, train, {"word_list": name, "scrubbed": changed})

    def _list_name(self, train: Dataset) -> str:
        if self.words != "auto":
            return self.words
        return "gender" if are_genders(Attribute.of(train).names) else "all"
