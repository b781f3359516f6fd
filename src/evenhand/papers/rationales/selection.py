"""Terms of the loss that hold the share of open gates at its target.

Call a controller's `term` once for each batch. In training it updates the controller. On
validation rows it changes nothing, and returns a penalty for missing the target.
"""

import math
from dataclasses import dataclass
from typing import Self

from torch import Tensor

from evenhand.papers.rationales.abilities import Pace
from evenhand.papers.rationales.gates import HardKuma

_MISS_WEIGHT, _RANK_WEIGHT = 2.0, 0.3
# The multiplier changes by a factor, so it could never come back from zero.
_LOWEST_MULTIPLIER = 1e-6
# Saturation is penalised once the shut share falls below _FLOOR times its target.
_SATURATION_WEIGHT, _FLOOR = 0.2, 0.5
# A gate is left alone once it is this far on its side, in log-odds.
_CLEAR_MARGIN = 0.5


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
