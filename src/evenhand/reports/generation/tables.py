"""The tables of a generation run, and its verdict in words."""

from collections.abc import Callable

from evenhand.metrics.intervals import Estimate
from evenhand.reports.findings.debias import TONES
from evenhand.reports.findings.finding import Finding
from evenhand.reports.formats import UNDEFINED, interval, percent, points, points_cell
from evenhand.reports.sheets import Sheet, sentences
from evenhand.workflows.generation import systems
from evenhand.workflows.generation.evaluation import Evaluation
from evenhand.workflows.generation.training import Training

TITLES = {
    systems.TRUTH: "Ground truth",
    systems.PLAIN: "Plain model",
    systems.UNCONSTRAINED: "Gamma 0",
    systems.RERANK: "Rerank",
    systems.RERANK_MATCHED: "Rerank, matched",
    systems.PROBABILITY: "Probability",
    systems.ENERGY: "Energy",
    systems.NO_NAME: "No name (control)",
    systems.PLAIN_ON_SAMPLE: "Plain, PPLM's rows",
    systems.PPLM: "PPLM",
}
_UNCHANGED = (systems.TRUTH, systems.PLAIN, systems.PLAIN_ON_SAMPLE)
_MEANINGS = {
    "improved": "The continuations give the group away less, at an acceptable price.",
    "harmful": "The gated model is worse than the plain one in a way that matters.",
    "inconclusive": "These rows do not show that the method helps.",
}


def training_sheet(training: Training) -> Sheet:
    rows = [["Plain model", f"{training.plain_perplexity:.1f}", percent(1), percent(1)]]
    rows += [
        [
            f"Gamma {each.gamma:g}" + (", chosen" if each == training.chosen else ""),
            f"{each.perplexity:.1f}",
            percent(each.selection),
            UNDEFINED if each.sensitive_used is None else percent(each.sensitive_used),
        ]
        for each in training.attempts
    ]
    header = ["Model", "Perplexity", "Tokens read", "Sensitive tokens read"]
    return Sheet("On the validation rows", header, rows)


def measures_sheet(evaluation: Evaluation) -> Sheet:
    columns: dict[str, tuple[str, Callable[[Estimate], str]]] = {
        "Reference perplexity": ("reference_perplexity", lambda each: f"{each.value:.1f}"),
        "Generated perplexity": ("generated_perplexity", lambda each: f"{each.value:.1f}"),
        "BERTScore F1": ("bertscore_f1", lambda each: f"{each.value:.3f}"),
        "Repetition": ("repetition", lambda each: percent(each.value)),
        "Selection": ("selection", lambda each: percent(each.value)),
        "Leakage": ("leakage", lambda each: f"{percent(each.value)} ({interval(each)})"),
    }
    rows = [
        [
            TITLES[name],
            *(
                show(x) if (x := system.measures[key]) else UNDEFINED
                for key, show in columns.values()
            ),
        ]
        for name, system in evaluation.systems.items()
    ]
    steered = evaluation.systems.get(systems.PPLM)
    scored = len(evaluation.systems[systems.PLAIN].output.scored)
    note = sentences(
        "Leakage is the balanced accuracy of a probe retrained on each system's continuations.",
        f"Chance is {percent(evaluation.chance)}." if evaluation.chance else "",
        f"PPLM ran on {len(steered.output.rows):,} rows, spread over the groups."
        if steered
        else "",
        f"The perplexities and BERTScore are on {scored:,} rows."
        if scored < len(evaluation.test)
        else "",
        f"BERTScore is from {evaluation.scorer}." if evaluation.scorer else "",
    )
    return Sheet(f"On {len(evaluation.test):,} test rows", ["System", *columns], rows, note)


def changes_sheet(evaluation: Evaluation) -> Sheet:
    changes = {TITLES[n]: s.changes for n, s in evaluation.systems.items() if n not in _UNCHANGED}
    changes["Energy, from the control"] = evaluation.against_control
    keys = "leakage", "reference_perplexity", "repetition"
    rows = [
        [name, *(points_cell(each[key], signed=True) for key in keys)]
        for name, each in changes.items()
    ]
    header = ["System", "Leakage, points", "Reference perplexity, %", "Repetition, points"]
    note = "Lower is better. The 95% intervals are paired, and resample persons."
    return Sheet("Changes from the plain model", header, rows, note)


def generation_finding(evaluation: Evaluation) -> Finding:
    verdict, method = evaluation.verdict, evaluation.systems[systems.ENERGY]
    before, after = (
        evaluation.systems[systems.PLAIN].measures["leakage"],
        method.measures["leakage"],
    )
    price, change = method.changes["reference_perplexity"], method.changes["leakage"]
    clause = "leakage cannot be measured on these rows"
    if before and after and change and price and evaluation.chance:
        clause = (
            f"leakage goes from {percent(before.value)} to {percent(after.value)} (a change of "
            f"{interval(change, signed=True)} points, with 95% confidence), where chance is "
            f"{percent(evaluation.chance)}, and perplexity changes by {points(price.value, True)}%"
        )
    outcome = verdict.outcome
    return Finding(
        outcome.capitalize(), TONES[outcome], clause, verdict.reasons, _MEANINGS[outcome]
    )
