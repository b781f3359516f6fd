"""The shape of a verdict in words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["good", "bad", "unsure", "neutral"]


@dataclass(frozen=True)
class Finding:
    label: str
    """A word or three, such as "Inconclusive"."""
    tone: Tone
    clause: str
    """Completes the label to one sentence that can stand alone. It starts in lower case."""
    reasons: Sequence[str] = ()
    meaning: str = ""
    """A sentence without figures, for a reader who does not yet know the terms."""

    @property
    def sentence(self) -> str:
        return f"{self.label}: {self.clause}."

    @property
    def statement(self) -> str:
        """The clause as a sentence of its own, to stand under the label."""
        return f"{self.clause[0].upper()}{self.clause[1:]}."
