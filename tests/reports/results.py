"""Results with counts that are known by hand."""

from dataclasses import replace

import numpy as np
from planted import predicted

from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.stats.audit import measure
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits
from evenhand.stats.verdict import judge
from evenhand.workflows.audit.api import AuditResult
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


def judged(run, before, after, kept=""):
    """`run`, had its models made these counts. The first group is the minority."""
    (membership, truth, old), new = _rows(before), _rows(after)[2]
    gap = Gap("fpr", membership.names[:1])
    pair = predicted(membership, _SCHEME, truth, old, new)
    audits = [measure(each, gap) for each in pair]
    verdict = judge(*pair, gap, Limits(), pair[0], kept)
    evaluation = replace(
        run.evaluation, before=audits[0], after=audits[1], control=audits[0], verdict=verdict
    )
    return replace(run, evaluation=evaluation)


def _rows(groups):
    rows = []
    for code, (flagged, harmless, caught, harmful) in enumerate(groups.values()):
        rows += [(code, 0, at < flagged) for at in range(harmless)]
        rows += [(code, 1, at < caught) for at in range(harmful)]
    codes, truth, flags = np.array(rows, dtype=np.int64).T
    return Membership.exclusive(list(groups), codes), truth, flags
