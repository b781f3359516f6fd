"""`evenhand.debias`, its result, and the folder that it writes."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Unpack

import polars as pl
from rich.console import RenderableType

from evenhand.arrays import Floats
from evenhand.data.arguments import paths_among
from evenhand.data.dataset import Dataset
from evenhand.data.new_columns import beside, group_columns
from evenhand.data.spec import DataSpec
from evenhand.errors import InputError
from evenhand.io.files import refuse_replacing, staged_folder, write_json, write_text
from evenhand.io.writers import write_table
from evenhand.methods.registry import model_for, with_budget
from evenhand.models.base import TrainedModel
from evenhand.models.references import make_trainer, require_savable, with_features
from evenhand.models.store import is_model_folder, save_model
from evenhand.options import as_seed
from evenhand.scan.experiment import read_experiment
from evenhand.spelling import option
from evenhand.stats.audit import Audit
from evenhand.stats.harm import Limits
from evenhand.stats.verdict import Verdict
from evenhand.workflows.debias.report import debias_page, debias_view
from evenhand.workflows.debias.run import DebiasRun, run_debias
from evenhand.workflows.options import DEBIAS, DebiasOptions
from evenhand.workflows.result import ReportedResult, rates_by_model

_MODELS = ("baseline", "model")
_FILES = (
    "report.json",
    "report.html",
    "test.jsonl",
    "training.jsonl",
    "edits.jsonl",
    "folds.jsonl",
)


@dataclass(frozen=True, repr=False)
class DebiasResult(ReportedResult):
    """The two models that `debias` trained, and the verdict on them.

    Attributes
    ----------
    model : Model
        The debiased model. It is the baseline itself if the verdict is "unchanged".
    baseline : Model
        The model as first trained.
    before, after : Audit
        Each model's rates on the test rows, under the names that `AuditResult` has.
    verdict : Verdict
        Its `outcome` is "improved", "harmful", "inconclusive" or "unchanged". It also has the
        `reasons`, the fall in the gap (`gap_fall`), the no-harm `checks`, and whether the model
        does better than a moved threshold (`beats_threshold`).
    warnings : tuple of str
        What to know before relying on the verdict.
    next_steps : list of str
        What to run or label next.
    run : DebiasRun
        Everything behind the report. Its fields may change between releases.
    """

    run: DebiasRun

    @property
    def model(self) -> TrainedModel:
        return self.run.result.model

    @property
    def baseline(self) -> TrainedModel:
        return self.run.baseline

    @property
    def before(self) -> Audit:
        return self.run.evaluation.before

    @property
    def after(self) -> Audit:
        return self.run.evaluation.after

    @property
    def verdict(self) -> Verdict:
        return self.run.evaluation.verdict

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.run.warnings

    @property
    def next_steps(self) -> list[str]:
        return self.run.next_steps

    def save(self, folder: str | Path) -> None:
        """Write the folder that `evenhand debias --out` writes."""
        with run_folder(Path(folder)) as draft:
            write_run(self.run, draft)

    def to_dict(self) -> dict[str, Any]:
        return self.run.to_dict()

    def table(self) -> pl.DataFrame:
        """Give an audit's table for each of the models "before", "after" and "threshold"."""
        control = self.run.evaluation.control
        return rates_by_model({"before": self.before, "after": self.after, "threshold": control})

    def to_html(self) -> str:
        return debias_page(self.run)

    def __rich__(self) -> RenderableType:
        return debias_view(self.run)


