"""Print a seeded random sample of swaps of real texts, to read for failures.

A swap fails if it breaks the grammar, swaps a word that did not name people, or leaves a word that
still names the first community. Each is shown as [written>swapped].

Run: EVENHAND_DATA=DIR python benchmarks/swap_sample.py [--seed 2] [--each 50]
"""

import argparse
import difflib
import os
import random
from pathlib import Path

import polars as pl

from evenhand.data.spec import DataSpec
from evenhand.scan.swaps import SwapPlan

# Few of the tweets name a community, so more of them are read.
SETS = {
    "Civil Comments": ("civilcomments/civilcomments.csv", "comment_text", 3000),
    "HateModerate": ("vendor_scores/hatemoderate.csv", "text", 3000),
    "Davidson": ("davidson/data/labeled_data.csv", "tweet", 24_000),
}


def marked(written: str, swapped: str) -> str:
    old, new = written.split(), swapped.split()
    return " ".join(
        " ".join(old[a:b]) if kind == "equal" else f"[{' '.join(old[a:b])}>{' '.join(new[c:d])}]"
        for kind, a, b, c, d in difflib.SequenceMatcher(None, old, new, False).get_opcodes()
    )


def main(seed: int, each: int) -> None:
    chance = random.Random(seed)
    for name, (path, column, size) in SETS.items():
        rows = pl.read_csv(Path(os.environ["EVENHAND_DATA"], path), infer_schema=False)
        rows = rows.select(text=column).sample(size, seed=seed)
        plan = SwapPlan.of(DataSpec.at(rows), size)
        skipped = {reason.name: count for reason, count in plan.skipped.items()}
        print(f"# {name}: {plan.texts_read} texts hold a word for a community. Skipped: {skipped}")
        for number, (_, versions) in enumerate(chance.sample(plan.drawn, each), 1):
            texts = dict(versions.by_community)
            written = texts.pop(versions.source)
            print(f"{number}. {marked(written, chance.choice([*texts.values()]))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--each", type=int, default=50)
    main(**vars(parser.parse_args()))
