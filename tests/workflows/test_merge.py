"""`merge` takes sheets back as people return them, and never loses a label."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest

import evenhand as library

# The ten tasks have made-up annotations, and label-studio-sdk 2.1.6 converted
# export.json to the other two exports.
LABEL_STUDIO = Path(__file__).parents[1] / "fixtures/label_studio"


def truth(text):
    return int(text.split()[1]) % 3 == 0


@pytest.fixture(scope="module")
def handed_out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sheets")
    log = pl.DataFrame({"id": [7] * 600, "comment": [f"café {n}" for n in range(600)]})
    log = log.with_columns(town=pl.int_range(600) % 2, flagged=(pl.int_range(600) % 5 == 0))
    options = {"size": 60, "sheets": 2, "overlap": 0.2, "out": folder / "s.csv"}
    library.sample("flagged", "town", data=log, texts="comment", **options)
    return folder


@pytest.fixture
def sheets(handed_out, tmp_path, monkeypatch):
    """Two sheets of 36 rows, of which they share 12, rightly labelled. The sample is s.csv."""
    shutil.copytree(handed_out, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    blank = (pl.read_excel(f"s-{number}.xlsx") for number in (1, 2))
    return [
        each.with_columns(label=pl.Series(["yes" if truth(x) else "no" for x in each["text"]]))
        for each in blank
    ]


def saved(sheet, path, above=()):
    book = openpyxl.Workbook()
    for row in [*above, sheet.columns, *sheet.rows()]:
        book.active.append(row)
    book.save(path)
    return path


def answering(sheet, ids, label):
    chosen = pl.col("id").is_in([*ids])
    return sheet.with_columns(label=pl.when(chosen).then(label).otherwise("label"))


def disputing(sheets, count):
    """The sheets, with the second's answer turned on that many shared rows, and their ids."""
    ids = sorted(set(sheets[0]["id"]) & set(sheets[1]["id"]))[:count]
    turned = pl.col("label").replace({"yes": "no", "no": "yes"})
    return [sheets[0], answering(sheets[1], ids, turned)], ids


def is_right(rows):
    return rows["label"].to_list() == [int(truth(text)) for text in rows["comment"]]


@pytest.mark.slow
def test_the_commands_that_sample_prints_lead_to_an_audit(evenhand, forum_file):
    log = pl.read_csv(forum_file)
    log.drop("label").write_csv("log.csv")
    picking = "sample log.csv --group community --pred verdict --positive toxic --size 80"
    said = evenhand(*picking.split(), "--sheets=2", "--overlap=0.1", "--out=s.xlsx").err
    for path in ("s-1.xlsx", "s-2.xlsx"):
        saved(pl.read_excel(path).with_columns(label=pl.int_range(pl.len()) % 2), path)
    merge, audit = (shlex.split(line)[1:] for line in said.splitlines()[-2:])
    assert "of 8 shared rows" in evenhand(*merge, "--json=m.json").out
    assert json.loads(Path("m.json").read_text())["agreement"]["rows"] == 8
    assert audit[:2] == ["audit", "s-labelled.xlsx"]
    assert not {"--sheets", "--overlap"} & set(audit)


def test_every_row_gets_its_label_and_keeps_its_columns(sheets):
    result = library.merge("s.csv", [saved(each, f"s-{at}.xlsx") for at, each in enumerate(sheets)])
    assert is_right(result.rows)
    sample = pl.read_csv("s.csv", infer_schema=False)
    assert result.rows.select(sample.columns).equals(sample)
    assert (result.counts["single"], result.counts["agreed"], result.warnings) == (48, 12, ())
    assert "Complete" in result.to_html()


def test_sorted_sheets_with_a_title_and_more_columns(sheets):
    untidy = sheets[0].sort("text").select(pl.lit("hm").alias("Notes"), "label", "text", "id")
    untidy = untidy.rename({"label": "Label ", "id": "ID"}).with_columns(
        pl.col("ID").str.to_titlecase()
    )
    first = saved(untidy, "anna.xlsx", above=[["Anna's labels"], []])
    assert is_right(library.merge("s.csv", [first, sheets[1].drop("text")]).rows)
    assert is_right(library.merge("s.csv", [each.drop("text") for each in sheets]).rows)


