"""Other models that judge what a system wrote: its fluency, and its likeness to the reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from evenhand.arrays import Floats
from evenhand.models.neural.hub import UnavailableError
from evenhand.papers.generation.language_model import LanguageModel, Pairs
from evenhand.papers.generation.measures import BertScore, Scorer
from evenhand.papers.generation.prompts import Prompts
from evenhand.papers.generation.settings import Tuning
from evenhand.papers.generation.systems import Output
from evenhand.specs import Spec
from evenhand.spelling import both_spellings

DEFAULT_SCORER = "hf:roberta-large"


@dataclass(frozen=True)
class Judges:
    untuned: LanguageModel | None
    bertscore: BertScore | None
    warnings: list[str]

    @classmethod
    def load(cls, tuning: Tuning, scorer: str | None) -> Self:
        untuned, bertscore, warnings = None, None, []
        try:
            untuned = LanguageModel.load(tuning.name, revision=tuning.revision)
        except UnavailableError as error:
            warnings.append(f"The generated text's perplexity is left out. {error.problem}")
        spec = Spec.parse(scorer or DEFAULT_SCORER)
        try:
            if spec.name != "none":
                bertscore = BertScore.load(spec.build(Scorer, name=spec.name.removeprefix("hf:")))
        except UnavailableError as error:
            if scorer:
                raise
            another = both_spellings("--scorer")
            warnings.append(f"BERTScore is left out. {error.problem} Name another with {another}.")
        return cls(untuned, bertscore, warnings)

    def fluency(self, test: Prompts, outputs: Sequence[Output], length: int) -> Floats:
        """Outputs × test rows × (loss, tokens), after the whole prompt. 0 where there is none."""
        found = np.zeros((len(outputs), len(test), 2))
        if (model := self.untuned) is None:
            return found
        cases = [[(test.prompts[row], text) for row, text in _by_row(each)] for each in outputs]
        distinct = [case for case in dict.fromkeys(c for each in cases for c in each) if case[1]]
        if not distinct:
            return found
        prompts, texts = (model.encode(each) for each in zip(*distinct, strict=True))
        room = model.longest - len(model.start)
        targets = [ids[: min(length, room - len(p))] for p, ids in zip(prompts, texts, strict=True)]
        pairs = Pairs(prompts, targets)
        scored = zip(pairs.losses(model), pairs.counts.tolist(), strict=True)
        scores = dict(zip(distinct, scored, strict=True))
        for at, output in enumerate(outputs):
            found[at, output.scored] = [scores.get(case, (0, 0)) for case in cases[at]]
        return found

    def similarity(self, test: Prompts, outputs: Sequence[Output]) -> Floats:
        """Outputs × test rows × BERTScore's precision, recall and F1."""
        found = np.full((len(outputs), len(test), 3), np.nan)
        if self.bertscore is None:
            return found
        written = [dict(_by_row(each)) for each in outputs]
        rows = sorted({row for each in written for row in each})
        texts = [[each.get(row, "") for row in rows] for each in written]
        found[:, rows] = self.bertscore.scores([test.continuations[row] for row in rows], texts)
        return found


def _by_row(output: Output) -> list[tuple[int, str]]:
    written = dict(zip(output.rows.tolist(), output.texts, strict=True))
    return [(row, written[row]) for row in output.scored.tolist()]
