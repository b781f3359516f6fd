"""From a path to bytes, and from bytes to text."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from evenhand.errors import InputError, first_line
from evenhand.io.table import MAX_ROW

_GZIP = b"\x1f\x8b"
# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
    codecs.BOM_UTF8: "UTF-8",
}
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a]")
_LINE_END = re.compile(r"\r\n?|\n")
_NOT_IN_WINDOWS_1252 = b"\x81\x8d\x8f\x90\x9d"
_SAMPLE = 4096


def read_lines(path: Path) -> list[str]:
    """The lines of a text file, without their line ends. Blank lines are kept."""
    text, _ = decode(read_bytes(path), str(path))
    lines = _LINE_END.split(text)
    return lines if lines[-1] else lines[:-1]


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is gzip."""
    with _naming_failures(path):
        content = path.expanduser().read_bytes()
        return gzip.decompress(content) if content.startswith(_GZIP) else content


def first_bytes(path: Path) -> bytes:
    with _naming_failures(path), path.open("rb") as file:
        return file.read(_SAMPLE)


def byte_blocks(path: Path, size: int) -> Iterator[bytes]:
    """A regular file's content in blocks, unpacked if it is gzip."""
    is_packed = first_bytes(path).startswith(_GZIP)
    with _naming_failures(path), gzip.open(path) if is_packed else path.open("rb") as file:
        while block := file.read(size):
            yield block


@contextmanager
def _naming_failures(path: Path) -> Iterator[None]:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file in it.")
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist. Check the name and the folder.") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(
            f"{path} is a damaged or incomplete gzip file ({first_line(error)}). Copy it again."
        ) from error
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        ) from error


def invalid_text(source: str, line: int, encoding: str) -> InputError:
    return InputError(
        f"{source}, line {line} is not valid {encoding}. The file is cut short, mixes encodings "
        "or uses another one. Save it again as UTF-8."
    )


def decode(content: bytes, source: str) -> tuple[str, list[str]]:
    """The text, and a warning if its encoding is a guess."""
    declared = evident_encoding(content)
    refuse_binary(content, declared, source)
    try:
        # Old Windows tools end a file with Ctrl-Z.
        return content.decode(declared or "UTF-8").lstrip("\ufeff").removesuffix("\x1a"), []
    except UnicodeDecodeError as error:
        if declared or not looks_like_windows_1252([content]):
            line = content[: error.start].decode(declared or "UTF-8", "replace").count("\n") + 1
            raise invalid_text(source, line, declared or "UTF-8") from error
    return content.decode("cp1252").removesuffix("\x1a"), [guess_warning(source)]


def guess_warning(source: str) -> str:
    return (
        f"{source} is not UTF-8, so it was read as Windows-1252. "
        "If letters look wrong, save it again as UTF-8."
    )


def evident_encoding(content: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if content.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as a zero beside each ASCII character, always on one side.
    even, odd = content[0:_SAMPLE:2].count(0), content[1:_SAMPLE:2].count(0)
    if abs(even - odd) > max(2, min(len(content), _SAMPLE) / 8):
        return "UTF-16-LE" if odd > even else "UTF-16-BE"
    return None


def refuse_binary(content: bytes, encoding: str | None, source: str) -> None:
    sample = content[:_SAMPLE].decode(encoding or "UTF-8", "replace")
    # Scraped texts hold the odd control character. Compressed bytes hold about one in twelve.
    controls = len(_CONTROL.findall(sample)) if "\ufffd" in sample else sample.count("\0")
    if controls > max(2, len(sample) / 25):
        raise InputError(
            f"{source} is a binary file of a kind that evenhand does not read. "
            "Save it as UTF-8 text, or a table as Parquet or xlsx."
        )


def looks_like_windows_1252(blocks: Iterable[bytes]) -> bool:
    """False for UTF-8, even if it is damaged: Windows-1252 would garble its sound letters."""
    decoder, sound_letters, stray_bytes = codecs.getincrementaldecoder("UTF-8")("ignore"), 0, 0
    for block in (each for each in blocks if not each.isascii()):
        if any(byte in block for byte in _NOT_IN_WINDOWS_1252):
            return False
        readable = decoder.decode(block)
        sound_letters += len(readable) - len(readable.encode("ascii", "ignore"))
        stray_bytes += len(block) - len(readable.encode())
    # A pair such as É” is valid UTF-8 by chance, so a few sound letters prove nothing.
    return sound_letters * 10 < stray_bytes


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
