"""CPU time and peak memory of `evenhand sample` on 10 million rows, beside a plain audit of them.

Run: python benchmarks/sample_speed.py [--repeats 3]
"""

import argparse
import os
import statistics
import tempfile

from scale import EVENHAND, cost, made

ROWS = 10**7


def write_log(name: str, rows: int) -> None:
    import numpy as np
    import polars as pl

    random = np.random.default_rng(0)
    label = random.random(rows) < 0.1
    score = 1 / (1 + np.exp(3 - 3.5 * label - 1.5 * random.standard_normal(rows)))
    groups = pl.Series([f"community {n}" for n in range(8)]).gather(random.integers(8, size=rows))
    log = {"id": np.arange(rows), "group": groups, "label": label * 1, "pred": (score > 0.5) * 1}
    frame = pl.DataFrame(log | {"score": score.round(4)})
    (frame.write_csv if name.endswith(".csv") else frame.write_parquet)(name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for suffix in ("parquet", "csv"):
            log = made(write_log, f"log.{suffix}", ROWS)
            for source in ("--pred=pred", "--score=score"):
                audit = [*EVENHAND, "audit", log, "--group=group", source]
                sample = [*EVENHAND, "sample", *audit[-3:], "--size=2000", "--out=sample.csv"]
                pairs = [(*cost(sample), *cost(audit)) for _ in range(repeats)]
                ours, memory, plain, _ = map(statistics.median, zip(*pairs, strict=True))
                print(f"sample {source} on {suffix}: {ours:.1f} s and {memory:.0f} MB, ", end="")
                print(f"{ours / plain:.1f} times an audit ({plain:.1f} s)", flush=True)


if __name__ == "__main__":
    main()
