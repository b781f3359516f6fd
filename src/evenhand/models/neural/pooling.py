"""How a model saved by sentence-transformers makes one vector of its encoder's last states."""

import io
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from evenhand.errors import InputError, first_line
from evenhand.models.neural.hub import Source

# Before version 6 there was a switch for each mode. Their vectors are joined in this order.
_SWITCHES = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
_USUAL_MODULES = [{"type": "Pooling", "path": "1_Pooling"}]
_ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "SiLU", "Sigmoid")


@dataclass(frozen=True, eq=False)
class Pooling:
    modes: tuple[str, ...] = ("mean",)
    layers: tuple[Callable[[Tensor], Tensor], ...] = ()
    """What is done to the pooled vector, in order."""
    size: int | None = None
    """How many of the vector's numbers are kept."""
    prompt: str = ""
    """It goes before every text."""
    pools_prompt: bool = True
    is_lower_cased: bool = False
    length: int | None = None
    """The most tokens to read. From version 6 on, only the tokenizer's settings say."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """All that this was read from. There are none for a plain encoder."""

    @classmethod
    def read(cls, source: Source) -> Self:
        files = _Files(source)
        try:
            return cls._read(files)
        except (ValueError, LookupError, TypeError, AttributeError, SafetensorError) as error:
            raise InputError(
                f"Cannot embed texts with {source.name} as sentence-transformers does "
                f"({first_line(error)}). Choose another encoder."
            ) from error

    @classmethod
    def _read(cls, files: "_Files") -> Self:
        pooling: dict[str, Any] = {}
        layers: list[Callable[[Tensor], Tensor]] = []
        for module in files.json("modules.json") or _USUAL_MODULES:
            kind, folder = module["type"].rpartition(".")[2], module["path"]
            if kind == "Pooling":
                pooling = files.json(f"{folder}/config.json")
            elif kind == "Dense":
                layers += _dense(files, folder)
            elif kind == "Normalize":
                layers.append(partial(torch.nn.functional.normalize, dim=1))
            elif kind not in ("Transformer", "Dropout"):
                raise ValueError(f"evenhand does not have its module {kind}")
        encoder = files.json("sentence_bert_config.json")
        whole = files.json("config_sentence_transformers.json")
        prompt = whole["prompts"][name] if (name := whole.get("default_prompt_name")) else ""
        return cls(
            modes=_modes(pooling),
            layers=tuple(layers),
            size=whole.get("truncate_dim"),
            prompt=prompt or "",
            pools_prompt=pooling.get("include_prompt", True),
            is_lower_cased=bool(encoder.get("do_lower_case")),
            length=encoder.get("max_seq_length"),
            files=files.contents,
        )

    def write(self, folder: Path) -> None:
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

    def __call__(self, states: Tensor, mask: Tensor) -> Tensor:
        """From texts × tokens × states, and a mask of the tokens to pool, to texts × numbers."""
        vectors = torch.cat([_pooled(mode, states, mask) for mode in self.modes], dim=1).cpu()
        for layer in self.layers:
            vectors = layer(vectors).float()
        return vectors[:, : self.size]


class _Files:
    """Reads a model's files, and keeps each so that a saved model can hold a copy."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.contents: dict[str, bytes] = {}

    def bytes(self, name: str) -> bytes | None:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise ValueError(f"{name} lies outside its folder")
        if file := self._source.file(name):
            self.contents[name] = file.read_bytes()
        return self.contents.get(name)

    def json(self, name: str) -> Any:
        return json.loads(self.bytes(name) or "{}")


def _modes(config: dict[str, Any]) -> tuple[str, ...]:
    switched_on = [mode for mode, switch in _SWITCHES.items() if config.get(switch)]
    named = config.get("pooling_mode") or switched_on or "mean"
    modes = (named,) if isinstance(named, str) else tuple(named)
    if unknown := [mode for mode in modes if mode not in _SWITCHES]:
        raise ValueError(f'evenhand does not have the pooling mode "{unknown[0]}"')
    return modes


def _dense(files: _Files, folder: str) -> list[Callable[[Tensor], Tensor]]:
    config = files.json(f"{folder}/config.json")
    activation = config.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in _ACTIVATIONS or config.get("use_residual"):
        raise ValueError(f"evenhand does not have the kind of layer in {folder}")
    if content := files.bytes(f"{folder}/model.safetensors"):
        weights = safetensors.torch.load(content)
    elif content := files.bytes(f"{folder}/pytorch_model.bin"):
        weights = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    else:
        raise ValueError(f"{folder} has no weights")
    named = {name.removeprefix("linear."): each.float() for name, each in weights.items()}
    linear = partial(torch.nn.functional.linear, weight=named["weight"], bias=named.get("bias"))
    return [linear, getattr(torch.nn, activation)()]


def _pooled(mode: str, states: Tensor, mask: Tensor) -> Tensor:
    rows = torch.arange(len(states), device=states.device)
    places = mask * torch.arange(1, mask.shape[1] + 1, device=mask.device)
    if mode in ("cls", "lasttoken"):
        return states[rows, (mask if mode == "cls" else places).argmax(dim=1)]
    if mode == "max":
        return states.masked_fill(mask[..., None] == 0, -1e9).amax(dim=1)
    weights = (places if mode == "weightedmean" else mask)[..., None]
    total = weights.sum(dim=1).clamp(min=1)
    return (states * weights).sum(dim=1) / (total.sqrt() if "sqrt" in mode else total)
