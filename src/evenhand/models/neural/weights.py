"""Saving and loading a network's weights."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from evenhand.models.neural.devices import choose_device

Network = TypeVar("Network", bound=nn.Module)

_FILE = "weights.safetensors"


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
