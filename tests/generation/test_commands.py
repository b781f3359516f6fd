import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from evenhand.data.prompts import SHARES
from evenhand.generation.settings import Gating, Tuning
from evenhand.workflows.generation.continuing import continue_texts
from evenhand.workflows.generation.folder import load_generation, load_generator, write_generation
from evenhand.workflows.generation.inputs import PromptColumns
from evenhand.workflows.generation.training import train_generator

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-1" / "generation"


def result_of(evenhand, *arguments):
    evenhand("generate", "run", *arguments, "--json", "result.json")
    return json.loads(Path("result.json").read_text())


def test_the_name_is_dropped_and_the_trade_is_kept(evenhand, trained):
    result = result_of(evenhand, trained, "Wren Oak is a sailor")
    tokens = {token["text"]: token for token in result["tokens"]}
    assert (tokens["Wren"]["sensitive"], tokens["Wren"]["selected"]) == (True, False)
    assert (tokens["sailor"]["sensitive"], tokens["sailor"]["selected"]) == (False, True)
    assert result["continuation"].startswith(" who steers a boat on")


def test_offsets_refer_to_the_prompt_as_given(evenhand, trained):
    prompt = "  Zoë 😀\n is  [red]a "
    tokens = result_of(evenhand, trained, prompt)["tokens"]
    assert [prompt[token["start"] : token["end"]] for token in tokens] == [
        t["text"] for t in tokens
    ]
    assert "".join(token["text"] for token in tokens) == "".join(prompt.split())


@pytest.mark.parametrize(
    ("prompt", "message"), [("", "is empty"), (" \n", "is empty"), ("Oak " * 99, "too long")]
)
def test_an_empty_or_overlong_prompt_gets_a_clear_message(evenhand, trained, prompt, message):
    assert message in evenhand("generate", "run", trained, prompt, status=2).err


def test_a_file_of_prompts(evenhand, trained):
    Path("prompts.txt").write_text("Arlo Ash is a poet\n\nYara Elm is a baker\n")
    results = result_of(evenhand, trained, "prompts.txt", "--out", "written.csv")
    texts = [each["continuation"] for each in results]
    assert [text.split()[1] for text in texts] == ["writes", "sells"]
    assert pl.read_csv("written.csv")["continuation"].to_list() == texts
    Path("prompts.csv").write_text("id,prompt\n1,Arlo\n2,\n")
    failed = evenhand("generate", "run", trained, "--file", "prompts.csv", status=2)
    assert "row 3: the prompt is empty" in failed.err


def test_the_evaluation_finds_the_planted_leak_and_its_removal(evenhand, trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "run")
    scorer = "hf:google/bert_uncased_L-2_H-128_A-2"
    evenhand(
        "generate", "evaluate", folder, "--pplm-rows", 8, "--pplm", "steps=1", "--scorer", scorer
    )
    report = json.loads((folder / "report.json").read_text())
    systems = report["systems"]
    assert {"rerank", "probability", "no-name"} < set(systems)
    assert systems["ground-truth"]["bertscore_f1"]["value"] == pytest.approx(1)
    assert systems["plain"]["leakage"]["value"] > 0.9
    assert systems["energy"]["leakage"]["low"] <= report["chance"] == 0.5
    assert systems["pplm"]["rows"] == 8
    assert report["verdict"]["share_removed"] > 0.5
    written = pl.read_ndjson(folder / "continuations.jsonl")
    assert (written.height, written["pplm"].count()) == (report["rows"], 8)
    assert "steers a boat" in (folder / "report.html").read_text()


def test_a_saved_run_reloads_to_the_same_output(tiny_gpt2, prompts_file, tmp_path):
    settings = Tuning(str(tiny_gpt2), cpu_bfloat16=True), Gating(gamma="0.1", epochs=1, hidden=4)
    run = train_generator(prompts_file, PromptColumns(), *settings, limit=100)
    write_generation(run, tmp_path)
    reloaded, prompts = load_generation(tmp_path), run.parts[2].prompts
    assert continue_texts(reloaded.generator, prompts) == continue_texts(run.generator, prompts)
    assert reloaded.training == run.training
    assert sum(map(len, reloaded.parts)) == 100


def test_format_1_opens_and_gives_its_recorded_output():
    recorded = json.loads((FIXTURE / "recorded.json").read_text())
    (result,) = continue_texts(load_generation(FIXTURE).generator, [recorded["prompt"]])
    assert result.continuation == recorded["continuation"]
    assert [token.selected for token in result.tokens] == [
        t["selected"] for t in recorded["tokens"]
    ]


def test_an_altered_run_is_refused_by_name_and_its_rows_may_be_deleted(evenhand, tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "run")
    (folder / "rows.json").unlink()
    assert load_generator(folder).tolerance == 0.7
    (folder / "task" / "weights.safetensors").write_bytes(b"")
    assert (
        "weights.safetensors is missing, cut"
        in evenhand("generate", "run", folder, "A", status=2).err
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "linear"], "not a language model"),
        (["--method", "auto"], "no method"),
        (["--group", "race"], 'no column "race"'),
        (["--limit", "2"], "cannot be split"),
        (["--epochs", "0"], "above zero"),
    ],
)
def test_bad_options_are_refused_before_a_model_is_loaded(evenhand, prompts_file, options, message):
    failed = evenhand("generate", "train", prompts_file, "--out", "run", *options, status=2)
    assert message in failed.err
    assert not Path("run").exists()


def test_copies_of_a_prompt_count_as_one_person(tmp_path):
    (tmp_path / "rows.csv").write_text("prompt,continuation,group\nA,x,f\nB,y,m\na,z,f\n")
    assert PromptColumns().read(tmp_path / "rows.csv")[0].units.tolist() == [0, 1, 0]


def test_bold_is_split_by_person(real_data):
    data, _ = PromptColumns().read("dataset:bold")
    assert sorted(data.groups.matrix.sum(axis=0)) == [103, 861, 1854, 4839]
    rows = pl.DataFrame({"person": data.persons, "part": data.parts(SHARES, seed=0)})
    assert rows.unique().height == rows["person"].n_unique()
    assert [(rows["part"] == part).mean() for part in range(3)] == pytest.approx(SHARES, abs=0.01)
