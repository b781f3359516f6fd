import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from reports.markup import parse
from stand_ins import StandIn

import evenhand
from evenhand.data.spec import DataSpec
from evenhand.errors import InputError
from evenhand.models.references import ModelReference
from evenhand.scan.classifiers import classifiers_of

NAMES = ("hate", "spam", "threat")
POLICIES = {"hate": "hate_score", "spam": "spam_score@0.7", "threat": "threat_score"}
FIGURES = ("rows", "overall", "groups", "in_no_group", "spread", "recall_gap", "bias")


@pytest.fixture(scope="module")
def log():
    """Under hate, the harmless texts of <u>north score too high."""
    random, size = np.random.default_rng(0), 1500
    towns = random.choice(["<u>north", "south", "east"], size)
    log = {"town": towns, "text": [f"text {at}" for at in range(size)]}
    log |= {"weight": random.integers(1, 4, size), "author": random.integers(300, size=size)}
    for name in NAMES:
        log[name] = (random.random(size) < 0.3).astype(int)
        shift = 0.2 * (towns == "<u>north") * (name == "hate") * (1 - log[name])
        log[f"{name}_score"] = (
            random.normal(0.3 + 0.45 * log[name] + shift, 0.15).clip(0, 1).round(3)
        )
    return pl.DataFrame(log)


@pytest.fixture(scope="module")
def audited(log):
    return evenhand.audit(data=log, groups="town", policies=POLICIES)


def figures(audit):
    found = {key: audit.to_dict()[key] for key in FIGURES}
    for group in found["groups"].values():
        for contrast in group["against_everyone_else"].values():
            del contrast["p_value"]  # It allows for the number of policies.
    return found


@pytest.mark.slow
@pytest.mark.parametrize("design", [{}, {"weights": "weight", "clusters": "author"}])
def test_each_policy_has_the_figures_of_its_own_audit(log, design, tmp_path, monkeypatch):
    log.write_csv(tmp_path / "log.csv")
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", "30000")
    shared = {"data": tmp_path / "log.csv", "groups": "town", "why": False, **design}
    together = evenhand.audit(policies=POLICIES, **shared)
    for name, threshold in zip(NAMES, (0.5, 0.7, 0.5), strict=True):
        alone = evenhand.audit(name, scores=f"{name}_score", threshold=threshold, **shared)
        assert figures(together.policies[name]) == figures(alone)
        assert together.uncorrected[name]["gap_p_value"] == alone.gap_p_value


def test_the_least_p_value_is_multiplied_by_the_number_of_policies(audited):
    assert audited.policies["hate"].gap_p_value == 3 * audited.uncorrected["hate"]["gap_p_value"]
    assert [each.gap_found for each in audited.policies.values()] == [True, False, False]


def test_a_gap_that_one_audit_would_find_can_be_chance_among_several():
    flags = [1] * 24 + [0] * 176 + [1] * 10 + [0] * 190
    log = {"town": ["north"] * 200 + ["south"] * 200, "odd": flags, "even": [1, 0, 0, 0] * 100}
    log |= dict.fromkeys("abcdef", [0] * 400)
    policies = {"a": "odd"} | dict.fromkeys("bcdef", "even")
    assert evenhand.audit("a", "odd", "town", data=log).gap_found
    assert not evenhand.audit(data=log, groups="town", policies=policies).policies["a"].gap_found


def test_the_reports_set_policies_against_groups(audited):
    assert 'Gaps found under 1 of 3 policies. Under "hate", harmless texts in' in repr(audited)
    page = parse(audited.to_html())
    cells = page.section("How often are harmless texts flagged?").rows()
    assert ["✗" in cell for cell in cells["<u>north"]] == [True, False, False]
    assert not page.all("u")
    assert audited.table()["policy"].unique(maintain_order=True).to_list() == [*NAMES]


