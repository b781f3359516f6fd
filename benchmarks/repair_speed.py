"""Time `repair` against the plain thing that it should stay near.

Run: python benchmarks/repair_speed.py [scores] [checkpoint]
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

ROWS, MANY_ROWS, CHECKPOINT_ROWS = 20_000, 200_000, 3000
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


def whole_repair(rows: pl.DataFrame, folder: Path) -> tuple[float, float]:
    """Its processor seconds, and its peak memory in MB."""
    rows.write_parquet(file := folder / "rows.parquet")
    options = "--members", "groups", "--score", "score", "--out", folder / "run"
    _, whole, peak = measured([*EVENHAND, "repair", file, *options])
    return whole, peak


def from_scores(folder: Path) -> None:
    tweets = scored("davidson", ROWS)
    # Each of the many rows is a tweet with three words of another, so that no two are equal.
    many, others = (tweets.sample(MANY_ROWS, with_replacement=True, seed=seed) for seed in (1, 2))
    ends = others["text"].str.split(" ").list.tail(3).list.join(" ")
    many = many.with_columns(text=many["text"] + " " + ends)
    # A child's peak counts this process's as it starts, so the children go first.
    (few, peak), (all_of_them, most) = (whole_repair(each, folder) for each in (tweets, many))
    plain = seconds(partial(plain_pipeline().fit, tweets["text"].to_list(), tweets["label"]))
    print(f"{ROWS:,} tweets: {few:.1f} s, {peak:.0f} MB, {few / plain:.1f} plain fits (target 5)")
    print(
        f"{MANY_ROWS:,} tweets: {all_of_them:.1f} s, {most:.0f} MB, {all_of_them / few:.1f} times "
        "as long (target 12, in under 2,000 MB)"
    )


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
    checks = {"checkpoint": checkpoint, "scores": from_scores}
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or checks:
            checks[name](Path(folder))


if __name__ == "__main__":
    main()
