"""What the tests of the releases share with the scripts that wrote their fixtures.

This folder pins what the user docs of a release show, and what users stored with it. A later
release may add commands, flags, keys and columns, and may correct wording, intervals, verdicts
and the choices of `auto`.
"""

import csv
import gc
import io
import json
import shlex
import shutil
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from evenhand.cli import main

FIXTURES = Path(__file__).parents[1] / "fixtures" / "release-0.1.0"
SECOND_RELEASE = FIXTURES.parent / "release-05675aa"
FORMAT_1 = FIXTURES.parent / "format-1"

TEXTS = ["ollie ramp you bore", "she said THANKS for the loaf", "", "@al comet &amp; café ❤️ so so"]
GROUPS = {"bakers", "skaters", "stargazers"}
LSTM = "lstm,vectors=vectors.txt,hidden=3,epochs=1,min_steps=8,lr=0.05"
MLP = "mlp,vectors=vectors.txt,hidden=4,epochs=3,lr=0.05"
ENCODER = "hf:encoder,epochs=1,lr=0.02,batch=64,length=16"

ROWS = "rows.csv --group community"
RUN = f"debias {ROWS} --method obfuscate"
COMPARISON = f"compare {ROWS} --model linear,min_texts=30 --method reweigh --runs 2 --jobs 1"
SWEEP = f"sweep {ROWS} --model {LSTM} --tolerance 0.7 --selection 0.7"
GENERATION = (
    "generate train prompts.csv --model hf:language,lr=0.03,epochs=6 "
    "--method rationale,gamma=0.1,hidden=2,epochs=1"
)

neural = pytest.mark.skipif(not find_spec("torch"), reason="needs the neural extra")


@dataclass
class Ended:
    status: int
    out: str
    err: str


def command(line, status=0):
    """Run the console script in this process, and check its exit status."""
    out, err = io.StringIO(), io.StringIO()
    handler, thresholds = signal.getsignal(signal.SIGTERM), gc.get_threshold()
    arguments = patch.object(sys, "argv", ["evenhand", *shlex.split(line)])
    try:
        with arguments, redirect_stdout(out), redirect_stderr(err):
            code = main()
    except SystemExit as ending:
        code = ending.code
    finally:
        signal.signal(signal.SIGTERM, handler)
        gc.set_threshold(*thresholds)
    ended = Ended(code or 0, out.getvalue(), err.getvalue())
    assert ended.status == status, f"evenhand {line} gave {ended.status}\n{ended.err}"
    return ended


def copy_inputs():
    """Put the stored inputs in the working folder."""
    shutil.copytree(FIXTURES / "inputs", ".", dirs_exist_ok=True)


def read_json(path):
    return json.loads(Path(path).read_bytes())


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def read_csv(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def forum():
    """The texts, 0/1 labels and communities of the stored rows."""
    rows = read_csv(FIXTURES / "inputs" / "rows.csv")
    return (
        [row["text"] for row in rows],
        [int(row["label"]) for row in rows],
        [row["community"] for row in rows],
    )


def assert_scores(model, recorded, inputs=TEXTS, **scores):
    found = model.predict_proba(inputs, **scores)
    np.testing.assert_allclose(found, recorded["probabilities"], atol=1e-5)
    assert list(model.predict(inputs, **scores)) == recorded["predictions"]


def counts(audit):
    """The tp, fp, tn and fn of each group in an audit's JSON, and of "overall"."""
    groups = {**audit["groups"], "overall": audit["overall"]}
    return {name: [each[key] for key in ("tp", "fp", "tn", "fn")] for name, each in groups.items()}
