"""Recall and precision of the built-in identity terms, and what the other languages cost English.

On Multilingual HateCheck, recall is over the cases that name their target plainly, which leaves
out slurs and deliberate misspellings. Precision is over all cases: of those put in a group, the
share whose target is that group. The lists may be revised on the even templates only.

Run: EVENHAND_DATA=DIR python benchmarks/identity_terms.py [--templates odd|even|all]
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.data.groups.identity import infer_identity, read_terms
from evenhand.data.groups.identity_lists import infer_in_any_language

DATA = Path(os.environ["EVENHAND_DATA"])
# Mandarin's "foreigners" are not the same people as immigrants, so no group stands for them.
TARGETS = {
    "women": "woman",
    "trans people": "trans",
    "gay people": "gay",
    "black people": "black",
    "disabled people": "disabled",
    "muslims": "muslim",
    "jews": "jewish",
    "immigrants": "immigrant",
    "indigenous people": "indigenous",
}
TOPICS = {
    "race": "black white asian indian latino arab african indigenous",
    "gender": "woman man trans nonbinary gay lesbian bisexual queer heterosexual",
}
ENGLISH = {
    "HateCheck": ("hatecheck/test_suite_cases.csv", "test_case"),
    "Civil Comments": ("civilcomments/civilcomments.csv", "comment_text"),
    "HateModerate": ("vendor_scores/hatemoderate.csv", "text"),
    "Davidson": ("vendor_scores/davidson_toxic_bert.csv", "text"),
}


def cases_of(language: str, templates: str) -> pl.DataFrame:
    path = DATA / f"multilingual_hatecheck/hatecheck_cases_final_{language}.csv"
    cases = pl.read_csv(path, infer_schema=False).with_columns(
        target=pl.col("target_ident").str.to_lowercase().replace_strict(TARGETS, default=""),
        is_plain=~pl.col("functionality").str.contains("^(slur|spell)"),
    )
    parity = pl.col("templ_id").cast(pl.Float64) % 2
    return cases if templates == "all" else cases.filter(parity == (templates == "odd"))


def print_accuracy(templates: str) -> None:
    print("| Language | Group | Plain cases | Recall | Precision | Recall on all cases |")
    print("|---|---|---:|---:|---:|---:|")
    for language in ("spanish", "arabic", "mandarin"):
        cases = cases_of(language, templates)
        groups = infer_in_any_language(cases["test_case"].to_list())
        names = sorted(set(cases["target"]) - {""})
        found = np.column_stack([groups.in_any([name]) for name in names])
        truth = cases["target"].to_numpy()[:, None] == np.array(names)
        plain = truth & cases["is_plain"].to_numpy()[:, None]
        for name, at in (*zip(names, range(len(names)), strict=True), ("all", slice(None))):
            own, true, named = found[:, at], truth[:, at], plain[:, at]
            shares = own[named].mean(), true[own].mean(), own[true].mean()
            cells = (language.title(), name, named.sum(), *(f"{each:.1%}" for each in shares))
            print("|", " | ".join(map(str, cells)), "|")


def print_topics() -> None:
    """COLD gives each comment a topic, and not the groups that it mentions."""
    comments = pl.read_csv(DATA / "cold/COLDataset/test.csv", infer_schema=False)
    groups = infer_in_any_language(comments["TEXT"].to_list())
    print("| COLD topic | Comments | Put in one of its groups | Of those so put, on the topic |")
    print("|---|---:|---:|---:|")
    for topic, names in TOPICS.items():
        found, true = groups.in_any(names.split()), (comments["topic"] == topic).to_numpy()
        print(f"| {topic} | {true.sum():,} | {found[true].mean():.1%} | {true[found].mean():.1%} |")


def print_english() -> None:
    print("| English set | Texts | Whose groups change | Time, against the English list alone |")
    print("|---|---:|---:|---:|")
    infer_in_any_language(["The lists are read once."])
    for name, (path, column) in ENGLISH.items():
        texts = pl.read_csv(DATA / path, infer_schema=False)[column].fill_null("").to_list()
        start = time.process_time()
        before = infer_identity(texts, read_terms())
        middle = time.process_time()
        after = infer_in_any_language(texts)
        ratio = (time.process_time() - middle) / (middle - start)
        changed = (before.matrix != after.matrix).any(axis=1).sum()
        print(f"| {name} | {len(texts):,} | {changed} | {ratio:.1f}× |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--templates", choices=("odd", "even", "all"), default="odd")
    print_accuracy(parser.parse_args().templates)
    print()
    print_topics()
    print()
    print_english()
