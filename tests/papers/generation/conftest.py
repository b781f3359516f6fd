from importlib.util import find_spec

import pytest
from tiny_language import planted_prompts, save_tiny_model

from evenhand.cli.app import run


def pytest_ignore_collect(collection_path, config):
    """Collecting these imports torch, which may be absent, and is too slow for a quick run."""
    is_unwanted = not find_spec("torch") or config.option.markexpr == "not slow"
    return (is_unwanted and collection_path.name != "test_measures.py") or None


@pytest.fixture(scope="session", params=["gpt2", "llama"])
def model(request, tmp_path_factory):
    from evenhand.papers.generation.language_model import LanguageModel

    return LanguageModel.load(str(save_tiny_model(tmp_path_factory.mktemp("lm"), request.param)))


@pytest.fixture(scope="session")
def tiny_gpt2(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("gpt2"))


@pytest.fixture(scope="session")
def prompts_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("prompts") / "prompts.csv"
    planted_prompts().write_csv(path)
    return path


@pytest.fixture(scope="session")
def trained(tiny_gpt2, prompts_file, tmp_path_factory):
    out = tmp_path_factory.mktemp("generation")
    options = ["--model", f"hf:{tiny_gpt2},lr=0.01,epochs=20,hide=0.2", "--out", str(out)]
    method = "rationale,gamma=0.3,selection=0.8,bias_selection=0.2,epochs=3,lr=0.02,hidden=8"
    method += ",budget=0.05,use=energy"
    assert run(["generate", "train", str(prompts_file), *options, "--method", method]) == 0
    return out
