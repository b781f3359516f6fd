"""Loading Hugging Face checkpoints quietly: safetensors only, and never their own code."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import get_hf_file_metadata, hf_hub_url
from torch import nn
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import logging as transformers_logging

from evenhand import progress
from evenhand.errors import InputError, first_line, listing

# BERT's limit, for a configuration that names none.
_USUAL_LONGEST = 512
_SECONDS_TO_ANSWER = 10


class UnavailableError(InputError):
    """A checkpoint that cannot be found or read."""

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(f"{problem} {advice}".strip())
        self.problem = problem


@dataclass(frozen=True)
class Checkpoint:
    name: str
    network: Any
    tokenizer: Any
    has_head: bool
    """Whether the head was trained, rather than drawn at random just now."""

    @property
    def labels(self) -> list[str]:
        names = self.network.config.id2label
        return [str(names[index]) for index in sorted(names)]

    @property
    def longest(self) -> int:
        """The most tokens that the network has positions for."""
        positions: int = getattr(self.network.config, "max_position_embeddings", 0) or 0
        embeddings = getattr(self.network.base_model, "embeddings", None)
        table = getattr(embeddings, "position_embeddings", None)
        # RoBERTa's positions start after the padding id.
        if (padding := getattr(table, "padding_idx", None)) is not None:
            positions -= padding + 1
        return positions if positions > 0 else _USUAL_LONGEST


def load_checkpoint(name: str, kind: Any = AutoModelForSequenceClassification) -> Checkpoint:
    """Load by hub name or from a folder, on the CPU. `kind` is one of transformers' AutoModels."""
    source = str(Path(name).expanduser()) if name.startswith("~") else name
    # A missing head is drawn at random, which must not use up the caller's random numbers.
    with quiet(), progress.step(f"Loading {name}"), torch.random.fork_rng(devices=[]):
        is_local = Path(source).exists() or not _hub_offers(source)
        limits: dict[str, Any] = {"trust_remote_code": False, "local_files_only": is_local}
        try:
            config = AutoConfig.from_pretrained(source, **limits)
            tokenizer = AutoTokenizer.from_pretrained(source, **limits)
            network, report = kind.from_pretrained(
                source,
                config=config,
                use_safetensors=True,
                dtype=torch.float32,
                output_loading_info=True,
                **limits,
            )
        except Exception as error:  # the hub, tokenizers and safetensors share no base class
            raise _load_error(name, Path(source), error) from error
    _require_complete(name, network, tokenizer, set(report["missing_keys"]))
    if getattr(network.config, "pad_token_id", None) is None:
        # GPT-2 and its kin have no padding token, and refuse a batch until they are given one.
        network.config.pad_token_id = tokenizer.pad_token_id or tokenizer.eos_token_id or 0
    return Checkpoint(name, network.eval(), tokenizer, not report["missing_keys"])


def output_layer(network: Any) -> tuple[str, nn.Linear]:
    """The layer that gives the logits, and its path in the network."""
    for path, layer in reversed(list(network.named_modules())):
        is_output = isinstance(layer, nn.Linear) and layer.out_features == network.config.num_labels
        # A threshold is folded into the bias, and a decoder's head has none.
        if is_output and layer.bias is not None:
            return path, layer
    raise InputError(
        f"A {network.config.model_type} model cannot be fine-tuned here: its head is not a linear "
        "layer with a bias. Choose an encoder, such as hf:distilbert-base-uncased."
    )


@contextmanager
def quiet() -> Iterator[None]:
    """Hold back the libraries' logs and progress bars, and restore their settings afterwards."""
    loggers = [logging.getLogger(name) for name in ("transformers", "huggingface_hub")]
    levels = [logger.level for logger in loggers]
    had_bars = transformers_logging.is_progress_bar_enabled()
    with warnings.catch_warnings(action="ignore"):
        try:
            for logger in loggers:
                logger.setLevel(logging.CRITICAL)
            transformers_logging.disable_progress_bar()  # type: ignore[no-untyped-call]
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
            if had_bars:
                transformers_logging.enable_progress_bar()  # type: ignore[no-untyped-call]


def _hub_offers(name: str) -> bool:
    """Ask once. With no connection, transformers retries for minutes, even for a cached file."""
    try:
        get_hf_file_metadata(hf_hub_url(name, "config.json"), timeout=_SECONDS_TO_ANSWER)
    except Exception:  # whatever the cause, the cache is the only other place to look
        return False
    return True


def _require_complete(name: str, network: Any, tokenizer: Any, missing: set[str]) -> None:
    """transformers fills in absent weights and an absent vocabulary, and only logs it."""
    body = f"{network.base_model_prefix}."
    if lost := sorted(key for key in missing if key.startswith(body) and "pooler" not in key):
        raise UnavailableError(
            f"The model {name} lacks some of its weights ({listing(lost, 2)}).",
            "Save it again with save_pretrained.",
        )
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise UnavailableError(
            f"The model {name} has no tokenizer files.",
            "Save its tokenizer into the same folder with save_pretrained.",
        )


def _load_error(name: str, path: Path, error: Exception) -> UnavailableError:
    message = str(error)
    if "trust_remote_code" in message:
        cause, advice = "it needs its own code, which evenhand never runs", "Choose another model."
    elif path.exists() and not (path / "config.json").is_file():
        cause, advice = "it holds no config.json", "Pass the folder that save_pretrained wrote."
    elif isinstance(error, OSError) and "model.safetensors" in message:
        cause = "it has no safetensors weights, and other formats can run code"
        advice = "If you trust it, load it in transformers and pass a copy from save_pretrained."
    elif isinstance(error, OSError) and not path.exists():
        cause = "no folder has that name, and the Hugging Face hub did not supply it"
        advice = "Check the name, your connection and your access."
    else:
        cause, advice = first_line(error), "Check its files, or choose another model."
    return UnavailableError(f"Cannot load the model {name}: {cause}.", advice)
