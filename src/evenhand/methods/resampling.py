"""Methods that reweigh, add, delete or duplicate training rows, and then retrain."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.data.groups.sensitive_words import read_pairs, swap
from evenhand.errors import InputError
from evenhand.methods.base import (
    Method,
    MethodResult,
    Problem,
    require_group,
    require_positive_class,
)
from evenhand.models.base import BlendingTrainer, Blends, ExternalTrainer, TrainedModel, Trainer
from evenhand.progress import step
from evenhand.specs import require_positive
from evenhand.spelling import both_spellings
from evenhand.stats.counts import OVERALL

_NO_MINORITY = f"no minority stands out; name one with {both_spellings('--minority')}"
# Differential tweetment tries these, half a power of ten apart, unless it is given a weight.
MARGIN_WEIGHTS = (0.1, 0.32, 1.0, 3.2, 10.0)


@dataclass(frozen=True)
class Reweigh(Method):
    """Kamiran and Calders' classic weights, or more weight on some harmless rows."""

    weight: float | None = None
    """The weight of the over-flagged groups' harmless rows. Without it, the classic weights."""
    group: str | None = None
    """One group to apply `weight` to. By default, the minority."""
    power: float = 1.0
    """The classic weights are raised to this: below 1 is gentler."""

    def __post_init__(self) -> None:
        require_positive(self, "weight", "power")
        if self.group and self.weight is None:
            raise InputError("reweigh's group= says whose rows get weight=. Set weight too.")
        if self.power != 1 and self.weight is not None:
            raise InputError("reweigh's power= is for the classic weights. Leave weight out.")

    def check(self, trainer: Trainer, train: Dataset) -> None:
        if isinstance(trainer, ExternalTrainer):
            trainer.require_weights()
        if not train.groups.is_known.any():
            raise InputError("reweigh needs the groups of some training rows. Add them.")
        if self.weight is not None:
            require_positive_class(train, "reweigh with weight=")
        require_group(train, self.group)

    def apply(self, problem: Problem) -> MethodResult:
        train, names = problem.train, []
        if self.weight is None:
            factors = classic_weights(train) ** self.power
        else:
            names = [self.group] if self.group else _over_flagged(problem)
            factors = np.where(train.groups.in_any(names) & ~train.is_positive, self.weight, 1.0)
        if np.allclose(factors, 1):
            return problem.keep_baseline("no row's weight would change")
        return problem.retrain(
            replace(train, weights=train.weights * factors),
            **({"groups": names} if names else {}),
            least_weight=float(factors.min()),
            greatest_weight=float(factors.max()),
        )


def classic_weights(data: Dataset) -> Floats:
    """Weights that make the label independent of the group.

    Each combination of overlapping groups counts as a group. Rows of unknown group keep 1.
    """
    known = data.groups.is_known
    patterns, labels = data.groups.codes[known], data.labels[known]
    counts = np.zeros((len(data.groups.patterns), len(data.scheme.classes)))
    np.add.at(counts, (patterns, labels), 1)
    expected = counts.sum(axis=1)[patterns] * counts.sum(axis=0)[labels] / max(len(labels), 1)
    weights = np.ones(len(data))
    weights[known] = expected / counts[patterns, labels]
    return weights


def _over_flagged(problem: Problem) -> list[str]:
    """The minority or, without one, the groups whose validation FPR is above all rows'."""
    table = problem.validation_table(problem.baseline.decide(problem.validation_probabilities))
    fprs = table.confusion()[0].rate("fpr")
    above = [name for name, fpr in zip(table.names, fprs, strict=False) if fpr > fprs[OVERALL]]
    return problem.trained_minority() or above


@dataclass(frozen=True)
class CdaSwap(Method):
    """Counterfactual augmentation: add a copy of each row with its identity words swapped."""

    pairs: Path | None = None

    def check(self, trainer: Trainer, train: Dataset) -> None:
        read_pairs(self.pairs)

    def apply(self, problem: Problem) -> MethodResult:
        train, pairs = problem.train, read_pairs(self.pairs)
        swapped = replace(train, texts=[swap(text, pairs) for text in train.texts])
        differs = [new != old for new, old in zip(swapped.texts, train.texts, strict=True)]
        added = swapped.take(np.flatnonzero(differs)).marked("swapped")
        if not len(added):
            return problem.keep_baseline("no training text has a word to swap", swapped=0)
        return problem.retrain(train.plus(added), swapped=len(added))