@DEBIAS
def debias(
    texts: Any = None, labels: Any = None, groups: Any = None, **options: Unpack[DebiasOptions]
) -> DebiasResult:
    """Train a baseline and a debiased model, and judge the two on held-out rows.

    A fifth of the rows are held out, unless `test` or `split` names them. With `folds`, all the
    training is repeated in each fold, and the model that ships is then trained on every row. The
    fits and the limits follow the sample's design, and no split parts a cluster. The trained model
    never needs the groups.

    Returns
    -------
    DebiasResult

    Examples
    --------
    >>> import evenhand
    >>> from evenhand.data.sample import synthetic_forum
    >>> result = evenhand.debias(data=synthetic_forum(600), groups="community")
    >>> result.after.overall.rows  # a fifth of the rows are held out
    120
    >>> result.model.predict(["go away already"])
    [1]
    """
    (method,) = with_budget([options["method"]], options["budget"])
    limits = Limits(options["recall_budget"], options["group_recall_budget"])
    trainer = make_trainer(model_for([method], options["model"]))
    trainer, out = with_features(trainer, options["features"]), options["out"]
    if out is not None:
        require_savable(trainer)
    inputs = paths_among(options["data"], options["test"], options["terms"])
    with nullcontext() if out is None else run_folder(Path(out), inputs) as draft:
        spec = DataSpec.of(options, texts=texts, labels=labels, groups=groups)
        experiment, seed = read_experiment(spec, options["test"]), as_seed(options["seed"])
        run = run_debias(experiment, trainer, method, limits, seed, options["folds"])
        if draft is not None:
            write_run(run, draft)
    return DebiasResult(run)


@contextmanager
def run_folder(
    folder: Path, inputs: Sequence[str | Path | None] = (), command: str = "debias"
) -> Iterator[Path]:
    """Yield a draft that replaces an earlier run only when the block succeeds.

    Enter it before training, so that a folder that cannot be used is found out at once.
    """
    holds_a_run = _holds_a_run(folder)
    if command == "repair" and is_model_folder(folder / "baseline"):
        raise InputError(
            f"{folder} holds a baseline, which a repair would not replace. Pass another "
            f"{option('--out')}, or delete that run."
        )
    for path in (folder / name for name in (*_MODELS, *_FILES)):
        is_ours = is_model_folder(path) if path.name in _MODELS else holds_a_run
        refuse_replacing(path, inputs, is_ours, command)
    with staged_folder(folder, stale=(*_MODELS, *_FILES)) as draft:
        yield draft


def write_run(run: DebiasRun, draft: Path) -> None:
    save_model(run.baseline, draft / "baseline")
    write_model_and_report(run, run.to_dict(), debias_page(run), draft)
    if (training := run.result.training) is not None:
        extras = pl.Series("weight", training.weights), pl.Series("origin", training.origins)
        write_table(_rows(training).with_columns(extras), draft / "training.jsonl")
    if run.result.edits:
        lines = (json.dumps(asdict(edit)) + "\n" for edit in run.result.edits)
        write_text(draft / "edits.jsonl", "".join(lines))


def write_model_and_report(
    run: DebiasRun, report: dict[str, Any], page: str, draft: Path, scores: Floats | None = None
) -> None:
    """`scores` are a frozen model's for the test rows, which a model may need beside the texts."""
    save_model(run.result.model, draft / "model")
    write_json(draft / "report.json", report)
    write_text(draft / "report.html", page)
    test = run.test
    more = {"score": scores, "weight": test.sample_weights, "stratum": test.strata}
    more |= {"cluster": test.clusters}
    columns = [pl.Series(name, each) for name, each in more.items() if each is not None]
    if run.folds:
        # The model that ships has seen these rows, so the file holds what the folds made of them.
        sides = zip(("before", "after"), run.evaluation.predictions, strict=True)
        columns += [pl.Series(side, each.scheme.decode(each.decisions)) for side, each in sides]
    rows, _ = beside(_rows(test), [*group_columns(test.groups), *columns])
    write_table(rows, draft / ("folds.jsonl" if run.folds else "test.jsonl"))


def _rows(data: Dataset) -> pl.DataFrame:
    labels = data.scheme.decode(data.labels)
    return pl.DataFrame({"row": data.rows, "text": data.texts, "label": labels})


def _holds_a_run(folder: Path) -> bool:
    try:
        return {"schema", "verdict"} <= set(json.loads((folder / "report.json").read_bytes()))
    except (OSError, TypeError, ValueError):
        return is_model_folder(folder / "model")
