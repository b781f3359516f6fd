"""A large text file, a block at a time."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from evenhand.data.limits import MAX_ROW
from evenhand.data.reading.text import (
    byte_blocks,
    evident_encoding,
    guess_warning,
    invalid_text,
    looks_like_windows_1252,
    refuse_binary,
)
from evenhand.errors import InputError


def text_blocks(path: Path, source: str, size: int) -> tuple[Iterator[str], list[str]]:
    """Decoded blocks, cut anywhere, and a warning if the encoding is a guess."""
    first = next(byte_blocks(path, size))
    declared = evident_encoding(first)
    refuse_binary(first, declared, source)
    if not declared and looks_like_windows_1252(byte_blocks(path, size)):
        return _decoded(byte_blocks(path, size), "Windows-1252", source), [guess_warning(source)]
    return _decoded(byte_blocks(path, size), declared or "UTF-8", source), []


def require_row_end(waiting: str, source: str) -> None:
    if len(waiting) > MAX_ROW:
        raise InputError(
            f"{source} has a row of more than {MAX_ROW:,} characters, which is the limit. "
            "Save it with a row on each line, as CSV or JSON Lines."
        )


def _decoded(blocks: Iterable[bytes], encoding: str, source: str) -> Iterator[str]:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    for at, block in enumerate(chain(blocks, [b""])):
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(encoding, "replace").count("\n")
            raise invalid_text(source, line, encoding) from error
        line += text.count("\n")
        yield text if at else text.lstrip("\ufeff")
