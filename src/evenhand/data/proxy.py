"""How a proxy, a cheap label that every row has, divides the strata of a partly labelled log.

This is post-stratified prediction-powered inference. The proxy says only which rows are alike, and
people's labels say what those rows are, so a wrong proxy cannot bias a rate. No division looks at
what a label is, only at whether a row has one.

A proxy's values are cut into bands, and each is known by the lowest value in it. NaN is no answer.
"""

import numpy as np

from evenhand.arrays import Bools, Floats, Ints, crossed, numbered, sums_by

# The shares of the rows that lie below each band. They crowd at the ends, where the few rows are
# that a proxy sets apart from the rest.
_QUANTILES = np.append(0, 1 / (1 + np.exp(-np.linspace(-5, 5, 41))))
_LABELS_EXPECTED, _LABELS_FOUND = 5, 2
"""A part of a stratum stands alone only if it can expect this many labels, and has this many."""
_CLEAR_Z = 3.5


def band_starts(values: Floats, counts: Ints) -> Floats:
    """From a proxy's distinct values and their rows. If the values are few, each is a band."""
    order = np.argsort(values)
    if len(values) <= len(_QUANTILES):
        return values[order]
    shares = counts[order].cumsum() / counts.sum()
    return np.unique(values[order][shares.searchsorted(_QUANTILES, "right")])


def banded(values: Floats, starts: Floats) -> Floats:
    bands = np.maximum(starts.searchsorted(values, "right") - 1, 0)
    return np.where(np.isnan(values), np.nan, starts[bands])


def band_numbers(proxy: Floats) -> Ints:
    """In rising order, with no answer as the first."""
    return numbered(np.nan_to_num(proxy, nan=-np.inf))


def labelling_steps(
    strata: Ints, decisions: Ints, bands: Ints, rows: Floats, is_labelled: Bools
) -> Ints:
    """Numbers the runs of bands that were labelled at one rate. All 0 if the proxy had no say.

    People often check the rows on which a judge disputes the model. Those labels must not stand for
    the other rows, however few of those have a label.
    """
    steps, size = np.zeros_like(strata), bands.max() + 1
    while True:
        cells = crossed(strata, steps)
        labels = rows * is_labelled
        shares = (sums_by(cells, labels) / np.maximum(sums_by(cells, rows), 1))[cells]
        runs = crossed(decisions, steps)
        surplus, variance = (
            sums_by(runs * size + bands, each, (runs.max() + 1) * size).reshape(-1, size).cumsum(1)
            for each in (labels - rows * shares, rows * shares * (1 - shares))
        )
        # The variance of the surplus of labels below each cut, given the run's total.
        variance *= 1 - variance / np.maximum(variance[:, -1:], 1e-9)
        clarity = surplus**2 / (variance + 1)
        cuts = np.where(clarity.max(axis=1) > _CLEAR_Z**2, clarity.argmax(axis=1), size)[runs]
        if not (bands > cuts).any():
            return steps
        steps = np.where(bands > cuts, cuts + 1, steps)


def divided(strata: Ints, bands: Ints, rows: Floats, is_labelled: Bools) -> Ints:
    """Each stratum, cut into runs of neighbouring bands that each have enough labels."""
    size, labels = bands.max() + 1, rows * is_labelled
    large = np.flatnonzero(sums_by(strata, labels) >= 2 * _LABELS_EXPECTED)
    inside = np.flatnonzero(np.isin(strata, large))
    places = large.searchsorted(strata[inside]) * size + bands[inside]
    tables = (sums_by(places, each[inside], len(large) * size) for each in (rows, labels))
    is_start = np.zeros((len(large), size), dtype=bool)
    for at, counts in enumerate(zip(*(each.reshape(-1, size) for each in tables), strict=True)):
        is_start[at, _cuts(*counts)] = True
    parts = np.zeros_like(strata)
    parts[inside] = is_start.cumsum(axis=1).ravel()[places]
    return crossed(strata, parts)


def strata_by_proxy(
    strata: Ints, decisions: Ints, proxy: Floats, rows: Floats, is_labelled: Bools
) -> tuple[Ints, bool]:
    """The finer strata, and whether the proxy had a say in which rows got a label."""
    bands = band_numbers(proxy)
    steps = labelling_steps(strata, decisions, bands, rows, is_labelled)
    return divided(crossed(strata, steps), bands, rows, is_labelled), bool(steps.any())


def _cuts(rows: Floats, labels: Floats) -> list[int]:
    """The bands at which one stratum's parts start. Each cut halves a part as nearly as it can."""
    expected = np.append(0, rows.cumsum()) * labels.sum() / rows.sum()
    found = np.append(0, labels.cumsum())
    # Each part adds about one label's worth of noise, which a useless proxy does not win back.
    least_to_cut = 2 * np.sqrt(labels.sum())
    cuts, parts = [], [(0, len(rows))]
    while parts:
        start, stop = parts.pop()
        if expected[stop] - expected[start] < least_to_cut:
            continue
        lesser = np.minimum(
            expected[start:stop] - expected[start], expected[stop] - expected[start:stop]
        )
        cut = start + int(lesser.argmax())
        fewest = min(found[cut] - found[start], found[stop] - found[cut])
        if lesser.max() >= _LABELS_EXPECTED and fewest >= _LABELS_FOUND:
            cuts.append(cut)
            parts += [(start, cut), (cut, stop)]
    return cuts
