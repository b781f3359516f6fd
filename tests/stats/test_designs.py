from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics
from stats import designs
from stats.designs import BINARY, FPR, Sampler

import evenhand
from evenhand.data.membership import Membership
from evenhand.data.predictions import Predictions
from evenhand.stats.counts import GROUPS, ContingencyTable
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits
from evenhand.stats.intervals import skewed_z

# From R's survey 4.5: SE(svyby(~pred, ~group + label, svydesign(...), svymean)).
SURVEY_ERRORS = {
    ("weights",): [0.0488913260365, 0.0327902374888, 0.0786601719142, 0.0586903304543],
    ("weights", "strata"): [0.0485698061349, 0.032716927418, 0.0788487515678, 0.0588142803711],
    ("weights", "clusters"): [0.0541342856172, 0.0326293447347, 0.0522598742347, 0.0616216174369],
    ("weights", "strata", "clusters"): [
        0.0524676892999, 0.0321641216103, 0.0529857545854, 0.0624393070681
    ],
}  # fmt: skip


@pytest.fixture(scope="module")
def rows():
    at = np.arange(600)
    mixed, strata = (at * 7919 + at * at * 31) % 101, at // 150
    label = (mixed + at // 5) % 4 == 0
    margin = np.where(label, 70, 10 + 8 * strata) - (mixed + 13 * (at // 6)) % 100
    columns = {
        "label": label * 1,
        "pred": (margin > 0) * 1,
        "score": 0.5 + margin / 200,
        "group": np.where((at // 6 + mixed % 2) % 3 == 0, "a", "b"),
        "strata": strata,
        "clusters": at // 6,
        "weights": (1.0 + strata) ** 2 + mixed % 3,
    }
    return pl.DataFrame(columns)


def predictions(rows, *design):
    groups = Membership.exclusive("ab", (rows["group"] == "b").to_numpy() * 1)
    arrays = {name: rows[name].to_numpy() for name in design}
    return Predictions(BINARY, rows["label"].to_numpy(), rows["pred"].to_numpy(), groups, **arrays)


def test_weighted_rates_equal_scikit_learns(rows):
    found = evenhand.audit(data=rows, scores="score", groups="group", weights="weights")
    for (name,), own in rows.group_by("group"):
        rates, weight = found.groups[name], {"sample_weight": own["weights"]}
        pair = own["label"], own["pred"]
        expected = {
            "fpr": 1 - metrics.recall_score(*pair, pos_label=0, **weight),
            "recall": metrics.recall_score(*pair, **weight),
            "precision": metrics.precision_score(*pair, **weight),
            "accuracy": metrics.accuracy_score(*pair, **weight),
            "f1": metrics.f1_score(*pair, average="macro", **weight),
            "flag_rate": np.average(own["pred"], weights=own["weights"]),
        }
        assert {rate: getattr(rates, rate).value for rate in expected} == pytest.approx(expected)
        auc = metrics.roc_auc_score(own["label"], own["score"], **weight)
        assert rates.auc.subgroup.value == pytest.approx(auc)
        counts = metrics.confusion_matrix(*pair).ravel().tolist()
        assert [rates.tn, rates.fp, rates.fn, rates.tp] == counts


@pytest.mark.parametrize("design", SURVEY_ERRORS, ids=" ".join)
def test_standard_errors_equal_those_of_rs_survey(rows, design):
    table = ContingencyTable.of(predictions(rows, *design))
    errors = [
        np.diag(table.effective(rate).covariance)[GROUPS] ** 0.5 for rate in ("fpr", "recall")
    ]
    assert np.concatenate(errors) == pytest.approx(SURVEY_ERRORS[design], rel=1e-9)
    found = evenhand.audit(data=rows, y_pred="pred", groups="group", **{k: k for k in design})
    widths = [(each.fpr.high - each.fpr.low) / (2 * 1.96) for each in found.groups.values()]
    assert widths == pytest.approx(SURVEY_ERRORS[design][:2], rel=0.08)


@pytest.mark.parametrize("design", SURVEY_ERRORS, ids=" ".join)
def test_the_bootstrap_varies_as_the_design_says(rows, design):
    (drawn,) = ContingencyTable.of(predictions(rows, *design)).bootstrap()
    assert drawn.rate("fpr")[:, GROUPS].std(axis=0) == pytest.approx(
        SURVEY_ERRORS[design][:2], 0.08
    )


def figures(found):
    if isinstance(found, dict):
        # Changed decisions are counted in the traffic, so they do grow with the weights.
        apart = ("provenance", "flips", "flip_details")
        return [x for key, each in found.items() if key not in apart for x in figures(each)]
    return [found] if isinstance(found, int | float) else []


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-9, 1e12])
def test_the_scale_of_the_weights_changes_no_rate(rows, scale):
    def reports(frame):
        given = {"data": frame, "groups": "group", "weights": "weights", "strata": "strata"}
        audit = evenhand.audit(**given, scores="score")
        gate = evenhand.gate(**given, before="label", after="pred")
        return figures(audit.to_dict()) + figures(gate.to_dict())

    assert reports(rows.with_columns(pl.col("weights") * scale)) == pytest.approx(reports(rows))


def test_the_digest_follows_the_weights_and_not_the_order(rows):
    def digest(frame):
        found = evenhand.audit(data=frame, y_pred="pred", groups="group", weights="weights")
        return found.provenance.data_sha256

    rows = rows.with_columns(pl.col("weights") / 7)
    assert digest(rows) == digest(rows.reverse())
    assert digest(rows) != digest(rows.with_columns(pl.col("weights") + pl.col("pred")))


def test_a_log_that_is_all_labelled_gives_the_plain_intervals(rows):
    given = {"data": rows, "y_pred": "pred", "groups": "group"}
    plain, log = evenhand.audit(**given), evenhand.audit(**given, partly_labelled=True)
    for rate in ("fpr", "recall", "precision", "flag_rate"):
        ours, theirs = (vars(getattr(each.groups["a"], rate)) for each in (log, plain))
        assert ours == pytest.approx(theirs)


def test_copies_of_a_row_in_one_cluster_add_nothing(rows):
    given = {"y_pred": "pred", "groups": "group"}
    copies = pl.concat([rows.with_row_index()] * 10)
    once, clustered = (
        evenhand.audit(data=rows, **given),
        evenhand.audit(data=copies, **given, clusters="index"),
    )
    assert vars(clustered.overall.fpr) == pytest.approx(vars(once.overall.fpr), abs=5e-4)
    assert clustered.overall.effective_rows["fpr"] == pytest.approx(
        once.overall.rows_under("fpr"), 0.01
    )


def test_the_verdict_weighs_the_rows():
    """The new model clears 60 light rows and flags 40 heavy ones."""
    old, new = np.repeat([[1, 0, 0], [0, 1, 0]], [60, 40, 900], axis=1)
    groups = Membership.exclusive("ab", np.arange(1000) % 2)
    pair = [Predictions(BINARY, np.zeros(1000, dtype=int), each, groups) for each in (old, new)]
    weighted = [replace(each, weights=np.where(old, 1.0, 20.0)) for each in pair]
    assert Evaluation(*pair, Gap("fpr"), Limits()).verdict.outcome == "inconclusive"
    assert Evaluation(*weighted, Gap("fpr"), Limits()).verdict.outcome == "harmful"


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*designs.QUEUES, "uneven weights", "300 authors", "templates"])
def test_intervals_cover_and_gaps_are_seldom_false(kind):
    found = designs.audit_rates(Sampler(kind, 5), 100)
    assert min(found["fpr"], found["recall"]) >= 0.93
    assert (found["fpr gap"] + found["recall gap"]) / 2 <= 0.07


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["queue, weights", "queue, partly labelled"])
def test_many_small_groups_in_a_queue_raise_no_false_gap(kind):
    assert designs.gap_found(Sampler(kind, 60), FPR, 30) <= 0.1


