"""What a comparison's trials say: as means over runs, and on the folds' pooled predictions."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np
import polars as pl

from evenhand.data.dataset import Dataset
from evenhand.errors import listing
from evenhand.methods.registry import is_control
from evenhand.metrics.audit import SCHEMA, measure
from evenhand.metrics.counts import OVERALL
from evenhand.metrics.faults import Fault
from evenhand.metrics.gaps import Gap
from evenhand.metrics.harm import RATE_NAMES, Check, broken_across_runs, paper_faults, paper_means
from evenhand.metrics.intervals import Estimate, corrected_mean, from_draws
from evenhand.metrics.verdict import Outcome, gap_fall, rows_to_settle
from evenhand.scoring.predictions import Predictions
from evenhand.workflows.compare.folder import BASELINE, Record
from evenhand.workflows.provenance import Provenance

_ENOUGH_RUNS = 5
_FIXED_TEST = (
    "Every run has the same test rows, so intervals across runs leave out the noise of the test "
    "set. A method is called improved or harmful only if most single runs agree."
)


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


@dataclass(frozen=True)
class Change:
    """A measure's mean over runs, under the baseline and under a method."""

    before: float
    after: float
    difference: Estimate | None
    """After less before, with a paired interval. None for one run, or for identical ones."""

    @property
    def relative(self) -> float | None:
        """A ratio of means: −0.1 is a fall of 10%."""
        return self.after / self.before - 1 if self.before else None


@dataclass(frozen=True)
class MethodSummary:
    method: str
    is_control: bool
    runs: int
    """The runs that finished. With none, only `errors` says anything."""
    errors: dict[int, str]
    """What went wrong, by run."""
    outcome: Outcome | None = None
    """The outcome of all runs together."""
    outcomes: dict[str, int] = field(default_factory=dict)
    """How many single runs had each outcome."""
    broken_limits: list[str] = field(default_factory=list)
    """The no-harm limits that the mean rates break."""
    gap: Change | None = None
    overall: dict[str, Change] = field(default_factory=dict)
    """By rate: fpr, recall, f1 and accuracy, where defined."""
    groups: dict[str, dict[str, Change]] = field(default_factory=dict)
    over_threshold: Change | None = None
    """The gap, where "before" is the threshold control at this method's recall."""
    beats_threshold: bool | None = None
    paper: dict[str, Change] = field(default_factory=dict)
    """The obfuscation paper's columns: see `harm.paper_means`."""
    paper_faults: list[str] | None = None
    """Those columns whose means break the paper's rule."""
    viable: bool | None = None
    viable_runs: int = 0


@dataclass(frozen=True)
class Comparison:
    methods: list[MethodSummary]
    records: list[Record]
    provenance: Provenance
    warnings: tuple[str, ...]
    measures: dict[str, Record] = field(default_factory=dict)
    """See `mean_measures`."""
    pooled: Pooled | None = None
    notice: str = ""
    """Says so if the baseline is not the model that the user named."""

    @property
    def next_steps(self) -> list[str]:
        done = [method for method in self.methods if method.runs and method.gap]
        if not done:
            return ["Mend the errors above, and run the same command again: it resumes."]
        # Controls are rivals, not candidates, unless nothing else was asked for.
        tried = [method for method in done if not method.is_control] or done[:1]
        tried.sort(key=lambda each: (each.outcome != "improved", each.gap and each.gap.after))
        hopeful = [method for method in tried if method.outcome in ("improved", "inconclusive")]
        if hopeful:
            return [_next_step_for(hopeful[0], sum(self.provenance.rows.values()))]
        if any(method.method.startswith("auto") for method in done):
            return ["Keep the baseline, or compare these methods on another `--model`."]
        return ["Add `--method auto`, which searches within the limits. Finished runs are kept."]

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "methods": [asdict(method) for method in self.methods],
            "measures": self.measures or None,
            "pooled": asdict(self.pooled) if self.pooled else None,
            "warnings": list(self.warnings),
            "next_steps": self.next_steps,
            "provenance": self.provenance.to_dict(),
        }


