import json
import shlex
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def test_the_demo_is_synthetic_and_earned_and_its_commands_give_its_figures(evenhand):
    ended = evenhand("demo")
    report = json.loads(Path("evenhand-demo/report.json").read_text())
    released = {"report.html", "model", "baseline", "test.jsonl", "synthetic-forum.csv"}
    assert released <= {path.name for path in Path("evenhand-demo").iterdir()}
    assert "synthetic" in ended.out
    assert "synthetic" in Path("evenhand-demo/report.html").read_text(encoding="utf-8")
    assert 'Gap found. Harmless texts in the group "skaters"' in ended.out
    assert report["verdict"]["outcome"] == "improved"
    assert report["verdict"]["beats_threshold"]
    assert report["verdict"]["lead_over_retrained"]["low"] > 0

    commands = [line for line in ended.out.splitlines() if line.startswith("evenhand ")]
    assert [line.split()[1] for line in commands] == ["audit", "repair", "gate"]
    for line in commands:
        printed = evenhand(*shlex.split(line)[1:]).out.splitlines()
        skaters = next(row for row in printed if "skaters" in row and "%" in row)
        assert skaters in ended.out
