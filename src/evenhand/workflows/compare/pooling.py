"""A comparison judged on its folds' pooled predictions, averaged over the seeds of training."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from evenhand.arrays import Floats
from evenhand.data.dataset import Dataset
from evenhand.data.predictions import Predictions
from evenhand.methods.registry import is_control
from evenhand.stats.audit import measure
from evenhand.stats.change import PairedChange
from evenhand.stats.counts import DRAWS, OVERALL, ConfusionCounts
from evenhand.stats.gaps import Gap
from evenhand.stats.intervals import ALPHA, Estimate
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
    """The intervals allow for which rows were drawn, and for the seeds if there are several."""

    rows: int
    folds: int
    seeds: int
    minority: tuple[str, ...]
    methods: dict[str, PooledMethod]
    """The baseline, and then each method that finished every run."""


@dataclass(frozen=True)
class OutOfFold:
    """One method's test predictions. Run `n` tested on fold `n % folds`."""

    runs: Sequence[Predictions]
    folds: int

    @property
    def seeds(self) -> int:
        return len(self.runs) // self.folds

    @cached_property
    def averaged(self) -> Predictions:
        """Each row once for each seed. Its copies are one cluster, so they count as one row."""
        stacked = Predictions.pooled(self.runs)
        if self.seeds == 1 or stacked.clusters is not None:
            return stacked
        return replace(stacked, clusters=np.arange(len(stacked)) % (len(stacked) // self.seeds))

    def seed_draws(self, gap: Gap) -> Floats:
        """Accuracy, F1 and the gap × draws, with each fold's seeds resampled and the rows fixed.

        Every method gets the same draws, which keeps it paired with its seed's baseline.
        """
        tables = [gap.table(run) for run in self.runs]
        counted = [table.confusion()[0] for table in tables]
        # One seed fewer than there are, or the variance of their mean would come out too small.
        picks = np.random.default_rng(0).multinomial(
            self.seeds - 1, np.full(self.seeds, 1 / self.seeds), (DRAWS, self.folds)
        )
        # A table's counts are on a scale of its own, where its mean row has 1.
        weights = picks.swapaxes(1, 2).reshape(DRAWS, -1) * [run.mass.mean() for run in self.runs]
        totals = (
            np.tensordot(weights, [getattr(each, part) for each in counted], axes=1)
            for part in ("support", "correct", "flags", "predicted_as")
        )
        drawn = ConfusionCounts(counted[0].positive, *totals)
        rates = (drawn.rate(rate)[:, OVERALL] for rate in ("accuracy", "f1"))
        return np.array([*rates, gap.size(drawn, tables[0].names)])


def out_of_fold(
    records: Sequence[Record], tests: Sequence[Dataset], folds: int
) -> dict[str, OutOfFold]:
    """For the baseline and each method that finished every run. `tests` has each run's rows."""
    found: dict[str, dict[int, Predictions]] = defaultdict(dict)
    for record in (record for record in records if "predictions" in record):
        run = record["run"]
        for method, side in ((BASELINE, "before"), (record["method"], "after")):
            found[method][run] = Predictions.on(tests[run], np.array(record["predictions"][side]))
    return {
        method: OutOfFold([runs[run] for run in range(len(tests))], folds)
        for method, runs in found.items()
        if len(runs) == len(tests)
    }


def predictions_frame(methods: Mapping[str, OutOfFold]) -> pl.DataFrame:
    """With several seeds, a row has a line for each, and `repeat` numbers them."""
    baseline = methods[BASELINE]
    rows, decode = baseline.averaged, baseline.averaged.scheme.decode
    repeats = 1 + np.arange(len(rows)) * baseline.seeds // len(rows)
    columns = {"row": rows.rows, **({"repeat": repeats} if baseline.seeds > 1 else {})}
    decisions = {method: decode(each.averaged.decisions) for method, each in methods.items()}
    frame = pl.DataFrame({**columns, "label": decode(rows.labels), **decisions})
    return frame.sort(list(columns))


def pool(methods: Mapping[str, OutOfFold], gap: Gap) -> Pooled:
    baseline = methods[BASELINE]
    folds, seeds = baseline.folds, baseline.seeds
    references = [BASELINE, *(name for name in methods if name != BASELINE and is_control(name))]
    draws = {name: each.seed_draws(gap) for name, each in methods.items() if seeds > 1}

    def scores(method: str) -> Scores:
        audit = measure(methods[method].averaged, gap)
        found = Scores(audit.overall.accuracy, audit.overall.f1, audit.gap)
        return _widened(found, draws[method], folds * (seeds - 1), lowest=0) if draws else found

    def differences(method: str, other: str) -> Scores:
        found = _differences(methods[method].averaged, methods[other].averaged, gap)
        if not draws:
            return found
        return _widened(found, draws[method] - draws[other], folds * (seeds - 1), lowest=-1)

    judged = {
        method: PooledMethod(
            scores(method),
            {
                other: differences(method, other)
                for other in references
                if method not in (other, BASELINE)
            },
        )
        for method in methods
    }
    return Pooled(len(baseline.averaged) // seeds, folds, seeds, gap.minority, judged)


def _differences(own: Predictions, other: Predictions, gap: Gap) -> Scores:
    change = PairedChange(gap.table(own, other), gap)
    return Scores(change.overall_fall("accuracy"), change.overall_fall("f1"), change.gap_fall)


def _widened(scores: Scores, seed_draws: Floats, degrees_of_freedom: int, lowest: float) -> Scores:
    """Add the seeds' variance to the rows', on each side of each interval."""
    from scipy.special import stdtrit

    reaches = stdtrit(degrees_of_freedom, 1 - ALPHA / 2) * seed_draws.std(axis=1)

    def widened(own: Estimate, reach: float) -> Estimate:
        below, above = (math.hypot(end - own.value, reach) for end in (own.low, own.high))
        return Estimate(own.value, max(own.value - below, lowest), min(own.value + above, 1.0))

    both = zip(vars(scores).values(), reaches, strict=True)
    return Scores(*(own and widened(own, reach) for own, reach in both))