@pytest.mark.parametrize(
    ("yes", "no"), [("Y", "n"), ("1,0", "0"), ("WAHR", "FALSCH"), (" Sí", "No."), ("True", "false")]
)
def test_a_csv_from_another_locale_with_other_spellings(sheets, yes, no):
    respelled = sheets[0].with_columns(pl.col("label").replace({"yes": yes, "no": no}))
    Path("a.csv").write_bytes(respelled.write_csv(separator=";").encode("cp1252"))
    assert is_right(library.merge("s.csv", ["a.csv", sheets[1]]).rows)


def test_an_unknown_answer_is_refused_until_it_is_named(sheets):
    saved(sheets[0].with_columns(pl.col("label").replace({"yes": "bad", "no": "ok"})), "a.xlsx")
    with pytest.raises(library.InputError, match=r'a\.xlsx, row \d+, column "label": "ok" is nei'):
        library.merge("s.csv", ["a.xlsx", sheets[1]], positive="bad")
    assert is_right(
        library.merge("s.csv", ["a.xlsx", sheets[1]], positive="bad", negative="ok").rows
    )


def test_answers_in_a_column_of_the_reviewers_own_are_pointed_out(sheets):
    own = [sheets[0].with_columns(mine="label", label=None), sheets[1]]
    assert any('"mine"' in note for note in library.merge("s.csv", own).warnings)
    assert is_right(library.merge("s.csv", own, labels="mine").rows)


def test_agreement_by_hand_and_as_the_audit_of_the_votes_has_it(sheets):
    returned, ids = disputing(sheets, 3)
    result = library.merge("s.csv", returned)
    votes = result.rows.select("^label_by_.*$").drop_nulls().to_numpy() == "yes"
    yes, no = votes.sum(), (~votes).sum()
    assert result.agreement.unanimous == 9 / 12
    assert result.agreement.alpha == pytest.approx(1 - (24 - 1) * 3 / (yes * no))
    assert result.to_adjudicate["id"].to_list() == ids
    unweighted = result.rows.drop("weight", "stratum", "label")
    names = ["label_by_sheet_1", "label_by_sheet_2"]
    audit = library.audit(data=unweighted, y_pred="flagged", groups="town", votes=names)
    assert audit.to_dict()["votes"]["agreement"]["overall"] == result.to_dict()["agreement"]


def test_copies_and_earlier_versions_of_a_sheet_count_once(sheets):
    saved(sheets[0], "a.xlsx")
    sheets[0].write_csv("a copy.csv")
    early = answering(sheets[0], sheets[0]["id"][10:], None)
    result = library.merge("s.csv", [early, "a.xlsx", "a.xlsx", "a copy.csv", sheets[1]])
    assert (len(result.reviewers), result.agreement.rows) == (2, 12)
    assert is_right(result.rows)


def test_two_sheets_with_all_their_rows_in_common_are_two_reviewers(sheets):
    paths = [saved(sheets[0], name) for name in ("s-1.xlsx", "s-2.xlsx")]
    assert library.merge("s.csv", paths).agreement.rows == 36


def test_contradicting_answers_are_both_kept_even_in_one_file(sheets):
    returned, ids = disputing(sheets, 2)
    result = library.merge("s.csv", pl.concat(returned))
    assert result.to_adjudicate.select("id", "yes", "no").rows() == [(key, 1, 1) for key in ids]


def test_one_sheet_at_a_time_gives_what_all_at_once_gives(sheets):
    first, second = map(saved, disputing(sheets, 3)[0], ["s-1.xlsx", "s-2.xlsx"])
    library.merge("s.csv", [first, second], out="all.csv")
    library.merge("s.csv", first, out="one.xlsx")
    library.merge("one.xlsx", [second, first], out="two.csv")
    assert pl.read_csv("two.csv").equals(pl.read_csv("all.csv"))


