"""What a comparison's trials say, as means over runs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from evenhand.methods.registry import is_control
from evenhand.stats.audit import SCHEMA
from evenhand.stats.faults import Fault
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import RATE_NAMES, Check, broken_across_runs, paper_faults, paper_means
from evenhand.stats.intervals import Estimate, Resampling
from evenhand.stats.proof import Bound
from evenhand.stats.verdict import Outcome, outcome_of, rows_to_settle
from evenhand.workflows.compare.folder import BASELINE, Record
from evenhand.workflows.compare.pooling import Pooled
from evenhand.workflows.provenance import Provenance

Audits = Mapping[int, tuple[Record, Record]]
"""By run, some figures before a method and after it."""

_ENOUGH_RUNS = 5
_BEST_FIRST = ("improved", "inconclusive", "unchanged", "harmful", None)
_FIXED_TEST = (
    "Every run has the same test rows, so intervals across runs leave out the noise of the test "
    "set. A method is called improved or harmful only if most single runs agree."
)


@dataclass(frozen=True)
class Change:
    """A measure's mean over runs, under the baseline and under a method."""

    before: float
    after: float
    difference: Estimate | None
    """After less before, with a paired interval. None for one run, or for identical ones."""

    @property
    def drawn(self) -> Estimate:
        """For a chart. With two runs, the interval can pass what any share could change by."""
        found = self.difference or Estimate(*[self.after - self.before] * 3)
        return Estimate(found.value, max(found.low, -1), min(found.high, 1))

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
    harm_ruled_out: bool | None = None
    """Whether the gate would pass the method's model in every run. None if no run made one."""
    not_ruled_out: list[str] = field(default_factory=list)
    """The rates that could be worse by the gate's margin, in one run or more."""
    worst_fpr: Change | None = None
    """The worst-off group's FPR in each run. Under an FPR gap, the outcome goes by it."""

    @property
    def aim(self) -> Change | None:
        """What the method should lower."""
        return self.worst_fpr or self.gap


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
    def ranked(self) -> list[MethodSummary]:
        """The methods that gave results, the most promising first."""
        done = [method for method in self.methods if method.runs]
        # Controls are rivals, not candidates, unless nothing else was asked for.
        only_controls = all(method.is_control for method in self.methods)
        return sorted(
            (method for method in done if only_controls or not method.is_control),
            key=lambda each: (_BEST_FIRST.index(each.outcome), each.aim.after if each.aim else 1),
        )

    @property
    def next_steps(self) -> list[str]:
        if not (done := [method for method in self.ranked if method.gap]):
            return ["Mend the errors, and run the same command again: it resumes."]
        if done[0].outcome in ("improved", "inconclusive"):
            return [_next_step_for(done[0], sum(self.provenance.rows.values()), self.pooled)]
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


def _next_step_for(method: MethodSummary, rows: int, pooled: Pooled | None) -> str:
    if method.outcome == "improved":
        return (
            f"Train the method that improved most: `evenhand debias DATA --method {method.method} "
            "--out run`, with the same groups. Then check it with `evenhand gate`."
        )
    change = method.aim.difference if method.aim else None
    more = rows_to_settle(rows, change, []) if change and change.value < 0 else None
    if method.runs < _ENOUGH_RUNS and not (pooled and pooled.folds > 1):
        return "Run the same command with `--runs 10`. Finished runs are kept."
    if more and not method.broken_limits:
        return f"About {more:,} more labelled rows would settle it."
    return "Keep the baseline, or add another `--method`. Finished runs are kept."


def summarise(
    records: list[Record],
    provenance: Provenance,
    warnings: tuple[str, ...],
    test_is_fixed: bool,
    folds: int | None = None,
) -> Comparison:
    by_method: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        by_method[record["method"]].append(record)
    resampling = Resampling(provenance.rows["test"] / provenance.rows["train"], folds)
    methods = [_summary(name, own, resampling, test_is_fixed) for name, own in by_method.items()]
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
    return Comparison(methods, records, provenance, warnings, mean_measures(records, resampling))


def value_of(estimate: dict[str, float] | None) -> float:
    """A stored estimate's value, or NaN where it is undefined."""
    return math.nan if estimate is None else estimate["value"]


