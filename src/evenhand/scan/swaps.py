"""Drawing the texts to swap from the data, and getting a model's decisions on their versions."""

import hashlib
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import chain, compress
from typing import Any, Self

import numpy as np
import polars as pl

from evenhand.arrays import Bools, in_turn, numbered
from evenhand.classifiers.model_classifier import ModelClassifier
from evenhand.data.design import CLUSTER, SAMPLE_COLUMNS, WEIGHT
from evenhand.data.duplicates import text_key
from evenhand.data.groups.identity import has_any
from evenhand.data.groups.identity_lists import are_foreign, infer_in_any_language
from evenhand.data.groups.swapping import Skip, Versions, communities_of, naming_words, versions_of
from evenhand.data.spec import DataSpec
from evenhand.data.splits import units_of
from evenhand.io.reader import Wanted
from evenhand.io.table import Table
from evenhand.progress import step
from evenhand.stats.swaps import SwapEffect, SwappedFlags

_READ_FOR_EACH = 10
"""How many texts are read for each one wanted. Many cannot be swapped, and some kinds are rare."""
_BATCH = 2000


@dataclass
class _Source:
    """A distinct text. Its copies count as one text, with their mean weight."""

    text: str
    cluster: int
    copies: int = 0
    total_weight: float = 0


@dataclass(frozen=True)
class SwapPlan:
    """Everything that will be scored, known before the model is asked anything."""

    drawn: list[tuple[_Source, Versions]]
    rows_naming: int
    """How many of the data's rows hold a word for a community."""
    texts_read: int
    """How many distinct ones of those were tried."""
    skipped: Counter[Skip]

    @classmethod
    def of(cls, spec: DataSpec, most: int) -> Self:
        """At most `most` swaps, shared evenly among the kinds, and then among their communities."""
        sources, rows = _sources(spec, _READ_FOR_EACH * most)
        by_kind: dict[str, dict[str, list[tuple[_Source, Versions]]]] = defaultdict(dict)
        skipped = Counter[Skip]()
        with step("Swapping communities", len(sources)) as advance:
            for source, is_foreign in zip(
                sources, are_foreign([each.text for each in sources]), strict=True
            ):
                found = Skip.LANGUAGE if is_foreign else versions_of(source.text)
                if isinstance(found, Skip):
                    skipped[found] += 1
                for each in () if isinstance(found, Skip) else found:
                    by_kind[each.kind].setdefault(each.source, []).append((source, each))
                advance(1)
        queues = [in_turn(each.values()) for each in by_kind.values()]
        return cls(in_turn(queues)[:most], rows, len(sources), skipped)

    @cached_property
    def texts(self) -> list[str]:
        """Each version, once."""
        return [*dict.fromkeys(chain.from_iterable(each.texts for _, each in self.drawn))]

    def ask(self, classifiers: Sequence[ModelClassifier]) -> tuple[Self, list[dict[str, bool]]]:
        """The plan without the swaps that lack an answer, and each classifier's decisions."""
        flags: list[dict[str, bool]] = [{} for _ in classifiers]
        with step("Scoring the swapped texts", len(self.texts)) as advance:
            for start in range(0, len(self.texts), _BATCH):
                texts = self.texts[start : start + _BATCH]
                chunk = _as_chunk(texts, classifiers[0].column)
                if (reasons := classifiers[0].unanswered(chunk)) is not None:
                    chunk = _as_chunk([*compress(texts, reasons.is_null())], classifiers[0].column)
                for own, classifier in zip(flags, classifiers, strict=True) if len(chunk) else ():
                    own.update(
                        zip(chunk.frame[:, 0], _flags(classifier, chunk).tolist(), strict=True)
                    )
                advance(len(texts))
        answered = [each for each in self.drawn if all(x in flags[0] for x in each[1].texts)]
        return replace(self, drawn=answered), flags

    def by_kind(self, flags: dict[str, bool]) -> Iterator[SwappedFlags]:
        for kind in sorted({each.kind for _, each in self.drawn}):
            sources, texts = zip(*(x for x in self.drawn if x[1].kind == kind), strict=True)
            names = communities_of(kind)
            clusters = np.array([each.cluster for each in sources])
            yield SwappedFlags(
                kind,
                names,
                np.array([[flags.get(x.by_community.get(n)) for n in names] for x in texts], float),
                np.array([[flags[each.shortest], flags[each.longest]] for each in texts], float),
                np.array([names.index(each.source) for each in texts]),
                np.array([each.total_weight / each.copies for each in sources]),
                # Texts that differ only in their community have the same versions.
                units_of(
                    [each.frame for each in texts],
                    numbered(clusters) if clusters.any() else None,
                ),
            )


