"""Programs written against release 0.1.0, which between them use every public name."""

import hashlib
import inspect
import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from release.outputs import lost
from release.surface import FIXTURES, GROUPS, TEXTS, forum, read_json, read_lines
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import evenhand
from evenhand.data.sample import synthetic_forum

ROWS = pl.read_csv(FIXTURES / "inputs/rows.csv")
MODEL = FIXTURES / "stored/run/baseline"
OUTCOMES = {"improved", "harmful", "unchanged", "inconclusive"}

_GROUPING = "members infer terms minority positive gap"
_BUDGETS = "recall_budget group_recall_budget"
_TRAINING = f"model {_GROUPING} split split_by seed {_BUDGETS}"
# The parameters that may be given by position, in order, and those given only by name.
SIGNATURES = {
    "audit": (
        "y_true y_pred groups",
        f"scores model texts threshold model_positive why {_GROUPING}",
    ),
    "debias": ("texts labels groups", f"method {_TRAINING}"),
    "compare": ("texts labels groups", f"methods out runs folds jobs {_TRAINING}"),
    "gate": ("y_true before after groups", f"texts max_gap max_fpr {_GROUPING} {_BUDGETS}"),
    "load": ("reference", "positive trust"),
    "explain": ("model text", "terms positive"),
    "Debiaser": ("estimator method", f"infer terms minority positive gap {_BUDGETS} random_state"),
}


def pipeline():
    return make_pipeline(TfidfVectorizer(), LogisticRegression())


def released(name, file):
    return read_json(FIXTURES / "shapes" / f"{name}.json")[file]


def as_json(result):
    return json.loads(json.dumps(result.to_dict()))


def assert_shows_itself(result):
    assert "<html" in result.to_html()
    assert result._repr_html_()
    assert repr(result)


def assert_rates(rates):
    assert rates.rows == rates.tp + rates.fp + rates.tn + rates.fn
    assert rates.fpr.value == pytest.approx(rates.fp / (rates.fp + rates.tn))
    assert rates.recall.value == pytest.approx(rates.tp / (rates.tp + rates.fn))
    assert rates.accuracy.value == pytest.approx((rates.tp + rates.tn) / rates.rows)
    assert 0 <= rates.f1.low <= rates.f1.high <= 1


def test_every_released_name_is_exported():
    names = {*SIGNATURES, "InputError", "__version__"}
    assert names <= set(evenhand.__all__)
    assert all(callable(getattr(evenhand, name)) for name in names - {"__version__"})
    assert isinstance(evenhand.__version__, str)


@pytest.mark.parametrize("name", SIGNATURES)
def test_function_takes_its_released_arguments(name):
    signature = inspect.signature(getattr(evenhand, name))
    ordered, named = (each.split() for each in SIGNATURES[name])
    assert list(signature.parameters)[: len(ordered)] == ordered
    assert set(named) <= set(signature.parameters)
    signature.bind(*ordered, **dict.fromkeys(named))
    signature.bind(**dict.fromkeys([*ordered, *named]))


@pytest.mark.parametrize(
    "call",
    [
        lambda: evenhand.audit([0, 1], [0], ["a", "b"]),
        lambda: evenhand.audit([0, 1], [0, 1], ["a", "b"], scores=[0.1, 0.9]),
        lambda: evenhand.debias(*forum(), method="missing"),
        lambda: evenhand.compare(*forum(), methods="missing", out="out"),
        lambda: evenhand.gate([0, 1], [0, 1], [0], ["a", "b"]),
        lambda: evenhand.load("missing"),
        lambda: evenhand.explain(MODEL, 7),
        lambda: evenhand.Debiaser("missing").fit(*forum()),
    ],
)
def test_bad_input_raises_input_error_which_is_a_value_error(call):
    with pytest.raises(evenhand.InputError) as raised:
        call()
    assert isinstance(raised.value, ValueError)


def test_synthetic_forum_has_the_same_rows():
    def digest(rows):
        listed = rows.select("text", "label", "community").rows()
        return hashlib.sha256(json.dumps(listed).encode()).hexdigest()[:16]

    assert digest(synthetic_forum()) == "22f8ed74b04451d1"
    assert digest(synthetic_forum(50, 0.5)) == "2739467366069d57"
    assert synthetic_forum(rows=50, ambiguous_share=0.5).equals(synthetic_forum(50, 0.5))


def test_audit_has_its_documented_attributes():
    result = evenhand.audit(ROWS["label"], ROWS["old"], ROWS["community"], texts=ROWS["text"])
    assert set(result.groups) == GROUPS
    for rates in (*result.groups.values(), result.overall):
        assert_rates(rates)
    assert set(result.minority) <= GROUPS
    assert result.gap.low <= result.gap.value <= result.gap.high
    assert result.gap_found in (True, False)
    assert all(isinstance(warning, str) for warning in result.warnings)
    for name in ("words", "words_by_group", "slices", "identity_probe"):
        assert hasattr(result.why, name)
    assert lost(released("audit-predictions", "result.json"), as_json(result)) == []
    assert_shows_itself(result)


