"""Answers on disk, so that no text is paid for twice. It holds neither the texts nor a key."""

import hashlib
import json
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from evenhand.errors import InputError, first_line
from evenhand.io.files import cache_folder

VERSION = 1
"""Raise it if a reply would now be read differently. Earlier answers are then not found."""

_SECONDS_TO_WAIT = 60
_AT_ONCE = 500
_TABLE = """
create table if not exists answers (
    text_hash blob primary key, asked real not null, version text not null, answer text not null
) without rowid
"""


@dataclass(frozen=True)
class Answer:
    scores: dict[str, float] = field(default_factory=dict)
    """By category, label or verdict word. Empty where the server gives only a decision."""
    given: dict[str, bool] = field(default_factory=dict)
    """The server's decision on each of them, where it makes one."""
    flagged: bool | None = None
    """Its decision on the whole text, where it makes one."""
    failure: str | None = None
    """Why there is no answer."""
    version: str = ""
    """What the server calls the model that answered."""
    asked: float = 0
    """Seconds since 1970."""


def text_hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


class AnswerCache:
    """One SQLite file for each endpoint, model and prompt. Threads and processes may share it."""

    def __init__(self, scope: Mapping[str, object]) -> None:
        name = hashlib.sha256(json.dumps([VERSION, scope], sort_keys=True).encode()).hexdigest()
        self.path = cache_folder() / "answers" / f"{name[:32]}.sqlite"
        self._lock = threading.Lock()
        with self._guarded():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(self.path, _SECONDS_TO_WAIT, check_same_thread=False)
            weakref.finalize(self, self._database.close)
            # A commit then survives a killed process, without a wait for the disk.
            self._database.execute("pragma journal_mode = wal")
            self._database.execute("pragma synchronous = normal")
            self._database.execute(_TABLE)

    def get(self, hashes: Sequence[bytes]) -> dict[bytes, Answer]:
        found: dict[bytes, Answer] = {}
        for start in range(0, len(hashes), _AT_ONCE):
            some = hashes[start : start + _AT_ONCE]
            found |= self._select(f"text_hash in ({','.join('?' * len(some))})", some)
        return found

    def newest(self) -> Answer | None:
        """The latest that is no failure."""
        clause = "json_extract(answer, '$.failure') is null order by asked desc limit 1"
        return next(iter(self._select(clause).values()), None)

    def put(self, answers: Mapping[bytes, Answer]) -> None:
        rows = [
            (key, content.pop("asked"), content.pop("version"), json.dumps(content))
            for key, content in ((key, {**vars(each)}) for key, each in answers.items())
        ]
        with self._guarded(), self._database:
            self._database.executemany("insert or replace into answers values (?, ?, ?, ?)", rows)

    def _select(self, clause: str, values: Sequence[bytes] = ()) -> dict[bytes, Answer]:
        with self._guarded():
            rows = self._database.execute(f"select * from answers where {clause}", values)
            return {
                key: Answer(**json.loads(answer), version=version, asked=asked)
                for key, asked, version, answer in rows
            }

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (OSError, sqlite3.Error, TypeError, ValueError) as error:
            raise InputError(
                f"Cannot use the cache of answers in {self.path} ({first_line(error)}). Delete it "
                "if it is damaged, or set EVENHAND_CACHE to a writable folder with room."
            ) from error
