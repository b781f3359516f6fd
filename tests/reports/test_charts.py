import math
import random
from itertools import combinations
from xml.etree import ElementTree

import pytest
from reports.markup import parse
from reports.results import MARKUP, SHOWN

from evenhand.papers.obfuscation.presets import sensitivity_chart
from evenhand.report.charts.grid import Cell, grid_chart
from evenhand.report.charts.periods import period_charts
from evenhand.report.charts.scatter import Dot, Series, scatter_chart
from evenhand.report.charts.svg import PRIMARY, Scale, standalone
from evenhand.stats.intervals import Estimate
from evenhand.stats.trend import RateTrend


def scatter(*dots, **options):
    return scatter_chart("Plot", [Series("Methods", PRIMARY, dots, **options)], "Across", "Up")


def box(label, width):
    """Where a label of digits lies, in pixels. A digit of 12-pixel type is at most 7.7 wide."""
    length, anchor = 7.7 * len(label.text), label.attributes["text-anchor"]
    x = float(label.attributes["x"].rstrip("%")) * width / 100
    left = x - length * {"start": 0, "middle": 0.5, "end": 1}[anchor]
    return left, left + length, float(label.attributes["y"])


def test_few_dots_carry_their_names():
    figure = scatter(Dot(0.8, 0.1, "smote"), Dot(0.9, 0.2, "a<u>"))
    assert [label.text for label in parse(figure.drawing).all(class_="name")] == ["smote", "a<u>"]
    assert not figure.key


@pytest.mark.parametrize("spread", [0, 0.001, 0.05])
@pytest.mark.parametrize("width", [343, 880])
def test_twenty_dots_get_numbers_that_do_not_overlap(spread, width):
    chance, names = random.Random(0), [f"obfuscate,guide=sentiment,draws={n}" for n in range(20)]
    dots = [Dot(chance.gauss(0.8, spread), chance.gauss(0.2, spread), name) for name in names]
    figure = scatter(Dot(0.5, 0.5), *dots)
    labels = parse(figure.drawing).all(class_="name")
    assert [label.text for label in labels] == [str(number) for number in range(1, 21)]
    assert [name for _, name in figure.key] == names
    for first, second in combinations((box(label, width) for label in labels), 2):
        assert first[1] <= second[0] or second[1] <= first[0] or abs(first[2] - second[2]) >= 12


def test_larger_values_lie_further_right_and_higher():
    first, second = parse(scatter(Dot(0.1, 0.1), Dot(0.9, 0.9)).drawing).all(class_="marker")
    assert float(first.attributes["x"][:-1]) < float(second.attributes["x"][:-1])
    assert float(first.attributes["y"]) > float(second.attributes["y"])


def test_sweep_is_joined_and_passes_over_undefined_dots():
    dots = Dot(0.1, 0.3), Dot(0.2, math.nan), Dot(0.3, 0.1)
    drawing = parse(scatter(*dots, is_joined=True).drawing)
    assert len(drawing.one("polyline").attributes["points"].split()) == 2
    assert len(drawing.all(class_="marker")) == 2


@pytest.mark.parametrize(
    ("every", "periods"),
    [
        ("month", ["2024-11", "2024-12", "2025-02", "2025-03", "2025-04"]),
        ("week", ["2024-12-16", "2024-12-23", "2025-01-06", "2025-01-13", "2025-01-20"]),
    ],
)
def test_no_line_crosses_a_period_without_rows_or_without_the_rate(every, periods):
    rate = Estimate(0.2, 0.1, 0.3)
    trend = RateTrend("fpr", [rate, rate, rate, None, rate], [60, 60, 60, 0, 60], *[None] * 4)
    (figure,) = period_charts([("a", trend)], periods, every)
    drawing = parse(figure.drawing)
    lines = [line.attributes["points"].split() for line in drawing.all("polyline")]
    # The six periods lie a fifth of the axis apart.
    spans = [{round(float(point.split(",")[0]) / 200) for point in line} for line in lines]
    assert spans == [{0, 1}, {3}, {5}]
    assert drawing.all("title")[2].text.startswith(f"{periods[2]}: 20.0%")
    assert f"shaded {every}" in figure.caption


def test_grid_keeps_every_column_and_says_each_sign_in_words():
    cells = [Cell(str(at), "bad" if at else "both") for at in range(9)]
    legend = {"bad": "Over-flagged", "low": "Missed", "good": "Fine"}
    figure = grid_chart("Grid", list("abcdefghi"), [("north", cells)], legend)
    drawing = parse(figure.drawing)
    shown = [cell for table in drawing.all("table") for cell in table.rows()["north"]]
    assert shown == ["▲▼ 0", *(f"▲ {at}" for at in range(1, 9))]
    assert drawing.all(class_="sign")[0].attributes["aria-label"] == "Over-flagged, Missed"
    assert [words for _, words in figure.legend] == ["Over-flagged", "Missed"]


def test_scale_holds_its_values_in_few_steps():
    chance = random.Random(0)
    for _ in range(300):
        values = [chance.uniform(-1, 1) * 10 ** chance.randint(-4, 4) for _ in range(3)]
        ticks = Scale.around(values).ticks
        assert ticks[0] <= min(values) <= max(values) <= ticks[-1]
        assert 2 <= len(ticks) <= 6


def test_sensitivity_chart_is_an_svg_file_whose_title_stays_text():
    biases = {0: [0.2], 50: [0.05, 0.15], 60: [math.nan]}
    source = standalone(sensitivity_chart(MARKUP, biases))
    assert ('fill="#ffffff"' in source, "var(" in source) == (True, False)
    svg = ElementTree.fromstring(source)
    titles = [title.text for title in svg.iter("{http://www.w3.org/2000/svg}title")]
    assert titles == [f"Test bias on {SHOWN}", "0 rows: 20.0", "50 rows: 10.0"]