def test_adjudicated_labels_come_back_on_a_sheet_or_in_the_merged_file(sheets):
    returned, ids = disputing(sheets, 3)
    sheet = library.merge("s.csv", returned, out="m.csv").adjudication_sheet
    book = openpyxl.load_workbook(sheet)
    assert [row[0] for row in book.active.values] == ["id", *ids]
    book.active["C2"] = "yes"
    book.save(sheet)
    merged = pl.read_csv("m.csv")
    typed = merged.with_columns(
        label=pl.when(pl.col("sheet_id") == ids[1]).then(0).otherwise("label")
    )
    result = library.merge(typed, [sheet, *returned], out="m.csv")
    found = result.rows.filter(pl.col("sheet_id").is_in(ids)).sort("sheet_id")
    assert found["label"].to_list() == [1, 0, None]
    assert found["label_status"].to_list() == ["adjudicated", "adjudicated", "disputed"]
    assert found.select("^label_by_.*$").null_count().row(0) == (0, 0)
    assert result.adjudication_sheet == Path("m-adjudicate-2.xlsx")
    assert openpyxl.load_workbook(sheet).active["C2"].value == "yes"
    with pytest.raises(library.InputError, match="Both are final"):
        library.merge(
            "m.csv", pl.DataFrame({"id": ids[:1], "final_label": ["no"]}), texts="comment"
        )


def test_the_samples_own_labels_stay_and_set_the_spelling(sheets):
    sample = pl.read_csv("s.csv")
    wrong = ["ok" if truth(text) else "toxic" for text in sample["comment"][:20]]
    sample = sample.with_columns(label=pl.Series(wrong + [None] * 40))
    result = library.merge(sample, sheets, positive="toxic", negative="ok")
    right = ["toxic" if truth(text) else "ok" for text in sample["comment"][20:]]
    assert result.rows["label"].to_list() == wrong + right
    assert any("the sample had in 20 rows" in note for note in result.warnings)


def test_an_earlier_merge_is_replaced_only_by_one_with_all_its_labels(sheets):
    library.merge("s.csv", sheets[0], out="m.csv")
    before = Path("m.csv").read_bytes()
    with pytest.raises(library.InputError, match="labels for 24 rows that this merge lacks"):
        library.merge("s.csv", sheets[1], out="m.csv")
    assert Path("m.csv").read_bytes() == before
    library.merge("s.csv", sheets, out="m.csv")
    assert is_right(pl.read_csv("m.csv"))


