"""The files that the guides expect a reader to have. Every row is made up."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
from release.surface import FIXTURES, SECOND_RELEASE

from evenhand.data.sample import scored_forum

_IDENTITIES = ("black", "muslim", "lgbtq")
_DIALECT_WORDS = {"skaters": "finna bruh yall af"}
_TINY_CHECKPOINTS = {
    "my-classifier": SECOND_RELEASE / "inputs/classifier",
    "my-org/moderator": SECOND_RELEASE / "inputs/classifier",
    "distilbert-base-uncased": FIXTURES / "inputs/encoder",
    "distilgpt2": FIXTURES / "inputs/language",
}


def log_of(size, seed=0):
    """Rows with every column that a guide names."""
    rows, random = scored_forum(size, seed), np.random.default_rng(seed)
    label, score = pl.col("label"), pl.col("score")
    other = (score + pl.Series(random.normal(0, 0.05, size))).clip(0, 1).round(4)
    row = pl.int_range(size)
    return rows.with_columns(
        **dict.fromkeys(["dialect", "target_ident"], pl.col("community")),
        **dict.fromkeys(["hate", "spam", "is_hate", "is_threat", "ann", "bo"], label),
        **dict.fromkeys(["toxicity", "api", "hate_score", "old_hate", "old_spam"], score),
        **dict.fromkeys(["spam_score", "new_hate", "new_spam"], other),
        **{name: (row % 4 == at).cast(int) for at, name in enumerate(_IDENTITIES)},
        cy=(score > 0.5).cast(int),
        flagged=(score > 0.5).cast(int),
        old=(score > 0.5).cast(int),
        new=(other > 0.5).cast(int),
        judge=(other > 0.5).cast(int),
        author=row // 3,
        lang=(row % 3).replace_strict({0: "en", 1: "de", 2: "es"}),
        stratum=row % 2,
        weight=1 + row % 2,
        when=pl.date(2024, 1, 1) + pl.duration(days=row % 28),
    )


def write_tables():
    log = log_of(400)
    for name in ("log", "queue", "posts", "comments", "hatecheck"):
        log.write_csv(f"{name}.csv")
    for name in ("new", "newer"):
        log_of(400, seed=1).write_csv(f"{name}.csv")
    log_of(2000, seed=2).write_csv("labelled.csv")
    Path("logs").mkdir()
    for at, part in enumerate(log.iter_slices(200)):
        part.write_parquet(f"logs/{at}.parquet")
    nested = pl.struct(TOXICITY=pl.struct(summaryScore=pl.struct(value="score")))
    log.with_columns(attributeScores=nested).write_ndjson("log.jsonl")
    named = pl.when(pl.col("muslim") == 1).then(pl.lit("muslim")).otherwise(pl.lit("gay"))
    log.with_columns(text=pl.format("{} My {} friend said so.", "text", named)).write_csv("gn.csv")
    for name in ("bios.csv", "prompts.csv"):
        shutil.copy(FIXTURES / "inputs" / name, name)

    dialect = pl.col("community").replace_strict(_DIALECT_WORDS, default="honestly pretty awesome")
    founta = log.select(
        pl.format("{} {}", "text", dialect).alias("text"),
        pl.col("label").replace_strict({0: "normal", 1: "abusive"}),
        votes=4,
    )
    founta.with_columns(log["label"]).write_csv("tweets.csv")
    founta.write_csv("hatespeech_text_label_vote.csv", separator="\t", include_header=False)


def label_the_sheets(sample, sheets):
    """Do what a page leaves to reviewers. They follow the log's labels, but for every ninth."""
    truth = dict(log_of(400).select("text", "label").iter_rows())

    def answer(text, at):
        return "yes" if truth.get(text, len(text) % 2) != (at % 9 == 0) else "no"

    for name in sheets:
        if name.endswith(".xlsx"):
            book = openpyxl.load_workbook(name)
            for at, (_, text, label) in enumerate(book.active.iter_rows(min_row=2)):
                label.value = answer(text.value, at)
            book.save(name)
            continue
        tasks = json.loads(Path(f"{Path(sample).stem}-tasks.json").read_text())
        export = [
            task["data"]
            | {"label": answer(task["data"]["text"], at), "annotator": 1, "annotation_id": at}
            for at, task in enumerate(tasks)
        ]
        Path(name).write_text(json.dumps(export))


def write_models():
    """A folder takes the place of the hub's model of the same name."""
    for name, tiny in _TINY_CHECKPOINTS.items():
        shutil.copytree(tiny, name)
    config = Path("my-classifier/config.json")
    labels = {"id2label": {0: "LABEL_0", 1: "LABEL_1"}, "label2id": None}
    config.write_text(json.dumps(json.loads(config.read_text()) | labels))
    for name in ("glove.6B.300d.txt", "glove.twitter.27B.25d.txt"):
        shutil.copy(FIXTURES / "inputs/vectors.txt", name)
    shutil.copytree(SECOND_RELEASE / "inputs/linear", "run/model")


def write_signing_key():
    if shutil.which("ssh-keygen"):
        Path(".ssh").mkdir()
        command = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", ".ssh/id_ed25519"]
        subprocess.run(command, check=True)
        public = Path(".ssh/id_ed25519.pub").read_text()
        Path("allowed_signers").write_text(f"you@example.org {public}")
