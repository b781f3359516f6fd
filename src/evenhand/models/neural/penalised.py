"""Adam with an L1 penalty, for networks whose cost is the update and not the layers."""

import torch
from torch import Tensor, nn


class PenalisedAdam:
    """Equal to adding `l1 * |weights|` to the loss, clipping the gradient, and a step of Adam.

    Every weight moves at every step, so the time goes on passes over memory. This makes three:
    the penalty's gradient, the norm, and a fused step that also applies the clipping.
    """

    def __init__(
        self, network: nn.Module, lr: float, l1: float, weight_decay: float, clip: float
    ) -> None:
        weights = list(network.parameters())
        self._l1, self._clip = l1, clip
        self._weights = nn.utils.parameters_to_vector(weights).detach()
        self._gradient = self._weights.grad = torch.zeros_like(self._weights)
        # The network's own tensors become views, so that each pass is one call.
        sizes = [weight.numel() for weight in weights]
        parts = torch.split(self._weights, sizes), torch.split(self._gradient, sizes)
        for weight, values, gradient in zip(weights, *parts, strict=True):
            weight.data, weight.grad = values.view_as(weight), gradient.view_as(weight)
        self._adam = torch.optim.Adam([self._weights], lr, weight_decay=weight_decay, fused=True)

    def penalty(self) -> float:
        return self._l1 * self._weights.abs().sum().item()

    def __call__(self, loss: Tensor) -> None:
        # The gradient is held in units of l1, in which the penalty's part is just the sign.
        unit = self._l1 or 1.0
        if self._l1:
            torch.sign(self._weights, out=self._gradient)
        else:
            self._gradient.zero_()
        torch.autograd.backward(loss / unit)
        divisor = self._gradient.new_ones(())
        if self._clip:
            norm = self._gradient.dot(self._gradient).sqrt() * unit
            divisor = ((norm + 1e-6) / self._clip).clamp(min=1)
        # Fused Adam divides by this as it reads. It is how torch's own GradScaler unscales.
        self._adam.grad_scale = divisor / unit  # type: ignore[attr-defined]
        self._adam.step()
