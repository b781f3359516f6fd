import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from evenhand.errors import InputError
from evenhand.models.neural.encoder import load_hub_classifier
from evenhand.models.neural.hub import Checkpoint

pytestmark = pytest.mark.slow

MULTI_LABEL = {"problem_type": "multi_label_classification"}


def test_numbered_labels_have_no_evident_positive(checkpoint, command_line):
    folder = checkpoint(["LABEL_0", "LABEL_1"])
    assert load_hub_classifier(folder).scheme.positive == ()
    assert load_hub_classifier(folder, ["LABEL_1"]).scheme.positive == ("LABEL_1",)
    with pytest.raises(InputError, match=r"LABEL_0, LABEL_1\. Pass --model-positive"):
        load_hub_classifier(folder, ["toxic"])


def test_multi_label_head_uses_sigmoids(checkpoint):
    model = load_hub_classifier(checkpoint(["insult", "threat"], [3.0, 3.0], **MULTI_LABEL))
    np.testing.assert_allclose(model.predict_proba(["soup"])[:, 1:], [[0.953, 0.953]], atol=5e-4)


@pytest.mark.parametrize(
    ("logits", "positive", "score", "prediction"),
    [
        ([3.0, 1.0, 4.0], ["insult", "threat"], 0.953, "insult"),
        ([-0.2, -0.2, -4.0], ["insult", "threat"], 0.450, "none"),
        ([1.0, 3.0, -1.0], ["insult", "threat", "joke"], 0.953, "threat"),
        ([-0.2, -0.2, -0.2], ["insult", "threat", "joke"], 0.450, "none"),
    ],
)
def test_multi_label_score_is_the_highest_positive(checkpoint, logits, positive, score, prediction):
    folder = checkpoint(["insult", "threat", "joke"], logits, **MULTI_LABEL)
    model = load_hub_classifier(folder, positive)
    assert model.scores(model.predict_proba(["soup"])) == pytest.approx([score], abs=5e-4)
    assert model.predict(["soup"]) == [prediction]


def test_single_logit_becomes_two_classes(checkpoint):
    model = load_hub_classifier(checkpoint(["toxic"], [3.0]))
    assert (model.classes, model.scheme.positive) == (("not toxic", "toxic"), ("toxic",))
    np.testing.assert_allclose(model.predict_proba(["soup"]), [[0.047, 0.953]], atol=5e-4)


def test_encoder_without_a_trained_head_is_refused(tiny_bert):
    with pytest.raises(InputError, match="no trained classification head"):
        load_hub_classifier(tiny_bert)


def test_robertas_offset_positions_are_not_counted():
    config = transformers.RobertaConfig(
        vocab_size=8, hidden_size=12, num_hidden_layers=0, max_position_embeddings=514
    )
    network = transformers.RobertaForSequenceClassification(config)
    assert Checkpoint("roberta", network, None, has_head=True).longest == 512


def hide_code_in_the_weights(folder):
    class Code:
        def __reduce__(self):
            return Path.touch, (folder / "ran",)

    torch.save({"weight": Code()}, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def ask_for_own_code(folder):
    config = {"model_type": "homemade", "auto_map": {"AutoConfig": "homemade.Config"}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "homemade.py").write_text("raise SystemExit('this must not run')")


def lose_a_layer(folder):
    weights = load_file(folder / "model.safetensors")
    kept = {name: value.clone() for name, value in weights.items() if ".layer.0." not in name}
    save_file(kept, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (hide_code_in_the_weights, "could run code"),
        (lambda folder: (folder / "model.safetensors").unlink(), "has no weights"),
        (ask_for_own_code, "needs its own code"),
        (lose_a_layer, "lacks some of its weights"),
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer files"),
        (lambda folder: (folder / "model.safetensors").write_text("cut"), "Cannot load"),
    ],
)
def test_unusable_folder_gives_one_line(checkpoint, damage, message):
    folder = checkpoint(["a", "b"])
    damage(Path(folder))
    with pytest.raises(InputError, match=message) as caught:
        load_hub_classifier(folder)
    assert "\n" not in str(caught.value)
    assert not Path(folder, "ran").exists()


def test_mistyped_folder_gives_one_line(tmp_path):
    with pytest.raises(InputError, match="no folder has that name"):
        load_hub_classifier(str(tmp_path / "absent"))


def test_hub_that_is_down_is_asked_only_once(monkeypatch):
    requests = []

    class Down(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            self.send_error(503)

    with HTTPServer(("127.0.0.1", 0), Down) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        with pytest.raises(InputError, match="hub did not supply it"):
            load_hub_classifier("someone/classifier")
        server.shutdown()
    assert len(requests) == 1
