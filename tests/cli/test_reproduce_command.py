import json
from pathlib import Path

import pytest

from evenhand.data.sample import synthetic_forum

AAE, WHITE = "finna bruh yall af", "honestly pretty awesome though"


@pytest.fixture
def founta(real_data, tmp_path):
    """Invented rows in the layout of Founta's file, with words that the dialect model knows."""
    lines = [
        f"{text} {AAE if board == 'skaters' else WHITE}\t{'abusive' if rude else 'normal'}\t4\n"
        for text, rude, board in synthetic_forum(1500).iter_rows()
    ]
    (tmp_path / "founta.csv").write_text("".join(lines))
    (tmp_path / "vectors.txt").write_text("you 0.1 0.2 0.3 0.4\nnice 0.4 0.3 0.2 0.1\n")
    small = "mlp,vectors=vectors.txt,epochs=2,hidden=8,lr=0.05"
    return "--founta", "founta.csv", "--dataset", "founta", "--set", small, "--jobs", "1"


def tables(name):
    return json.loads(Path(f"out/{name}.json").read_text())["tables"]


@pytest.mark.slow
def test_davidson_has_the_papers_dialect_counts(evenhand, real_data):
    ended = evenhand("reproduce", "datasets", "--dataset", "davidson", "--out", "out")
    assert "24,684 tweets a dialect, where the paper has 24,684" in ended.out
    assert [row[1:] for row in tables("datasets")[0]["rows"]] == [
        ["12,528 (12,528)", "3,277 (3,277)", "175 (175)", "4,571 (4,571)", "69"],
        ["647 (647)", "371 (371)", "224 (224)", "2,891 (2,891)", "30"],
    ]


@pytest.mark.slow
def test_one_row_is_printed_beside_the_papers_and_counted_as_viable_or_not(evenhand, founta):
    options = *founta, "--row", "obf-tc", "--runs", "1", "--out", "out"
    ended = evenhand("reproduce", "mlp", *options, "--method", "cda-swap")
    rows = {row[0]: row for row in tables("mlp")[0]["rows"]}
    assert {"obf-tc", "cda-swap", "threshold (control)"} <= set(rows)
    assert rows["obf-tc"][1].endswith("(-9.1)")
    assert "(-9.1)" in ended.out
    evenhand("reproduce", "viability", *options, "--classifier", "mlp")
    counted = tables("viability")[0]["rows"][0]
    assert counted[1] == f"{int(rows['obf-tc'][4].startswith('yes'))} of 1"
    assert counted[4:] == ["1 of 1", "-9.1"]
    page = Path("out/mlp.html").read_text(encoding="utf-8")
    assert f"<h2>{counted[1]} row viable</h2>" in page
    assert "and for 1 in the paper" in page


@pytest.mark.slow
def test_sensitivity_starts_at_the_baseline_and_draws_a_plot(evenhand, founta):
    evenhand("reproduce", "sensitivity", *founta, "--runs", "2", "--out", "out")
    assert tables("sensitivity")[0]["rows"][0][:2] == ["0", "1"]
    assert Path("out/sensitivity-founta.svg").read_text(encoding="utf-8").startswith("<svg")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("table-9", "The presets are: datasets, mlp"),
        ("mlp --dataset founta", "pass --founta FILE"),
        ("mlp --row obf-x", "Pass one of: ps-aae"),
        ("mlp --row ps-asian --dataset hateval", "no such row"),
        ("mlm --classifier mlp", "Pass one of: distilbert"),
        ("mlp --set dim=50", "Write NAME,key=value"),
    ],
)
def test_bad_choice_lists_the_good_ones(evenhand, options, message):
    assert message in evenhand("reproduce", *options.split(), "--out", "out", status=2).err
