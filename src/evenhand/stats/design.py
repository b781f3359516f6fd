"""How a sample was drawn, and what that does to the noise in its rates.

Variances are those of survey statistics: linearised, and as if drawn with replacement. Each
becomes an effective sample size (Korn and Graubard, 1998), from which the usual intervals follow.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from evenhand.arrays import Bools, Floats, Ints, crossed, numbered, sums_by
from evenhand.data.predictions import Predictions
from evenhand.stats.intervals import ratio

_MAX_NUMBERS = 10_000_000
_CLUSTERS_DRAWN = 1000


@dataclass(frozen=True)
class Design:
    """A sample's rows, merged into an entry for each cell, stratum and cluster that occurs."""

    cells: Ints
    strata: Ints
    clusters: Ints | None
    rows: Floats
    weights: Floats
    """The sum of the rows' weights, on a scale where the mean row has 1."""
    squares: Floats
    """The sum of their squares."""
    log_rows: Floats | None
    """Each stratum's rows in a partly labelled log, which is itself a sample of the traffic."""
    without_proxy: Ints | None = None
    """Where a proxy divided a log's strata: a number for each stratum's groups and decision."""

    @classmethod
    def by_row(cls, sample: Predictions) -> Self:
        """The design with each of the sample's rows as a cell of its own."""
        strata, clusters, log_rows = np.zeros(len(sample), dtype=np.int64), None, None
        without_proxy = None
        # A partly labelled log is itself a sample, and with clusters its noise cannot be worked
        # out, as the unlabelled rows' clusters are not known here. The strata are then ignored,
        # which makes the intervals wider than they need be.
        if sample.strata is not None and not (
            sample.is_partly_labelled and sample.clusters is not None
        ):
            strata = numbered(sample.strata)
            if sample.is_partly_labelled and sample.weights is not None:
                # A stratum's rows have one weight, except those that were set aside with 0.
                each = np.ones(strata.max() + 1)
                np.maximum.at(each, strata, sample.weights)
                log_rows = each * sums_by(strata, sample.counts)
                if sample.proxy is not None:
                    kinds = sample.groups.codes * len(sample.scheme.classes) + sample.decisions
                    without_proxy = numbered(kinds[np.unique(strata, return_index=True)[1]])
        if sample.clusters is not None:
            # Joining whole clusters leaves a variance unbiased, and bounds the memory.
            clusters = numbered(sample.clusters) % (_MAX_NUMBERS // (len(sample.groups.names) + 2))
        rows = sample.sizes.astype(np.float64)
        scale = rows.sum() / (sample.mass.sum() or 1)
        sums = rows, sample.mass * scale, sample.squared_mass * scale**2
        return cls(np.arange(len(sample)), strata, clusters, *sums, log_rows, without_proxy)

    @classmethod
    def of(cls, sample: Predictions, cells: Ints) -> Self:
        """`cells` numbers each row's cell, from 0 and without gaps."""
        rows = cls.by_row(sample)
        keys, clusters = cells * (rows.strata.max() + 1) + rows.strata, rows.clusters
        if clusters is not None:
            keys = numbered(keys) * (clusters.max() + 1) + clusters
        _, firsts, entries = np.unique(keys, return_index=True, return_inverse=True)
        return cls(
            cells[firsts],
            rows.strata[firsts],
            None if clusters is None else clusters[firsts],
            sums_by(entries, rows.rows),
            sums_by(entries, rows.weights),
            sums_by(entries, rows.squares),
            rows.log_rows,
            rows.without_proxy,
        )

    def by_cell(self, values: Floats) -> Floats:
        return sums_by(self.cells, values)

    @cached_property
    def unevenness(self) -> float:
        """How much weights vary within a cell and stratum: from 0 for not at all, up to 1."""
        places = crossed(self.cells, self.strata)
        rows, mass, squares = (sums_by(places, e) for e in (self.rows, self.weights, self.squares))
        lost = rows - np.divide(mass**2, squares, out=rows.copy(), where=squares > 0)
        return max(float(lost.sum() / rows.sum()), 0.0)

    def covariance(self, influence: Floats) -> Floats:
        """The covariance of some weighted totals.

        `influence` is cells × totals: what a unit of weight in each cell adds to each total.
        """
        centring, inflation = self._corrections
        if self.clusters is None:
            sums = np.array(
                [sums_by(self.strata, self.weights * each[self.cells]) for each in influence.T]
            )
            squares = self.by_cell(self.squares * inflation[self.strata])
            between = (sums * inflation * centring / self._sizes) @ sums.T
            return np.asarray((influence.T * squares) @ influence - between)
        units, strata, clusters = self._units
        totals = []
        for each in influence.T:
            sums = sums_by(units, self.weights * each[self.cells])
            means = centring * sums_by(strata, sums) / self._sizes
            totals.append(sums_by(clusters, (sums - means[strata]) * inflation[strata] ** 0.5))
        by_cluster = np.array(totals)
        return np.asarray(by_cluster @ by_cluster.T)

    def saved_by_proxy(self, influence: Floats) -> Floats:
        """For each total, as in `covariance`: how much of its variance a proxy removed."""
        if self.without_proxy is None or self.log_rows is None:
            return np.zeros(influence.shape[1])
        log_rows = sums_by(self.without_proxy, self.log_rows)
        plain = replace(self, strata=self.without_proxy[self.strata], log_rows=log_rows)
        return np.diag(plain.covariance(influence) - self.covariance(influence)).clip(0)

    def unit_squares(self, members: Bools) -> Floats:
        """For each column of cells × sets: the sum of its clusters', or rows', squared weights."""
        if self.clusters is None:
            return np.asarray(self.by_cell(self.squares) @ members)
        sums = (sums_by(self.clusters, self.weights * each[self.cells]) for each in members.T)
        return np.array([each @ each for each in sums])

    def fixed_shares(self, members: Bools) -> Floats:
        """For each column of cells × sets: the share of its total's variance that strata remove."""
        left = np.diag(self.covariance(members.astype(np.float64)))
        return np.asarray(np.nan_to_num(1 - ratio(left, self.unit_squares(members))).clip(0, 1))

    def draws(self, random: np.random.Generator, count: int) -> Floats:
        """Draws × cells: each cell's weight in a Bayesian bootstrap that follows the design."""
        if self.clusters is not None:
            by_cluster = self._cluster_cells
            return np.asarray(random.standard_exponential((count, len(by_cluster))) @ by_cluster)
        centring, _ = self._corrections
        # Drawing as if a stratum had n - 2 rows gives the unbiased variance of its n rows.
        shrink = np.maximum(1 - 2 * centring / self._sizes, 0.25)[self.strata]
        shapes = shrink * np.maximum(self.weights**2 / np.maximum(self.squares, 1e-300), 1)
        drawn = random.standard_gamma(shapes, (count, len(shapes))) * (self.weights / shapes)
        totals = _summed_by(drawn, self.strata)
        wanted = sums_by(self.strata, self.weights) * np.ones_like(totals)
        if self.log_rows is not None:
            wanted *= random.standard_gamma(self.log_rows, totals.shape) / self.log_rows
        is_fixed = (self._sizes > 1) & (totals > 0)
        drawn *= np.divide(wanted, totals, out=np.ones_like(totals), where=is_fixed)[:, self.strata]
        return _summed_by(drawn, self.cells)

    @property
    def numbers_in_a_draw(self) -> int:
        return len(self.cells if self.clusters is None else self._cluster_cells)

    @cached_property
    def _cluster_cells(self) -> Floats:
        assert self.clusters is not None
        cells = self.cells.max() + 1
        clusters = self.clusters % np.clip(_MAX_NUMBERS // cells, 50, _CLUSTERS_DRAWN)
        places, size = clusters * cells + self.cells, (clusters.max() + 1) * cells
        return sums_by(places, self.weights, size).reshape(-1, cells)

    @cached_property
    def _units(self) -> tuple[Ints, Ints, Ints]:
        """Each entry's unit, and each unit's stratum and cluster. A cluster may span strata."""
        assert self.clusters is not None
        strata = self.strata.max() + 1
        pairs, units = np.unique(self.clusters * strata + self.strata, return_inverse=True)
        return units, pairs % strata, pairs // strata

    @cached_property
    def _sizes(self) -> Floats:
        """How many rows, or clusters, were drawn from each stratum."""
        if self.clusters is None:
            return sums_by(self.strata, self.rows)
        return sums_by(self._units[1], None)

    @cached_property
    def _corrections(self) -> tuple[Floats, Floats]:
        """For each stratum: how much of its mean to subtract, and Bessel's correction for that.

        A stratum of a known size adds no noise through its mean, so all of it is subtracted.
        A stratum of one row would then show no noise at all, so nothing is.
        """
        sizes = self._sizes
        centring = (sizes > 1) * (1.0 if self.log_rows is None else 1 - sizes / self.log_rows)
        return np.asarray(centring), 1 + centring / np.maximum(sizes - 1, 1)


def _summed_by(draws: Floats, codes: Ints) -> Floats:
    order = np.argsort(codes, kind="stable")
    starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
    return np.asarray(np.add.reduceat(draws[:, order], starts, axis=1))
