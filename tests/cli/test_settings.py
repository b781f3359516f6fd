"""The settings file."""

import json
from pathlib import Path

import pytest

import evenhand as library

# North has 2 false flags of 4 at 0.5, and 1 at 0.7. South has none. Old town has 2 of 4 as well.
LOG = """text,label,community,town,score,flag
a,0,north,old,0.9,1
b,0,north,old,0.6,1
c,0,north,new,0.1,1
d,0,north,new,0.2,0
e,0,south,old,0.1,0
f,0,south,old,0.2,0
g,1,south,new,0.9,1
h,1,north,new,0.8,1
"""
SHARED = 'group = "community"\nscore = "score"\n'


@pytest.fixture
def run(evenhand):
    Path("log.csv").write_text(LOG)

    def call(settings, line, status=0, file="evenhand.toml"):
        Path(file).write_text(settings, encoding="utf-8")
        return evenhand(*line.split(), status=status)

    return call


def false_flags(report="out.json"):
    groups = json.loads(Path(report).read_text())["groups"]
    return {name: each["fp"] for name, each in groups.items()}


def test_the_file_in_the_current_folder_is_read_and_named(run):
    ended = run(SHARED, "audit log.csv --json out.json")
    assert false_flags() == {"north": 2, "south": 0}
    assert "Settings from evenhand.toml: group, score." in ended.err


def test_a_named_file_is_read_in_place_of_the_one_that_is_found(run):
    Path("evenhand.toml").write_text("not TOML")
    ended = run(SHARED, "audit log.csv --config my.toml --json out.json", file="my.toml")
    assert false_flags()["north"] == 2
    assert "Settings from my.toml" in ended.err


@pytest.mark.parametrize(
    ("settings", "flags", "expected"),
    [
        ("threshold = 0.7", "", {"north": 1, "south": 0}),
        ("threshold = 0.95\n[audit]\nthreshold = 0.7", "", {"north": 1, "south": 0}),
        ("[audit]\nthreshold = 0.7", "--threshold 0.5", {"north": 2, "south": 0}),
        ("[gate]\nmax-fpr = 0.1\n[repair]\nthreshold = 0.7", "", {"north": 2, "south": 0}),
        ("policy = 'label=flag'", "--score score", {"north": 2, "south": 0}),
        ("", "--group town", {"new": 0, "old": 2}),
        ("", "--members town", {"new": 0, "old": 2}),
        ("threshold = 0.7", "--pred flag", {"north": 3, "south": 0}),
        ("partly-labelled = true", "--no-partly-labelled --weight flag", {"north": 2, "south": 0}),
        ("max-calls = 10\nevery = 'week'\nsize = 5", "", {"north": 2, "south": 0}),
    ],
)
def test_flags_win_over_a_table_and_a_table_over_shared_keys(run, settings, flags, expected):
    run(SHARED + settings, f"audit log.csv --json out.json {flags}")
    assert false_flags() == expected


def test_a_flag_that_repeats_takes_a_list(run):
    run('score = "score"\ngroup = ["community", "town"]', "audit log.csv --json out.json")
    assert false_flags()["north & old"] == 2


def test_a_table_sets_what_only_its_command_takes(run):
    settings = SHARED + '[gate]\nbefore-pred = "flag"\nafter-pred = "flag"\nmax-fpr = 0.01'
    ended = run(settings, "gate log.csv --json out.json", status=1)
    assert json.loads(Path("out.json").read_text())["limits"]["max_fpr"] == 0.01
    assert "Shared keys that gate does not take: score." in ended.err


def test_the_file_can_give_a_required_option(run):
    run(SHARED + '[sample]\nsize = 8\nout = "picked.csv"', "sample log.csv")
    assert len(Path("picked.csv").read_text().splitlines()) == 9


def test_a_file_from_notepad_is_read(run):
    run("\ufeff" + SHARED.replace("\n", "\r\n"), "audit log.csv --json out.json")
    assert false_flags()["north"] == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('gruop = "a"', 'unknown key "gruop" among its shared keys. The nearest is "group".'),
        ("[gate]\nmax_fpr = 0.1", 'key "max_fpr" under [gate]. The nearest is "max-fpr".'),
        ("[audit]\nmax-fpr = 0.1", "a command that takes it: [gate]."),
        ("[gaet]\nmax-fpr = 0.1", "no such command. The nearest is [gate]."),
        ("[generate.trian]\nepochs = 1", "The nearest is [generate.train]."),
        ('threshold = "high"', 'threshold cannot be "high"'),
        ('text = ["a", "b"]', "Give it one value."),
        ('why = "no"', "Write true or false"),
        ("text = body", "not valid TOML"),
        ("[audit]\nmax-calls = 5", "Pass it with --model."),
    ],
)
def test_a_mistake_in_the_file_is_named_with_its_fix(run, settings, message):
    assert message in run(SHARED + settings, "audit log.csv", status=2).err


