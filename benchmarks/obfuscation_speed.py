"""Time obfuscation against the same search asking the guide one text at a time.

The texts are the linear model's validation false positives, and that model is the guide.

Run: python benchmarks/obfuscation_speed.py [--dataset hateval] [--texts N] [--repeats 3]
"""

import argparse
import time
from collections.abc import Sequence

import numpy as np

from evenhand.arrays import Floats
from evenhand.classifiers.model import Model
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.named import named_table
from evenhand.data.splits import SHARES, assign_splits, splits_of
from evenhand.methods.base import Edit
from evenhand.models.linear import LinearTrainer
from evenhand.papers.obfuscation.methods import Rules, mistakes, obfuscate, training_vocabulary

TARGET = 20


class OneAtATime(Model):
    def __init__(self, guide: Model) -> None:
        self.guide, self.scheme = guide, guide.scheme

    def _probabilities(self, texts: list[str]) -> Floats:
        return np.vstack([self.guide.predict_proba([text]) for text in texts])


def false_positives(name: str, count: int | None) -> tuple[Model, Dataset, list[str]]:
    frame = named_table(name).frame
    data = Dataset.of(frame["text"].to_list(), frame["label"].to_numpy(), LabelScheme((0, 1), (1,)))
    train, validation, _ = splits_of(data, assign_splits(data, SHARES, seed=0), 3)
    model = LinearTrainer().fit(train, validation, seed=0)
    wrong = mistakes(validation, model.decide(model.predict_proba(validation.texts)))
    return model, validation.take(wrong[:count]), training_vocabulary(train)


def timed(guide: Model, rows: Dataset, words: Sequence[str]) -> tuple[float, list[Edit]]:
    start = time.perf_counter()
    edits = obfuscate(rows.texts, rows.rows.tolist(), guide, words, Rules(), seed=0)
    return time.perf_counter() - start, edits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="hateval")
    parser.add_argument("--texts", type=int)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    guide, rows, words = false_positives(options.dataset, options.texts)
    _, edits = timed(guide, rows, words)
    queries = sum(edit.queries for edit in edits)
    print(f"{len(rows):,} texts, {queries:,} queries, best of {options.repeats}")
    seconds = []
    for name, asked in [("one at a time", OneAtATime(guide)), ("evenhand", guide)]:
        runs = [timed(asked, rows, words) for _ in range(options.repeats)]
        seconds.append(min(taken for taken, _ in runs))
        same = sum(ours == theirs for ours, theirs in zip(edits, runs[0][1], strict=True))
        print(f"{name:<14}{seconds[-1]:7.2f} s   {same:,} edits the same", flush=True)
    print(f"evenhand is {seconds[0] / seconds[1]:.1f} times as fast (target {TARGET})")


if __name__ == "__main__":
    main()
