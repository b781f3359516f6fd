"""What only a whole process can show: what it imports, and how it does without the extras."""

import json
import subprocess
import sys

import pytest

NUMERIC = {"numpy", "scipy", "polars", "pandas", "sklearn", "torch"}
# Runs each command in turn, since starting a process for each would take most of the time.
SCRIPT = """
import contextlib, importlib.machinery, io, json, sys

hidden, commands = json.loads(sys.argv[1])

class Hiding(importlib.machinery.PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in hidden else super().find_spec(name, path, target)

sys.meta_path[sys.meta_path.index(importlib.machinery.PathFinder)] = Hiding
from evenhand.cli import main

for arguments in commands:
    sys.argv, out, err = ["evenhand", *arguments], io.StringIO(), io.StringIO()
    try:
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = main()
    except SystemExit as ending:
        status = ending.code
    found = {"status": status or 0, "out": out.getvalue(), "err": err.getvalue()}
    print(json.dumps(found | {"imported": list(sys.modules)}))
"""
EXTRAS = ["torch", "transformers", "nltk", "fastapi", "uvicorn", "ray"]
OWN_MODEL = """
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
model = make_pipeline(CountVectorizer(), MultinomialNB())
"""

pytestmark = pytest.mark.slow


def in_one_process(*commands, hidden=()):
    """For each command: its status, out and err, and all that was imported by its end."""
    given = json.dumps([hidden, [list(map(str, each)) for each in commands]])
    ended = subprocess.run([sys.executable, "-c", SCRIPT, given], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return [json.loads(line) for line in ended.stdout.splitlines()]


def test_help_imports_no_numeric_library():
    command = [sys.executable, "-X", "importtime", "-m", "evenhand", "debias", "--help"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert "click" in imported
    assert not imported & NUMERIC


def test_every_help_works_without_the_extras(evenhand):
    def commands_under(*words):
        yield words
        listed = evenhand(*words, "--help").out.partition("Commands:\n")[2].partition("\n\n")[0]
        for line in listed.splitlines():
            if not line.startswith("   "):
                yield from commands_under(*words, line.split()[0])

    commands = list(commands_under())
    assert {("audit",), ("generate", "train")} <= set(commands)
    helps = in_one_process(*([*each, "--help"] for each in commands), hidden=EXTRAS)
    for words, ended in zip(commands, helps, strict=True):
        assert ended["status"] == 0, ended["err"]
        assert ended["out"].startswith(f"Usage: evenhand {' '.join(words)}")


def test_commands_import_only_what_they_need(forum_file, forum_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(OWN_MODEL)
    rows = forum_file, "--group=community"
    plain, of_a_model, search = in_one_process(
        ["audit", *rows, "--label=label", "--pred=label"],
        ["audit", *rows, "--label=verdict", f"--model={forum_run / 'model'}", "--html=a.html"],
        ["debias", *rows, "--model=python:own:model", "--budget=4", "--out=run"],
    )
    assert (plain["status"], of_a_model["status"]) == (0, 0)
    assert NUMERIC.intersection(plain["imported"]) == {"numpy", "polars"}
    assert "jinja2" in of_a_model["imported"]
    assert (tmp_path / "run/report.json").is_file(), search["err"]
    assert not [name for name in search["imported"] if name.startswith("evenhand.papers")]


def test_the_core_runs_without_torch_and_the_rest_names_the_install_command(forum_file, tmp_path):
    debias = ["debias", forum_file, "--group=community", "--out", tmp_path]
    neural = ["--model=mlp", "--model=hf:roberta-base", "--method=obfuscate,guide=midas"]
    core, *refused = in_one_process(debias, *([*debias, each] for each in neural), hidden=EXTRAS)
    assert core["status"] == 0, core["err"]
    assert [each["status"] for each in refused] == [2, 2, 2]
    assert all('pip install ".[neural]"' in each["err"] for each in refused)
