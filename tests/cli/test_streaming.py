"""Neither the order of the rows nor how they are cut into chunks and parts may change a result."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import evenhand as api


def log_of(seed, rows=600):
    random = np.random.default_rng(seed)
    label = random.integers(2, size=rows)
    score = (0.3 * label + 0.7 * random.random(rows)).round(4)
    words = random.choice(["gay", "muslim", "tall", "deaf"], rows, p=[0.3, 0.3, 0.395, 0.005])
    return pl.DataFrame(
        {
            "text": [f"a {word} friend, number {at}" for at, word in enumerate(words)],
            "label": label,
            "score": score,
            "pred": np.where(score > 0.5, "yes", "no"),
            "town": pl.Series(random.choice(["a", "b", "007", ""], rows)).replace("", None),
            "young": random.random(rows).round(2),
            "rural": np.where(np.arange(rows) < rows / 2, "y", "n"),
        }
    )


def audited(evenhand, *arguments):
    evenhand("audit", *arguments, "--json", "audit.json")
    found = json.loads(Path("audit.json").read_text())
    return found | {"provenance": found["provenance"]["data_sha256"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "options"),
    [
        (0, "--pred pred --group town"),
        (1, "--score score --group town --group rural"),
        (2, "--score score --members young,rural"),
        (3, "--pred pred --infer identity"),
    ],
)
def test_an_audit_ignores_row_order_and_chunking(evenhand, monkeypatch, seed, options):
    log = log_of(seed)
    log.write_csv("whole.csv")
    whole = audited(evenhand, "whole.csv", *options.split())
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", "3000")
    assert audited(evenhand, "whole.csv", *options.split()) == whole
    shuffled = log.sample(fraction=1, shuffle=True, seed=seed)
    Path("parts").mkdir()
    shuffled[:100].write_parquet("parts/1.parquet")
    shuffled[100:250].write_csv("parts/2.csv")
    shuffled[250:].write_ndjson("parts/3.jsonl")
    assert audited(evenhand, "parts/*", *options.split()) == whole


@pytest.mark.slow
def test_a_streamed_audit_of_a_model_equals_the_one_in_memory(evenhand, monkeypatch, forum_run):
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", "3000")
    rows, model = pl.read_ndjson(forum_run / "test.jsonl"), forum_run / "model"
    streamed = audited(evenhand, forum_run / "test.jsonl", "--model", model, "--group", "group")
    held = api.audit(rows["label"], groups=rows["group"], model=model, texts=rows["text"])
    held = json.loads(json.dumps(held.to_dict()))
    for key in ("groups", "overall", "gap", "why"):
        assert streamed[key] == held[key]
    assert not any("trained" in warning for warning in streamed["warnings"])


@pytest.mark.slow
def test_rounding_many_scores_keeps_the_counts_and_barely_moves_an_auc(evenhand):
    random, rows = np.random.default_rng(0), 510_000
    label = random.integers(2, size=rows)
    score = 0.3 * label + 0.7 * random.random(rows)
    log = pl.DataFrame({"label": label, "score": score, "town": random.integers(2, size=rows)})
    log.write_parquet("log.parquet")
    found = audited(evenhand, "log.parquet", "--score", "score", "--group", "town", "--no-why")
    assert found["overall"]["fp"] == ((label == 0) & (score > 0.5)).sum()
    exact = roc_auc_score(*log.filter(town=1)["label", "score"])
    assert found["groups"]["1"]["auc"]["subgroup"]["value"] == pytest.approx(exact, abs=1e-4)
    assert any("rounded" in warning for warning in found["warnings"])


@pytest.mark.slow
def test_the_sample_of_many_texts_ignores_chunking(evenhand, monkeypatch):
    """Past 100,000 different texts, only some are kept. Few are harmless, to keep this quick."""
    row = pl.int_range(130_000)
    log = pl.select(text=row.cast(pl.String), label=row % 50 > 0, pred=row % 7 > 1)
    log.write_csv("log.csv")
    whole = audited(evenhand, "log.csv", "--pred", "pred")
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", "300000")
    assert audited(evenhand, "log.csv", "--pred", "pred") == whole
    assert whole["why"]["harmless_texts"] == pytest.approx(100_000 / 50, rel=0.1)


READERS = {
    "csv": partial(pl.read_csv, infer_schema=False),
    "jsonl": partial(pl.read_ndjson, infer_schema_length=None),
    "json": partial(pl.read_json, infer_schema_length=None),
    "parquet": pl.read_parquet,
    "xlsx": partial(pl.read_excel, infer_schema_length=0),
}


@pytest.mark.parametrize("suffix", READERS)
def test_groups_and_predict_ignore_chunking(evenhand, monkeypatch, forum_run, suffix):
    rows = [*log_of(0, 200).to_dicts(), {"text": "=a deaf jew", "label": "x", "late": [1]}]
    Path("log.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def results():
        ended = [
            evenhand("groups", "log.jsonl", "--infer", "identity", "--out", f"groups.{suffix}"),
            evenhand("predict", forum_run / "model", "log.jsonl", "--out", f"scored.{suffix}"),
        ]
        tables = [READERS[suffix](f"{name}.{suffix}") for name in ("groups", "scored")]
        tables[1] = tables[1].with_columns(pl.col("evenhand_score").cast(float).round(9))
        return ended, [table.to_dicts() for table in tables]

    whole = results()
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", "3000")
    assert results() == whole


def test_vote_shares_need_a_threshold(evenhand):
    votes = {"label": ["0", "0,2", "0,5", "1"], "pred": [0, 1, 1, 0]}
    pl.DataFrame(votes).write_csv("votes.csv", separator=";")
    assert "--label-threshold" in evenhand("audit", "votes.csv", "--pred", "pred", status=2).err
    overall = audited(evenhand, "votes.csv", "--pred", "pred", "--label-threshold", 0.5)["overall"]
    assert [overall[cell] for cell in ("tp", "fp", "tn", "fn")] == [1, 1, 1, 1]


def test_repeats_and_conflicts_are_warned_of(evenhand):
    Path("log.csv").write_text("text,label,pred\nHi,0,0\nhi ,1,0\nHi,0,1\nyo,1,1\nyo,1,1\nNA,0,0\n")
    notes = evenhand("audit", "log.csv", "--pred", "pred").err
    assert "3 rows are duplicates" in notes
    assert "different labels: 1 text" in notes


def test_rows_that_a_model_learned_from_are_warned_of(evenhand, forum_file, forum_run):
    sizes = json.loads((forum_run / "report.json").read_text())["provenance"]["rows"]
    notes = evenhand("audit", forum_file, "--model", forum_run / "model").err
    assert f"on the texts of {sizes['train'] + sizes['validation']:,} rows" in notes


@pytest.mark.parametrize(
    ("options", "message"),
    [("--group text --pred pred", "at most 1,000"), ("--pred score", "as --score")],
)
def test_a_column_of_ids_is_refused_before_a_late_fault_is_reached(
    evenhand, monkeypatch, options, message
):
    Path("log.csv").write_text(log_of(0, 6000).write_csv() + '"unclosed\n')
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", "50000")
    assert message in evenhand("audit", "log.csv", *options.split(), status=2).err


def test_groups_of_chunks_that_mention_nobody_or_hold_no_member(evenhand, monkeypatch):
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", "200")
    Path("log.csv").write_text("text,deaf\n" + "hello,N\n" * 99 + "a muslim,Y\n")
    evenhand("groups", "log.csv", "--infer", "identity", "--out", "found.csv")
    evenhand("groups", "log.csv", "--members", "deaf", "--out", "named.csv")
    for name in ("found.csv", "named.csv"):
        assert pl.read_csv(name)[:, -1].to_list() == [0] * 99 + [1]
    Path("log.csv").write_text("text\nhello\n")
    evenhand("groups", "log.csv", "--infer", "identity", "--out", "found.csv")
    assert Path("found.csv").read_text() == "text\nhello\n"


def test_a_part_without_the_group_key_is_ungrouped_and_a_nested_key_is_no_column(evenhand):
    Path("parts").mkdir()
    Path("parts/0.json").write_text("[]")
    Path("parts/1.jsonl").write_text('{"label": 0, "meta": {"town": "a"}}\n' * 2)
    Path("parts/2.jsonl").write_text('{"label": 1, "g": "a"}\n' * 3)
    assert audited(evenhand, "parts", "--pred", "label", "--group", "g")["ungrouped"] == 2
    failed = evenhand("audit", "parts", "--pred", "label", "--group", "town", status=2)
    assert 'no column "town"' in failed.err


def test_types_that_only_a_late_chunk_settles(evenhand, monkeypatch):
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", "200")
    early, late = '{"g": "a", "share": 0, "ids": []}\n', '{"g": "b", "share": 0.5, "ids": [1]}\n'
    Path("log.jsonl").write_text(early * 30 + late * 30)
    evenhand("groups", "log.jsonl", "--group", "g", "--out", "out.parquet")
    assert pl.read_parquet("out.parquet")["share", "ids"].rows()[29:31] == [(0, []), (0.5, [1])]


@pytest.mark.parametrize("source", ["parts", "parts/*.csv"])
def test_an_output_may_not_become_a_part(evenhand, source):
    Path("parts").mkdir()
    Path("parts/1.csv").write_text("g\na\n")
    failed = evenhand("groups", source, "--group", "g", "--out", "parts/out.csv", status=2)
    assert "would become a part" in failed.err


@pytest.mark.slow
def test_thousands_of_combinations_of_members_leave_the_overall_intervals_alone(evenhand):
    """So many combinations are resampled in batches."""
    log, members = members_log(4096, columns=12)
    log.with_columns(pred=pl.col("score") > 0.5).write_parquet("log.parquet")
    many, few = (
        audited(evenhand, "log.parquet", "--pred=pred", "--minority=m0", "--members", names)
        for names in (members, "m0,m1")
    )
    assert many["overall"]["f1"] == pytest.approx(few["overall"]["f1"], abs=0.003)
    assert many["groups"]["m0"]["f1"] == pytest.approx(few["groups"]["m0"]["f1"], abs=0.004)


def members_log(rows, columns=6):
    """Member columns, in each of their combinations in turn."""
    members = {f"m{bit}": np.arange(rows) >> bit & 1 for bit in range(columns)}
    return log_of(5, rows).select("label", "score").with_columns(**members), ",".join(members)


def test_members_are_counted_across_shards_that_spell_them_differently(evenhand):
    log, members = members_log(640)
    Path("parts").mkdir()
    log[:200].write_parquet("parts/0.parquet")
    log[200:400].with_columns(pl.col("^m.$") == 1).write_parquet("parts/1.parquet")
    log[400:].with_columns(pl.col("^m.$").replace(0, None)).write_parquet("parts/2.parquet")
    found = audited(evenhand, "parts", "--score=score", "--members", members)["groups"]
    false_positives = log.filter(pl.col("label") == 0, pl.col("score") > 0.5)
    expected = false_positives.select("^m.$").sum().row(0, named=True)
    assert {name: group["fp"] for name, group in found.items()} == expected


@pytest.mark.slow
def test_too_many_combinations_of_members_are_refused_before_the_end(evenhand):
    log, members = members_log(2**17, columns=17)
    Path("parts").mkdir()
    for at in range(3):
        log.write_parquet(f"parts/{at}.parquet")
    Path("parts/3.parquet").write_bytes(b"PAR1 cut short")
    refused = evenhand("audit", "parts", "--score=score", "--members", members, status=2)
    assert "17 member columns occur in more than 100,000 combinations" in refused.err
