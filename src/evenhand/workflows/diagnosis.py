"""Why an audited classifier flags harmless texts."""

import zlib
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.arrays import Bools, Ints
from evenhand.data.membership import Membership
from evenhand.data.splits import text_key
from evenhand.data.table import Column
from evenhand.groups.identity import read_terms
from evenhand.metrics.causes.drivers import Driver, Flagger, Suspects
from evenhand.metrics.causes.identity_probe import TERMS, IdentityProbe, probe_identities
from evenhand.metrics.causes.slices import SliceSearch, find_slices
from evenhand.metrics.causes.terms import surprise, words_in
from evenhand.progress import step
from evenhand.workflows.decisions import Decisions

MAX_TEXTS = 50_000
_MAX_GROUPS = 12
_MAX_PROBED = 200


@dataclass(frozen=True)
class Diagnosis:
    harmless_texts: int
    """How many distinct ones were searched."""
    words: list[Driver]
    """For all rows together."""
    words_by_group: dict[str, list[Driver]]
    slices: SliceSearch
    identity_probe: IdentityProbe | None
    """None without a model to ask."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def diagnose(
    texts: list[str],
    labels: Column,
    decided: Decisions,
    groups: Membership,
    terms: Path | None = None,
) -> Diagnosis | None:
    """None where no class means flagged. A file of `terms` replaces the identity probe's own."""
    flagged = decided.scheme.flagged
    if not flagged.any():
        return None
    truth = decided.scheme.encode(labels)
    probed = [*dict.fromkeys(chain(*read_terms(terms).values()))] if terms else TERMS
    score, threshold = decided.scorer, decided.threshold
    flag: Flagger | None = None if score is None else lambda each: score(each) > threshold
    with step("Looking for causes"):
        rows = _distinct_in_random_order(texts, ~flagged[truth])
        harmless, is_flagged = [texts[row] for row in rows], flagged[decided.classes[rows]]
        words = [words_in(text) for text in harmless]
        suspects = Suspects(harmless, words, is_flagged)
        groups = groups.take(rows)
        members = {name: groups.in_any([name]) for name in groups.names}
        excess = surprise(map(np.flatnonzero, members.values()), is_flagged)
        worst = [groups.names[at] for at in np.argsort(-excess, kind="stable")[:_MAX_GROUPS]]
        return Diagnosis(
            len(rows),
            suspects.drivers(np.ones(len(rows), dtype=bool), flag),
            {name: suspects.drivers(members[name], flag) for name in worst},
            find_slices(words, is_flagged),
            None if score is None else probe_identities(score, threshold, probed[:_MAX_PROBED]),
        )


def _distinct_in_random_order(texts: list[str], among: Bools) -> Ints:
    """Copies of a text would confirm each other. By a hash, the file's order is of no account."""
    firsts: dict[bytes, int] = {}
    for row in np.flatnonzero(among).tolist():
        firsts.setdefault(text_key(texts[row]).encode(errors="replace"), row)
    order = sorted(firsts, key=lambda key: (zlib.crc32(key), key))[:MAX_TEXTS]
    return np.array([firsts[key] for key in order], dtype=np.int64)
