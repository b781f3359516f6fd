"""Reading word vectors from a GloVe, word2vec or fastText text file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evenhand import progress
from evenhand.errors import InputError, first_line

Vector = NDArray[np.float32]

_FORMAT = "Each line must hold a word and its numbers, separated by spaces."
_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b")


@dataclass(frozen=True)
class _Index:
    dim: int
    starts: dict[bytes, int]
    """Where each word's numbers begin in the file."""


def read_glove(path: Path, words: Sequence[str]) -> tuple[int, dict[str, Vector]]:
    """The file's dimension, and the vectors of those words that it has."""
    try:
        status = path.stat()
        index = _index(path.resolve(), (status.st_size, status.st_mtime_ns))
        found = {}
        with path.open("rb") as file:
            for word in words:
                if (start := index.starts.get(word.encode(errors="replace"))) is not None:
                    file.seek(start)
                    found[word] = _vector(file.readline(), word, path)
    except OSError as error:
        raise InputError(
            f"Cannot read the word vectors in {path}: {error.strerror or first_line(error)}. "
            "Pass a GloVe text file, or the name of a Hugging Face model."
        ) from error
    return index.dim, found


# Real files are gigabytes, so keep only offsets, and scan once however many fits follow.
@lru_cache(maxsize=1)
def _index(path: Path, version: object) -> _Index:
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
    return _Index(dim, starts)


def _is_header(line: bytes) -> bool:
    fields = line.split()
    return len(fields) == 2 and all(field.isdigit() for field in fields)


def _dimension(line: bytes, path: Path) -> int:
    if line.startswith(_ARCHIVES):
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
