"""The tokens of a text, and how a report shows which were used and which are sensitive."""

from collections.abc import Iterator
from dataclasses import dataclass

from evenhand.errors import listing
from evenhand.report.document import Quote, Span

KEY = Quote(
    [
        ("used", "used"),
        ("kept", "   not used   "),
        ("dropped", "sensitive, not used"),
        ("kept", "   "),
        ("needed", "sensitive and used"),
    ],
    ["The key"],
)
_LISTED = 60


@dataclass(frozen=True)
class Token:
    text: str
    start: int
    end: int
    """Offsets into the original text, in code points."""
    weight: float
    """Its gate or, under occlusion, how far the prediction's probability falls without it."""
    selected: bool
    sensitive: bool


def sensitive_words_used(tokens: list[Token]) -> str:
    """Each in quotes, once, for a notice. Empty if there are none."""
    used = [token.text for token in tokens if token.selected and token.sensitive]
    return listing(f'"{word}"' for word in dict.fromkeys(used))


def marked_spans(text: str, tokens: list[Token]) -> Iterator[Span]:
    """The whole text, in order."""
    done = 0
    for token in tokens:
        if token.selected or token.sensitive:
            yield "kept", _spaced(text[done : token.start])
            if not token.sensitive:
                yield "used", token.text
            else:
                yield "needed" if token.selected else "dropped", token.text
            done = token.end
    yield "kept", _spaced(text[done:])


def _spaced(text: str) -> str:
    return text.translate({ord(space): " " for space in "\r\n\t"})


def word_lists(every: list[Token]) -> list[str]:
    def words(tokens: list[Token]) -> str:
        return listing(dict.fromkeys(f'"{token.text}"' for token in tokens), _LISTED) or "none"

    used = [token for token in every if token.selected]
    sensitive = [token for token in every if token.sensitive]
    return [
        f"Used, {len(used):,} of {len(every):,} tokens: {words(used)}",
        f"Sensitive and used: {words([token for token in sensitive if token.selected])}",
        f"Sensitive, not used: {words([token for token in sensitive if not token.selected])}",
    ]
