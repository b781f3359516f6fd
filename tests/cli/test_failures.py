"""A full disk, a place that cannot be written and Ctrl-C, each in a real process."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and signals")

# The kernel fails a write past this limit just as it does on a full disk.
SMALL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
# Root may write anywhere, until it gives up its capabilities.
NO_PRIVILEGE = """
import ctypes
header, nothing = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
assert ctypes.CDLL(None).capset(header, nothing) == 0
"""
SLOW_MODEL = """
import time
def score(texts):
    print("started", flush=True)
    time.sleep(60)
"""


def started(setup, *arguments):
    code = f"{setup}\nfrom evenhand.cli import main\nmain()"
    command = [sys.executable, "-B", "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def message_of(process):
    """All of stderr but the progress lines, which end in a time."""
    lines = process.communicate(timeout=120)[1].splitlines()
    (message,) = (line for line in lines if not line.endswith(" s)"))
    return message


@pytest.fixture
def earlier(forum_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree(forum_run, Path("run"))
    for suffix in ("csv", "parquet"):
        (folder / f"scored.{suffix}").write_text("earlier")
    before = contents(folder)
    yield folder
    folder.chmod(0o755)
    assert contents(folder) == before


@pytest.mark.parametrize(
    "command",
    [
        "debias DATA --group community --method threshold --out run",
        "predict run/model DATA --out run/scored.csv",
        "audit DATA --pred label --html run/report.html",
    ],
)
@pytest.mark.parametrize("is_full", [True, False], ids=["full", "read-only"])
def test_a_failed_write_keeps_earlier_results(earlier, forum_file, command, is_full):
    earlier.chmod(0o755 if is_full else 0o555)
    arguments = [forum_file if word == "DATA" else word for word in command.split()]
    process = started(SMALL_DISK if is_full else NO_PRIVILEGE, *arguments)
    assert message_of(process).startswith("Error: Cannot write run")
    assert process.returncode == 2


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
def test_every_writer_names_a_full_disk(evenhand, forum_file, suffix):
    Path(f"full.{suffix}").symlink_to("/dev/full")
    failed = evenhand("groups", forum_file, "--group=community", f"--out=full.{suffix}", status=2)
    assert "No space left" in failed.err


def test_ctrl_c_keeps_earlier_results(earlier, forum_file):
    Path("slow.py").write_text(SLOW_MODEL)
    process = started("", "predict", "python:slow:score", forum_file, "--out", "run/scored.csv")
    assert process.stdout.readline() == "started\n"
    os.kill(process.pid, signal.SIGINT)
    assert message_of(process) == "Interrupted. Earlier results are as they were."
    assert process.returncode == 130
