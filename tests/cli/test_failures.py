"""A full disk, a place that cannot be written, Ctrl-C and a model that exits."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from evenhand.io.files import locked_folder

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
WAITING_MODEL = """
import os, time
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

def words(text):
    if not os.path.exists("released"):
        print(os.getpid(), flush=True)
        time.sleep(150)
    return text.split()

pipeline = make_pipeline(CountVectorizer(analyzer=words), MultinomialNB())
"""
QUITTING_MODEL = """
import sys
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

def score(texts):
    sys.exit()

pipeline = make_pipeline(CountVectorizer(analyzer=score), MultinomialNB())
"""


def started(setup, *arguments, **streams):
    code = f"{setup}\nfrom evenhand.cli import main\nmain()"
    command = [sys.executable, "-B", "-c", code, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, **pipes | streams)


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


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "debias DATA --group community --method threshold --out run",
        "predict run/model DATA --out run/scored.csv",
        "audit DATA --label label --pred label --html run/report.html",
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


@pytest.mark.slow
def test_ctrl_c_keeps_earlier_results(earlier, forum_file):
    Path("slow.py").write_text(SLOW_MODEL)
    process = started("", "predict", "python:slow:score", forum_file, "--out", "run/scored.csv")
    assert process.stdout.readline() == "started\n"
    os.kill(process.pid, signal.SIGINT)
    assert message_of(process) == "Interrupted. Earlier results are as they were."
    assert process.returncode == 130


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "gate --group=community --before-pred=label --after=python:quitting:score",
        "predict python:quitting:score --out=scored.csv",
        "debias --group=community --model=python:quitting:pipeline --method=threshold --out=out",
        "compare --group=community --model=python:quitting:pipeline --method=threshold --out=out "
        "--runs=2 --jobs=2",
    ],
    ids=lambda command: command.split()[0],
)
def test_a_model_that_exits_is_bad_input(evenhand, forum_file, monkeypatch, command):
    Path("quitting.py").write_text(QUITTING_MODEL)
    monkeypatch.syspath_prepend(Path.cwd())
    message = evenhand(*command.split(), forum_file, status=2).err.splitlines()[-1]
    assert message.startswith("Error: The model called sys.exit() in ")
    assert "quitting.py, line 8." in message


def test_a_script_that_exits_as_it_is_imported_is_named(evenhand):
    Path("script.py").write_text("import argparse\nargparse.ArgumentParser().exit(1)")
    assert "script.py, line 2." in evenhand("explain", "python:script:f", "hello", status=2).err


GATE = "--group=community", "--before-pred=label", "--after-pred=label"


@pytest.mark.slow
@pytest.mark.parametrize("command", ["--version", "generate run --help", "audit", "gate"])
def test_a_full_stdout_is_one_line(forum_file, command):
    options = {"audit": (forum_file, "--label=label", "--pred=label"), "gate": (forum_file, *GATE)}
    with Path("/dev/full").open("w") as full:
        process = started("", *command.split(), *options.get(command, ()), stdout=full)
    lines = process.communicate(timeout=120)[1].splitlines()
    (message,) = (line for line in lines if not line.startswith("Note:") and line[-3:] != " s)")
    assert message.startswith("Error: Cannot write to stdout: No space left")
    assert process.returncode == 2


@pytest.mark.slow
def test_a_full_log_of_both_streams_is_not_a_failed_gate(forum_file):
    with Path("/dev/full").open("w") as full:
        assert started("", "gate", forum_file, *GATE, stdout=full, stderr=full).wait(120) == 2


@pytest.mark.slow
def test_a_reader_that_leaves_early_does_not_fail_a_gate(forum_file):
    with started("", "gate", forum_file, *GATE, stderr=None) as process:
        process.stdout.close()
        assert process.wait(120) == 0


@pytest.mark.slow
def test_a_comparison_holds_its_folder_and_its_workers_only_until_it_is_killed(
    evenhand, forum_file
):
    Path("waiting.py").write_text(WAITING_MODEL)
    options = "--group=community --model=python:waiting:pipeline --method=threshold --runs=1"
    command = "compare", forum_file, *options.split(), "--out=out"
    first = started("", *command, "--jobs=2")
    try:
        assert int(first.stdout.readline()) != first.pid
        Path("released").touch()
        assert "Another evenhand run is using out." in evenhand(*command, status=2).err
    finally:
        first.kill()
    # The workers, busy or idle, share these pipes, which stay open until the last has ended.
    first.communicate(timeout=60)
    evenhand(*command, "--jobs=1")


@pytest.mark.parametrize("command", ["sweep rows.csv --group=town", "reproduce datasets"])
def test_a_folder_in_use_is_refused_before_any_work(evenhand, command):
    with locked_folder(Path("new/out")):
        ended = evenhand(*command.split(), "--out=new/out", status=2)
    assert "Another evenhand run is using new/out." in ended.err
    assert not Path("new").exists()