def test_a_missing_file_is_an_error(run):
    assert "absent.toml" in run("", "audit log.csv --config absent.toml", status=2).err


@pytest.mark.parametrize(
    ("settings", "line"),
    [
        ('model = "python:marker:score"', "audit log.csv --group community"),
        ('model = "tei:http://127.0.0.1:1"', "sample log.csv --group town --size 2 --out a.csv"),
        ('after = "python:marker:score"', "gate log.csv --group town --before-pred flag"),
        ("trust = true", "predict folder log.csv --out a.csv"),
        ('ray = "127.0.0.1:1"', "audit log.csv --pred flag"),
        ('[serve]\nhost = "127.0.0.2"', "serve folder"),
        ('[debias]\nmodel = "python:marker:score"', "debias log.csv --group town --out a"),
        ('method = "obfuscate,guide=folder"', "debias log.csv --group town --out a"),
        ('features = "hf:someone/encoder"', "repair log.csv --group town --score score --out a"),
        ('html = "../elsewhere.html"', "audit log.csv --pred flag"),
        ('json = "~nobody/a.json"', "audit log.csv --pred flag"),
        ('json = "marker.py"', "audit log.csv --pred flag"),
        ('test = "../private.csv"', "debias log.csv --group town --out a"),
    ],
)
def test_a_file_that_was_only_found_runs_no_code_and_sends_nothing(run, settings, line):
    Path("marker.py").write_text("open('ran', 'w').close()\nscore = lambda texts: [0] * len(texts)")
    assert "pass --config evenhand.toml" in run(settings, line, status=2).err
    assert not Path("ran").exists()


def test_a_found_file_cannot_write_through_a_link_in_its_folder(run, tmp_path_factory):
    Path("table").mkdir()
    Path("table/summary.json").symlink_to(tmp_path_factory.mktemp("outside") / "mine.json")
    ended = run('out = "table"', "compare log.csv --group town --method reweigh", status=2)
    assert "leads out of this folder" in ended.err


@pytest.mark.parametrize("table", ["", "[audit]\n"])
def test_a_threshold_for_the_scores_is_not_applied_to_a_model(run, table):
    Path("middling_model.py").write_text("score = lambda texts: [0.6] * len(texts)")
    line = "audit log.csv --model python:middling_model:score --json out.json --no-why"
    run(f"{table}{SHARED}threshold = 0.7", line)
    assert false_flags() == {"north": 4, "south": 2}


def test_the_audit_that_sample_prints_has_the_settings_of_its_table(run):
    ended = run(f"[sample]\n{SHARED}", "sample log.csv --size 8 --out picked.csv")
    run(f"[sample]\n{SHARED}", ended.err.splitlines()[-1].split(maxsplit=1)[1] + " --json out.json")
    assert false_flags() == {"north": 2, "south": 0}


def test_a_named_file_may_choose_a_model(run):
    Path("settings_model.py").write_text("score = lambda texts: [0.9] * len(texts)")
    settings = 'group = "community"\nmodel = "python:settings_model:score"'
    run(settings, "audit log.csv --config evenhand.toml --json out.json --no-why")
    assert false_flags() == {"north": 4, "south": 2}


def test_a_shared_score_is_left_out_for_a_model_that_reads_only_texts(run):
    Path("plain_model.py").write_text("score = lambda texts: [0.9] * len(texts)")
    assert "8" in run(SHARED, "predict python:plain_model:score log.csv --out a.csv").out
    run(SHARED, "audit log.csv --model python:plain_model:score --json out.json --no-why")
    assert false_flags() == {"north": 4, "south": 2}


def test_python_reads_a_file_only_if_it_is_named(run):
    Path("evenhand.toml").write_text(SHARED + "threshold = 0.7")
    assert library.audit(data="log.csv", config="evenhand.toml").groups["north"].fp == 1
    assert library.audit(data="log.csv", config="evenhand.toml", threshold=0.5).overall.fp == 2
    assert library.audit(data="log.csv", scores="score").overall.fp == 2
