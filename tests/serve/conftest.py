import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec

import pytest

if not find_spec("fastapi"):
    collect_ignore_glob = ["test_*.py"]


@contextmanager
def _served(ref, *options, **variables):
    command = [sys.executable, "-m", "evenhand", "serve", str(ref), "--port", "0", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=os.environ | variables, **pipes) as server:
        try:
            # A notice about the model may come before the address.
            found = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stdout)
            server.url = next(filter(None, found))[0]
            yield server
        finally:
            server.send_signal(signal.SIGINT)
            server.log = server.stdout.read()


@pytest.fixture(scope="session")
def served():
    """Starts `evenhand serve`. The process has its `url` and, once it has ended, its `log`."""
    return _served


@pytest.fixture(scope="module")
def url(forum_run):
    with _served(forum_run / "model") as server:
        yield server.url
