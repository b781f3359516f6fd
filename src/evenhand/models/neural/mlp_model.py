"""A trained MLP."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from evenhand.arrays import Floats
from evenhand.data.cleaning import Cleaning
from evenhand.data.labels import LabelScheme
from evenhand.models.base import TrainedModel
from evenhand.models.neural.batches import padded
from evenhand.models.neural.mlp_network import MlpNetwork
from evenhand.models.neural.stems import stems
from evenhand.models.neural.vocabulary import Vocabulary
from evenhand.models.neural.weights import read_network, write_network


@dataclass(frozen=True, eq=False)
class MlpModel(TrainedModel):
    kind = "mlp"

    network: MlpNetwork
    vocabulary: Vocabulary
    cleaning: Cleaning
    scheme: LabelScheme
    validation_losses: Sequence[float] = ()
    """One for each epoch that training ran."""

    def _probabilities(self, texts: list[str]) -> Floats:
        encoded = self.vocabulary.encode(stems(text, self.cleaning) for text in texts)
        return self.network.logits(padded(encoded, self.network.length)).double().softmax(1).numpy()

    def caveats(self, texts: Sequence[str]) -> list[str]:
        tokenised = (stems(text, self.cleaning) for text in texts)
        return self.vocabulary.caveats(tokenised, self.network.length)

    def shifted(self, log_odds: float) -> Self:
        network = copy.deepcopy(self.network)
        bias = network.output.bias
        bias.data += log_odds * torch.tensor(self.scheme.flagged, device=bias.device)
        return replace(self, network=network)

    def write(self, folder: Path) -> dict[str, Any]:
        write_network(self.network, folder)
        self.vocabulary.write(folder)
        return {
            "length": self.network.length,
            "clean": self.cleaning,
            "validation_losses": list(self.validation_losses),
        }

    @classmethod
    def read(cls, folder: Path, scheme: LabelScheme, settings: dict[str, Any], trust: bool) -> Self:
        def build(weights: dict[str, Tensor]) -> MlpNetwork:
            hidden, classes = len(weights["hidden_bias"]), len(scheme.classes)
            return MlpNetwork(weights["embeddings"], settings["length"], hidden, classes)

        network, vocabulary = read_network(folder, build), Vocabulary.read(folder)
        return cls(network, vocabulary, settings["clean"], scheme, settings["validation_losses"])
