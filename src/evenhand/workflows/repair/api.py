"""`evenhand.repair`"""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from evenhand.data.arguments import paths_among
from evenhand.data.spec import DataSpec
from evenhand.data.thresholds import parse_tiers
from evenhand.errors import InputError
from evenhand.models.features import NGRAMS, check_features
from evenhand.options import as_seed, refuse_inapplicable
from evenhand.scan.classifiers import classifiers_of, optional_model
from evenhand.scan.experiment import read_experiment, spec_of_test_rows
from evenhand.spelling import one_of
from evenhand.stats.harm import Limits
from evenhand.workflows.next_command import sample_command
from evenhand.workflows.options import REPAIR, RepairOptions
from evenhand.workflows.repair.result import RepairResult, files_of, files_under
from evenhand.workflows.repair.rows import Settings
from evenhand.workflows.repair.run import run_repair
from evenhand.workflows.run import run_folder, write_model_and_report


@REPAIR
def repair(
    texts: Any = None, labels: Any = None, groups: Any = None, **options: Unpack[RepairOptions]
) -> RepairResult:
    """Lower the worst-off group's false positive rate, in a model that you cannot retrain.

    Give the model as one of `scores` and `model`. It should not have been trained on these rows.
    `scores` may also be its decisions. The repair keeps your scale and your thresholds, and needs
    no group at prediction. A Hugging Face classifier gets a new last layer, and stays a checkpoint.

    Without `test`, every row is judged in turn, in 5 `folds` by default. A model is written only
    if the result `has_model`: if a repair passed the safety test, and the verdict is not "harmful".

    Returns
    -------
    RepairResult

    Examples
    --------
    >>> import evenhand
    >>> from evenhand.data.sample import scored_forum
    >>> result = evenhand.repair(data=scored_forum(2000), groups="community", scores="score")
    >>> result.verdict.outcome, result.has_model
    ('improved', True)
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
    thresholds, seed = parse_tiers(options["threshold"]), as_seed(options["seed"])
    settings = Settings(reference, thresholds, options["only_unflag"], features, limits, seed)
    read = paths_among(options["data"], options["test"], options["terms"])
    read += [*files_of(model), *files_of(features)]
    read += files_under(reference.model) if reference and reference.is_ours else []
    with nullcontext() if out is None else run_folder(Path(out), read, "repair") as draft:
        spec = DataSpec.of(options, texts=texts, labels=labels, groups=groups, scores=scores)
        ((queue,),) = classifiers_of(spec, reference, thresholds[:1])
        experiment = read_experiment(spec, options["test"], queue, settings.only_unflag)
        result = RepairResult(run_repair(experiment, settings, options["folds"]))
        result = _with_commands(result, spec, {"texts": texts, "groups": groups, **options})
        if draft is not None:
            write_model_and_report(result, draft)
    return result


def _with_commands(result: RepairResult, spec: DataSpec, options: dict[str, Any]) -> RepairResult:
    """Those of `sample` that come next: for more rows to learn from, and for the gate's."""
    if result.verdict.outcome != "improved":
        # An inconclusive verdict waits for more rows to judge by, and not to learn from.
        is_of_test = options["test"] is not None and result.verdict.outcome == "inconclusive"
        rows = spec_of_test_rows(spec, options["test"]) if is_of_test else spec
        command = sample_command(rows, options, result.verdict.more_rows)
        result = replace(result, sample_command=command)
    if result.has_model and options["out"]:
        compared = options | {"after_model": Path(options["out"], "model")}
        result = replace(result, comparison_command=sample_command(spec, compared, None))
    return result
