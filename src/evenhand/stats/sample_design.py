"""What a report says of how its rows were sampled, and of the rates that they cannot give."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evenhand.data.predictions import Predictions
from evenhand.errors import listing, shorten
from evenhand.spelling import both_spellings
from evenhand.stats.harm import RATE_NAMES
from evenhand.stats.rates import GroupRates

_QUEUE_FLAG_RATE, _QUEUE_FPR = 0.55, 0.25
_NEARLY_ALL = 0.98


@dataclass(frozen=True)
class SampleDesign:
    """How the rows were sampled."""

    weighted: bool
    strata: int | None
    """How many have a labelled row."""
    clustered: bool
    partly_labelled: bool
    unlabelled_rows: int
    effective_rows: int
    """Kish's: what the weights alone leave of the labelled rows. Each rate has its own, too."""

    def stands_for_more(self, rows: int) -> bool:
        """Whether some labelled rows count for more than others, or the whole log was given."""
        return self.partly_labelled or self.effective_rows < rows

    @classmethod
    def of(cls, sample: Predictions) -> Self | None:
        if not sample.has_design:
            return None
        sample = sample.by_cluster or sample
        rest = sample.unlabelled
        return cls(
            sample.weights is not None,
            None if sample.strata is None else len(np.unique(sample.strata)),
            sample.clusters is not None,
            sample.is_partly_labelled,
            int(rest.sizes.sum()) if rest else 0,
            round(sample.mass.sum() ** 2 / sample.squared_mass.sum()),
        )


def every_row(sample: Predictions) -> Predictions:
    """The labelled rows and the others as one sample, for the rates that need no label."""
    sample = sample.by_cluster or sample
    assert sample.unlabelled is not None
    if not sample.is_partly_labelled:
        return Predictions.pooled([sample, sample.unlabelled.take(sample.unknown_rows)])
    log = Predictions.pooled([sample, sample.unlabelled])
    return replace(log, weights=np.ones(len(log)), squared_weights=None, strata=None)


def unknown_warnings(
    groups: Mapping[str, GroupRates], overall: GroupRates, main_rate: str
) -> Iterator[str]:
    named = {f'"{shorten(name, 30)}"': each for name, each in groups.items()}
    for rate in ("fpr", "recall") if main_rate == "fpr" else (main_rate,):
        ranges = [
            f"{bounds['low']:.1%} to {bounds['high']:.1%} in {name}"
            for name, each in ({"all rows": overall} | named).items()
            if (bounds := (each.bounds or {}).get(rate))
        ]
        if ranges:
            yield (
                f"The {RATE_NAMES[rate]} cannot be known where no labelled row stands for some of "
                f"the rows, and is left out of the gaps and limits. It could be anything from "
                f"{listing(ranges, 6)}."
            )


def looks_like_queue(overall: GroupRates, design: SampleDesign | None) -> bool:
    """No model in use flags most of its traffic and a quarter of what is harmless.

    Weights are taken on trust, except that none can make flagged rows stand for unflagged ones.
    """
    flagged, fpr = overall.flag_rate, overall.fpr
    if not (flagged and fpr) or fpr.low <= _QUEUE_FPR:
        return False
    if design and design.stands_for_more(overall.rows):
        return fpr.value >= _NEARLY_ALL
    return flagged.value > _QUEUE_FLAG_RATE


def queue_warnings(overall: GroupRates, design: SampleDesign | None) -> list[str]:
    flagged, fpr = overall.flag_rate, overall.fpr
    if not (flagged and fpr and looks_like_queue(overall, design)):
        return []
    return [
        f"These rows look like a review queue: {flagged.value:.0%} of them were flagged, and "
        f"{fpr.value:.0%} of the harmless ones. If flagged rows were likelier to get a label, "
        "the false positive rates and recalls here are far too high. Then say how many rows each "
        f"stands for ({both_spellings('--weight')}), or audit or gate the whole log, with the "
        f"other labels blank ({both_spellings('--partly-labelled')})."
    ]
