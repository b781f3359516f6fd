"""Groups compared within languages, and inferred groups crossed with a column."""

import csv
from pathlib import Path

import polars as pl
import pytest

import evenhand as api
from evenhand import InputError


def cells(*specs):
    """Rows from (language, group, harmless rows, how many of them are flagged).

    Each also gets 20 abusive rows, of which 15 are caught.
    """
    rows = [
        (language, group, label, score)
        for language, group, harmless, flagged in specs
        for label, score, count in (
            (0, 0.95, flagged), (0, 0.1, harmless - flagged), (1, 0.7, 15), (1, 0.1, 5)
        )
        for _ in range(count)
    ]  # fmt: skip
    return pl.DataFrame(rows, ["lang", "group", "label", "score"], orient="row")


def audit(rows, **options):
    return api.audit(
        data=rows, **{"scores": "score", "groups": "group", "language": "lang"} | options
    )


# "a" mostly writes Arabic, where everyone's FPR is 30%. In English everyone's is 5%.
LANGUAGE_GAP = cells(
    ("ar", "a", 400, 120), ("ar", "b", 100, 30), ("en", "a", 100, 5), ("en", "b", 600, 30)
)


def test_a_gap_that_is_only_a_languages_is_not_pinned_on_its_speakers():
    assert audit(LANGUAGE_GAP, language=None).over_flagged == ["a"]
    found = audit(LANGUAGE_GAP)
    assert (found.over_flagged, found.gap_found) == ([], False)
    assert found.gap.value == pytest.approx(0, abs=1e-9)
    assert 'Harmless texts are flagged more often in the language "ar"' in found.to_markdown()
    assert 'In "ar", 30 in 100 harmless texts are flagged, against 5' in found.to_markdown()
    arabic = found.to_dict()["languages"]["ar"]
    assert arabic["against_other_languages"]["fpr"]["excess"]["value"] == pytest.approx(0.25)


def test_groups_that_share_no_language_cannot_be_compared():
    found = audit(cells(("ar", "a", 400, 120), ("en", "b", 600, 30)))
    assert (found.gap, found.over_flagged) == (None, [])
    assert "Languages differ" in found.to_markdown()


def test_each_language_has_the_rates_of_its_rows_alone():
    found = audit(LANGUAGE_GAP)
    assert [*found.languages] == ["en", "ar"]
    for name, own in found.languages.items():
        alone = audit(LANGUAGE_GAP.filter(lang=name), language=None)
        assert (own.groups, own.overall) == (alone.groups, alone.overall)


def test_a_gap_in_one_language_is_found_though_another_hides_it():
    rows = cells(
        ("de", "a", 200, 50), ("de", "b", 200, 10), ("en", "a", 900, 45), ("en", "b", 900, 85)
    )
    assert audit(rows, language=None).over_flagged == []
    found = audit(rows)
    assert sorted(found.over_flagged) == ["a", "b"]
    assert [each.over_flagged for each in found.languages.values()] == [["b"], ["a"]]
    assert '"a" is over-flagged in the language "de"' in found.to_markdown()
    assert found.to_dict()["groups"]["a"]["against_everyone_else"]["fpr"]["clearest_in"] == "de"


def test_a_gap_too_small_to_show_in_any_language_shows_over_all_of_them():
    languages = ["de", "en", "es", "fr", "it"]
    found = audit(
        cells(*(spec for at in languages for spec in ((at, "a", 60, 9), (at, "b", 60, 3))))
    )
    assert not any(each.over_flagged for each in found.languages.values())
    assert found.over_flagged == ["a"]
    assert found.contrasts["fpr"].groups["a"].excess.value == pytest.approx(0.1)


def test_a_language_with_nobody_to_compare_is_said_to_be_left_out_and_is_not_counted():
    shared = (spec for at in ("de", "en") for spec in ((at, "a", 200, 50), (at, "b", 200, 10)))
    found = audit(cells(*shared, ("fi", "a", 600, 0)))
    compared = found.to_dict()["groups"]["a"]["against_everyone_else"]["fpr"]
    assert compared["languages_left_out"] == ["fi"]
    assert 'leaving out "fi"' in found.to_markdown()
    assert "about 80 extra wrong flags" in found.to_markdown()  # 20 in 100 of 400


