"""What `--proxy` does to an audit's intervals and to the gate, on labelled sets of real texts.

A dataset stands in for the traffic. Each run draws a log from it, and hides all but some labels.
The classifier is alt-profanity-check. Each proxy is the true label, spoiled in a known way.

intervals  Coverage, and width against no proxy and against ppi_py (`pip install ppi-python`).
gate       How often a model that is worse by just a margin passes, and how an equal one fares.

Run: python benchmarks/proxy_coverage.py [intervals] [gate] [--runs 100] [--data NAME ...]
EVENHAND_DATA must hold civilcomments/civilcomments.csv.
"""

import argparse
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from sample_precision import Log, read

import evenhand
from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.spec import DataSpec
from evenhand.scan.classifiers import classifiers_of
from evenhand.scan.result import Scan
from evenhand.scan.scanner import scan
from evenhand.stats.counts import OVERALL, ContingencyTable
from evenhand.stats.harm import Limits
from evenhand.stats.intervals import Z_95
from evenhand.stats.noninferiority import Margin, NonInferiorityTest
from evenhand.stats.paired import PairedRows
from evenhand.stats.proof import TOLERANCE

ROWS, LABELS = 20_000, 1500
RATES = ("fpr", "recall", "precision")
MOST_GROUPS_FOR_PPI = 10
HARMFUL_RUNS = 2
"""A false pass is rare, so it is counted over this many times the runs."""


@dataclass(frozen=True)
class Draw:
    """One log."""

    source: Log
    random: np.random.Generator
    rows: Ints
    labels: Bools
    flags: Bools
    members: Bools
    """Rows × groups, and last a column for all rows."""
    is_labelled: Bools

    @classmethod
    def of(cls, source: Log, seed: int) -> Self:
        random = np.random.default_rng(seed)
        rows = random.integers(source.frame.height, size=ROWS)
        columns = (each[rows] for each in traffic(source))
        return cls(source, random, rows, *columns, random.permutation(ROWS) < LABELS)

    def chance(self, share: float | Floats) -> Bools:
        return self.random.random(ROWS) < share

    def options(self, is_labelled: Bools, proxy: Floats | Bools | None) -> dict[str, Any]:
        labels = pl.Series(np.where(is_labelled, self.labels, np.nan)).fill_nan(None)
        frame = self.source.frame[self.rows].with_columns(label=labels, old=self.flags)
        options = {"data": frame, "partly_labelled": True, **self.source.grouping}
        return options if proxy is None else options | {"proxy": proxy}

    @property
    def is_singled_out(self) -> Bools:
        return self.members[:, singled_out(self.source)]


def traffic(log: Log) -> tuple[Bools, Bools, Bools]:
    members = log.outcomes[..., 1].any(axis=2)
    members = np.column_stack([members, np.ones(len(members), dtype=bool)])
    return log.frame["label"].to_numpy() == 1, log.frame["score"].to_numpy() > 0.5, members


def singled_out(log: Log) -> int:
    """The second largest group."""
    return int(np.argsort(log.outcomes[..., 1].sum(axis=(0, 2)))[-2])


def truth_of(log: Log) -> Floats:
    """Rates × groups."""
    labels, flags, members = traffic(log)
    counts = np.array([flags & ~labels, flags & labels, ~labels, labels, flags]) * 1.0 @ members
    with np.errstate(invalid="ignore"):
        return np.asarray(counts[[0, 1, 1]] / counts[2:])


PROXIES: dict[str, Callable[[Draw], Floats | Bools]] = {
    "Wrong on a third of one group": lambda d: (
        d.labels ^ d.chance(np.where(d.is_singled_out, 1 / 3, 0.05))
    ),
    "Flags a third of one group": lambda d: d.labels | d.chance(d.is_singled_out / 3),
    "Right on 90%": lambda d: d.labels ^ d.chance(0.1),
    "Misses 3%, and is otherwise right": lambda d: d.labels & d.chance(0.97),
    "A score with an AUC of 0.96": lambda d: (
        1 / (1 + np.exp(-2.5 * (2.5 * (d.labels - 0.5) + d.random.normal(size=ROWS))))
    ),
    "A useless score": lambda d: d.random.random(ROWS),
}
DISPUTED = "Right on 90%, with most labels on disputed rows"


