"""Preferential sampling (Kamiran and Calders, 2012)."""

from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.methods.base import (
    Method,
    MethodResult,
    Problem,
    require_group,
    require_positive_class,
)
from evenhand.models.base import Trainer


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
            return problem.keep_baseline("no minority stands out; name one with --minority")
        scores = baseline.scores(baseline.predict_proba(train.texts))
        known = train.groups.is_known
        dropped, copied = resample(train.groups.in_any(names), train.is_positive, scores, known)
        if not len(dropped) + len(copied):
            return problem.keep_baseline("the label is already independent of the minority")
        return problem.retrain(
            train.resampled(dropped, copied),
            groups=names,
            deleted=len(dropped),
            duplicated=len(copied),
        )


def resample(inside: Bools, is_positive: Bools, scores: Floats, known: Bools) -> tuple[Ints, Ints]:
    """The rows to delete and to duplicate. Rows of unknown group are left as they are."""
    dropped, copied = [], []
    for side in (inside & known, ~inside & known):
        for label, direction in ((is_positive & known, 1), (~is_positive & known, -1)):
            cell = np.flatnonzero(side & label)
            nearest_first = cell[np.argsort(direction * scores[cell], kind="stable")]
            change = round(side.sum() * label.sum() / known.sum()) - len(cell)
            dropped.append(nearest_first[: max(-change, 0)])
            copied.append(np.resize(nearest_first, max(change, 0) if len(cell) else 0))
    return np.concatenate(dropped), np.concatenate(copied)
