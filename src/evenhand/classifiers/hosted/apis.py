"""How to ask a moderation endpoint and a Text Embeddings Inference server, and read them."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from evenhand.classifiers.hosted.cache import Answer
from evenhand.classifiers.hosted.client import FailedError, field_of
from evenhand.classifiers.verdicts import EMPTY, REFUSED, UNREADABLE
from evenhand.errors import InputError

TOO_LONG, REJECTED, FAILED = "too long", "rejected", "server error"

Send = Callable[[str, object], Any]
"""From a path and a body, or None for a GET, to the reply's JSON."""

_NUMBERS = (int, float)
_REJECTIONS = {
    TOO_LONG: r"too (long|large)|context[ _](length|size|window)|less than \d+ (tokens|characters)"
    r"|too many tokens|prompt has \d+ tokens|\(413\b",
    REFUSED: r"content[ _](filter|policy|management)|invalid_prompt|usage polic"
    r"|was flagged|requires moderation|guardrail|prohibited_content|inappropriate content",
}


class Api(ABC):
    batch_size = 32
    advice = "Check that the server has a model of this kind."
    """What to do if no text is answered."""
    has_labels = True
    """Whether every answer must score the same labels."""
    faults: tuple[str, ...] = (EMPTY, UNREADABLE)
    """The failures inside a reply that may be the service's, and not the text's."""
    can_be_swapped = False
    """Whether another model could answer under the same name, with nothing to show it."""

    @property
    @abstractmethod
    def scope(self) -> dict[str, object]:
        """All that an answer depends on, beside the endpoint and the text."""

    @abstractmethod
    def ask(self, send: Send, texts: list[str]) -> list[Answer]:
        """An answer for each text. A reply of another shape raises FailedError."""

    def prepare(self, send: Send) -> None:
        """Called as a run starts, before the cache is read."""
        return

    def is_current(self, answer: Answer) -> bool:
        """False for a cached answer that is known to be another model's."""
        return True


def reason_for(rejection: str) -> str | None:
    """What is wrong with a text, if the server's message says."""
    found = (name for name, words in _REJECTIONS.items() if re.search(words, rejection, re.I))
    return next(found, None)


def is_number(value: object) -> bool:
    return type(value) in _NUMBERS and -math.inf < value < math.inf  # type: ignore[operator]


def misshapen(wanted: str) -> FailedError:
    return FailedError(f"The server's reply does not hold {wanted}. Check the kind of model.")


@dataclass
class Moderation(Api):
    """OpenAI's `/moderations`, and Mistral's, which has no `flagged`."""

    model: str

    @property
    def scope(self) -> dict[str, object]:
        return {"api": "moderations", "model": self.model}

    def ask(self, send: Send, texts: list[str]) -> list[Answer]:
        reply = send("/moderations", {"model": self.model, "input": texts})
        results = field_of(reply, "results")
        if not (isinstance(results, list) and len(results) == len(texts)):
            raise misshapen("a moderation result for each text")
        version = str(reply.get("model") or "")
        return [self._read(result, version) for result in results]

    def _read(self, result: Any, version: str) -> Answer:
        scores, flagged = field_of(result, "category_scores"), field_of(result, "flagged")
        if not isinstance(scores, dict):
            return Answer(failure=UNREADABLE if result else EMPTY, version=version)
        scores = {name: score for name, score in scores.items() if score is not None}
        are_shares = all(type(each) in _NUMBERS and 0 <= each <= 1 for each in scores.values())
        if not (scores and are_shares):
            return Answer(failure=UNREADABLE if scores else EMPTY, version=version)
        flags = {name: field_of(result, "categories", name) for name in scores}
        if any(flag not in (True, False, None) for flag in (flagged, *flags.values())):
            return Answer(failure=UNREADABLE, version=version)
        given = {name: bool(flag) for name, flag in flags.items() if flag is not None}
        return Answer(scores, given, None if flagged is None else bool(flagged), None, version)


@dataclass
class Tei(Api):
    """Its answers are logits, since the server would put a softmax on independent labels too."""

    version: str | None = None
    """None until the server has been asked."""
    labels: frozenset[str] = frozenset()

    @property
    def scope(self) -> dict[str, object]:
        return {"api": "tei"}

    def prepare(self, send: Send) -> None:
        info = send("/info", None)
        # The server calls every classifier with one label a reranker.
        kind = field_of(info, "model_type")
        if not (head := field_of(kind, "classifier") or field_of(kind, "reranker")):
            raise InputError(
                "The server does not say that it holds a classifier. Check that it is Text "
                "Embeddings Inference, and that its model is for sequence classification."
            )
        name, revision = info.get("model_id"), info.get("model_sha")
        self.version = "@".join(map(str, filter(None, (name, revision))))
        # model_sha is only the --revision that the server was given, and a folder has none.
        self.can_be_swapped = revision in (None, "", "main")
        labels = field_of(head, "id2label")
        self.labels = frozenset(map(str, labels.values() if isinstance(labels, dict) else ()))
        if isinstance(size := info.get("max_client_batch_size"), int) and size > 0:
            self.batch_size = size

    def is_current(self, answer: Answer) -> bool:
        is_alike = not self.labels or self.labels == answer.scores.keys()
        return is_alike and self.version in (None, answer.version)

    def ask(self, send: Send, texts: list[str]) -> list[Answer]:
        # Two bare strings would be one sentence pair. A text that was cut may hide its abuse.
        body = {"inputs": [[text] for text in texts], "raw_scores": True, "truncate": False}
        reply = send("/predict", body)
        is_whole = isinstance(reply, list) and len(reply) == len(texts)
        if not (is_whole and all(isinstance(row, list) for row in reply)):
            raise misshapen("a list of labels for each text")
        return [self._read(row) for row in reply]

    def _read(self, row: list[Any]) -> Answer:
        pairs = [(field_of(each, "label"), field_of(each, "score")) for each in row]
        if not (row and all(isinstance(label, str) and is_number(x) for label, x in pairs)):
            return Answer(failure=UNREADABLE if row else EMPTY, version=self.version or "")
        return Answer(dict(sorted(pairs)), version=self.version or "")
