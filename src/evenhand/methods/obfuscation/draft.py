"""A text whose tokens are replaced one by one."""

import regex

from evenhand.data.tokens import token_spans

_INSIDE_A_TOKEN = regex.compile(r"(?<=\w['’*]?|[@#])\w|(?<=\w)['’*]\w")


class Draft:
    """Everything between the tokens stays as it was. Positions number the original's tokens."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._original_spans = token_spans(text)
        self._spans = list(self._original_spans)
        self._words: dict[int, str] = {}

    def free_positions(self) -> list[int]:
        return [position for position in range(len(self._spans)) if position not in self._words]

    def token(self, position: int) -> str:
        start, end = self._spans[position]
        return self.text[start:end]

    def trial(self, position: int, word: str) -> str:
        """The text with `word` at a free position or, for "", without that token."""
        start, end = self._spans[position]
        left, right = self.text[:start], self.text[end:]
        if word:
            return _joined(_joined(left, word), right)
        # Some tokenisers read a spare space as a token of its own.
        if not left or left.endswith(" "):
            return left + right.removeprefix(" ") if right else left[:-1]
        return _joined(left, right)

    def replace(self, position: int, word: str) -> None:
        edited = self.trial(position, word)
        growth, later = len(edited) - len(self.text), slice(position + 1, None)
        self._spans[later] = [(start + growth, end + growth) for start, end in self._spans[later]]
        self.text, self._words[position] = edited, word

    def changes(self) -> list[tuple[int, int, str]]:
        """The start and end of each replaced span of the original, and what replaced it."""
        return [(*self._original_spans[at], word) for at, word in sorted(self._words.items())]


def _joined(left: str, right: str) -> str:
    """Replacing or deleting the mark in "well,done" must not fuse its neighbours."""
    text = left + right
    return f"{left} {right}" if _INSIDE_A_TOKEN.match(text, len(left)) else text
