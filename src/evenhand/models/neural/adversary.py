"""Adversarial training by gradient reversal (Ganin and Lempitsky, 2015)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

import torch
from torch import Tensor, nn

from evenhand.data.dataset import Attribute, Dataset
from evenhand.models.abilities import AdversaryPlan
from evenhand.models.neural.runtime import device_of
from evenhand.models.neural.training import (
    Objective,
    row_weights,
    train_network,
    weighted_cross_entropy,
)

_HIDDEN = 64
# An adversary that lags is fooled by features that only move the group somewhere else.
_LR = 0.01


@dataclass(frozen=True)
class Learner:
    """The network that is trained against the adversary, and how to run and update it."""

    network: nn.Module
    width: int
    batches: Callable[[], Sequence[Tensor]]
    forward: Callable[[Tensor], tuple[Tensor, Tensor]]
    """From row numbers to their features, `width` wide, and their logits."""
    update: Callable[[Tensor], None]
    cpu_bfloat16: bool = False


def reverse_gradient(features: Tensor, weight: float) -> Tensor:
    """The same values, whose gradient is multiplied by −`weight`."""
    return features.detach() - weight * (features - features.detach())


def train_against_adversary(learner: Learner, train: Dataset, plan: AdversaryPlan) -> None:
    """Train in place, and keep the last weights: the epoch of best task loss hides the least."""
    attribute = Attribute.of(train)
    labels, weights = torch.tensor(train.labels), row_weights(train.weights)
    groups = torch.tensor(attribute.shares, dtype=torch.float32)
    group_weights = row_weights(attribute.weights(train, plan.within_label))
    adversary = nn.Sequential(
        nn.Linear(learner.width, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, len(attribute.names))
    ).to(device_of(learner.network))
    optimiser = torch.optim.Adam(adversary.parameters(), _LR)
    steps, ramp = count(), plan.epochs * len(learner.batches()) / 2

    def loss(rows: Tensor) -> Tensor:
        features, logits = learner.forward(rows)
        guesses = adversary(reverse_gradient(features, plan.weight * min(1, next(steps) / ramp)))
        exposure = weighted_cross_entropy(guesses, groups[rows], group_weights[rows])
        return weighted_cross_entropy(logits, labels[rows], weights[rows]) + exposure

    def update(total: Tensor) -> None:
        learner.update(total)
        optimiser.step()
        optimiser.zero_grad()

    objective = Objective(learner.batches, loss, cpu_bfloat16=learner.cpu_bfloat16)
    train_network(learner.network, objective, update, "against the adversary", plan.epochs)
