"""Time `repair` and its model, each against the plain thing that it should stay near.

Run: python benchmarks/repair_speed.py [scores] [scoring] [checkpoint]
All times are processor seconds, so that other work on the machine counts for neither side.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars as pl
from processes import EVENHAND, measured
from profanity_check import predict_prob
from studies import experiment_of, plain_pipeline

import evenhand
from evenhand.models.linear import LinearTrainer

ROWS, CHECKPOINT_ROWS = 20_000, 3000
DISTILBERT = "hf:distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def scored(name: str, rows: int) -> pl.DataFrame:
    data = experiment_of(name).data
    groups = [",".join(pl.Series(data.groups.names).filter(row)) for row in data.groups.matrix]
    columns = {"text": data.texts, "label": data.labels, "groups": groups}
    return pl.DataFrame(columns | {"score": predict_prob(data.texts)}).sample(rows, seed=0)


def from_scores(folder: Path) -> None:
    for name in ("davidson", "civilcomments"):
        (rows := scored(name, ROWS)).write_parquet(file := folder / "rows.parquet")
        # A child's peak counts this process's as it starts, so the child goes first.
        options = "--members", "groups", "--score", "score", "--out", folder / name
        _, whole, peak = measured([*EVENHAND, "repair", file, *options])
        pipeline = plain_pipeline()
        plain = seconds(partial(pipeline.fit, rows["text"].to_list(), rows["label"]))
        print(f"{name}: repair {whole:.1f} s, {peak:.0f} MB, {whole / plain:.1f} plain fits")


def scoring(folder: Path) -> None:
    rows, data = scored("hateval", 12_000), experiment_of("hateval").data
    repairer = evenhand.Repairer().fit(rows["text", "score"], rows["label"], rows["groups"])
    assert repairer.model_.correction is not None
    linear, new = LinearTrainer().fit(data, data, 0), scored("davidson", ROWS)
    texts, scores = new["text"].to_list(), new["score"].to_numpy()
    pairs = [
        (
            seconds(lambda: repairer.model_.predict_proba(texts, scores=scores)),
            seconds(lambda: linear.predict_proba(texts)),
        )
        for _ in range(7)
    ]
    ours, plain = map(min, zip(*pairs, strict=True))
    print(f"scoring: the correction {ours:.2f} s, linear {plain:.2f} s: {ours / plain:.2f} times")


def checkpoint(folder: Path) -> None:
    os.environ["EVENHAND_CACHE"] = str(folder / "cache")
    scored("hateval", CHECKPOINT_ROWS).write_parquet(file := folder / "rows.parquet")
    flagged = "--model-positive", "NEGATIVE"
    predict = "predict", DISTILBERT, file, *flagged, "--out", folder / "scored.parquet"
    once = measured([*EVENHAND, *predict]).cpu_seconds
    options = "--members", "groups", "--model", DISTILBERT, *flagged, "--out", folder / "run"
    _, whole, peak = measured([*EVENHAND, "repair", file, *options])
    print(f"DistilBERT: repair {whole:.1f} s, {peak:.0f} MB, {whole / once:.2f} times predict")


def main() -> None:
    checks = {"checkpoint": checkpoint, "scores": from_scores, "scoring": scoring}
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or checks:
            checks[name](Path(folder))


if __name__ == "__main__":
    main()
