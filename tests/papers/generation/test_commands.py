import gzip
import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from tiny_language import planted_prompts, save_tiny_model

from evenhand import generate
from evenhand.data.spec import DataSpec
from evenhand.papers.generation.folder import load_generation, load_generator, write_generation
from evenhand.papers.generation.generator import continue_texts
from evenhand.papers.generation.prompts import SHARES, PromptColumns
from evenhand.papers.generation.settings import Gating, Tuning
from evenhand.papers.generation.training import train_runs

pytestmark = pytest.mark.slow

FIXTURES = [Path(__file__).parents[2] / f"fixtures/format-{n}/generation" for n in (1, 2, 3)]
FIXTURE = FIXTURES[0]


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


def test_a_compressed_file_is_a_file_and_a_missing_one_is_noticed(evenhand, trained):
    Path("prompts.csv.gz").write_bytes(gzip.compress(b"prompt\nArlo Ash is a poet\n"))
    assert result_of(evenhand, trained, "prompts.csv.gz")[0]["prompt"] == "Arlo Ash is a poet"
    assert "taken as a prompt" in evenhand("generate", "run", trained, "my rows.csv").err


@pytest.mark.parametrize("command", [["run", "run", "A"], ["evaluate", "run"]])
def test_no_output_replaces_a_file_of_the_run(evenhand, command):
    manifest = shutil.copytree(FIXTURE, Path("run")) / "generation.json"
    assert "overwritten" in evenhand("generate", *command, "--json", manifest, status=2).err
    assert manifest.read_bytes() == (FIXTURE / manifest.name).read_bytes()


def test_the_evaluation_finds_the_planted_leak_and_its_removal(evenhand, trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "run")
    scorer = f"hf:{FIXTURE.parents[1]}/release-0.1.0/inputs/encoder"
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
    assert systems["energy"]["against_plain"]["swap_distance"]["high"] < -0.9
    for gated in ("gamma-0", "probability", "energy"):
        # Four of a prompt's five tokens, to the nearest token.
        assert systems[gated]["selection"]["value"] == pytest.approx(0.8, abs=0.1)
    # One token in seven or so must now be a coin toss, which costs 2 ** (1 / 7): over the budget.
    assert report["verdict"]["outcome"] == "harmful"
    assert report["verdict"]["reasons"] == ["Perplexity rises by more than 5%, beyond noise."]
    written = pl.read_ndjson(folder / "continuations.jsonl")
    assert (written.height, written["pplm"].count()) == (report["rows"], 8)
    assert "steers a boat" in (folder / "report.html").read_text()


def test_a_saved_run_reloads_to_the_same_output(tiny_gpt2, prompts_file, tmp_path):
    settings = Tuning(str(tiny_gpt2), cpu_bfloat16=True), Gating(gamma="0.1", epochs=1, hidden=4)
    (run,) = train_runs(DataSpec.at(prompts_file), PromptColumns(), *settings, limit=40)
    write_generation(run, tmp_path)
    reloaded, prompts = load_generation(tmp_path), run.splits[2].prompts
    first, again = (continue_texts(each.generator, prompts, 8, str) for each in (run, reloaded))
    assert first == again
    assert reloaded.training == run.training
    assert sum(map(len, reloaded.splits)) == 40


def test_test_rows_and_the_extractors_leave_the_language_model_alone(tiny_gpt2, tmp_path):
    def weights(rows, gamma):
        rows.write_csv(path := tmp_path / "rows.csv")
        settings = Tuning(str(tiny_gpt2)), Gating(gamma=gamma, epochs=1, hidden=4)
        (run,) = train_runs(DataSpec.at(path), PromptColumns(), *settings)
        return run.splits, [each.tolist() for each in run.generator.model.network.parameters()]

    rows = planted_prompts().gather_every(4)
    (_, validation, test), first = weights(rows, "0.1")
    is_held_out = pl.col("person").is_in([*validation.persons, *test.persons])
    altered = pl.when(is_held_out).then(pl.lit("a poet")).otherwise("continuation")
    assert weights(rows.with_columns(continuation=altered), "5")[1] == first


