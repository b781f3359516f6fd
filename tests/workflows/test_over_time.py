import json
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from reports.markup import parse

import evenhand
from evenhand.errors import InputError

OPTIONS = {"y_pred": "flagged", "groups": "town", "times": "day"}
WEEKS = ["2024-01-01", "2024-01-08", "2024-01-15", "2024-01-22", "2024-01-29", "2024-02-05"]


@pytest.fixture(scope="module")
def log():
    """Over six weeks, the FPR of <u>north rises from 5% to 30%."""
    random, size = np.random.default_rng(0), 6000
    days, labels = np.sort(random.integers(42, size=size)), random.random(size) < 0.3
    towns = random.choice(["<u>north", "south", "east"], size)
    chances = np.where(labels, 0.8, 0.05 + 0.05 * (days // 7) * (towns == "<u>north"))
    log = {"day": np.datetime64("2024-01-01") + days, "week": days // 7, "town": towns}
    log |= {"label": labels, "flagged": random.random(size) < chances}
    return pl.DataFrame(
        log | {"weight": random.integers(1, 5, size), "chance": random.random(size)}
    )


@pytest.fixture(scope="module")
def audited(log):
    return evenhand.audit(data=log, **OPTIONS)


@pytest.mark.parametrize("design", [{}, {"weights": "weight"}])
def test_a_periods_rates_are_those_of_an_audit_of_its_rows(log, design):
    trend = evenhand.audit(data=log, **OPTIONS, **design).trend
    alone = evenhand.audit(None, "flagged", "town", data=log.filter(week=2), **design)
    assert trend.periods == WEEKS
    for rate in ("fpr", "recall"):
        found, expected = (
            trend.groups["south"][rate].by_period[2],
            getattr(alone.groups["south"], rate),
        )
        assert vars(found) == pytest.approx(vars(expected))


def test_the_times_change_no_other_figure(log, audited):
    plain = evenhand.audit(None, "flagged", "town", data=log).to_dict()
    assert {key for key, each in audited.to_dict().items() if plain.get(key) != each} == {
        "trend",
        "next_steps",
    }


def test_the_headline_names_who_is_getting_worse(log, audited):
    harmless = log.filter(town="<u>north", label=False)
    early = harmless.filter(pl.col("week") < 2)["flagged"].mean()
    said = " ".join(repr(audited).split())
    assert 'Getting worse. Harmless texts in the group "<u>north" are flagged more and' in said
    assert (
        f'false positive rate of "<u>north" rose from {early:.1%} in the first 2 weeks to' in said
    )
    page = parse(audited.to_html())
    assert page.one(class_="verdict").one("h2").text == "Getting worse"
    plots = page.section("Are more harmless texts flagged over time?").all("figure")
    assert plots[0].one("h3").text == "<u>north: rising"
    assert [len(each.all(class_="marker")) for each in plots] == [6] * 4
    assert not page.all("u")


def test_a_larger_gap_in_another_group_comes_before_a_trend(log):
    is_hit = (pl.col("town") == "east") & (pl.col("chance") < 0.6)
    result = evenhand.audit(data=log.with_columns(flagged=pl.col("flagged") | is_hit), **OPTIONS)
    said = " ".join(repr(result).split())
    assert 'Gap found. Harmless texts in the group "east"' in said
    assert 'Getting worse: "<u>north"' in said
    assert "evenhand repair" in result.next_steps[0]


def test_a_falling_rate_is_no_alarm(log):
    backwards = log.with_columns(pl.col("day").reverse())
    result = evenhand.audit(data=backwards, **OPTIONS)
    assert result.trend.groups["<u>north"]["fpr"].direction == "falling"
    assert not result.trend.getting_worse
    assert "no rate gets worse beyond noise" in " ".join(repr(result).split())


@pytest.mark.slow
def test_the_command_settles_day_and_month_across_chunks_and_files(
    evenhand, log, audited, monkeypatch
):
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", "20000")
    written = log.with_columns(pl.col("day").dt.strftime("%d/%m/%Y"))
    Path("logs").mkdir()
    for (week,), rows in written.group_by("week"):
        rows.write_csv(f"logs/{week}.csv")
    options = ["--group", "town", "--pred", "flagged", "--time", "day", "--json", "out.json"]
    evenhand("audit", "logs", *options, "--every", "week")
    trend = json.loads(Path("out.json").read_text())["trend"]
    assert trend["groups"]["south"]["fpr"] == audited.to_dict()["trend"]["groups"]["south"]["fpr"]
    assert [trend["groups"]["<u>north"][key] for key in ("fpr_trend", "recall_trend")] == [
        "rising",
        None,
    ]
    assert (
        "Pass --date-order dmy or --date-order mdy"
        in evenhand("audit", "logs/0.csv", *options, status=2).err
    )


def test_a_partly_labelled_log_is_weighed_period_by_period(log):
    """Ever fewer flagged rows get a label, which hides the rise among the labelled rows."""
    share = pl.when("flagged").then(0.5 ** (pl.col("week") / 2)).otherwise(0.5)
    is_queue = (pl.col("week") == 5) & ~pl.col("flagged") & (pl.col("town") == "east")
    partly = log.with_columns(pl.when((pl.col("chance") < share) & ~is_queue).then("label"))
    trend = evenhand.audit(data=partly, partly_labelled=True, **OPTIONS).trend
    late = (
        partly.filter(week=5, town="<u>north")
        .group_by("flagged")
        .agg(pl.len() * (~pl.col("label")).mean())
    )
    passed, flagged = late.sort("flagged")["len"]
    assert trend.groups["<u>north"]["fpr"].by_period[5].value == pytest.approx(
        flagged / (flagged + passed)
    )
    assert trend.groups["east"]["fpr"].by_period[5] is None
    assert trend.getting_worse == ["<u>north"]


def test_trends_allow_for_the_number_of_policies(log, audited):
    data, policies = log.with_columns(other="label"), {"label": "flagged", "other": "flagged"}
    result = evenhand.audit(data=data, groups="town", times="day", policies=policies)
    alone, among = (
        each.trend.groups["<u>north"]["fpr"] for each in (audited, result.policies["other"])
    )
    assert among.p_value / alone.p_value == pytest.approx(2)
    assert 'Getting worse. Under "label", harmless texts in the group' in repr(result)
    assert parse(result.to_html()).section("Is any group getting worse?").all("table")[1]


def test_undated_rows_count_in_the_audit_and_one_period_has_no_trend(log):
    data = log.with_columns(day=pl.when(pl.col("week") == 0).then(date(2024, 1, 1)))
    result = evenhand.audit(data=data, y_pred="flagged", times="day")
    assert result.overall.rows == log.height
    assert sum(each.rows[0] for each in result.trend.overall.values()) == len(log.filter(week=0))
    assert "All the rows fall in one day" in parse(result.to_html()).text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"times": None, "every": "week"}, "every= needs a column of dates. Pass times="),
        ({"every": "year"}, "Pass day, week or month"),
        ({"times": "town"}, "is not a date"),
        ({"y_true": "town", "y_pred": "town"}, "no label means flagged"),
    ],
)
def test_what_gives_no_periods_or_no_rates_is_refused(log, arguments, message):
    with pytest.raises(InputError, match=message):
        evenhand.audit(data=log, **OPTIONS | arguments)
