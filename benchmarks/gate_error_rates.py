"""How often the gate gives each answer, on simulated traffic whose true rates are known.

harmful  Models that are worse by just a margin, under each way to sample the rows.
special  The same with overlapping groups, unanswered rows, and classes under `--gap tpr`.
equal    Retrains that are as good as the old model.
matched  Vendors whose threshold is matched on the rows that judge it, and a doubled FPR.
settle   Whether the labels that an undecided gate asks for do settle it.

Run: python benchmarks/gate_error_rates.py [PART...] [--runs 200]
"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from evenhand.arrays import Bools
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.predictions import UNKNOWN, Predictions
from evenhand.stats.gaps import Gap, GapKind
from evenhand.stats.harm import Limits
from evenhand.stats.labels_needed import LabelRequest
from evenhand.stats.paired import PairedRows
from evenhand.stats.proof import Proof, ProofRule

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from stats.retrains import DESIGNS, Retrain, Vendors, ruling, tapering

Pair = Sequence[Predictions]

SIZES = (30, 300, 1500, 20_000)
FOUR_GROUPS = (0.5, 0.3, 0.12, 0.08)
OUTCOMES = ("pass", "undecided", "fail")
# Where one group is worse off, the others gain as much, so that all rows together show nothing.
HARMS = {
    "FPR": Retrain(fpr_rise=0.02),
    "FPR, no other change": Retrain(fpr_rise=0.02, churn=0),
    "Recall": Retrain(recall_fall=0.05),
    "A tenth of the traffic": Retrain((0.1, 0.5, 0.4), fpr_rise=(0.05, -0.005, -0.00625)),
    "20 small groups": Retrain((0.8, *[0.01] * 20), fpr_rise=(-0.0125, *[0.05] * 20)),
}


def show(*cells: object) -> None:
    shown = (f"{100 * each:.1f}" if isinstance(each, float) else str(each) for each in cells)
    print(f"| {' | '.join(shown)} |", flush=True)


def ruled_out(pairs: Iterable[Pair], kind: GapKind = "fpr") -> float:
    """How often harm is ruled out. Some of those fail as well, so the gate passes fewer."""
    rules = (ProofRule(PairedRows.of(*pair), Gap(kind), Limits()) for pair in pairs)
    return float(np.mean([all(e.is_passed for e in rule.tests().values()) for rule in rules]))


def shares(outcomes: Iterable[str]) -> list[float]:
    counts = Counter(outcomes)
    return [counts[each] / max(counts.total(), 1) for each in OUTCOMES]


def harmful(runs: int) -> None:
    random = np.random.default_rng(0)
    show("Sample", "Labels", *HARMS)
    for design in DESIGNS:
        for size in SIZES if design == "random" else SIZES[2:]:
            count = runs * (5 if design == "random" else 2)
            found = (
                ruled_out(each.sample(size, random, design) for _ in range(count))
                for each in HARMS.values()
            )
            show(design, f"{size:,}", *found)


def overlapping(size: int, random: np.random.Generator) -> Pair:
    """Eight groups that each have 3% of the rows, at random. Any member is 5 points worse off."""
    patterns = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(bool)
    chances = np.where(patterns, 0.03, 0.97).prod(axis=1)
    retrain = Retrain(tuple(chances), fpr_rise=(-0.0138, *[0.05] * 255))
    old, new = retrain.sample(size, random)
    groups = Membership(tuple("abcdefgh"), patterns, old.groups.codes, "members")
    return replace(old, groups=groups), replace(new, groups=groups)


def unanswered(size: int, random: np.random.Generator) -> Pair:
    """The FPR is 2 points higher, and the new model answers none of its new false flags."""
    old, new = HARMS["FPR"].sample(size, random)
    is_lost = new.flags & ~old.flags & ~old.is_positive
    hidden = replace(new, decisions=np.where(is_lost, UNKNOWN, new.decisions))
    kept, lost = np.flatnonzero(~is_lost), np.flatnonzero(is_lost)
    return [replace(each.take(kept), unanswered=each.take(lost)) for each in (old, hidden)]


def classes(size: int, random: np.random.Generator, fall: float = 0.1) -> Pair:
    """Of five classes, one with a tenth of the rows loses `fall` of its recall, which is 80%."""
    codes, labels, was_right, is_right = np.indices((2, 5, 2, 2)).reshape(4, -1)
    lost = 0.03 + 0.8 * fall * (labels == 0)
    decided = np.choose(2 * was_right + is_right, [0.17, 0.03, lost, 0.8 - lost])
    counts = random.multinomial(size, np.where(labels, 0.225, 0.1) * decided / 2)
    scheme, groups = LabelScheme(tuple("abcde")), Membership.exclusive("fm", codes)
    decisions = (np.where(each, labels, (labels + 1) % 5) for each in (was_right, is_right))
    models = (Predictions(scheme, labels, each, groups, counts=counts) for each in decisions)
    return [each.take(np.flatnonzero(counts)) for each in models]


def special(runs: int) -> None:
    random = np.random.default_rng(0)
    show("Case", *(f"{size:,}" for size in SIZES))
    cases: list[tuple[Callable[..., Pair], GapKind]]
    cases = [(overlapping, "fpr"), (unanswered, "fpr"), (classes, "tpr")]
    for case, kind in cases:
        found = (ruled_out((case(n, random) for _ in range(3 * runs)), kind) for n in SIZES)
        show(case.__name__, *found)


def equal(runs: int) -> None:
    random = np.random.default_rng(0)
    show("Groups", "Sizes", "Abusive", "Sample", "Labels", *OUTCOMES)
    cases = [
        (Retrain(sizes), "random", 5000)
        for count in (4, 15, 70)
        for sizes in ((1 / count,) * count, tapering(count))
    ]
    cases += [(Retrain(tapering(4), abusive=0.1), "random", 5000)]
    cases += [(Retrain(tapering(4)), design, 5000) for design in DESIGNS[1:]]
    cases += [(Retrain(tapering(4)), design, 1500) for design in (DESIGNS[0], *DESIGNS[3:5])]
    for retrain, design, size in cases:
        found = shares(ruling(retrain.sample(size, random, design)).outcome for _ in range(runs))
        sizes = "equal" if len(set(retrain.shares)) == 1 else "tapering"
        show(len(retrain.shares), sizes, f"{retrain.abusive:.0%}", design, f"{size:,}", *found)
    found = shares(ruling(classes(5000, random, fall=0), "tpr").outcome for _ in range(runs))
    show(2, "equal", "5 classes", "random", "5,000", *found)


def matched(runs: int) -> None:
    random = np.random.default_rng(0)
    show("New FPR", "Groups", "Rows", "Match", *OUTCOMES)
    cases = [(Vendors(), 5000), (Vendors(0.08), 1500), (Vendors(0.08), 5000)]
    cases += [(Vendors(0.12, groups=60), 1500)]
    for vendors, rows in cases:
        count = runs if vendors.groups < 10 else runs // 2
        # At the old flag rate, the vendor with 8% would truly be within both margins.
        for rate in ("recall",) if vendors.fpr == 0.08 else ("recall", "flag_rate"):
            found = shares(vendors.matched(rows, rate, random).ruling.outcome for _ in range(count))
            show(f"{vendors.fpr:.0%}", vendors.groups, f"{rows:,}", rate, *found)
    for rows in (300, 1500):
        pairs = (
            Retrain(tapering(60), fpr_rise=0.06).sample(rows, random) for _ in range(runs // 2)
        )
        show("12%", 60, f"{rows:,}", "none", *shares(ruling(pair).outcome for pair in pairs))


def asked_for(request: LabelRequest, proof: Proof, retrain: Retrain) -> Bools:
    """Which of the retrain's cells the request is for."""
    (codes, labels, old, new), limited = retrain.cells()[0], request.limited
    names = np.char.add("g", codes.astype(str))
    chosen = {
        "overall": codes >= 0,
        "group": names == limited.group,
        "pooled": ~np.isin(names, [bound.group or "" for bound in proof.bounds]),
    }[limited.scope]
    if request.kind == "missing":
        return chosen & (labels == (limited.rate == "recall"))
    return chosen & (old != new) if request.kind == "changed" else chosen


