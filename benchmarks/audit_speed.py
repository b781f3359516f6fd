"""Time the whole `evenhand audit` process against Fairlearn's MetricFrame, on Davidson.

Both give FPR, recall, macro-F1 and accuracy by dialect, with 95% intervals. evenhand's time runs
from starting Python to its written JSON. Fairlearn is timed in memory, after its imports, and its
time for fewer resamples is scaled to 1,000.

Run: python benchmarks/audit_speed.py [--resamples 100] [--repeats 5]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from fairlearn.metrics import MetricFrame, false_positive_rate, true_positive_rate
from sklearn.metrics import accuracy_score, f1_score

from evenhand.data.groups.dialect import infer_dialect
from evenhand.data.named import named_table

TARGET = 100
RESAMPLES = 1000


def macro_f1(labels: Any, predictions: Any) -> float:
    return float(f1_score(labels, predictions, average="macro"))


METRICS = {
    "fpr": false_positive_rate,
    "recall": true_positive_rate,
    "f1": macro_f1,
    "accuracy": accuracy_score,
}


def davidson() -> pl.DataFrame:
    """Texts, labels, dialects, and predictions that are wrong on a random tenth of the rows."""
    frame = named_table("davidson").frame.select("text", "label")
    groups = infer_dialect(frame["text"].to_list())
    is_wrong = np.random.default_rng(0).random(frame.height) < 0.1
    return frame.with_columns(
        group=pl.Series(np.array(groups.names)[groups.codes]),
        prediction=pl.Series(frame["label"].to_numpy() ^ is_wrong),
    ).filter(groups.is_known)


def with_evenhand(frame: pl.DataFrame, repeats: int) -> tuple[float, dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        data, report = Path(folder, "davidson.csv"), Path(folder, "audit.json")
        frame.write_csv(data)
        options = ["--group", "group", "--pred", "prediction", "--json", str(report)]
        command, seconds = [sys.executable, "-m", "evenhand", "audit", str(data), *options], []
        for _ in range(repeats):
            start = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            seconds.append(time.perf_counter() - start)
        return float(np.median(seconds)), json.loads(report.read_bytes())["groups"]


def with_fairlearn(frame: pl.DataFrame, resamples: int | None) -> tuple[float, Any]:
    labels, predictions, groups = (frame[n].to_numpy() for n in ("label", "prediction", "group"))
    start = time.perf_counter()
    result = MetricFrame(
        metrics=METRICS,
        y_true=labels,
        y_pred=predictions,
        sensitive_features=groups,
        n_boot=resamples,
        ci_quantiles=[0.025, 0.975] if resamples else None,
        random_state=0,
    )
    return time.perf_counter() - start, result.by_group


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resamples", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    frame = davidson()
    print(f"{frame.height:,} rows")
    ours, found = with_evenhand(frame, options.repeats)
    print(f"evenhand  {ours:8.2f} s   median of {options.repeats}", flush=True)
    timed, expected = with_fairlearn(frame, options.resamples)
    # The point estimates are made once, so their time must not be scaled up.
    fixed, _ = with_fairlearn(frame, None)
    theirs = fixed + (timed - fixed) * RESAMPLES / options.resamples
    print(
        f"Fairlearn {theirs:8.2f} s   scaled from {timed:.1f} s for {options.resamples} resamples"
    )
    for name, rates in expected.iterrows():
        np.testing.assert_allclose([found[name][rate]["value"] for rate in rates.index], rates)
    print(f"evenhand is {theirs / ours:.0f} times as fast, at the same rates (target {TARGET})")


if __name__ == "__main__":
    main()
