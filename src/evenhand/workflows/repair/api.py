"""`evenhand.repair` and its result."""

from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import polars as pl
from rich.console import RenderableType

from evenhand.data.arguments import paths_among
from evenhand.data.spec import DataSpec
from evenhand.errors import InputError
from evenhand.models.features import NGRAMS, check_features
from evenhand.options import as_seed, refuse_inapplicable
from evenhand.scan.classifiers import classifiers_of, optional_model
from evenhand.scan.experiment import read_experiment
from evenhand.spelling import one_of
from evenhand.stats.audit import Audit
from evenhand.stats.harm import Limits
from evenhand.workflows.debias.api import DebiasResult, run_folder, write_model_and_report
from evenhand.workflows.options import REPAIR, RepairOptions
from evenhand.workflows.repair.report import credit, repair_page, repair_view
from evenhand.workflows.repair.run import RepairRun, Settings, run_repair
from evenhand.workflows.result import rates_by_model


@dataclass(frozen=True, repr=False)
class RepairResult(DebiasResult):
    """The repaired model, and the verdict on it.

    Attributes
    ----------
    model : Model
        Your model with its correction, cut at 0.5. If it was repaired from scores, its `predict`
        and `predict_proba` take `scores=` beside the texts.
    baseline : Model
        Your model as it was, with its threshold moved to 0.5. It is also `model` if the verdict
        is "unchanged".
    before, after : Audit
        Your model's rates and the repair's, on rows that the repair had not seen.
    controls : dict of str to Audit
        The rates of your model with a moved "threshold", and of the correction "retrained" with
        no regard to groups. Both have about the repair's recall. Without a flagged class there
        is no threshold to move, and that one is None.
    credit : list of str
        What the threshold, the labels and the attention to groups each earned.
    verdict, warnings, next_steps, run
        As for `DebiasResult`.
    """

    run: RepairRun

    @property
    def controls(self) -> dict[str, Audit | None]:
        control, retrained = self.run.evaluation.control, self.run.evaluation.retrained
        return {"threshold": control, "retrained": retrained.audit if retrained else None}

    @property
    def credit(self) -> list[str]:
        return credit(self.run)

    def save(self, folder: str | Path) -> None:
        """Write the folder that `evenhand repair --out` writes."""
        with run_folder(Path(folder), _files_under(self.model), "repair") as draft:
            write_repair(self, draft)

    def to_dict(self) -> dict[str, Any]:
        return self.run.to_dict() | {"credit": self.credit}

    def table(self) -> pl.DataFrame:
        """Give an audit's table for "before", "after", "threshold" and "retrained"."""
        return rates_by_model({"before": self.before, "after": self.after, **self.controls})

    def to_html(self) -> str:
        return repair_page(self.run)

    def __rich__(self) -> RenderableType:
        return repair_view(self.run)


@REPAIR
def repair(
    texts: Any = None, labels: Any = None, groups: Any = None, **options: Unpack[RepairOptions]
) -> RepairResult:
    """Correct the model that you have, so that it treats groups more evenly and none worse.

    Give the model as one of `scores` and `model`. It is never retrained, and should not have been
    trained on these rows. `scores` may also be its decisions. A Hugging Face classifier gets a new
    last layer, and stays a checkpoint. The correction needs no group at prediction.

    Without `test`, every row is judged in turn, in 5 `folds` by default. Without `minority`, the
    gap is the highest FPR less the lowest.

    Returns
    -------
    RepairResult

    Examples
    --------
    >>> import evenhand
    >>> from evenhand.data.sample import scored_forum
    >>> result = evenhand.repair(data=scored_forum(2000), groups="community", scores="score")
    >>> result.after.gap.value < result.before.gap.value
    True
    >>> result.model.predict(["That kickflip beside the ramp: well done."], scores=[0.6])
    [0]
    """
    model, features, out = options["model"], options["features"], options["out"]
    scores, choices = options["scores"], one_of("--score COLUMN", "--model REF")
    if scores is None and model is None:
        raise InputError(f"Pass exactly one of {choices}.")
    if scores is not None and model is not None:
        refuse_inapplicable("--score", f"Pass exactly one of {choices}.")
        scores = None
    check_features(features or NGRAMS)
    reference = optional_model(model, options)
    limits = Limits(options["recall_budget"], options["group_recall_budget"])
    settings = Settings(reference, options["threshold"], features, limits, as_seed(options["seed"]))
    read = paths_among(options["data"], options["test"], options["terms"])
    read += [*_files_of(model), *_files_of(features)]
    read += _files_under(reference.model) if reference and reference.is_ours else []
    with nullcontext() if out is None else run_folder(Path(out), read, "repair") as draft:
        spec = DataSpec.of(options, texts=texts, labels=labels, groups=groups, scores=scores)
        queue = None
        if spec.design.partly_labelled:
            (queue,) = classifiers_of(spec, reference, settings.threshold)
        experiment = read_experiment(spec, options["test"], queue)
        result = RepairResult(run_repair(experiment, settings, options["folds"]))
        if draft is not None:
            write_repair(result, draft)
    return result


def write_repair(result: RepairResult, draft: Path) -> None:
    write_model_and_report(
        result.run, result.to_dict(), result.to_html(), draft, result.run.test_scores
    )


def _files_under(model: Any) -> list[str]:
    """The files of the model that it corrects, of the one that that corrects, and so on."""
    base = getattr(model, "base", None)
    return [*_files_of(base.reference.given), *_files_under(base.model)] if base else []


def _files_of(reference: Any) -> list[str]:
    """The file or folder that a REF may name."""
    names = [str(each).removeprefix("hf:") for each in paths_among(reference)]
    return [*names, *(name.partition(",")[0] for name in names)]
