"""HardKuma gates, the L0 term and the constraint, apart from any classifier."""

import math
from functools import partial

import pytest
import torch
from scipy.integrate import quad
from torch import nn

from evenhand.models.neural.lstm_model import BiLstm
from evenhand.papers.rationales.gates import (
    Constraint,
    Extractor,
    HardKuma,
    Lagrangian,
    RankController,
    energy,
    expected_selection,
    rerank,
    saturation,
)

pytestmark = pytest.mark.slow


def kuma(a, b, shape=()):
    return HardKuma(*(torch.full(shape, float(each), requires_grad=True) for each in (a, b)))


def with_p0(rows):
    """At b = 1, p0 is (1/12) to the power a."""
    p0 = torch.tensor(rows)
    return HardKuma(p0.log() / math.log(1 / 12), torch.ones_like(p0))


def test_point_masses_match_the_reference_values():
    gate = kuma(0.5, 0.5)
    assert (gate.p0.item(), gate.p1.item()) == pytest.approx((0.156599, 0.206332), abs=1e-6)


@pytest.mark.parametrize(("a", "b"), [(0.5, 0.5), (0.1, 2), (3, 0.2), (2, 2)])
def test_samples_are_zero_and_one_as_often_as_the_point_masses_say(a, b):
    torch.manual_seed(0)
    gates, gate = kuma(a, b, (50_000,)).sample(), kuma(a, b)
    shares = [(gates == end).float().mean().item() for end in (0, 1)]
    assert shares == pytest.approx([gate.p0.item(), gate.p1.item()], abs=0.007)


def test_a_decided_gate_is_the_likeliest_end_or_else_the_mean():
    mean = quad(lambda k: k * 2 * 3 * k * (1 - k**2) ** 2, 0, 1)[0]
    decided = [kuma(a, b).decide().item() for a, b in [(0.05, 2), (2, 0.05), (2, 3)]]
    assert decided == pytest.approx([0, 1, mean])


@pytest.mark.parametrize("a", [1e-6, 1, 100])
@pytest.mark.parametrize("b", [1e-6, 1, 100])
def test_extreme_shapes_keep_values_and_gradients_finite(a, b):
    gate = kuma(a, b, (200,))
    total = (gate.sample() + energy(gate) + gate.p0 + gate.p1).sum()
    total.backward()
    assert torch.cat([total[None], gate.decide(), gate.a.grad, gate.b.grad]).isfinite().all()


def test_a_wide_open_gate_has_a_capped_energy_that_can_still_fall():
    gate = kuma(50, 1)
    energy(gate).backward()
    assert energy(gate).item() == pytest.approx(-math.log(1e-6))
    assert gate.a.grad.item() == pytest.approx(math.log(12))


def test_only_real_tokens_above_the_tolerance_are_penalised():
    gates, mask = with_p0([[0.5, 0.25, 0.1]]), torch.tensor([[True, True, False]])
    bias = -torch.tensor([[0.9, 0.1, 0.1]]).log()
    by_energy = Constraint(0.7, 2).penalties(gates, bias, mask).item()
    by_probability = Constraint(0.7, 2, "probability").penalties(gates, bias, mask).item()
    assert by_energy == pytest.approx(2 * (math.log(4) + math.log(10) - 1.204), abs=1e-3)
    assert by_probability == pytest.approx(2 * (0.75 + 0.9 - 0.7), abs=1e-5)


def test_reranking_drops_the_most_sensitive_of_the_selected_tokens():
    gates, bias = torch.tensor([[1, 0.5, 0, 1, 0]]), torch.tensor([[3.0, 1, 0, 2, 0]])
    mask = torch.tensor([[True] * 4 + [False]])
    assert rerank(gates, bias, mask, 0.5).tolist() == [[0, 0.5, 0, 1, 0]]
    assert rerank(gates, bias, mask, 0.99).equal(gates)


def test_expected_selection_averages_texts_and_skips_empty_ones():
    gates = with_p0([[0.2, 0.4], [0.9, 0.5], [0.5, 0.5]])
    mask = torch.tensor([[True, True], [True, False], [False, False]])
    assert expected_selection(gates, mask).item() == pytest.approx((0.7 + 0.1) / 2)


