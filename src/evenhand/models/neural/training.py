"""What every network shares: its device, its batches, the training loop, and saving weights."""

import math
import os
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TypeVar

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from evenhand import progress
from evenhand.arrays import Bools, Floats
from evenhand.data.dataset import Attribute, Dataset
from evenhand.devices import Device as Device
from evenhand.devices import wanted_device
from evenhand.errors import InputError
from evenhand.models.base import AdversaryPlan

Network = TypeVar("Network", bound=nn.Module)

_FILE = "weights.safetensors"

# Sorting by length saves padding. Sorting only within pools keeps each epoch's batches different.
_BATCHES_IN_A_POOL = 50
# Bounds the memory of scoring, whatever the texts' lengths.
_TOKENS_IN_A_BATCH = 2048
_ADVERSARY_HIDDEN = 64
# An adversary that lags is fooled by features that only move the group somewhere else.
_ADVERSARY_LR = 0.01


def choose_device(choice: Device = "auto") -> torch.device:
    """`auto` is an NVIDIA GPU, or else Apple's, or else the CPU."""
    found = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    if (wanted := wanted_device(choice)) == "auto":
        return torch.device(next(name for name in found if found[name]))
    if not found[wanted]:
        raise InputError(f"device={wanted} was asked for, but torch finds no GPU. Use device=cpu.")
    return torch.device(wanted)


def device_of(network: torch.nn.Module) -> torch.device:
    return next(network.parameters()).device


def mixed_precision(device: torch.device, on_cpu: bool = False) -> torch.autocast:
    """bfloat16 on an NVIDIA GPU that has it. Unlike float16, it needs no scaling of the loss."""
    if device.type == "cuda":
        enabled = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.autocast("cuda", torch.bfloat16, enabled=enabled)
    return torch.autocast("cpu", torch.bfloat16, enabled=on_cpu and device.type == "cpu")


def scores_in_bfloat16() -> bool:
    return os.environ.get("EVENHAND_SCORE_BFLOAT16") == "1"


def scoring_precision() -> torch.autocast:
    """Exact, unless the user trades the scores' third digit for speed on a CPU."""
    return torch.autocast("cpu", torch.bfloat16, enabled=scores_in_bfloat16())


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch inside the block, and give the caller's random state back after it."""
    gpus, kind = ([], "cuda") if device.type == "cpu" else ([device], device.type)
    with torch.random.fork_rng(gpus, device_type=kind):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.get_device_module(kind).manual_seed(seed)
        yield


def write_network(network: nn.Module, folder: Path) -> None:
    # Copies, because the weights may be views of one block of memory, which safetensors refuses.
    weights = {name: value.to("cpu", copy=True) for name, value in network.state_dict().items()}
    save_file(weights, folder / _FILE)


def read_network(folder: Path, build: Callable[[dict[str, Tensor]], Network]) -> Network:
    """Load the saved weights into the network that `build` sizes from them."""
    weights = load_file(folder / _FILE)
    # Layers draw random weights as they are built, and loading must not use up the caller's.
    with torch.random.fork_rng(devices=[]):
        network = build(weights)
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise ValueError("its settings do not fit the weights") from error
    return network.to(choose_device()).eval()


def shift_logits(layer: nn.Linear, classes: Bools, log_odds: float) -> None:
    """Raise the logits of these classes, in place."""
    layer.bias.data += log_odds * torch.tensor(classes, device=layer.bias.device)


def set_weights(layer: nn.Linear, weights: Floats, intercepts: Floats) -> None:
    layer.load_state_dict({"weight": torch.tensor(weights), "bias": torch.tensor(intercepts)})


def shuffled_batches(rows: int, size: int) -> list[Tensor]:
    return list(torch.split(torch.randperm(rows), size))


def batches_by_length(lengths: Tensor, size: int) -> list[Tensor]:
    """Shuffled batches, each of rows of similar length."""
    batches: list[Tensor] = []
    for pool in shuffled_batches(len(lengths), size * _BATCHES_IN_A_POOL):
        batches += torch.split(pool[lengths[pool].argsort(stable=True)], size)
    return [batches[index] for index in torch.randperm(len(batches))]


