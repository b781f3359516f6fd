"""Time dialect inference against a plain loop over rows, on Davidson.

Both sides clean the raw texts, and neither is timed reading the model's files.

Run: python benchmarks/dialect_speed.py [--rows N] [--repeats 3]
"""

import argparse
import time
from collections.abc import Callable

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.groups.dialect import dialect_model, infer_dialect
from evenhand.data.named import named_table
from evenhand.data.text import clean_as_paper

TARGET = 30


def plain_row(text: str, index: dict[str, int], likelihoods: Floats) -> Floats:
    words = clean_as_paper(text).lower().split()
    known = [index[word] for word in words if word in index]
    if not known or len(known) / len(words) < 0.2:
        return np.full(4, np.nan)
    evidence = likelihoods[known]
    beliefs, totals = list(evidence), evidence.sum(axis=0)
    for _ in range(4):
        for at, row in enumerate(evidence):
            totals -= beliefs[at]
            belief = row * (totals + 1)
            beliefs[at] = belief / belief.sum()
            totals += beliefs[at]
    return np.asarray(totals / totals.sum())


def best_of(repeats: int, run: Callable[[], Floats]) -> tuple[float, Floats]:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = run()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    texts, model = named_table("davidson").frame["text"].to_list()[: options.rows], dialect_model()
    index = {word: at for at, word in enumerate(model.words)}
    print(f"{len(texts):,} texts, best of {options.repeats}")
    plain, expected = best_of(
        options.repeats, lambda: np.array([plain_row(t, index, model.likelihoods) for t in texts])
    )
    ours, found = best_of(options.repeats, lambda: np.asarray(infer_dialect(texts).proportions))
    np.testing.assert_allclose(found, expected, atol=1e-9)
    print(f"plain loop  {plain:7.3f} s\nevenhand    {ours:7.3f} s   the same proportions")
    print(f"evenhand is {plain / ours:.1f} times as fast (target {TARGET})")


if __name__ == "__main__":
    main()
