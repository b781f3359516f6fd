"""Greedy-select, random-replace: edit a text until the guide changes its decision."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np
import regex

from evenhand.arrays import Bools, Floats
from evenhand.data.text import token_spans
from evenhand.methods.base import Edit
from evenhand.progress import step
from evenhand.scoring.model import Model

_INSIDE_A_TOKEN = regex.compile(r"(?<=\w['’*]?|[@#])\w|(?<=\w)['’*]\w")
_TEXTS_AT_ONCE = 500

# One text's search yields the texts that it wants scored, and is sent their probabilities.
Search = Generator[list[str], Floats, Edit]


class Draft:
    """A text that is edited token by token. A position is a token's index in the original."""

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


@dataclass(frozen=True)
class Rules:
    one_token: bool = False
    """Edit one position, as the paper's code does, and not until the decision flips."""
    greedy: bool = True
    """Select the token whose deletion lowers the score most, and not one at random."""
    draws: int = 50
    max_queries: int = 2000


def obfuscate(
    texts: Sequence[str],
    rows: Sequence[int],
    guide: Model,
    words: Sequence[str],
    rules: Rules,
    seed: int,
) -> list[Edit]:
    """Search all texts in step, so that the guide is asked in large batches."""
    edits: list[Edit] = []
    with step("Obfuscating", len(texts)) as advance:
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            window = slice(start, start + _TEXTS_AT_ONCE)
            searches = [
                search(text, row, guide, words, rules, seed)
                for text, row in zip(texts[window], rows[window], strict=True)
            ]
            asking = {index: next(each) for index, each in enumerate(searches)}
            finished = {}
            while asking:
                for index, answer in _answers(guide, asking).items():
                    try:
                        asking[index] = searches[index].send(answer)
                    except StopIteration as stop:
                        finished[index] = stop.value
                        del asking[index]
                        advance(1)
            edits += [finished[index] for index in range(len(searches))]
    return edits


def _answers(guide: Model, asking: dict[int, list[str]]) -> dict[int, Floats]:
    probabilities = guide.predict_proba([text for texts in asking.values() for text in texts])
    ends = np.cumsum([len(texts) for texts in asking.values()])
    return dict(zip(asking, np.split(probabilities, ends[:-1]), strict=True))


def search(
    text: str, row: int, guide: Model, words: Sequence[str], rules: Rules, seed: int
) -> Search:
    """One text's search. Its random choices depend on the seed and the row, not on other texts."""
    random = np.random.default_rng([seed, row])
    draft, asked = Draft(text), _Queries(guide, (yield [text])[0])
    already_harmless = bool(asked.read(asked.first[None])[1][0])
    flipped = False
    while not flipped and (free := draft.free_positions()):
        # Keep one query back for the replacement itself.
        if (affordable := rules.max_queries - asked.queries - 1) < 1:
            break
        if len(free) > affordable:
            free = sorted(random.choice(free, affordable, replace=False).tolist())
        if not rules.greedy:
            free = [free[random.integers(len(free))]]
        scores, escapes = yield from asked.ask([draft.trial(position, "") for position in free])
        best = int(np.argmin(scores))
        is_final = rules.one_token or already_harmless
        draws = 1 if is_final and not escapes[best] else rules.draws
        draws = min(draws, rules.max_queries - asked.queries)
        candidates = _draw(words, draft.token(free[best]), draws, random)
        word, flipped = yield from asked.pick(draft, free[best], candidates)
        draft.replace(free[best], word)
        if is_final:
            break
    flipped = flipped and not already_harmless
    return Edit(row, text, draft.text, draft.changes(), flipped, already_harmless, asked.queries)


def _draw(words: Sequence[str], old: str, count: int, random: np.random.Generator) -> list[str]:
    drawn = [words[index] for index in random.integers(len(words), size=count)]
    others = [word for word in drawn if word.casefold() != old.casefold()]
    return others or [next((word for word in words if word.casefold() != old.casefold()), old)]


@dataclass
class _Queries:
    """One text's queries to the guide."""

    guide: Model
    first: Floats
    """The guide's probabilities for the unedited text."""
    queries: int = 1

    def read(self, probabilities: Floats) -> tuple[Floats, Bools]:
        """Return the score of the decision to escape, and whether each text escapes it."""
        guide, decisions = self.guide, self.guide.decide(probabilities)
        if guide.scheme.positive:
            return guide.scores(probabilities), ~guide.scheme.flagged[decisions]
        label = guide.decide(self.first[None])[0]
        return probabilities[:, label], decisions != label

    def ask(self, texts: list[str]) -> Generator[list[str], Floats, tuple[Floats, Bools]]:
        self.queries += len(texts)
        return self.read((yield texts))

    def pick(
        self, draft: Draft, position: int, candidates: list[str]
    ) -> Generator[list[str], Floats, tuple[str, bool]]:
        """The first candidate that escapes, or else the lowest-scoring one, and if it escaped."""
        scores: list[float] = []
        while len(scores) < len(candidates):
            # The first draw often works, so ask in growing waves and not for all at once.
            wave = candidates[len(scores) : 4 * len(scores) + 1]
            wave_scores, escapes = yield from self.ask([draft.trial(position, w) for w in wave])
            if escapes.any():
                return wave[int(escapes.argmax())], True
            scores += wave_scores.tolist()
        return candidates[int(np.argmin(scores))], False
