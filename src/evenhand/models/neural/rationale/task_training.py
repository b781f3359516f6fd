"""Training the task extractor and its classifier under the constraint."""

from torch import Tensor

from evenhand.data.dataset import Dataset
from evenhand.models.abilities import TaskPlan
from evenhand.models.neural.devices import choose_device
from evenhand.models.neural.lstm_settings import Examples, LstmSettings
from evenhand.models.neural.rationale.constraint import Constraint
from evenhand.models.neural.rationale.model import RationaleModel
from evenhand.models.neural.rationale.network import RationaleNetwork
from evenhand.models.neural.rationale.sparsity import Lagrangian, expected_selection
from evenhand.models.neural.words import padded_rows


def train_task_model(
    settings: LstmSettings,
    train: Dataset,
    validation: Dataset,
    bias: RationaleModel,
    plan: TaskPlan,
) -> RationaleModel:
    reader, classes = bias.reader, len(train.scheme.classes)
    network = RationaleNetwork(
        settings.embeddings(reader),
        settings.hidden,
        classes,
        plan.context,
        settings.dropout,
        settings.tune,
    ).to(choose_device(settings.device))
    examples = Examples.of(train, reader), Examples.of(validation, reader)
    sparsity = Lagrangian.at_pace(plan.selection, plan.pace)
    constraint = Constraint(plan.tolerance, plan.gamma, plan.scale)
    # The bias model is frozen, so each token's energy is worked out once for all epochs.
    energies = {each: bias.bias_energies(each.rows) for each in examples if plan.gamma}

    def loss(examples: Examples, rows: Tensor) -> Tensor:
        embedded, mask = network.embed(examples.rows, rows)
        gates, distribution = network.extractor.gates(embedded, mask)
        total = examples.loss(network.gated_logits(embedded, mask, gates), rows)
        if plan.gamma:
            bias_energy = padded_rows(energies[examples], rows).to(mask.device)
            total = total + constraint.penalties(distribution, bias_energy, mask).mean()
        selection = expected_selection(distribution, mask)
        return total + (sparsity.step if network.training else sparsity.miss)(selection)

    settings.train(network, loss, examples, f"the rationale model, gamma {plan.gamma:g}")
    return RationaleModel(network, reader, train.scheme, bias, plan.tolerance)
