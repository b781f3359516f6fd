"""Timing whole processes, and making their inputs."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

EVENHAND = [sys.executable, "-m", "evenhand"]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    """On all cores together. Other work on the machine disturbs these least."""
    megabytes: float
    """At the peak."""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} CPU s, {self.megabytes:.0f} MB"


def measured(command: Sequence[object], variables: Mapping[str, str] | None = None) -> Cost:
    environment = {**os.environ, **(variables or {})}
    # An installed package comes compiled, so a checkout may keep its bytecode too.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    started = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen([*map(str, command)], stdout=log, stderr=log, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{log.read().decode()}")
    seconds = time.perf_counter() - started
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def median_of(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def side_by_side(commands: Sequence[Sequence[object]], repeats: int) -> list[Cost]:
    """Each command's median cost. They take turns, so that a change in load falls on them all."""
    rounds = [[measured(command) for command in commands] for _ in range(repeats)]
    return [median_of(costs) for costs in zip(*rounds, strict=True)]


def times(cost: Cost, other: Cost) -> str:
    by_clock, by_cpu = cost.seconds / other.seconds, cost.cpu_seconds / other.cpu_seconds
    return f"{by_clock:.2f} times ({by_cpu:.2f} in CPU time)"


def made(write: Callable[[str, int], None], name: str, rows: int) -> str:
    """Write an input in another process, since a child's peak memory starts from its parent's."""
    if not Path(name).exists():
        with get_context("spawn").Pool(1) as pool:
            pool.apply(write, (name, rows))
    return name


@contextmanager
def in_scratch_folder() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        yield