@pytest.mark.parametrize("rows", [1, 3, 30])
def test_the_critical_value_of_a_small_count_is_the_gamma_distributions(rows):
    count = stats.gamma(rows)
    draws = count.ppf((np.arange(20_000) + 0.5) / 20_000)[:, None] * [1, -1]
    expected = np.abs(count.ppf([0.995, 0.005]) - count.mean()) / count.std()
    assert skewed_z(np.full(2, stats.norm.isf(0.005)), draws) == pytest.approx(expected, 0.02)


def test_a_few_labels_do_not_prove_their_stratum_harmless():
    """Four harmless rows stand for 400 flagged ones, so Jeffreys' posterior is Beta(4.5, 0.5)."""
    flags = np.repeat([1, 0, 0], [4, 900, 100])
    labels, groups = np.repeat([0, 0, 1], [4, 900, 100]), Membership.exclusive("a", flags * 0)
    sample = Predictions(BINARY, labels, flags, groups, weights=1 + 99.0 * flags, strata=flags)
    (drawn,) = ContingencyTable.of(sample).bootstrap()
    (seen,) = ContingencyTable.of(sample).confusion()
    harmless = drawn.flags[:, 0, 0] / seen.flags[0, 0]
    assert np.quantile(harmless, 0.05) == pytest.approx(stats.beta(4.5, 0.5).ppf(0.05), abs=0.07)


def test_the_gate_allows_for_heavy_rows_that_a_queue_happens_to_lack():
    """The new model loses 150 light rows, which three unseen rows of weight 50 would make up."""
    old, new = np.repeat([[1, 1, 0], [0, 1, 0]], [150, 150, 100], axis=1)
    labels, groups = old, Membership.exclusive("a", old * 0)
    weights = np.where(old, 1.0, 50.0)
    pair = [Predictions(BINARY, labels, each, groups, weights=weights) for each in (old, new)]
    assert not Evaluation(*pair, Gap("fpr"), Limits()).ruling.failures
    plain = [replace(each, weights=None) for each in pair]
    assert Evaluation(*plain, Gap("fpr"), Limits()).ruling.failures


@pytest.mark.slow
def test_a_queue_still_shows_a_real_gap_and_a_regression():
    sampler = Sampler("queue, partly labelled", 2)
    assert designs.gap_found(sampler, 0.08, 20) >= 0.85
    assert designs.gate_fails(sampler, 2 * FPR, 5) == 1
    assert designs.gate_fails(sampler, FPR, 20) <= 0.1
