"""One probe's findings, over all rows and within each label."""

from dataclasses import dataclass

import numpy as np

from evenhand.data.attribute import Attribute
from evenhand.data.dataset import Dataset
from evenhand.metrics.intervals import Estimate
from evenhand.metrics.leakage.probes import (
    Probe,
    ProbeScore,
    Sample,
    fit_probe,
    has_two_groups,
    mean_estimate,
    score_probe,
)

_MAX_ROWS = 20_000


@dataclass(frozen=True)
class Leakage:
    overall: ProbeScore
    by_label: dict[str, ProbeScore]
    """Among rows of one label, which therefore cannot give the group away."""
    within_label_auc: Estimate | None
    """The mean of those AUCs."""


@dataclass(frozen=True)
class Probing:
    """Rows that probes learn from, and rows that they are scored on. Each has one known group."""

    names: tuple[str, ...]
    learned: Dataset
    scored: Dataset

    @classmethod
    def of(cls, learned: Dataset, scored: Dataset) -> "Probing | None":
        """None if no row on one side is in exactly one group."""
        names = Attribute.of(learned).names
        if len(names) < 2:
            return None
        first, second = (_in_one_group(data, names) for data in (learned, scored))
        return cls(names, first, second) if len(first) and len(second) else None

    def frozen(self, full: object, scored: object) -> Leakage:
        """One probe, which learned from `full`: the whole texts."""
        probe = fit_probe(self._sample(self.learned, full), len(self.names))
        held_out = self._sample(self.scored, scored)
        return self._findings(probe, dict.fromkeys(range(self._label_count), probe), held_out)

    def retrained(self, learned: object, scored: object, curved: bool = False) -> Leakage:
        """A probe for all rows and one for each label, which learn from the same view."""
        sample, count = self._sample(self.learned, learned), len(self.names)
        parts = {label: sample.with_label(label) for label in range(self._label_count)}
        probes = {
            label: fit_probe(part, count, curved, balance=True)
            for label, part in parts.items()
            if has_two_groups(part)
        }
        held_out = self._sample(self.scored, scored)
        return self._findings(fit_probe(sample, count, curved), probes, held_out)

    def label_alone(self) -> Leakage:
        one_hot = np.eye(self._label_count)
        return self.frozen(one_hot[self.learned.labels], one_hot[self.scored.labels])

    @property
    def _label_count(self) -> int:
        return len(self.learned.scheme.classes)

    def _sample(self, data: Dataset, view: object) -> Sample:
        return Sample(view, Attribute.of(data, self.names).codes, data.labels)

    def _findings(self, overall: Probe, probes: dict[int, Probe], held_out: Sample) -> Leakage:
        by_label = {
            str(self.scored.scheme.classes[label]): score_probe(probe, part)
            for label, probe in probes.items()
            if has_two_groups(part := held_out.with_label(label))
        }
        within = mean_estimate(score.auc for score in by_label.values())
        return Leakage(score_probe(overall, held_out), by_label, within)


def _in_one_group(data: Dataset, names: tuple[str, ...]) -> Dataset:
    rows = np.flatnonzero(Attribute.of(data, names).codes >= 0)
    return data.take(np.sort(np.random.default_rng(0).permutation(rows)[:_MAX_ROWS]))
