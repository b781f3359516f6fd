"""Fitting a checkpoint's classification head to the user's labels."""

from typing import Any

from torch import nn

from evenhand.data.labels import LabelScheme
from evenhand.errors import InputError, listing
from evenhand.models.neural.hub import Checkpoint


def fit_head(checkpoint: Checkpoint, scheme: LabelScheme) -> list[str]:
    """Give the network one output for each class, in order. Returns what the user should know."""
    network, labels = checkpoint.network, checkpoint.labels
    path, old = output_layer(network)
    new = nn.Linear(old.in_features, len(scheme.classes))
    nn.init.normal_(new.weight, std=getattr(network.config, "initializer_range", 0.02))
    nn.init.zeros_(new.bias)
    order = _outputs_for(labels, scheme) if checkpoint.has_head else None
    if order is not None:
        new.load_state_dict({name: value[order] for name, value in old.state_dict().items()})
    network.set_submodule(path, new)
    _name_outputs(network, [str(label) for label in scheme.classes])
    if order is not None or not checkpoint.has_head:
        return []
    return [
        f"The labels of {checkpoint.name} ({listing(labels)}) do not match the data's "
        f"({listing(scheme.classes)}), so its last layer was trained anew. To keep that layer, "
        "give the labels the same names."
    ]


def output_layer(network: Any) -> tuple[str, nn.Linear]:
    """The layer that gives the logits, and its path in the network."""
    for path, layer in reversed(list(network.named_modules())):
        is_output = isinstance(layer, nn.Linear) and layer.out_features == network.config.num_labels
        # A threshold is folded into the bias, and a decoder's head has none.
        if is_output and layer.bias is not None:
            return path, layer
    raise InputError(
        f"A {network.config.model_type} model cannot be fine-tuned here: its head is not a linear "
        "layer with a bias. Choose an encoder, such as hf:distilbert-base-uncased."
    )


def _outputs_for(labels: list[str], scheme: LabelScheme) -> list[int] | None:
    """For each class, the checkpoint's output that means the same. None if that is unclear."""
    if len(labels) != len(scheme.classes):
        return None
    for names in (labels, [label.removeprefix("LABEL_") for label in labels]):
        indices = [scheme.index(name) for name in names]
        if set(indices) == set(range(len(labels))):
            return [indices.index(index) for index in range(len(labels))]
    theirs = LabelScheme.of(labels)
    if len(labels) == 2 and len(theirs.positive) == len(scheme.positive) == 1:
        return [0, 1] if theirs.flagged[0] == scheme.flagged[0] else [1, 0]
    return None


def _name_outputs(network: Any, labels: list[str]) -> None:
    network.num_labels = len(labels)
    network.config.id2label = dict(enumerate(labels))
    network.config.label2id = {label: index for index, label in enumerate(labels)}
    network.config.problem_type = "single_label_classification"
