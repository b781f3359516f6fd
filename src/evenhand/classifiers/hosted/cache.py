"""Answers on disk, so that no text is paid for twice. No file holds a text or a key."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from evenhand.io.cache import TextCache

FORMAT = 2
"""A file's `user_version`. Format 1 left that at 0, and stored failures beside the answers."""

_NAMING = 1
"""Part of each file's name. Changing it would lose every answer that users have paid for."""
_STORED = ("scores", "given", "flagged")
_IS_FAILURE = "json_extract(answer, '$.failure') is not null"
# With these pragmas a commit survives a killed process, without a wait for the disk.
_SETUP = """
pragma journal_mode = wal;
pragma synchronous = normal;
create table if not exists answers (
    text_hash blob primary key, asked real not null, version text not null, answer text not null
) without rowid
"""
_REASONS_SETUP = """
create table if not exists reasons (text_hash blob primary key, reason text not null) without rowid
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
    format: int = FORMAT
    """That of the cache in which it was first stored."""


def text_hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


def _file_name(scope: Mapping[str, object]) -> str:
    return hashlib.sha256(json.dumps([_NAMING, scope], sort_keys=True).encode()).hexdigest()[:32]


class AnswerCache:
    """One file for each endpoint, model and prompt."""

    def __init__(self, scope: Mapping[str, object]) -> None:
        self._file = TextCache(f"answers/{_file_name(scope)}", "answers", _SETUP)
        if self._file.run("pragma user_version")[0][0] < FORMAT:
            self._file.run(f"delete from answers where {_IS_FAILURE}")
            self._file.run(f"pragma user_version = {FORMAT}")

    def get(self, hashes: Sequence[bytes]) -> dict[bytes, Answer]:
        return self._read(self._file.rows(hashes))

    def newest(self) -> Answer | None:
        latest = f"select * from answers where not {_IS_FAILURE} order by asked desc limit 1"
        return next(iter(self._read(self._file.run(latest)).values()), None)

    def put(self, answers: Mapping[bytes, Answer]) -> None:
        """Failures are passed over, so that the next run asks again."""
        self._file.put(
            (key, each.asked, each.version, json.dumps({n: getattr(each, n) for n in _STORED}))
            for key, each in answers.items()
            if not each.failure
        )

    def forget(self, hashes: Iterable[bytes]) -> None:
        for key in hashes:
            self._file.run("delete from answers where text_hash = ?", [key])

    def forget_version(self, version: str) -> None:
        self._file.run("delete from answers where version = ?", [version])

    def _read(self, rows: Iterable[Any]) -> dict[bytes, Answer]:
        found = {}
        try:
            for key, asked, version, stored in rows:
                content = json.loads(stored)
                # Only format 1 has this key. An older evenhand may still write to the same file.
                written_in = 1 if "failure" in content else FORMAT
                found[key] = Answer(**content, version=version, asked=asked, format=written_in)
        except (TypeError, ValueError) as error:
            raise self._file.unusable(error) from error
        return {key: answer for key, answer in found.items() if not answer.failure}


class UnansweredLog:
    """Why texts last got no answer from a service that was working.

    It never saves a call that the user allows. It is for runs that have no calls to spare, which
    could otherwise never get past a text that is always refused.
    """

    def __init__(self, scope: Mapping[str, object]) -> None:
        self._name = f"unanswered/{_file_name(scope)}"

    @cached_property
    def _file(self) -> TextCache:
        return TextCache(self._name, "reasons", _REASONS_SETUP)

    def get(self, hashes: Sequence[bytes]) -> dict[bytes, Answer]:
        return {key: Answer(failure=reason) for key, reason in self._file.rows(hashes)}

    def put(self, answers: Mapping[bytes, Answer]) -> None:
        if reasons := [(key, each.failure) for key, each in answers.items() if each.failure]:
            self._file.put(reasons)