def scanned(options: dict[str, Any], **columns: Any) -> Scan:
    sides = ["before", "after"] if "after" in columns else []
    spec = DataSpec.of(options, sides=len(sides) or 1, groups=options.get("groups"), **columns)
    classifiers = [classifiers_of(spec, None, None, side) for side in sides]
    return scan(spec, *(classifiers or [classifiers_of(spec, None, None)]))[0][0]


def our_bounds(found: Scan, names: list[str]) -> Floats:
    """2 × rates × groups, as `audit` reports them. Its bootstrap of the F1 is skipped."""
    table = ContingencyTable.of(found.predictions[0])
    places = [table.names.index(name) for name in names] + [OVERALL]
    estimates = [table.effective(rate).estimates() for rate in RATES]
    ends = [[(e.low, e.high) if e else (np.nan, np.nan) for e in each] for each in estimates]
    return np.array(ends)[:, places].transpose(2, 0, 1)


def ppi_bounds(draw: Draw, proxy: Floats) -> Floats:
    """As `our_bounds`, from PPI++ on each group's flagged rows and on its other rows.

    ppi_py has no ratios, so the FPR and recall come from those two means by the delta method.
    """
    from ppi_py import ppi_mean_ci

    def harmful_share(inside: Bools) -> tuple[float, float]:
        known, rest = inside & draw.is_labelled, inside & ~draw.is_labelled
        if not known.any():
            return np.nan, np.nan
        lam = None if np.ptp(proxy[inside]) else 0
        ends = ppi_mean_ci(draw.labels[known] * 1.0, proxy[known], proxy[rest], 0.05, lam=lam)
        low, high = np.ravel(ends)
        return (low + high) / 2, (high - low) / 2 / Z_95

    found = []
    for inside in draw.members.T:
        sides = [inside & draw.flags, inside & ~draw.flags]
        rows, (shares, errors) = np.sum(sides, axis=1), np.transpose([*map(harmful_share, sides)])
        rates = []
        for share in (1 - shares, shares):
            counts = rows * share
            variances = (rows * errors) ** 2 + rows * share**2
            error = np.sqrt(counts[::-1] ** 2 @ variances) / counts.sum() ** 2
            rates.append((counts[0] / counts.sum(), error))
        found.append([*rates, (shares[0], errors[0])])
    values, errors = np.transpose(found)
    return np.array([values - Z_95 * errors, values + Z_95 * errors]).clip(0, 1)


def intervals(log: Log, runs: int) -> None:
    ours, theirs, named = defaultdict(list), defaultdict(list), defaultdict(list)
    for seed in range(runs):
        draw = Draw.of(log, seed)
        proxies = {name: make(draw) * 1.0 for name, make in PROXIES.items()}
        cases = {name: (draw.is_labelled, proxy) for name, proxy in proxies.items()}
        is_disputed = proxies["Right on 90%"] != draw.flags
        chances = np.where(is_disputed, 4.0, 1.0)
        cases[DISPUTED] = draw.chance(chances * LABELS / chances.sum()), proxies["Right on 90%"]
        for name, case in {"None": (draw.is_labelled, None), **cases}.items():
            found = scanned(draw.options(*case), y_pred="old")
            ours[name].append(our_bounds(found, log.names))
            if check := found.proxy:
                named[name].append({*check.over_flagged, *check.under_protected})
            if name in proxies and len(log.names) <= MOST_GROUPS_FOR_PPI:
                theirs[name].append(ppi_bounds(draw, proxies[name]))
    truth, target = truth_of(log), singled_out(log)
    print(f"Each cell has the {', '.join(RATES)}. The one group is {log.names[target]}.")
    for name, bounds in ours.items():
        held = coverage(bounds, truth)
        cells = {
            "covers": percents(np.nanmean(held, axis=(0, 2))),
            "in the one group": percents(np.nanmean(held[..., target], axis=0)),
            "in all rows": percents(np.nanmean(held[..., -1], axis=0)),
            "no interval": f"{np.isnan(held).mean():.0%}",
            "width against no proxy": width_ratios(bounds, ours["None"]),
        }
        if peer := theirs.get(name):
            cells["against ppi_py"] = width_ratios(bounds, peer)
            cells["which covers"] = percents(np.nanmean(coverage(peer, truth), axis=(0, 2)))
        if groups := named.get(name):
            one = {log.names[target]}
            cells["names the one group"] = f"{np.mean([one <= each for each in groups]):.0%}"
            cells["any other"] = f"{np.mean([bool(each - one) for each in groups]):.0%}"
        print(f"  {name}: " + "; ".join(f"{key} {cell}" for key, cell in cells.items()), flush=True)


