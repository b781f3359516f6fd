"""The obfuscation paper's data, classifiers and methods, as studies and specs."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from evenhand.data.cleaning import clean_as_paper
from evenhand.data.dataset import Dataset
from evenhand.data.founta import read_founta
from evenhand.data.named import named_table
from evenhand.errors import InputError
from evenhand.groups.grouping import Grouping
from evenhand.metrics.gaps import Gap
from evenhand.specs import Spec
from evenhand.workflows.inputs import Layout
from evenhand.workflows.reproduce.published import published
from evenhand.workflows.reproduce.request import Request, Settings, chosen
from evenhand.workflows.splitting import Study

ENCODERS = {
    "distilbert": "distilbert-base-uncased",
    "bert-base": "bert-base-uncased",
    "roberta": "roberta-base",
    "bert-large": "bert-large-uncased",
}

# The paper's figures come from its code, which edits one token.
GUIDE_ROWS = {
    "obf-tc": "obfuscate,form=one-token",
    "obf-midas": "obfuscate,form=one-token,guide=midas",
    "obf-nuli": "obfuscate,form=one-token,guide=nuli",
    "obf-sc": "obfuscate,form=one-token,guide=sentiment",
}
_BASELINE_ROWS = {
    "ps-aae": "preferential-sampling,group=aae",
    "ps-hispanic": "preferential-sampling,group=hispanic",
    "ps-asian": "preferential-sampling,group=asian",
    "ps-all": "preferential-sampling",
    "difft-aae": "differential-tweetment,group=aae",
    "difft-hispanic": "differential-tweetment,group=hispanic",
    "difft-asian": "differential-tweetment,group=asian",
    "smote": "smote",
    "cda": "cda-label",
    "cda-swap": "cda-swap",
}
_ROWS_ON_REQUEST = {
    "obf-tc-flip": "obfuscate",
    "obf-tc-cross-fit": "obfuscate,form=one-token,harvest=cross-fit",
}

_QUICK: Settings = {
    "mlp": {"dim": "50", "lr": "0.003", "batch": "256", "patience": "2"},
    "hf": {"epochs": "1"},
    "differential-tweetment": {"rounds": "3"},
    "midas": {"guide_batch": "16"},
    "nuli": {
        "guide_model": "sentence-transformers/all-MiniLM-L6-v2",
        "guide_epochs": "2",
        "guide_batch": "8",
    },
    "sentiment": {"guide_model": "distilbert/distilbert-base-uncased-finetuned-sst-2-english"},
}
_TARGETS = (*_QUICK, "obfuscate", "smote", "cda-label", "cda-swap")


@dataclass(frozen=True)
class Setup:
    request: Request
    settings: Settings
    datasets: list[str]

    @classmethod
    def of(cls, request: Request) -> Self:
        has_founta = "founta" in request.files
        datasets = chosen(request.datasets, ("davidson", "founta", "hateval"), "--dataset")
        if request.datasets and "founta" in datasets and not has_founta:
            raise InputError(
                "Founta's tweets cannot be downloaded. Ask its authors for "
                "hatespeech_text_label_vote.csv, and pass --founta FILE."
            )
        available = [name for name in datasets if name != "founta" or has_founta]
        return cls(request, request.settings(_QUICK, _TARGETS), available)

    def tweets(self, dataset: str) -> Dataset:
        """Every tweet, cleaned as in the paper, with its dialect."""
        files = self.request.files
        table = read_founta(files[dataset]) if dataset == "founta" else named_table(dataset)
        data = Layout(grouping=Grouping(infer="dialect")).dataset(table)
        return replace(data, texts=[clean_as_paper(text) for text in data.texts])

    def study(self, dataset: str, classifier: str) -> Study:
        """The tweets that have a dialect, with the minority that the paper found."""
        data = self.tweets(dataset)
        has_asian = "ps-asian" in published(dataset, classifier).changes
        gap = Gap("fpr", ("aae", "hispanic", *(["asian"] if has_asian else [])))
        known = data.take(np.flatnonzero(data.groups.is_known))
        return Study(known, gap, dataset, recipe=partial(self.study, dataset, classifier))

    def model(self, classifier: str) -> str:
        if classifier == "mlp":
            return str(Spec("mlp", {"clean": "none", **self.settings["mlp"]}))
        return str(Spec(f"hf:{ENCODERS[classifier]}", self.settings["hf"]))

    def rows(self, dataset: str, classifier: str) -> dict[str, str]:
        """The spec of each row of one table. The MLP's also has the usual kind of CDA."""
        every = _BASELINE_ROWS | GUIDE_ROWS | _ROWS_ON_REQUEST
        in_table = [*published(dataset, classifier).changes]
        in_table += ["cda-swap"] if classifier == "mlp" else []
        in_table += _ROWS_ON_REQUEST if self.request.rows else []
        names = chosen(self.request.rows, every, "--row")
        return {name: self.method(every[name]) for name in names if name in in_table}

    def method(self, text: str) -> str:
        spec = Spec.parse(text)
        for target in (spec.name, spec.options.get("guide", "")):
            spec = spec.plus(self.settings.get(target, {}))
        return str(spec)
