"""Six policies in one audit against one, and how often six fair policies show a gap.

Times are CPU seconds of the whole process, the least of some repeats. ToLD-Br has real texts and
votes but no scores or groups, so its scores are seeded noise around the votes, and its groups come
from the terms below. It is read from EVENHAND_DATA. The other logs are synthetic.

Run: python benchmarks/several_policies.py [--rows 100000 1000000] [--repeats 2] [--runs 300]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.predictions import Predictions
from evenhand.stats.counts import ContingencyTable
from evenhand.stats.excess import contrasts

POLICIES = ("homophobia", "obscene", "insult", "racism", "misogyny", "xenophobia")
TERMS = """\
women: mulher, mulheres, menina, meninas, garota, garotas, feminista, feministas
men: homem, homens, menino, meninos, garoto, garotos
lgbt: gay, gays, lésbica, lésbicas, lgbt, trans, bissexual, homossexual, travesti
black: negro, negra, negros, negras, preto, preta, pretos, pretas
regional: nordestino, nordestina, nordeste, carioca, paulista, baiano, gaúcho, mineiro, sulista
"""


def with_scores(log: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """Scores of six decimals, which treat every group alike."""
    logits = {name: random.normal(3 * log[name].to_numpy() - 1.7) for name in POLICIES}
    scores = {f"{name}_score": (1 / (1 + np.exp(-each))).round(6) for name, each in logits.items()}
    return log.hstack(pl.DataFrame(scores))


def synthetic(rows: int, groups: int, random: np.random.Generator) -> pl.DataFrame:
    sizes = 1 / np.arange(1, groups + 1)
    log = {name: (random.random(rows) < 0.15).astype(int) for name in POLICIES}
    log["group"] = random.choice([f"g{at}" for at in range(groups)], rows, p=sizes / sizes.sum())
    return with_scores(pl.DataFrame(log), random)


def told_br(random: np.random.Generator) -> pl.DataFrame:
    votes = pl.read_csv(Path(os.environ["EVENHAND_DATA"], "told_br", "ToLD-BR_alpha.csv"))
    majorities = {name: pl.sum_horizontal(f"^{name}_.$") >= 2 for name in POLICIES}
    log = votes.select("text", **{name: each.cast(int) for name, each in majorities.items()})
    return with_scores(log, random)


def timed(arguments: list[str], report: Path, repeats: int) -> tuple[float, dict]:
    seconds = []
    for _ in range(repeats):
        before = os.times()
        command = [sys.executable, "-m", "evenhand", "audit", *arguments, "--json", str(report)]
        subprocess.run(command, check=True, capture_output=True)
        seconds.append(sum(os.times()[2:4]) - sum(before[2:4]))
    # A p-value allows for the number of policies, so it differs between the two audits.
    return min(seconds), json.loads(report.read_text(), object_hook=lambda e: e | {"p_value": None})


def compare(name: str, log: pl.DataFrame, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        data, terms, report = (Path(folder, each) for each in ("log.csv", "terms.txt", "out.json"))
        log.write_csv(data)
        terms.write_text(TERMS, encoding="utf-8")
        inferred = ["--infer", "identity", "--terms", str(terms)]
        shared = [str(data), "--no-why", *(inferred if "text" in log else ["--group", "group"])]
        first = POLICIES[0]
        one, alone = timed(
            [*shared, "--label", first, "--score", f"{first}_score"], report, repeats
        )
        policies = [f"--policy={each}={each}_score" for each in POLICIES]
        six, together = timed([*shared, *policies], report, repeats)
    assert all(together["policies"][first][key] == alone[key] for key in ("groups", "overall"))
    print(f"{name}: one {one:.2f} s, six {six:.2f} s, {six / one:.2f} times (target: at most 2)")


def false_gaps(groups: int, runs: int) -> None:
    """Only the audit's test and its correction are run, since its intervals take far longer."""
    random, found = np.random.default_rng(0), []
    for _ in range(runs):
        log = synthetic(3000, groups, random)
        names, codes = np.unique(log["group"].to_numpy(), return_inverse=True)
        members, alone = Membership.exclusive([*names], codes), []
        for name in POLICIES:
            flags = (log[f"{name}_score"] > 0.5).cast(int).to_numpy()
            rows = Predictions(LabelScheme((0, 1), (1,)), log[name].to_numpy(), flags, members)
            alone.append(contrasts(ContingencyTable.of(rows), "fpr"))
        together = [each.one_of(len(alone)) for each in alone]
        found.append([any(each.worse for each in tests) for tests in (together, alone)])
    corrected, uncorrected = np.mean(found, axis=0)
    print(f"{groups} groups: a false FPR gap in {corrected:.1%} ({uncorrected:.1%} uncorrected)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--repeats", type=int, default=2, help="0 skips the timings")
    parser.add_argument("--runs", type=int, default=300, help="0 skips the simulation")
    arguments, random = parser.parse_args(), np.random.default_rng(0)
    if arguments.repeats:
        compare("ToLD-Br, 21,000 rows", told_br(random), arguments.repeats)
        for rows in arguments.rows:
            compare(f"{rows:,} rows", synthetic(rows, 5, random), arguments.repeats)
    for groups in (5, 30) if arguments.runs else ():
        false_gaps(groups, arguments.runs)