def _next_step_for(method: MethodSummary, rows: int) -> str:
    if method.outcome == "improved":
        return (
            f"Train the method that improved most: `evenhand debias DATA --method {method.method} "
            "--out run`, with the same groups. Then check it with `evenhand gate`."
        )
    change = method.gap.difference if method.gap else None
    more = rows_to_settle(rows, change, []) if change and change.value < 0 else None
    if method.runs < _ENOUGH_RUNS:
        advice = "Run the same command with `--runs 10`. Finished runs are kept."
    elif more and not method.broken_limits:
        advice = f"About {more:,} more labelled rows would settle it."
    else:
        advice = "Keep the baseline, or add another `--method`. Finished runs are kept."
    limits = listing(method.broken_limits, 2).replace("`", "'")
    harm = f", and may break the limit on the {limits}" if limits else ""
    return f'"{method.method}" is not shown to help{harm}. {advice}'


def summarise(
    records: list[Record], provenance: Provenance, warnings: tuple[str, ...], test_is_fixed: bool
) -> Comparison:
    by_method: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        by_method[record["method"]].append(record)
    overlap = provenance.rows["test"] / provenance.rows["train"]
    methods = [_summary(name, own, overlap, test_is_fixed) for name, own in by_method.items()]
    failures = [
        f"{method.method} failed in {len(method.errors)} of {method.runs + len(method.errors)} "
        f"runs: {next(iter(method.errors.values()))}"
        for method in methods
        if method.errors
    ]
    notes = [f"{r['method']}: {note}" for r in records for note in r.get("warnings", ())]
    faults = [
        Fault(**fault).sentence("In one or more runs, the baseline")
        for record in records
        if (fault := record.get("before", {}).get("fault"))
    ]
    warnings += (
        *faults[:1],
        *failures,
        *dict.fromkeys(notes),
        *([_FIXED_TEST] if test_is_fixed else []),
    )
    return Comparison(methods, records, provenance, warnings, mean_measures(records, overlap))


def value_of(estimate: dict[str, float] | None) -> float:
    """A stored estimate's value, or NaN where it is undefined."""
    return math.nan if estimate is None else estimate["value"]


def _summary(
    method: str, records: list[Record], overlap: float, test_is_fixed: bool
) -> MethodSummary:
    errors = {record["run"]: record["error"] for record in records if "error" in record}
    done = [record for record in records if "error" not in record]
    if not done:
        return MethodSummary(method, is_control(method), 0, errors)
    audits = [(record["before"], record["after"]) for record in done]
    controlled = [
        (r["controls"]["threshold"], r["after"]) for r in done if r["controls"]["threshold"]
    ]
    gap = _changes(audits, ["gap"], overlap).get("gap")
    over_threshold = _changes(controlled, ["gap"], overlap).get("gap")
    paper = _paper_changes(audits, overlap)
    sides = (
        {name: getattr(each, side) for name, each in paper.items()} for side in ("before", "after")
    )
    faults = paper_faults(*sides) if "bias" in paper else None

    verdicts = [record["verdict"] for record in done]
    outcomes = Counter(verdict["outcome"] for verdict in verdicts)
    checks = (Check.from_dict(each) for verdict in verdicts for each in verdict["checks"])
    broken = broken_across_runs(checks, overlap)
    outcome: Outcome = "inconclusive"
    if len(done) == 1 or outcomes["unchanged"] == len(done):
        outcome = verdicts[0]["outcome"]
    elif any(broken.values()):
        outcome = "harmful"
    elif _falls(gap) and not broken:
        outcome = "improved"
    beats = _falls(over_threshold) if over_threshold else None
    if test_is_fixed or (gap and gap.difference is None):
        commonest, count = outcomes.most_common(1)[0]
        outcome = commonest if 2 * count > len(done) else "inconclusive"
        wins = sum(bool(verdict["beats_threshold"]) for verdict in verdicts)
        beats = None if beats is None else 2 * wins > len(done)

    names = dict.fromkeys(name for before, _ in audits for name in before["groups"])
    return MethodSummary(
        method,
        is_control(method),
        len(done),
        errors,
        outcome,
        dict(outcomes),
        list(broken),
        gap,
        _changes([(old["overall"], new["overall"]) for old, new in audits], RATE_NAMES, overlap),
        {
            name: _changes(
                [(old["groups"][name], new["groups"][name]) for old, new in audits],
                RATE_NAMES,
                overlap,
            )
            for name in names
        },
        over_threshold,
        beats,
        paper,
        faults,
        None if faults is None else not faults,
        sum(bool(verdict["viable"]) for verdict in verdicts),
    )


