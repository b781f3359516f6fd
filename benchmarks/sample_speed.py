"""CPU time and peak memory of `evenhand sample` on 10 million rows, beside a plain audit of them.

Run: python benchmarks/sample_speed.py [--repeats 3]
"""

import argparse

from processes import EVENHAND, in_scratch_folder, made, side_by_side, times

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
    with in_scratch_folder():
        for suffix in ("parquet", "csv"):
            log = made(write_log, f"log.{suffix}", ROWS)
            for source in ("--pred=pred", "--score=score"):
                audit = [*EVENHAND, "audit", log, "--group=group", source]
                sample = [*EVENHAND, "sample", *audit[-3:], "--size=2000", "--out=sample.csv"]
                ours, plain = side_by_side([sample, audit], repeats)
                print(f"sample {source} on {suffix}: {ours}; {times(ours, plain)} an audit")


if __name__ == "__main__":
    main()
