from dataclasses import replace

import numpy as np
import pytest
from planted import forum_problem

from evenhand.models import linear

POSITIVE_MASK = np.array([False, True])


@pytest.fixture(scope="module")
def rows():
    problem = forum_problem()
    return linear.LinearRows.of(problem.trainer, problem.baseline, problem.train, POSITIVE_MASK)


def log_odds_of(model, texts):
    harmless, flagged = model.predict_proba(texts).T
    return np.log(flagged / harmless)


def test_fit_on_the_stored_features_is_the_baseline(rows):
    problem = forum_problem()
    expected = log_odds_of(problem.baseline, problem.train.texts)
    # A fold stops its solver ten times sooner than the baseline does.
    assert linear.log_odds(rows.features, rows.fit()) == pytest.approx(expected, abs=0.1)


def test_newton_step_predicts_a_real_refit_with_slightly_changed_weights(rows):
    problem, extra = forum_problem(), 0.1
    train, texts = problem.train, problem.validation.texts
    chosen = train.groups.in_any(["skaters"]) & ~train.is_positive
    heavier = replace(train, weights=1 + extra * chosen)
    refitted = problem.trainer.fit(heavier, problem.validation, 0)

    fitted = problem.baseline.weight_vector(POSITIVE_MASK)
    gradient = rows.gradient((extra * chosen * rows.residuals(fitted))[:, None])
    stepped = problem.baseline.with_weight_change(
        rows.newton_steps(fitted, gradient)[:, 0], POSITIVE_MASK
    )

    before, real, predicted = (
        log_odds_of(model, texts) for model in (problem.baseline, refitted, stepped)
    )
    assert np.linalg.norm(predicted - real) < 0.15 * np.linalg.norm(real - before)
