"""The word vectors that a network starts from: a GloVe file, or a checkpoint's embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer
from torch import Tensor

from evenhand import progress
from evenhand.errors import InputError, first_line
from evenhand.io.files import cached_folder, identity
from evenhand.models.neural.vocabulary import FIRST_WORD, PADDING

Vector = NDArray[np.float32]

DEFAULT_VECTORS = "distilbert-base-uncased"
DEFAULT_DIM = 300

# A source with one of these suffixes is a file, even if it is missing, and never a hub name.
_FILE_SUFFIXES = (".txt", ".vec", ".zip", ".gz", ".bin")
_ARCHIVE_SIGNATURES = (b"PK\x03\x04", b"\x1f\x8b")
_FORMAT = "Each line must hold a word and its numbers, separated by spaces."
# About the length of a GloVe 6B vector. The paper's learning rate and penalties assume that scale.
_TYPICAL_NORM = 6.0
_MISSING_WORD_STD = 0.01
# Raise this when the table changes, so that vectors cached by an older version are not reused.
_CACHE_VERSION = 1


@dataclass(frozen=True)
class WordVectors:
    source: str = DEFAULT_VECTORS
    """A GloVe text file, or a Hugging Face model's name or folder."""
    dim: int | None = None

    def describe(self) -> str:
        if self.file:
            return f"the file {self.file.name}"
        return (
            f"the input embeddings of {self._model}, reduced to at most "
            f"{self.dim or DEFAULT_DIM} dimensions (not GloVe)"
        )

    def embeddings(self, words: Sequence[str]) -> Tensor:
        """A row for each id of a Vocabulary of `words`. A missing word gets a small random one."""
        if self.file:
            dim, found = read_glove(self.file, words)
            if self.dim not in (None, dim):
                raise InputError(
                    f"{self.file} holds vectors of {dim} numbers, not dim={self.dim}. "
                    "Leave dim out, or pass another file."
                )
        else:
            dim, found = piece_vectors(self._model, self.dim or DEFAULT_DIM, words)
        table = torch.randn(FIRST_WORD + len(words), dim) * _MISSING_WORD_STD
        table[PADDING] = 0
        if rows := [row for row, word in enumerate(words, FIRST_WORD) if word in found]:
            table[rows] = torch.from_numpy(np.stack([found[w] for w in words if w in found]))
        return table

    @property
    def file(self) -> Path | None:
        path = Path(self.source).expanduser()
        return path if path.is_file() or path.suffix in _FILE_SUFFIXES else None

    @property
    def _model(self) -> str:
        return self.source.removeprefix("hf:")


def read_glove(path: Path, words: Sequence[str]) -> tuple[int, dict[str, Vector]]:
    """The file's dimension, and the vectors of those words that it has."""
    try:
        status = path.stat()
        dim, starts = _index(path.resolve(), (status.st_size, status.st_mtime_ns))
        found = {}
        with path.open("rb") as file:
            for word in words:
                if (start := starts.get(word.encode(errors="replace"))) is not None:
                    file.seek(start)
                    found[word] = _vector(file.readline(), word, path)
    except OSError as error:
        raise InputError(
            f"Cannot read the word vectors in {path}: {error.strerror or first_line(error)}. "
            "Pass a GloVe text file, or the name of a Hugging Face model."
        ) from error
    return dim, found


# Real files are gigabytes, so keep only offsets, and scan once however many fits follow.
@lru_cache(maxsize=1)
def _index(path: Path, version: object) -> tuple[int, dict[bytes, int]]:
    """The file's dimension, and where each word's numbers begin in it."""
    starts: dict[bytes, int] = {}
    dim = end = 0
    with path.open("rb") as file, progress.step(f"Reading {path.name}"):
        for number, raw in enumerate(file, start=1):
            start, end, line = end, end + len(raw), raw.rstrip()
            if not line or (number == 1 and _is_header(line)):
                continue
            dim = dim or _dimension(line, path)
            spaces = line.count(b" ")
            if spaces < dim:
                raise InputError(
                    f"{path}, line {number:,}, has {spaces} numbers and the first has {dim}. "
                    f"The file may be cut short. {_FORMAT}"
                )
            # A few of GloVe's words hold spaces, so the numbers are counted from the right.
            word = line[: line.index(b" ")] if spaces == dim else line.rsplit(b" ", dim)[0]
            starts.setdefault(word.removeprefix(b"\xef\xbb\xbf"), start + len(word))
    if not starts:
        raise InputError(f"{path} holds no word vectors. {_FORMAT}")
    return dim, starts


def _is_header(line: bytes) -> bool:
    fields = line.split()
    return len(fields) == 2 and all(field.isdigit() for field in fields)


def _dimension(line: bytes, path: Path) -> int:
    if line.startswith(_ARCHIVE_SIGNATURES):
        raise InputError(f"{path} is compressed. Unpack it, and pass the text file inside.")
    dim = 0
    for field in reversed(line.split(b" ")[1:]):
        try:
            float(field)
        except ValueError:
            break
        dim += 1
    if not dim:
        raise InputError(f"{path} is not a text file of word vectors. {_FORMAT}")
    return dim


def _vector(numbers: bytes, word: str, path: Path) -> Vector:
    try:
        return np.asarray_chkfinite([float(field) for field in numbers.split()], dtype=np.float32)
    except ValueError as error:
        raise InputError(
            f'In {path}, the vector of "{word}" holds something that is not a finite number. '
            "Correct that line, or fetch the file again."
        ) from error


def piece_vectors(name: str, dim: int, words: Sequence[str]) -> tuple[int, dict[str, Vector]]:
    """Return the dimension, at most `dim`, and for each word the mean of its subword vectors."""
    settings = {"recipe": _CACHE_VERSION, "model": identity(name), "dim": dim}
    folder = cached_folder("vectors", settings, partial(_write_table, name, dim))
    found = {word: own for word in words if (own := _word_vector(folder, word)) is not None}
    return _read_table(folder)[1].shape[1], found


# A comparison fits hundreds of models on much the same words.
@lru_cache(maxsize=1 << 16)
def _word_vector(folder: Path, word: str) -> Vector | None:
    tokenizer, table, is_special = _read_table(folder)
    # Byte-level tokenizers spell a word differently when no space comes before it.
    spaced = f" {word}".encode(errors="replace").decode()
    ids = tokenizer.encode(spaced, add_special_tokens=False).ids
    pieces = [piece for piece in ids if not is_special[piece]]
    return table[pieces].mean(axis=0) if pieces else None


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
