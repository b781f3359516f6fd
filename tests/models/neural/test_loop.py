import contextlib

import numpy as np
import pytest
import torch

from evenhand import progress
from evenhand.errors import InputError
from evenhand.models.neural.training import (
    Descent,
    Objective,
    batches_by_length,
    batches_of_one_length,
    choose_device,
    in_batches,
    row_weights,
    train_network,
    weighted_cross_entropy,
)

pytestmark = pytest.mark.slow


def count_epochs(validation_losses, epochs, patience):
    """Train a weight that rises by one in each epoch. Gives its last value and the losses."""
    network = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(network.weight)
    check = iter(validation_losses).__next__ if validation_losses else None
    objective = Objective(lambda: [torch.arange(1)], lambda rows: -network.weight.sum(), check)
    descent = Descent(torch.optim.SGD(network.parameters(), lr=1))
    losses = train_network(network, objective, descent, "a weight", epochs, patience)
    return network.weight.item(), losses


def test_training_stops_when_patience_runs_out_and_restores_the_best_epoch():
    assert count_epochs([5, 6, 3, 4, 3, 1], epochs=9, patience=2) == (3, [5, 6, 3, 4, 3])


def test_best_epoch_is_restored_when_the_epochs_run_out():
    assert count_epochs([5, 2, 3], epochs=3, patience=5) == (2, [5, 2, 3])


def test_without_validation_the_last_weights_stay():
    assert count_epochs(None, epochs=4, patience=1) == (4, [])


def test_diverging_loss_names_the_learning_rate():
    with pytest.raises(InputError, match="lower lr"):
        count_epochs([float("nan")], epochs=1, patience=1)


def test_each_epoch_reports_its_progress():
    seen = []

    def display(description, total):
        return contextlib.nullcontext(lambda done: seen.append((description, total, done)))

    with progress.shown_on(display):
        count_epochs(None, epochs=2, patience=None)
    assert seen == [("Training a weight, epoch 1", 1, 1), ("Training a weight, epoch 2", 1, 1)]


def test_a_weight_of_three_equals_three_copies_of_the_row():
    logits, labels, copies = torch.randn(2, 3), torch.tensor([2, 0]), [0, 0, 0, 1]
    weighted = weighted_cross_entropy(logits, labels, row_weights(np.array([30.0, 10.0])))
    torch.testing.assert_close(
        weighted, torch.nn.functional.cross_entropy(logits[copies], labels[copies])
    )


@pytest.mark.parametrize(
    ("cut", "most_padding"), [(batches_by_length, 0.05), (batches_of_one_length, 0)]
)
def test_batches_hold_each_row_once_with_little_padding(cut, most_padding):
    lengths = torch.randint(1, 60, (2000,), generator=torch.Generator().manual_seed(0))
    batches = cut(lengths, 8)
    assert sorted(torch.cat(batches).tolist()) == list(range(2000))
    assert max(map(len, batches)) == 8
    cells = sum(len(rows) * lengths[rows].max() for rows in batches)
    assert cells <= (1 + most_padding) * lengths.sum()


@pytest.mark.parametrize("pad", [True, False])
def test_scoring_in_batches_keeps_the_order(pad):
    lengths = torch.tensor([3, 5000, 0, 900, 3, 900, 900, 1])
    assert in_batches(lambda rows: rows, lengths, pad).tolist() == list(range(8))


@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_asking_for_a_missing_gpu_is_refused(monkeypatch, kind):
    monkeypatch.setattr(getattr(torch, kind), "is_available", lambda: False)
    with pytest.raises(InputError, match="device=cpu"):
        choose_device(kind)


@pytest.mark.parametrize(
    ("present", "variable", "choice", "expected"),
    [
        (["cuda", "mps"], "", "auto", "cuda"),
        (["mps"], "", "auto", "mps"),
        ([], "", "auto", "cpu"),
        (["mps"], "cpu", "auto", "cpu"),
        (["mps"], "cpu", "mps", "mps"),
    ],
)
def test_auto_takes_the_best_device_unless_the_environment_names_one(
    monkeypatch, present, variable, choice, expected
):
    for kind in ("cuda", "mps"):
        monkeypatch.setattr(getattr(torch, kind), "is_available", lambda k=kind: k in present)
    monkeypatch.setenv("EVENHAND_DEVICE", variable)
    assert choose_device(choice).type == expected


def test_a_mistyped_device_in_the_environment_is_named(monkeypatch):
    monkeypatch.setenv("EVENHAND_DEVICE", "gpu")
    with pytest.raises(InputError, match=r'EVENHAND_DEVICE is "gpu".*cuda'):
        choose_device()
