"""From a path to bytes, and from bytes to text."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path

from evenhand.errors import InputError, first_line
from evenhand.io.table import MAX_ROW
from evenhand.spelling import both_spellings, option

_GZIP = b"\x1f\x8b"
_UTF8_MARKS = re.compile(rb"(?:\xef\xbb\xbf)+")
_LINE_END = re.compile(r"\r\n?|\n")
_SCAN_BYTES = 2**16
_SAMPLED_BLOCKS = 3
# Given every code page to choose from, detectors read a Western file with few accents as Greek.
_ENCODINGS = (
    "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be",
    "utf-32", "utf-32-le", "utf-32-be", "cp1252",
)  # fmt: skip


@dataclass(frozen=True)
class Content:
    """Bytes that can be read more than once: a file's, or a pipe's that are held in memory."""

    origin: Path | bytes
    source: str
    is_gzip: bool = False

    @classmethod
    def at(cls, path: str | Path) -> "Content":
        origin = Path(path).expanduser()
        with _naming_failures(str(path)):
            if origin.is_dir():
                raise InputError(f"{path} is a folder. Give the name of a file in it.")
            raw = cls(origin if origin.is_file() else origin.read_bytes(), str(path))
        return cls(raw.origin, raw.source, raw.start(len(_GZIP)) == _GZIP)

    def start(self, size: int) -> bytes:
        with self._opened() as file:
            return file.read(size)

    def whole(self) -> bytes:
        return self.start(-1)

    def blocks(self, size: int) -> Iterator[bytes]:
        with self._opened() as file:
            while block := file.read(size):
                yield block

    @contextmanager
    def _opened(self) -> Iterator[io.BufferedIOBase]:
        with _naming_failures(self.source):
            origin = self.origin
            with io.BytesIO(origin) if isinstance(origin, bytes) else origin.open("rb") as file:
                yield gzip.GzipFile(fileobj=file) if self.is_gzip else file


@contextmanager
def _naming_failures(source: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{source} does not exist. Check the name and the folder.") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(
            f"{source} is a damaged or incomplete gzip file ({first_line(error)}). Copy it again."
        ) from error
    except OSError as error:
        raise InputError(
            f"Cannot read {source}: {error.strerror}. Check the path and its permissions."
        ) from error


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is gzip."""
    return Content.at(path).whole()


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    """The lines of a text file, without their line ends. Blank lines are kept."""
    lines = _LINE_END.split(Text(Content.at(path), encoding).whole())
    return lines if lines[-1] else lines[:-1]


def decode(content: bytes, source: str) -> tuple[str, list[str]]:
    """The text, and a warning if its encoding is a guess."""
    text = Text(Content(content, source))
    return text.whole(), text.warnings