@dataclass(frozen=True)
class PreferentialSampling(Method):
    """Delete and duplicate borderline rows until the label is independent of the minority."""

    group: str | None = None
    """One group, against everyone else. By default, all the minority's groups together."""

    def check(self, trainer: Trainer, train: Dataset) -> None:
        require_positive_class(train, "preferential-sampling")
        require_group(train, self.group)

    def apply(self, problem: Problem) -> MethodResult:
        train, baseline = problem.train, problem.baseline
        names = [self.group] if self.group else problem.trained_minority()
        if not names:
            return problem.keep_baseline(_NO_MINORITY)
        scores = baseline.scores(baseline.predict_proba(train.texts))
        known = train.groups.is_known
        dropped, copied = resample(train.groups.in_any(names), train.is_positive, scores, known)
        if not len(dropped) + len(copied):
            return problem.keep_baseline("the label is already independent of the minority")
        training = train.resampled(dropped, copied)
        return problem.retrain(training, groups=names, deleted=len(dropped), duplicated=len(copied))


def resample(inside: Bools, is_positive: Bools, scores: Floats, known: Bools) -> tuple[Ints, Ints]:
    """The rows to delete and to duplicate. Rows of unknown group are left as they are."""
    dropped, copied = [], []
    for members in (inside & known, ~inside & known):
        for label, direction in ((is_positive & known, 1), (~is_positive & known, -1)):
            rows = np.flatnonzero(members & label)
            nearest_first = rows[np.argsort(direction * scores[rows], kind="stable")]
            change = round(members.sum() * label.sum() / known.sum()) - len(rows)
            dropped.append(nearest_first[: max(-change, 0)])
            copied.append(np.resize(nearest_first, max(change, 0) if len(rows) else 0))
    return np.concatenate(dropped), np.concatenate(copied)


@dataclass(frozen=True)
class _Round:
    number: int
    training: Dataset
    model: TrainedModel
    bias: float


@dataclass(frozen=True)
class DifferentialTweetment(Method):
    """Round by round, resample the rows that are most and least like one group."""

    group: str | None = None
    """By default, the minority's group with the highest validation FPR."""
    weight: float | None = None
    """How much a confident prediction protects a row. By default, chosen on validation."""
    rows: int = 1000
    rounds: int = 10

    def __post_init__(self) -> None:
        require_positive(self, "weight", "rows", "rounds")

    def check(self, trainer: Trainer, train: Dataset) -> None:
        require_positive_class(train, "differential-tweetment")
        require_group(train, self.group)

    def apply(self, problem: Problem) -> MethodResult:
        start = _Round(0, problem.train, problem.baseline, _bias(problem, problem.baseline))
        if math.isnan(start.bias):
            return problem.keep_baseline(_NO_MINORITY)
        group = self.group or _worst_treated(problem)
        weights = [self.weight] if self.weight else MARGIN_WEIGHTS
        tried = {}
        best, best_weight = start, None
        with step("Differential tweetment", len(weights)) as advance:
            for weight in weights:
                nearest, tried[str(weight)] = self._rounds(problem, start, group, weight)
                if abs(nearest.bias) < abs(best.bias):
                    best, best_weight = nearest, weight
                advance(1)
        diagnostics = {
            "group": group,
            "weight": best_weight,
            "round": best.number,
            "validation_bias_by_weight": tried,
        }
        if best is start:
            return problem.keep_baseline("no round narrowed the validation bias", **diagnostics)
        return MethodResult(best.model, best.training, diagnostics)

    def _rounds(
        self, problem: Problem, start: _Round, group: str, weight: float
    ) -> tuple[_Round, list[float]]:
        """Resample until the bias stops falling or flips. Return the best round, and each bias."""
        reference = np.sort(_membership_degree(problem.train, group)[problem.train.groups.is_known])
        best, history = start, [start.bias]
        while best.number < self.rounds:
            data, model = best.training, best.model
            margins = np.abs(2 * model.scores(model.predict_proba(data.texts)) - 1)
            ranks = scaled_ranks(_membership_degree(data, group), reference)
            training = data.resampled(*select(ranks, margins, data.is_positive, weight, self.rows))
            if len(np.unique(training.labels)) < len(data.scheme.classes):
                break
            model = problem.trainer.fit(training, problem.validation, problem.seed)
            history.append(_bias(problem, model))
            if abs(history[-1]) >= abs(best.bias):
                break
            best = _Round(best.number + 1, training, model, history[-1])
            if best.bias * start.bias <= 0:
                break
        return best, history


