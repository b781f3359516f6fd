"""Repairing a checkpoint's last layer, and embeddings as features."""

import itertools
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
import transformers
from safetensors.torch import load_file

import evenhand as library
from evenhand.data.sample import scored_forum
from evenhand.models.features import embedder_of
from evenhand.models.neural.embeddings import cached_vectors

pytestmark = pytest.mark.slow

FORMAT_1 = Path(__file__).parents[2] / "fixtures" / "format-1"


@pytest.fixture(scope="module")
def forum():
    rows = scored_forum(2600).unique("text", keep="first", maintain_order=True)
    return rows[:1800], rows[1800:]


def biased_checkpoint(folder, tiny_bert, labels, rows, bias=0.35):
    """A pretrained encoder, with a head that flags what reads like the skaters' board."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_bert)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(
        tiny_bert, id2label=dict(enumerate(labels))
    ).eval()
    with torch.no_grad():
        pooled = network.bert(
            **tokenizer(rows["text"].to_list(), padding=True, return_tensors="pt")
        )[1]
    wanted = torch.tensor(
        (rows["label"] + bias * (rows["community"] == "skaters")).to_numpy() - 0.5
    )
    inputs = torch.nn.functional.pad(pooled, (0, 1), value=1)
    head = torch.linalg.solve(inputs.T @ inputs + 0.1 * torch.eye(129), inputs.T @ wanted.float())
    network.classifier.weight.data.zero_()[-1] = 4 * head[:-1]
    network.classifier.bias.data.zero_()[-1] = 4 * head[-1]
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


@pytest.mark.parametrize("labels", [("ok", "toxic"), ("toxic",)], ids=["softmax", "one logit"])
def test_a_repaired_checkpoint_differs_only_in_its_last_layer(tmp_path, tiny_bert, forum, labels):
    old, new = forum
    biased_checkpoint(tmp_path / "live", tiny_bert, labels, scored_forum(600, seed=1))
    result = library.repair(
        data=old,
        test=new,
        groups="community",
        model=f"hf:{tmp_path / 'live'}",
        model_positive="toxic",
        out=tmp_path / "run",
    )
    assert result.verdict.outcome == "improved"
    assert result.evasion.after.value <= result.evasion.before.value + 0.1

    live, repaired = (
        load_file(tmp_path / name / "model.safetensors") for name in ("live", "run/model")
    )
    changed = {name for name in live | repaired if not torch.equal(live[name], repaired[name])}
    assert changed == {"classifier.weight", "classifier.bias"}

    plain = transformers.pipeline("text-classification", str(tmp_path / "run/model"), top_k=None)
    scores = [
        next(each["score"] for each in answer if each["label"] == "toxic")
        for answer in plain(new["text"].to_list(), batch_size=64)
    ]
    counted = library.audit(new["label"], scores=scores, groups=new["community"])
    assert (counted.overall.tp, counted.overall.fp) == (
        result.after.overall.tp,
        result.after.overall.fp,
    )


def test_a_last_layer_that_added_words_would_fool_is_not_shipped(tmp_path, tiny_bert, forum):
    """This head flags the skaters by so much that any fair one is far easier to get past."""
    biased_checkpoint(tmp_path, tiny_bert, ("ok", "toxic"), scored_forum(600, seed=1), bias=0.6)
    options = {"groups": "community", "model": f"hf:{tmp_path}", "model_positive": "toxic"}
    result = library.repair(data=forum[0], **options)
    assert not result.has_model
    assert "easier to fool" in result.verdict.reasons[0]
    assert "--features ngrams" in result.next_steps[0]


def test_a_last_layer_folder_in_format_1_gives_its_recorded_scores():
    recorded = json.loads((FORMAT_1 / "last-layer" / "recorded.json").read_text())
    with pytest.warns(UserWarning, match="Repair it again"):
        model = library.load(FORMAT_1 / "last-layer")
    found = model.scores(model.predict_proba(list(recorded)))
    np.testing.assert_allclose(found, list(recorded.values()), atol=1e-5)


def test_an_embedding_is_the_normalised_mean_of_the_last_states(tiny_bert):
    texts = ["well done", "a much longer text, which pads the other one"]
    tokenizer, network = (
        kind.from_pretrained(tiny_bert)
        for kind in (transformers.AutoTokenizer, transformers.AutoModel)
    )
    with torch.no_grad():
        means = [network(**tokenizer(text, return_tensors="pt"))[0][0].mean(0) for text in texts]
    expected = [(mean / mean.norm()).numpy() for mean in means]
    np.testing.assert_allclose(embedder_of(f"hf:{tiny_bert}").embed(texts), expected, atol=1e-5)


def test_each_text_is_embedded_once_and_never_stored(tmp_path, monkeypatch):
    monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path))
    asked = []

    def lengths(texts):
        asked.append(texts)
        return np.array([[len(text), 1] for text in texts], dtype=np.float32)

    assert cached_vectors("a", ["secret", "hi", "secret"], lengths)[:, 0].tolist() == [6, 2, 6]
    assert cached_vectors("a", ["new", "secret"], lengths)[:, 0].tolist() == [3, 6]
    cached_vectors("another encoder", ["hi"], lengths)
    assert list(itertools.chain(*asked)) == ["hi", "secret", "new", "hi"]
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.rglob("*.sqlite"))


@pytest.mark.parametrize("command", ["repair", "debias"])
def test_a_model_with_embeddings_gives_the_reports_counts_from_its_folder(
    evenhand, checkpoint, forum, command
):
    for name, rows in zip(("old.csv", "new.csv"), forum, strict=True):
        rows[:500].write_csv(name)
    scores = ("--score", "score") if command == "repair" else ()
    encoder = checkpoint(["a", "b"])
    options = "--group", "community", "--features", f"hf:{encoder}", "--test", "new.csv"
    evenhand(command, "old.csv", *options, *scores, "--out", "run")
    assert Path("run/model/encoder/config.json").is_file()
    evenhand("predict", "run/model", "new.csv", *scores, "--out", "out.csv")
    overall = json.loads(Path("run/report.json").read_text())["after"]["overall"]
    assert pl.read_csv("out.csv")["prediction"].sum() == overall["tp"] + overall["fp"]
