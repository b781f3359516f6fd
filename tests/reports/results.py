"""Results with counts that are known by hand."""

from dataclasses import replace

import numpy as np
from planted import predicted

from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.stats.audit import measure
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits
from evenhand.workflows.audit.result import AuditResult
from evenhand.workflows.provenance import Provenance

MARKUP = '<u x="1">&amp;[red]**{{ 7 }}**\x07'
SHOWN = r'<u x="1">&amp;[red]**{{ 7 }}**\x07'

_SCHEME = LabelScheme((0, 1), (1,))


def audit_run(**groups):
    """Each group is (wrongly flagged, harmless rows, caught, rows to flag)."""
    membership, truth, flags = _rows(groups)
    gap = Gap("fpr")
    (rows,) = predicted(membership, _SCHEME, truth, flags)
    audit = measure(rows, gap, minority_is_fixed=False)
    provenance = Provenance("forum.csv", "0" * 64, {"name": "a column"})
    return AuditResult(**vars(audit), provenance=provenance, predictions=rows)


def judged(result, before, after, kept=""):
    """`result`, had its models made these counts. The first group is the minority."""
    (membership, truth, old), new = _rows(before), _rows(after)[2]
    gap = Gap("fpr", membership.names[:1])
    pair = predicted(membership, _SCHEME, truth, old, new)
    evaluation = Evaluation(*pair, gap, Limits(), kept=kept, at_new_recall=pair[0])
    return with_run(result, evaluation=evaluation)


def with_run(result, /, **changes):
    return replace(result, run=replace(result.run, **changes))


def with_comparison(result, **changes):
    return replace(result, comparison=replace(result.comparison, **changes))


def _rows(groups):
    rows = []
    for code, (flagged, harmless, caught, harmful) in enumerate(groups.values()):
        rows += [(code, 0, at < flagged) for at in range(harmless)]
        rows += [(code, 1, at < caught) for at in range(harmful)]
    codes, truth, flags = np.array(rows, dtype=np.int64).T
    return Membership.exclusive(list(groups), codes), truth, flags