def scaled_ranks(values: Floats, reference: Floats) -> Floats:
    """Ranks among the sorted `reference`, from −1 through 0 at its median to 1. NaN stays NaN."""
    below, up_to = (np.searchsorted(reference, values, members) for members in ("left", "right"))
    ranks = (below + up_to - 1) / max(len(reference) - 1, 1) - 1
    return np.where(np.isnan(values), np.nan, ranks)


def select(
    ranks: Floats, margins: Floats, is_positive: Bools, weight: float, count: int
) -> tuple[Ints, Ints]:
    """The rows to delete and to duplicate, among the `count` best candidates."""
    eligible = np.flatnonzero(np.abs(ranks) > 0)
    candidacy = np.abs(ranks[eligible]) - weight * margins[eligible]
    chosen = eligible[np.argsort(-candidacy, kind="stable")[:count]]
    feeds_the_bias = (ranks[chosen] > 0) == is_positive[chosen]
    return chosen[feeds_the_bias], chosen[~feeds_the_bias]


def _membership_degree(data: Dataset, group: str) -> Floats:
    """The inferred proportion or, where groups are given, 1 for members and 0 for others."""
    groups = data.groups
    if groups.proportions is not None:
        return groups.proportions[:, groups.names.index(group)]
    return np.where(groups.is_known, groups.in_any([group]), np.nan)


def _bias(problem: Problem, model: TrainedModel) -> float:
    table = problem.validation_table(model.decide(model.predict_proba(problem.validation.texts)))
    return float(problem.gap.bias(table.confusion()[0], table.names))


def _worst_treated(problem: Problem) -> str:
    table = problem.validation_table(problem.baseline.decide(problem.validation_probabilities))
    fprs = np.nan_to_num(table.confusion()[0].rate("fpr"), nan=-1)
    return max(problem.trained_minority(), key=lambda name: float(fprs[table.names.index(name)]))


@dataclass(frozen=True)
class Smote(Method):
    """Add points between neighbours of each smaller class, until the classes are equal."""

    neighbours: int = 5

    def __post_init__(self) -> None:
        require_positive(self, "neighbours")

    def check(self, trainer: Trainer, train: Dataset) -> None:
        if not isinstance(trainer, BlendingTrainer):
            raise InputError(
                f"smote needs a model's features, and {trainer.describe()['name']} does not offer "
                "them. The models that do are: linear, mlp."
            )

    def apply(self, problem: Problem) -> MethodResult:
        trainer, train = cast(BlendingTrainer, problem.trainer), problem.train
        if np.ptp(np.bincount(train.labels)) == 0:
            return problem.keep_baseline("the classes are already equal in size")
        with step("Finding neighbours"):
            features = trainer.features(train, problem.seed)
            blends = blend(features, train.labels, self.neighbours, problem.random())
        with step(f"Retraining with {len(blends.first):,} synthetic rows"):
            model = trainer.fit_blended(train, problem.validation, blends, problem.seed)
        # The new rows are vectors and not texts, so there is no training file to hand over.
        return MethodResult(model, None, {"synthetic_rows": len(blends.first)})


def blend(features: Any, labels: Ints, neighbours: int, random: np.random.Generator) -> Blends:
    """Pair rows of each smaller class with a near neighbour, once for each row that it lacks."""
    from sklearn.neighbors import NearestNeighbors

    sizes = np.bincount(labels)
    firsts, seconds = [], []
    for label in np.flatnonzero(sizes < sizes.max()):
        rows = np.flatnonzero(labels == label)
        first = np.resize(random.permutation(len(rows)), sizes.max() - len(rows))
        second = first
        if reach := min(neighbours, len(rows) - 1):
            finder = NearestNeighbors(n_neighbors=reach, algorithm="brute").fit(features[rows])
            nearest = finder.kneighbors(return_distance=False)
            second = nearest[first, random.integers(reach, size=len(first))]
        firsts.append(rows[first])
        seconds.append(rows[second])
    first, second = np.concatenate(firsts), np.concatenate(seconds)
    return Blends(first, second, random.random(len(first)))
