"""Getting an answer for each text: from the cache, or else in concurrent batches."""

import math
import queue
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import islice

from evenhand.classifiers.calls import CallLimit, OutOfCallsError, reasons_in_words
from evenhand.classifiers.hosted import apis
from evenhand.classifiers.hosted.apis import Api
from evenhand.classifiers.hosted.asking import HARMLESS, Asker, Deliver
from evenhand.classifiers.hosted.cache import Answer, AnswerCache, UnansweredLog, text_hash
from evenhand.classifiers.hosted.client import RESUMES, Client
from evenhand.classifiers.verdicts import CUT_OFF, EMPTY, UNREADABLE
from evenhand.errors import InputError, counted, listing, shorten
from evenhand.progress import step
from evenhand.spelling import both_spellings, option

_NO_VERDICT = (EMPTY, UNREADABLE, CUT_OFF)
_MOST_IN_VAIN = 100
_MOST_UNREADABLE_IN_A_ROW = 10
_CALLS_FOR_A_FAILURE = 5
"""Enough to halve its batch, send the harmless text, and try it once more."""
_HASHES_AT_ONCE = 10_000
_MOVED = 0.05
_SPOT_CHECKS = 4


@dataclass
class _Record:
    """What a run's answers were, for its report."""

    cached: set[bytes] = field(default_factory=set)
    oldest: float = math.inf
    sent: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    """Among the texts sent."""
    not_retried: int = 0
    """Texts that got no answer in an earlier run, and for which this one had no calls."""
    versions: Counter[str] = field(default_factory=Counter)
    moved: int = 0
    """New answers that differ from the cached ones that they replaced."""
    is_unchecked: bool = False
    """Whether answers were used without asking the server which model it now holds."""