def test_saturation_is_nothing_near_the_target_and_moves_gates_that_are_stuck():
    mask = torch.tensor([[True, True, False]])
    assert saturation(with_p0([[0.01, 0.4, 1e-6]]), mask, 0.7) == 0
    found = saturation(with_p0([[0.01, 0.02, 0.9]]), mask, 0.7)
    assert found.item() == pytest.approx(0.2 * math.log(0.15 / 0.015) ** 2, rel=1e-4)
    a = torch.full((1, 3), 8.0, requires_grad=True)

    def pull(term):
        return torch.autograd.grad(term(HardKuma(a, torch.ones(1, 3)), mask), a)[0][0, 0]

    assert pull(expected_selection) < 1e-6
    assert pull(lambda *gates: saturation(*gates, 0.7)) > 1


def test_the_papers_pace_takes_the_reference_step():
    gates, mask = with_p0([[0.1]]), torch.tensor([[True]])
    gates.a.requires_grad_()
    term = Lagrangian.at_pace(0.5, "paper").term(gates, mask, training=True)
    term.backward()
    # The selection is 1 − (1/12)^a, which is 0.9 here.
    multiplier, slope = 1e-4 * math.exp(0.01 * 0.004), 0.1 * math.log(12)
    expected = multiplier * 0.004, multiplier * slope
    assert (term.item(), gates.a.grad.item()) == pytest.approx(expected, rel=1e-4)


def test_validation_leaves_the_multiplier_alone():
    sparsity, mask = Lagrangian.at_pace(0.5, "quick"), torch.tensor([[True]])
    far, near = (sparsity.term(with_p0([[p0]]), mask, training=False) for p0 in (0.1, 0.4))
    assert far > near
    assert sparsity == Lagrangian.at_pace(0.5, "quick")


def test_a_gates_margin_is_below_zero_just_where_it_is_decided_shut():
    torch.manual_seed(0)
    gates = HardKuma(*(2 * torch.randn(2, 500)).exp())
    assert (gates.margin < 0).equal(gates.decide() == 0)


def test_the_rank_controller_pushes_only_the_least_open_gates_shut_however_wide_open():
    a = torch.tensor([[30.0, 10, 40, 20, 5]], requires_grad=True)
    mask = torch.tensor([[True] * 4 + [False]])
    RankController(0.5).term(HardKuma(a, torch.ones(1, 5)), mask, training=True).backward()
    assert (a.grad > 0.1).tolist() == [[False, True, False, True, False]]


@pytest.mark.parametrize("target", [0.3, 0.7])
@pytest.mark.parametrize("controller", [RankController, partial(Lagrangian.at_pace, pace="quick")])
def test_selection_reaches_its_target_against_a_loss_that_wants_every_token(controller, target):
    torch.manual_seed(0)
    extractor, sparsity = Extractor(4, 4, context=False), controller(target)
    optimiser, mask = torch.optim.Adam(extractor.parameters(), 0.008), torch.ones(32, 6).bool()
    for _ in range(200):
        tokens = torch.randn(32, 6, 4)
        gates, distribution = extractor.gates(tokens, mask)
        lost = ((1 - gates) * tokens[..., 0].sigmoid()).mean()
        (0.3 * lost + sparsity.term(distribution, mask, training=True)).backward()
        optimiser.step()
        optimiser.zero_grad()
    gates, _ = extractor.eval().gates(torch.randn(500, 6, 4), torch.ones(500, 6).bool())
    assert (gates > 0).float().mean().item() == pytest.approx(target, abs=0.08)


def test_padded_bilstm_equals_torchs_on_each_text_alone():
    ours, theirs = BiLstm(3, 4), nn.LSTM(3, 4, batch_first=True, bidirectional=True)
    reverse = {f"{name}_reverse": value for name, value in ours.backward.state_dict().items()}
    theirs.load_state_dict(ours.onward.state_dict() | reverse)
    tokens, lengths = torch.randn(3, 5, 3), [5, 2, 1]
    states = ours(tokens, torch.arange(5) < torch.tensor(lengths)[:, None])
    for row, length in enumerate(lengths):
        torch.testing.assert_close(states[row, :length], theirs(tokens[row, :length])[0])
