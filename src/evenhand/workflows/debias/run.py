"""Train a baseline, apply a method, and judge the result on rows that neither has seen."""

from functools import partial

from evenhand.data.splits import Split, train_and_validation
from evenhand.methods.base import Method, MethodResult
from evenhand.methods.evasion import measure_evasion, probe_of
from evenhand.methods.registry import make_method
from evenhand.methods.training import evaluate, held_out_predictions, notice_of, train_both
from evenhand.models.base import Trainer
from evenhand.options import check_seed
from evenhand.progress import step
from evenhand.scan.experiment import ExperimentData
from evenhand.stats.evaluation import Evaluation, pool_folds
from evenhand.stats.harm import Limits
from evenhand.workflows.probing import probe
from evenhand.workflows.provenance import provenance_of
from evenhand.workflows.run import Run


def run_debias(
    experiment: ExperimentData,
    trainer: Trainer,
    method: str | Method,
    limits: Limits,
    seed: int,
    folds: int | None = None,
) -> Run:
    """With `folds`, the verdict is on every row, and the saved model has seen them all."""
    chosen, warnings = make_method(method), [*experiment.warnings]
    train = partial(train_both, trainer, chosen, gap=experiment.gap, limits=limits, seed=seed)
    if folds is None:
        split = experiment.split(seed)
        problem, result = train(split.train, split.validation)
        with step("Measuring on the test rows"):
            evaluation = evaluate(problem, result, split.test)
        test, provenance = split.test, provenance_of(experiment, split, trainer, seed)
        sides = {"before": MethodResult(problem.baseline), "after": result} if chosen.probed else {}
        measures = {side: probe(each, split.train, test) for side, each in sides.items()}
        warnings += experiment.split_warnings(split)
    else:
        check_seed(seed)
        experiment.check_folds(folds)
        splits = [experiment.fold(fold, folds, seed) for fold in range(folds)]
        test, measures = experiment.data, {}
        whole = Split(*train_and_validation(test, seed), test)
        problem, result = train(whole.train, whole.validation)
        with step("Repeating it all in each fold", folds) as advance:
            tested = []
            for split in splits:
                trained = train(split.train, split.validation, growth=folds / (folds - 1))
                tested.append(held_out_predictions(*trained, split.test))
                advance(1)
        before, after, controls = zip(*tested, strict=True)
        evaluation = Evaluation(
            pool_folds(before),
            pool_folds(after),
            experiment.gap,
            limits,
            kept=result.kept,
            at_new_recall=pool_folds(controls) if test.scheme.positive else None,
        )
        provenance = provenance_of(experiment, whole, trainer, seed)
    notice = notice_of(trainer)
    return Run(
        str(method),
        problem.baseline,
        result,
        evaluation,
        test,
        provenance,
        evaluation.warned([notice], warnings, result.warnings),
        experiment.columns,
        folds,
        measure_evasion(test, probe_of(problem.baseline), probe_of(result.model)),
        measures,
        notice,
    )
