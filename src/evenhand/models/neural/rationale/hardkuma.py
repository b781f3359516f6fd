"""The HardKuma distribution (Bastings, Aziz and Titov, 2019): gates that can be exactly 0 or 1."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

_LOW, _WIDTH = -0.1, 1.2
_LOG_SHUT = math.log(-_LOW / _WIDTH)
_LOG_OPEN = math.log((1 - _LOW) / _WIDTH)
_NOISE_MARGIN = 0.001
_NEGLIGIBLE = -20.0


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
        first, b = 1 + 1 / self.a.double(), self.b.double()
        log_beta = first.lgamma() + b.lgamma() - (first + b).lgamma()
        return (b * log_beta.exp()).to(self.a.dtype)


def _log1mexp(x: Tensor) -> Tensor:
    """log(1 − eˣ) for x < 0. Each branch gets only inputs at which its gradient is finite."""
    split = -math.log(2)
    near_zero = torch.log(-torch.expm1(x.clamp(min=split)))
    return torch.where(x > split, near_zero, torch.log1p(-x.clamp(max=split).exp()))
