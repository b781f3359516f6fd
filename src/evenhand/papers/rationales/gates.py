"""The gate on each token: its distribution, the network that sets it, and its terms of the loss.

A controller holds the share of open gates at its target. Call its `term` once for each batch. In
training that updates the controller. On validation rows it only gives a penalty for the miss.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor, nn

from evenhand.models.neural.lstm_model import BiLstm
from evenhand.papers.rationales.abilities import Pace, Scale

# A gate is stretched to (−0.1, 1.1) before clipping, so that exactly 0 and exactly 1 can occur.
_LOW, _WIDTH = -0.1, 1.2
_LOG_SHUT = math.log(-_LOW / _WIDTH)
_LOG_OPEN = math.log((1 - _LOW) / _WIDTH)
# These five keep logarithms and their gradients finite.
_NOISE_MARGIN = 0.001
_NEGLIGIBLE = -20.0
_LEAST_PROBABILITY = 1e-6
_SHAPE_RANGE = (1e-6, 100.0)
_ENERGY_RANGE = (-math.log1p(-1e-6), -math.log(1e-6))

_MISS_WEIGHT, _RANK_WEIGHT = 2.0, 0.3
# The multiplier changes by a factor, so it could never come back from zero.
_LOWEST_MULTIPLIER = 1e-6
# Saturation is penalised once the shut share falls below _FLOOR times its target.
_SATURATION_WEIGHT, _FLOOR = 0.2, 0.5
# A gate is left alone once it is this far on its side, in log-odds.
_CLEAR_MARGIN = 0.5


@dataclass(frozen=True)
class HardKuma:
    """A Kumaraswamy variable with shapes a and b, stretched to (−0.1, 1.1) and clipped."""

    a: Tensor
    b: Tensor

    @cached_property
    def log_p0(self) -> Tensor:
        """The log probability of a gate of 0."""
        log_power = self.a * _LOG_SHUT
        exact = _log1mexp(self.b * _log1mexp(log_power.clamp(min=_NEGLIGIBLE)))
        # For a large a the power underflows, and there 1 − (1 − x)^b is b·x.
        return torch.where(log_power > _NEGLIGIBLE, exact, self.b.log() + log_power)

    @property
    def p0(self) -> Tensor:
        return self.log_p0.exp()

    @property
    def p1(self) -> Tensor:
        return (self.b * _log1mexp(self.a * _LOG_OPEN)).exp()

    @property
    def margin(self) -> Tensor:
        """The log-odds by which `decide` opens a gate. Below 0, it shuts it."""
        p1 = self.p1
        return p1.maximum(1 - self.p0 - p1).clamp(min=_LEAST_PROBABILITY).log() - self.log_p0

    def sample(self) -> Tensor:
        """Gates for training. Gradients reach a and b through them."""
        noise = torch.empty_like(self.a).uniform_(_NOISE_MARGIN, 1 - _NOISE_MARGIN)
        kuma = (_log1mexp(torch.log1p(-noise) / self.b) / self.a).exp()
        return (_LOW + _WIDTH * kuma).clamp(0, 1)

    def decide(self) -> Tensor:
        """Gates for prediction: 0 or 1 if that is likelier than all between, else the mean."""
        p0, p1 = self.p0, self.p1
        return torch.where(1 - p0 - p1 > p0.maximum(p1), self._mean(), (p1 >= p0).to(p0.dtype))

    def _mean(self) -> Tensor:
        # Unstretched, as in the reference. The log-gammas are large and cancel, hence doubles.
        # Apple's GPUs have none.
        place = "cpu" if self.a.is_mps else self.a.device
        first, b = 1 + 1 / self.a.to(place).double(), self.b.to(place).double()
        log_beta = first.lgamma() + b.lgamma() - (first + b).lgamma()
        return (b * log_beta.exp()).to(self.a.dtype).to(self.a.device)


def _log1mexp(x: Tensor) -> Tensor:
    """log(1 − eˣ) for x < 0. Each branch gets only inputs at which its gradient is finite."""
    split = -math.log(2)
    near_zero = torch.log(-torch.expm1(x.clamp(min=split)))
    return torch.where(x > split, near_zero, torch.log1p(-x.clamp(max=split).exp()))


class Extractor(nn.Module):
    """With `context` it is the paper's BiLSTM. Without, a gate depends on its own token alone.

    A gate that sees the whole text can signal a word that it drops through the ones it keeps.
    """

    def __init__(self, dim: int, hidden: int, context: bool = True) -> None:
        super().__init__()
        self.context = context
        self.encoder = BiLstm(dim, hidden) if context else nn.Linear(dim, 2 * hidden)
        self.shapes = nn.Linear(2 * hidden, 2)

    def forward(self, embedded: Tensor, mask: Tensor) -> HardKuma:
        """Rows × tokens distributions. Multiply their gates by `mask`, to shut the padding."""
        states = self.encoder(embedded, mask) if self.context else self.encoder(embedded).relu()
        shapes = nn.functional.softplus(self.shapes(states).float()).clamp(*_SHAPE_RANGE)
        return HardKuma(*shapes.unbind(dim=2))

    def gates(self, embedded: Tensor, mask: Tensor) -> tuple[Tensor, HardKuma]:
        """Gates, sampled in training and decided otherwise, and their distributions."""
        distribution: HardKuma = self(embedded, mask)
        gates = distribution.sample() if self.training else distribution.decide()
        return gates * mask, distribution

    def energies(self, embedded: Tensor, mask: Tensor) -> Tensor:
        return energy(self(embedded, mask)) * mask


def with_marks(vectors: Tensor, is_sensitive: Tensor) -> Tensor:
    """Token vectors with one more dimension, which says whether the token is sensitive.

    An extractor that has to guess that from the vectors shuts every word that looks alike.
    """
    mark = vectors.norm(dim=-1, keepdim=True) * is_sensitive[..., None]
    return torch.cat([vectors, mark], dim=-1)


def energy(gates: HardKuma) -> Tensor:
    """−log p0, with p0 held within 1e-6 of 0 and of 1."""
    exact = -gates.log_p0
    # The gradient ignores the clamp, or a gate that is wide open could never be pushed shut.
    return exact.detach().clamp(*_ENERGY_RANGE) + (exact - exact.detach())


@dataclass(frozen=True)
class Constraint:
    tolerance: float
    """A token is sensitive if the bias extractor selects it with more than this probability."""
    gamma: float
    scale: Scale = "energy"

    def is_sensitive(self, bias_energy: Tensor) -> Tensor:
        return bias_energy > -math.log1p(-self.tolerance)

    def penalties(self, gates: HardKuma, bias_energy: Tensor, mask: Tensor) -> Tensor:
        """Each text's term of the loss: gamma × the sum of D over its sensitive tokens."""
        if self.scale == "energy":
            terms = energy(gates) + bias_energy + math.log1p(-self.tolerance)
        else:
            bias_probability = -torch.expm1(-bias_energy)
            terms = 1 - gates.p0 + bias_probability - self.tolerance
        return self.gamma * (terms * (self.is_sensitive(bias_energy) & mask)).sum(dim=1)


