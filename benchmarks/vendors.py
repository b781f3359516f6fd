"""The vendors on which `repair` is measured, each with labelled rows that it was not trained on."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from studies import experiment_of

from evenhand.arrays import Floats, Ints
from evenhand.data.spec import DataSpec
from evenhand.data.splits import assign_splits, splits_of, train_and_validation, units_of
from evenhand.io.in_memory import as_column
from evenhand.models.linear import LinearTrainer
from evenhand.models.references import make_trainer
from evenhand.models.store import save_model
from evenhand.scan.experiment import ExperimentData, read_experiment
from evenhand.stats.gaps import Gap

CASES = ("davidson", "hateval", "hatemoderate", "civilcomments", "hatecheck", "cold", "last-layer")
_LOGS = {
    "davidson": ("davidson_toxic_bert.csv", "toxic_bert", {"groups": "group"}),
    "hatemoderate": ("hatemoderate.csv", "openai_hate", {"infer": "identity"}),
    "hatecheck": (
        "hatecheck_vendors.csv",
        "perspective_flagged",
        {"groups": "group", "clusters": "template"},
    ),
}
_SMALL_BERT = "hf:google/bert_uncased_L-2_H-128_A-2,epochs=4,lr=2e-4,length=64"
_MOST_LABELLED, _MOST_HELD_OUT = 0.8, 8000


@dataclass(frozen=True)
class Vendor:
    experiment: ExperimentData
    scores: Floats | None = None
    rescore: Callable[[list[str]], Floats] | None = None
    """Scores edited texts, if the vendor is at hand and not only its log."""
    model: str | None = None

    def split(self, labels: int, seed: int) -> tuple[Ints, Ints]:
        """Rows to label, and held-out ones. No text or template is on both sides."""
        data = self.experiment.data
        units = units_of(data.texts, data.together)
        places = np.random.default_rng(seed).permutation(units.max() + 1)[units]
        order = np.argsort(places, kind="stable")
        count = min(labels, int(_MOST_LABELLED * len(data)))
        count = int(places[order].searchsorted(places[order[count]]))
        return np.sort(order[:count]), np.sort(order[count:][:_MOST_HELD_OUT])

    def labelled(self, rows: Ints) -> ExperimentData:
        scores = () if self.scores is None else (as_column(self.scores[rows], "score"),)
        data = self.experiment.data.take(rows)
        return replace(self.experiment, data=data, gap=Gap("fpr"), scores=scores)


def vendor_of(name: str, folder: Path) -> Vendor:
    """`folder` keeps the small BERT, once it is trained."""
    data = Path(os.environ.get("EVENHAND_DATA", "."))
    if name in _LOGS:
        file, column, options = _LOGS[name]
        path = data / "vendor_scores" / file
        scores = pl.read_csv(path)[column].cast(pl.Float64).to_numpy()
        return Vendor(read_experiment(DataSpec.at(path, **options)), scores)
    if name == "cold":
        path = data / "cold" / "COLDataset" / "train.csv"
        whole = read_experiment(DataSpec.at(path, texts="TEXT", groups="topic"))
        old, new = splits_of(whole.data, assign_splits(whole.data, (1, 1), 0), 2)
        model = LinearTrainer().fit(old, old, 0)

        def rescore(texts: list[str]) -> Floats:
            return model.scores(model.predict_proba(texts))

        return Vendor(replace(whole, data=new), rescore(new.texts), rescore)
    if name == "last-layer":
        whole = experiment_of("hateval")
        old, new = splits_of(whole.data, assign_splits(whole.data, (1, 2), 0), 2)
        if not (saved := folder / "small-bert").exists():
            save_model(make_trainer(_SMALL_BERT).fit(*train_and_validation(old, 0), 0), saved)
        return Vendor(replace(whole, data=new), model=f"hf:{saved}")
    from profanity_check import predict_prob

    whole = experiment_of(name)
    return Vendor(whole, predict_prob(whole.data.texts), predict_prob)