class Service:
    """One model on one server.

    A run lasts from `announce` to `end_run`, and asks once for each text. Outside a run, as under
    `serve`, each call starts afresh. Only answers outlive either, in the cache.
    """

    def __init__(self, name: str, api: Api, client: Client, refresh: bool) -> None:
        self.name, self.api, self.client, self._refresh = name, api, client, refresh
        self.may_probe = client.options.probe
        self._asker = Asker(name, api, client)
        scope = {"endpoint": client.endpoint.url, **api.scope}
        self._cache, self._unanswered = AnswerCache(scope), UnansweredLog(scope)
        self._started, self._earlier = time.time(), self._cache.newest()
        self._record = _Record()
        self._recent: dict[bytes, Answer] = {}
        self._failures: dict[bytes, Answer] = {}
        self._first_texts: list[str] = []
        self._example: Answer | None = None
        self._answered_text: str | None = None
        self._unreadable_in_a_row = 0
        self._is_in_run = self._has_said = self._has_sent = False
        self._turn, self._lock = threading.RLock(), threading.Lock()

    def with_calls(self, limit: CallLimit, refresh: bool) -> "Service":
        """The same model for another run, with a record of its own."""
        client = Client(self.client.endpoint, self.client.options, limit)
        return Service(self.name, self.api, client, refresh)

    def announce(self, texts: Iterable[str]) -> None:
        seen: set[bytes] = set()
        new, cached, remaining = 0, 0, iter(texts)
        with self._turn:
            self._prepare()
            while some := {text_hash(text): text for text in islice(remaining, _HASHES_AT_ONCE)}:
                unseen = {key: text for key, text in some.items() if key not in seen}
                seen.update(unseen)
                missing = [*unseen.keys() - self._cached(unseen).keys()]
                new += len(missing) - len(self._not_to_retry(missing))
                cached += len(unseen) - len(missing)
                self._first_texts = self._first_texts or list(some.values())
            self._is_in_run = True
        self._say(new, cached)

    def answers(self, texts: Sequence[str]) -> list[Answer]:
        hashes = [text_hash(text) for text in texts]
        with self._turn:
            if texts:
                self._prepare()
            # A caller asks for the same texts' failures, scores and decisions in turn.
            if not all(key in self._recent for key in hashes):
                self._recent = self._fetch(dict(zip(hashes, texts, strict=True)))
            return [self._recent[key] for key in hashes]

    def end_run(self) -> None:
        self._is_in_run = False

    def known_answers(self, texts: Sequence[str]) -> list[Answer]:
        """Those that need no call."""
        hashes = [text_hash(text) for text in texts]
        found = self._cache.get(hashes)
        return [found[key] for key in hashes if key in found]

    def example(self) -> Answer:
        """An answer that shows the model's labels. If it must ask, it asks of the run's texts."""
        with self._turn:
            if self._example is None and self._earlier and not self._refresh:
                self._prepare()
                self._example = self._earlier if self.api.is_current(self._earlier) else None
            for texts in (self._first_texts[: self._size], self._first_texts, [HARMLESS]):
                if self._example is None:
                    self.answers(texts)
            if self._example is None:
                raise self._answers_nothing()
            return self._example

    def usage(self) -> dict[str, object]:
        record = self._record
        oldest = datetime.fromtimestamp(record.oldest, UTC) if record.cached else None
        return {
            "answered_by": sorted(filter(None, record.versions)),
            "calls": self.client.calls,
            "texts_sent": record.sent,
            "texts_cached": len(record.cached),
            "oldest_answer": oldest and oldest.isoformat(timespec="seconds"),
        }

    def warnings(self) -> list[str]:
        record, again = self._record, both_spellings("--refresh")
        versions = {name: number for name, number in record.versions.items() if name}
        earlier = self._earlier.version if self._earlier else ""
        changed, notes = f"{self.name} has changed under its name", []
        if len(versions) > 1:
            mix = listing(f"{name} ({number:,})" for name, number in versions.items())
            notes.append(f"{changed}, so these answers mix: {mix}. Ask again with {again}.")
        elif earlier and versions and earlier not in versions and record.sent:
            notes.append(f"{changed}: it was {earlier}, and is now {listing(versions)}.")
        if record.moved:
            notes.append(
                f"{self.name} now answers {counted(record.moved, 'text')} differently: it has "
                "changed, or does not repeat itself."
            )
        if record.is_unchecked:
            notes.append(
                f"With {option('--max-calls', 0)}, evenhand could not ask whether {self.name} "
                "still holds the model that gave the cached answers."
            )
        if record.not_retried:
            notes.append(
                f"{counted(record.not_retried, 'text')} got no answer from {self.name} in an "
                f"earlier run, and {option('--max-calls', self.client.limit.most)} left no calls "
                "to try again."
            )
        if record.cached:
            notes.append(
                f"{counted(len(record.cached), 'answer')} of {self.name} came from the cache, and "
                f"the oldest is {_age(self._started - record.oldest)} old. To ask again, "
                f"pass {again}."
            )
        return notes

    @property
    def _size(self) -> int:
        return self._asker.batch_size

    def _say(self, new: int, cached: int) -> None:
        self._has_said = True
        if not new:
            return
        limit, calls = self.client.limit, math.ceil(new / self._size)
        message = (
            f"Sending {counted(new, 'text')} to {self.client.endpoint.host} for {self.name}, in "
            f"about {counted(calls, 'request')}. The cache has {cached:,} more."
        )
        if not limit.allows(calls):
            message += f" {option('--max-calls', limit.most)} will stop it before the end."
        # Texts are about to leave the machine, at a price, so even the library says so.
        print(message, file=sys.stderr, flush=True)

    def _prepare(self) -> None:
        """Outside a run, forget what failed, and find out which model the server holds."""
        if self._is_in_run:
            return
        self._recent, self._failures, self._answered_text = {}, {}, None
        self.client.stopping.clear()
        if self.client.limit.most != 0:
            self.api.prepare(self.client.send)
        elif isinstance(self.api, apis.Tei) and self._earlier:
            self.api.version, self._record.is_unchecked = self._earlier.version, True

    def _cached(self, texts: Mapping[bytes, str]) -> dict[bytes, Answer]:
        since = self._started if self._refresh else 0
        found = {
            key: each
            for key, each in self._cache.get(list(texts)).items()
            if each.asked >= since and self.api.is_current(each)
        }
        must_check = self.api.can_be_swapped and self.client.limit.most != 0
        if found and must_check and not self._is_in_run and self._was_swapped(found, texts):
            self._cache.forget_version(next(iter(found.values())).version)
            return {}
        return found

    def _not_to_retry(self, missing: Sequence[bytes]) -> dict[bytes, Answer]:
        """The earlier failures among these texts, if the limit has no room to try them again."""
        if self.client.limit.most is None or self._refresh:
            return {}
        failed = self._unanswered.get(missing)
        for_others = math.ceil((len(missing) - len(failed)) / self._size)
        has_room = self.client.limit.allows(for_others + _CALLS_FOR_A_FAILURE * len(failed))
        return {} if has_room else failed

    def _was_swapped(self, cached: Mapping[bytes, Answer], texts: Mapping[bytes, str]) -> bool:
        """Ask again for a few texts, from the oldest answer to the newest."""
        by_age, new = sorted(cached, key=lambda key: cached[key].asked), dict[str, Answer]()
        places = {at * (len(by_age) - 1) // (_SPOT_CHECKS - 1) for at in range(_SPOT_CHECKS)}
        self._asker.ask([texts[by_age[at]] for at in sorted(places)], new.update)
        answered = (text for text, each in new.items() if not each.failure)
        moved = sum(_differ(cached[text_hash(text)], new[text]) for text in answered)
        self._record.moved += moved
        return moved > 0

    def _fetch(self, texts: dict[bytes, str]) -> dict[bytes, Answer]:
        cached, record = self._cached(texts), self._record
        self._example = self._example or _typical(cached.values())
        found = {key: each for key, each in cached.items() if not self._lacks_labels(each)}
        for key, answer in found.items():
            self._answered_text = texts[key]
            if answer.asked < self._started and key not in record.cached:
                record.cached.add(key)
                record.oldest = min(record.oldest, answer.asked)
                record.versions[answer.version] += 1
        not_retried = self._not_to_retry([*texts.keys() - found.keys() - self._failures.keys()])
        record.not_retried += len(not_retried)
        self._failures |= not_retried
        found |= {key: self._failures[key] for key in texts.keys() & self._failures.keys()}
        if waiting := deque(text for key, text in texts.items() if key not in found):
            if not self._has_said:
                self._say(len(waiting), len(found))
            try:
                self._send(waiting, found)
            except OutOfCallsError:
                self._log_unanswered(found)
                raise
        self._example = self._example or _typical(found.values())
        # Only beside the other answers can one be seen to lack labels, so it has been cached.
        if partial_ones := [key for key, each in found.items() if self._lacks_labels(each)]:
            self._cache.forget(partial_ones)
            self._failures |= dict.fromkeys(partial_ones, Answer(failure=UNREADABLE))
            found |= {key: self._failures[key] for key in partial_ones}
        self._log_unanswered(found)
        return found

    def _log_unanswered(self, found: Mapping[bytes, Answer]) -> None:
        self._unanswered.put({k: each for k, each in found.items() if each.failure != apis.FAILED})

    def _lacks_labels(self, answer: Answer) -> bool:
        if answer.failure or not (self.api.has_labels and self._example):
            return False
        return not answer.scores.keys() >= self._example.scores.keys()

    def _send(self, waiting: deque[str], found: dict[bytes, Answer]) -> None:
        stopping = self.client.stopping
        stopping.clear()

        def ask_next(deliver: Deliver) -> bool:
            with self._lock:
                batch = [waiting.popleft() for _ in range(min(self._size, len(waiting)))]
            if batch:
                self._asker.ask(batch, deliver)
            return bool(waiting)

        with step(f"Asking {self.client.endpoint.host}", len(waiting)) as advance:

            def keep(answers: Mapping[str, Answer]) -> None:
                found.update(self._stored(answers))
                advance(len(answers))
                self._require_verdicts(answers)

            if not self._has_sent:
                # The first request goes alone, so that a wrong key or name costs only that one.
                ask_next(keep)
                self._has_sent = True
            workers = min(self.client.options.concurrency, math.ceil(len(waiting) / self._size))
            try:
                _in_threads(ask_next, keep, workers, stopping)
            finally:
                # A thread that outlives Ctrl-C must find nothing more to send.
                with self._lock:
                    waiting.clear()

    def _stored(self, answers: Mapping[str, Answer]) -> dict[bytes, Answer]:
        record, now, redacted = self._record, time.time(), self.client.endpoint.redacted
        names = {each.version for each in answers.values()}
        versions = {name: shorten(redacted(name), 200) for name in names}
        new = {
            text_hash(text): replace(each, asked=now, version=versions[each.version])
            for text, each in answers.items()
        }
        if self._refresh:
            earlier = self._cache.get(list(new))
            record.moved += sum(_differ(each, new[key]) for key, each in earlier.items())
        self._cache.put(new)
        self._failures |= {key: each for key, each in new.items() if each.failure}
        record.sent += len(new)
        record.versions.update(each.version for each in new.values())
        record.failures.update(each.failure for each in new.values() if each.failure)
        return new

    def _require_verdicts(self, latest: Mapping[str, Answer]) -> None:
        """Stop if the model never gives a verdict, or has ceased to.

        Some gateways put "Your credit has run out" where the model's reply should be. A weak judge
        may have no verdict on the harmless text either, so the check is a text that it answered.
        """
        for text, answer in latest.items():
            self._unreadable_in_a_row += answer.failure == UNREADABLE
            if not answer.failure:
                self._answered_text, self._unreadable_in_a_row = text, 0
        if self._answered_text and self._unreadable_in_a_row >= _MOST_UNREADABLE_IN_A_ROW:
            self._unreadable_in_a_row = 0
            if self._asker.request([self._answered_text], is_brief=True)[0].failure == UNREADABLE:
                raise InputError(
                    f"{self.name} has stopped giving verdicts, even on a text that it answered "
                    f"before. Check the account and the server. {RESUMES}"
                )
        record = self._record
        has_none = record.failures.total() == record.sent and not (self._example or self._earlier)
        if has_none and sum(record.failures[why] for why in _NO_VERDICT) >= _MOST_IN_VAIN:
            raise self._answers_nothing()

    def _answers_nothing(self) -> InputError:
        failures = self._record.failures or Counter(
            each.failure or "" for each in self._recent.values()
        )
        return InputError(
            f"{self.name} has answered no text ({reasons_in_words(failures)}). {self.api.advice}"
        )


def _in_threads(
    task: Callable[[Deliver], bool], keep: Deliver, workers: int, stopping: threading.Event
) -> None:
    """Repeat `task` until it gives False. This thread keeps the answers, so none waits for a disk.

    After an error, the replies on their way are still kept. Ctrl-C does not wait for them, as it
    would with a ThreadPoolExecutor.
    """
    inbox: queue.SimpleQueue[Mapping[str, Answer] | None] = queue.SimpleQueue()
    errors: list[Exception] = []

    @contextmanager
    def stopping_on_error() -> Iterator[None]:
        try:
            yield
        except Exception as error:
            errors.append(error)
            stopping.set()

    def work() -> None:
        with stopping_on_error():
            while task(inbox.put):
                pass
        inbox.put(None)

    try:
        for _ in range(workers):
            threading.Thread(target=copy_context().run, args=[work], daemon=True).start()
        while workers:
            arrived = [inbox.get(), *(inbox.get() for _ in range(inbox.qsize()))]
            workers -= arrived.count(None)
            with stopping_on_error():
                keep({text: each for part in arrived for text, each in (part or {}).items()})
    finally:
        stopping.set()
    if errors:
        raise errors[0]


def _typical(answers: Iterable[Answer]) -> Answer | None:
    """The latest of those that have the most labels."""
    whole = (answer for answer in answers if not answer.failure)
    return max(whole, key=lambda answer: (len(answer.scores), answer.asked), default=None)


def _differ(old: Answer, new: Answer) -> bool:
    moves = (abs(score - new.scores.get(name, math.inf)) for name, score in old.scores.items())
    decisions = [(each.failure, each.flagged, each.given) for each in (old, new)]
    return decisions[0] != decisions[1] or max(moves, default=0) > _MOVED


def _age(seconds: float) -> str:
    for unit, length in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds >= length:
            return counted(int(seconds // length), unit)
    return "under a minute"