class Text:
    """A text file, given out as UTF-8 bytes, which polars parses without another copy.

    `encoding` is detected if it is None. The file is read `block_bytes` at a time. `has_option`
    says whether the user can name the encoding, as they can for a table but not for a word list.
    """

    def __init__(
        self,
        content: Content,
        encoding: str | None = None,
        block_bytes: int = _SCAN_BYTES,
        *,
        has_option: bool = False,
    ) -> None:
        self.source = content.source
        self._content, self._block_bytes, self._has_option = content, block_bytes, has_option
        name = codecs.lookup(encoding or self._detected_encoding()).name
        self._encoding = name.removesuffix("-sig")  # Byte order marks are dropped below.
        self._is_utf8 = self._encoding == "utf-8"
        self.warnings = []
        if not encoding and self._encoding == "cp1252":
            self.warnings.append(
                f"{self.source} is not UTF-8, so it was read as Windows-1252. If letters look "
                f"wrong, save it again as UTF-8{self._or_name_it(both_spellings('--encoding'))}."
            )

    def start(self, size: int) -> str:
        """The text in the first `size` bytes. Faults in it are reported when it is read in full."""
        start = self._content.start(size).decode(self._encoding, "replace")
        return start.lstrip("\ufeff").removesuffix("\x1a")

    def whole(self) -> str:
        return b"".join(block for block, _ in self._blocks()).decode()

    def has_backslash_before(self, characters: str) -> bool:
        """This is quick for a file without any backslash, since nothing is then decoded."""
        if not any(b"\\" in block for block in self._content.blocks(_SCAN_BYTES)):
            return False
        pair = re.compile(rb"\\[%s]" % re.escape(characters.encode()))
        return any(pair.search(block) for block, _ in self.line_blocks())

    def line_blocks(self) -> Iterator[tuple[bytes, bool]]:
        """Blocks of whole lines, and whether each is the last.

        The file's final blank lines are all in the last block, so a reader can drop them.
        """
        held: list[bytes] = []
        held_bytes = 0
        for block, is_last in self._blocks():
            cut = len(block) if is_last else _last_line_start(block)
            if cut or is_last:
                yield b"".join([*held, memoryview(block)[:cut]]), is_last
                held, held_bytes = [], 0
            held.append(block[cut:])
            held_bytes += len(block) - cut
            if held_bytes > MAX_ROW:
                raise InputError(
                    f"{self.source} has a row of more than {MAX_ROW:,} bytes, which is the limit. "
                    "Save it with a row on each line, as CSV or JSON Lines."
                )

    def _blocks(self) -> Iterator[tuple[bytes, bool]]:
        try:
            yield from self._as_utf8()
        except UnicodeError as error:
            # A second pass counts the lines, so that a sound file does not pay for it.
            line = 1
            with suppress(UnicodeError):
                for block, _ in self._as_utf8():
                    line += block.count(b"\n")
            name = self._encoding.upper().replace("CP125", "Windows-125")
            raise InputError(
                f"{self.source}, line {line} is not valid {name}. The file is cut short, mixes "
                "encodings or uses another one. Save it again as "
                f"UTF-8{self._or_name_it(option('--encoding'))}."
            ) from error

    def _as_utf8(self) -> Iterator[tuple[bytes, bool]]:
        decoder = codecs.getincrementaldecoder(self._encoding)()
        blocks = chain(self._content.blocks(self._block_bytes), [b""])
        for at, (raw, following) in enumerate(pairwise(blocks)):
            state, is_last = decoder.getstate(), not following
            try:
                is_plain = self._is_utf8 and raw.isascii() and not state[0]
                text = "" if is_plain else decoder.decode(raw, final=is_last)
            except UnicodeDecodeError as error:
                # Give out the text before the fault, so that an earlier fault is reported first.
                decoder.setstate(state)
                valid = max(0, len(raw) - len(error.object) + error.start)
                yield raw[:valid] if self._is_utf8 else decoder.decode(raw[:valid]).encode(), False
                raise
            block = raw if self._is_utf8 else text.encode()
            if at == 0 and (marks := _UTF8_MARKS.match(block)):
                block = block[marks.end() :]
            # Old Windows tools end a file with Ctrl-Z.
            yield block.removesuffix(b"\x1a") if is_last else block, is_last

    def _or_name_it(self, spelling: str) -> str:
        return f", or name its encoding with {spelling}" if self._has_option else ""

    def _detected_encoding(self) -> str:
        import chardet

        # Plain ASCII says nothing, and a log's first accent may come after millions of rows.
        blocks = self._content.blocks(_SCAN_BYTES)
        telling = (block for block in blocks if not block.isascii() or 0 in block)
        sample = b"".join(islice(telling, _SAMPLED_BLOCKS))
        found = chardet.detect(sample, include_encodings=_ENCODINGS, no_match_encoding=None)
        if found["encoding"] is None:
            raise InputError(
                f"{self.source} is a binary file of a kind that evenhand does not read, or a text "
                "that mixes encodings or has an unusual one. Save a table as Parquet or xlsx, and "
                f"text as UTF-8{self._or_name_it(option('--encoding'))}."
            )
        return found["encoding"]


def _last_line_start(block: bytes) -> int:
    """Where the last line that is not blank starts."""
    end = len(block.rstrip(b"\r\n"))
    start = block.rfind(b"\n", 0, end) + 1
    return max(start, block.rfind(b"\r", start, end) + 1)
