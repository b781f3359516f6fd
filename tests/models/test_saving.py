import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from planted import BINARY, forum
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from evenhand.data.labels import LabelScheme
from evenhand.errors import InputError
from evenhand.models.linear import logistic_regression
from evenhand.models.references import make_trainer
from evenhand.models.store import MANIFEST, load_model, save_model

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
SPECS = {"linear": "linear", "pipeline": make_pipeline(TfidfVectorizer(), logistic_regression(9))}
TWO_FLAGGED = LabelScheme(("fine", "hate", "rude"), ("hate", "rude"))

every_kind = pytest.mark.parametrize("kind", SPECS)


@cache
def fitted(kind, scheme=BINARY):
    data = forum()[1]
    labels = data.labels * (1 + np.arange(len(data)) % (len(scheme.classes) - 1))
    data = replace(data, labels=labels, scheme=scheme)
    return make_trainer(SPECS[kind]).fit(data, data, seed=0)


def rewrite_manifest(folder, **changes):
    manifest = json.loads((folder / MANIFEST.file).read_text())
    (folder / MANIFEST.file).write_text(json.dumps(manifest | changes))


@every_kind
@pytest.mark.parametrize(
    "scheme",
    [
        LabelScheme((0, 2), (2,)),
        LabelScheme(("ok", "toxic"), ("toxic",)),
        LabelScheme((False, True), (True,)),
        LabelScheme((1.0, 2.0), (2.0,)),
    ],
    ids=lambda scheme: str(scheme.classes),
)
def test_users_labels_survive_saving(tmp_path, kind, scheme):
    save_model(fitted(kind, scheme), tmp_path)
    found = load_model(tmp_path).predict(["thanks for sharing", "what a useless post"])
    assert list(map(repr, found)) == list(map(repr, scheme.classes))


@every_kind
@pytest.mark.parametrize("scheme", [BINARY, TWO_FLAGGED], ids=["binary", "two flagged"])
def test_threshold_is_folded_into_the_saved_model(tmp_path, kind, scheme):
    model, texts = fitted(kind, scheme), forum()[2].texts
    save_model(model.with_threshold(0.8), tmp_path)
    loaded = load_model(tmp_path)
    before, after = (each.scores(each.predict_proba(texts)) for each in (model, loaded))
    np.testing.assert_allclose(after / (1 - after), before / (1 - before) / 4)
    flags = np.isin(loaded.predict(texts), scheme.positive)
    assert flags.tolist() == (before > 0.8).tolist() != (before > 0.5).tolist()


@every_kind
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_folder_in_format_1_gives_its_recorded_scores(kind):
    recorded = json.loads((FORMAT_1 / kind / "recorded.json").read_text())
    model = load_model(FORMAT_1 / kind)
    scores = model.scores(model.predict_proba(list(recorded)))
    np.testing.assert_allclose(scores, list(recorded.values()), atol=1e-6)


@every_kind
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "Upgrade evenhand"),
        ({"kind": "future"}, "Upgrade evenhand"),
        ({"settings": {}}, "is damaged"),
        ({"settings": {"clean": "harsh", "log_odds": "high"}}, "is damaged"),
        ({"classes": [0, 1, 2]}, "is damaged"),
    ],
)
def test_newer_or_damaged_manifest_is_refused(tmp_path, kind, changes, message):
    save_model(fitted(kind), tmp_path)
    rewrite_manifest(tmp_path, **changes)
    with pytest.raises(InputError, match=message):
        load_model(tmp_path)


@pytest.mark.parametrize("name", ["weights.safetensors", "vocabulary.json", MANIFEST.file])
def test_file_cut_short_is_named(tmp_path, name):
    save_model(fitted("linear"), tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{name} is .*Restore the folder"):
        load_model(tmp_path)


def test_run_folder_points_to_the_models_in_it(tmp_path):
    for name in ("model", "baseline"):
        save_model(fitted("linear"), tmp_path / name)
    with pytest.raises(InputError, match=r"Pass .*model or .*baseline"):
        load_model(tmp_path)


def test_folder_of_other_files_is_not_overwritten(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="not an evenhand model"):
        save_model(fitted("linear"), tmp_path)