def coverage(bounds: list[Floats], truth: Floats) -> Floats:
    """Runs × rates × groups, with NaN where there is no interval."""
    low, high = np.swapaxes(bounds, 0, 1)
    return np.where(np.isnan(low + truth), np.nan, (low <= truth + 1e-9) & (truth <= high + 1e-9))


def percents(shares: Floats) -> str:
    return ", ".join(f"{100 * each:.1f}" for each in shares)


def width_ratios(bounds: list[Floats], others: list[Floats]) -> str:
    """Of each group's mean width: the median over the groups, and then that of all rows."""
    widths = np.diff([bounds, others], axis=2)[:, :, 0]
    means = np.nanmean(np.where(np.isnan(widths).any(axis=0), np.nan, widths), axis=1)
    ratios = means[0] / means[1]
    groups, overall = (
        ", ".join(f"{ratio:.2f}" for ratio in each)
        for each in (np.nanmedian(ratios[:, :-1], axis=1), ratios[:, -1])
    )
    return f"{groups} (all rows {overall})"


def retrained(draw: Draw, fpr_rise: float = 0, recall_fall: float = 0) -> Bools:
    """A new model's flags. It also redraws a tenth of the decisions, at each group's own rates."""
    labels, flags, members = traffic(draw.source)
    keys = np.column_stack([members, labels]) @ 2 ** np.arange(members.shape[1] + 1)
    kinds = np.unique(keys, return_inverse=True)[1]
    rates = (np.bincount(kinds, flags) / np.bincount(kinds))[kinds[draw.rows]]
    new = np.where(draw.chance(0.1), draw.chance(rates), draw.flags)
    is_added = ~draw.labels & draw.chance(fpr_rise / (1 - flags[~labels].mean()))
    return np.asarray((new | is_added) & ~(draw.labels & draw.chance(recall_fall)))


def gate_options(draw: Draw, new: Bools, proxy: Bools | None) -> dict[str, Any]:
    """A tenth of the labels go to the rows whose decision changed."""
    is_changed = new != draw.flags
    chances = LABELS * np.where(is_changed, 0.1 / is_changed.sum(), 0.9 / (~is_changed).sum())
    is_labelled = np.random.default_rng(draw.rows[:4]).random(ROWS) < chances
    return draw.options(is_labelled, proxy)


def gate(log: Log, runs: int) -> None:
    """A harm counts as passed if its own test passes, though the gate needs all the others too."""
    for margin in (Margin("fpr", TOLERANCE), Margin("recall", Limits().recall_budget)):
        harm = {"fpr_rise" if margin.rate == "fpr" else "recall_fall": margin.size}
        passes: Counter[str] = Counter()
        for seed in range(HARMFUL_RUNS * runs):
            new = retrained(draw := Draw.of(log, seed), **harm)
            proxies = {
                f"sides with the new model on {share:.0%} of its new mistakes": np.where(
                    (new != draw.flags) & draw.chance(share), new, draw.labels
                )
                for share in (1 / 3, 0.02)
            }
            for name, proxy in proxies.items():
                found = scanned(gate_options(draw, new, proxy), before="old", after=new)
                rows = PairedRows.of(*found.paired)
                passes[name] += NonInferiorityTest(rows, rows.rows > 0, margin).is_passed
        for name, count in passes.items():
            share = count / HARMFUL_RUNS / runs
            print(f"  Worse in {margin.rate}, and the proxy {name}: {share:.1%} pass", flush=True)
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    for seed in range(runs // 2):
        new = retrained(draw := Draw.of(log, seed))
        for name, proxy in (("no proxy", None), ("right on 95%", draw.labels ^ draw.chance(0.05))):
            options = gate_options(draw, new, proxy)
            outcomes[name][evenhand.gate(before="old", after=new, **options).outcome] += 1
    for name, counts in outcomes.items():
        print(f"  As good as the old model, {name}: {dict(counts)}")


def main() -> None:
    parts = {part.__name__: part for part in (intervals, gate)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--data", nargs="+", default=["civilcomments", "olid", "many-groups"])
    options = parser.parse_args()
    # A small group can lack the rows for a rate, which leaves NaN.
    warnings.simplefilter("ignore", RuntimeWarning)
    for name in options.data:
        log = read(name)
        print(f"{name}: {log.frame.height:,} rows, {len(log.names)} groups")
        for part in options.parts:
            parts[part](log, options.runs)


if __name__ == "__main__":
    main()
