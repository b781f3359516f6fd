"""Finding the tokens of a prompt that give its group away."""

import math
from collections import Counter
from typing import Self, cast

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression, Ridge
from torch import Tensor, nn

from evenhand.arrays import Ints
from evenhand.models.linear import logistic_regression
from evenhand.models.neural import training
from evenhand.models.neural.lstm_model import Examples, LstmTrainer
from evenhand.models.neural.vocabulary import Rows
from evenhand.papers.generation.language_model import LanguageModel
from evenhand.papers.generation.prompts import Prompts
from evenhand.papers.generation.settings import BIAS_PAIR, Gating
from evenhand.papers.rationales.abilities import BiasPlan
from evenhand.papers.rationales.gates import Extractor
from evenhand.papers.rationales.model import train_bias_network

_EMBEDDING_NORM = 4.0
_BIAS_PAIR_EPOCHS = 4
_INVERSE_PENALTY = 0.03
_KIND_PENALTY = 10.0
# At the default tolerance, the share of tokens that is sensitive is `bias_selection`.
_SENSITIVE_ENERGY = -math.log1p(-Gating.tolerance)
_LEAST_INFORMATION = 1e-6


def extractor_input(model: LanguageModel, ids: Tensor) -> Tensor:
    """Embeddings of one length, about GPT-2's, so that one learning rate suits every model."""
    return _EMBEDDING_NORM * nn.functional.normalize(model.embed(ids), dim=-1)


class TokenJudge(nn.Module):
    """Guesses the group from one token's embedding. The surer it is, the higher the energy.

    An extractor that reads whole prompts stops at the first cue that suffices, which is the name.
    This model sees one token at a time, so it has to learn every cue.

    A second regression predicts how much tokens of the same kind reveal, and the higher of the two
    figures counts. "Italian" says little where most persons are European, but it is the same kind
    of word as "Chinese".
    """

    scale: Tensor

    def __init__(self, width: int, groups: int) -> None:
        super().__init__()
        self.classifier = nn.Linear(width, groups)
        self.kind = nn.Linear(width, 1)
        self.register_buffer("scale", torch.ones(()))

    @classmethod
    def fit(cls, model: LanguageModel, train: Prompts, share: float) -> Self:
        """Learn from the training rows, and mark `share` of their prompts' tokens."""
        ids, groups, counts = _persons_using(model, train).T
        present, codes = np.unique(groups, return_inverse=True)
        # Groups weigh the same, or every token would seem to tell the commonest.
        weights = counts / np.bincount(codes, counts)[codes] * counts.sum() / len(present)
        vectors = extractor_input(model, torch.tensor(ids, device=model.device)).cpu().numpy()
        solver = logistic_regression(_INVERSE_PENALTY, max_iter=1000).fit(vectors, codes, weights)
        judge = cls(model.width, len(present)).requires_grad_(False)
        _copy_weights(solver, judge.classifier)
        distinct = torch.tensor(vectors[np.unique(ids, return_index=True)[1]])
        kinds = Ridge(_KIND_PENALTY).fit(distinct.numpy(), judge.information(distinct).numpy())
        _copy_weights(kinds, judge.kind)
        judge.to(model.device)
        used, places = torch.unique(torch.cat(model.encode(train.prompts)), return_inverse=True)
        told = judge.cue_strength(extractor_input(model, used.to(model.device))).cpu()[places]
        least = max(float(np.quantile(told.numpy(), 1 - share)), _LEAST_INFORMATION)
        judge.scale.fill_(_SENSITIVE_ENERGY / least)
        return judge

    def information(self, embedded: Tensor) -> Tensor:
        """In nats, how far the guess at each token's group is from an even one."""
        guess = self.classifier(embedded).log_softmax(dim=-1)
        told: Tensor = (guess.exp() * guess).sum(dim=-1) + math.log(guess.shape[-1])
        return told.clamp(min=0)

    def cue_strength(self, embedded: Tensor) -> Tensor:
        """The token's own information, or what is usual for its kind if that is more."""
        return torch.maximum(self.information(embedded), self.kind(embedded).squeeze(-1))

    def energies(self, embedded: Tensor, mask: Tensor) -> Tensor:
        return self.scale * self.cue_strength(embedded) * mask


BiasModel = Extractor | TokenJudge


def _copy_weights(fitted: LogisticRegression | Ridge, layer: nn.Linear) -> None:
    # For two groups there is one row of weights, and the first group's logit is 0.
    learned = np.atleast_2d(fitted.coef_), np.atleast_1d(fitted.intercept_)
    for own, weights in zip(layer.parameters(), learned, strict=True):
        own.zero_()[-len(weights) :] = torch.tensor(weights)


def _persons_using(model: LanguageModel, train: Prompts) -> Ints:
    """Rows of (token, group, persons). A person with many rows must not make a cue of a word.

    Continuations count too, since they name a group outright more often than prompts do.
    """
    texts = model.encode([a + b for a, b in zip(train.prompts, train.continuations, strict=True)])
    uses = {
        (token, group, unit)
        for ids, group, unit in zip(texts, train.groups.codes.tolist(), train.units, strict=True)
        for token in ids.tolist()
        if group >= 0
    }
    counts = Counter((token, group) for token, group, _ in uses)
    return np.array([(*pair, count) for pair, count in sorted(counts.items())])


def train_bias_model(
    model: LanguageModel, train: Prompts, validation: Prompts, gating: Gating
) -> BiasModel:
    if gating.recipe == BIAS_PAIR:
        return _train_bias_pair(model, train, validation, gating)
    return TokenJudge.fit(model, train, gating.bias_selection)


def _train_bias_pair(
    model: LanguageModel, train: Prompts, validation: Prompts, gating: Gating
) -> Extractor:
    known = [data.take(np.flatnonzero(data.groups.is_known)) for data in (train, validation)]
    used = torch.unique(torch.cat(model.encode([*known[0].prompts, *known[1].prompts])))
    # Row 0 of the table is padding, and the tokens that occur follow it.
    vectors = nn.functional.pad(extractor_input(model, used.to(model.device)), (0, 0, 1, 0))
    sizes = np.bincount(known[0].groups.codes, minlength=len(train.groups.names))

    def examples(data: Prompts) -> Examples:
        ids = [torch.searchsorted(used, each) + 1 for each in model.encode(data.prompts)]
        # Groups weigh the same, or naming the commonest would do nearly as well as reading.
        weights = (
            training.row_weights(1 / sizes[data.groups.codes].clip(min=1)) if ids else torch.ones(0)
        )
        return Examples(Rows(ids), torch.tensor(data.groups.matrix, dtype=torch.float32), weights)

    trainer = LstmTrainer(
        tune=False,
        hidden=gating.hidden,
        epochs=gating.epochs or _BIAS_PAIR_EPOCHS,
        lr=gating.lr,
        device=cast(training.Device, model.device.type),
    )
    plan = BiasPlan(
        gating.bias_selection, context=False, joint=False, within_label=False, pace="quick"
    )
    network = train_bias_network(trainer, vectors, (examples(known[0]), examples(known[1])), plan)
    return network.extractor.requires_grad_(False)