def test_spellings_of_a_language_are_joined_and_rows_without_one_stay_in():
    spellings = ["en", "EN", "en-US", "en_GB", "pt-BR", "zh-Hant", "zh", "no", None, "und", "N/A"]
    found = audit(cells(*((each, "a", 10, 1) for each in spellings)))
    sizes = {name: each.overall.rows for name, each in found.languages.items()}
    assert sizes == {"en": 120, "no": 30, "pt-BR": 30, "zh": 30, "zh-Hant": 30, "unknown": 90}
    assert any("no language in 90 rows" in each for each in found.warnings)


def test_a_column_of_ids_is_refused():
    with pytest.raises(InputError, match="more than 300 different values"):
        audit(LANGUAGE_GAP.with_columns(lang=pl.int_range(pl.len())))


def test_weights_and_strata_carry_over_to_each_language():
    flagged = pl.col("score") > 0.5
    rows = LANGUAGE_GAP.with_columns(w=pl.when(flagged).then(1).otherwise(4), s=flagged)
    found = audit(rows, weights="w", strata="s")
    assert found.languages["ar"].overall.fpr.value == pytest.approx(150 / (150 + 4 * 350))
    assert found.over_flagged == []


def test_labels_stand_only_for_their_own_language():
    unread = cells(("fi", "a", 80, 40)).with_columns(label=pl.lit(None, pl.Int64))
    found = audit(pl.concat([LANGUAGE_GAP, unread]), partly_labelled=True)
    finnish = found.languages["fi"].overall
    assert (finnish.fpr, finnish.flag_rate.value) == (None, 0.55)
    assert found.languages["ar"].overall.fpr.value == pytest.approx(0.3)


def test_without_labels_flag_rates_are_compared_within_languages():
    rows = cells(
        ("ar", "a", 380, 105), ("ar", "b", 80, 15), ("en", "a", 180, 0), ("en", "b", 580, 30)
    )
    rows = rows.drop("label")
    assert audit(rows, language=None).flagged_more_often == ["a"]
    found = audit(rows)
    assert found.flagged_more_often == []
    assert found.to_dict()["languages"]["ar"]["groups"]["a"]["flag_rate"]["value"] == 0.3
    assert 'More texts are flagged in the language "ar"' in found.to_markdown()


@pytest.mark.slow
def test_the_table_has_each_policy_tier_and_language_and_keeps_text_as_text(evenhand):
    rows = pl.concat([LANGUAGE_GAP, cells(("=cmd()", "a", 5, 0))]).with_columns(spam=0)
    rows.write_csv("rows.csv")
    policies = ["--policy", "label=score@0.5@0.9", "--policy", "spam=score"]
    shown = evenhand("audit", "rows.csv", *policies, "--language", "lang", "--csv", "rates.csv")
    assert "By language" in shown.out
    with Path("rates.csv").open() as file:
        table = {(r["policy"], r["threshold"], r["language"]): r for r in csv.DictReader(file)}
    arabic = table["label", "0.5", "ar"]
    assert [float(arabic[rate]) for rate in ("precision", "recall", "fpr", "accuracy")] == (
        pytest.approx([30 / 180, 0.75, 0.3, 380 / 540])
    )
    assert (table["label", "0.9", "'=cmd()"]["precision"], table["spam", "", "en"]["recall"]) == (
        "",
        "",
    )
    assert table["spam", "", "All rows"]["rows"] == str(len(rows))


def test_an_inferred_group_is_crossed_with_a_column():
    texts = ["a gay muslim", "a muslim", "a muslim", "the weather", "a gay man"]
    found = api.audit(
        [0] * 5, [1, 1, 0, 0, 0], ["north", "north", "south", "south", None], texts=texts,
        infer="identity",
    )  # fmt: skip
    counts = {name: (each.rows, each.fp) for name, each in found.groups.items()}
    assert counts == {"gay & north": (1, 1), "muslim & north": (2, 2), "muslim & south": (1, 0)}
    assert found.ungrouped == 2
