"""Time the quick commands in this checkout and in another, to see whether any has slowed.

Both run in this Python environment, take turns, and read the same files.

Run: python benchmarks/against_checkout.py OTHER_CHECKOUT [CASE ...] [--repeats 5]
For the other checkout: git worktree add ../before COMMIT
"""

import argparse
import shutil
import sys
from pathlib import Path

from processes import EVENHAND, in_scratch_folder, made, measured, median_of, times
from scale import write_log, write_sampled_log, write_tweets

HERE = Path(__file__).resolve().parent
MOST_SLOWDOWN = 1.1
INPUTS = {
    "log.parquet": (write_log, 3_000_000),
    "log.csv": (write_log, 1_000_000),
    "sampled.parquet": (write_sampled_log, 1_000_000),
    "few-tweets.csv": (write_tweets, 3000),
    "tweets.csv": (write_tweets, 50_000),
}
COMMANDS = {
    "start-up": "--help",
    "audit-parquet": "audit log.parquet --group=group --pred=pred",
    "audit-csv": "audit log.csv --group=group --pred=pred",
    "audit-scores": "audit sampled.parquet --group=group --score=score --weight=weight",
    "dialect": "audit tweets.csv --infer=dialect --pred=pred",
    "sample": "sample sampled.parquet --group=group --score=score --size=2000 --out=out/rows.csv",
    "auto": "debias few-tweets.csv --infer=dialect --out=out/run",
    "repair": "repair few-tweets.csv --infer=dialect --score=pred --out=out/run",
    "predict": "predict trained/baseline tweets.csv --out=out/scored.parquet",
}
CASES = {name: [*EVENHAND, *line.split()] for name, line in COMMANDS.items()}
CASES["server"] = [sys.executable, str(HERE / "server_throughput.py"), "trained/baseline", "--once"]
TRAIN = "debias few-tweets.csv --infer=dialect --method=threshold --out=trained"


def compare(case: str, sides: list[dict[str, str]], repeats: int) -> bool:
    """Print both costs, and return whether this checkout is too slow."""
    command = CASES[case]
    is_model_needed = "trained/baseline" in command
    for name in INPUTS.keys() & {*command, *(TRAIN.split() if is_model_needed else ())}:
        made(INPUTS[name][0], name, INPUTS[name][1])
    if is_model_needed and not Path("trained").exists():
        measured([*EVENHAND, *TRAIN.split()], sides[1])
    costs = [[], []]
    for turn in range(repeats):
        for side in (0, 1) if turn % 2 else (1, 0):
            shutil.rmtree("out", ignore_errors=True)
            Path("out").mkdir()
            costs[side].append(measured(command, sides[side]))
    ours, theirs = map(median_of, costs)
    print(f"{case}: {times(ours, theirs)} as long. Here {ours}; there {theirs}", flush=True)
    return ours.cpu_seconds > MOST_SLOWDOWN * theirs.cpu_seconds


def compiled_copy(checkout: Path, name: str) -> dict[str, str]:
    """The variables that run a copy of a checkout's package, so that the checkout is untouched."""
    shutil.copytree(checkout / "src", name, ignore=shutil.ignore_patterns("__pycache__"))
    measured([sys.executable, "-m", "compileall", name])
    return {"PYTHONPATH": str(Path(name).resolve())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("cases", nargs="*", default=CASES, help=", ".join(CASES))
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    other = options.other.resolve()
    with in_scratch_folder():
        sides = [compiled_copy(HERE.parent, "here"), compiled_copy(other, "there")]
        slower = [case for case in options.cases if compare(case, sides, options.repeats)]
    if slower:
        raise SystemExit(f"Over a tenth slower in CPU time: {', '.join(slower)}")


if __name__ == "__main__":
    main()
