"""Loading Hugging Face checkpoints quietly, without running their code or changing the hub."""

import json
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.errors import (
    EntryNotFoundError,
    GatedRepoError,
    RemoteEntryNotFoundError,
    RevisionNotFoundError,
)
from torch import nn
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer
from transformers.modeling_utils import load_state_dict
from transformers.utils import logging as transformers_logging

from evenhand import progress
from evenhand.errors import InputError, first_line, listing
from evenhand.extras import require_extra

# BERT's limit, for a configuration that names none.
_USUAL_LONGEST = 512
_SECONDS_TO_ANSWER = 10
_CONFIG, _ADAPTER_CONFIG = "config.json", "adapter_config.json"
# In transformers' order of preference. It reads a .bin with torch's weights-only loader.
_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_HEAD_WEIGHT = re.compile(
    r"(classifier|score|logits_proj|classification_head)(\.out_proj)?\.weight"
)


class UnavailableError(InputError):
    """A checkpoint that cannot be found or read."""

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(f"{problem} {advice}".strip())
        self.problem = problem


@dataclass(frozen=True)
class Source:
    """Where a checkpoint's files are: a folder, or one commit of a hub model."""

    name: str
    folder: Path
    commit: str | None = None
    is_online: bool = False

    def file(self, *names: str) -> Path | None:
        """The first of these files that it has, which is downloaded if need be."""
        for name in names:
            if self.is_online:
                with suppress(EntryNotFoundError):
                    hf_hub_download(self.name, name, revision=self.commit)
            if (self.folder / name).is_file():
                return self.folder / name
        return None

    def weights(self, *names: str) -> list[Path]:
        """The first of these files that it has or, if that is an index, its shards."""
        if (found := self.file(*names)) is None:
            where = "its cached copy" if self.commit and not self.is_online else "it"
            raise FileNotFoundError(f"{where} has no weights ({listing(names, 4)})")
        if found.suffix != ".json":
            return [found]
        shards = sorted(set(json.loads(found.read_bytes())["weight_map"].values()))
        return [self.file(shard) or self.folder / shard for shard in shards]

    def read(self, kind: Any) -> Any:
        """Its AutoConfig or AutoTokenizer, which know best what files they need."""
        return kind.from_pretrained(
            self.name if self.commit else str(self.folder),
            revision=self.commit,
            local_files_only=not self.is_online,
            trust_remote_code=False,
        )


@dataclass(frozen=True)
class Checkpoint:
    name: str
    network: Any
    tokenizer: Any
    has_head: bool
    """Whether the head was trained, rather than drawn at random just now."""
    commits: dict[str, str] = field(default_factory=dict)
    """For reports: the hub's commit as `revision`, and an adapter's base's as `base_revision`."""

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


def locate(name: str, revision: str | None = None) -> Source:
    """Find a folder, or resolve a hub model's revision to a commit. NAME@REVISION pins one too."""
    path = Path(name).expanduser()
    if path.exists():
        if revision:
            raise InputError(f"{name} is a folder, which has no revisions. Leave revision out.")
        if not any((path / each).is_file() for each in (_CONFIG, _ADAPTER_CONFIG)):
            advice = "Pass the folder that save_pretrained wrote."
            raise _cannot_load(name, "it holds no config.json", advice)
        return Source(name, path)
    repository, _, pinned = name.partition("@")
    revision = revision or pinned or None
    with quiet():
        failure = _ask_hub(repository, revision)
        is_online = failure is None
        for each in (_CONFIG, _ADAPTER_CONFIG):
            try:
                # This also notes the revision's commit in the cache, for use offline.
                found = hf_hub_download(
                    repository, each, revision=revision, local_files_only=not is_online
                )
            except Exception as error:  # the hub's errors share no base class
                failure = error if is_online else failure
                if not isinstance(error, EntryNotFoundError):
                    break
            else:
                return Source(repository, Path(found).parent, Path(found).parent.name, is_online)
    assert failure is not None
    if isinstance(failure, RevisionNotFoundError):
        cause, advice = f'it has no revision "{revision}"', "Pass a branch, a tag or a commit."
    elif is_online or isinstance(failure, GatedRepoError):
        raise _load_error(name, failure) from failure
    else:
        wanted = f"its revision {revision}" if revision else "it"
        cause = f"no folder has that name, and the Hugging Face hub did not supply {wanted}"
        advice = "Check the name and your connection. If it is private, run: hf auth login"
    raise _cannot_load(name, cause, advice) from failure


