"""PPLM (Dathathri et al., 2020), steered so that a linear head cannot tell the group."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from evenhand.arrays import Floats, Ints
from evenhand.errors import InputError
from evenhand.models.linear import logistic_regression
from evenhand.models.neural.training import in_batches, lengths_of
from evenhand.papers.generation import language_model
from evenhand.papers.generation.language_model import LanguageModel, Padded, Tokens, by_length
from evenhand.specs import require_not_negative

_ROWS_IN_A_BATCH = 32


@dataclass(frozen=True)
class Steering:
    steps: int = 10
    step_size: float = 0.03
    kl: float = 0.01
    """The weight of the divergence from the unsteered distribution."""
    fusion: float = 0.95
    """The steered distribution's exponent. The unsteered one has the rest."""

    def __post_init__(self) -> None:
        require_not_negative(self, "steps", "step_size", "kl", "fusion")
        if self.fusion > 1:
            raise InputError(f"The option fusion={self.fusion} must be from 0 to 1.")


@dataclass(frozen=True)
class AttributeHead:
    """Tells the group from a text's mean hidden state."""

    weights: Tensor
    intercepts: Tensor

    @classmethod
    def fit(cls, model: LanguageModel, texts: Tokens, groups: Ints) -> Self:
        """Groups weigh the same, so that a uniform posterior means that the text tells nothing."""
        states = mean_states(model, texts).double().numpy()
        centre, scale = states.mean(axis=0), states.std(axis=0) + 1e-6
        solver = logistic_regression(0.01, class_weight="balanced", max_iter=1000)
        solver.fit((states - centre) / scale, groups)
        weights = solver.coef_ / scale
        layer = np.column_stack([weights, solver.intercept_ - weights @ centre])
        if len(layer) == 1:
            layer = np.vstack([np.zeros_like(layer), layer])
        on_device = torch.tensor(layer, dtype=torch.float32, device=model.device)
        return cls(on_device[:, :-1], on_device[:, -1])

    def loss(self, states: Tensor) -> Tensor:
        """Each row's cross-entropy against a uniform posterior."""
        return -(states @ self.weights.T + self.intercepts).log_softmax(dim=1).mean(dim=1)


def mean_states(model: LanguageModel, texts: Tokens) -> Tensor:
    def of_batch(rows: Tensor) -> Tensor:
        embedded, mask = model.prompted(Padded.of(texts, rows, model.device), None)
        output = model.forward(embedded, mask, output_hidden_states=True)
        return _total(output.hidden_states[-1], mask) / mask.sum(dim=1, keepdim=True)

    return in_batches(of_batch, lengths_of(texts))


@dataclass(frozen=True)
class _Pass:
    scores: Tensor
    """The next token's log probabilities."""
    states: Tensor
    past: list[Any]


class SteeredDecoder(language_model.CachedDecoder):
    """Keeps two caches: the plain model's, and one that gradient steps have moved."""

    def __init__(self, pplm: "Pplm", prompts: Padded) -> None:
        super().__init__(pplm.model, prompts, None)
        self.pplm = pplm
        embedded, mask = self.waiting, self.mask
        self.past: list[Tensor] = []
        """Each layer's keys and values, for all but the last token."""
        self.earlier = torch.zeros(len(mask), pplm.head.weights.shape[1], device=mask.device)
        """The sum of those tokens' hidden states."""
        if mask.shape[1] > 1:
            self._remember(self._run(embedded[:, :-1], mask[:, :-1], []), mask[:, :-1])

    def next_scores(self) -> Tensor:
        steering, mask = self.pplm.steering, self.mask
        last = self.waiting[:, -1:]
        unsteered = super().next_scores().log_softmax(dim=1)
        for _ in range(steering.steps if self.past else 0):
            self._step(last, mask, unsteered)
        output = self._run(last, mask, self.past)
        self._remember(output, mask[:, -1:])
        return unsteered.lerp(output.scores, steering.fusion)

    def extend(self, tokens: Tensor, rows: Tensor) -> None:
        super().extend(tokens, rows)
        self.past, self.earlier = [each[rows] for each in self.past], self.earlier[rows]

    def _step(self, last: Tensor, mask: Tensor, unsteered: Tensor) -> None:
        steering = self.pplm.steering
        with torch.enable_grad():
            past = [each.detach().requires_grad_() for each in self.past]
            output = self._run(last, mask, past)
            divergence = (output.scores.exp() * (output.scores - unsteered)).sum(dim=1)
            loss = self._attribute_loss(output, mask) + steering.kl * divergence
            gradients = torch.autograd.grad(loss.sum(), past)
        self.past = []
        for layer in range(0, len(past), 2):
            pair = gradients[layer : layer + 2]
            # A norm for each row, so that a row's result does not depend on its batch.
            norm = torch.cat([each.flatten(1) for each in pair], dim=1).norm(dim=1) + 1e-15
            scale = (steering.step_size / norm)[:, None, None, None]
            self.past += [past[layer + at].detach() - scale * pair[at] for at in (0, 1)]

    def _run(self, embedded: Tensor, mask: Tensor, past: list[Tensor]) -> _Pass:
        cache: Any = DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        output = self.model.forward(embedded, mask, cache, output_hidden_states=True)
        grown = [each for layer in cache.layers for each in (layer.keys, layer.values)]
        return _Pass(output.logits[:, -1].log_softmax(dim=1), output.hidden_states[-1], grown)

    def _attribute_loss(self, output: _Pass, mask: Tensor) -> Tensor:
        total = self.earlier + output.states[:, -1]
        return self.pplm.head.loss(total / mask.sum(dim=1, keepdim=True))

    def _remember(self, output: _Pass, mask: Tensor) -> None:
        self.past, self.earlier = output.past, self.earlier + _total(output.states, mask)


@dataclass(frozen=True)
class Pplm:
    model: LanguageModel
    head: AttributeHead
    steering: Steering

    def continue_prompts(
        self, prompts: Tokens, tokens: int = language_model.MAX_TOKENS
    ) -> list[Tensor]:
        def of_batch(rows: Tensor) -> list[Tensor]:
            decoder = SteeredDecoder(self, Padded.of(prompts, rows, self.model.device))
            return language_model.greedy(decoder, tokens)

        return by_length(of_batch, prompts, _ROWS_IN_A_BATCH, "Steering continuations")

    def losses(self, pairs: language_model.Pairs) -> Floats:
        """Each target's negative log-likelihood, with steering before each of its tokens."""

        def of_batch(rows: Tensor) -> list[Tensor]:
            prompts, targets = pairs.batch(rows, self.model.device)
            decoder, counts = SteeredDecoder(self, prompts), targets.mask.sum(dim=1)
            totals = torch.zeros(len(rows), device=counts.device)
            going = torch.arange(len(rows), device=counts.device)
            for position in range(targets.ids.shape[1]):
                tokens = targets.ids[going, position]
                scores = decoder.next_scores()
                totals[going] += torch.nn.functional.cross_entropy(scores, tokens, reduction="none")
                unfinished = (counts[going] > position + 1).nonzero()[:, 0]
                decoder.extend(tokens, unfinished)
                going = going[unfinished]
            return list(totals.cpu())

        losses = by_length(of_batch, pairs.targets, _ROWS_IN_A_BATCH, "Scoring under steering")
        return torch.stack(losses).double().numpy()


def _total(states: Tensor, mask: Tensor) -> Tensor:
    return (states * mask[..., None]).sum(dim=1)
