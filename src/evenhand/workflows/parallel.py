"""Independent tasks on this machine's cores, or on the cluster if one is joined."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from evenhand.errors import InputError
from evenhand.progress import step
from evenhand.workflows import cluster

T = TypeVar("T")


def in_parallel(
    description: str, function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], jobs: int
) -> list[T]:
    """Call `function` on each task's arguments. -1 jobs uses every core."""
    from joblib import Parallel, delayed
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    if jobs < 1 and jobs != -1:
        raise InputError(f"--jobs is {jobs}. Pass 1 or more.")
    if not tasks:
        return []
    results: dict[int, T] = {}
    pool = Parallel(jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
    with step(description, len(tasks)) as advance:
        try:
            calls = (delayed(_numbered)(at, function, task) for at, task in enumerate(tasks))
            remote = enumerate(cluster.in_order(function, tasks))
            for at, result in remote if cluster.is_joined() else pool(calls):
                results[at] = result
                advance(1)
        except TerminatedWorkerError as error:
            raise InputError(
                "A worker process was killed, most likely for lack of memory. Finished work is "
                "kept: run the command again with fewer --jobs."
            ) from error
    return [results[at] for at in range(len(tasks))]


def _numbered(at: int, function: Callable[..., T], task: tuple[Any, ...]) -> tuple[int, T]:
    return at, function(*task)
