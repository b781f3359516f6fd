"""Holding the share of selected tokens to a target."""

import math
from dataclasses import dataclass
from typing import Self

from torch import Tensor

from evenhand.models.abilities import Pace
from evenhand.models.neural.rationale.hardkuma import HardKuma

_LOWEST_MULTIPLIER = 1e-6
_MISS_WEIGHT = 2.0
_SATURATION_WEIGHT, _FLOOR = 0.2, 0.5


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
    """The steps over which the target comes down from 1, while the reader learns what matters."""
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

    def step(self, selection: Tensor) -> Tensor:
        """Update the multiplier, and give the term. Call it once a training step, and only then."""
        self.steps += 1
        still_to_go = max(0.0, 1 - self.steps / self.warmup) if self.warmup else 0.0
        excess = selection - (self.target + still_to_go * (1 - self.target))
        self.average = self.memory * self.average + (1 - self.memory) * excess.item()
        grown = self.multiplier * math.exp(self.rate * self.average)
        self.multiplier = min(max(grown, _LOWEST_MULTIPLIER), self.ceiling)
        smoothed = self.average + (excess - excess.detach())
        return self.multiplier * smoothed + self.damping * excess**2

    def miss(self, selection: Tensor) -> Tensor:
        """The term for validation rows, which changes nothing: epochs off the target lose."""
        return _MISS_WEIGHT * (selection - self.target) ** 2