def second_answer(
    retrain: Retrain, size: int, is_log: bool, random: np.random.Generator
) -> tuple[int | None, str]:
    """How many labels the gate asked for, if it was undecided, and its answer with those added."""
    cells, chances = retrain.cells()
    labelled = random.multinomial(size, chances)
    waiting = random.multinomial(34_500 - size, chances)

    def pair() -> Pair:
        if is_log:
            return retrain.log(labelled + waiting, labelled)
        # A group that got extra labels is weighted down to its share of the traffic.
        weights = (
            np.take(retrain.shares, cells[0]) / np.bincount(cells[0], labelled).clip(1)[cells[0]]
        )
        return retrain.predictions(cells, labelled, weights=weights if is_uneven else None)

    is_uneven = False
    if (first := ruling(pair())).outcome != "undecided":
        return None, first.outcome
    for request in first.proof.requests:
        chosen = asked_for(request, first.proof, retrain)
        if is_log:
            pool = waiting * chosen
            added = random.multivariate_hypergeometric(pool, min(request.labels, pool.sum()))
            waiting -= added
        else:
            added = random.multinomial(request.labels, chances * chosen / (chances @ chosen))
        labelled += added
        is_uneven |= request.limited.scope != "overall"
    return first.proof.labels_needed or 0, ruling(pair()).outcome


def settle(runs: int) -> None:
    random = np.random.default_rng(0)
    show("New model", "Labels", "Undecided", "Median request", *OUTCOMES, "Passes in the end")
    same = Retrain(FOUR_GROUPS)
    cases = [("as good", same, size, False) for size in (30, 300, 1500)]
    cases += [
        ("as good, in a log", same, 500, True),
        ("FPR 1 point higher", replace(same, fpr_rise=0.01), 1500, False),
        ("recall 2% lower", replace(same, recall_fall=0.02), 1500, False),
        ("recall 5% lower", replace(same, recall_fall=0.05), 1500, False),
    ]
    for name, retrain, size, is_log in cases:
        found = [second_answer(retrain, size, is_log, random) for _ in range(runs)]
        asked = {at: labels for at, (labels, _) in enumerate(found) if labels is not None}
        median = f"{round(np.median([*asked.values()])):,}"
        in_the_end = shares(outcome for _, outcome in found)[0]
        show(
            name,
            f"{size:,}",
            len(asked) / runs,
            median,
            *shares(found[at][1] for at in asked),
            in_the_end,
        )


def main() -> None:
    parts = {part.__name__: part for part in (harmful, special, equal, matched, settle)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--runs", type=int, default=200)
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options.runs)
        print()


if __name__ == "__main__":
    main()
