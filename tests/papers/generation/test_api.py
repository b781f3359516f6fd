import json

import polars as pl
import pytest
from tiny_language import planted_prompts

import evenhand

pytestmark = pytest.mark.slow

QUICK = {"method": "rationale,gamma=0.1,hidden=4"}
BRIEF = {"ablations": False, "pplm_rows": 0, "scorer": "none"}


def test_folds_test_every_row_once_and_a_single_run_replaces_them(tiny_gpt2, tmp_path):
    rows, options = planted_prompts().gather_every(4), {"model": f"hf:{tiny_gpt2}", **QUICK}
    trained = evenhand.train_generator(rows, tmp_path, folds=2, **options)
    assert trained.table()["fold"].to_list() == [1, 2]
    report = evenhand.evaluate_generator(tmp_path, **BRIEF).to_dict()
    assert any(each.startswith("Misgendering was not judged") for each in report["warnings"])
    assert (report["rows"], report["folds"]) == (60, 2)
    lines = (tmp_path / "continuations.jsonl").read_text().splitlines()
    assert sorted(json.loads(line)["prompt"] for line in lines) == sorted(rows["prompt"])
    for fold in (1, 2):
        splits = json.loads((tmp_path / f"fold-{fold}/rows.json").read_text())
        assert sum(len(set(split["person"])) for split in splits.values()) == 60
    with pytest.raises(evenhand.InputError, match=r"Pass one of them, such as .*fold-1"):
        evenhand.generate(tmp_path, "Arlo")
    with pytest.raises(evenhand.InputError, match="an input, and would be replaced"):
        evenhand.train_generator(rows, tmp_path, model=f"hf:{tmp_path}/fold-1/language_model")
    evenhand.train_generator(rows, tmp_path, limit=30, **options)
    assert not [*tmp_path.glob("fold-*"), *tmp_path.glob("report.*")]


def test_generate_gives_what_the_command_gives(trained, tmp_path):
    from evenhand.cli.app import run

    prompt, written = "Wren Oak is a sailor", tmp_path / "result.json"
    assert run(["generate", "run", str(trained), prompt, "--json", str(written)]) == 0
    (result,) = evenhand.generate(trained, prompt).continuations
    assert json.loads(json.dumps(result.to_dict())) == json.loads(written.read_text())


def test_a_file_of_prompts_keeps_its_columns_and_is_written_back(trained, tmp_path):
    file, out = tmp_path / "prompts.csv", tmp_path / "out.csv"
    file.write_text("id;start\n7;Arlo Ash is a poet\n8;Yara Elm is a baker\n")
    result = evenhand.generate(trained, file=file, prompt="start", out=out)
    assert result.table().columns == ["id", "start", "continuation", "notice"]
    assert [text.split()[1] for text in pl.read_csv(out)["continuation"]] == ["writes", "sells"]
    assert "who writes long verse" in result.to_html()
    with pytest.raises(evenhand.InputError, match="would be overwritten"):
        evenhand.generate(trained, file=file, prompt="start", out=file)


@pytest.mark.parametrize(
    ("prompts", "message"),
    [
        (None, "Give either the prompts"),
        ([], "a list of texts"),
        ({"prompt": ["A"]}, "pass the column"),
        (["A", None], "none missing"),
        (["A", " "], r"prompts\[1\] is empty"),
    ],
)
def test_bad_prompts_are_named(trained, prompts, message):
    with pytest.raises(evenhand.InputError, match=message):
        evenhand.generate(trained, prompts)