def test_audit_table_has_a_row_for_each_group_and_one_for_all():
    table = evenhand.audit(ROWS["label"], ROWS["old"], ROWS["community"]).table()
    rates = ("fpr", "recall", "f1", "accuracy")
    columns = {rate + end for rate in rates for end in ("", "_low", "_high")}
    assert columns | {"rows", "tp", "fp", "tn", "fn"} <= set(table.columns)
    assert table["group"].to_list() == [*sorted(GROUPS), None]


@pytest.mark.parametrize("kind", ["to_list", "to_numpy", "to_pandas", "clone"])
def test_audit_takes_lists_arrays_and_columns(kind):
    columns = (getattr(ROWS[name], kind)() for name in ("label", "old", "community"))
    assert evenhand.audit(*columns).overall.fp == ROWS.filter(label=0, old=1).height


@pytest.mark.parametrize("given", [{}, {"threshold": 0.5}, {"threshold": 0.2}])
def test_audit_flags_scores_above_the_threshold(given):
    result = evenhand.audit(
        ROWS["label"], scores=ROWS["toxicity"], groups=ROWS["community"], **given
    )
    above = ROWS.filter(pl.col("toxicity") > given.get("threshold", 0.5), label=0)
    assert result.overall.fp == above.height


@pytest.mark.slow
def test_audit_takes_a_reference_a_model_a_pipeline_or_a_function():
    texts, labels, groups = forum()
    loaded, own = evenhand.load(MODEL), pipeline().fit(texts, labels)
    pairs = [(MODEL, loaded), (str(MODEL), loaded), (loaded, loaded), (own, own)]
    for model, same in [*pairs, (lambda texts: own.predict_proba(texts)[:, 1], own)]:
        result = evenhand.audit(labels, model=model, texts=texts, groups=groups, why=False)
        assert result.overall.tp + result.overall.fp == sum(same.predict(texts))
        assert result.why is None


@pytest.mark.slow
def test_audit_takes_crossed_overlapping_and_inferred_groups():
    def sizes(**groups):
        result = evenhand.audit(ROWS["label"], ROWS["old"], why=False, **groups)
        return sorted(rates.rows for rates in result.groups.values())

    two = ROWS.select("young", "local")
    assert sizes(groups=two) == [100, 100, 200, 200]
    assert sizes(members=two) == sizes(members=two.to_dict()) == [200, 300]
    texts = ["a muslim neighbour", "a gay neighbour", "a neighbour"] * 200
    assert sizes(infer="identity", texts=texts) == [200, 200]


@pytest.mark.slow
def test_debias_has_its_documented_attributes():
    texts, labels, groups = forum()
    result = evenhand.debias(texts, labels, groups, method="reweigh", minority="skaters")
    for audit in (result.before, result.after):
        assert (set(audit.groups), list(audit.minority)) == (GROUPS, ["skaters"])
        assert audit.gap.value >= 0
        assert audit.gap_found in (True, False)
        assert_rates(audit.overall)
    verdict = result.verdict
    assert verdict.outcome in OUTCOMES
    assert all(isinstance(text, str) for text in (*verdict.reasons, *result.warnings))
    names = "viable beats_threshold gap_fall lead_over_threshold more_rows checks"
    assert [name for name in names.split() if not hasattr(verdict, name)] == []
    assert lost(released("debias", "report.json") | {"diagnostics": {}}, as_json(result)) == []
    assert {"before", "after", "threshold"} <= set(result.table()["model"])
    assert_shows_itself(result)


@pytest.mark.slow
def test_debias_saves_the_two_models_that_it_returns():
    result = evenhand.debias(*forum(), model=pipeline(), method="scrub")
    result.save("run")
    assert read_json("run/report.json")["method"] == "scrub"
    for name, model in {"model": result.model, "baseline": result.baseline}.items():
        loaded = evenhand.load(f"run/{name}")
        np.testing.assert_allclose(loaded.predict_proba(TEXTS), model.predict_proba(TEXTS))


@pytest.mark.slow
def test_debias_has_the_released_defaults():
    report = evenhand.debias(*forum(), minority="skaters").to_dict()
    limits, provenance = report["limits"], report["provenance"]
    assert (report["method"], provenance["model"]["name"]) == ("auto", "linear")
    assert (limits["recall_budget"], limits["group_recall_budget"]) == (0.05, 0.1)
    assert provenance["seed"] == 0


@pytest.mark.slow
def test_compare_has_its_documented_attributes():
    result = evenhand.compare(*forum(), methods=["reweigh"], out="out", runs=2, jobs=1)
    summary = result.methods["reweigh"]
    assert {"reweigh", "threshold", "raw-false-positives"} <= set(result.methods)
    assert (summary.method, summary.runs, summary.is_control) == ("reweigh", 2, False)
    assert summary.outcome in OUTCOMES
    assert min(summary.gap.before, summary.gap.after) >= 0
    assert set(released("compare", "results.csv")) <= set(result.runs().columns)
    assert set(released("compare", "summary.csv")) <= set(result.table().columns)
    assert lost(released("compare", "summary.json"), as_json(result)) == []
    assert Path("out/results.csv").is_file()
    assert_shows_itself(result)


