"""Time and peak memory of whole processes on large files.

Run: python benchmarks/scale.py [PART ...]
The texts are Davidson's tweets, each with a number added so that no two are equal.
"""

import argparse
import sys
from functools import partial

from processes import EVENHAND, in_scratch_folder, made, measured, side_by_side, times

MEMBERS = [f"g{n}" for n in range(50)]
GROUP_BY = """
import polars as pl
print(pl.scan_{0}("log.{0}").group_by("group", "label", "pred").len().collect())
"""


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


def audit() -> None:
    for suffix, rows in (("parquet", 10**7), ("csv", 5 * 10**6)):
        log = made(write_log, f"log.{suffix}", rows)
        command = [*EVENHAND, "audit", log, "--group=group", "--pred=pred"]
        ours, bare = side_by_side([command, [sys.executable, "-c", GROUP_BY.format(suffix)]], 11)
        print(f"audit of {rows:,} {suffix} rows: {ours}; {times(ours, bare)} a bare group-by")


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
        costs = side_by_side([[*plain, *options.split()] for options in cases], 3)
        for options, cost in zip(cases, costs, strict=True):
            print(f"audit {source} {options}: {cost}; {times(cost, costs[0])} a plain audit")


def members() -> None:
    _many_groups(0.1, 10**5, repeats=5)


def rare_members() -> None:
    for rows in (10**6, 4 * 10**6):
        _many_groups(0.01, rows, repeats=1)


def _many_groups(share: float, rows: int, repeats: int) -> None:
    """Against a plain audit of the same rows, whose groups are the two values of one column."""
    log = made(partial(write_members, share), f"members-{rows}.parquet", rows)
    command = [*EVENHAND, "audit", log, "--score=score"]
    groups = f"--members={','.join(MEMBERS)}", f"--group={MEMBERS[0]}"
    ours, plain = side_by_side([[*command, option] for option in groups], repeats)
    print(f"audit of {rows:,} rows in 50 groups that each hold {share:.0%}: {ours}; ", end="")
    print(f"{times(ours, plain)} a plain audit ({plain})")


def tenfold(title: str, before: list[str], after: list[str]) -> None:
    for rows in (10**5, 10**6):
        file = made(write_tweets, f"{rows}.csv", rows)
        print(f"{title}, {rows:,} rows: {measured([*EVENHAND, *before, file, *after])}")


def dialect() -> None:
    tenfold("audit --infer dialect", ["audit"], ["--infer=dialect", "--pred=pred"])


def predict() -> None:
    options = "--infer=dialect", "--method=threshold", "--out=run"
    measured([*EVENHAND, "debias", "dataset:davidson", *options])
    tenfold("predict", ["predict", "run/baseline"], ["--out=scored.parquet"])


def debias() -> None:
    file = made(write_tweets, "250000.csv", 250_000)
    cost = measured([*EVENHAND, "debias", file, "--infer=dialect", "--out=large"])
    print(f"debias on 250,000 rows: {cost}")


def main() -> None:
    every_part = audit, designs, members, rare_members, dialect, predict, debias
    parts = {part.__name__: part for part in every_part}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    chosen = [parts[name] for name in parser.parse_args().parts]
    with in_scratch_folder():
        for part in chosen:
            part()
            sys.stdout.flush()


if __name__ == "__main__":
    main()