def load_checkpoint(
    given: str | Source, kind: Any = AutoModelForSequenceClassification
) -> Checkpoint:
    """Load by hub name or from a folder, on the CPU. `kind` is one of transformers' AutoModels."""
    source = locate(given) if isinstance(given, str) else given
    name = source.name
    # A missing head is drawn at random, which must not use up the caller's random numbers.
    with quiet(), progress.step(f"Loading {name}"), torch.random.fork_rng(devices=[]):
        try:
            if source.file(_ADAPTER_CONFIG):
                return _load_adapted(source, kind)
            config, tokenizer = source.read(AutoConfig), _read_tokenizer(source)
            return _checkpoint(source, tokenizer, *_read_network(source, kind, config))
        except InputError:
            raise
        except Exception as error:  # the hub, tokenizers and safetensors share no base class
            raise _load_error(name, error) from error


def _read_network(
    source: Source, kind: Any, config: Any, for_adapter: bool = False
) -> tuple[Any, set[str]]:
    """The network, and the names of the weights that it had to draw at random."""
    own_name = getattr(config, "transformers_weights", None)
    files = source.weights(*([own_name] if own_name else _WEIGHTS))
    # Never a hub name: transformers would ask the hub's bot to convert .bin weights.
    folder: str | None = str(source.folder)
    state = None
    if for_adapter:
        # Given a folder, transformers attaches any adapter in it, in a form that cannot be merged.
        folder, state = None, {k: v for file in files for k, v in load_state_dict(file).items()}
        with torch.device("meta"):
            kind = type(kind.from_config(config, trust_remote_code=False))
    network, report = kind.from_pretrained(
        folder,
        config=config,
        state_dict=state,
        ignore_mismatched_sizes=for_adapter,
        dtype=torch.float32,
        output_loading_info=True,
        weights_only=True,
        trust_remote_code=False,
        local_files_only=True,
    )
    return network, {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}


def _read_tokenizer(source: Source) -> Any:
    try:
        return source.read(AutoTokenizer)
    except Exception as error:
        # When a SentencePiece file cannot be read, for any reason, transformers asks for tiktoken.
        files = sorted(source.folder.glob("*.model"))
        if files and re.search("tiktoken|sentencepiece|protobuf", str(error), re.IGNORECASE):
            what = f"The SentencePiece tokenizer of {source.name}"
            require_extra(what, "neural", ["sentencepiece", "google", "google.protobuf"])
            cause = f"SentencePiece cannot read its {files[0].name}"
            advice = "Fetch that file again or, if it is a tiktoken file, install tiktoken."
            raise _cannot_load(source.name, cause, advice) from error
        raise


