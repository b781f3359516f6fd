import numpy as np
import pytest
from planted import BINARY, THREE_CLASSES, confusion_rows, predicted

from evenhand.data.labels import LabelScheme
from evenhand.errors import InputError
from evenhand.stats.gaps import Gap, minority_rule
from evenhand.stats.harm import paper_faults, paper_means

NO_POSITIVE = LabelScheme(("cat", "dog"))


@pytest.mark.parametrize(
    ("fprs", "minority"),
    [
        pytest.param([0.4, 0.2, 0.19], [0, 1], id="half the highest"),
        pytest.param([0.4, 0.3, 0.25], [0, 1], id="three quarters if half leaves no majority"),
        pytest.param([0.4, 0.35], [], id="none if that leaves none"),
        pytest.param([0.4, 0.25, np.nan], [0], id="an undefined rate is no majority"),
        pytest.param([0.0, 0.0], [], id="no false positives"),
    ],
)
def test_minority_rule(fprs, minority):
    assert np.flatnonzero(minority_rule(np.array(fprs))).tolist() == minority


def means(fprs, f1s=(0.8, 0.8)):
    with_totals = (np.append(values, [0.5, 0.5]) for values in (fprs, f1s))
    return paper_means(*with_totals, Gap("fpr", ("a",)), "abcd"[: len(fprs)])


def test_mean_over_groups_is_the_papers():
    assert round(means([0.239, 0.217, 0.166, 0.095], [0.8] * 4)["fpr_all"], 3) == 0.179


@pytest.mark.parametrize(
    ("fprs", "f1s", "faults"),
    [
        ([0.292, 0.1], (0.76, 0.76), []),
        ([0.293, 0.1], (0.8, 0.8), ["bias"]),
        ([0.2, 0.11], (0.8, 0.8), ["fpr_majority"]),
        ([0.2, 0.1], (0.75, 0.8), ["f1_minority"]),
    ],
)
def test_viability_needs_a_fall_of_4_percent_and_no_worse_rate(fprs, f1s, faults):
    assert paper_faults(means([0.3, 0.1]), means(fprs, f1s)) == faults


def test_overshoot_is_not_viable():
    assert paper_faults(means([0.3, 0.2]), means([0.05, 0.2])) == ["bias"]


@pytest.mark.parametrize(
    ("kind", "scheme", "chosen"),
    [(None, BINARY, "fpr"), (None, THREE_CLASSES, "tpr"), ("tpr", NO_POSITIVE, "tpr")],
)
def test_kind_of_gap_follows_the_labels(kind, scheme, chosen):
    assert Gap.choose(kind, [], scheme, "ab").kind == chosen


def test_minority_is_matched_in_any_letter_case():
    assert Gap.choose(None, ["AAE"], BINARY, ["aae", "white"]).minority == ("aae",)


@pytest.mark.usefixtures("command_line")
@pytest.mark.parametrize(
    ("kind", "minority", "scheme", "message"),
    [
        (None, [], NO_POSITIVE, "The labels are: cat, dog"),
        ("fpr", [], THREE_CLASSES, "--positive"),
        ("f1", [], BINARY, "--gap fpr or --gap tpr"),
        (None, ["c"], BINARY, "The groups are: a, b"),
        (None, ["a", "b"], BINARY, "names every group"),
        (None, ["a"], THREE_CLASSES, "Pass --positive with it"),
    ],
)
def test_gap_that_cannot_be_measured_is_refused(kind, minority, scheme, message):
    with pytest.raises(InputError, match=message):
        Gap.choose(kind, minority, scheme, "ab")


def test_one_flagged_row_does_not_set_the_bar_for_a_steady_minority():
    groups, labels, predictions = confusion_rows(a=(70, 30, 0, 0), b=(95, 5, 0, 0), z=(0, 1, 0, 0))
    cells = Gap("fpr").table(*predicted(groups, BINARY, labels, predictions))
    assert Gap("fpr").with_rule_minority(cells).minority == ("z",)
    assert Gap("fpr").with_rule_minority(cells, steady=True).minority == ("a", "z")
