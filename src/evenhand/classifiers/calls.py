"""What the rest of evenhand knows of a hosted model, without the hosted extra."""

import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Protocol

from evenhand.errors import InputError, counted
from evenhand.spelling import option

HOSTED = ("openai:", "chat:", "tei:")


class UnansweredError(InputError):
    """A score was asked for that a hosted model did not give."""

    def __init__(self, name: str, reasons: Sequence[str | None]) -> None:
        found = Counter(filter(None, reasons))
        first = next(at for at, reason in enumerate(reasons) if reason)
        super().__init__(
            f"{name} gave no answer for {found.total():,} of {counted(len(reasons), 'text')} "
            f"({reasons_in_words(found)}), starting with text {first + 1:,}. Such a text is "
            "neither harmless nor flagged, so leave it out."
        )


class OutOfCallsError(InputError):
    """The run has made as many requests as the user allows."""


def reasons_in_words(reasons: Counter[str]) -> str:
    return ", ".join(f"{reason}: {number:,}" for reason, number in reasons.most_common())


class CallLimit:
    """The most requests that a run may make, retries included. Its models share one."""

    def __init__(self, most: int | None = None) -> None:
        if most is not None and most < 0:
            raise InputError(f"{option('--max-calls')} is {most}. Pass 0 or more.")
        self.most, self.made = most, 0
        self._lock = threading.Lock()

    def allows(self, calls: int) -> bool:
        """Whether so many more may be made."""
        return self.most is None or self.made + calls <= self.most

    def spend(self) -> None:
        with self._lock:
            if not self.allows(1):
                raise OutOfCallsError(
                    f"Stopped at {option('--max-calls', self.most)}, with texts still to send. "
                    "The answers so far are cached. Run it again to go on, or raise the limit."
                )
            self.made += 1


class Remote(Protocol):
    """The calls behind a model. Copies of the model, and models that wrap it, share this."""

    @property
    def may_probe(self) -> bool:
        """Whether the user lets the search for causes send texts of its own."""

    def announce(self, texts: Iterable[str]) -> None:
        """Start a run, and say how many of its texts will be sent, and where."""

    def end_run(self) -> None:
        """From now on, a text that got no answer is sent again."""

    def usage(self) -> dict[str, object]:
        """The calls, the cached answers and the model's versions so far, for a report."""

    def warnings(self) -> list[str]:
        """How old the cached answers are, and whether the model has changed under its name."""
