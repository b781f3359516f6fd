import pytest
from planted import THREE_CLASSES, RecordingTrainer, WordModel, dataset, pose, rows_added

from evenhand.errors import InputError
from evenhand.methods.resampling import CdaSwap
from evenhand.papers.obfuscation.methods import CdaLabel


def problem_of(train, validation=None):
    return pose(train, validation or train, RecordingTrainer([WordModel({"grim": 3})]))


def test_cda_label_adds_the_false_positives_unedited_as_flagged():
    validation = dataset(["grim weather", "fine weather", "grim person", "rude"], [0, 0, 1, 1])
    problem = problem_of(dataset(["fine", "grim"], [0, 1]), validation)
    added = rows_added(CdaLabel().apply(problem), problem)
    assert (added.texts, added.labels.tolist()) == (["grim weather"], [1])


def test_cda_label_needs_a_flagged_class(command_line):
    with pytest.raises(InputError, match="--positive"):
        CdaLabel().check(RecordingTrainer([]), dataset("abc", [0, 1, 2], scheme=THREE_CLASSES))


def test_in_python_the_error_names_the_keyword():
    with pytest.raises(InputError, match="Name one with positive=,"):
        CdaLabel().check(RecordingTrainer([]), dataset("abc", [0, 1, 2], scheme=THREE_CLASSES))


def test_cda_swap_adds_a_swapped_copy_under_the_same_label():
    problem = problem_of(dataset(["He is kind", "no one here", "a grim woman"], [0, 0, 1]))
    added = rows_added(CdaSwap().apply(problem), problem)
    assert (added.texts, added.labels.tolist()) == (["She is kind", "a grim man"], [0, 1])


def test_cda_swap_takes_the_users_pairs_in_place_of_its_own(tmp_path):
    (tmp_path / "pairs.txt").write_text("baker, skater\n")
    problem = problem_of(dataset(["he is a skater", "her book"], [0, 1]))
    added = rows_added(CdaSwap(tmp_path / "pairs.txt").apply(problem), problem)
    assert added.texts == ["he is a baker"]


def test_cda_swap_keeps_the_baseline_with_nothing_to_swap():
    assert "no training text" in CdaSwap().apply(problem_of(dataset(["a", "b"], [0, 1]))).kept
