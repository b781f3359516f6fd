from dataclasses import replace

import huggingface_hub.constants
import numpy as np
import pytest
import torch

from evenhand.data.labels import LabelScheme
from evenhand.errors import InputError
from evenhand.io.files import cached_folder, identity
from evenhand.papers.obfuscation import guides
from evenhand.papers.obfuscation.guides import MidasTrainer, load_guide


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def splits_read(monkeypatch, two_classes):
    """Puts made-up rows in OLID's place, and lists the splits that are asked for."""
    asked, rows = [], replace(two_classes[1], scheme=LabelScheme((0, 1), (1,)))
    monkeypatch.setattr(guides, "olid", lambda split: asked.append(split) or rows)
    return asked


@pytest.mark.parametrize("name", ["midas", "nuli"])
def test_offence_guide_is_trained_once_for_each_setting(splits_read, checkpoint, name):
    model = checkpoint(["a", "b"])
    first, again = (load_guide(name, model, epochs=1, batch=16) for _ in range(2))
    assert splits_read == ["train"]
    assert first.scheme == LabelScheme((0, 1), (1,))
    np.testing.assert_array_equal(first.predict_proba(["soup"]), again.predict_proba(["soup"]))
    load_guide(name, model, epochs=1, batch=32)
    assert splits_read == ["train", "train"]


def test_midas_is_the_mean_of_three_sigmoids(splits_read, glove):
    guide = load_guide("midas", glove, epochs=1, batch=16)
    for member, bias in zip(guide.network.members.values(), [0.0, 3.0, -1.0], strict=True):
        member.output.weight.data.zero_()
        member.output.bias.data = torch.tensor([bias])
    expected = (0.5 + 0.9526 + 0.2689) / 3
    assert guide.predict_proba(["soup"])[0, 1] == pytest.approx(expected, abs=1e-4)


def test_midas_refuses_three_classes(glove, three_classes):
    with pytest.raises(InputError, match="two classes"):
        MidasTrainer(glove).fit(*three_classes, seed=0)


def test_damaged_cache_says_what_to_delete(splits_read, glove, cache):
    load_guide("midas", glove, epochs=1, batch=16)
    next(cache.rglob("weights.safetensors")).write_text("cut")
    with pytest.raises(InputError, match=r"Delete .*midas"):
        load_guide("midas", glove, epochs=1, batch=16)


def test_sentiment_guide_has_no_positive_class(checkpoint):
    assert load_guide("sentiment", checkpoint(["0", "1"])).scheme == LabelScheme(("0", "1"))


def test_absent_sentiment_model_suggests_another(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"cardiffnlp.*guide_model=distilbert/distilbert-base"):
        load_guide("sentiment")


def test_guides_train_on_olids_upstream_training_split(real_data):
    assert (len(guides.olid("train")), len(guides.olid("test"))) == (11_916, 860)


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
