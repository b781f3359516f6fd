"""`evenhand.compare`"""

from pathlib import Path
from typing import Any, Unpack

from evenhand.data.arguments import several
from evenhand.data.spec import DataSpec
from evenhand.io.files import locked_folder
from evenhand.methods.registry import model_for, with_budget
from evenhand.options import as_seed, refuse_inapplicable
from evenhand.parallel import on_ray
from evenhand.scan.experiment import read_experiment
from evenhand.spelling import option
from evenhand.stats.harm import Limits
from evenhand.workflows.compare.result import ComparisonResult, save_comparison
from evenhand.workflows.compare.run import compare as run_comparison
from evenhand.workflows.options import COMPARE, CompareOptions


@COMPARE
def compare(
    texts: Any = None, labels: Any = None, groups: Any = None, **options: Unpack[CompareOptions]
) -> ComparisonResult:
    """Run `debias` for several methods on several splits, beside the controls.

    Returns
    -------
    ComparisonResult

    Examples
    --------
    >>> import evenhand
    >>> from evenhand.data.sample import synthetic_forum
    >>> result = evenhand.compare(
    ...     data=synthetic_forum(400), groups="community", methods="reweigh",
    ...     runs=2, jobs=1, out="comparison",
    ... )
    >>> list(result.methods)
    ['reweigh', 'threshold', 'raw-false-positives']
    """
    methods, out = with_budget(several(options["methods"]), options["budget"]), Path(options["out"])
    model = model_for(methods, options["model"])
    limits = Limits(options["recall_budget"], options["group_recall_budget"])
    if options["folds"] is not None and options["runs"] != COMPARE.python["runs"].default:
        message = f"{option('--folds')} sets the number of runs. Leave out {option('--runs')}."
        refuse_inapplicable("--runs", message)
    with locked_folder(out):
        spec = DataSpec.of(options, texts=texts, labels=labels, groups=groups)
        experiment = read_experiment(spec, options["test"])
        with on_ray(options["ray"]):
            comparison = run_comparison(
                experiment,
                model,
                methods,
                out,
                runs=options["runs"],
                folds=options["folds"],
                seeds=options["seeds"],
                seed=as_seed(options["seed"]),
                limits=limits,
                jobs=options["jobs"],
            )
        return ComparisonResult(comparison, tuple(save_comparison(comparison, out)))
