"""The tokens of a text, and how a report shows which were used and which are sensitive."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import regex

from evenhand.data.groups.identity import UNSPACED
from evenhand.errors import listing
from evenhand.report.document import Quote, Span, SpanKind

_LISTED = 60
_UNSPACED = regex.compile(f"[{UNSPACED}]")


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


def key_of(meanings: dict[SpanKind, str]) -> Quote:
    """Each kind of mark, on the words that say what it means."""
    space: Span = ("kept", "   ")
    spans = [span for entry in meanings.items() for span in (space, entry)]
    return Quote(spans[1:], ["The key"])


GATE_MARKS: dict[SpanKind, str] = {
    "used": "used",
    "dropped": "sensitive, not used",
    "needed": "sensitive and used",
}
KEY = key_of(GATE_MARKS)


def marked_words(tokens: list[Token]) -> list[Token]:
    """The tokens that were used or are sensitive.

    A script without spaces has a token for each character, so neighbours that are marked alike are
    joined again. They take the weight of the strongest.
    """
    words: list[Token] = []
    for token in (each for each in tokens if each.selected or each.sensitive):
        if words and _continues(last := words[-1], token):
            weight = max(last.weight, token.weight, key=abs)
            marks = last.selected or token.selected, token.sensitive
            words[-1] = Token(last.text + token.text, last.start, token.end, weight, *marks)
        else:
            words.append(token)
    return words


def _continues(word: Token, token: Token) -> bool:
    is_unspaced = all(_UNSPACED.match(each.text) for each in (word, token))
    is_alike = token.sensitive or (word.weight > 0) == (token.weight > 0)
    return (
        is_unspaced and word.end == token.start and word.sensitive == token.sensitive and is_alike
    )


def quoted_words(words: list[Token], limit: int = _LISTED) -> str:
    return listing(dict.fromkeys(f'"{word.text}"' for word in words), limit)


def sensitive_words_used(tokens: list[Token]) -> str:
    """Each in quotes, once, for a notice. Empty if there are none."""
    return quoted_words([w for w in marked_words(tokens) if w.selected and w.sensitive], 12)


def gate_mark(word: Token) -> SpanKind:
    if not word.sensitive:
        return "used"
    return "needed" if word.selected else "dropped"


def marked_spans(
    text: str, tokens: list[Token], mark: Callable[[Token], SpanKind] = gate_mark
) -> Iterator[Span]:
    """The whole text, in order."""
    done = 0
    for word in marked_words(tokens):
        yield "kept", text[done : word.start]
        yield mark(word), word.text
        done = word.end
    yield "kept", text[done:]


def word_lists(every: list[Token]) -> list[str]:
    words = marked_words(every)
    lists = {
        f"Used, {sum(token.selected for token in every):,} of {len(every):,} tokens": [
            word for word in words if word.selected
        ],
        "Sensitive and used": [word for word in words if gate_mark(word) == "needed"],
        "Sensitive, not used": [word for word in words if gate_mark(word) == "dropped"],
    }
    return [f"{name}: {quoted_words(listed) or 'none'}" for name, listed in lists.items()]
