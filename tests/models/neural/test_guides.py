from dataclasses import replace

import huggingface_hub.constants
import numpy as np
import pytest
import torch

from evenhand.data.labels import LabelScheme
from evenhand.errors import InputError
from evenhand.io.files import cached_folder, identity
from evenhand.papers.obfuscation.guides import load_guide, olid_training_rows

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def guide(two_classes):
    """Loads a guide that learns from made-up rows in OLID's place, and counts its trainings."""

    def rows():
        load.trainings += 1
        return replace(two_classes[1], scheme=LabelScheme((0, 1), (1,)))

    def load(name, model, batch=16):
        return load_guide(name, model, epochs=1, batch=batch, training_rows=rows)

    load.trainings = 0
    return load


@pytest.mark.parametrize("name", ["midas", "nuli"])
def test_offence_guide_is_trained_once_for_each_setting(guide, checkpoint, name):
    model = checkpoint(["a", "b"])
    first, again = guide(name, model), guide(name, model)
    assert guide.trainings == 1
    assert first.scheme == LabelScheme((0, 1), (1,))
    np.testing.assert_array_equal(*(each.model.predict_proba(["soup"]) for each in (first, again)))
    guide(name, model, batch=32)
    assert guide.trainings == 2


def test_midas_is_the_mean_of_three_sigmoids(guide, glove):
    midas = guide("midas", glove).model
    for member, bias in zip(midas.network.members.values(), [0.0, 3.0, -1.0], strict=True):
        member.output.weight.data.zero_()
        member.output.bias.data = torch.tensor([bias])
    expected = (0.5 + 0.9526 + 0.2689) / 3
    assert midas.predict_proba(["soup"])[0, 1] == pytest.approx(expected, abs=1e-4)


def test_cached_scores_are_each_guides_own(guide, glove, checkpoint):
    sentiments = [checkpoint(["a", "b"], logits=[0.0, high]) for high in (1.0, 2.0)]
    guides = [guide("midas", glove, batch) for batch in (16, 32)]
    for each in [*guides, *(load_guide("sentiment", folder) for folder in sentiments)]:
        for texts in (["vile soup"], ["a walk", "vile soup", "a walk"]):
            np.testing.assert_allclose(
                each.predict_proba(texts), each.model.predict_proba(texts), atol=1e-6
            )


def test_a_text_is_scored_once_for_all_runs(guide, glove):
    first, again = guide("midas", glove).predict_proba(["soup"]), guide("midas", glove)
    again.model.network.members["cnn"].output.bias.data += 5
    np.testing.assert_array_equal(again.predict_proba(["soup"]), first)


def test_damaged_cache_says_what_to_delete(guide, glove, cache):
    guide("midas", glove)
    next(cache.rglob("weights.safetensors")).write_text("cut")
    with pytest.raises(InputError, match=r"Delete .*midas"):
        guide("midas", glove)


def test_sentiment_guide_has_no_positive_class(checkpoint):
    assert load_guide("sentiment", checkpoint(["0", "1"])).scheme == LabelScheme(("0", "1"))


def test_absent_sentiment_model_suggests_another(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"cardiffnlp.*guide_model=distilbert/distilbert-base"):
        load_guide("sentiment")


def test_guides_train_on_olids_upstream_training_split(real_data):
    assert len(olid_training_rows()) == 11_916


def test_interrupted_work_leaves_nothing_in_the_cache(cache):
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached_folder("shelf", {}, interrupted)
    assert not any((cache / "shelf").iterdir())


def test_loser_of_a_race_takes_the_winners_folder(cache):
    def overtaken(folder):
        (folder / "loser").touch()
        cached_folder("shelf", {}, lambda other: (other / "winner").touch())

    folder = cached_folder("shelf", {}, overtaken)
    assert list((cache / "shelf").glob("*/*")) == [folder / "winner"]


def test_unwritable_cache_names_its_variable(cache):
    cache.touch()
    with pytest.raises(InputError, match="EVENHAND_CACHE"):
        cached_folder("shelf", {}, lambda folder: None)


def test_editing_a_local_model_changes_its_identity(tmp_path):
    (tmp_path / "weights").write_text("old")
    before = identity(str(tmp_path))
    (tmp_path / "weights").write_text("newer")
    assert identity(str(tmp_path)) != before
