"""Methods judged on one set of test rows: the folds' together, or a single run's."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import polars as pl

from evenhand.arrays import Ints
from evenhand.data.dataset import Dataset
from evenhand.methods.registry import is_control
from evenhand.metrics.audit import measure
from evenhand.metrics.counts import OVERALL
from evenhand.metrics.gaps import Gap
from evenhand.metrics.intervals import Estimate, from_draws
from evenhand.metrics.verdict import gap_fall
from evenhand.workflows.compare.folder import BASELINE, Record


@dataclass(frozen=True)
class Scores:
    accuracy: Estimate | None
    f1: Estimate | None
    gap: Estimate | None


@dataclass(frozen=True)
class PooledMethod:
    scores: Scores
    against: dict[str, Scores]
    """Its scores less the baseline's, and less each control's, with paired intervals."""


@dataclass(frozen=True)
class Pooled:
    """The intervals allow for which rows were drawn, and not for the luck of training."""

    rows: int
    folds: int
    minority: tuple[str, ...]
    methods: dict[str, PooledMethod]
    """The baseline, and then each method that finished every fold."""


@dataclass(frozen=True)
class Predictions:
    test: Dataset
    classes: dict[str, Ints]

    @classmethod
    def of(cls, records: Sequence[Record], tests: Sequence[Dataset]) -> "Predictions | None":
        by_method: dict[str, dict[int, list[int]]] = defaultdict(dict)
        for record in (record for record in records if "predictions" in record):
            by_method[BASELINE][record["run"]] = record["predictions"]["before"]
            by_method[record["method"]][record["run"]] = record["predictions"]["after"]
        classes = {
            method: np.concatenate([runs[run] for run in range(len(tests))])
            for method, runs in by_method.items()
            if len(runs) == len(tests)
        }
        return cls(reduce(Dataset.plus, tests), classes) if classes else None

    def frame(self) -> pl.DataFrame:
        decode = self.test.scheme.decode
        columns = {method: decode(classes) for method, classes in self.classes.items()}
        known = {"row": self.test.rows, "label": decode(self.test.labels)}
        return pl.DataFrame(known | columns).sort("row")


def pool(predictions: Predictions, records: Sequence[Record], gap: Gap, folds: int) -> Pooled:
    gap, classes = replace(gap, minority=_usual_minority(records)), predictions.classes
    references = [BASELINE, *(name for name in classes if name != BASELINE and is_control(name))]
    methods = {
        method: PooledMethod(
            _scores(predictions.test, gap, own),
            {
                other: _differences(predictions.test, gap, own, classes[other])
                for other in references
                if method not in (other, BASELINE)
            },
        )
        for method, own in classes.items()
    }
    return Pooled(len(predictions.test), folds, gap.minority, methods)


def _usual_minority(records: Sequence[Record]) -> tuple[str, ...]:
    """Each fold picks a minority on its own validation rows. Take the one picked most."""
    picks = {r["run"]: tuple(r["before"]["minority"]) for r in records if "error" not in r}
    return Counter(picks.values()).most_common(1)[0][0]


def _scores(test: Dataset, gap: Gap, classes: Ints) -> Scores:
    audit = measure(gap.cells(test.groups, test.scheme, test.labels, classes), gap)
    return Scores(audit.overall.accuracy, audit.overall.f1, audit.gap)


def _differences(test: Dataset, gap: Gap, own: Ints, other: Ints) -> Scores:
    pair = gap.cells(test.groups, test.scheme, test.labels, own, other)
    observed, drawn = pair.confusion(), pair.bootstrap()

    def difference(rate: str) -> Estimate | None:
        value, draws = (
            first.rate(rate)[..., OVERALL] - second.rate(rate)[..., OVERALL]
            for first, second in (observed, drawn)
        )
        return from_draws(float(value), draws)

    return Scores(difference("accuracy"), difference("f1"), gap_fall(pair, gap))
