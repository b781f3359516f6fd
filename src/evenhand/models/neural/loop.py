"""The training loop that every network shares."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from evenhand import progress
from evenhand.arrays import Floats
from evenhand.errors import InputError
from evenhand.models.neural.devices import device_of, mixed_precision


@dataclass(frozen=True)
class Objective:
    """What to learn from."""

    batches: Callable[[], Sequence[Tensor]]
    """One epoch's batches of row numbers."""
    loss: Callable[[Tensor], Tensor]
    """The loss of one batch."""
    validation_loss: Callable[[], float] | None = None
    """Without it, every epoch runs and the last weights stay."""
    cpu_bfloat16: bool = False


@dataclass(frozen=True)
class Descent:
    """The usual update: backpropagate, clip, step."""

    optimiser: torch.optim.Optimizer
    clip: float | None = None
    schedule: torch.optim.lr_scheduler.LRScheduler | None = None
    reuse_gradients: bool = False
    """Zero the gradients in place, which is quicker where a step fills in only a few rows."""

    def __call__(self, loss: Tensor) -> None:
        torch.autograd.backward(loss)
        if self.clip:
            weights = [each for group in self.optimiser.param_groups for each in group["params"]]
            nn.utils.clip_grad_norm_(weights, self.clip)
        self.optimiser.step()
        self.optimiser.zero_grad(set_to_none=not self.reuse_gradients)
        if self.schedule is not None:
            self.schedule.step()


def train_network(
    network: nn.Module,
    objective: Objective,
    update: Callable[[Tensor], None],
    title: str,
    epochs: int,
    patience: int | None = None,
) -> list[float]:
    """Train in place, restore the best epoch's weights, and give each epoch's validation loss.

    Training stops after `patience` epochs in a row that fail to beat the best.
    """
    losses: list[float] = []
    best: dict[str, Tensor] = {}
    for epoch in range(epochs):
        _run_epoch(network, objective, update, f"Training {title}, epoch {epoch + 1}")
        if objective.validation_loss is None:
            continue
        with torch.no_grad():
            losses.append(require_finite(objective.validation_loss(), title))
        epochs_since_best = epoch - losses.index(min(losses))
        if epochs_since_best == 0:
            best = {
                name: value.to("cpu", copy=True) for name, value in network.state_dict().items()
            }
        elif epochs_since_best == patience:
            break
    # Gradients are as large as the weights, and of no more use: `update` serves one call only.
    network.zero_grad()
    if best:
        network.load_state_dict(best)
    return losses


def row_weights(weights: Floats) -> Tensor:
    """Weights scaled to a mean of one, so that their unit does not act as a learning rate."""
    return torch.tensor(weights / weights.mean(), dtype=torch.float32)


def weighted_cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    # Dividing by the batch's own total weight would cancel the weights in small batches.
    losses = nn.functional.cross_entropy(logits.float(), labels.to(logits.device), reduction="none")
    return (losses * weights.to(logits.device)).mean()


def _run_epoch(
    network: nn.Module, objective: Objective, update: Callable[[Tensor], None], title: str
) -> None:
    batches = objective.batches()
    precision = mixed_precision(device_of(network), objective.cpu_bfloat16)
    network.train()
    with torch.enable_grad(), progress.step(title, len(batches)) as advance:
        for rows in batches:
            with precision:
                loss = objective.loss(rows)
            require_finite(loss.item(), title)
            update(loss)
            advance(1)
    network.eval()


def require_finite(loss: float, title: str) -> float:
    if not math.isfinite(loss):
        raise InputError(f"{title} diverged: the loss is {loss}. Set a lower lr.")
    return loss
