"""The paired test behind a pass, against other ways to work it out."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats
from stats.retrains import BINARY, DESIGNS, Retrain

from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.predictions import UNKNOWN, Predictions
from evenhand.stats.noninferiority import Margin, NonInferiorityTest
from evenhand.stats.paired import PairedRows

FPR, RECALL = Margin("fpr", 0.02), Margin("recall", 0.05)


def predictions(cells, scheme=BINARY, **design):
    """`cells` has a label, an old decision, a new decision and a count in each row."""
    labels, *decisions, counts = np.array(cells).T
    groups = Membership.unknown(len(labels))
    design = {name: np.array(values) for name, values in design.items()}
    return [Predictions(scheme, labels, e, groups, counts=counts, **design) for e in decisions]


def over_all_rows(pair, margin=FPR, unanswered=(None, None)):
    rows = PairedRows.of(*(replace(e, unanswered=u) for e, u in zip(pair, unanswered, strict=True)))
    return NonInferiorityTest(rows, rows.rows > 0, margin)


def harmless(rows, worse, better=0):
    return [(0, 0, 1, worse), (0, 1, 0, better), (0, 0, 0, rows - worse - better)]


@pytest.mark.parametrize(("rows", "worse"), [(30, 0), (200, 1), (60, 7), (5000, 80)])
def test_where_decisions_only_get_worse_the_bound_is_clopper_and_pearsons(rows, worse):
    exact = stats.binomtest(worse, rows, alternative="less").proportion_ci().high
    false_flags = predictions(harmless(rows, worse))
    misses = predictions([(1, 1, 0, worse), (1, 1, 1, rows - worse), (1, 0, 0, 25), (0, 0, 0, 99)])
    assert over_all_rows(false_flags).bound() == pytest.approx(exact, rel=0.01)
    assert over_all_rows(misses, RECALL).bound() == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize("counts", [(3, 5, 40), (20, 2, 400), (0, 6, 30)])
def test_the_saddlepoint_agrees_with_drawing_the_bootstrap(counts):
    lost, gained, both = counts
    pair = predictions([(1, 1, 0, lost), (1, 0, 1, gained), (1, 1, 1, both)])
    drawn = np.random.default_rng(0).dirichlet([lost + 1, gained, both], 200_000).T
    falls = 1 - (drawn[1] + drawn[2]) / (drawn[0] + drawn[2])
    assert over_all_rows(pair, RECALL).bound() == pytest.approx(np.quantile(falls, 0.95), abs=0.002)


def test_on_many_rows_the_bound_is_near_tangos():
    rows, worse, better = 4000, 95, 70

    def score(rise):
        linear = -worse - better + (2 * rows - worse + better) * rise
        root = np.sqrt(linear**2 + 8 * rows * better * rise * (1 - rise))
        share = (root - linear) / (4 * rows)
        return (worse - better - rows * rise) / np.sqrt(rows * (2 * share + rise * (1 - rise)))

    tango = optimize.brentq(lambda rise: score(rise) + stats.norm.isf(0.05), 0, 0.5)
    bound = over_all_rows(predictions(harmless(rows, worse, better))).bound()
    assert tango < bound < tango + 1.5 / rows


@pytest.mark.parametrize("rows", [30, 140, 150, 237, 400])
def test_the_exact_chance_of_passing_a_rise_of_the_tolerance_is_at_most_5_percent(rows):
    most_worse, worse = [], -1
    for better in range(45):
        while worse + better < rows - 1 and (
            over_all_rows(predictions(harmless(rows, worse + 1, better))).is_passed
        ):
            worse += 1
        most_worse.append(worse)
    better = np.arange(45).clip(max=rows)
    for share in (0, 0.002, 0.01, 0.02, 0.05):
        given_better = stats.binom.cdf(most_worse, rows - better, (share + 0.02) / (1 - share))
        assert stats.binom.pmf(np.arange(45), rows, share) @ given_better <= 0.05


def test_copies_in_one_cluster_prove_no_more_than_their_original():
    cells = [(0, 0, 1, 1)] * 4 + [(0, 1, 0, 1)] * 3 + [(0, 0, 0, 1)] * 200
    copied = predictions([(*cell[:3], 10) for cell in cells], clusters=range(len(cells)))
    assert over_all_rows(copied).bound() == pytest.approx(over_all_rows(predictions(cells)).bound())


def test_the_scale_of_the_weights_does_not_matter():
    cells = harmless(500, 6, 9)
    bounds = [
        over_all_rows(predictions(cells, weights=scale * np.array([7.0, 1, 7]))).bound()
        for scale in (1e-30, 1, 1e30)
    ]
    assert bounds == pytest.approx([bounds[1]] * 3, abs=1e-5)


def test_many_light_rows_do_not_vouch_for_a_few_heavy_ones():
    pair = predictions([(0, 0, 0, 3000), (0, 0, 0, 10)], weights=[1.0, 100.0])
    # Ten rows cannot show that under a quarter of their 1,000 are newly flagged.
    assert over_all_rows(pair).bound() > 0.25 * 1000 / 4000


def test_the_variance_within_strata_is_the_textbook_one():
    cells = [(0, 0, 1, 4), (0, 0, 0, 96), (0, 1, 0, 30), (0, 1, 1, 20)]
    pair = predictions(cells, weights=[20.0, 20, 2, 2], strata=[0, 0, 1, 1])
    by_stratum = 2000**2 * 0.04 * 0.96 / 99 + 100**2 * 0.6 * 0.4 / 49
    assert over_all_rows(pair).excess().variance == pytest.approx(by_stratum)


def test_a_log_that_is_all_labelled_gives_the_plain_bound():
    retrain = Retrain()
    counts = np.random.default_rng(0).multinomial(2000, retrain.cells()[1])
    plain, log = retrain.predictions(retrain.cells()[0], counts), retrain.log(counts, counts)
    for margin in (FPR, RECALL):
        assert over_all_rows(log, margin).bound() == pytest.approx(
            over_all_rows(plain, margin).bound()
        )


def test_a_log_counts_the_changed_rows_that_have_no_label():
    retrain = Retrain(shares=(1.0,))
    # In the order of label, old decision and new decision. 900 rows are newly flagged.
    rows = np.array([8000, 900, 0, 500, 100, 0, 0, 500])
    log = retrain.log(rows, np.array([400, 0, 0, 25, 5, 0, 0, 25]))
    assert over_all_rows(log).bound() > 900 / 9400


def test_an_unanswered_row_counts_as_the_worst_answer_would():
    answered = [(1, 1, 1, 300), (1, 1, 0, 2), (0, 0, 0, 900)]
    missing = predictions([(1, 1, UNKNOWN, 9), (0, 0, UNKNOWN, 20), (0, 1, UNKNOWN, 5)])
    at_worst = predictions([*answered, (1, 1, 0, 9), (0, 0, 1, 20), (0, 1, 1, 5)])
    for margin in (FPR, RECALL):
        bound = over_all_rows(predictions(answered), margin, missing).bound()
        assert bound == pytest.approx(over_all_rows(at_worst, margin).bound())


def test_accuracy_and_a_classs_recall_ignore_the_rows_that_both_models_get_wrong():
    jobs = LabelScheme(("nurse", "poet", "surgeon"))
    pair = predictions([(0, 0, 0, 95), (0, 0, 2, 5), (1, 1, 1, 100), (2, 0, 1, 70)], jobs)
    exact = [stats.binomtest(5, n, alternative="less").proportion_ci().high for n in (200, 100)]
    margins = Margin("accuracy", 0.05), Margin("recall", 0.1, label=0)
    assert [over_all_rows(pair, e).bound() for e in margins] == pytest.approx(exact, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_a_fall_of_the_whole_recall_budget_is_seldom_ruled_out(design):
    random, retrain = np.random.default_rng(0), Retrain(shares=(0.5, 0.5), recall_fall=0.05)
    samples = (retrain.sample(1500, random, design) for _ in range(300))
    passes = sum(over_all_rows(pair, RECALL).is_passed for pair in samples)
    assert passes <= stats.binom.isf(0.01, 300, 0.05)
    equal = replace(retrain, recall_fall=0).sample(50_000, random, design)
    assert over_all_rows(equal, RECALL).is_passed


def _rows_from_parted_strata(random, lost_share):
    """Of 20,000 rows, 3,000 stay flagged and 800 lose their flag. Mainly those are labelled."""
    sizes, picked = np.array([16_200, 3000, 800]), np.array([40, 60, 200])
    risks = np.array([0.1, 0.8, 2400 * lost_share / (1 - lost_share) / 800])
    strata = np.repeat([0, 1, 2], picked)
    labels = (random.random(len(strata)) < risks[strata]) * 1
    groups = Membership.exclusive(["all"], np.zeros_like(strata))
    design = {"weights": (sizes / picked)[strata], "strata": strata}
    before, after = (
        Predictions(BINARY, labels, flags * 1, groups, **design)
        for flags in (strata > 0, strata == 1)
    )
    return PairedRows.of(before, after)


@pytest.mark.slow
def test_strata_that_part_a_log_by_its_changes_keep_the_error_rate_and_pass_far_more():
    def passes(lost_share, are_known):
        random, passed = np.random.default_rng(0), []
        for _ in range(400):
            rows = _rows_from_parted_strata(random, lost_share)
            rows = rows.with_known_changes() if are_known else rows
            everyone = np.ones(len(rows.rows), dtype=bool)
            passed.append(NonInferiorityTest(rows, everyone, Margin("recall", 0.05)).is_passed)
        return np.mean(passed)

    assert passes(0.05, are_known=True) <= 0.06
    assert passes(0.02, are_known=True) > 0.9 > 0.1 > passes(0.02, are_known=False)
