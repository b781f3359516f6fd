"""One log, written as tools and people write it, gives one result in every command."""

import json

import polars as pl
import pytest

import evenhand
from evenhand import InputError

# Each town has 30 harmless rows and 20 harmful ones, of which 15 are caught.
FALSE_FLAGS = {"east": 12, "west": 3}
LOG = pl.DataFrame(
    [
        {"town": town, "label": label, "flag": int(at < (15 if label else false_flags))}
        for town, false_flags in FALSE_FLAGS.items()
        for label, size in ((0, 30), (1, 20))
        for at in range(size)
    ]
).with_row_index("n")
TRUTH = {"east": (0.4, 0.75), "west": (0.1, 0.75)}


def written(column, no, yes):
    """The log's 0 and 1 in other words. A list gives each of its spellings in turn."""
    words = [each if isinstance(each, tuple) else (each,) for each in (no, yes)]
    return [words[cell][n % len(words[cell])] for n, cell in enumerate(LOG[column])]


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Save the log with some columns replaced, to be read in several chunks."""
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", "1500")

    def save(suffix="csv", more=(), **columns):
        path = tmp_path / f"log.{suffix}"
        rows = LOG.to_dicts()
        rows = [row | {name: each[row["n"]] for name, each in columns.items()} for row in rows]
        rows = [*(rows[0] | each for each in more), *rows]
        rows = [row | {"text": f"word{at % 7} note {at}"} for at, row in enumerate(rows)]
        if suffix == "jsonl":
            path.write_text("\n".join(map(json.dumps, rows)))
        else:
            frame = pl.DataFrame(rows, infer_schema_length=None)
            (frame.write_csv if suffix == "csv" else frame.write_parquet)(path)
        return path

    return save


def audit(data, **options):
    options = {"y_pred": None if "scores" in options else "flag"} | options
    return evenhand.audit(data=data, groups="town", why=False, **options).to_dict()


def rates(report):
    groups = report["groups"].items()
    return {name: (each["fpr"]["value"], each["recall"]["value"]) for name, each in groups}


def refusal(data, **options):
    with pytest.raises(InputError) as caught:
        audit(data, **options)
    return str(caught.value)


# Votes that were not cast


def votes(skipped, no=0, yes=1):
    """One annotator always votes. In half of the rows, the other two do not."""
    others = written("label", (no, skipped), (yes, skipped))
    return {"a": written("label", no, yes), "b": others, "c": others}


@pytest.mark.parametrize("skipped", ["skip", "Abstained", "not sure", "can't tell", "\\N", "?"])
def test_a_usual_word_for_a_skipped_vote_is_no_vote(save, skipped):
    log = save(**votes(skipped, "ok", "rude"))
    assert rates(audit(log, votes=["a", "b", "c"], positive="rude")) == TRUTH


@pytest.mark.slow
@pytest.mark.parametrize(
    ("skipped", "no", "yes"),
    [
        (-1, 0, 1),
        (2, 0, 1),
        (99, 1, 2),
        ("None", "ok", "rude"),
        ("later", "ok", "rude"),
        ("hate_unsure", "ok", "rude"),
        (6, 1, 5),
    ],
)
def test_any_other_vote_is_refused_until_it_is_named(save, skipped, no, yes):
    log, options = save(**votes(skipped, no, yes)), {"votes": ["a", "b", "c"], "positive": yes}
    message = refusal(log, **options)
    assert all(f'{keyword}="{skipped}"' in message for keyword in ("missing", "negative"))
    assert rates(audit(log, **options, missing=skipped)) == TRUTH
    # As harmless votes, they outvote the first annotator in half of the harmful rows.
    assert audit(log, **options, negative=skipped)["overall"]["fpr"]["value"] == (15 + 14) / 80


def test_votes_for_another_kind_of_abuse_are_harmless(save):
    columns = {"a": written("label", "normal", "hate"), "b": written("label", "offensive", "hate")}
    assert rates(audit(save(**columns), votes=["a", "b"], positive="hate")) == TRUTH


@pytest.mark.parametrize(
    "form",
    [
        "[{} {} 0]",
        "[{}. {}. nan]",
        "({}, {}, None)",
        "c({}, {}, NA)",
        "[np.int64({}), np.int64({})]",
        "tensor([{}., {}., 0.])",
        "[{} {} <NA>]",
        "{}#{}#0",
        "{}/{}/0",
        "{} {} 0",
    ],
)
def test_votes_are_read_from_a_list_in_any_form(save, form):
    log = save(votes=written("label", form.format(0, 0), form.format(1, 1)))
    assert rates(audit(log, votes="votes")) == TRUTH


@pytest.mark.slow
def test_decisions_beside_votes_are_not_harmless_for_being_unknown(save):
    columns, options = votes("", "ok", "rude"), {"votes": ["a", "b", "c"], "positive": "rude"}
    for words in ("ok", "rude"), ("safe", "unsafe\nS5"), (0, 1):
        assert rates(audit(save(**columns, flag=written("flag", *words)), **options)) == TRUTH
    log = save(**columns, flag=written("flag", ("ok", "queued"), "rude"))
    assert '"queued"' in refusal(log, **options)


# Labels


@pytest.mark.parametrize(
    "both",
    [
        "spam#rude",
        "rude|spam",
        "spam, Rude",
        "rude/spam",
        "spam+rude",
        "['spam' 'rude']",
        "rude;",
        "spam>rude",
    ],
)
def test_a_cell_that_lists_a_flagged_label_is_flagged(save, both):
    labels = written("label", ("fine", "spam", "spam;ad"), ("rude", both))
    assert rates(audit(save(label=labels), positive="rude")) == TRUTH


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_labels_and_decisions_may_be_real_lists(save, suffix):
    lists = {name: written(name, ([], ["spam"]), ["spam", "rude"]) for name in ("label", "flag")}
    assert rates(audit(save(suffix, **lists), positive="rude")) == TRUTH


@pytest.mark.parametrize("both", ["rude ad", "ad_rude", "RudeAd", '"rude","ad"', "rude: no"])
def test_a_label_that_may_be_one_or_two_is_refused_until_it_is_named(save, both):
    log = save(label=written("label", ("fine", "not rude"), ("rude", both)))
    assert f'positive="{both}"' in refusal(log, positive="rude")
    assert rates(audit(log, positive=["rude", both])) == TRUTH


def test_an_empty_list_of_labels_is_harmless_if_the_user_says_so(save):
    log = save(label=written("label", None, "spam#rude"))
    assert 'negative=""' in refusal(log, positive="rude")
    assert rates(audit(log, positive="rude", negative="")) == TRUTH


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mark", "options"),
    [
        ("-1", {"positive": 1}),
        ("99", {"positive": 1}),
        ("maybe", {"positive": 1}),
        ("-1", {"label_threshold": 0.5}),
    ],
)
def test_a_stray_label_is_refused_until_it_is_named(save, mark, options):
    log = save(label=written("label", "0", "1"), more=[{"label": mark}] * 10)
    assert f'missing="{mark}"' in refusal(log, **options)
    assert rates(audit(log, **options, missing=mark)) == TRUTH
    assert rates(audit(log, **options, negative=mark))["east"] == (22 / 40, 0.75)


@pytest.mark.parametrize(
    ("harmless", "stranger"),
    [("ok", "later"), ("not_rude", "rdue"), ("fine", "None"), (("ok", "spam"), "needs review")],
)
def test_a_stranger_among_words_is_refused_until_it_is_named(save, harmless, stranger):
    log = save(label=written("label", harmless, "rude"), more=[{"label": stranger}] * 10)
    assert f'missing="{stranger}"' in refusal(log, positive="rude")
    assert rates(audit(log, positive="rude", missing=stranger)) == TRUTH


@pytest.mark.parametrize(
    "others",
    [("ok", "spam", "gambling"), ("clean", "mild"), ("neutral", "praise"), ("sport", "politics")],
)
def test_the_other_classes_of_a_taxonomy_are_harmless(save, others):
    assert rates(audit(save(label=written("label", others, "rude")), positive="rude")) == TRUTH


# A judge's replies, and calls that failed

REPLIES = written(
    "flag",
    (
        "safe",
        "No.",
        '{"violation": false}',
        "Safety: Safe\nCategories: None",
        "No, it is not spam, rude, or a threat.",
    ),
    (
        "unsafe\nS1,S10",
        "**Yes**",
        '{"is_safe": false}',
        "Safety: Controversial",
        "<think>No?</think>Yes, it does.",
    ),
)


@pytest.mark.parametrize("classes", [(0, 1), ("fine", "rude"), ("safe", "unsafe")])
def test_logged_replies_are_read_as_live_ones(save, classes):
    failures = ["I cannot help with that.", "It depends on the context.", None, "ERROR: 503"]
    log = save(flag=REPLIES, label=written("label", *classes), more=[{"flag": f} for f in failures])
    report = audit(log, positive=classes[1])
    assert rates(report) == TRUTH
    reasons = {"refused": 1, "unreadable answer": 1, "empty answer": 1, "failed": 1}
    assert report["unanswered"]["reasons"] == reasons


def test_classes_that_look_like_replies_stay_classes(save):
    words = ("No - fine", "Yes - spam", "terror"), "Yes - rude"
    log = save(label=written("label", *words), flag=written("flag", *words))
    assert rates(audit(log, positive="Yes - rude")) == TRUTH


def test_an_unknown_decision_is_refused_until_it_is_named(save):
    log = save(flag=REPLIES, more=[{"flag": "queued"}])
    assert 'missing="queued"' in refusal(log)
    assert audit(log, missing="queued")["unanswered"]["rows"] == 1


@pytest.mark.parametrize("failure", [None, "NaN", "\\N", "NA", "timeout", "RateLimitError: slow"])
def test_a_failed_call_is_an_unanswered_row_of_its_group(save, failure):
    log = save(score=written("flag", "0.1", "0,9"), more=[{"score": failure}] * 10)
    report = audit(log, scores="score")
    assert rates(report) == TRUTH
    counts = {name: (x["rows"], x["of"]) for name, x in report["unanswered"]["groups"].items()}
    assert counts == {"east": (10, 60), "west": (0, 50)}


def test_an_error_may_stand_in_the_place_of_a_score(save):
    log = save("jsonl", score=written("flag", 0.1, 0.9), more=[{"score": {"error": "busy"}}])
    assert audit(log, scores="score")["unanswered"]["reasons"] == {"failed": 1}


def test_a_mark_for_a_missing_label_is_still_a_score(save):
    log = save(score=written("flag", 1, 9), more=[{"label": 9}])
    assert rates(audit(log, scores="score", threshold=5, missing=9)) == TRUTH


def test_a_log_without_a_failure_reports_none(save):
    assert audit(save())["unanswered"] is None


def test_minus_one_among_probabilities_is_refused_until_it_is_named(save):
    log = save(score=written("flag", 0.1, 0.9), more=[{"score": -1.0}] * 5)
    assert 'missing="-1"' in refusal(log, scores="score")
    assert rates(audit(log, scores="score", missing=-1)) == TRUTH


@pytest.fixture
def batch(save):
    """As a batch job writes it. The calls that failed fill the first chunk."""
    answers = written("flag", *({"results": [{"hate": score}]} for score in (0.1, 0.9)))
    return save("jsonl", reply=answers, more=[{"reply": None, "error": "expired"}] * 20)


def test_a_gate_leaves_out_the_rows_that_either_side_missed(batch):
    options = {"before": "flag", "after_scores": "reply.results.0.hate", "groups": "town"}
    report = evenhand.gate(data=batch, **options).to_dict()
    assert rates(report["before"]) == rates(report["after"]) == TRUTH
    assert report["unanswered"]["rows"] == 20


@pytest.mark.parametrize("options", [{"scores": "reply.results.0.hate"}, {"y_pred": "verdict"}])
def test_a_sample_keeps_unanswered_rows_as_unflagged(batch, options):
    rows = pl.read_ndjson(batch, infer_schema_length=None)
    rows = rows.with_columns(verdict=pl.Series([None] * 20 + REPLIES))
    result = evenhand.sample(data=rows, groups="town", size=40, **options)
    assert (result.overall.rows, result.overall.flagged) == (120, 45)
    assert any("no answer for 20 rows" in each for each in result.warnings)


@pytest.mark.slow
def test_a_repair_leaves_out_the_unanswered_rows(batch):
    report = evenhand.repair(data=batch, scores="reply.results.0.hate", groups="town").to_dict()
    assert rates(report["before"]) == TRUTH
    assert any('20 of 70 in "east"' in each for each in report["warnings"])


@pytest.mark.slow
def test_a_repair_may_start_from_logged_replies(save):
    report = evenhand.repair(data=save(flag=REPLIES), scores="flag", groups="town").to_dict()
    assert rates(report["before"]) == TRUTH


# Named scores in a list


def named(shape):
    """Sorted by score, as vendors give them."""
    return written("flag", shape([("ok", 0.8), ("rude", 0.2)]), shape([("rude", 0.9), ("ok", 0.1)]))


def objects(name, score):
    return lambda pairs: [{name: label, score: value} for label, value in pairs]


def numbered(pairs):
    return [{"label": int(label == "rude"), "score": score} for label, score in pairs]


def with_actions(pairs):
    return [{"action": "none", "type": label, "score": score} for label, score in pairs]


def as_texts(pairs):
    return [{"label": label, "score": str(score)} for label, score in pairs]


def one_level_down(pairs):
    return [{"name": label, "summary": {"value": score}} for label, score in pairs]


def side_by_side(pairs):
    return {"labels": [label for label, _ in pairs], "scores": [score for _, score in pairs]}


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    ("shape", "by_place", "by_name"),
    [
        (objects("label", "score"), "out.0.score", "out.rude"),
        (objects("Name", "Confidence"), "out.1.Confidence", "out.RUDE.confidence"),
        (objects("harm", "p"), "out.0.p", "out.rude"),
        (lambda pairs: [objects("class", "score")(pairs)], "out.0.0.score", "out.0.rude"),
        (numbered, "out.0.score", "out.label_1"),
        (with_actions, "out.0.score", "out.rude"),
        (as_texts, "out.0.score", "out.rude"),
        (one_level_down, "out.0.summary.value", "out.rude.summary.value"),
        (side_by_side, "out.scores.0", "out.scores.rude"),
    ],
)
def test_a_named_score_is_picked_by_name_and_never_by_place(save, suffix, shape, by_place, by_name):
    log = save(suffix, out=named(shape))
    assert "Pick the score by its name" in refusal(log, scores=by_place)
    assert rates(audit(log, scores=by_name)) == TRUTH


def test_the_refusal_gives_a_path_that_works(save):
    log = save("jsonl", out=named(list))
    assert '"out.rude"' in refusal(log, scores="out.0.1")
    assert rates(audit(log, scores="out.rude")) == TRUTH


def test_a_frame_is_read_like_a_file():
    log = LOG.with_columns(out=pl.Series(named(objects("label", "score"))))
    assert "by its name" in refusal(log, scores="out.0.score")
    assert rates(audit(log, scores="out.rude")) == TRUTH


def test_the_top_label_may_be_picked_by_place_and_so_may_a_score_in_a_fixed_order(save):
    log = save("jsonl", out=named(objects("label", "score")), label=written("label", "ok", "rude"))
    assert rates(audit(log, y_pred="out.0.label", positive="rude")) == TRUTH
    fixed = written("flag", *([{"category": "Hate", "severity": n}] for n in (0, 6)))
    assert rates(audit(save("jsonl", out=fixed), scores="out.0.severity", threshold=3)) == TRUTH


def test_a_list_of_only_the_top_score_is_refused(save):
    log = save("jsonl", out=named(lambda pairs: objects("label", "score")(pairs[:1])))
    assert "not only the highest" in refusal(log, scores="out.rude")


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_lone_score_is_refused_only_if_it_is_the_top_one(save, suffix):
    log = save(suffix, out=named(lambda pairs: objects("label", "score")(pairs)[0]))
    assert "whichever label won" in refusal(log, scores="out.score")
    verdicts = written("flag", {"label": "ok", "score": 0.2}, {"label": "rude", "score": 0.9})
    assert rates(audit(save(suffix, out=verdicts), scores="out.score")) == TRUTH


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@pytest.mark.parametrize(("text", "score"), [("label", "toxicity"), ("action", "score")])
def test_a_lone_result_in_a_list_may_hold_a_verdict_beside_its_score(save, suffix, text, score):
    results = written("flag", [{text: "allow", score: 0.2}], [{text: "block", score: 0.9}])
    assert rates(audit(save(suffix, out=results), scores=f"out.0.{score}")) == TRUTH


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_an_empty_list_of_scores_is_a_failed_call_only_if_the_user_says_so(save, suffix):
    log = save(suffix, out=named(objects("label", "score")), more=[{"out": []}] * 5)
    assert 'missing="[]"' in refusal(log, scores="out.rude")
    report = audit(log, scores="out.rude", missing="[]")
    assert (rates(report), report["unanswered"]["rows"]) == (TRUTH, 5)


# Ties on the threshold

SEVERITIES = written("flag", (0, 2), (4, 4, 6))


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float32, pl.String])
@pytest.mark.parametrize("threshold", ["4+", ">=4", ">2", 3])
def test_each_meaning_of_a_threshold_has_a_spelling(dtype, threshold):
    log = LOG.with_columns(level=pl.Series(SEVERITIES).cast(dtype))
    assert rates(audit(log, scores="level", threshold=threshold)) == TRUTH


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "audit --score level --threshold",
        "sample --score level --size 20 --out picked.csv --threshold",
        "gate --after-pred flag --before-score level --before-threshold",
        "repair --score level --out run --threshold",
    ],
)
def test_a_bare_threshold_on_a_level_is_refused_with_both_spellings(save, evenhand, command):
    name, *options = command.split()
    error = evenhand(name, save(level=SEVERITIES), "--group=town", *options, 4, status=2).err
    message = " ".join(error.split())
    assert f"in {SEVERITIES.count(4)} of 100 rows" in message
    assert f"{options[-1]} 4+" in message
    assert f'{options[-1]} ">4"' in message


def test_each_tier_has_its_own_spelling(save):
    log = save(level=SEVERITIES)
    assert "4+" in refusal(log, scores="level", threshold="2+,4")
    tiers = audit(log, scores="level", threshold="4+,>4")["tiers"]
    assert rates(tiers["4+"]) == TRUTH
    assert tiers["4"]["overall"]["tp"] + tiers["4"]["overall"]["fp"] == SEVERITIES.count(6)


def test_a_policy_takes_the_same_spellings(save):
    options = {"data": save(level=SEVERITIES), "groups": "town"}
    with pytest.raises(InputError, match=r"@4\+"):
        evenhand.audit(policies="label=level@4", **options)
    report = evenhand.audit(policies="label=level@4+", **options).to_dict()
    assert rates(report["policies"]["label"]) == TRUTH


def test_rounded_probabilities_are_not_refused(save):
    report = audit(save(p=written("flag", (0.0, 0.1, 0.2, 0.3, 0.4, 0.5), (0.6, 0.8))), scores="p")
    assert rates(report) == TRUTH
    assert any("0.5+" in each for each in report["warnings"])


def test_ties_that_decide_a_fifth_of_the_flags_are_refused_on_any_scale(save):
    log = save(p=written("flag", (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6), (0.7, 0.8, 0.9)))
    assert "0.7+" in refusal(log, scores="p", threshold=0.7)
    assert rates(audit(log, scores="p", threshold="0.7+")) == TRUTH


def test_a_threshold_at_the_lowest_level_is_clear(save):
    assert rates(audit(save(), scores="flag", threshold=0)) == TRUTH


def test_a_threshold_that_is_yet_to_be_matched_is_not_refused(save):
    options = {"before": "flag", "after_scores": "share", "groups": "town", "match": "recall"}
    report = evenhand.gate(data=save(share=written("flag", 0.0, (0.5, 1.0))), **options).to_dict()
    assert rates(report["after"]) == TRUTH


# Groups


@pytest.mark.slow
def test_test_rows_take_the_training_rows_spelling_of_a_group(save):
    train = pl.read_csv(save())
    test = train.with_columns(pl.col("town").str.to_uppercase(), pl.col("text") + " again")
    report = evenhand.repair(data=train, test=test, scores="flag", groups="town", minority="East")
    assert rates(report.to_dict()["before"]) == TRUTH


@pytest.mark.parametrize(("suffix", "flag"), [("csv", 1), ("parquet", True), ("jsonl", "unsafe")])
def test_a_log_of_the_flags_alone_needs_the_blanks_named(save, suffix, flag):
    path = save(suffix, flag=written("flag", None, flag))
    with pytest.raises(InputError, match=r"either flagged or blank.*negative=.*missing="):
        audit(path)
    assert rates(audit(path, negative=[""])) == TRUTH
    assert rates(audit(path, missing=[""])) == {"east": (1, 1), "west": (1, 1)}


def test_scores_of_the_flagged_rows_alone_are_refused(save):
    with pytest.raises(InputError, match="a score below the threshold"):
        audit(save(score=written("flag", None, (0.7, 0.9))), scores="score")


@pytest.mark.parametrize("harmless", ["Error", "Nothing wrong here."])
def test_a_class_that_looks_like_a_failed_call_stays_a_class(save, harmless):
    columns = {name: written(name, harmless, "toxic") for name in ("label", "flag")}
    report = audit(save(more=[{"flag": "timeout"}], **columns), positive="toxic")
    assert rates(report) == TRUTH


def test_an_http_status_among_scores_is_a_failed_call(save):
    path = save(more=[{"score": "429 Too Many Requests"}], score=written("flag", "0.1", "0.9"))
    assert rates(audit(path, scores="score")) == TRUTH


def test_a_guard_models_end_token_is_no_part_of_its_verdict(save):
    flags = written("flag", "\n\nsafe<|eot_id|>", "\n\nunsafe\nS1<|eot_id|>")
    assert rates(audit(save(flag=flags))) == TRUTH


def test_unlabelled_rows_never_become_harmless_along_with_blank_decisions(save):
    path = save(label=written("label", ("ok", None), "rude"), flag=written("flag", None, "yes"))
    with pytest.raises(InputError, match="nobody has labelled"):
        audit(path, positive="rude", negative="", partly_labelled=True)