@dataclass(frozen=True)
class Pair:
    """A text that is flagged when it names one community, and not when it names another."""

    community: str
    flagged: str
    other: str
    not_flagged: str


@dataclass(frozen=True)
class SwapRun:
    """The swaps at one tier: what they found, which texts they used, and what they cost."""

    effects: dict[str, SwapEffect]
    """The surest difference first."""
    pairs: list[Pair]
    rows_naming: int
    """How many rows hold a word for a community."""
    texts_read: int
    """How many distinct ones of those were tried."""
    skipped: dict[str, int]
    """How many of those could not be swapped, for each reason."""
    swaps: int
    """How many were drawn from the rest. A text counts once for each kind that is swapped in it."""
    unanswered: int
    """How many of the swaps were left out, because a hosted model missed one of the versions."""
    texts_scored: int
    calls: int | None
    """The requests that the swaps made to a hosted model."""

    @property
    def named(self) -> list[str]:
        return [name for name, each in self.effects.items() if each.stands_out]

    def to_dict(self) -> dict[str, Any]:
        """The audit's keys for it. No text is among them."""
        run = {key: each for key, each in vars(self).items() if key not in ("effects", "pairs")}
        effects = {n: asdict(e) | {"stands_out": e.stands_out} for n, e in self.effects.items()}
        return {"swaps": effects, "swap_run": {"named": self.named, **run}}


def _sources(spec: DataSpec, most: int) -> tuple[list[_Source], int]:
    """Texts that hold a word for a community, in a random order, and how many rows do.

    The order is that of a hash of the text. So the file's order makes no difference, and a log that
    has grown gives mostly the same texts, whose answers are cached.
    """
    wanted = Wanted([spec.text, *spec.design.names], SAMPLE_COLUMNS, keeps_others=False)
    kept, rows = dict[bytes, _Source](), 0
    for chunk in filter(len, spec.chunks(wanted)):
        design = spec.as_sampled(chunk).design.read(chunk)[0]
        weights = design.get(WEIGHT, pl.ones(len(chunk), eager=True)).to_numpy()
        clusters = design.get(CLUSTER, pl.zeros(len(chunk), pl.Int64, eager=True)).to_numpy()
        texts = chunk.column(spec.text, "--text").texts()
        groups = infer_in_any_language(texts)
        is_naming = groups.in_any(groups.names) | has_any(pl.Series(texts), naming_words())
        for row in np.flatnonzero(is_naming & (weights > 0)).tolist():
            key = hashlib.sha256(text_key(texts[row]).encode(errors="replace")).digest()
            source = kept.setdefault(key, _Source(texts[row], clusters[row]))
            source.text, source.cluster = (
                min(source.text, texts[row]),
                min(source.cluster, clusters[row]),
            )
            source.copies += 1
            source.total_weight += weights[row]
            rows += 1
        kept = dict(heapq.nsmallest(most, kept.items()))
    return [*kept.values()], rows


def _as_chunk(texts: list[str], column: str) -> Table:
    return Table(pl.DataFrame({column: texts}, {column: pl.String}), "", np.arange(len(texts)))


def _flags(classifier: ModelClassifier, chunk: Table) -> Bools:
    decisions = classifier.outputs(chunk).decisions.to_numpy()
    return np.asarray(classifier.match.scheme.flagged[decisions])
