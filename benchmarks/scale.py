"""Time and peak memory of whole processes on large files.

Run: python benchmarks/scale.py [audit] [designs] [members] [dialect] [predict] [debias]
The texts are Davidson's tweets, each with a number added so that no two are equal.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from multiprocessing import get_context
from pathlib import Path

EVENHAND = [sys.executable, "-m", "evenhand"]
MEMBERS = [f"g{n}" for n in range(50)]
GROUP_BY = """
import polars as pl
print(pl.scan_{0}("log.{0}").group_by("group", "label", "pred").len().collect())
"""


def measured(*command: str) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    started = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise SystemExit(log.read().decode())
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6


def cost(command: list[str]) -> tuple[float, float]:
    """CPU seconds, which other work on the machine disturbs least, and peak megabytes."""
    before = os.times()
    _, memory = measured(*command)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4]), memory


def write_log(name: str, rows: int) -> None:
    import numpy as np
    import polars as pl

    random = np.random.default_rng(0)
    label = random.random(rows) < 0.2
    groups = pl.Series([f"community {n}" for n in range(8)]).gather(random.integers(8, size=rows))
    pred = label ^ (random.random(rows) < 0.1)
    frame = pl.DataFrame({"group": groups, "label": label * 1, "pred": pred * 1})
    (frame.write_csv if name.endswith(".csv") else frame.write_parquet)(name)


def write_sampled_log(name: str, rows: int) -> None:
    import numpy as np
    import polars as pl

    write_log(name, rows)
    random, log = np.random.default_rng(1), pl.read_parquet(name)
    flagged = log["pred"].to_numpy()
    is_labelled = pl.Series(random.random(rows) < np.where(flagged, 0.2, 0.01))
    log.with_columns(
        score=(flagged + random.random(rows)) / 2,
        weight=np.where(flagged, 5.0, 100.0),
        uneven=random.lognormal(size=rows),
        part=random.integers(50, size=rows) * 2 + flagged,
        author=random.integers(10**6, size=rows),
        some=pl.when(is_labelled).then("label"),
    ).write_parquet(name)


def write_members(share: float, name: str, rows: int) -> None:
    import numpy as np
    import polars as pl

    random = np.random.default_rng(0)
    log = {"label": random.random(rows) < 0.2, "score": random.random(rows).round(4)}
    log |= {column: (random.random(rows) < share).astype(np.int8) for column in MEMBERS}
    pl.DataFrame(log).write_parquet(name)


def write_tweets(name: str, rows: int) -> None:
    import polars as pl

    from evenhand.data.named import named_table

    tweets = named_table("davidson").frame.sample(rows, with_replacement=True, seed=0)
    number = pl.int_range(rows)
    pred = pl.when(number % 10 == 0).then(1 - pl.col("label")).otherwise("label")
    tweets.select(pl.format("{} {}", "text", number), "label", pred=pred).write_csv(name)


def made(write: Callable[[str, int], None], name: str, rows: int) -> str:
    """In another process, since a child's peak memory starts from its parent's."""
    if not Path(name).exists():
        with get_context("spawn").Pool(1) as pool:
            pool.apply(write, (name, rows))
    return name


def audit() -> None:
    for suffix, rows in (("parquet", 10**7), ("csv", 5 * 10**6)):
        log = made(write_log, f"log.{suffix}", rows)
        command = [*EVENHAND, "audit", log, "--group=group", "--pred=pred"]
        pairs = [
            (*measured(*command), *measured(sys.executable, "-c", GROUP_BY.format(suffix)))
            for _ in range(11)
        ]
        ours, memory, bare, _ = map(statistics.median, zip(*pairs, strict=True))
        print(f"audit of {rows:,} {suffix} rows: {ours:.2f} s and {memory:.0f} MB, ", end="")
        print(f"{ours / bare:.1f} times a bare group-by ({bare:.2f} s)")


def designs() -> None:
    log = made(write_sampled_log, "sampled.parquet", 10**7)
    cases = (
        "",
        "--weight=weight",
        "--weight=uneven",
        "--weight=weight --strata=part",
        "--label=some --partly-labelled",
        "--cluster=author",
    )
    for source in ("--pred=pred", "--score=score"):
        plain = [*EVENHAND, "audit", log, "--group=group", source]
        rounds = [[cost([*plain, *options.split()]) for options in cases] for _ in range(3)]
        costs = [
            [*map(statistics.median, zip(*each, strict=True))] for each in zip(*rounds, strict=True)
        ]
        for options, (seconds, memory) in zip(cases, costs, strict=True):
            print(f"audit {source} {options}: {seconds:.1f} CPU s and {memory:.0f} MB, ", end="")
            print(f"{seconds / costs[0][0]:.2f} times a plain audit", flush=True)


def members() -> None:
    for share, rows in ((0.1, 10**5), (0.01, 10**6), (0.01, 4 * 10**6)):
        log = made(partial(write_members, share), f"members-{rows}.parquet", rows)
        options = "--score=score", f"--members={','.join(MEMBERS)}"
        seconds, memory = measured(*EVENHAND, "audit", log, *options)
        print(f"audit of {rows:,} rows in 50 groups that each hold {share:.0%}: ", end="")
        print(f"{seconds:.0f} s and {memory:.0f} MB")


def tenfold(title: str, before: list[str], after: list[str]) -> None:
    files = (made(write_tweets, f"{rows}.csv", rows) for rows in (10**5, 10**6))
    small, large = (measured(*EVENHAND, *before, file, *after) for file in files)
    print(f"{title}, 100,000 to a million rows: ", end="")
    print(f"{small[0]:.1f} to {large[0]:.1f} s ({large[0] / small[0]:.1f} times), ", end="")
    print(f"{small[1]:.0f} to {large[1]:.0f} MB ({large[1] / small[1]:.2f} times)")


def dialect() -> None:
    tenfold("audit --infer dialect", ["audit"], ["--infer=dialect", "--pred=pred"])


def predict() -> None:
    measured(
        *EVENHAND,
        "debias",
        "dataset:davidson",
        "--infer=dialect",
        "--method=threshold",
        "--out=run",
    )
    tenfold("predict", ["predict", "run/model"], ["--out=scored.parquet"])


def debias() -> None:
    file = made(write_tweets, "250000.csv", 250_000)
    seconds, memory = measured(*EVENHAND, "debias", file, "--infer=dialect", "--out=large")
    print(f"debias on 250,000 rows: {seconds:.0f} s and {memory:.0f} MB")


def main() -> None:
    parts = {part.__name__: part for part in (audit, designs, members, dialect, predict, debias)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    chosen = [parts[name] for name in parser.parse_args().parts]
    # An installed package comes compiled, so a checkout may keep its bytecode too.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for part in chosen:
            part()
            sys.stdout.flush()


if __name__ == "__main__":
    main()
