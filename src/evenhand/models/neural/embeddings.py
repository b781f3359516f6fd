"""A frozen encoder's sentence embeddings, and a cache that computes each text's vector once."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import AutoModel

from evenhand import progress
from evenhand.io.cache import TextCache
from evenhand.io.files import identity
from evenhand.models.neural.encoder import Encoder
from evenhand.models.neural.hub import Source, load_checkpoint, locate, quiet
from evenhand.models.neural.training import choose_device, scores_in_bfloat16
from evenhand.specs import Spec, require_positive

Vectors = NDArray[np.float32]

# Vectors are stored after this many texts, so that a stopped run loses little.
_STORED_AT_ONCE = 4096
_SETUP = "create table if not exists vectors (text_hash blob primary key, vector blob)"
_DEFAULT_LENGTH = 256


@dataclass(frozen=True)
class _Pooler(Encoder):
    """Its "logits" are a text's embedding, of length 1."""

    pools_first_token: bool = False

    def _read(self, output: Any, mask: Tensor) -> Tensor:
        states = output.last_hidden_state.float()
        pooled = states[:, 0] if self.pools_first_token else (states * mask[..., None]).sum(dim=1)
        return torch.nn.functional.normalize(pooled, dim=1)


@dataclass(frozen=True)
class _Options:
    length: int | None = None
    revision: str | None = None

    def __post_init__(self) -> None:
        require_positive(self, "length")


@dataclass(frozen=True, eq=False)
class Embedder:
    encoder: _Pooler
    cache_key: object = None
    """Set only for training. A saved model caches nothing of the traffic that it scores."""

    @classmethod
    def named(cls, reference: str) -> Self:
        """Load `NAME_OR_FOLDER[,length=N][,revision=R]`, pooled as sentence-transformers would."""
        spec = Spec.parse(reference)
        options = spec.build(_Options)
        source = locate(spec.name, options.revision)
        own_length = _settings(source, "sentence_bert_config.json").get("max_seq_length")
        settings = {
            "length": options.length or own_length or _DEFAULT_LENGTH,
            "first_token": _settings(source, "1_Pooling/config.json").get("pooling_mode_cls_token"),
        }
        key = [source.commit or identity(str(source.folder)), settings]
        return replace(cls._loaded(source, settings), cache_key=key)

    @classmethod
    def read(cls, folder: Path, settings: dict[str, Any]) -> Self:
        return cls._loaded(locate(str(folder)), settings)

    @classmethod
    def _loaded(cls, source: Source, settings: dict[str, Any]) -> Self:
        checkpoint = load_checkpoint(source, AutoModel)
        network = checkpoint.network.to(choose_device())
        if network.config.is_encoder_decoder:
            network = network.get_encoder()
        length, first_token = min(settings["length"], checkpoint.longest), settings["first_token"]
        return cls(_Pooler(network, checkpoint.tokenizer, length, "none", bool(first_token)))

    @property
    def size(self) -> int:
        return int(self.encoder.network.config.hidden_size)

    def embed(self, texts: Sequence[str]) -> Vectors:
        if not texts:
            return np.empty((0, self.size), dtype=np.float32)
        if self.cache_key is None:
            return self._computed(texts)
        return cached_vectors(self.cache_key, texts, self._computed)

    def write(self, folder: Path) -> dict[str, Any]:
        """Copy the encoder, so that the model's folder is whole without the hub."""
        with quiet():
            self.encoder.network.save_pretrained(folder)
            self.encoder.tokenizer.save_pretrained(folder)
        return {"length": self.encoder.length, "first_token": self.encoder.pools_first_token}

    def _computed(self, texts: Sequence[str]) -> Vectors:
        return self.encoder.logits(texts).numpy()


def _settings(source: Source, name: str) -> dict[str, Any]:
    file = source.file(name)
    return {} if file is None else dict(json.loads(file.read_bytes()))


def cached_vectors(
    key: object, texts: Sequence[str], compute: Callable[[list[str]], Vectors]
) -> Vectors:
    """A vector for each text. `key` names what `compute` does, and no text is stored."""
    name = hashlib.sha256(json.dumps([key, scores_in_bfloat16()]).encode()).hexdigest()[:16]
    cache = TextCache(f"embeddings/{name}", "vectors", _SETUP)
    hashes = {text: hashlib.sha256(text.encode(errors="surrogatepass")).digest() for text in texts}
    found = dict(cache.rows(list(hashes.values())))
    # Texts of a like length need little padding.
    if missing := sorted((text for text in hashes if hashes[text] not in found), key=len):
        with progress.step("Embedding texts", len(missing)) as advance:
            for start in range(0, len(missing), _STORED_AT_ONCE):
                batch = missing[start : start + _STORED_AT_ONCE]
                with progress.shown_on(progress.silent):
                    vectors = map(bytes, compute(batch).astype("<f4"))
                rows = list(zip(map(hashes.get, batch), vectors, strict=True))
                cache.put(rows)
                found.update(rows)
                advance(len(batch))
    return np.vstack([np.frombuffer(found[hashes[text]], dtype="<f4") for text in texts])