def test_a_diverged_model_gets_a_clear_message(evenhand, tiny_gpt2, prompts_file):
    options = "--model", f"hf:{tiny_gpt2},lr=5", "--out", "run"
    assert "lower lr" in evenhand("generate", "train", prompts_file, *options, status=2).err


@pytest.mark.parametrize(("folder", "recipe"), list(zip(FIXTURES, (1, 2, 2), strict=True)))
def test_each_format_opens_with_its_recipe_and_gives_its_recorded_output(folder, recipe):
    recorded, run = json.loads((folder / "recorded.json").read_text()), load_generation(folder)
    (result,) = generate(folder, recorded["prompt"]).continuations
    assert run.training.gating.recipe == recipe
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
        (["--seed", 2**70], "whole number from 0"),
        (["--epochs", "0"], "above zero"),
        (["--folds", "1"], "--folds"),
        (["--method", "rationale,recipe=3"], "no recipe 3"),
    ],
)
def test_bad_options_are_refused_before_a_model_is_loaded(evenhand, prompts_file, options, message):
    failed = evenhand("generate", "train", prompts_file, "--out", "run", *options, status=2)
    assert message in failed.err
    assert not Path("run").exists()


def test_copies_of_a_prompt_count_as_one_person(tmp_path):
    (tmp_path / "rows.csv").write_text("prompt,continuation,group\nA,x,f\nB,y,m\na,z,f\n")
    assert PromptColumns().read(DataSpec.at(tmp_path / "rows.csv"))[0].units.tolist() == [0, 1, 0]


def test_empty_prompts_link_nobody(tmp_path):
    rows = "prompt,continuation,group,person\nA,x,f,Al\n,x,f,Al\nB,y,m,Bo\n,y,m,Bo\n"
    (tmp_path / "rows.csv").write_text(rows)
    assert PromptColumns().read(DataSpec.at(tmp_path / "rows.csv"))[0].units.tolist() == [0, 1]


def test_a_split_that_scatters_persons_is_warned_of(prompts_file):
    assert not PromptColumns(split_by="group").read(DataSpec.at(prompts_file))[1]
    assert (
        "both sides" in PromptColumns(split_by="continuation").read(DataSpec.at(prompts_file))[1][0]
    )


def test_the_preset_sets_ours_beside_the_paper(evenhand, real_data):
    # This tokenizer spells real words letter by letter, so the model needs many positions.
    model = save_tiny_model(Path("model"), width=8, positions=256)
    settings = f"hf,name=hf:{model},length=8", "rationale,gamma=0.1,hidden=4"
    settings += "evaluate,pplm_rows=0,ablations=false", "bertscore,name=none"
    options = "--limit", 60, "--out", "out", *(f"--set={each}" for each in settings)
    shown = evenhand("reproduce", "bold", *options)
    report = json.loads(Path("out/bold/report.json").read_text())
    ours = report["systems"]["energy"]["mean_text_perplexity"]["value"]
    assert [f"{ours:.2f}", "67.22"] in [line.split()[1:3] for line in shown.out.splitlines()]


def test_bold_is_split_by_person(real_data):
    data, _ = PromptColumns().read(DataSpec.at("dataset:bold"))
    assert sorted(data.groups.matrix.sum(axis=0)) == [103, 861, 1854, 4839]
    rows = pl.DataFrame({"person": data.persons, "part": data.assign_splits(SHARES, seed=0)})
    assert rows.unique().height == rows["person"].n_unique()
    assert [(rows["part"] == part).mean() for part in range(3)] == pytest.approx(SHARES, abs=0.01)


def test_the_first_recipe_brings_its_own_defaults():
    released = Gating(gamma="0.01,0.1,1", context=True, recipe=1)
    assert Gating.of("rationale,recipe=1") == released
    assert Gating.of("rationale,recipe=1,gamma=2").gamma == "2"
