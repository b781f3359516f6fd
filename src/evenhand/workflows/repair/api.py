"""`evenhand.repair` and its result."""

from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from rich.console import RenderableType

from evenhand.errors import InputError
from evenhand.io.reader import TextFormat
from evenhand.models.features import NGRAMS, check_features
from evenhand.models.references import ModelReference
from evenhand.spelling import one_of, option
from evenhand.stats.audit import Audit
from evenhand.stats.harm import Limits
from evenhand.workflows.debias.api import DebiasResult, run_folder, write_model_and_report
from evenhand.workflows.experiment import experiment_of
from evenhand.workflows.inputs import Seed, as_seed, gather, paths_among, several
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


def repair(
    texts: Any = None,
    labels: Any = None,
    groups: Any = None,
    *,
    scores: Any = None,
    model: Any = None,
    threshold: float | None = None,
    features: str | None = None,
    folds: int | None = None,
    test: Any = None,
    out: str | Path | None = None,
    data: Any = None,
    members: Any = None,
    infer: str | None = None,
    terms: str | Path | None = None,
    minority: Any = None,
    positive: Any = None,
    label_threshold: float | None = None,
    gap: str | None = None,
    weights: Any = None,
    strata: Any = None,
    clusters: Any = None,
    split_by: Any = None,
    seed: Seed = 0,
    recall_budget: float = 0.05,
    group_recall_budget: float = 0.10,
    model_positive: Any = None,
    trust: bool = False,
    max_calls: int | None = None,
    refresh: bool = False,
    encoding: str | None = None,
    delimiter: str | None = None,
) -> RepairResult:
    """Correct the model that you have, so that it treats groups more evenly and none worse.

    Give the model as one of `scores` and `model`. It is never retrained, and the correction
    needs no group at prediction. A "column" below is a list, an array or a Series or, with
    `data`, the name of one of its columns.

    Parameters
    ----------
    texts, labels : column
        The texts and their true labels. With `data`, "text" and "label" by default. Your model
        should not have been trained on them.
    groups, members, infer, terms
        Where the groups come from, as for `audit`. They may overlap, or be only partly known.
    scores : column
        Your model's scores, on any scale, or its decisions.
    model : Model, str, estimator or function
        Your model, as `audit` takes it. A Hugging Face classifier gets a new last layer, and stays
        a checkpoint.
    threshold : float, optional
        Where you cut its scores now. By default the model's own rule, or 0.5 for scores from 0
        to 1.
    features : str, optional
        What the correction reads: "ngrams", or "hf:NAME" to add a frozen encoder's embeddings.
        By default n-grams or, for a Hugging Face classifier, what its last layer reads.
    folds : int, optional
        Every row is judged by a repair that was fitted without its fold. By default 5.
    test : path, data frame or tuple, optional
        Rows to judge on, in place of folds. With `data`, a table with the same columns. Without
        it, a tuple (texts, labels, groups), followed by the scores if you pass `scores`.
    out : path, optional
        A folder for the model and the report. It is checked before any fitting.
    data, split_by, seed, recall_budget, group_recall_budget, weights, strata, clusters
        As for `debias`.
    minority : str or list of str, optional
        The groups to set against the rest. By default the gap is the highest FPR less the lowest.
    positive, label_threshold, gap, model_positive, trust, max_calls, refresh, encoding, delimiter
        As for `audit`.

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
    if (scores is None) == (model is None):
        raise InputError(f"Pass exactly one of {one_of('--score COLUMN', '--model REF')}.")
    if model is None and several(model_positive):
        raise InputError(
            f"{option('--model-positive')} names a model's class. Pass it with {option('--model')}."
        )
    check_features(features or NGRAMS)
    reference = None
    if model is not None:
        reference = ModelReference(model, several(model_positive), trust, max_calls, refresh)
    limits = Limits(recall_budget, group_recall_budget)
    settings = Settings(reference, threshold, features, limits, as_seed(seed))
    read = [*paths_among(data, test, terms), *_files_of(model), *_files_of(features)]
    read += _files_under(reference.model) if reference and reference.is_ours else []
    with nullcontext() if out is None else run_folder(Path(out), read, "repair") as draft:
        rows = {"texts": texts, "labels": labels, "scores": scores, "split_by": split_by}
        rows |= {"weights": weights, "strata": strata, "clusters": clusters}
        inputs = gather(data, rows, groups, members, infer, terms, TextFormat(encoding, delimiter))
        columns = inputs.columns("labels", positive, minority, gap, label_threshold)
        result = RepairResult(run_repair(experiment_of(inputs, columns, test), settings, folds))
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
