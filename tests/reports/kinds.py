"""A result of each kind that the shared fixtures lack, on logs with awkward names."""

from contextlib import chdir
from functools import cache
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from reports.results import MARKUP

import evenhand
from evenhand.data.sample import scored_forum

_LONG = "People who write in a regional variety of Portuguese and who live in "
AWKWARD = [f"{_LONG}Brazil", f"{_LONG}Angola", "العرب 2", "穆斯林社区的用户", MARKUP, "w" * 90]
POLICIES = ["harassment", "hate", "self_harm", "sexual_content", "spam", "violence/graphic"]
_MONTHLY = {"times": "day", "every": "month"}
_BY_TOWN = {"groups": "town", "scores": "hate_score"}


@cache
def log(groups=6, rows=900):
    """A year without a June. The first, third and fourth groups score too high under two policies,
    and the second's abuse scores too low."""
    random = np.random.default_rng(0)
    names = np.array([*AWKWARD, *(f"town {at}" for at in range(groups))][:groups])
    codes = random.integers(groups, size=rows)
    months = random.choice([at for at in range(12) if at != 5], rows)
    columns = {
        "town": names[codes],
        "day": (np.datetime64("2025-01") + months).astype("datetime64[D]") + np.arange(rows) % 28,
        "language": random.choice(["en", "pt"], rows),
        "text": [f"the {('gay', 'Muslim', 'deaf')[at % 3]} man\nnumber {at}" for at in range(rows)],
    }
    for at, policy in enumerate(POLICIES):
        labels = random.random(rows) < 0.3
        bias = np.where(labels, -1 * (codes == 1), np.isin(codes, (0, 2, 3))) * 0.25 * (at < 2)
        scores = random.normal(0.3 + 0.4 * labels + bias, 0.15).clip(0, 1).round(2)
        columns |= {policy: labels * 1, f"{policy}_score": scores}
    return pl.DataFrame(columns).with_columns(label="hate")


def _unlabelled():
    return log().select("town", "day", "language", "text", "hate_score")


def _merged():
    """One reviewer has answered, and the other has not."""
    with TemporaryDirectory() as folder, chdir(folder):
        evenhand.sample(data=_unlabelled(), size=100, sheets=2, out="s.csv", **_BY_TOWN)
        return evenhand.merge("s.csv", [pl.read_excel("s-1.xlsx").with_columns(label=pl.lit("no"))])


def _wary(texts):
    return [0.9 if "gay" in text else 0.1 for text in texts]


KINDS = {
    "audit by language and month": lambda: evenhand.audit(
        data=log(), language="language", why=False, **_MONTHLY, **_BY_TOWN
    ),
    "40 groups, 6 policies, 12 months": lambda: evenhand.audit(
        data=log(40, 6000),
        groups="town",
        policies={name: f"{name}_score" for name in POLICIES},
        **_MONTHLY,
    ),
    "audit without labels": lambda: evenhand.audit(data=_unlabelled(), **_MONTHLY, **_BY_TOWN),
    "swap": lambda: evenhand.audit(
        data=_unlabelled(), model=_wary, texts="text", infer="identity", swap=True, swap_texts=200
    ),
    "gate without labels": lambda: evenhand.gate(
        data=log(),
        groups="town",
        before_scores="hate_score",
        after_scores="spam_score",
        unlabelled=True,
    ),
    "merge": _merged,
    "gate of policies": lambda: evenhand.gate(
        data=log(), groups="town", policies=["hate=hate_score,spam_score", "spam=spam_score"]
    ),
    "repair": lambda: evenhand.repair(data=scored_forum(400), groups="community", scores="score"),
    "sample": lambda: evenhand.sample(data=_unlabelled(), size=200, **_BY_TOWN),
    "explanation": lambda: evenhand.explain(_wary, f"أنت gay 穆斯林 {MARKUP}"),
}
