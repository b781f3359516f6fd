"""Checkpoints of many kinds, held to the scores of transformers' own pipeline."""

import hashlib
import json
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub.constants
import numpy as np
import peft
import pytest
import sentencepiece
import torch
import transformers
from safetensors.torch import load_file

import evenhand
from evenhand.data.sample import synthetic_forum
from evenhand.errors import InputError
from evenhand.models.neural.encoder import PADDABLE
from evenhand.models.references import make_trainer
from evenhand.models.store import load_model, save_model
from evenhand.papers.generation.language_model import LanguageModel

pytestmark = pytest.mark.slow

TEXTS = ["the soup is vile", "sweet", "a walk is lovely again and again", "my song is kind"]
SPECIAL = ["the soup [SEP] vile", "[CLS] sweet [PAD]", "sweet [SEP]", "[PAD] [MASK] is [SEP]"]
JIGSAW = ["toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate"]
SMALL = {
    "vocab_size": 64,
    "hidden_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 8,
    "initializer_range": 0.5,
    "pad_token_id": 0,
    "bos_token_id": 2,
    "eos_token_id": 3,
}
BART = {"decoder_layers": 1, "decoder_attention_heads": 2, "init_std": 0.5}
ARCHITECTURES = {
    **{name: {} for name in sorted(PADDABLE)},
    "xlnet": {"d_head": 4, "d_inner": 8},
    "gpt2": {"pad_token_id": None},
    "llama": {"pad_token_id": None},
    "opt": {"word_embed_proj_dim": 8, "ffn_dim": 8, "init_std": 0.5},
    "bart": BART,
    "mbart": BART,
    "t5": {"d_kv": 4, "d_ff": 8, "num_decoder_layers": 1, "decoder_start_token_id": 0},
    "fnet": {},
    "convbert": {"embedding_size": 8},
}


def pipeline_scores(model, texts, tokenizer=None, **options):
    pipeline = transformers.pipeline("text-classification", model, tokenizer=tokenizer)
    labels = pipeline.model.config.id2label
    answers = pipeline(texts, top_k=None, **options)
    by_label = [{each["label"]: each["score"] for each in answer} for answer in answers]
    return np.array([[scores[labels[n]] for n in sorted(labels)] for scores in by_label])


def assert_scores(reference, expected, texts=TEXTS):
    found = evenhand.load(f"hf:{reference}").predict_proba(texts)
    np.testing.assert_allclose(found[:, -expected.shape[1] :], expected, atol=2e-5)


def replace_network(folder, architecture, kind=transformers.AutoModelForSequenceClassification):
    config = transformers.AutoConfig.for_model(architecture, **SMALL | ARCHITECTURES[architecture])
    kind.from_config(config).save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_batch_scores_as_the_pipeline_scores_each_text_alone(checkpoint, architecture):
    folder = replace_network(checkpoint(["a", "b"]), architecture)
    expected = pipeline_scores(folder, TEXTS + SPECIAL)
    assert np.ptp(expected[:, 0]) > 1e-4
    assert_scores(folder, expected, TEXTS + SPECIAL)


def test_big_bird_scores_a_long_text_the_same_after_a_short_one(checkpoint):
    folder, long = checkpoint(["a", "b"]), [" ".join(TEXTS * 3)]
    config = transformers.BigBirdConfig(**SMALL, block_size=2, num_random_blocks=1, sep_token_id=3)
    transformers.BigBirdForSequenceClassification(config).save_pretrained(folder)
    model = evenhand.load(f"hf:{folder}")
    model.predict_proba(["sweet"])
    np.testing.assert_allclose(model.predict_proba(long), pipeline_scores(folder, long), atol=1e-6)


def test_token_types_reach_the_network(checkpoint, known_words):
    folder = checkpoint(["a", "b"])
    pieces = ["<pad>", "<unk>", "<cls>", "<sep>", "<mask>", *known_words]
    tokenizer = transformers.FunnelTokenizer(
        {piece: n for n, piece in enumerate(pieces)},
        model_input_names=["input_ids", "token_type_ids", "attention_mask"],
    )
    tokenizer.save_pretrained(folder)
    replace_network(folder, "xlnet")
    assert 2 in transformers.AutoTokenizer.from_pretrained(folder)("sweet")["token_type_ids"]
    assert_scores(folder, pipeline_scores(folder, TEXTS))


