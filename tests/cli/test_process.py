"""What only a whole process can show: its imports, and how it ends."""

import subprocess
import sys

import pytest

from evenhand.cli.app import COMMANDS, app

NUMERIC = {"numpy", "scipy", "polars", "pandas", "sklearn", "torch"}
WITHOUT_THE_EXTRA = """
import sys
from importlib.machinery import PathFinder

class Hiding(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name not in ("torch", "transformers", "nltk", "fastapi", "uvicorn", "ray"):
            return super().find_spec(name, path, target)

sys.meta_path[sys.meta_path.index(PathFinder)] = Hiding
from evenhand.cli import main
main()
"""


def imports_of(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "evenhand", *map(str, arguments)]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}


def without_the_extra(*arguments):
    command = [sys.executable, "-c", WITHOUT_THE_EXTRA, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_help_imports_no_numeric_library():
    imported = imports_of("debias", "--help")
    assert "click" in imported
    assert not imported & NUMERIC


def every_command():
    for name in COMMANDS:
        yield name
        yield from (f"{name} {sub}" for sub in getattr(app.get_command(None, name), "commands", ()))


@pytest.mark.parametrize("command", ["", *every_command()])
def test_every_help_works_without_the_extras(command):
    ended = without_the_extra(*command.split(), "--help")
    assert ended.returncode == 0, ended.stderr
    assert ended.stdout.startswith(f"Usage: evenhand {command}")


def test_plain_audit_imports_neither_scipy_nor_scikit_learn(forum_file):
    imported = imports_of("audit", forum_file, "--group", "community", "--pred", "label")
    assert imported & NUMERIC == {"numpy", "polars"}


def test_an_audit_loads_nothing_from_the_papers(forum_file, forum_run, tmp_path):
    script = "import sys; from evenhand.cli.app import run; run(sys.argv[1:]); print(*sys.modules)"
    options = "--group=community", f"--model={forum_run / 'model'}", f"--html={tmp_path / 'a.html'}"
    command = [sys.executable, "-c", script, "audit", forum_file, "--label=verdict", *options]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert {"evenhand.models.linear", "jinja2"} <= set(loaded)
    assert not [name for name in loaded if name.startswith("evenhand.papers")]


def test_core_runs_without_torch(forum_file, tmp_path):
    ended = without_the_extra("debias", forum_file, "--group", "community", "--out", tmp_path)
    assert ended.returncode == 0, ended.stderr


@pytest.mark.parametrize(
    "option", ["--model=mlp", "--model=hf:roberta-base", "--method=obfuscate,guide=midas"]
)
def test_neural_option_without_the_extra_names_the_install_command(forum_file, tmp_path, option):
    ended = without_the_extra("debias", forum_file, "--group=community", option, "--out", tmp_path)
    assert ended.returncode == 2
    assert 'pip install ".[neural]"' in ended.stderr
    assert "Traceback" not in ended.stderr
