"""A frozen encoder's sentence embeddings, and a cache that computes each text's vector once."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import AutoModel

from evenhand import progress
from evenhand.arrays import Floats
from evenhand.io.cache import TextCache
from evenhand.io.files import identity
from evenhand.models.neural.encoder import Encoder, Tokens
from evenhand.models.neural.hub import Source, load_checkpoint, locate, quiet
from evenhand.models.neural.pooling import Pooling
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
    """All that a model stored without a `pooling` says of it."""
    pooling: Pooling | None = None

    @cached_property
    def how(self) -> Pooling:
        return self.pooling or Pooling(("cls" if self.pools_first_token else "mean",))

    def _tokenise(self, texts: Sequence[str], length: int) -> list[Tokens]:
        prompted = [self.how.prompt + text for text in texts]
        read = [text.lower() for text in prompted] if self.how.is_lower_cased else prompted
        return super()._tokenise(read, length)

    def _read(self, output: Any, mask: Tensor) -> Tensor:
        if self.how.prompt and not self.how.pools_prompt:
            prompt = self.token_ids([""])[0].ids
            mask = mask.clone()
            mask[:, : len(prompt) - (prompt[-1] in self.tokenizer.all_special_ids)] = 0
        pooled = self.how(output.last_hidden_state.float(), mask)
        return torch.nn.functional.normalize(pooled, dim=1).to(mask.device)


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
        pooling = Pooling.read(source)
        encoder = _loaded(source, options.length or pooling.length, pooling)
        # A folder's files may be rewritten in place.
        digests = {name: hashlib.sha256(each).hexdigest() for name, each in pooling.files.items()}
        return cls(
            encoder, [source.commit or identity(str(source.folder)), encoder.length, digests]
        )

    @classmethod
    def read(cls, folder: Path, settings: dict[str, Any]) -> Self:
        source = locate(str(folder))
        pooling = Pooling.read(source) if settings.get("has_pooling") else None
        encoder = _loaded(source, settings["length"], pooling)
        return cls(replace(encoder, pools_first_token=bool(settings["first_token"])))

    @cached_property
    def size(self) -> int:
        width = self.encoder.network.config.hidden_size
        return self.encoder.how(torch.zeros(1, 1, width), torch.ones(1, 1)).shape[1]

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
        self.encoder.how.write(folder)
        return {
            "length": self.encoder.length,
            "first_token": self.encoder.pools_first_token,
            "has_pooling": self.encoder.pooling is not None,
        }

    def _computed(self, texts: Sequence[str]) -> Vectors:
        return self.encoder.logits(texts).numpy()


def _loaded(source: Source, length: int | None, pooling: Pooling | None) -> _Pooler:
    checkpoint = load_checkpoint(source, AutoModel)
    network = checkpoint.network.to(choose_device())
    if network.config.is_encoder_decoder:
        network = network.get_encoder()
    usual = checkpoint.tokenizer.model_max_length if pooling and pooling.files else _DEFAULT_LENGTH
    return _Pooler(
        network, checkpoint.tokenizer, min(length or usual, checkpoint.longest), pooling=pooling
    )


def cached_vectors(
    key: object,
    texts: Sequence[str],
    compute: Callable[[list[str]], Vectors | Floats],
    title: str = "Embedding texts",
) -> Vectors:
    """A vector for each text. `key` names what `compute` does, and no text is stored."""
    name = hashlib.sha256(json.dumps([key, scores_in_bfloat16()]).encode()).hexdigest()[:16]
    cache = TextCache(f"embeddings/{name}", "vectors", _SETUP)
    hashes = {text: hashlib.sha256(text.encode(errors="surrogatepass")).digest() for text in texts}
    found = dict(cache.rows(list(hashes.values())))
    # Texts of a like length need little padding.
    if missing := sorted((text for text in hashes if hashes[text] not in found), key=len):
        with progress.step(title, len(missing)) as advance:
            for start in range(0, len(missing), _STORED_AT_ONCE):
                batch = missing[start : start + _STORED_AT_ONCE]
                with progress.shown_on(progress.silent):
                    vectors = map(bytes, compute(batch).astype("<f4"))
                rows = list(zip(map(hashes.get, batch), vectors, strict=True))
                cache.put(rows)
                found.update(rows)
                advance(len(batch))
    return np.vstack([np.frombuffer(found[hashes[text]], dtype="<f4") for text in texts])
