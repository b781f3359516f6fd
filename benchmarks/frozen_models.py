"""The models on which `repair` is measured, each with labelled rows that it was not trained on."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from studies import experiment_of

from evenhand.arrays import Floats
from evenhand.data.dataset import Dataset
from evenhand.data.spec import DataSpec
from evenhand.data.splits import assign_splits, splits_of, train_and_validation
from evenhand.io.in_memory import as_column
from evenhand.models.linear import LinearTrainer
from evenhand.models.references import ModelReference, make_trainer
from evenhand.models.store import save_model
from evenhand.scan.experiment import ExperimentData, read_experiment
from evenhand.stats.harm import Limits
from evenhand.workflows.repair.run import Settings

CASES = ("hateval", "hateval-2000", "civilcomments", "cold", "last-layer")
_SMALL_BERT = "hf:google/bert_uncased_L-2_H-128_A-2,epochs=4,lr=2e-4,length=64"


@dataclass(frozen=True)
class Case:
    experiment: ExperimentData
    scores: Floats | None = None
    model: str | None = None
    most_labels: int | None = None

    def whole(self) -> ExperimentData:
        return self._with_scores(self.experiment, np.arange(len(self.experiment.data)))

    def split(self, seed: int) -> ExperimentData:
        """A fifth of the rows for testing."""
        data = self.experiment.data
        is_test = assign_splits(data, (0.8, 0.2), seed) == 1
        train = np.random.default_rng(seed).permutation(np.flatnonzero(~is_test))
        train, test = np.sort(train[: self.most_labels]), np.flatnonzero(is_test)
        parted = replace(self.experiment, data=data.take(train), test=data.take(test))
        return self._with_scores(parted, train, test)

    def settings(self, seed: int, features: str | None = None) -> Settings:
        reference = ModelReference(self.model) if self.model else None
        return Settings(reference, None, features, Limits(), seed)

    def _with_scores(self, experiment: ExperimentData, *parts: np.ndarray) -> ExperimentData:
        if self.scores is None:
            return experiment
        return replace(experiment, scores=tuple(as_column(self.scores[p], "score") for p in parts))


def case_of(name: str, folder: Path) -> Case:
    """`folder` keeps the small BERT, once it is trained."""
    if name == "cold":
        path = Path(os.environ.get("EVENHAND_DATA", ".")) / "cold" / "COLDataset" / "train.csv"
        spec = DataSpec.at(path, texts="TEXT", groups="topic")
        old, experiment = _halves(read_experiment(spec))
        model = LinearTrainer().fit(old, old, 0)
        return Case(experiment, model.scores(model.predict_proba(experiment.data.texts)))
    if name == "last-layer":
        old, experiment = _halves(experiment_of("hateval"))
        if not (saved := folder / "small-bert").exists():
            save_model(make_trainer(_SMALL_BERT).fit(*train_and_validation(old, 0), 0), saved)
        return Case(experiment, model=f"hf:{saved}")
    from profanity_check import predict_prob

    dataset, _, labels = name.partition("-")
    experiment = experiment_of(dataset)
    return Case(
        experiment, predict_prob(experiment.data.texts), None, int(labels) if labels else None
    )


def _halves(experiment: ExperimentData) -> tuple[Dataset, ExperimentData]:
    """The rows that train the frozen model, and the others."""
    old, new = splits_of(experiment.data, assign_splits(experiment.data, (1, 1), 0), 2)
    return old, replace(experiment, data=new)
