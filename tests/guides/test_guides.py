"""Every example in the guides runs, in the order in which its page gives it."""

import shutil
from contextlib import ExitStack, chdir
from functools import cache
from pathlib import Path

import pytest
from guides import made_up
from guides.examples import Reader, examples_in
from release.surface import command
from stand_ins import StandIn

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in sorted((ROOT / "docs/guides").glob("*.md"))}
PAGES["README.md"] = ROOT / "README.md"

NEED_TORCH = {"generation.md", "neural-models.md", "rationales.md", "reproduce.md"}
NEED_PUBLIC_DATA = {"README.md", "reproduce.md"}

LSTM = "lstm,vectors=glove.6B.300d.txt,hidden=3,epochs=1,min_steps=2"
ONE_SMALL_RUN = "--runs 1 --jobs 1 --control threshold"
SMALL_MLP = "--set mlp,vectors=glove.6B.300d.txt,dim=4,epochs=1,hidden=4"
SMALL_GUIDE = "--set nuli,guide_model=distilbert-base-uncased,guide_epochs=1,guide_batch=512"
MADE_UP_HATECHECK = {"dataset:hatecheck": "hatecheck.csv"}

# All that the test does not type as it is written, page by page.
CHANGES = {
    # Made-up rows in place of a download.
    "audit.md": MADE_UP_HATECHECK,
    "endpoint.md": MADE_UP_HATECHECK,
    # The stand-in's address is already set.
    "llm-judge.md": MADE_UP_HATECHECK | {"export OPENAI_BASE_URL=": "# "},
    # There is no cluster. tests/cli/test_ray.py starts one, and covers --ray.
    "production.md": {" --ray local": "", "--ray head:6379": "--runs 1 --jobs 1", "/shared/": ""},
    # The Makefile runs these tests. Davidson's 24,783 rows take too long to train on.
    "README.md": {
        "make demo": "#",
        "make test": "#",
        "dataset:davidson": "tweets.csv",
        "audit log.csv": "audit evenhand-demo/synthetic-log.csv",
    },
    # The rest is smaller than a reader would run it.
    "compare.md": {"--runs 10": "--runs 2 --jobs 1"},
    "generation.md": {
        "dataset:bold-gender": "prompts.csv",
        "--out bold": "--out bold --epochs 1",
        '"hf:distilgpt2")': '"hf:distilgpt2", epochs=1)',
        "evaluate bold": "evaluate bold --no-ablations --probe-rows 16 --pplm-rows 0 --scorer none",
        'evaluate_generator("bold")': (
            'evaluate_generator("bold", ablations=False, probe_rows=16, pplm_rows=0, scorer="none")'
        ),
    },
    "neural-models.md": {
        ",revision=v2": "",
        "epochs=2": "epochs=1 --method threshold",
        "300d.txt": "300d.txt,epochs=1,hidden=4 --method threshold",
    },
    "rationales.md": {
        "--gap tpr": f"--gap tpr --model {LSTM}",
        # So small a model breaks the usual limits, and would not be written.
        "rationale --out run": (
            "rationale,keep_limits=false --out run --recall-budget 1 --group-recall-budget 1"
        ),
        "--folds 5": "--folds 2 --jobs 1",
        "0.3,0.7,0.9 --selection 0.4,0.7": "0.3,0.7 --selection 0.4",
    },
    "repair.md": {"--out tiered": "--out tiered --folds 2"},
    "reproduce.md": {
        "--quick": f"--quick --limit 400 --row smote {SMALL_MLP} {ONE_SMALL_RUN}",
        "obf-nuli --out paper": (
            f"obf-nuli --out mlm --limit 400 --set hf,epochs=1 {SMALL_GUIDE} {ONE_SMALL_RUN}"
        ),
        "founta --out paper": f"founta --out founta --row smote {SMALL_MLP} {ONE_SMALL_RUN}",
        "--out glove": (
            f"--out glove --dataset hateval --limit 400 --row obf-tc {SMALL_MLP} {ONE_SMALL_RUN}"
        ),
    },
}
# What the names in a page's Python must show at its end.
CLAIMS = {
    "python.md": "audit.overall.rows == same.overall.rows == 1000 and scores.min() > 0.8",
    "repair.md": "flags == same.tolist()",
}


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("files")):
        made_up.write_tables()
        made_up.write_models()
        made_up.write_signing_key()
    return folder


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    @cache
    def written():
        with chdir(folder := tmp_path_factory.mktemp("demo")):
            command("demo")
        return folder / "evenhand-demo"

    return written


@pytest.fixture
def reader(evenhand, files, demo, monkeypatch, tmp_path):
    shutil.copytree(files, ".", dirs_exist_ok=True)
    with ExitStack() as servers:
        vendor = servers.enter_context(StandIn())
        monkeypatch.setenv("OPENAI_BASE_URL", f"{vendor.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
        monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path / "cache"))
        yield Reader(evenhand, monkeypatch, servers, demo)


def changed(name):
    examples = examples_in(PAGES[name])
    for old, new in CHANGES.get(name, {}).items():
        examples = [(language, code.replace(old, new)) for language, code in examples]
    return examples


@pytest.mark.slow
@pytest.mark.parametrize("name", PAGES)
def test_the_examples_run(name, reader, request):
    if name in NEED_TORCH:
        pytest.importorskip("torch")
    if name in NEED_PUBLIC_DATA:
        request.getfixturevalue("real_data")
    examples = changed(name)
    assert examples
    # Some pages go on from the demo without repeating its command.
    if any("evenhand-demo/" in code.partition("#")[0] for _, code in examples):
        reader.run("sh", "evenhand demo")
    for language, code in examples:
        reader.run(language, code)
    if name in CLAIMS:
        assert eval(CLAIMS[name], reader.names)


@pytest.mark.parametrize("name", CHANGES)
def test_each_change_is_to_something_that_the_page_says(name):
    written = "".join(code for _, code in examples_in(PAGES[name]))
    assert [old for old in CHANGES[name] if old not in written] == []


@pytest.mark.parametrize("block", ["```sh\npip install it\n```", "```r\nlibrary(it)\n```"])
def test_an_example_that_nothing_runs_is_a_failure(block, reader):
    (page := Path("page.md")).write_text(f"# A guide\n\n{block}\n")
    with pytest.raises((AssertionError, pytest.fail.Exception), match="Nothing runs"):
        reader.run(*examples_in(page)[0])
