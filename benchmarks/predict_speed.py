"""Time whole `evenhand predict` processes against scikit-learn's pipeline for the same n-grams.

Each side loads a model that was trained on the same rows, reads a CSV file, and writes it to
Parquet with a score and a prediction. The tweets are Davidson's, drawn with replacement, each with
a number added so that no two are equal. The comments are Civil Comments', and none is repeated.

Run: python benchmarks/predict_speed.py [--rows 300000] [--repeats 1] [--texts tweets|comments]
"""

import argparse
import os
import pickle
import sys
from functools import partial
from pathlib import Path

from processes import EVENHAND, in_scratch_folder, made, measured, side_by_side, times
from scale import write_tweets

TARGET = 6
TRAINING_ROWS = 15_000
SCIKIT_LEARN = """
import pickle
import polars as pl
with open("pipeline.pickle", "rb") as file:
    pipeline = pickle.load(file)
rows = pl.read_csv("log.csv")
# In batches, which is faster than all at once.
batches = (batch["text"].to_list() for batch in rows.iter_slices(10_000))
scores = pl.concat([pl.Series(pipeline.predict_proba(texts)[:, 1]) for texts in batches])
rows.with_columns(score=scores, prediction=scores > 0.5).write_parquet("scored.parquet")
"""


def write_log(texts: str, name: str, rows: int) -> None:
    """With two groups, and a vendor's score that is noisy enough for a repair to improve on."""
    import numpy as np
    import polars as pl

    if texts == "tweets":
        write_tweets(name, rows)
        log = pl.read_csv(name).select("text", "label")
    else:
        file = Path(os.environ.get("EVENHAND_DATA", "."), "civilcomments", "civilcomments.csv")
        log = pl.read_csv(file, n_rows=rows).select(text="comment_text", label="toxic")
    random = np.random.default_rng(0)
    is_short = log["text"].str.len_chars() < log["text"].str.len_chars().median()
    log_odds = 2 * log["label"] - 1.5 + is_short.cast(int) + pl.Series(random.normal(size=len(log)))
    group = pl.when(is_short).then(pl.lit("short")).otherwise(pl.lit("long"))
    log.with_columns(group=group, vendor=1 / (1 + (-log_odds).exp())).write_csv(name)


def write_pipeline(name: str, rows: int) -> None:
    import polars as pl
    from studies import plain_pipeline

    train = pl.read_csv("train.csv", n_rows=rows)
    pipeline = plain_pipeline().fit(train["text"].to_list(), train["label"])
    Path(name).write_bytes(pickle.dumps(pipeline))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--texts", choices=("tweets", "comments"), default="tweets")
    options = parser.parse_args()
    write = partial(write_log, options.texts)
    with in_scratch_folder():
        train = made(write, "train.csv", TRAINING_ROWS), "--group=group"
        made(write_pipeline, "pipeline.pickle", TRAINING_ROWS)
        measured([*EVENHAND, "debias", *train, "--method=threshold", "--out=linear"])
        measured([*EVENHAND, "repair", *train, "--score=vendor", "--out=repair"])
        if not any(Path("repair/model").glob("*.safetensors")):
            raise SystemExit("The repair reads no text, so timing it would prove nothing.")
        log = made(write, "log.csv", options.rows), "--out=scored.parquet"
        commands = [
            [sys.executable, "-c", SCIKIT_LEARN],
            [*EVENHAND, "predict", "linear/baseline", *log],
            [*EVENHAND, "predict", "repair/model", *log, "--score=vendor"],
        ]
        plain, *ours = side_by_side(commands, options.repeats)
    print(f"scikit-learn: {plain}")
    for name, cost in zip(("a linear model", "a repair"), ours, strict=True):
        print(f"predict with {name}: {cost}; {times(plain, cost)} as fast (target {TARGET})")


if __name__ == "__main__":
    main()
