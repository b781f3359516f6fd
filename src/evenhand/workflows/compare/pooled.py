"""Methods judged on one set of test rows: the folds' together, or a single run's."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenhand.data.dataset import Dataset
from evenhand.methods.registry import is_control
from evenhand.metrics.audit import measure
from evenhand.metrics.counts import OVERALL
from evenhand.metrics.gaps import Gap
from evenhand.metrics.intervals import Estimate, from_draws
from evenhand.metrics.verdict import gap_fall
from evenhand.scoring.predictions import Predictions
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


def pooled_predictions(
    records: Sequence[Record], tests: Sequence[Dataset]
) -> dict[str, Predictions]:
    """For the baseline and each method that finished every fold. `tests` has each fold's rows."""
    folds: dict[str, dict[int, Predictions]] = defaultdict(dict)
    for record in (record for record in records if "predictions" in record):
        run = record["run"]
        for method, side in ((BASELINE, "before"), (record["method"], "after")):
            folds[method][run] = Predictions.on(tests[run], np.array(record["predictions"][side]))
    return {
        method: Predictions.pooled([runs[run] for run in range(len(tests))])
        for method, runs in folds.items()
        if len(runs) == len(tests)
    }


def predictions_frame(methods: Mapping[str, Predictions]) -> pl.DataFrame:
    first = next(iter(methods.values()))
    decode = first.scheme.decode
    columns = {method: decode(each.decisions) for method, each in methods.items()}
    return pl.DataFrame({"row": first.rows, "label": decode(first.labels), **columns}).sort("row")


def pool(
    methods: Mapping[str, Predictions], records: Sequence[Record], gap: Gap, folds: int
) -> Pooled:
    gap = replace(gap, minority=_usual_minority(records))
    references = [BASELINE, *(name for name in methods if name != BASELINE and is_control(name))]
    judged = {
        method: PooledMethod(
            _scores(own, gap),
            {
                other: _differences(own, methods[other], gap)
                for other in references
                if method not in (other, BASELINE)
            },
        )
        for method, own in methods.items()
    }
    return Pooled(len(methods[BASELINE]), folds, gap.minority, judged)


def _usual_minority(records: Sequence[Record]) -> tuple[str, ...]:
    """Each fold picks a minority on its own validation rows. Take the one picked most."""
    picks = {r["run"]: tuple(r["before"]["minority"]) for r in records if "error" not in r}
    return Counter(picks.values()).most_common(1)[0][0]


def _scores(predictions: Predictions, gap: Gap) -> Scores:
    audit = measure(predictions, gap)
    return Scores(audit.overall.accuracy, audit.overall.f1, audit.gap)


def _differences(own: Predictions, other: Predictions, gap: Gap) -> Scores:
    pair = gap.table(own, other)
    observed, drawn = pair.confusion(), pair.bootstrap()

    def difference(rate: str) -> Estimate | None:
        value, draws = (
            first.rate(rate)[..., OVERALL] - second.rate(rate)[..., OVERALL]
            for first, second in (observed, drawn)
        )
        return from_draws(float(value), draws)

    return Scores(difference("accuracy"), difference("f1"), gap_fall(pair, gap))
