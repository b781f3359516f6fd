"""A Debiaser or Repairer that a release pickled still opens, and gives the same scores."""

import pickle
import shutil
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import joblib
import pytest
from release.surface import FIXTURES, SECOND_RELEASE, TEXTS, assert_scores, forum, neural, read_json
from sklearn.base import clone

import evenhand

FIRST, SECOND = (read_json(folder / "recorded.json") for folder in (FIXTURES, SECOND_RELEASE))

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@dataclass(frozen=True)
class Stored:
    """An estimator that was stored twice: by pickle once fitted, and by joblib after predicting."""

    stem: Path
    recorded: dict

    @property
    def is_neural(self):
        return not self.stem.name.startswith(("linear", "pipeline", "scores", "function"))

    @property
    def scores(self):
        """What a model that was repaired from scores takes beside the texts."""
        takes_scores = self.stem.parent.name == "repairers" and self.stem.name.startswith(
            ("scores", "neural-embeddings")
        )
        return {"scores": SECOND["scores"]} if takes_scores else {}

    @property
    def inputs(self):
        return list(zip(TEXTS, SECOND["scores"], strict=True)) if self.scores else TEXTS

    def load(self, suffix=".joblib"):
        path = self.stem.with_suffix(suffix)
        # transformers' own objects last only as long as its major version.
        if self.is_neural and b"transformers." in path.read_bytes():
            majors = version("transformers"), FIRST["libraries"]["transformers"]
            if len({each.split(".")[0] for each in majors}) > 1:
                pytest.skip("pickled under another major version of transformers")
        return joblib.load(path) if suffix == ".joblib" else pickle.loads(path.read_bytes())


STORED = {
    f"{folder.name}/{kind}/{name}": Stored(folder / kind / name, recorded)
    for folder, release in ((FIXTURES, FIRST), (SECOND_RELEASE, SECOND))
    for kind in ("debiasers", "repairers")
    for name, recorded in release.get(kind, {}).items()
}
every_pickle = pytest.mark.parametrize(
    "pickled",
    [
        pytest.param(each, id=name, marks=[neural, pytest.mark.slow] if each.is_neural else [])
        for name, each in STORED.items()
    ],
)


@pytest.fixture(autouse=True)
def _models_that_repairers_name(_working_folder):
    shutil.copytree(SECOND_RELEASE / "inputs", ".", dirs_exist_ok=True)


@pytest.mark.parametrize("suffix", [".joblib", ".pickle"])
@every_pickle
def test_estimator_gives_its_recorded_scores(pickled, suffix):
    estimator, recorded = pickled.load(suffix), pickled.recorded
    assert isinstance(estimator, evenhand.Debiaser | evenhand.Repairer)
    assert_scores(estimator, recorded.get("estimator", recorded["model"]), pickled.inputs)
    assert_scores(estimator.model_, recorded["model"], **pickled.scores)
    assert_scores(estimator.baseline_, recorded["baseline"], **pickled.scores)


@every_pickle
def test_estimator_keeps_its_parameters_and_fitted_attributes(pickled):
    estimator, recorded = pickled.load(), pickled.recorded
    assert estimator.get_params()["random_state"] == 0
    assert type(estimator).__name__ in repr(estimator)
    assert (estimator.classes_.tolist(), estimator.kept_) == (recorded["classes"], recorded["kept"])
    assert set(recorded["diagnostics"]) <= set(estimator.diagnostics_)
    if "method" in recorded:
        assert estimator.get_params()["method"] == recorded["method"]
        assert list(estimator.minority_) == recorded["minority"]


@every_pickle
def test_estimator_can_be_pickled_again(pickled):
    again = pickle.loads(pickle.dumps(pickled.load()))
    assert_scores(again.model_, pickled.recorded["model"], **pickled.scores)


@every_pickle
def test_estimator_can_be_saved_as_a_folder(pickled):
    estimator, recorded = pickled.load(), pickled.recorded["model"]
    if "loaded" not in pickled.stem.name:
        estimator.save("saved")
        assert_scores(evenhand.load("saved", trust=True), recorded, **pickled.scores)
        return
    # An outside model that was passed already open has no name by which to find it again.
    with pytest.warns(UserWarning, match="cannot be saved"):
        estimator.save("saved")
    assert len(evenhand.load("saved").predict(TEXTS, scores=SECOND["scores"])) == len(TEXTS)


@pytest.mark.parametrize(
    "name",
    [
        "release-0.1.0/debiasers/linear-scrub",
        "release-0.1.0/debiasers/pipeline-scrub",
        "release-05675aa/debiasers/pipeline-threshold",
        "release-05675aa/repairers/pipeline",
    ],
)
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_estimator_can_be_fitted_again(name):
    texts, labels, groups = forum()
    for estimator in (STORED[name].load(), clone(STORED[name].load())):
        assert estimator.fit(texts, labels, groups=groups).score(texts, labels) > 0.7


@pytest.mark.parametrize(
    "name", ["ExternalModel", "MultiLabelFunction", "TopLabelModel", "_TextPipeline"]
)
def test_other_wrappers_that_a_repairer_may_hold_are_found(name):
    assert isinstance(pickle.loads(f"cevenhand.scoring.external\n{name}\n.".encode()), type)


def test_clean_is_at_both_paths_that_the_guide_shows():
    from evenhand.data.cleaning import clean as at_the_old_path

    from evenhand.data.text import clean

    assert at_the_old_path is clean


def test_an_old_path_offers_nothing_else():
    with pytest.raises(ImportError, match="tokens"):
        from evenhand.data.cleaning import tokens  # noqa: F401
    with pytest.raises(ModuleNotFoundError):
        import evenhand.scoring.missing  # noqa: F401
