"""What every model offers: probabilities, and the scores and decisions that follow from them."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evenhand.arrays import Floats, Ints
from evenhand.data.labels import Label, LabelScheme
from evenhand.data.text import text_key
from evenhand.io.sequences import as_texts
from evenhand.notes import note_if_any

_FILE = "trained_on.hashes"
_WARNING = (
    "The model was trained or tuned on the texts of {}, so these figures flatter it. "
    "Use rows that it has not seen, such as its run's test.jsonl."
)


def softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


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


class Model(ABC):
    """A text classifier. It takes raw text and never needs a group."""

    scheme: LabelScheme

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.scheme.classes

    @abstractmethod
    def _probabilities(self, texts: list[str]) -> Floats:
        """Rows × classes for one or more texts, batched inside, in the order given."""

    def predict_proba(self, texts: Iterable[str | None]) -> Floats:
        """Rows × classes, in the order of `classes`."""
        strings = as_texts(texts)
        return self._probabilities(strings) if strings else np.empty((0, len(self.classes)))

    def predict(self, texts: Iterable[str | None]) -> list[Label]:
        return self.scheme.decode(self.decide(self.predict_proba(texts)))

    def scores(self, probabilities: Floats) -> Floats:
        """The probability of being flagged or, without a positive class, of the predicted one."""
        if self.scheme.positive:
            return np.asarray(probabilities[:, self.scheme.flagged].sum(axis=1))
        return np.asarray(probabilities.max(axis=1))

    def decide(self, probabilities: Floats, threshold: float = 0.5) -> Ints:
        """Each row's class index: the likeliest on its score's side of the threshold."""
        if self.scheme.positive:
            is_flagged = self.scores(probabilities) > threshold
            probabilities = np.where(is_flagged[:, None] == self.scheme.flagged, probabilities, -1)
        return np.asarray(probabilities.argmax(axis=1))

    def caveats(self, texts: Sequence[str]) -> list[str]:
        """Warnings about texts that the model cannot read in full."""
        return []
