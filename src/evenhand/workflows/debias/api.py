"""`evenhand.debias`"""

from contextlib import nullcontext
from pathlib import Path
from typing import Any, Unpack

from evenhand.data.arguments import paths_among
from evenhand.data.spec import DataSpec
from evenhand.methods.registry import model_for, with_budget
from evenhand.models.references import make_trainer, require_savable, with_features
from evenhand.options import as_seed
from evenhand.scan.experiment import read_experiment
from evenhand.stats.harm import Limits
from evenhand.workflows.debias.result import DebiasResult, write_debias
from evenhand.workflows.debias.run import run_debias
from evenhand.workflows.options import DEBIAS, DebiasOptions
from evenhand.workflows.run import run_folder


@DEBIAS
def debias(
    texts: Any = None, labels: Any = None, groups: Any = None, **options: Unpack[DebiasOptions]
) -> DebiasResult:
    """Train a baseline and a debiased model, and judge the two on held-out rows.

    A fifth of the rows are held out, unless `test` or `split` names them. With `folds`, all the
    training is repeated in each fold, and the saved model is then trained on every row. The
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
        result = DebiasResult(run)
        if draft is not None:
            write_debias(result, draft)
    return result
