"""Independent tasks, on this machine's cores or on a Ray cluster."""

import logging
import os
import pickle
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from evenhand._version import __version__
from evenhand.devices import DEVICE_VARIABLE, GpuNeeded, gpu_is_elsewhere
from evenhand.errors import InputError, exits_refused, first_line
from evenhand.extras import require_extra
from evenhand.progress import step
from evenhand.spelling import Keywords, called_from, current_caller, option

T = TypeVar("T")

_RETRIES = 3
_SECONDS_TO_ANSWER = 5
_PASSED_ON = ("EVENHAND_DATA", "EVENHAND_CACHE", DEVICE_VARIABLE)
_PROXIES = ("http_proxy", "no_proxy")
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}

_caller: ContextVar["_Caller | None"] = ContextVar("caller", default=None)


@dataclass(frozen=True)
class _Caller:
    """What a worker must share with the command that it works for."""

    version: str
    folder: Path
    variables: dict[str, str]
    keywords: Keywords

    def call(self, task: bytes, can_get_gpu: bool) -> Any:
        """The task is unpacked only once its paths mean here what they did to the caller."""
        if self.version != __version__:
            raise InputError(
                f"A Ray node has evenhand {__version__}, and this machine {self.version}. "
                "Install the same version on every node."
            )
        os.environ.update(self.variables)
        # A node without this folder can still work from absolute paths.
        with suppress(OSError):
            os.chdir(self.folder)
        gpu_is_elsewhere.set(can_get_gpu)
        try:
            with called_from(self.keywords), exits_refused():
                function, arguments = pickle.loads(task)
                return function(*arguments)
        except GpuNeeded as need:
            return need


@contextmanager
def on_ray(address: str | None) -> Iterator[None]:
    """Send the block's tasks to Ray. `local` starts it here, and None leaves them as they are."""
    if address is None:
        yield
        return
    require_extra(option("--ray"), "ray", ["ray"])
    _require_an_answer(address)
    is_local = address == "local"
    variables = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    variables |= {
        name: os.environ.get(name, os.environ.get(name.upper(), ""))
        for name in _PROXIES
        if is_local
    }
    # Ray prints its notices, such as that a worker died, where the results belong.
    with redirect_stdout(sys.stderr), ExitStack() as stack:
        private = stack.enter_context(private_environment()) if is_local else {}
        with _variables_set(private):
            import ray

            stack.callback(ray.shutdown)
            try:
                ray.init(address, include_dashboard=False if is_local else None, **_QUIET)
            except (OSError, RuntimeError, ValueError) as error:
                raise _unreachable(address, error) from error
        stack.callback(
            _caller.reset,
            _caller.set(_Caller(__version__, Path.cwd(), variables, current_caller())),
        )
        yield


@contextmanager
def private_environment() -> Iterator[dict[str, str]]:
    """Variables under which a new Ray listens on loopback only, and reaches nothing else."""
    # Even with its statistics off, Ray asks cloud metadata services where it runs. A proxy on a
    # port that is held here, and never listens, makes those requests fail on this machine.
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield {
            "http_proxy": f"http://127.0.0.1:{held.getsockname()[1]}",
            "no_proxy": "127.0.0.1,localhost",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }


@contextmanager
def _variables_set(variables: dict[str, str]) -> Iterator[None]:
    earlier = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(earlier)


def is_joined() -> bool:
    return _caller.get() is not None


def in_order(function: Callable[..., T], tasks: Sequence[tuple[Any, ...]]) -> Iterator[T]:
    """Each task's result: from the cluster if one is joined, and else from this process."""
    if (caller := _caller.get()) is None:
        yield from (function(*task) for task in tasks)
        return
    import ray

    try:
        yield from _from_cluster(caller, [pickle.dumps((function, task)) for task in tasks])
    except ray.exceptions.RayError as error:
        raise _explained(error) from error


def _from_cluster(caller: _Caller, tasks: Sequence[bytes]) -> Iterator[Any]:
    """Tasks start without a GPU. One that comes to a network stops, and is sent again with one."""
    import ray

    plain, with_gpu = (
        ray.remote(max_retries=_RETRIES, num_gpus=gpus)(_Caller.call) for gpus in (0, 1)
    )
    has_gpu = ray.cluster_resources().get("GPU", 0) >= 1
    waiting = {at: plain.remote(caller, task, has_gpu) for at, task in enumerate(tasks)}
    for at in range(len(tasks)):
        if isinstance(result := ray.get(waiting[at]), GpuNeeded):
            for later, first_try in waiting.items():
                if isinstance(ray.get(first_try), GpuNeeded):
                    waiting[later] = with_gpu.remote(caller, tasks[later], False)
            result = ray.get(waiting[at])
        del waiting[at]
        yield result


def _explained(error: Exception) -> InputError:
    cause = getattr(error, "cause", None) or error
    if isinstance(cause, InputError):
        return InputError(str(cause))
    last_line = (str(cause).strip().splitlines() or [""])[-1]
    return InputError(
        f"A Ray task failed ({type(cause).__name__}: {last_line}). Check that every node has "
        "evenhand with the same extras, the same files, and enough memory."
    )


def _require_an_answer(address: str) -> None:
    """Left to itself, Ray tries an address for many minutes."""
    if address in ("local", "auto"):
        return
    try:
        place = urlsplit(address if "//" in address else f"//{address}")
        if not (place.hostname and place.port):
            raise ValueError("it needs a host and a port")
        socket.create_connection((place.hostname, place.port), _SECONDS_TO_ANSWER).close()
    except (OSError, ValueError) as error:
        raise _unreachable(address, error) from error


def _unreachable(address: str, error: Exception) -> InputError:
    return InputError(
        f'Cannot use Ray at "{address}" ({first_line(error)}). Pass the HOST:PORT that '
        f"`ray start --head` printed, or {option('--ray', 'local')}."
    )


def in_parallel(
    description: str, function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], jobs: int
) -> list[T]:
    """Call `function` on each task's arguments. -1 jobs uses every core."""
    from joblib import Parallel, delayed
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    if jobs < 1 and jobs != -1:
        raise InputError(f"{option('--jobs')} is {jobs}. Pass 1 or more.")
    if not tasks:
        return []
    results: dict[int, T] = {}
    pool = Parallel(
        jobs,
        return_as="generator_unordered",
        batch_size=1,
        max_nbytes=None,
        initializer=_start_worker,
        # joblib keeps its workers between calls, unless these change.
        initargs=(os.getpid(), Path.cwd()),
    )
    with step(description, len(tasks)) as advance:
        try:
            caller = current_caller()
            calls = (
                delayed(_numbered)(at, caller, function, task) for at, task in enumerate(tasks)
            )
            remote = enumerate(in_order(function, tasks))
            for at, result in remote if is_joined() else pool(calls):
                results[at] = result
                advance(1)
        except TerminatedWorkerError as error:
            raise InputError(
                "A worker process was killed, most likely for lack of memory. Finished work is "
                f"kept: run it again with fewer {option('--jobs')}."
            ) from error
    return [results[at] for at in range(len(tasks))]


def _start_worker(parent: int, folder: Path) -> None:
    """After `kill -9` nobody tells a worker to stop, and it would go on writing to the folder."""
    os.chdir(folder)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _numbered(
    at: int, caller: Keywords, function: Callable[..., T], task: tuple[Any, ...]
) -> tuple[int, T]:
    with called_from(caller), exits_refused():
        return at, function(*task)
