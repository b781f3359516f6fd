"""About how many more labels, of which rows, would settle the tests that were not passed."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from evenhand.arrays import Bools, Floats
from evenhand.stats.harm import LimitedRate
from evenhand.stats.intervals import POWER, about, z_value
from evenhand.stats.noninferiority import CRITICAL_Z, MISSED_UNITS, NonInferiorityTest
from evenhand.stats.paired import PairedRows, Role

_MOST_LABELS = 1_000_000
_GROWTHS = np.geomspace(1.1, 1e5, 300)
_FAILING_Z = {"overall": z_value(0.0075), "group": z_value(0.002)}
"""About how many standard errors past a limit count as beyond noise."""
_USUAL_CHANGE = 0.25
"""How far apart two similar models truly are, as a share of the margin."""
_CLEAR_Z = 2
_ROWS_TO_TRUST = 50
_FIRST_LABELS = 20
"""For a kind of row that has none."""


@dataclass(frozen=True)
class LabelRequest:
    labels: int
    kind: Literal["any", "changed", "missing", "unrepresented"]
    """Which rows: "any" that are picked as the labelled ones were; those of a log whose decision
    "changed"; those with the label that is "missing", without which the rate has no rows; or those
    that are "unrepresented" by any labelled row."""
    limited: LimitedRate
    """The rate that they are for, and so whose rows they are."""


def labels_to_settle(tests: Mapping[LimitedRate, NonInferiorityTest]) -> list[LabelRequest]:
    """Enough for a pass or a failure about four times in five. Empty if labels cannot do it."""
    requests, failures = [], []
    for limited, test in tests.items():
        own, would_fail = _requests_for(limited, test, POWER ** (1 / len(tests)))
        requests += [(each, test.inside) for each in own]
        failures += [own] * would_fail
    if not requests:
        return []
    rows = next(iter(tests.values())).rows
    # One failure settles the gate, while a pass needs every test.
    choices = [_without_overlap(rows, requests), *failures]
    cheapest = min(choices, key=lambda choice: sum(each.labels for each in choice))
    # A log may have no more changed rows than were asked for, so that number is not rounded.
    return [e if e.kind == "changed" else replace(e, labels=about(e.labels)) for e in cheapest]


def labels_for_unlabelled(tests: Iterable[NonInferiorityTest]) -> int:
    """How many rows, picked at random, would pass a new classifier that is as good as the old.

    The tests are of rows that are labelled by the old decisions. Half of the changed rows are taken
    to be harmless, and half not.
    """
    needed = [0.0]
    for test in tests:
        rows = test.rows
        traffic = float(rows.mass.sum())
        room = _room(replace(test, inside=test.inside & rows.is_labelled)) / traffic
        churn = float(rows.mass @ (test.inside & rows.is_changed)) / traffic / 2
        needed += [_rows_to_pass(churn, room)] if room > 0 else []
    return about(max(needed))


def _rows_to_pass(churn: float, room: float) -> float:
    """Where a share `churn` of the rows change, as often for the better as for the worse."""
    return (CRITICAL_Z + z_value(1 - POWER)) ** 2 * churn / room**2 + MISSED_UNITS / room


def _without_overlap(
    rows: PairedRows, requests: list[tuple[LabelRequest, Bools]]
) -> list[LabelRequest]:
    """Labels for all rows also serve each group, as far as they fall in it."""
    kept = []
    for kind in ("unrepresented", "missing", "any", "changed"):
        own = [pair for pair in requests if pair[0].kind == kind]
        overall = [each for each, _ in own if each.limited.scope == "overall"]
        most = max(overall, key=lambda each: each.labels, default=None)
        kept += [most] if most else []
        pool = rows.roles == Role.UNREPRESENTED if kind == "unrepresented" else rows.is_labelled
        pool = rows.is_changed if kind == "changed" else pool
        for request, inside in own:
            share = rows.count(pool & inside) / max(rows.count(pool), 1)
            served = most.labels * share if most and kind != "missing" else 0
            if request.limited.scope != "overall" and request.labels > served + 1:
                kept.append(replace(request, labels=round(request.labels - served)))
    return kept


def _requests_for(
    limited: LimitedRate, test: NonInferiorityTest, power: float
) -> tuple[list[LabelRequest], bool]:
    """And whether they would more likely end in a failure than in a pass."""
    rows, requests = test.rows, []
    known = replace(test, inside=test.inside & (rows.roles <= Role.REPRESENTED))
    unrepresented = test.inside & (rows.roles == Role.UNREPRESENTED)
    is_blocked = _room(test) < _room(known) / 2
    # Rows that nothing stands for may well be harmless, and would then count in the FPR's favour.
    are_most = test.margin.rate == "fpr" and rows.mass @ unrepresented > rows.mass @ known.inside
    if (count := rows.count(unrepresented)) and (is_blocked or are_most or known.is_passed):
        wanted = min(count, max(_FIRST_LABELS, count * _labelled_share(rows)))
        requests.append(LabelRequest(round(wanted), "unrepresented", limited))
    if requests and are_most:
        return requests, False
    if requests or is_blocked:
        # Plan for the day when the unknown rows are known.
        test = known
    if test.is_passed or not test.inside.any():
        return requests, False
    if not test.counted.any() or _room(test) <= 0:
        if size := test.margin.size:
            wanted = _rows_to_pass(_usual_churn(test), size)
            requests.append(LabelRequest(round(wanted), "missing", limited))
        return requests, False
    if rows.is_log and (found := _of_changed_rows(limited, test, power)):
        return [*requests, found[0]], found[1]
    # A matched threshold is steadied by the labels of all rows, and not by those of one group.
    is_shared = test.excess().other_noise ** 2 > test.excess().variance / 4
    labelled = rows.count((test.inside | is_shared) & rows.is_labelled)
    growths = _GROWTHS[labelled * (_GROWTHS - 1) <= _MOST_LABELS]
    if settled := _growth_to_settle(limited, test, growths, power, _steadied_variance(test)):
        whose = LimitedRate(limited.rate, "overall") if is_shared else limited
        request = LabelRequest(math.ceil(labelled * (settled[0] - 1)), "any", whose)
        return [*requests, request], settled[1]
    return requests, False


def _of_changed_rows(
    limited: LimitedRate, test: NonInferiorityTest, power: float
) -> tuple[LabelRequest, bool] | None:
    """In a log, nearly all the doubt is about the rows whose decision changed."""
    rows, excess = test.rows, test.excess()
    changed = test.inside & rows.is_changed
    labelled, total = rows.count(changed & rows.is_labelled), rows.count(changed)
    if labelled == total:
        return None
    if labelled < _FIRST_LABELS:
        return LabelRequest(min(total - labelled, 3 * _FIRST_LABELS), "changed", limited), False
    # No label removes the noise of the log itself, which is a sample of the traffic.
    squares = rows.weights * test.margin.excesses(rows) ** 2
    of_the_log = float(rows.rows @ (squares * rows.is_labelled * test.inside))
    of_the_labels = max(excess.variance - of_the_log, 0) + excess.unseen**2
    growths = np.append(_GROWTHS[labelled * _GROWTHS < total], total / labelled)
    if settled := _growth_to_settle(limited, test, growths, power, of_the_labels, of_the_log):
        wanted = min(max(labelled * (settled[0] - 1), _FIRST_LABELS), total - labelled)
        return LabelRequest(math.ceil(wanted), "changed", limited), settled[1]
    return None


def _growth_to_settle(
    limited: LimitedRate,
    test: NonInferiorityTest,
    growths: Floats,
    power: float,
    variance: float,
    lasting: float = 0,
) -> tuple[float, bool] | None:
    """The least of the factors by which the labels must grow, and whether they end in a failure.

    More labels shrink `variance`, and leave the `lasting` variance as it is. The true change is
    taken to lie between the measured one and none, as far as noise could explain the difference.
    """
    excess, room = test.excess(), _room(test)
    measured = excess.measured + room
    beyond_noise = measured**2 - _CLEAR_Z**2 * max(variance, excess.variance)
    prior = max(beyond_noise, (_USUAL_CHANGE * room) ** 2)
    likely = measured * prior / (prior + variance) if prior else 0.0
    added = 1 - 1 / growths
    luck = z_value(1 - power) * np.sqrt(variance * added / growths)
    error, unseen = np.sqrt(lasting + variance / growths), excess.unseen / growths

    limit = 0 if test.margin.rate == "fpr" else room
    failing_z = _FAILING_Z["overall" if limited.scope == "overall" else "group"]
    fails = measured / growths + added * likely - luck > limit + failing_z * error
    # No number of labels settles a change that lies on the margin, so plan for one halfway there.
    expected = measured / growths + added * min(likely, room / 2)
    passes = expected + luck < room - unseen - np.hypot(CRITICAL_Z * error, 2 * unseen)
    enough = np.flatnonzero(passes | fails)
    return (float(growths[enough[0]]), bool(fails[enough[0]])) if len(enough) else None


def _steadied_variance(test: NonInferiorityTest) -> float:
    """A few rows say little of how often decisions change, so they are eked out with the usual."""
    steps, units = test.rows.by_unit(test.rows.weights * test.counted)
    trust = 1 - _ROWS_TO_TRUST / (_ROWS_TO_TRUST + float(units @ (steps > 0)))
    usual = _usual_churn(test) * float(units @ steps**2)
    return trust * test.excess().variance + (1 - trust) * usual


def _usual_churn(test: NonInferiorityTest) -> float:
    """The share of its decisions that a retrain changes."""
    return 0.04 if test.margin.rate == "fpr" else 0.1


def _room(test: NonInferiorityTest) -> float:
    """How far inside the margin the total would be if no decision had changed."""
    return -replace(test, rows=test.rows.unchanged()).excess().measured


def _labelled_share(rows: PairedRows) -> float:
    return rows.count(rows.is_labelled) / float(rows.rows.sum()) if rows.is_log else 0.0
