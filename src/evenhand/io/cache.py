"""Results that are costly to get again, kept in SQLite under a hash of their text."""

import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from evenhand.errors import InputError, first_line
from evenhand.io.files import cache_folder

_SECONDS_TO_WAIT = 60
_HASHES_AT_ONCE = 500


class TextCache:
    """One file, with a table whose key is `text_hash`. Threads and processes may share it.

    `name` is the file's place in the cache folder, and `setup` is the SQL that makes `table`.
    """

    def __init__(self, name: str, table: str, setup: str) -> None:
        self._path, self._table = cache_folder() / f"{name}.sqlite", table
        self._lock = threading.Lock()
        with self._guarded():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(self._path, _SECONDS_TO_WAIT, check_same_thread=False)
            weakref.finalize(self, self._database.close)
            self._database.executescript(setup)

    def rows(self, hashes: Sequence[bytes]) -> Iterator[Any]:
        """The row of each hash that has one."""
        for start in range(0, len(hashes), _HASHES_AT_ONCE):
            some = hashes[start : start + _HASHES_AT_ONCE]
            marks = ",".join("?" * len(some))
            yield from self.run(f"select * from {self._table} where text_hash in ({marks})", some)

    def put(self, rows: Iterable[Sequence[object]]) -> None:
        with self._guarded(), self._database:
            for row in rows:
                marks = ",".join("?" * len(row))
                self._database.execute(f"replace into {self._table} values ({marks})", row)

    def run(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        with self._guarded(), self._database:
            return self._database.execute(statement, values).fetchall()

    def unusable(self, cause: Exception) -> InputError:
        return InputError(
            f"Cannot use the cache {self._path} ({first_line(cause)}). Delete it if it is "
            "damaged, or set EVENHAND_CACHE to a writable folder with room."
        )

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (OSError, sqlite3.Error) as error:
            raise self.unusable(error) from error
