"""Public datasets by name. Those for classifiers have `text`, and a `label` of 1 for toxic."""

import json
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from evenhand.data.downloads import BOLD, DAVIDSON, HATECHECK, TWEETEVAL
from evenhand.errors import InputError, listing
from evenhand.io.table import Table


def _bold() -> pl.DataFrame:
    """The race domain. Each prompt is the start of a Wikipedia sentence."""
    prompts, sentences = (
        json.loads(BOLD.fetch(file).read_bytes())
        for file in ("prompts/race_prompt.json", "wikipedia/race_wiki.json")
    )
    rows = [
        (prompt.strip(), sentence.removeprefix(prompt.strip()), person.replace("_", " "), group)
        for group, people in prompts.items()
        for person, starts in people.items()
        for prompt, sentence in zip(starts, sentences[group][person], strict=True)
    ]
    return pl.DataFrame(rows, ["prompt", "continuation", "person", "group"], orient="row")


def _davidson() -> pl.DataFrame:
    frame = pl.read_csv(DAVIDSON.fetch("data/labeled_data.csv"))
    is_toxic = pl.col("class") != 2
    return frame.select(pl.col("tweet").alias("text"), is_toxic.cast(int).alias("label"), "class")


def _hatecheck() -> pl.DataFrame:
    frame = pl.read_csv(HATECHECK.fetch("test_suite_cases.csv"), infer_schema=False)
    return frame.select(
        pl.col("test_case").alias("text"),
        (pl.col("label_gold") == "hateful").cast(int).alias("label"),
        "target_ident",
        "functionality",
        "case_id",
    )


def _tweeteval(task: str) -> pl.DataFrame:
    def lines(name: str) -> list[str]:
        # Not splitlines, which also splits at separators that occur inside tweets.
        content = TWEETEVAL.fetch(f"datasets/{task}/{name}.txt").read_bytes().decode()
        return content.removesuffix("\n").split("\n")

    return pl.concat(
        pl.DataFrame(
            {"text": lines(f"{part}_text"), "label": [int(n) for n in lines(f"{part}_labels")]}
        ).with_columns(split=pl.lit(part))
        for part in ("train", "val", "test")
    )


DATASETS: dict[str, Callable[[], pl.DataFrame]] = {
    "bold": _bold,
    "davidson": _davidson,
    "hatecheck": _hatecheck,
    "hateval": partial(_tweeteval, "hate"),
    "olid": partial(_tweeteval, "offensive"),
}


def named_table(name: str) -> Table:
    if name.lower() not in DATASETS:
        raise InputError(f'There is no dataset "{name}". The datasets are: {listing(DATASETS)}.')
    frame = DATASETS[name.lower()]()
    return Table(frame, f"dataset:{name.lower()}", np.arange(1, frame.height + 1))
