"""Hard debiasing of word vectors (Bolukbasi, Chang, Zou, Saligrama and Kalai, 2016)."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, cast

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.dataset import Attribute, Dataset
from evenhand.errors import InputError
from evenhand.groups.sensitive_words import WordList, are_genders
from evenhand.groups.swaps import read_pairs
from evenhand.methods.base import Method, MethodResult, Problem
from evenhand.methods.options import LSTM, require_ability
from evenhand.models.abilities import VectorTrainer
from evenhand.models.base import Trainer
from evenhand.specs import require_positive

Pair = tuple[str, str]


class _NoPairsError(InputError):
    pass


@dataclass(frozen=True)
class HardDebias(Method):
    """Remove the directions along which word pairs differ, and train on the frozen result."""

    backbone: ClassVar[str] = LSTM
    probed: ClassVar[bool] = True

    pairs: Path | None = None
    """By default the built-in pairs: those of gender if the groups are genders, else all."""
    directions: int | None = None
    """By default 1 for genders, and otherwise one fewer than the groups."""

    def __post_init__(self) -> None:
        require_positive(self, "directions")

    def check(self, trainer: Trainer, train: Dataset) -> None:
        require_ability(trainer, VectorTrainer, "hard-debias", "word vectors to edit", LSTM)
        read_pairs(self.pairs)

    def apply(self, problem: Problem) -> MethodResult:
        groups = Attribute.of(problem.train).names
        pairs, specific = self._words(are_genders(groups))
        directions = self.directions or (1 if are_genders(groups) else len(groups) - 1)
        used: list[Pair] = []

        def edit(words: Sequence[str], vectors: Floats) -> Floats:
            rows = {word: row for row, word in enumerate(words)}
            used.extend(pair for pair in pairs if set(pair) <= rows.keys())
            if not used:
                raise _NoPairsError
            paired = np.array([[rows[word] for word in pair] for pair in used])
            spared = [row for word, row in rows.items() if word in specific]
            return hard_debias(vectors, paired, spared, directions)

        trainer = cast(VectorTrainer, problem.trainer)
        try:
            model = trainer.fit_on_vectors(problem.train, problem.validation, edit, problem.seed)
        except _NoPairsError:
            return problem.keep_baseline(
                "no pair has both words in the vocabulary. Set pairs=FILE", pairs=0
            )
        diagnostics = {"pairs": len(used), "directions": min(directions, len(used))}
        return MethodResult(model, None, diagnostics)

    def _words(self, genders: bool) -> tuple[list[Pair], set[str]]:
        """The pairs, and the words that name a group by definition and so are not neutralised."""
        swaps = read_pairs(self.pairs)
        pairs = [(one, other) for one, other in swaps.items() if swaps[other] == one < other]
        if self.pairs is not None:
            return pairs, set(swaps)
        specific = set(WordList.named("gender" if genders else "all").terms)
        listed = [pair for pair in pairs if not genders or specific.issuperset(pair)]
        return [*listed, ("her", "his")], specific


def hard_debias(vectors: Floats, pairs: Ints, spared: Collection[int], directions: int) -> Floats:
    """Neutralise each row that is not spared, and equalise each pair of rows.

    The method is defined on unit vectors, so the result has one length: the input's mean.
    """
    units = _unit(vectors)
    first, second = units[pairs[:, 0]], units[pairs[:, 1]]
    axes = np.linalg.svd(first - second, full_matrices=False)[2][:directions]

    def along(rows: Floats) -> Floats:
        return np.asarray(rows @ axes.T @ axes)

    result = _unit(units - along(units))
    result[list(spared)] = units[list(spared)]
    shared = (first + second) / 2 - along((first + second) / 2)
    room = np.sqrt((1 - (shared**2).sum(axis=1, keepdims=True)).clip(min=0))
    apart = room * _unit(along(first - second))
    result[pairs[:, 0]], result[pairs[:, 1]] = shared + apart, shared - apart
    return np.asarray(result * np.linalg.norm(vectors, axis=1).mean())


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12))
