"""Hashes of the texts that a saved model learned from."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evenhand.data.splits import text_key
from evenhand.notes import note_if_any

_FILE = "trained_on.hashes"
_WARNING = (
    "The model was trained or tuned on the texts of {}, so these figures flatter it. "
    "Use rows that it has not seen, such as its run's test.jsonl."
)


def write_seen(texts: Iterable[str], folder: Path) -> None:
    (folder / _FILE).write_bytes(np.unique(_hashes(texts)).tobytes())


def seen_warning(folder: Path, texts: Iterable[str]) -> list[str]:
    """Nothing for a model that was saved without its hashes, or by another program."""
    if not (folder / _FILE).is_file():
        return []
    seen = np.fromfile(folder / _FILE, dtype="<u8")
    found = np.isin(_hashes(text for text in texts if text.strip()), seen)
    return note_if_any(_WARNING, int(found.sum()), "row")


def _hashes(texts: Iterable[str]) -> NDArray[np.uint64]:
    keys = (text_key(text).encode(errors="replace") for text in texts)
    digests = b"".join(hashlib.blake2b(key, digest_size=8).digest() for key in keys)
    return np.frombuffer(digests, dtype="<u8")