def test_special_token_without_an_embedding_is_read_as_unknown(checkpoint):
    folder = checkpoint(["a", "b"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_special_tokens({"eos_token": "</s>"})
    tokenizer.save_pretrained(folder)
    assert_scores(folder, pipeline_scores(folder, ["sweet [UNK]"]), ["sweet </s>"])


def test_network_that_is_never_padded_trains_and_keeps_its_rows_in_order(checkpoint, two_classes):
    folder = replace_network(checkpoint(["a", "b"]), "xlnet")
    model = make_trainer(f"hf:{folder},epochs=1").fit(*two_classes, seed=0)
    alone = np.vstack([model.features([text]) for text in TEXTS])
    np.testing.assert_allclose(model.features(TEXTS), alone, atol=1e-5)
    tokens = model.encoder.token_ids(TEXTS)
    unsorted = model.encoder.batch_features(tokens, torch.arange(4))[0].detach()
    np.testing.assert_allclose(unsorted, alone, atol=1e-5)


@pytest.mark.parametrize(
    ("labels", "problem_type", "activation"),
    [
        (["toxic"], "regression", None),
        (["toxic"], None, None),
        (["toxic", "rude"], "regression", None),
        (JIGSAW, None, None),
        (JIGSAW, None, "sigmoid"),
        (JIGSAW, "multi_label_classification", "softmax"),
        (["toxic"], "regression", "sigmoid"),
        (["toxic"], None, "none"),
    ],
)
def test_activation_is_the_pipelines(checkpoint, labels, problem_type, activation):
    folder = checkpoint(labels, problem_type=problem_type)
    expected = pipeline_scores(folder, TEXTS, function_to_apply=activation)
    assert_scores(f"{folder},activation={activation}" if activation else folder, expected)


def test_regression_output_is_cut_as_it_is(checkpoint):
    model = evenhand.load(f"hf:{checkpoint(['toxic'], [0.1], problem_type='regression')}")
    assert model.predict(["soup"]) == ["not toxic"]
    assert "regression head" in model.caveats(["soup"])[0]


@pytest.mark.parametrize(
    ("labels", "options", "warns"),
    [
        (JIGSAW, "", True),
        (JIGSAW, ",activation=softmax", False),
        (["hate speech", "offensive", "neither"], "", False),
        (["non_toxic", "toxic"], "", False),
        (["sport", "business", "science"], "", False),
    ],
)
def test_undeclared_independent_labels_warn(checkpoint, labels, options, warns):
    caveats = evenhand.load(f"hf:{checkpoint(labels)}{options}").caveats(["soup"])
    assert any("activation=sigmoid" in each for each in caveats) == warns


@pytest.mark.parametrize(
    ("labels", "options", "positive", "message"),
    [
        (["toxic"], ",activation=softmax", [], "always 1"),
        (["toxic"], ",activation=relu", [], "one of: sigmoid, softmax, none"),
        (["toxic"], ",revision=v1", [], "is a folder"),
        (JIGSAW, "", JIGSAW, "activation=sigmoid"),
    ],
)
def test_options_that_cannot_apply_are_refused(checkpoint, labels, options, positive, message):
    with pytest.raises(InputError, match=message):
        evenhand.load(f"hf:{checkpoint(labels)}{options}", positive=positive)


def test_folder_whose_name_looks_like_options_loads(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint(["a", "b"]), tmp_path / "seed=1,lr=0.1")
    assert evenhand.load(f"hf:{folder}").classes == ("a", "b")


def test_commands_take_the_activation(checkpoint, evenhand, forum_file):
    model = f"hf:{checkpoint(['toxic'], [0.25])},activation=none"
    rows = "\n".join(forum_file.read_text().splitlines()[:80])
    Path("rows.csv").write_text(rows)
    evenhand("audit", "rows.csv", "--group", "community", "--model", model, "--json", "a.json")
    assert json.loads(Path("a.json").read_text())["provenance"]["model"]["activation"] == "none"
    evenhand("predict", model, "rows.csv", "--out", "p.jsonl")
    assert json.loads(Path("p.jsonl").read_text().splitlines()[0])["score"] == 0.25
    evenhand("explain", model, "sweet soup")
    # As a sigmoid, the same output flags every row.
    pair = ["--before", model, "--after", model.replace("=none", "=sigmoid")]
    evenhand("gate", "rows.csv", "--group", "community", *pair, status=1)


FIRST, SECOND = "1" * 40, "2" * 40


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A hub on loopback with one model, whose `folders` are by commit."""
    state = SimpleNamespace(folders={}, refs={"main": SECOND, "v1": FIRST}, gated=(), requests=[])

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            state.requests.append((self.command, self.path))
            revision, _, name = self.path.partition("/resolve/")[2].partition("/")
            commit = state.refs.get(revision, revision)
            status, body, headers = 404, b"", {"X-Error-Code": "EntryNotFound"}
            if name in state.gated:
                status, headers = 401, {"X-Error-Code": "GatedRepo"}
            elif name and commit not in state.folders:
                headers = {"X-Error-Code": "RevisionNotFound"}
            elif name and (file := Path(state.folders[commit], name)).is_file():
                status, body = 200, file.read_bytes()
                headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha256(body).hexdigest()}
            self.send_response(status)
            for header in {**headers, "Content-Length": len(body)}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_HEAD = do_GET = do_POST = answer  # noqa: N815

        def log_message(self, *arguments):
            pass

    def convert(*arguments, **options):
        state.requests.append(("CONVERT", arguments))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint, constants = f"http://127.0.0.1:{server.server_port}", huggingface_hub.constants
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        # These clients keep the address that they were made with, so they come first.
        for client in (huggingface_hub.hf_api.api, transformers.utils.hub.hf_api()):
            monkeypatch.setattr(client, "endpoint", endpoint)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(sys.modules["transformers.modeling_utils"], "auto_conversion", convert)
        monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
        state.go_offline = lambda: monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        yield state
        server.shutdown()


def with_bin_weights(folder, shards=1):
    folder = Path(folder)
    weights = load_file(folder / "model.safetensors")
    names = [f"part-{n}.bin" for n in range(shards)] if shards > 1 else ["pytorch_model.bin"]
    places = {key: names[n % shards] for n, key in enumerate(weights)}
    for name in names:
        torch.save({k: v for k, v in weights.items() if places[k] == name}, folder / name)
    if shards > 1:
        index = {"metadata": {}, "weight_map": places}
        (folder / "pytorch_model.bin.index.json").write_text(json.dumps(index))
    (folder / "model.safetensors").unlink()
    return folder


@pytest.mark.parametrize("shards", [1, 2])
def test_bin_weights_load_without_a_conversion_and_again_offline(checkpoint, hub, shards):
    folder = checkpoint(["a", "b"])
    expected = pipeline_scores(folder, TEXTS)
    hub.folders[SECOND] = with_bin_weights(folder, shards)
    assert_scores("someone/model", expected)
    assert {method for method, _ in hub.requests} == {"HEAD", "GET"}
    hub.go_offline()
    hub.requests.clear()
    assert_scores("someone/model", expected)
    assert not hub.requests


def test_language_model_is_pinned_and_not_converted(checkpoint, hub):
    folder = replace_network(checkpoint(["a"]), "gpt2", transformers.AutoModelForCausalLM)
    transformers.AutoTokenizer.from_pretrained(folder, eos_token="[SEP]").save_pretrained(folder)
    hub.folders[FIRST] = with_bin_weights(folder)
    assert LanguageModel.load("someone/model", revision="v1").commit == FIRST
    assert {method for method, _ in hub.requests} == {"HEAD", "GET"}


def test_revision_is_pinned_and_recorded(checkpoint, hub):
    hub.folders = {FIRST: checkpoint(["toxic"], [-2.0]), SECOND: checkpoint(["toxic"], [2.0])}
    rows = {"data": synthetic_forum(200), "groups": "community"}
    pins = {"": SECOND, ",revision=v1": FIRST, "@v1": FIRST, f",revision={FIRST}": FIRST}
    for _ in ("online", "offline"):
        for pin, commit in pins.items():
            result = evenhand.audit(**rows, why=False, model=f"hf:someone/model{pin}")
            assert result.to_dict()["provenance"]["model"]["revision"] == commit
            assert (result.predictions.scores.min() > 0.5) == (commit == SECOND)
        hub.go_offline()
    result = evenhand.debias(**rows, model="hf:someone/model,epochs=1,revision=v1", method="scrub")
    assert result.to_dict()["provenance"]["model"]["revision"] == FIRST


def test_cache_that_cannot_be_written_is_not_taken_for_a_missing_file(checkpoint, hub, tmp_path):
    hub.folders[SECOND] = checkpoint(["a", "b"])
    (tmp_path / "hub").touch()
    with pytest.raises(InputError, match="Not a directory"):
        evenhand.load("hf:someone/model")


def test_unknown_revision_is_named(hub):
    with pytest.raises(InputError, match='no revision "v9"'):
        evenhand.load("hf:someone/model,revision=v9")


@pytest.mark.parametrize("file", ["config.json", "tokenizer_config.json", "model.safetensors"])
def test_gated_model_says_to_log_in(checkpoint, hub, file):
    hub.folders[SECOND] = folder = checkpoint(["a", "b"])
    hub.gated = [each.name for each in Path(folder).iterdir() if each.name[:4] == file[:4]]
    with pytest.raises(InputError, match=r"gated\. Accept its terms.*hf auth login"):
        evenhand.load("hf:someone/model")


def adapt(base, folder, labels=2):
    """Save a LoRA adapter with a head of its own, and give the scores that it should have."""
    network = transformers.AutoModelForSequenceClassification.from_pretrained(
        base, num_labels=labels, ignore_mismatched_sizes=True
    )
    adapted = peft.get_peft_model(network, peft.LoraConfig(task_type="SEQ_CLS", r=2))
    for weight in adapted.parameters():
        if weight.requires_grad:
            torch.nn.init.normal_(weight, std=0.3)
    adapted.save_pretrained(folder)
    return pipeline_scores(adapted.eval(), TEXTS, transformers.AutoTokenizer.from_pretrained(base))


@pytest.mark.parametrize("layout", ["alone", "three labels", "headless base", "beside", "hub"])
def test_adapter_is_applied(checkpoint, tmp_path, hub, layout):
    base = checkpoint(["LABEL_0", "LABEL_1"])
    if layout == "headless base":
        transformers.AutoModel.from_pretrained(base).save_pretrained(base)
    hub.folders[SECOND] = folder = tmp_path / "adapter"
    expected = adapt(base, folder, 3 if layout == "three labels" else 2)
    if layout == "beside":
        shutil.copytree(base, folder, dirs_exist_ok=True)
        shutil.rmtree(base)
    assert_scores("someone/adapter" if layout == "hub" else folder, expected)


def test_fine_tuned_adapter_saves_as_a_whole_checkpoint(checkpoint, tmp_path, two_classes):
    adapt(checkpoint(["a", "b"]), tmp_path / "adapter")
    model = make_trainer(f"hf:{tmp_path / 'adapter'},epochs=1").fit(*two_classes, seed=0)
    assert all(weight.requires_grad for weight in model.encoder.network.parameters())
    save_model(model, tmp_path / "saved")
    assert not (tmp_path / "saved" / "adapter_config.json").exists()
    found = load_model(tmp_path / "saved").predict_proba(TEXTS)
    np.testing.assert_allclose(found, model.predict_proba(TEXTS), atol=1e-6)


def test_adapter_that_cannot_be_used_gives_the_cause(checkpoint, tmp_path, monkeypatch):
    base = checkpoint(["a", "b"])
    encoder = transformers.AutoModel.from_pretrained(base)
    peft.get_peft_model(encoder, peft.LoraConfig(r=2)).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="do not fit BertForSequenceClassification"):
        evenhand.load(f"hf:{tmp_path}")
    shutil.rmtree(base)
    with pytest.raises(InputError, match=r"is an adapter for .*no folder has that name"):
        evenhand.load(f"hf:{tmp_path}")
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(InputError, match="peft is not installed"):
        evenhand.load(f"hf:{tmp_path}")


def test_sentencepiece_only_tokenizer(tmp_path, known_words, monkeypatch):
    folder = replace_network(tmp_path, "xlnet")
    with (tmp_path / "spiece.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(known_words), model_writer=file, vocab_size=30, num_threads=1
        )
    assert_scores(folder, pipeline_scores(folder, TEXTS))
    (tmp_path / "spiece.model").write_text("cut")
    monkeypatch.setitem(sys.modules, "tiktoken", None)
    with pytest.raises(InputError, match=r"SentencePiece cannot read its spiece\.model"):
        evenhand.load(f"hf:{folder}")
    monkeypatch.setitem(sys.modules, "sentencepiece", None)
    with pytest.raises(InputError, match="sentencepiece is not installed"):
        evenhand.load(f"hf:{folder}")


@pytest.mark.parametrize(("labels", "is_new"), [(["ok", "toxic"], False), (JIGSAW, True)])
def test_notice_says_what_before_is(checkpoint, two_classes, labels, is_new):
    trainer = make_trainer(f"hf:{checkpoint(labels)},epochs=1")
    assert "if its labels differ" in trainer.notice
    trainer.fit(*two_classes, seed=0)
    assert f"evenhand audit --model hf:{trainer.name}" in trainer.notice
    assert ("new last layer" in trainer.notice) == is_new


def test_encoder_without_a_head_needs_no_notice(checkpoint):
    folder = checkpoint(["a", "b"])
    transformers.AutoModel.from_pretrained(folder).save_pretrained(folder)
    assert make_trainer(f"hf:{folder}").notice is None