def batches_of_one_length(lengths: Tensor, size: int) -> list[Tensor]:
    """Shuffled batches that need no padding. The last of each length may be small."""
    shuffled = torch.randperm(len(lengths))
    runs = _runs_of_one_length(shuffled[lengths[shuffled].argsort(stable=True)], lengths)
    batches = [batch for run in runs for batch in torch.split(run, size)]
    return [batches[index] for index in torch.randperm(len(batches))]


def lengths_of(sequences: Sequence[Sized]) -> Tensor:
    return torch.tensor([len(sequence) for sequence in sequences], dtype=torch.int64)


def padded(sequences: Sequence[Sequence[int]], width: int, filler: int = 0) -> Tensor:
    """Rows × width, cut or filled on the right."""
    rows = [[*row[:width], *[filler] * (width - len(row))] for row in sequences]
    return torch.tensor(rows, dtype=torch.int64).reshape(len(rows), width)


def in_batches(forward: Callable[[Tensor], Tensor], lengths: Tensor, pad: bool = True) -> Tensor:
    """Call `forward` on row numbers, in batches of bounded size, and restore the rows' order.

    Without `pad`, a batch holds rows of one length only.
    """
    order = lengths.argsort(descending=True, stable=True)
    outputs = []
    with torch.no_grad(), progress.step("Scoring texts", len(order)) as advance:
        for waiting in [order] if pad else _runs_of_one_length(order, lengths):
            while len(waiting):
                size = max(1, _TOKENS_IN_A_BATCH // max(1, int(lengths[waiting[0]])))
                rows, waiting = waiting[:size], waiting[size:]
                outputs.append(forward(rows).cpu())
                advance(len(rows))
    return torch.cat(outputs)[order.argsort()]


def mean_over_batches(batch_mean: Callable[[Tensor], Tensor], lengths: Tensor, size: int) -> float:
    """The mean over all rows of what `batch_mean` gives for a batch."""
    batches = torch.split(lengths.argsort(stable=True), size)
    return sum(batch_mean(rows).item() * len(rows) for rows in batches) / len(lengths)


def _runs_of_one_length(order: Tensor, lengths: Tensor) -> list[Tensor]:
    counts = torch.unique_consecutive(lengths[order], return_counts=True)[1]
    return list(torch.split(order, counts.tolist()))


@dataclass(frozen=True)
class Objective:
    """The batches and losses that `train_network` minimises."""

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
            weights = network.state_dict()
            best = {name: value.to("cpu", copy=True) for name, value in weights.items()}
        elif epochs_since_best == patience:
            break
    # Free the gradients, which take as much memory as the weights.
    network.zero_grad()
    if best:
        network.load_state_dict(best)
    return losses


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


def row_weights(weights: Floats) -> Tensor:
    """Weights scaled to a mean of one, so that their unit does not act as a learning rate."""
    return torch.tensor(weights / weights.mean(), dtype=torch.float32)


def weighted_cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    # Dividing by the batch's own total weight would cancel the weights in small batches.
    losses = nn.functional.cross_entropy(logits.float(), labels.to(logits.device), reduction="none")
    return (losses * weights.to(logits.device)).mean()


def loss_on(data: Dataset, logits: Tensor) -> float:
    """The weighted cross-entropy of a whole dataset, from a row of logits for each of its rows."""
    labels, weights = torch.tensor(data.labels), row_weights(data.weights)
    return weighted_cross_entropy(logits, labels, weights).item()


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
    """Train in place by gradient reversal (Ganin and Lempitsky, 2015).

    The last weights stay, since the epoch of best task loss hides the least.
    """
    attribute = Attribute.of(train)
    labels, weights = torch.tensor(train.labels), row_weights(train.weights)
    groups = torch.tensor(attribute.shares, dtype=torch.float32)
    group_weights = row_weights(attribute.weights(train, plan.within_label))
    hidden, outputs = _ADVERSARY_HIDDEN, len(attribute.names)
    layers = nn.Linear(learner.width, hidden), nn.ReLU(), nn.Linear(hidden, outputs)
    adversary = nn.Sequential(*layers).to(device_of(learner.network))
    optimiser = torch.optim.Adam(adversary.parameters(), _ADVERSARY_LR)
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
