"""The debiasing constraint (He, Wang, McAuley and Majumder, 2022), and its two ablations."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand.models.abilities import Scale
from evenhand.models.neural.rationale.hardkuma import HardKuma

_ENERGY_RANGE = (-math.log1p(-1e-6), -math.log(1e-6))


def energy(gates: HardKuma) -> Tensor:
    """−log p0, with p0 held within 1e-6 of 0 and of 1."""
    exact = -gates.log_p0
    # The gradient ignores the clamp, or a gate that is wide open could never be pushed shut.
    return exact.detach().clamp(*_ENERGY_RANGE) + (exact - exact.detach())


def selection_probability(energies: Tensor) -> Tensor:
    return -torch.expm1(-energies)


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
            terms = 1 - gates.p0 + selection_probability(bias_energy) - self.tolerance
        return self.gamma * (terms * (self.is_sensitive(bias_energy) & mask)).sum(dim=1)


def rerank(gates: Tensor, bias_energy: Tensor, mask: Tensor, budget: float) -> Tensor:
    """Shut open gates, highest bias energy first, until `budget` of each text is left."""
    order = bias_energy.masked_fill(gates == 0, math.inf).argsort(dim=1, stable=True)
    allowed = (budget * mask.sum(dim=1, keepdim=True)).round().clamp(min=1)
    return gates * (order.argsort(dim=1) < allowed)
