from pathlib import Path

import polars as pl


def read_as_text(path):
    return pl.read_csv(path, infer_schema=False)


def test_groups_keeps_every_row_and_column_and_never_overwrites_one(evenhand):
    Path("rows.csv").write_text("id,Group,site\n007,x,a\n008,,b\n009,y,\n")
    ended = evenhand("groups", "rows.csv", "--group", "site", "--out", "out.csv")
    written = read_as_text("out.csv")
    assert written.drop("evenhand_group").equals(read_as_text("rows.csv"))
    assert written["evenhand_group"].to_list() == ["a", "b", None]
    assert 'already has a column "group"' in ended.err


def test_overlapping_groups_get_a_column_each(evenhand):
    Path("rows.csv").write_text("text\nA Muslim woman spoke.\nScunthorpe won.\n")
    evenhand("groups", "rows.csv", "--infer", "identity", "--out", "out.jsonl")
    written = pl.read_ndjson("out.jsonl").drop("text")
    assert written.to_dict(as_series=False) == {"muslim": [1, 0], "woman": [1, 0]}


def test_own_terms_replace_the_list(evenhand):
    Path("rows.csv").write_text("text\nA woman skates.\nA baker bakes.\n")
    Path("terms.txt").write_text("bakers: baker, bakers\n")
    evenhand("groups", "rows.csv", "--infer", "identity", "--terms", "terms.txt", "--out", "o.csv")
    assert read_as_text("o.csv").drop("text").to_dict(as_series=False) == {"bakers": ["0", "1"]}


def test_predict_gives_one_output_for_each_odd_text(evenhand, forum_run):
    texts = ["tu es un idiot", "你好", "", "123", None, "you are clueless"]
    pl.DataFrame({"id": range(6), "text": texts}).write_parquet("rows.parquet")
    ended = evenhand("predict", forum_run / "model", "rows.parquet", "--out", "out.parquet")
    written = pl.read_parquet("out.parquet")
    assert written["text"].to_list() == texts
    assert (written["prediction"] == "toxic").to_list() == (written["score"] > 0.5).to_list()
    assert "knows none of the words in 5 texts" in ended.err


def test_predict_points_from_a_run_folder_to_its_model(evenhand, forum_run, forum_file):
    ended = evenhand("predict", forum_run, forum_file, "--out", "out.csv", status=2)
    assert f"Pass {forum_run / 'model'}" in ended.err


def test_output_may_not_be_the_input(evenhand):
    Path("rows.csv").write_text("site\na\n")
    evenhand("groups", "rows.csv", "--group", "site", "--out", "./rows.csv", status=2)
    assert Path("rows.csv").read_text() == "site\na\n"
