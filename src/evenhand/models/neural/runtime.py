"""Where a network runs, in what precision and with what seed, and its file of weights."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeVar

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from evenhand.errors import InputError

Device = Literal["auto", "cpu", "cuda"]
Network = TypeVar("Network", bound=nn.Module)

_FILE = "weights.safetensors"


def choose_device(choice: Device = "auto") -> torch.device:
    if choice == "cuda" and not torch.cuda.is_available():
        raise InputError("device=cuda was asked for, but torch finds no GPU. Use device=cpu.")
    return torch.device("cuda" if choice != "cpu" and torch.cuda.is_available() else "cpu")


def device_of(network: torch.nn.Module) -> torch.device:
    return next(network.parameters()).device


def mixed_precision(device: torch.device, on_cpu: bool = False) -> torch.autocast:
    """bfloat16 on a GPU that has it. Unlike float16, it needs no scaling of the loss."""
    on_gpu = device.type == "cuda"
    enabled = torch.cuda.is_bf16_supported(including_emulation=False) if on_gpu else on_cpu
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


def scoring_precision() -> torch.autocast:
    """Exact, unless the user trades the scores' third digit for speed on a CPU."""
    is_asked = os.environ.get("EVENHAND_SCORE_BFLOAT16") == "1"
    return torch.autocast("cpu", torch.bfloat16, enabled=is_asked)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch inside the block, and give the caller's random state back after it."""
    on_gpu = device.type == "cuda"
    with torch.random.fork_rng(devices=[device] if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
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
