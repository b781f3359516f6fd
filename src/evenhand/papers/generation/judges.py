"""Other models that judge what a system wrote: its fluency, and its likeness to the reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModel

from evenhand.arrays import Floats
from evenhand.errors import InputError
from evenhand.models.neural.hub import Checkpoint, UnavailableError, load_checkpoint, locate
from evenhand.models.neural.training import choose_device, device_of
from evenhand.papers.generation.language_model import LanguageModel, Padded, Pairs, per_token
from evenhand.papers.generation.prompts import Prompts
from evenhand.papers.generation.settings import Tuning
from evenhand.papers.generation.systems import Output
from evenhand.specs import Spec
from evenhand.spelling import both_spellings

DEFAULT_SCORER = "hf:roberta-large"
# The layers that BERTScore's authors found best.
_LAYERS = {"roberta-large": 17, "roberta-base": 10, "distilbert-base-uncased": 5}
_ROWS_IN_A_BATCH = 64
_REFERENCES_AT_ONCE = 256


@dataclass(frozen=True)
class Scorer:
    name: str
    layer: int | None = None
    """By default the authors' choice for the model, or else its last."""
    revision: str | None = None


@dataclass(frozen=True)
class BertScore:
    checkpoint: Checkpoint
    layer: int

    @classmethod
    def load(cls, scorer: Scorer) -> Self:
        checkpoint = load_checkpoint(locate(scorer.name, scorer.revision), AutoModel)
        network = checkpoint.network.to(choose_device())
        layers = network.config.num_hidden_layers
        usual = _LAYERS.get(scorer.name.rpartition("/")[2], layers)
        layer = usual if scorer.layer is None else scorer.layer
        if not 1 <= layer <= layers:
            raise InputError(f"{scorer.name} has no layer {layer}. Choose one from 1 to {layers}.")
        # Later layers would be computed for nothing.
        del getattr(getattr(network, "encoder", None), "layer", [])[layer:]
        return cls(checkpoint, layer)

    def scores(self, references: Sequence[str], systems: Sequence[Sequence[str]]) -> Floats:
        """Systems × rows × (precision, recall, F1)."""
        scores = np.zeros((len(systems), len(references), 3))
        for start in range(0, len(references), _REFERENCES_AT_ONCE):
            rows = range(len(references))[start : start + _REFERENCES_AT_ONCE]
            states = self._states([texts[row] for texts in (references, *systems) for row in rows])
            for at, texts in enumerate(systems):
                scores[at, rows] = [matched(states[texts[r]], states[references[r]]) for r in rows]
        return scores

    def _states(self, texts: Sequence[str]) -> dict[str, Tensor]:
        network, distinct = self.checkpoint.network, list(dict.fromkeys(texts))
        # RoBERTa spells a word differently without the space before it.
        spaced = [f" {text.strip()}".rstrip() for text in distinct]
        encoded = self.checkpoint.tokenizer(
            spaced, truncation=True, max_length=self.checkpoint.longest
        )
        ids = [torch.tensor(each) for each in encoded.input_ids]

        def states(batch: Padded) -> Tensor:
            output = network(batch.ids, attention_mask=batch.mask.long(), output_hidden_states=True)
            return torch.as_tensor(output.hidden_states[self.layer])

        found = per_token(states, ids, device_of(network), _ROWS_IN_A_BATCH, "Measuring BERTScore")
        return dict(zip(distinct, found, strict=True))


def matched(candidate: Tensor, reference: Tensor) -> tuple[float, float, float]:
    """Greedy cosine matching. The first and last tokens can be matched to, but do not count."""
    if min(len(candidate), len(reference)) <= 2:
        return 0.0, 0.0, 0.0
    unit = torch.nn.functional.normalize
    cosines = unit(candidate, dim=1) @ unit(reference, dim=1).T
    precision = cosines[1:-1].amax(dim=1).mean().item()
    recall = cosines[:, 1:-1].amax(dim=0).mean().item()
    return precision, recall, 2 * precision * recall / (precision + recall)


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
