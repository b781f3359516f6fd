from dataclasses import dataclass, field, replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from planted import THREE_CLASSES, dataset, pose
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from evenhand.data.labels import LabelScheme
from evenhand.data.membership import UNKNOWN, Membership
from evenhand.data.splits import SHARES, assign_splits, splits_of
from evenhand.methods.auto.method import Auto
from evenhand.methods.training import evaluate
from evenhand.models.linear import LinearTrainer, logistic_regression
from evenhand.models.references import make_trainer
from evenhand.models.store import load_model, save_model
from evenhand.stats.harm import Limits


def planted(rows, seed, classes=2):
    """Five noisy cues give the label. Group a mostly has the last label, and a word of its own."""
    random = np.random.default_rng(seed)
    in_a = random.random(rows) < 0.4
    labels = np.where(
        random.random(rows) < 0.6, in_a * (classes - 1), random.integers(classes, size=rows)
    )
    cues = np.where(
        random.random((rows, 5)) < 0.55, labels[:, None], random.integers(classes, size=(rows, 5))
    )
    texts = [
        " ".join(
            [
                "alpha" if is_a else "beta",
                *(f"{'xyz'[cue]}{'xyz'[cue]}{random.integers(9)}" for cue in own),
            ]
        )
        for is_a, own in zip(in_a, cues, strict=True)
    ]
    groups = np.where(in_a, "a", "b").tolist()
    return dataset(texts, labels, groups, *([THREE_CLASSES] if classes == 3 else []))


def problem_of(data, trainer=None, **options):
    train, validation = splits_of(data, assign_splits(data, SHARES[:2], 0), 2)
    return pose(train, validation, trainer or LinearTrainer(), **options)


@cache
def solved():
    problem = problem_of(planted(3000, 0), minority=["a"])
    return problem, Auto().apply(problem)


def fall_on_new_rows(problem, result, rows):
    evaluation = evaluate(problem, result, rows)
    assert not [check for check in evaluation.verdict.checks if check.beyond_noise]
    return 1 - evaluation.after.gap.value / evaluation.before.gap.value


@dataclass
class SlowTrainer:
    fits: list = field(default_factory=list)

    def fit(self, train, validation, seed):
        self.fits.append(train)
        return LinearTrainer().fit(train, validation, seed)


@pytest.mark.slow
def test_planted_bias_falls_on_new_rows_and_by_more_than_under_the_threshold():
    new_rows = planted(6000, 1)
    assert fall_on_new_rows(*solved(), new_rows) > 0.2
    assert evaluate(*solved(), new_rows).verdict.beats_threshold


def test_chosen_candidate_is_marked_and_has_the_lowest_safe_worst_fpr():
    candidates = solved()[1].diagnostics["search"]["candidates"]
    (chosen,) = (each for each in candidates if each["chosen"])
    lowest = min(each["worst_fpr"] for each in candidates if each["keeps_limits"])
    assert chosen["worst_fpr"] == pytest.approx(lowest, abs=0.01)


@pytest.mark.slow
def test_result_is_deterministic_and_a_plain_saved_model(tmp_path):
    problem, result = solved()
    save_model(Auto().apply(problem).model, tmp_path)
    loaded, texts = load_model(tmp_path), problem.validation.texts
    assert loaded.kind == "linear"
    np.testing.assert_array_equal(loaded.predict_proba(texts), result.model.predict_proba(texts))


def test_without_a_tpr_gap_the_baseline_is_kept():
    data = planted(1500, 0)
    shuffled = data.groups.take(np.random.default_rng(0).permutation(len(data)))
    problem = problem_of(replace(data, groups=shuffled, scheme=LabelScheme(data.scheme.classes)))
    result = Auto().apply(problem)
    assert result.model is problem.baseline
    assert "no gap beyond noise" in result.kept


@pytest.mark.slow
def test_limit_in_the_way_is_named_when_nothing_is_safe():
    problem = replace(solved()[0], limits=Limits(0, 0), trainer=SlowTrainer())
    assert "stopped by the limit on the recall" in Auto(budget=0).apply(problem).kept


@pytest.mark.slow
def test_overlapping_and_partly_labelled_groups_are_served():
    def regrouped(data, unknown_share):
        random = np.random.default_rng(0)
        matrix = np.column_stack([data.groups.matrix, random.random(len(data)) < 0.5])
        unknown = random.random(len(data)) < unknown_share
        return replace(data, groups=Membership.overlapping("abc", matrix, unknown=unknown))

    problem = problem_of(regrouped(planted(4000, 0), 0.4))
    assert UNKNOWN in problem.train.groups.codes
    assert fall_on_new_rows(problem, Auto().apply(problem), regrouped(planted(4000, 1), 0)) > 0.2


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 3])
def test_tpr_gap_falls_without_a_flagged_class(classes):
    def unflagged(data):
        return replace(data, scheme=LabelScheme(data.scheme.classes))

    problem = problem_of(unflagged(planted(2000, 0, classes)))
    new_rows = unflagged(planted(4000, 1, classes))
    assert fall_on_new_rows(problem, Auto(folds=2).apply(problem), new_rows) > 0.4


@pytest.mark.slow
def test_users_pipeline_is_refitted_and_its_rows_handed_over():
    trainer = make_trainer(make_pipeline(TfidfVectorizer(), logistic_regression(10)))
    problem = problem_of(planted(3000, 0), trainer, minority=["a"])
    result = Auto(folds=2).apply(problem)
    assert fall_on_new_rows(problem, result, planted(4000, 1)) > 0.2
    assert result.training.weights.max() > 1


@pytest.mark.slow
def test_pipeline_without_weights_is_searched_without_reweighing():
    trainer = make_trainer(make_pipeline(CountVectorizer(), KNeighborsClassifier(15)))
    result = Auto(folds=2).apply(problem_of(planted(800, 0), trainer, minority=["a"]))
    names = [each["name"] for each in result.diagnostics["search"]["candidates"]]
    assert "obfuscate" in names
    assert not any("reweigh" in name for name in names)


@pytest.mark.parametrize(("budget", "fits"), [(0, 0), (2, 2), (None, 4)])
def test_budget_caps_the_fits_of_a_slow_model(budget, fits):
    trainer = SlowTrainer()
    result = Auto(budget=budget).apply(replace(solved()[0], trainer=trainer))
    assert len(trainer.fits) == result.diagnostics["fits"] == fits
    assert all(len(rows) == len(solved()[0].train) for rows in trainer.fits)


@pytest.mark.slow
def test_any_model_with_fixed_features_and_a_linear_head_gets_the_same_search():
    def offering(source, *names):
        return SimpleNamespace(**{name: getattr(source, name) for name in names})

    problem, expected = solved()
    trainer = offering(problem.trainer, "describe", "fit", "refits_quickly", "c", "loss_weights")
    baseline = offering(problem.baseline, "fixed_features", "weight_vector", "with_weight_change")
    result = Auto().apply(replace(problem, trainer=trainer, baseline=baseline))
    assert result.diagnostics == expected.diagnostics


@pytest.mark.slow
def test_a_slow_model_gets_four_fits_by_default():
    result = Auto().apply(replace(solved()[0], trainer=SlowTrainer()))
    assert result.diagnostics["fits"] == 4
