"""The rationale paper's measures, averaged over runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from evenhand.metrics.across_runs import corrected_mean
from evenhand.workflows.compare.folder import BASELINE, Record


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
