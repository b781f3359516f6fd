"""The paper's data, classifiers, methods and published figures, and running them again."""

import csv
import re
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.named import named_table
from evenhand.data.spec import DataSpec
from evenhand.data.text import clean_as_paper
from evenhand.errors import InputError
from evenhand.io.table import Table
from evenhand.io.text import decode, read_bytes
from evenhand.methods.training import evaluate
from evenhand.models.references import make_trainer
from evenhand.papers.obfuscation.methods import Obfuscate
from evenhand.papers.reproduce import Request, Settings, chosen
from evenhand.parallel import in_parallel
from evenhand.scan.experiment import ExperimentData, read_dataset
from evenhand.specs import Spec
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits, paper_faults
from evenhand.workflows.compare.folder import ComparisonFolder, Record
from evenhand.workflows.compare.run import TrialRunner, default_jobs
from evenhand.workflows.compare.summary import Comparison, MethodSummary, value_of

ORIGINAL = "original"

# Founta et al.'s file.
_FOUNTA_SCHEME = LabelScheme(
    ("abusive", "hateful", "none", "normal", "spam"), ("abusive", "hateful")
)
# The authors' own file has no header, and its quotes are not balanced.
_ROW_END = re.compile(
    rf"\t({'|'.join(map(str, _FOUNTA_SCHEME.classes))})\t\d+[ \t]*(?:\r\n?|\n|\Z)"
)
_TEXT_NAMES = ("text", "tweet", "tweet text")

# Toxic and harmless tweets in aae, hispanic, asian and white.
DIALECT_COUNTS = {
    "davidson": ((12528, 3277, 175, 4571), (647, 371, 224, 2891)),
    "founta": ((8134, 8936, 555, 14478), (3142, 3714, 6541, 53906)),
    "hateval": ((1100, 675, 88, 3592), (719, 755, 348, 5658)),
}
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

# The sensitivity figure adds obfuscated rows in steps of this many.
STEP = 20

Biases = dict[int, list[float]]
"""The test bias of each subset, by its size. Size 0 is the baseline."""


@dataclass(frozen=True)
class Published:
    """One of the paper's tables. Its columns are those of `harm.paper_means`."""

    original: dict[str, float]
    changes: dict[str, dict[str, float]]
    """By row, each column's change as a share of the original's."""

    def is_viable(self, row: str) -> bool:
        """By the paper's own reading of its rule, which credits an overshoot of the bias."""
        after = {name: max(1 + change, 0) for name, change in self.changes[row].items()}
        return not paper_faults(dict.fromkeys(after, 1.0), after)


@cache
def published(dataset: str, classifier: str) -> Published:
    # The original row holds rates, and the others changes in percent, as printed.
    with Path(__file__).with_name("published.csv").open(encoding="ascii") as file:
        rows = {
            line.pop("row"): {name: float(value) for name, value in line.items()}
            for line in csv.DictReader(file)
            if (line.pop("dataset"), line.pop("classifier")) == (dataset, classifier)
        }
    original = rows.pop(ORIGINAL)
    changes = {row: {name: each / 100 for name, each in rows[row].items()} for row in rows}
    return Published(original, changes)


@dataclass(frozen=True)
class Setup:
    """The datasets, models and method specs that one request asks for."""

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
        _, data = read_dataset(DataSpec.at(table, infer="dialect"))
        return replace(data, texts=[clean_as_paper(text) for text in data.texts])

    def experiment(self, dataset: str, classifier: str) -> ExperimentData:
        """The tweets that have a dialect, with the minority that the paper found."""
        data = self.tweets(dataset)
        has_asian = "ps-asian" in published(dataset, classifier).changes
        gap = Gap("fpr", ("aae", "hispanic", *(["asian"] if has_asian else [])))
        known = self.request.sampled(data.take(np.flatnonzero(data.groups.is_known)))
        return ExperimentData(
            known, gap, dataset, read_again=partial(self.experiment, dataset, classifier)
        )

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


def read_founta(path: Path) -> Table:
    """Read hatespeech_text_label_vote.csv, or any table with `text` and `label` columns."""
    table = _read_without_header(path) or DataSpec.at(path).whole(["label"])
    texts = table.column(next(filter(table.has, _TEXT_NAMES), "text"), "--founta")
    is_toxic = _FOUNTA_SCHEME.flagged[_FOUNTA_SCHEME.encode(table.column("label", "--founta"))]
    frame = pl.DataFrame({"text": texts.texts(), "label": is_toxic.astype(np.int64)})
    return replace(table, frame=frame)


