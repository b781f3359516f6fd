"""Word vectors made from a Hugging Face model's input embeddings."""

from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

from evenhand import progress
from evenhand.errors import InputError
from evenhand.models.neural.cache import cached_folder, identity
from evenhand.models.neural.glove import Vector

# About the length of a GloVe 6B vector. The paper's learning rate and penalties assume that scale.
_TYPICAL_NORM = 6.0


def piece_vectors(name: str, dim: int, words: Sequence[str]) -> tuple[int, dict[str, Vector]]:
    """The dimension, at most `dim`, and each word's mean over the pieces that the model knows."""
    settings = {"recipe": 1, "model": identity(name), "dim": dim}
    folder = cached_folder("vectors", settings, partial(_write_table, name, dim))
    tokenizer, table, is_special = _read_table(folder)
    # Byte-level tokenizers spell a word differently when no space comes before it.
    spaced = [f" {word}".encode(errors="replace").decode() for word in words]
    found = {}
    for word, encoded in zip(
        words, tokenizer.encode_batch(spaced, add_special_tokens=False), strict=True
    ):
        if pieces := [piece for piece in encoded.ids if not is_special[piece]]:
            found[word] = table[pieces].mean(axis=0)
    return table.shape[1], found


def principal_components(table: NDArray[np.float32], dim: int) -> NDArray[np.float32]:
    """Each row along the table's `dim` widest axes, at about GloVe's scale."""
    centred = table - table.mean(axis=0)
    axes = np.linalg.eigh((centred.T @ centred).astype(np.float64))[1][:, ::-1][:, :dim]
    # An axis's sign is arbitrary, and would otherwise differ between linear algebra libraries.
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    reduced = centred @ axes.astype(np.float32)
    scale = _TYPICAL_NORM / np.linalg.norm(reduced, axis=1).mean()
    return np.ascontiguousarray(reduced * scale, dtype=np.float32)


def _write_table(name: str, dim: int, folder: Path) -> None:
    # transformers takes seconds to import, which a run with cached vectors need not spend.
    from evenhand.models.neural.hub import load_checkpoint

    with progress.step(f"Making word vectors from {name}"):
        checkpoint = load_checkpoint(name)
        tokenizer = getattr(checkpoint.tokenizer, "backend_tokenizer", None)
        if tokenizer is None:
            raise InputError(f"{name} has no fast tokenizer. Choose other vectors.")
        embeddings = checkpoint.network.get_input_embeddings().weight.detach().numpy()
        is_special = np.isin(np.arange(len(embeddings)), checkpoint.tokenizer.all_special_ids)
        arrays = {"table": principal_components(embeddings, dim), "is_special": is_special}
        save_file(arrays, folder / "pieces.safetensors")
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.save(str(folder / "tokenizer.json"))


@lru_cache(maxsize=2)
def _read_table(folder: Path) -> tuple[Tokenizer, NDArray[np.float32], list[bool]]:
    try:
        arrays = load_file(folder / "pieces.safetensors")
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # tokenizers raises a bare Exception
        raise InputError(
            f"The cached word vectors in {folder} are damaged. Delete that folder, and run again."
        ) from error
    return tokenizer, arrays["table"], arrays["is_special"].tolist()