def _summary(
    method: str, records: list[Record], resampling: Resampling, test_is_fixed: bool
) -> MethodSummary:
    errors = {record["run"]: record["error"] for record in records if "error" in record}
    done = [record for record in records if "error" not in record]
    if not done:
        return MethodSummary(method, is_control(method), 0, errors)
    audits = {record["run"]: (record["before"], record["after"]) for record in done}
    controlled = {
        r["run"]: (r["controls"]["threshold"], r["after"])
        for r in done
        if r["controls"]["threshold"]
    }
    gap = _changes(audits, ["gap"], resampling).get("gap")
    worst = {r["run"]: r["worst_fpr"] for r in done if r["before"]["gap_kind"] == "fpr"}
    worst_fpr = _change(
        {run: (value_of(each["before"]), value_of(each["after"])) for run, each in worst.items()},
        resampling,
    )
    over_threshold = _changes(controlled, ["gap"], resampling).get("gap")
    paper = _paper_changes(audits, resampling)
    sides = (
        {name: getattr(each, side) for name, each in paper.items()} for side in ("before", "after")
    )
    faults = paper_faults(*sides) if "bias" in paper else None

    verdicts = [record["verdict"] for record in done]
    outcomes = Counter(verdict["outcome"] for verdict in verdicts)
    checks = {r["run"]: map(Check.from_dict, r["verdict"]["checks"]) for r in done}
    broken = broken_across_runs(checks, resampling)
    outcome = outcome_of(
        is_kept=outcomes["unchanged"] == len(done),
        is_harmed=any(broken.values()),
        has_gained=_falls(worst_fpr or gap),
        is_in_doubt=bool(broken),
    )
    if len(done) == 1:
        outcome = verdicts[0]["outcome"]
    beats = _falls(over_threshold) if over_threshold else None
    if test_is_fixed or (gap and gap.difference is None):
        commonest, count = outcomes.most_common(1)[0]
        outcome = commonest if 2 * count > len(done) else "inconclusive"
        wins = sum(bool(verdict["beats_threshold"]) for verdict in verdicts)
        beats = None if beats is None else 2 * wins > len(done)

    with_models = [verdict for verdict in verdicts if verdict["outcome"] != "unchanged"]
    passes = [verdict.get("harm_ruled_out") for verdict in with_models]
    bounds = (Bound.from_dict(each) for verdict in verdicts for each in verdict.get("bounds", ()))
    names = dict.fromkeys(name for before, _ in audits.values() for name in before["groups"])
    return MethodSummary(
        method,
        is_control(method),
        len(done),
        errors,
        outcome,
        dict(outcomes),
        list(broken),
        gap,
        _changes(
            {run: (old["overall"], new["overall"]) for run, (old, new) in audits.items()},
            RATE_NAMES,
            resampling,
        ),
        {
            name: _changes(
                {
                    run: (old["groups"][name], new["groups"][name])
                    for run, (old, new) in audits.items()
                },
                RATE_NAMES,
                resampling,
            )
            for name in names
        },
        over_threshold,
        beats,
        paper,
        faults,
        None if faults is None else not faults,
        sum(bool(verdict["viable"]) for verdict in verdicts),
        all(passes) if passes else None,
        list(dict.fromkeys(bound.name for bound in bounds if not bound.ruled_out)),
        worst_fpr,
    )


def _falls(change: Change | None) -> bool:
    return change is not None and change.difference is not None and change.difference.high < 0


def _change(pairs: Mapping[int, tuple[float, float]], resampling: Resampling) -> Change | None:
    defined = {run: pair for run, pair in pairs.items() if not math.isnan(sum(pair))}
    if not defined:
        return None
    before, after = np.mean(list(defined.values()), axis=0).tolist()
    differences = {run: new - old for run, (old, new) in defined.items()}
    return Change(before, after, resampling.mean(differences))


def _changes(pairs: Audits, keys: Iterable[str], resampling: Resampling) -> dict[str, Change]:
    def values(key: str) -> dict[int, tuple[float, float]]:
        return {run: (value_of(old[key]), value_of(new[key])) for run, (old, new) in pairs.items()}

    return {key: change for key in keys if (change := _change(values(key), resampling))}


def _paper_changes(audits: Audits, resampling: Resampling) -> dict[str, Change]:
    def means(audit: Record) -> dict[str, float]:
        rows = [*audit["groups"].values(), audit["in_no_group"], audit["overall"]]
        fprs, f1s = (np.array([value_of(row[rate]) for row in rows]) for rate in ("fpr", "f1"))
        return paper_means(fprs, f1s, Gap("fpr", tuple(audit["minority"])), list(audit["groups"]))

    pairs = {run: (means(old), means(new)) for run, (old, new) in audits.items() if old["bias"]}
    found = {
        key: _change({run: (old[key], new[key]) for run, (old, new) in pairs.items()}, resampling)
        for key in next((old for old, _ in pairs.values()), {})
    }
    return {key: change for key, change in found.items() if change}


def mean_measures(records: Sequence[Record], resampling: Resampling) -> dict[str, Record]:
    """For the baseline and each probed method, the keys of `Measures.to_dict`."""
    by_method: dict[str, dict[int, Record]] = defaultdict(dict)
    for record in (record for record in records if record.get("measures")):
        by_method[BASELINE][record["run"]] = record["measures"]["before"]
        by_method[record["method"]][record["run"]] = record["measures"]["after"]
    return {method: _mean(runs, resampling) for method, runs in by_method.items()}


def _mean(values: Mapping[int, Any], resampling: Resampling) -> Any:
    """Of numbers, estimates, or dicts of those, over the runs in which each is defined."""
    by_run = {run: value for run, value in values.items() if value is not None}
    defined = list(by_run.values())
    if len(defined) < 2:
        return defined[0] if defined else None
    if not isinstance(defined[0], dict):
        return fmean(defined)
    is_estimate = isinstance(defined[0].get("value"), float)
    # Runs that agree exactly give no interval across runs, and so keep the mean of their own.
    if is_estimate and (
        mean := resampling.mean({run: each["value"] for run, each in by_run.items()})
    ):
        lowest = 0.0 if all(each["low"] >= 0 for each in defined) else -1.0
        return asdict(mean) | {"low": max(mean.low, lowest), "high": min(mean.high, 1.0)}
    keys = dict.fromkeys(key for each in defined for key in each)
    return {
        key: _mean({run: each.get(key) for run, each in by_run.items()}, resampling) for key in keys
    }