def _falls(change: Change | None) -> bool:
    return change is not None and change.difference is not None and change.difference.high < 0


def _change(pairs: Iterable[tuple[float, float]], overlap: float) -> Change | None:
    defined = [pair for pair in pairs if not math.isnan(sum(pair))]
    if not defined:
        return None
    before, after = np.mean(defined, axis=0).tolist()
    return Change(before, after, corrected_mean([new - old for old, new in defined], overlap))


def _changes(
    pairs: Sequence[tuple[Record, Record]], keys: Iterable[str], overlap: float
) -> dict[str, Change]:
    found = {
        key: _change([(value_of(old[key]), value_of(new[key])) for old, new in pairs], overlap)
        for key in keys
    }
    return {key: change for key, change in found.items() if change}


def _paper_changes(audits: list[tuple[Record, Record]], overlap: float) -> dict[str, Change]:
    def means(audit: Record) -> dict[str, float]:
        rows = [*audit["groups"].values(), audit["in_no_group"], audit["overall"]]
        fprs, f1s = (np.array([value_of(row[rate]) for row in rows]) for rate in ("fpr", "f1"))
        return paper_means(fprs, f1s, Gap("fpr", tuple(audit["minority"])), list(audit["groups"]))

    pairs = [(means(old), means(new)) for old, new in audits if old["bias"]]
    columns = pairs[0][0] if pairs else ()
    found = {key: _change([(old[key], new[key]) for old, new in pairs], overlap) for key in columns}
    return {key: change for key, change in found.items() if change}


def mean_measures(records: Sequence[Record], overlap: float) -> dict[str, Record]:
    """For the baseline and each probed method, the keys of `Measures.to_dict`."""
    by_method: dict[str, dict[int, Record]] = defaultdict(dict)
    for record in (record for record in records if record.get("measures")):
        by_method[BASELINE][record["run"]] = record["measures"]["before"]
        by_method[record["method"]][record["run"]] = record["measures"]["after"]
    return {method: _mean(list(runs.values()), overlap) for method, runs in by_method.items()}


def _mean(values: Sequence[Any], overlap: float) -> Any:
    """Of numbers, estimates, or dicts of those, over the runs in which each is defined."""
    defined = [value for value in values if value is not None]
    if len(defined) < 2:
        return defined[0] if defined else None
    if not isinstance(defined[0], dict):
        return fmean(defined)
    is_estimate = isinstance(defined[0].get("value"), float)
    # Runs that agree exactly give no interval across runs, and so keep the mean of their own.
    if is_estimate and (mean := corrected_mean([each["value"] for each in defined], overlap)):
        lowest = 0.0 if all(each["low"] >= 0 for each in defined) else -1.0
        return asdict(mean) | {"low": max(mean.low, lowest), "high": min(mean.high, 1.0)}
    keys = dict.fromkeys(key for each in defined for key in each)
    return {key: _mean([each.get(key) for each in defined], overlap) for key in keys}