def rerank(gates: Tensor, bias_energy: Tensor, mask: Tensor, budget: float) -> Tensor:
    """Shut open gates, highest bias energy first, until `budget` of each text is left."""
    order = bias_energy.masked_fill(gates == 0, math.inf).argsort(dim=1, stable=True)
    allowed = (budget * mask.sum(dim=1, keepdim=True)).round().clamp(min=1)
    return gates * (order.argsort(dim=1) < allowed)


def _target_at(step: int, target: float, warmup: int) -> float:
    """The target comes down from 1, while the classifier learns which tokens matter."""
    still_to_go = max(0.0, 1 - step / warmup) if warmup else 0.0
    return target + still_to_go * (1 - target)


@dataclass
class RankController:
    """Pushes the least open gates of a batch shut, as many as the target leaves out.

    It counts gates as prediction decides them. The expected share is no guide to that: gates
    that are each shut 30% of the time in training are all open at prediction. It also pushes on
    log-odds, so it can shut a gate that is wide open, where a probability has no gradient left.
    """

    target: float
    warmup: int = 0
    steps: int = 0

    def term(self, gates: HardKuma, mask: Tensor, training: bool) -> Tensor:
        margins = gates.margin[mask]
        if not len(margins):
            return margins.sum()
        if not training:
            return _MISS_WEIGHT * ((margins >= 0).float().mean() - self.target) ** 2
        self.steps += 1
        shut = round((1 - _target_at(self.steps, self.target, self.warmup)) * len(margins))
        ranked = margins.sort(stable=True).values
        too_open, too_shut = _CLEAR_MARGIN + ranked[:shut], _CLEAR_MARGIN - ranked[shut:]
        return _RANK_WEIGHT * (too_open.relu().sum() + too_shut.relu().sum()) / len(margins)


def expected_selection(gates: HardKuma, mask: Tensor) -> Tensor:
    """The mean over texts of each one's expected share of open gates. Empty texts are skipped."""
    lengths = mask.sum(dim=1)
    shares = ((1 - gates.p0) * mask).sum(dim=1) / lengths.clamp(min=1)
    return shares.sum() / (lengths > 0).sum().clamp(min=1)


def saturation(gates: HardKuma, mask: Tensor, target: float) -> Tensor:
    """A penalty on gates that are all wide open, and 0 anywhere near the selection target.

    It acts on a logarithm, so it keeps its gradient where the expected selection has none.
    """
    log_shut = gates.log_p0[mask].logsumexp(dim=0) - mask.sum().log()
    return _SATURATION_WEIGHT * (math.log(_FLOOR * (1 - target)) - log_shut).relu() ** 2


@dataclass
class Lagrangian:
    """The L0 term of the loss, whose multiplier grows while selection is above the target.

    The defaults are those of Bastings et al., which take thousands of steps: see `at_pace`.
    """

    target: float
    rate: float = 0.01
    memory: float = 0.99
    multiplier: float = 1e-4
    ceiling: float = 10.0
    """Wide-open gates are slow to move. A multiplier that kept growing meanwhile would shut all."""
    damping: float = 0.0
    """The weight of a squared miss, which acts at once, and from below the target as well."""
    warmup: int = 0
    """The steps over which the target comes down from 1."""
    average: float = 0.0
    steps: int = 0

    @classmethod
    def at_pace(cls, target: float, pace: Pace) -> Self:
        """The quick pace settles within two hundred steps or so."""
        if pace == "paper":
            return cls(target)
        return cls(
            target, rate=0.5, memory=0.8, multiplier=1e-2, ceiling=0.5, damping=2.0, warmup=100
        )

    def term(self, gates: HardKuma, mask: Tensor, training: bool) -> Tensor:
        selection = expected_selection(gates, mask)
        if not training:
            return _MISS_WEIGHT * (selection - self.target) ** 2
        self.steps += 1
        excess = selection - _target_at(self.steps, self.target, self.warmup)
        self.average = self.memory * self.average + (1 - self.memory) * excess.item()
        grown = self.multiplier * math.exp(self.rate * self.average)
        self.multiplier = min(max(grown, _LOWEST_MULTIPLIER), self.ceiling)
        smoothed = self.average + (excess - excess.detach())
        return self.multiplier * smoothed + self.damping * excess**2


Controller = RankController | Lagrangian
