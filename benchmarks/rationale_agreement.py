"""How far rationales agree with those of HateXplain's annotators, beside random selection.

Run: python benchmarks/rationale_agreement.py FILE.jsonl...
A line holds a post: `tokens`, `label`, `targets` and `rationales` (a 0/1 list an annotator).
"""

import argparse
import json
from pathlib import Path
from typing import Any, cast

import numpy as np

from evenhand.arrays import Bools, Floats
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.text import tokens
from evenhand.methods.registry import make_method
from evenhand.methods.training import fit_baseline
from evenhand.models.references import make_trainer
from evenhand.papers.rationales.abilities import Selective
from evenhand.scan.experiment import ExperimentData
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits

METHODS = [f"rationale,selection={s},gamma={g}" for s in (0.7, 0.3) for g in (0, 0.1)]
MIN_POSTS = 50

Post = dict[str, Any]


def dataset(posts: list[Post]) -> Dataset:
    """The groups are the communities that posts target."""
    scheme = LabelScheme(("hatespeech", "normal", "offensive"))
    targets, counts = np.unique([t for post in posts for t in post["targets"]], return_counts=True)
    names = sorted(set(targets[counts >= MIN_POSTS].tolist()) - {"None", "Other"})
    members = np.array([[name in post["targets"] for name in names] for post in posts])
    labels = np.array([scheme.index(post["label"]) for post in posts])
    texts = [" ".join(post["tokens"]) for post in posts]
    return Dataset.of(texts, labels, scheme, Membership.overlapping(names, members))


def counts(post: Post, gates: Floats) -> list[float]:
    """Words selected, marked by half the annotators or more, both, both by chance, and in all."""
    owners = [at for at, word in enumerate(post["tokens"]) for _ in tokens(word)]
    selected: Bools = np.isin(range(len(post["tokens"])), np.array(owners)[np.flatnonzero(gates)])
    marked = np.mean(post["rationales"], axis=0) >= 0.5
    by_chance = selected.sum() * marked.mean()
    return [selected.sum(), marked.sum(), (selected & marked).sum(), by_chance, len(marked)]


def summary(by_post: Floats) -> str:
    selected, marked, both, by_chance, words = by_post.sum(axis=0)
    drawn = np.random.default_rng(0).dirichlet(np.ones(len(by_post)), 2000) @ by_post
    leads = 2 * (drawn[:, 2] - drawn[:, 3]) / (drawn[:, 0] + drawn[:, 1])
    f1, random_f1 = 2 * both / (selected + marked), 2 * by_chance / (selected + marked)
    return (
        f"selected {selected / words:.3f}  precision {both / selected:.3f}  "
        f"recall {both / marked:.3f}  F1 {f1:.3f}  random F1 {random_f1:.3f}  "
        "lead {:+.3f} to {:+.3f}".format(*np.quantile(leads, [0.025, 0.975]))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    lines = (line for path in parser.parse_args().files for line in path.read_bytes().splitlines())
    posts = [json.loads(line) for line in lines]
    split = ExperimentData(dataset(posts), Gap("tpr")).split(seed=0)
    problem = fit_baseline(
        make_trainer("lstm"), split.train, split.validation, Gap("tpr"), Limits(), 0
    )
    test, truth = split.test, split.test.scheme.decode(split.test.labels)
    judged = [posts[row] for row in test.rows if posts[row]["rationales"]]
    accuracy = np.mean(np.array(problem.baseline.predict(test.texts)) == truth)
    print(
        f"{len(test):,} test posts, {len(judged):,} with rationales; lstm accuracy {accuracy:.3f}"
    )
    for method in METHODS:
        model = make_method(method).apply(problem).model
        gates = cast(Selective, model).gates([" ".join(post["tokens"]) for post in judged])
        by_post = np.array([counts(*each) for each in zip(judged, gates, strict=True)])
        accuracy = np.mean(np.array(model.predict(test.texts)) == truth)
        print(f"{method:<36}accuracy {accuracy:.3f}  {summary(by_post)}", flush=True)


if __name__ == "__main__":
    main()