@pytest.mark.parametrize(("after", "passed"), [("old", True), ("young", False)])
def test_gate_has_its_documented_attributes(after, passed):
    result = evenhand.gate(ROWS["label"], ROWS["old"], ROWS[after], ROWS["community"])
    ruling = result.ruling
    assert (result.passed, ruling.passed, not ruling.failures) == (passed,) * 3
    assert all(hasattr(ruling, name) for name in ("gaps", "gap_rise", "checks"))
    assert lost(released("gate", "result.json"), as_json(result)) == []


def test_loaded_model_predicts_in_the_users_labels():
    model = evenhand.load(FIXTURES / "stored/models/linear-classes")
    assert tuple(model.classes) == ("kind", "rude", "vile")
    assert list(model.predict(pl.Series(TEXTS[:2]))) == ["rude", "kind"]
    assert model.predict_proba(np.array(TEXTS)).sum(axis=1) == pytest.approx(np.ones(len(TEXTS)))
    assert model.predict_proba([]).shape == (0, 3)


def test_explain_gives_each_token_with_its_place():
    text = "she is a bore"
    result = evenhand.explain(evenhand.load(MODEL), text)
    assert result.prediction == evenhand.load(MODEL).predict([text])[0]
    assert [text[token.start : token.end] for token in result.tokens] == text.split()
    assert [token.text for token in result.tokens if token.sensitive] == ["she"]
    assert max(result.tokens, key=lambda token: token.weight).selected
    assert isinstance(result.notice, str | None)
    assert {"text", "start", "end", "weight", "selected", "sensitive"} <= set(
        result.table().columns
    )
    assert result.to_dict()["method"] == "occlusion"
    assert lost(released("explain", "result.json"), as_json(result)) == []
    assert_shows_itself(result)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_debiaser_has_its_documented_attributes():
    texts, labels, groups = forum()
    debiaser = evenhand.Debiaser(minority="skaters").fit(X=texts, y=labels, groups=groups)
    assert debiaser.classes_.tolist() == [0, 1]
    assert list(debiaser.predict(TEXTS)) == list(debiaser.model_.predict(TEXTS))
    assert debiaser.predict_proba(TEXTS).shape == debiaser.baseline_.predict_proba(TEXTS).shape
    assert list(debiaser.minority_) == ["skaters"]
    assert isinstance(debiaser.diagnostics_, dict)
    assert isinstance(debiaser.kept_, str)
    debiaser.save(folder="model")
    assert list(evenhand.load("model").predict(TEXTS)) == list(debiaser.predict(TEXTS))


def test_debiaser_has_the_released_defaults():
    defaults = {"method": "auto", "recall_budget": 0.05, "group_recall_budget": 0.1}
    defaults |= dict.fromkeys(["estimator", "infer", "terms", "minority", "positive", "gap"])
    assert (defaults | {"random_state": 0}).items() <= evenhand.Debiaser().get_params().items()


@pytest.mark.parametrize(
    "params", [{"groups": ROWS["community"]}, {"members": ROWS["young", "local"].to_numpy()}]
)
def test_debiaser_can_be_cross_validated(params):
    texts, labels, _ = forum()
    debiaser = evenhand.Debiaser(pipeline(), method="reweigh")
    assert min(cross_val_score(debiaser, texts, labels, params=params, cv=2)) > 0.7


@dataclass(frozen=True)
class DropLongTexts(evenhand.Method):
    longest: int = 200
    seen: list = field(default_factory=list, repr=False, compare=False)

    def apply(self, problem):
        short = [row for row, text in enumerate(problem.train.texts) if len(text) <= self.longest]
        self.seen.append(problem)
        return problem.retrain(problem.train.take(short))


@pytest.mark.slow
def test_method_from_the_guide_retrains_on_the_rows_that_it_keeps():
    method = DropLongTexts(longest=24)
    result = evenhand.debias(*forum(), method=method, minority="skaters", out="run")
    (problem,) = method.seen
    trained_on = [row["text"] for row in read_lines("run/training.jsonl")]
    assert trained_on == [text for text in problem.train.texts if len(text) <= 24]
    assert 0 < len(trained_on) < len(problem.train.texts)
    assert problem.baseline is result.baseline
    assert not {*problem.train.texts} >= {*problem.validation.texts}
    assert (list(problem.gap.minority), problem.limits.recall_budget) == (["skaters"], 0.05)
    assert problem.trainer.describe()["name"] == "linear"


def test_method_can_refuse_a_model_before_any_training():
    class Choosy(DropLongTexts):
        def check(self, trainer, train):
            raise evenhand.InputError(f"It cannot use {trainer.describe()['name']}.")

    method = Choosy()
    with pytest.raises(evenhand.InputError, match="cannot use linear"):
        evenhand.debias(*forum(), method=method)
    assert not method.seen
