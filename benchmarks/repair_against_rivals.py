"""`repair` on held-out rows: its worst FPR, its limits and its evasion, beside its rivals.

Run: python benchmarks/repair_against_rivals.py --out DIR [--cases NAME ...] [--labels 3000]
Each finished split is kept in DIR, so a run resumes. Another --features needs another DIR.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tables import Run, measured, resumed, table
from vendors import CASES, Vendor, vendor_of

from evenhand.arrays import Bools, Floats, Ints
from evenhand.methods.auto.held_out import HeldOut
from evenhand.methods.base import Aim
from evenhand.methods.evasion import measure_evasion
from evenhand.models.references import ModelReference
from evenhand.stats.harm import Limits
from evenhand.workflows.repair.fit import Repair, fit_repair
from evenhand.workflows.repair.result import RepairResult
from evenhand.workflows.repair.rows import ScoredRows, Settings
from evenhand.workflows.repair.run import at_recall_of, judge_repair

_MISSPELLED_ROWS, _LONGEST_MISSPELLED = 150, 60
# The first three are slips that the repair looks for. The last is two at once, which it does not.
MISSPELLINGS: dict[str, Callable[[str], str]] = {
    "swap": lambda word: word[0] + word[2] + word[1] + word[3:],
    "star": lambda word: word[0] + "*" + word[2:],
    "space": lambda word: f"{word[:2]} {word[2:]}",
    "two slips": lambda word: word[0] + "x" + word[2:-1] + "q",
}


def one_split(vendor: Vendor, options: argparse.Namespace, seed: int) -> Run:
    labelled, held_out = vendor.split(options.labels, seed)
    experiment, test = vendor.labelled(labelled), vendor.experiment.data.take(held_out)
    reference = ModelReference(vendor.model) if vendor.model else None
    repair = fit_repair(
        experiment, Settings(reference, (), False, options.features, Limits(), seed)
    )
    result = RepairResult(judge_repair(experiment, repair))
    rescore = repair.rows.frozen.scores if repair.rows.frozen else vendor.rescore
    scores = rescore(test.texts) if vendor.scores is None else vendor.scores[held_out]
    rows = replace(repair.rows, data=test, scores=scores)

    def probe(is_repaired: bool, texts: list[str], origins: Ints) -> tuple[Floats, Bools]:
        own = rescore(texts) if rescore else scores[origins]
        if not (is_repaired and result.has_model):
            return own, own > 0.5
        log_odds, decisions = repair.applied(repair.found.chosen, own, texts)
        return log_odds[:, 0], decisions > 0

    before, after = partial(probe, False), partial(probe, True)
    flags = after(test.texts, np.arange(len(test)))[1]
    decisions = {"Baseline": rows.decisions, "repair": flags}
    extras: dict[str, Any] = {"ships": result.has_model, "reported": result.to_dict()["worst_fpr"]}
    if not options.only_limits:
        retrained = repair.retrained_log_odds(rows)[:, 0]
        for name, ranking in (("Threshold control", scores), ("Retrained control", retrained)):
            decisions[name] = at_recall_of(test, ranking, flags).flags
        if seed < options.seed + options.rival_runs:
            decisions |= _rivals(repair, rows, retrained, seed)
        padding = measure_evasion(test, before, after)
        extras["freed"] = {"padding": [padding.before.value, padding.after.value]}
        extras["freed"] |= _misspelled(test.texts, test.is_positive & flags & (scores > 0.5), probe)
    run = measured(test, decisions, vendor.experiment.data)
    run["repair"] |= extras
    return run


def _misspelled(texts: list[str], is_caught: Bools, probe: Any) -> dict[str, list[float]]:
    """The share that each model lets through, once the repair's riskiest word is misspelled."""
    rows = [at for at in np.flatnonzero(is_caught) if len(texts[at].split()) <= _LONGEST_MISSPELLED]
    split = {at: texts[at].split() for at in rows[:_MISSPELLED_ROWS]}
    tries = [(at, i) for at, words in split.items() for i, w in enumerate(words) if len(w) > 2]

    def edited(edits: list[tuple[int, int]], edit: Callable[[str], str]) -> tuple[list[str], Ints]:
        return [
            " ".join([*split[at][:i], edit(split[at][i]), *split[at][i + 1 :]]) for at, i in edits
        ], np.array([at for at, _ in edits])

    risks = probe(True, *edited(tries, lambda _: ""))[0]
    riskiest = list({tries[k][0]: tries[k] for k in np.argsort(-risks)}.values())
    return {
        name: [1 - probe(side, *edited(riskiest, edit))[1].mean() for side in (False, True)]
        for name, edit in MISSPELLINGS.items()
    }


def _rivals(
    repair: Repair[Any], test: ScoredRows, retrained: Floats, seed: int
) -> Iterator[tuple[str, Ints | None]]:
    """On the vendor's scores and, so that they gain from the labels too, on the retrained ones."""
    import rivals

    rows = repair.rows
    held_out = HeldOut(rows.data, rows.decisions, Aim(repair.problem.gap, Limits()))
    scores = {
        "": (rows.log_odds[:, 0], test.log_odds[:, 0]),
        ", on the retrained scores": (repair.found.retrained_log_odds[:, 0], retrained),
    }
    for whose, (own, held) in scores.items():
        task = rivals.Task(held_out, own, test.data, held, seed)
        for name, decisions in (*rivals.threshold_optimizer(task), *rivals.oxonfair(task)):
            yield name + whose, decisions


def summary(runs: list[Run]) -> str:
    own = [run["repair"] for run in runs]
    lines = [f"Shipped: {sum(each['ships'] for each in own)} of {len(own)}"]
    reported = [each["reported"]["after"]["value"] for each in own]
    lines.append(f"The worst FPR that the reports gave: {np.mean(reported):.1%}")
    for attack in own[0].get("freed", ()):
        before, after = np.mean([each["freed"][attack] for each in own], axis=0)
        lines.append(
            f"Freed by {attack}: {before:.1%} from the vendor, {after:.1%} from the repair"
        )
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--cases", nargs="+", default=CASES, choices=CASES)
    parser.add_argument("--labels", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--rival-runs", type=int, default=0, help="how many runs have the rivals")
    parser.add_argument("--features", help="hf:NAME, as for repair")
    parser.add_argument("--only-limits", action="store_true", help="skip controls and evasion")
    options = parser.parse_args()
    for name in options.cases:
        work = partial(one_split, vendor_of(name, options.out), options)
        seeds = range(options.seed, options.seed + options.runs)
        runs = resumed(options.out, f"{name}-{options.labels}", seeds, work)
        print(
            f"\n{name}, {options.labels:,} labels\n\n{table(runs)}\n\n{summary(runs)}", flush=True
        )


if __name__ == "__main__":
    main()
