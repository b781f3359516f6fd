"""Answers on disk, so that no text is paid for twice. It holds neither the texts nor a key."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evenhand.io.cache import TextCache

VERSION = 1
"""Raise it if a reply would now be read differently. Earlier answers are then not found."""

# With these pragmas a commit survives a killed process, without a wait for the disk.
_SETUP = """
pragma journal_mode = wal;
pragma synchronous = normal;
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
    """One file for each endpoint, model and prompt."""

    def __init__(self, scope: Mapping[str, object]) -> None:
        name = hashlib.sha256(json.dumps([VERSION, scope], sort_keys=True).encode()).hexdigest()
        self._file = TextCache(f"answers/{name[:32]}", "answers", _SETUP)

    def get(self, hashes: Sequence[bytes]) -> dict[bytes, Answer]:
        return self._read(self._file.rows(hashes))

    def newest(self) -> Answer | None:
        """The latest that is no failure."""
        rows = self._file.run(
            "select * from answers where json_extract(answer, '$.failure') is null "
            "order by asked desc limit 1"
        )
        return next(iter(self._read(rows).values()), None)

    def put(self, answers: Mapping[bytes, Answer]) -> None:
        self._file.put(
            (key, content.pop("asked"), content.pop("version"), json.dumps(content))
            for key, content in ((key, {**vars(each)}) for key, each in answers.items())
        )

    def _read(self, rows: Iterable[Any]) -> dict[bytes, Answer]:
        try:
            return {
                key: Answer(**json.loads(answer), version=version, asked=asked)
                for key, asked, version, answer in rows
            }
        except (TypeError, ValueError) as error:
            raise self._file.unusable(error) from error
