"""`repair`, its two controls, Fairlearn and OxonFair, on the same splits of each case.

Run: python benchmarks/repair_against_rivals.py --out DIR [--cases NAME ...] [--seed 320]
Each finished split is kept in DIR, so a run resumes. Other options need another DIR.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from frozen_models import CASES, Case, case_of
from scipy.special import logit
from tables import Run, measured, resumed, table

from evenhand.arrays import Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.methods.repair.search import Inputs, MixSearch, matching_cut
from evenhand.models.linear import logistic_regression
from evenhand.workflows.repair.run import Fitted, fit_repair


def one_split(case: Case, features: str | None, with_rivals: bool, seed: int) -> Run:
    experiment = case.split(seed)
    fitted = fit_repair(experiment, case.settings(seed, features))
    subject, test = fitted.subject, experiment.test
    scores = subject.base.scores(test.texts) if subject.base else experiment.scores[1].numbers()
    base = subject.log_odds(scores)
    inputs = fitted.fitting.inputs_of(fitted.fit, subject.features_of(test.texts), base)
    # The repair's decisions come from the model that ships, as a user would call it.
    model = fitted.result.model
    model = model.given(experiment.scores[1]) if model.needs_scores else model
    flags = model.scheme.flagged[model.decide(model.predict_proba(test.texts))]
    decisions = {"Baseline": (base[:, 0] > 0).astype(int), "repair": flags}
    controls = {"Threshold": base[:, 0], "Retrained": inputs.log_odds(fitted.choice.retrained)}
    for name, log_odds in controls.items():
        decisions[f"{name} control"] = log_odds > matching_cut(test, log_odds, flags)
    if with_rivals:
        decisions |= _rivals(fitted, test, inputs, seed)
    return measured(test, decisions, experiment.gap, experiment.gap)


def _rivals(
    fitted: Fitted, test: Dataset, inputs: Inputs, seed: int
) -> Iterator[tuple[str, Ints | None]]:
    """On the frozen scores and, so that they gain from the labels too, on the retrained ones."""
    import rivals

    search = fitted.fitting.whole_search()
    own, inferred = search.inputs, _inferred_groups(search, inputs)
    task = rivals.Task(search.held_out, own.base[:, 0], test, inputs.base[:, 0], seed, inferred)
    yield from rivals.threshold_optimizer(task)
    yield from rivals.oxonfair(task, rivals.CAPS[1:])
    plain = fitted.choice.retrained
    task = replace(
        task, log_odds=own.log_odds(plain), test_log_odds=inputs.log_odds(plain), reach=(-1.5, 2)
    )
    for name, decisions in (
        *rivals.threshold_optimizer(task),
        *rivals.oxonfair(task, rivals.CAPS[1:]),
    ):
        yield f"{name}, on the retrained scores", decisions


def _inferred_groups(search: MixSearch, test: Inputs) -> tuple[Floats, Floats]:
    """Each row's likeliest group, from the same cross-fitted signals that the repair has."""
    import rivals

    def signals(inputs: Inputs) -> Floats:
        groups = inputs.groups if inputs.is_linear else logit(inputs.groups.clip(1e-9, 1 - 1e-9))
        return np.hstack([groups, inputs.base])

    solver = logistic_regression(1, max_iter=300)
    solver.fit(signals(search.inputs), rivals.single_groups(search.data.groups))
    return solver.predict_proba(signals(search.inputs)), solver.predict_proba(signals(test))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--cases", nargs="+", default=CASES, choices=CASES)
    parser.add_argument("--seed", type=int, default=320)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--features", help="hf:NAME, as for repair")
    parser.add_argument("--without-rivals", action="store_true")
    options = parser.parse_args()
    for name in options.cases:
        case = case_of(name, options.out)
        work = partial(one_split, case, options.features, not options.without_rivals)
        runs = resumed(options.out, name, range(options.seed, options.seed + options.runs), work)
        print(f"\n{name}: FPR / recall in percent, means of {len(runs)} splits\n")
        print(table(case.experiment, runs), flush=True)


if __name__ == "__main__":
    main()
