"""The correction that `repair` puts on top of a frozen model.

Log-odds have a column for each output. Many classes have one each. A task with two sides has one,
or else two: for the texts that the frozen model does not flag, and for those that it does.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors.numpy import load_file, save
from scipy.special import expit

from evenhand.arrays import Bools, Floats, Ints
from evenhand.models.ngram_index import lengths_of
from evenhand.models.ngrams import slices_of
from evenhand.models.repair.lexicon import Lexicon, Reading
from evenhand.models.repair.misspellings import Speller
from evenhand.models.repair.score_scale import softened

_FILE = "correction.safetensors"
_CHARACTERS_IN_BATCH = 4_000_000


@dataclass(frozen=True)
class Cuts:
    """The risks at which one tier's decisions change. None changes none."""

    keep: float | None = None
    """A text that the frozen model flags stays flagged if its risk is above this."""
    add: float | None = None
    """A text that it does not flag becomes flagged if its risk is above this."""


@dataclass(frozen=True)
class Risks:
    """For each text, on the scale of log-odds."""

    plain: Floats
    cautious: Floats
    """At least `plain`: it also reads words that may be in disguise."""
    is_familiar: Bools

    def take(self, rows: Ints) -> Self:
        return type(self)(self.plain[rows], self.cautious[rows], self.is_familiar[rows])

    def against_cuts(self, tier: int, before: Ints, above: Bools) -> Floats:
        """The risks to compare with one tier's cuts: infinite where the decision is settled.

        `before` is how many tiers the frozen model flags each text at, and `above` marks the texts
        that end up flagged at a higher tier. A text rises by one tier at most.
        """
        to_keep = np.where(self.is_familiar & ~above, self.cautious, np.inf)
        to_add = np.where(self.is_familiar & (before == tier), self.plain, -np.inf)
        return np.where(before > tier, to_keep, to_add)

    def at_one_cut(self, before: Ints) -> Floats:
        """The risks as the lowest tier reads them, for a control that is as hard to fool."""
        far = np.abs(self.cautious).max() + 1
        return self.against_cuts(0, before, before < 0).clip(-far, far)

    def tiers_reached(self, before: Ints, cuts: Sequence[Cuts]) -> Ints:
        """`cuts` are for each tier, from the lowest."""
        reached = np.zeros_like(before)
        for tier in reversed(range(len(cuts))):
            risks = self.against_cuts(tier, before, reached > 0)
            reached += flags_after(risks, before > tier, cuts[tier])
        return reached


def flags_after(risks: Floats, flags: Bools, cuts: Cuts) -> Bools:
    keep, add = (
        -np.inf if cuts.keep is None else cuts.keep,
        np.inf if cuts.add is None else cuts.add,
    )
    return np.asarray(risks > np.where(flags, keep, add))


@dataclass(frozen=True)
class Weights:
    """Log-odds from the frozen model's and from a text's features."""

    base: Floats
    """The weight of the frozen model's log-odds: one for all the outputs, or one for each."""
    features: Floats
    """Features × outputs."""
    offsets: Floats
    cues: Floats
    """Features × groups: what marks a text as each group's."""
    cue_offsets: Floats
    cue_amounts: Floats
    """Groups × outputs: what is added for a text that is surely the group's."""

    @classmethod
    def without_cues(cls, base: float, features: Floats, offsets: Floats) -> Self:
        cues, amounts = np.empty((len(features), 0)), np.empty((0, len(offsets)))
        return cls(np.full(1, float(base)), features, offsets, cues, np.empty(0), amounts)

    def log_odds(self, base: Floats, reading: Reading) -> Floats:
        used = self.cue_amounts.any(axis=1)
        cues = expit(reading @ self.cues[:, used] + self.cue_offsets[used])
        own = reading @ self.features + cues @ self.cue_amounts[used]
        return np.asarray(self.base * softened(base) + own + self.offsets)


@dataclass(frozen=True, eq=False)
class Correction:
    """Where a class means flagged, no weight is negative: added words cannot lower a risk."""

    lexicon: Lexicon
    weights: Weights
    cuts: Sequence[Cuts] = ()
    """For each of the user's thresholds, from the lowest. Many classes have none."""
    risky_words: Sequence[str] = ()
    """Those that it looks for in disguise, the riskiest first."""

    def risks(self, base: Floats, before: Ints, texts: Sequence[str]) -> Risks:
        """`base` is the frozen model's log-odds, and `before` the tiers that it flags at."""
        log_odds, is_familiar = self.log_odds(base, texts)
        plain = np.where(before > 0, log_odds[:, -1], log_odds[:, 0])
        risks = Risks(plain, plain.copy(), is_familiar)
        # Only a text that is about to lose a flag needs the slower second reading.
        doubtful = np.flatnonzero(risks.tiers_reached(before, self.cuts) < before)
        respelled = [self._speller.respelled(texts[at]) for at in doubtful.tolist()]
        second = self.log_odds(base[doubtful], respelled)[0][:, -1]
        risks.cautious[doubtful] = np.maximum(risks.plain[doubtful], second)
        return risks

    def log_odds(self, base: Floats, texts: Sequence[str]) -> tuple[Floats, Bools]:
        """The corrected log-odds, and whether each text is like the labelled ones."""
        log_odds = np.empty((len(texts), len(self.weights.offsets)))
        is_familiar = np.empty(len(texts), dtype=bool)
        for rows in slices_of(lengths_of(texts) + 1, _CHARACTERS_IN_BATCH) if texts else ():
            reading = self.lexicon.reading(texts[rows])
            log_odds[rows] = self.weights.log_odds(base[rows], reading)
            is_familiar[rows] = self.lexicon.is_familiar(reading)
        return log_odds, is_familiar

    @cached_property
    def _speller(self) -> Speller:
        return Speller(self.lexicon.words, self.risky_words)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def write(self, folder: Path) -> dict[str, Any]:
        risky = np.array([self.lexicon.words[word] for word in self.risky_words], dtype=np.int64)
        arrays = {name: np.ascontiguousarray(each) for name, each in vars(self.weights).items()}
        (folder / _FILE).write_bytes(save(arrays | {"risky_words": risky}))
        return {"cuts": [asdict(each) for each in self.cuts], **self.lexicon.write(folder)}

    @classmethod
    def read(cls, folder: Path, settings: dict[str, Any]) -> Self:
        arrays, lexicon = load_file(folder / _FILE), Lexicon.read(folder, settings)
        words = list(lexicon.words)
        risky = [words[at] for at in arrays.pop("risky_words")]
        return cls(lexicon, Weights(**arrays), [Cuts(**each) for each in settings["cuts"]], risky)
