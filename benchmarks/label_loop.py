"""The whole label loop on 1,500 labels: sample, repair, sample again, and gate.

A labelled dataset stands in for the log, and the classifier is alt-profanity-check. A repair is
truly better if, on all the rows that it did not learn from, the worst group's FPR is lower and
recall has lost at most 5%. With --nothing-to-repair, the groups are shuffled and each label is
drawn anew from its row's score, so that no correction can do better than a moved threshold.

Run: python benchmarks/label_loop.py [--runs 50] [--data NAME ...] [--nothing-to-repair]
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from sample_precision import Log, rates, read

import evenhand
from evenhand.arrays import Bools, Floats

FIRST_ROUND, SECOND_ROUND = 900, 600
REPAIR_BUDGET, GATE_BUDGET = 0.03, 0.05
FEWEST_HARMLESS = 50


@dataclass
class Loop:
    log: Log
    texts: list[str]
    scores: Floats
    labels: Bools

    @classmethod
    def of(cls, log: Log) -> Self:
        return cls(
            log, log.texts, log.frame["score"].to_numpy(), log.frame["label"].to_numpy() == 1
        )

    def with_nothing_to_repair(self, seed: int) -> Self:
        random = np.random.default_rng(seed)
        order = random.permutation(len(self.scores))
        texts, scores = [self.texts[at] for at in order], self.scores[order]
        return replace(self, texts=texts, scores=scores, labels=random.random(len(order)) < scores)

    def labelled(self, **options: Any) -> pl.DataFrame:
        rows = self.log.frame.drop("label")
        rows = rows.with_columns(text=pl.Series(self.texts), score=self.scores)
        drawn = evenhand.sample(data=rows, **options, **self.log.grouping)
        return drawn.rows.with_columns(label=self.labels[drawn.positions] * 1)

    def run(self, seed: int, folder: Path) -> dict[str, Any]:
        grouping = self.log.grouping
        first = self.labelled(scores="score", size=FIRST_ROUND, favour="both", seed=seed)
        options = {"recall_budget": REPAIR_BUDGET, "seed": seed, "out": folder, **grouping}
        repair = evenhand.repair(data=first, scores="score", **options)
        found: dict[str, Any] = {"repair": repair.verdict.outcome}
        if not repair.has_model:
            return found
        sides = {"before_scores": "score", "after_model": folder / "model"}
        both = self.labelled(size=SECOND_ROUND, add_to=first, seed=seed, **sides)
        gate = evenhand.gate(data=both, **sides, **grouping)
        flags = np.array(repair.model.predict(self.texts, scores=self.scores)) == 1
        is_new = ~np.isin(np.arange(len(flags)), first["evenhand_row"].to_numpy() - 1)
        old, new = (self.truth(each, is_new) for each in (self.scores > 0.5, flags))
        return found | {
            "gate": gate.outcome,
            "open": [each.name for each in gate.ruling.proof.not_ruled_out],
            "is_better": new[0] < old[0] and new[1] >= (1 - GATE_BUDGET) * old[1],
            "rates": [*old, *new],
        }

    def truth(self, flags: Bools, is_new: Bools) -> tuple[float, float]:
        """The worst FPR, and the recall of all rows.

        The first round took more of the flagged rows, so the rest are weighted back to the log's
        share of each label, old decision and group.
        """
        members, labels = self.log.outcomes[..., 1].any(axis=2), self.labels
        marks = np.column_stack([members, labels, self.scores > 0.5])
        kinds = marks @ 2 ** np.arange(marks.shape[1])
        stood_for = np.bincount(kinds) / np.bincount(kinds, is_new).clip(min=1)
        weights = stood_for[kinds] * is_new
        harmless = members & ~labels[:, None]
        harmless = harmless[:, harmless.sum(axis=0) >= FEWEST_HARMLESS]
        fprs = rates(np.column_stack([(weights * flags) @ harmless, weights @ harmless]))
        return fprs.max(), np.average(flags[labels], weights=weights[labels])


def summary(runs: list[dict[str, Any]]) -> str:
    passed = [each for each in runs if each.get("gate") == "pass"]
    lines = [
        f"repair: {dict(Counter(each['repair'] for each in runs))}",
        f"gate: {dict(Counter(each['gate'] for each in runs if 'gate' in each))}",
        f"not ruled out: {dict(Counter(name for e in runs for name in e.get('open', ())))}",
        f"truly better: {sum(each.get('is_better', False) for each in runs)}",
        f"passed and truly better: {sum(each['is_better'] for each in passed)} of {len(runs)}",
    ]
    for name, own in (("written", [each for each in runs if "rates" in each]), ("passed", passed)):
        if own:
            old_fpr, old_recall, fpr, recall = np.mean([each["rates"] for each in own], axis=0)
            lines.append(
                f"{name}: worst FPR {old_fpr:.1%} to {fpr:.1%}, "
                f"recall {old_recall:.1%} to {recall:.1%}"
            )
    return "\n".join(f"  {line}" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--data", nargs="+", default=["hateval", "davidson"])
    parser.add_argument("--nothing-to-repair", action="store_true")
    options = parser.parse_args()
    for name in options.data:
        loop, runs = Loop.of(read(name)), []
        for seed in range(options.runs):
            own = loop.with_nothing_to_repair(seed) if options.nothing_to_repair else loop
            with tempfile.TemporaryDirectory() as folder:
                runs.append(own.run(seed, Path(folder, "repair")))
        print(f"{name}\n{summary(runs)}", flush=True)


if __name__ == "__main__":
    main()
