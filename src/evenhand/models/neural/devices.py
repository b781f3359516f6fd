"""Where a network runs, in what precision, and with which random numbers."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch

from evenhand.errors import InputError

Device = Literal["auto", "cpu", "cuda"]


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
