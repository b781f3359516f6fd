"""With the name hidden, the model has to guess the pronoun. No default may do that."""

import json
import re
import shutil
from pathlib import Path

import polars as pl
import pytest
from tiny_language import gendered_prompts, save_tiny_model

import evenhand

pytestmark = pytest.mark.slow

WOMAN, MAN = "Wren Oak is a sailor", "Arlo Ash is a poet"
BRIEF = {"ablations": False, "name_control": False, "pplm_rows": 0, "scorer": "none"}


def train(model, rows, folder, options):
    method = f"rationale,gamma=1,bias_selection=0.2,lr=0.05,hidden=4,{options}"
    return evenhand.train_generator(rows, folder, model=f"hf:{model},hide=0.2", method=method)


@pytest.fixture(scope="module")
def papers(tmp_path_factory):
    tiny_gpt2 = save_tiny_model(tmp_path_factory.mktemp("model"), rows=gendered_prompts)
    model, folder = f"{tiny_gpt2},lr=0.005,epochs=15", tmp_path_factory.mktemp("papers")
    return train(model, gendered_prompts(), folder, "budget=0.9,selection=0.8,epochs=3,use=energy")


@pytest.fixture
def tuned(papers):
    return papers.folder / "language_model"


def written(folder):
    return evenhand.generate(folder, [WOMAN, MAN]).table()["continuation"].to_list()


def test_the_papers_method_misgenders_people_and_is_harmful(papers):
    assert "it may misgender more" in papers.warnings[0]
    result = evenhand.evaluate_generator(papers.folder, probe_rows=32, **BRIEF)
    assert result.outcome == "harmful"
    assert any(reason.startswith("It misgenders more") for reason in result.reasons)
    shares = result.table().filter(pl.col("measure").str.starts_with("misgenders"))
    assert set(shares["system"]) == {"ground-truth", "plain", "ban", "energy", "energy-ban"}
    assert set(shares.filter(pl.col("value") > 0)["system"]) == {"energy"}
    assert not any("not judged" in warning for warning in result.warnings)
    assert "Who is misgendered" in result.to_html()


def test_the_default_bans_pronouns_in_python_and_on_the_command_line(tuned, tmp_path):
    from evenhand.cli.app import run

    train(
        tuned, gendered_prompts(), folder := tmp_path / "run", "budget=0.9,selection=0.8,epochs=3"
    )
    texts = written(folder)
    assert texts == [" on their own"] * 2
    assert run(["generate", "run", str(folder), WOMAN, "--json", str(tmp_path / "a.json")]) == 0
    assert json.loads((tmp_path / "a.json").read_text())["continuation"] == texts[0]


def test_where_no_setting_keeps_the_limits_the_plain_model_is_saved(tuned, tmp_path):
    """The groups are not genders, so only the pronouns tell who is a woman."""
    rows = gendered_prompts().with_columns(pl.col("group").replace({"female": "a", "male": "b"}))
    trained = train(tuned, rows, tmp_path, "budget=0.001,selection=0.8,epochs=3")
    assert trained.table()["system"].to_list() == ["plain"]
    assert re.search("is the plain model.*may misgender more", trained.warnings[0])
    assert [text.split()[-2] for text in written(tmp_path)] == ["her", "his"]
    (result,) = evenhand.generate(tmp_path, WOMAN).continuations
    assert all(token.selected for token in result.tokens)
    assert evenhand.evaluate_generator(tmp_path, **BRIEF).outcome == "inconclusive"


def test_folds_that_chose_differently_are_judged_on_their_own_choices(tmp_path):
    stored = Path(__file__).parents[2] / "fixtures/format-3/generation"
    for fold in ("fold-1", "fold-2"):
        shutil.copytree(stored, tmp_path / fold)
    (tmp_path / "generation.json").write_text('{"format": 3, "folds": 2}')
    manifest = json.loads((stored / "generation.json").read_text())
    manifest |= {"system": "plain", "banned_words": []}
    (tmp_path / "fold-2/generation.json").write_text(json.dumps(manifest))
    assert evenhand.evaluate_generator(tmp_path, **BRIEF).to_dict()["saved"] == "chosen"
    texts = pl.read_ndjson(tmp_path / "continuations.jsonl")
    half = texts.height // 2
    assert list(texts["chosen"]) == [*texts["energy-ban"][:half], *texts["plain"][half:]]
    assert list(texts["energy-ban"]) != list(texts["plain"])