def test_the_command_writes_an_audit_for_each_policy(evenhand, log, audited):
    log.write_csv("log.csv")
    flags = [f"--policy={label}={output}" for label, output in POLICIES.items()]
    evenhand("audit", "log.csv", "--group", "town", *flags, "--json", "out.json")
    report = json.loads(Path("out.json").read_text())
    assert report["schema"] == 1
    assert report["policies"]["spam"]["groups"] == audited.policies["spam"].to_dict()["groups"]


def test_a_model_is_asked_once_for_all_its_categories(log, audited):
    asked, known = [], dict(zip(log["text"], log.select("^.*_score$").to_dicts(), strict=True))

    def model(texts):
        asked.extend(text for text in texts if text in known)
        return [known.get(text, known["text 0"]) for text in texts]

    result = evenhand.audit(data=log, groups="town", model=model, policies=POLICIES)
    assert len(asked) == log.height
    assert all(figures(result.policies[each]) == figures(audited.policies[each]) for each in NAMES)


def test_categories_still_share_their_model_in_a_worker():
    spec = DataSpec.at("log.csv", policies=["hate=a", "spam=b"])
    sources = classifiers_of(spec, ModelReference("python:any:model"), None)
    (first,), (second,) = pickle.loads(pickle.dumps(sources))
    assert first.handle.shared is second.handle.shared


def test_an_output_may_be_yes_and_no(log, audited):
    said = pl.when(pl.col("hate_score") > 0.5).then(pl.lit("TRUE")).otherwise(pl.lit("no"))
    result = evenhand.audit(data=log.with_columns(said=said), groups="town", policies="hate=said")
    assert result.policies["hate"].overall.fpr == audited.policies["hate"].overall.fpr


def test_each_policy_takes_the_votes_that_start_with_its_name(log, audited):
    votes = {"hate_1": "hate", "hate_2": "hate", "hate_3": "spam"}
    data = log.with_columns(**votes).drop("hate")
    result = evenhand.audit(data=data, groups="town", policies=POLICIES, votes=[*votes])
    assert result.policies["hate"].groups == audited.policies["hate"].groups
    assert [bool(each.votes) for each in result.policies.values()] == [True, False, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y_true": "hate"}, "Leave out y_true="),
        ({"scores": "hate_score"}, "Leave out scores="),
        ({"gap": "tpr"}, 'Leave out gap="tpr"'),
        ({"votes": ["weight", "author"]}, '"weight" does not'),
        ({"policies": "hat=hate_score"}, 'no column "hat".*policies="hate"'),
        ({"policies": "hate=hate_scor"}, 'no column "hate_scor".*policies="hate_score"'),
    ],
)
def test_what_does_not_go_with_policies_is_refused(log, arguments, message):
    with pytest.raises(InputError, match=message):
        evenhand.audit(**{"data": log, "groups": "town", "policies": POLICIES} | arguments)


@pytest.mark.slow
def test_a_hosted_models_categories_share_their_calls_and_missing_rows(log, tmp_path, monkeypatch):
    is_long = (pl.int_range(pl.len()) < 30) & (pl.col("town") == "south")
    data = log.head(120).with_columns(
        text=pl.when(is_long).then(pl.col("text") + "!" * 1000).otherwise("text")
    )
    long = data.select(is_long.sum()).item()
    with StandIn() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
        monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path))
        shared = {"data": data, "groups": "town", "model": "openai:omni"}
        both = evenhand.audit(policies={"hate": "hate", "spam": "harassment"}, **shared)
        alone = evenhand.audit("spam", model_positive="harassment", **shared)
    paid = [text for text in server.answered if text != "Hello."]
    assert len(paid) == len(set(paid))
    assert figures(both.policies["spam"]) == figures(alone)
    assert (alone.overall.rows, alone.unanswered.groups["south"].rows) == (120 - long, long)
    assert sum(each.startswith(f"There is no answer for {long} of") for each in both.warnings) == 1
