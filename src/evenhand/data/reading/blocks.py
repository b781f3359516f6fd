"""A large text file, a block at a time."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain

from evenhand.data.limits import MAX_ROW
from evenhand.data.reading.text import decode, evident_encoding, invalid_text
from evenhand.errors import InputError


def text_blocks(blocks: Iterator[bytes], source: str, warnings: list[str]) -> Iterator[str]:
    """Decoded blocks, cut anywhere. A guess at the encoding is added to `warnings`."""
    first = next(blocks, b"")
    declared, every = evident_encoding(first), chain([first], blocks)
    if declared:
        return _declared(every, declared, source)
    return _guessed(every, source, warnings)


def require_row_end(waiting: str | bytes, source: str) -> None:
    if len(waiting) > MAX_ROW:
        raise InputError(
            f"{source} has a row of more than {MAX_ROW:,} characters, which is the limit. "
            "Save it with a row on each line, as CSV or JSON Lines."
        )


def _declared(blocks: Iterable[bytes], encoding: str, source: str) -> Iterator[str]:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    for at, block in enumerate(chain(blocks, [b""])):
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(encoding, "replace").count("\n")
            raise invalid_text(source, line, encoding) from error
        line += text.count("\n")
        yield text if at else text.lstrip("\ufeff")


def _guessed(blocks: Iterable[bytes], source: str, warnings: list[str]) -> Iterator[str]:
    """UTF-8 or Windows-1252. In both, a space or a line end is a safe place to cut."""
    waiting, line, guesses = b"", 1, set()
    for block in chain(blocks, [b""]):
        waiting += block
        end = max(map(waiting.rfind, b"\n\r ")) + 1 if block else len(waiting)
        require_row_end(waiting, source)
        text, guess = decode(waiting[:end], source, line)
        if not text.isascii():
            guesses.add(bool(guess))
        if len(guesses) > 1:
            raise invalid_text(source, line, "UTF-8")
        warnings += [each for each in guess if each not in warnings]
        waiting, line = waiting[end:], line + text.count("\n")
        yield text