def _read_without_header(path: Path) -> Table | None:
    content = read_bytes(path)
    if path.suffix.lower() in (".parquet", ".xlsx"):
        return None
    text, warnings = decode(content, str(path))
    if not _ROW_END.search(text.lstrip().partition("\n")[0]):
        return None
    *cells, rest = _ROW_END.split(text)
    texts, labels = [cell.strip() for cell in cells[::2]], cells[1::2]
    if rest.strip():
        # Kept as a row without a label, so that the error can point to it.
        texts, labels = [*texts, rest], [*labels, ""]
    frame = pl.DataFrame({"text": texts, "label": labels})
    return Table(frame, str(path), np.arange(1, frame.height + 1), tuple(warnings))


@dataclass(frozen=True)
class RerunTable:
    """One of the paper's tables, run again here."""

    dataset: str
    classifier: str
    rows: dict[str, MethodSummary]
    """By the paper's name for the row. Controls and added methods go by their own."""
    theirs: Published
    comparison: Comparison
    folder: Path


def rerun_tables(request: Request, offered: list[str]) -> list[RerunTable]:
    setup = Setup.of(request)
    tables = [
        _table(setup, dataset, classifier)
        for classifier in chosen(request.classifiers, offered, "--classifier")
        for dataset in setup.datasets
        if setup.rows(dataset, classifier)
    ]
    if not tables:
        raise InputError("The chosen tables have no such row. Choose another --row or --dataset.")
    return tables


def _table(setup: Setup, dataset: str, classifier: str) -> RerunTable:
    request, specs = setup.request, setup.rows(dataset, classifier)
    folder = request.out / f"{dataset}-{classifier}"
    experiment, model = setup.experiment(dataset, classifier), setup.model(classifier)
    comparison = request.compare(experiment, model, list(specs.values()), folder)
    names = {spec: name for name, spec in reversed(specs.items())}
    rows = {names.get(each.method, each.method): each for each in comparison.methods}
    return RerunTable(dataset, classifier, rows, published(dataset, classifier), comparison, folder)


def sensitivity_figures(request: Request) -> dict[str, Biases]:
    """By dataset. `request.runs` is the number of subsets of each size."""
    if request.runs < 1:
        raise InputError(f"--runs is {request.runs}. Pass 1 or more.")
    setup, figures = Setup.of(request), {}
    for dataset in setup.datasets:
        folder = ComparisonFolder(request.out / f"{dataset}-sensitivity")
        experiment, model = setup.experiment(dataset, "mlp"), setup.model("mlp")
        runner = TrialRunner(experiment, model, Limits(), request.seed, folder)
        method = setup.method(GUIDE_ROWS["obf-tc"])
        jobs = default_jobs(model) if request.jobs is None else request.jobs
        figures[dataset] = bias_by_size(runner, method, request.runs, jobs)
    return figures


def bias_by_size(runner: TrialRunner, method: str, subsets: int, jobs: int) -> Biases:
    """One split and one seed throughout, so that only the added rows differ."""
    obfuscate = Spec.parse(method).build(Obfuscate)
    runner.claim(make_trainer(runner.model))
    problem = runner.problem(0)
    added, _ = obfuscate.synthesise(problem, obfuscate.collect(problem))
    # There is only one subset that holds every row.
    samples = [(size, draw) for size in range(STEP, len(added), STEP) for draw in range(subsets)]
    samples.append((len(added), 0))
    tasks = [(runner, method, added, size, draw) for size, draw in samples]
    records = in_parallel("Retraining on subsets", _subset_trial, tasks, jobs)
    biases = {0: [value_of(records[0]["before"]["bias"])]}
    for (size, _), record in zip(samples, records, strict=True):
        if size:
            biases.setdefault(size, []).append(value_of(record["after"]["bias"]))
    return biases


def _subset_trial(runner: TrialRunner, method: str, added: Dataset, size: int, draw: int) -> Record:
    name = f"{size} rows, draw {draw}, of {method}"
    if record := runner.folder.finished(0, name):
        return record
    problem = runner.problem(0)
    rows = np.random.default_rng([runner.seed, size, draw]).permutation(len(added))[:size]
    result = problem.retrain(problem.train.plus(added.take(np.sort(rows))))
    evaluation = evaluate(problem, result, runner.experiment.split(problem.seed).test)
    record = {"method": name, "run": 0, "seed": problem.seed, **evaluation.to_dict()}
    runner.folder.keep(record)
    return record