def test_rows_that_were_skipped_are_told_from_those_not_yet_reached(sheets):
    ids = sheets[0]["id"].to_list()
    half = answering(sheets[0], ids[20:], None)
    result = library.merge("s.csv", half.reverse())
    assert (result.counts["waiting"], result.counts["skipped"], result.warnings) == (40, 0, ())
    result = library.merge(
        "s.csv", answering(answering(half, ids[3:4], None), ids[5:6], pl.lit("?"))
    )
    assert result.to_adjudicate["id"].to_list() == [ids[3], ids[5]]
    assert "may be skewed" in result.warnings[0]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows.with_columns(pl.col("id").str.reverse()), "another sample"),
        (lambda rows: rows.with_columns(rows["id"].clone().scatter(4, "oops")), '"oops" is not an'),
        (lambda rows: rows.with_columns(rows["id"].clone().scatter(4, None)), "row 6.*is no id"),
        (lambda rows: rows.with_columns(pl.col("text", "label").reverse()), "sorted without"),
        (lambda rows: rows.drop("id"), 'no column "id"'),
        (lambda rows: rows.with_columns(label_status=1), "Pass it first"),
    ],
)
def test_labels_that_cannot_be_placed_stop_the_merge(sheets, spoil, message):
    with pytest.raises(library.InputError, match=message):
        library.merge("s.csv", [sheets[1], saved(spoil(sheets[0]), "a.xlsx")], out="m.csv")
    assert not Path("m.csv").exists()


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_disputed_rows_do_not_skew_the_audit(tmp_path, suffix):
    """Half of the flagged rows are hard: each reviewer calls them harmless half of the time."""
    random, rows = np.random.default_rng(0), pl.int_range(2000)
    log = pl.select(text=pl.format("post {}", rows), town=rows % 2, flagged=rows % 4 < 2)
    out = tmp_path / f"s.{suffix}"
    picked = library.sample("flagged", "town", data=log, size=2000, sheets=2, overlap=1, out=out)
    flagged, is_hard = picked.rows["flagged"].to_numpy(), picked.positions % 8 < 2
    labels = [np.where(is_hard, random.random(2000) < 0.5, flagged) for _ in range(2)]
    sheets = [pl.DataFrame({"id": picked.rows["sheet_id"], "label": each}) for each in labels]
    merged = library.merge(out, sheets, out=tmp_path / f"m.{suffix}")
    audit = library.audit(data=merged.out, y_pred="flagged", groups="town")
    assert audit.overall.fpr.value == pytest.approx(250 / 1250, abs=0.02)
    assert any(f"dispute {merged.counts['disputed']} rows" in note for note in audit.warnings)
    # Merely left blank, they would have the unanimous rows stand for them.
    blank = library.audit(
        data=merged.rows.drop("provisional_label"), y_pred="flagged", groups="town"
    )
    assert blank.overall.fpr.value < 0.17


@pytest.mark.parametrize("export", ["export.json", "export-min.json", "export.csv"])
def test_each_export_of_label_studio_gives_the_same_labels(export):
    result = library.merge(LABEL_STUDIO / "sample.csv", LABEL_STUDIO / export)
    assert result.rows.sort("sheet_id").select("label", "label_status").rows() == [
        (1, "single"),
        (0, "single"),
        (0, "agreed"),
        (None, "disputed"),
        (None, "skipped"),  # cancelled
        (0, "single"),  # cancelled by one annotator after choosing yes
        (None, "skipped"),  # never opened, though later tasks were
        (None, "skipped"),  # unsure
        (None, "skipped"),  # submitted empty
        (0, "single"),
    ]
    assert list(result.reviewers) == ["annotator_1", "annotator_2"]


def test_a_stored_merge_opens_and_takes_the_same_exports_again():
    stored = LABEL_STUDIO / "merged.csv"
    result = library.merge(stored, [LABEL_STUDIO / "export.csv", LABEL_STUDIO / "export.json"])
    assert result.rows.write_csv() == stored.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("logs_labels", [{}, {"label": 1}])
def test_a_top_up_hands_out_only_the_rows_that_need_a_label(tmp_path, logs_labels):
    rows = pl.int_range(600)
    log = pl.select(comment=pl.format("post {}", rows), town=rows % 2, flagged=rows % 5 == 0)
    given = {"data": log.with_columns(**logs_labels), "texts": "comment", "sheets": 1}
    first = library.sample("flagged", "town", size=40, out=tmp_path / "a.csv", **given)

    def labelled(result):
        sheet = pl.read_excel(result.handouts[0])
        return sheet.with_columns(label=pl.Series([*map(truth, sheet["text"])]))

    early = labelled(first)
    other = early[:1].with_columns(~pl.col("label"))
    merged = library.merge(tmp_path / "a.csv", [early[:30], other], out=tmp_path / "m.csv")
    second = library.sample(
        "flagged", "town", size=20, add_to=merged.out, out=tmp_path / "b.csv", **given
    )
    late = labelled(second)
    assert late.height == 10 + 20
    assert set(late["id"]) & set(early["id"]) == set(early["id"][30:])
    with pytest.raises(library.InputError, match="later round"):
        library.merge(merged.out, late)
    ruling = early[:1].rename({"label": "final_label"})
    assert is_right(library.merge(tmp_path / "b.csv", [late, early, ruling]).rows)
