"""An option that takes one value, given more than once."""

import json
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("command", "report"),
    [
        ("audit --pred label --json out.json", "out.json"),
        ("gate --before-pred label --after-pred label --json out.json", "out.json"),
        ("debias --method threshold --out out", "out/report.json"),
        ("compare --method threshold --runs 1 --jobs 1 --out out", "out/summary.json"),
    ],
)
def test_the_value_used_is_named_once_and_reported(evenhand, forum_file, command, report):
    options = "--group", "community", "--label", "verdict", "--label=label"
    warning = '--label was given 2 times, and only the last was used: --label "label".'
    assert evenhand(*command.split(), forum_file, *options).err.count(warning) == 1
    assert json.loads(Path(report).read_text())["warnings"].count(warning) == 1


def test_switches_count_but_repeatable_options_and_earlier_commands_do_not(evenhand, forum_file):
    audit = "audit", forum_file, "--pred=label"
    assert "the last was used: --no-why." in evenhand(*audit, "--why", "--no-why").err
    repeatable = evenhand(*audit, "--group=community", "--group=verdict", "--json=out.json")
    assert "was given" not in repeatable.err + Path("out.json").read_text()


def test_the_warning_comes_before_an_error_that_it_may_explain(evenhand):
    ended = evenhand("generate", "run", "folder", "--max-tokens=5", "--max-tokens=9", status=2)
    assert ended.err.splitlines()[0].endswith('--max-tokens "9".')
