"""Methods that hide the group in a neural model's features or word vectors.

LEACE (Belrose et al., 2023) and INLP (Ravfogel et al., 2020) erase it from the features and refit
the last layer. Both stop only linear probes. Hard debiasing (Bolukbasi, Chang, Zou, Saligrama and
Kalai, 2016) edits the word vectors. Adversarial debiasing trains the features to hide it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, cast

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.dataset import Attribute, Dataset
from evenhand.data.groups.sensitive_words import WordList, are_genders, read_pairs
from evenhand.errors import InputError
from evenhand.methods.base import Eraser, Method, MethodResult, Problem
from evenhand.methods.options import (
    ENCODERS,
    LSTM,
    Trial,
    choose_within_budget,
    lowest_score,
    require_ability,
    require_groups_to_learn,
    score_and_gap,
    strengths,
)
from evenhand.models.base import AdversaryPlan, EncoderTrainer, HasHead, Trainer, VectorTrainer
from evenhand.progress import step
from evenhand.specs import require_positive, require_share

# Features are float32, so an axis this much narrower than the widest holds only rounding.
_NARROWEST_VARIANCE = 1e-10
_WEAKEST_CORRELATION = 1e-8
# INLP stops once a probe's balanced accuracy is within this of a constant guess.
_NEAR_ENOUGH = 0.01
Pair = tuple[str, str]


@dataclass(frozen=True)
class Grouped:
    """The features of rows that are in exactly one group."""

    features: Floats
    groups: Ints
    weights: Floats


def leace(features: Floats, concept: Floats, weights: Floats) -> Eraser:
    """The least change that leaves the features uncorrelated with `concept`, rows × classes."""
    shares = weights[:, None] / weights.sum()
    mean = (shares * features).sum(axis=0)
    x, z = features - mean, concept - (shares * concept).sum(axis=0)
    variances, axes = np.linalg.eigh(x.T @ (shares * x))
    is_real = variances > _NARROWEST_VARIANCE * variances[-1]
    spreads, axes = np.sqrt(variances[is_real]), axes[:, is_real]
    whiten, unwhiten = (axes / spreads).T, axes * spreads
    directions, strengths, _ = np.linalg.svd(whiten @ x.T @ (shares * z), full_matrices=False)
    directions = directions[:, strengths > _WEAKEST_CORRELATION]
    removed = unwhiten @ directions @ directions.T @ whiten
    return Eraser(np.eye(len(mean)) - removed, removed @ mean, directions.shape[1])


def inlp(train: Grouped, validation: Grouped, rounds: int) -> Eraser:
    """Project out one probe after another, until the next does no better than a constant.

    Groups weigh the same: at plain accuracy, a good probe for a rare group loses to the constant.
    """
    from sklearn.linear_model import LogisticRegression

    width = train.features.shape[1]
    learned, scored = _balanced_weights(train), _balanced_weights(validation)
    constant = np.bincount(validation.groups, scored).max() / scored.sum()
    kept = np.eye(width)
    for _ in range(rounds):
        probe = LogisticRegression(solver="newton-cg", tol=1e-3)
        probe.fit(train.features @ kept, train.groups, learned)
        accuracy = probe.score(validation.features @ kept, validation.groups, scored)
        if accuracy <= constant + _NEAR_ENOUGH:
            break
        # Each probe is fitted within what is left, so the null spaces intersect exactly.
        _, strengths, directions = np.linalg.svd(probe.coef_)
        kept = kept @ directions[np.count_nonzero(strengths > 1e-6 * strengths[0]) :].T
        if not kept.shape[1]:
            break
    return Eraser(kept @ kept.T, np.zeros(width), width - kept.shape[1])


def _balanced_weights(rows: Grouped) -> Floats:
    totals = np.bincount(rows.groups, rows.weights)[rows.groups]
    weights = rows.weights / np.where(totals > 0, totals, 1)
    return np.asarray(weights / weights.mean())


@dataclass(frozen=True)
class Erasure(Method):
    backbone: ClassVar[str] = LSTM
    probed: ClassVar[bool] = True
    name: ClassVar[str]

    within_label: bool = False
    """Erase only what tells the group among rows of one label, and so spare the task."""

    def check(self, trainer: Trainer, train: Dataset) -> None:
        require_ability(trainer, EncoderTrainer, self.name, "dense features", ENCODERS)
        require_groups_to_learn(train, self.name)

    def apply(self, problem: Problem) -> MethodResult:
        baseline = cast(HasHead, problem.baseline)
        features = baseline.features(problem.train.texts)
        with step(f"Erasing the groups with {self.name}"):
            eraser = self.eraser(problem, features)
            if not eraser.rank:
                why = "no linear probe tells the groups apart in its features"
                return problem.keep_baseline(why, directions_removed=0)
            head = _refitted_head(eraser(features), problem.train)
            model = baseline.with_head(*eraser.folded(*head))
        diagnostics = {"directions_removed": eraser.rank, "features": features.shape[1]}
        return MethodResult(model, None, diagnostics, eraser=eraser)

    def eraser(self, problem: Problem, features: Floats) -> Eraser:
        raise NotImplementedError


@dataclass(frozen=True)
class Leace(Erasure):
    name: ClassVar[str] = "leace"

    def eraser(self, problem: Problem, features: Floats) -> Eraser:
        attribute = Attribute.of(problem.train)
        weights = attribute.weights(problem.train, self.within_label)
        return leace(features, attribute.shares, weights)


@dataclass(frozen=True)
class Inlp(Erasure):
    name: ClassVar[str] = "inlp"

    rounds: int = 100

    def __post_init__(self) -> None:
        require_positive(self, "rounds")

    def check(self, trainer: Trainer, train: Dataset) -> None:
        super().check(trainer, train)
        if len(set(Attribute.of(train).codes.tolist()) - {-1}) < 2:
            raise InputError(
                "inlp learns from rows that are in exactly one group, and fewer than two groups "
                "have any. Use leace, which allows for overlaps."
            )

    def eraser(self, problem: Problem, features: Floats) -> Eraser:
        names = Attribute.of(problem.train).names
        train = self._grouped(problem.train, features, names)
        held_out = cast(HasHead, problem.baseline).features(problem.validation.texts)
        validation = self._grouped(problem.validation, held_out, names)
        return inlp(train, validation if len(validation.groups) else train, self.rounds)

    def _grouped(self, data: Dataset, features: Floats, names: tuple[str, ...]) -> Grouped:
        attribute = Attribute.of(data, names)
        rows, weights = attribute.codes >= 0, attribute.weights(data, self.within_label)
        return Grouped(features[rows], attribute.codes[rows], weights[rows])


def _refitted_head(features: Floats, train: Dataset) -> tuple[Floats, Floats]:
    from sklearn.linear_model import LogisticRegression

    solver = LogisticRegression(solver="newton-cg")
    solver.fit(features, train.labels, train.weights / train.weights.mean())
    if len(train.scheme.classes) > 2:
        return solver.coef_, solver.intercept_
    return np.pad(solver.coef_, ((1, 0), (0, 0))), np.pad(solver.intercept_, (1, 0))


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


@dataclass(frozen=True)
class Adversarial(Method):
    """Keep training while an adversary predicts the group from the features."""

    backbone: ClassVar[str] = LSTM
    probed: ClassVar[bool] = True

    weight: str = "0.1,0.3,1"
    """The reversed gradient's weight. Of several, the one with the least gap within the budget."""
    epochs: int = 2
    within_label: bool = False
    budget: float = 0.05
    """The share of the baseline's validation score that the choice of weight may give up."""

    def __post_init__(self) -> None:
        require_positive(self, "epochs")
        require_share(self, "budget")
        strengths("weight", self.weight)

    def check(self, trainer: Trainer, train: Dataset) -> None:
        require_ability(trainer, EncoderTrainer, "adversarial", "trainable features", ENCODERS)
        require_groups_to_learn(train, "adversarial")

    def apply(self, problem: Problem) -> MethodResult:
        fit, models = cast(EncoderTrainer, problem.trainer).fit_adversarial, {}
        for each in strengths("weight", self.weight):
            plan = AdversaryPlan(each, self.epochs, self.within_label)
            models[each] = fit(problem.train, problem.baseline, plan, problem.seed)
        trials = [Trial(weight, *score_and_gap(problem, model)) for weight, model in models.items()]
        floor = lowest_score(problem, self.budget)
        weight, diagnostics = choose_within_budget(trials, floor, "weight", "gap")
        return MethodResult(models[weight], None, diagnostics)
