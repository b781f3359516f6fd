import sys
from contextvars import copy_context
from dataclasses import replace

import numpy as np
import pytest
from planted import membership
from planted_bios import (
    FILLERS,
    GENDERED_CUES,
    PRONOUNS,
    WORDS,
    accuracy,
    applied,
    bios,
    lstm,
    needs_torch,
    problem,
)

from evenhand.data.membership import Membership
from evenhand.devices import GpuNeeded, gpu_is_elsewhere
from evenhand.errors import InputError
from evenhand.methods.base import ModelCache
from evenhand.methods.registry import make_method, with_controls
from evenhand.methods.training import fit_baseline
from evenhand.models.linear import LinearTrainer
from evenhand.models.references import make_trainer
from evenhand.scan.experiment import ExperimentData
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits
from evenhand.workflows.compare.run import compare
from evenhand.workflows.explain import explain_text
from evenhand.workflows.probing import probe

CHOSEN = "rationale,gamma=0,0.01,1"
NEURAL = ["rationale", "rationale-rerank", "rationale-probability", "adversarial", "hard-debias"]
NEURAL += ["inlp", "leace"]


def tokens_of(method):
    return {
        token.text: token for token in explain_text(applied(method).model, " ".join(WORDS)).tokens
    }


@pytest.mark.slow
@needs_torch
def test_the_bias_extractor_finds_the_words_of_both_groups_and_few_fillers():
    sensitive = {word for word, token in tokens_of(CHOSEN).items() if token.sensitive}
    assert sensitive >= {*PRONOUNS, *sum(GENDERED_CUES, ())}
    assert len(sensitive.intersection(FILLERS)) < len(FILLERS) / 5


@pytest.mark.slow
@needs_torch
@pytest.mark.parametrize("method", [CHOSEN, "rationale-probability,gamma=0.1"])
def test_a_needless_sensitive_word_is_dropped(method):
    assert any(tokens_of("rationale-gamma-0")[word].selected for word in PRONOUNS)
    assert not any(tokens_of(method)[word].selected for word in PRONOUNS)


@pytest.mark.slow
@needs_torch
def test_a_needed_sensitive_word_is_kept_with_the_notice():
    model = applied(CHOSEN).model
    assert accuracy(model) > 0.97
    # One job's words may go, since no cue at all then means that job.
    notices = {cue: explain_text(model, f"she {cue} tea").notice for cue, _ in GENDERED_CUES}
    assert any(notices.values())
    assert all(f'"{cue}"' in text and '"she"' not in text for cue, text in notices.items() if text)
    assert explain_text(model, "she likes the stage").notice is None


@pytest.mark.slow
@needs_torch
def test_the_choice_of_gamma_refuses_one_that_costs_the_task_too_much():
    found = applied(CHOSEN).diagnostics
    free, mild, harsh = found["tried"]
    assert harsh["validation_leakage"] < free["validation_leakage"] > mild["validation_leakage"]
    assert harsh["validation_score"] < found["lowest_score_allowed"]
    assert found["gamma"] == 0.01


@pytest.mark.slow
@needs_torch
def test_a_dropped_word_cannot_sway_the_decision():
    first, second = applied(CHOSEN).model.predict_proba(["she likes film", "he likes film"])
    np.testing.assert_allclose(first, second, atol=1e-7)


@pytest.mark.slow
@needs_torch
@pytest.mark.parametrize("method", ["rationale-gamma-0", CHOSEN])
def test_the_selection_rate_reaches_its_target(method):
    gates = np.concatenate(applied(method).model.gates(bios(200, seed=2).texts))
    assert np.mean(gates > 0) == pytest.approx(0.7, abs=0.08)
    assert not applied(method).warnings


@pytest.mark.slow
@needs_torch
def test_a_missed_selection_rate_is_reported():
    hurried = replace(problem(), trainer=make_trainer(lstm(steps=1)), train=bios(30))
    (warning,) = make_method("rationale-gamma-0,selection=0.1").apply(hurried).warnings
    assert "of the validation tokens, not 10%" in warning


@pytest.mark.slow
@needs_torch
def test_reranking_keeps_its_budget_and_drops_the_pronoun_first():
    model = applied("rationale-rerank,keep=0.3,keep_limits=false").model
    (gates,) = model.gates([" ".join(["she", "he", *FILLERS[:18]])])
    assert np.count_nonzero(gates) == 6
    assert not gates[:2].any()


@pytest.mark.slow
@needs_torch
@pytest.mark.parametrize("method", ["rationale,gamma=1", "rationale-rerank,keep=0.1"])
def test_a_model_that_does_harm_gives_way_to_the_baseline(method):
    harmful, guarded = (applied(f"{method},keep_limits={each}") for each in ("false", "true"))
    assert accuracy(harmful.model) < 0.95 * accuracy(problem().baseline)
    assert guarded.model is problem().baseline
    assert "risks breaking the limit on the" in guarded.kept


@pytest.mark.slow
@needs_torch
def test_a_single_gamma_that_does_harm_comes_with_a_warning():
    assert "gamma 1 breaks the limit on the" in applied("rationale,gamma=1").warnings[-1]