def _load_adapted(source: Source, kind: Any) -> Checkpoint:
    """Merge a PEFT adapter into its base, so that it scores, trains and saves as any network."""
    require_extra(f"The PEFT adapter {source.name}", "neural", ["peft"])
    import peft

    adapter: Any = peft.PeftConfig.from_pretrained(str(source.folder))
    if adapter.is_prompt_learning:
        cause = f"its {adapter.peft_type.value} adapter cannot be merged into a network"
        raise _cannot_load(source.name, cause, "Use a LoRA adapter, or a full checkpoint.")
    weights = load_state_dict(source.weights(*_ADAPTER_WEIGHTS)[0])
    base = _base_of(source, adapter)
    config = (source if source.file(_CONFIG) else base).read(AutoConfig)
    # An adapter does not record how many labels it was trained on.
    heads = [value for key, value in weights.items() if _HEAD_WEIGHT.fullmatch(_path_of(key))]
    if heads and len(heads[0]) != config.num_labels:
        config.num_labels = len(heads[0])
    has_tokenizer = source.file("tokenizer_config.json", "tokenizer.json")
    tokenizer = _read_tokenizer(source if has_tokenizer else base)
    network, missing = _read_network(base, kind, config, for_adapter=True)
    wrapped = peft.get_peft_model(network, adapter)
    # peft would only warn, and leave the base as it was.
    loaded: Any = peft.set_peft_model_state_dict(wrapped, dict(weights))
    if unused := loaded.unexpected_keys:
        cause = f"its adapter's weights ({listing(unused, 1)}) do not fit {type(network).__name__}"
        raise _cannot_load(source.name, cause, "Pass an adapter that was trained for this task.")
    merged = wrapped.merge_and_unload().requires_grad_()
    found = _checkpoint(source, tokenizer, merged, missing - set(map(_path_of, weights)))
    base_commit = {"base_revision": base.commit} if base.commit else {}
    return replace(found, commits=found.commits | base_commit)


def _path_of(adapter_key: str) -> str:
    return adapter_key.removeprefix("base_model.model.")


def _base_of(source: Source, adapter: Any) -> Source:
    # As in transformers, a folder's own weights come before the base that its adapter names.
    if source.commit is None and source.file(_CONFIG) and source.file(*_WEIGHTS):
        return source
    name = adapter.base_model_name_or_path
    advice = f"Check base_model_name_or_path in its {_ADAPTER_CONFIG}."
    if not name:
        raise _cannot_load(source.name, "it is an adapter that names no base model", advice)
    try:
        return locate(name, None if Path(name).exists() else adapter.revision)
    except UnavailableError as error:
        raise UnavailableError(f"{source.name} is an adapter for {name}. {error}") from error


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


def _ask_hub(name: str, revision: str | None) -> Exception | None:
    """Ask once. With no connection, transformers retries for minutes, even for a cached file."""
    try:
        url = hf_hub_url(name, _CONFIG, revision=revision)
        get_hf_file_metadata(url, timeout=_SECONDS_TO_ANSWER)
    except RemoteEntryNotFoundError:
        return None  # an adapter has no config.json
    except Exception as error:  # whatever the cause, the cache is the only other place to look
        return error
    return None


def _checkpoint(source: Source, tokenizer: Any, network: Any, missing: set[str]) -> Checkpoint:
    """transformers fills in absent weights and an absent vocabulary, and only logs it."""
    name, body = source.name, f"{network.base_model_prefix}."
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
    commits = {"revision": source.commit} if source.commit else {}
    return Checkpoint(name, network.eval(), tokenizer, not missing, commits)


def _load_error(name: str, error: Exception) -> UnavailableError:
    message = str(error)
    if isinstance(error, GatedRepoError) or isinstance(error.__cause__, GatedRepoError):
        cause = "it is gated"
        advice = "Accept its terms on its Hugging Face page, then log in with: hf auth login"
    elif "trust_remote_code" in message:
        cause, advice = "it needs its own code, which evenhand never runs", "Choose another model."
    elif "weights_only" in message:
        cause = "its .bin file is damaged, or holds more than weights and could run code"
        advice = "If you trust it, load it yourself and pass a copy from save_pretrained."
    elif isinstance(error, RemoteEntryNotFoundError):
        cause, advice = "it holds no config.json", "Choose a transformers model."
    else:
        cause, advice = first_line(error), "Check its files, or choose another model."
    return _cannot_load(name, cause, advice)


def _cannot_load(name: str, cause: str, advice: str) -> UnavailableError:
    return UnavailableError(f"Cannot load the model {name}: {cause}.", advice)