@pytest.mark.slow
@needs_torch
def test_the_papers_options_run_on_three_classes_and_overlapping_groups():
    data, random = bios(90), np.random.default_rng(0)
    groups = Membership.overlapping("abc", random.random((90, 3)) < 0.4, unknown=np.arange(90) < 9)
    scheme = replace(data.scheme, classes=("x", "y", "z"))
    data = replace(data, labels=np.arange(90) % 3, scheme=scheme, groups=groups)
    posed = fit_baseline(make_trainer(lstm(steps=1)), data, data, Gap("tpr"), Limits(), seed=0)
    papers = "context=true,joint=true,within_label=false,bias_selection=0.5,pace=paper"
    model = make_method(f"rationale,gamma=0.1,{papers}").apply(posed).model
    assert model.predict_proba(["she", ""]).shape == (2, 3)
    assert model.bias.classes == ("a", "b", "c", "(no group)")
    assert "can still sway the decision" in explain_text(model, "she").warnings[-1]


@pytest.mark.slow
@needs_torch
def test_the_gated_model_gets_the_baselines_validation_recall():
    data, trainer = bios(300), make_trainer(lstm(steps=1))
    scheme = replace(data.scheme, positive=data.scheme.classes[1:])
    # Some wrong labels, so that neither model is sure.
    data = replace(data, scheme=scheme, labels=np.where(data.rows % 3, data.labels, data.rows % 2))
    posed = fit_baseline(trainer, data.take(np.arange(40)), data, Gap("fpr"), Limits(), seed=0)
    matched, unmatched = (
        make_method(f"rationale-gamma-0,match_recall={each}").apply(posed).model
        for each in ("true", "false")
    )
    texts = data.take(np.flatnonzero(data.is_positive)).texts
    recalls = [
        np.mean(model.scores(model.predict_proba(texts)) > 0.5)
        for model in (posed.baseline, matched, unmatched)
    ]
    assert recalls[1] == pytest.approx(recalls[0], abs=0.01)
    assert recalls[2] != pytest.approx(recalls[0], abs=0.05)


@pytest.mark.slow
@needs_torch
def test_the_sensitive_words_tell_the_group_as_well_as_the_full_text():
    check = probe(applied(CHOSEN), problem().train, bios(200, seed=2))["bias_check"]
    sensitive, full = (check[view]["accuracy"]["value"] for view in ("sensitive", "full_text"))
    assert sensitive >= full - 0.02 > 0.9


def test_a_shelved_model_is_trained_once_across_processes(tmp_path):
    fits = []

    def fit():
        fits.append(LinearTrainer().fit(bios(40), bios(40), 0))
        return fits[-1]

    first, again, _ = (ModelCache(tmp_path).get(plan, fit) for plan in ("one", "one", "other"))
    assert len(fits) == 2
    np.testing.assert_array_equal(first.predict_proba(["film"]), again.predict_proba(["film"]))


@pytest.mark.slow
@needs_torch
def test_a_comparison_on_the_cpu_asks_for_no_gpu_as_it_reads_its_models_back(tmp_path):
    def compared(device):
        gpu_is_elsewhere.set(True)
        study, model = (
            ExperimentData(bios(60), Gap("tpr")),
            lstm(steps=1).replace("=cpu", f"={device}"),
        )
        return compare(study, model, ["scrub"], tmp_path / device, runs=1, jobs=1, controls=())

    assert copy_context().run(compared, "cpu").methods[0].runs == 1
    with pytest.raises(GpuNeeded):
        copy_context().run(compared, "auto")


@pytest.mark.slow
@needs_torch
def test_a_problem_with_other_rows_does_not_get_the_shelved_model():
    other = replace(problem(), train=bios(40))
    assert [each.shared("x", lambda each=each: each) for each in (problem(), other)][1] is other


@pytest.mark.slow
@needs_torch
@pytest.mark.parametrize("method", NEURAL)
def test_an_unfit_model_is_refused_with_the_fit_ones(method):
    with pytest.raises(InputError, match=r"linear does not offer .* that do are: lstm"):
        make_method(method).check(LinearTrainer(), bios(20))


def test_without_the_extra_the_error_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r'pip install ".\[neural\]"'):
        make_method("rationale").check(LinearTrainer(), bios(20))


@pytest.mark.slow
@needs_torch
def test_one_group_in_the_training_rows_is_refused():
    with pytest.raises(InputError, match="have only: a"):
        make_method("rationale").check(
            problem().trainer, replace(bios(4), groups=membership(["a", "a", None, None]))
        )


@pytest.mark.parametrize(
    "option", ["tolerance=1", "selection=0", "bias_selection=2", "gamma=-1", "gamma=x", "gamma=nan"]
)
def test_an_option_out_of_range_is_named(option):
    with pytest.raises(InputError, match=f"The option {option.partition('=')[0]}="):
        make_method(f"rationale,{option}")


def test_a_comparison_gains_scrub_and_gamma_zero_with_the_methods_options():
    methods = with_controls(["rationale,selection=0.5,gamma=1"], has_positive=False)
    assert methods[-2:] == ["scrub", "rationale-gamma-0,selection=0.5"]
