"""A rationale model: an extractor gates the tokens, and a classifier reads what is left."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from evenhand.arrays import Bools, Floats
from evenhand.data.labels import LabelScheme
from evenhand.models.base import TrainedModel
from evenhand.models.neural.lstm_model import LstmNetwork, sizes_of
from evenhand.models.neural.runtime import read_network, write_network
from evenhand.models.neural.training import in_batches
from evenhand.models.neural.vocabulary import Rows, Vocabulary, WordReader, padded_rows
from evenhand.models.store import load_model, save_model
from evenhand.papers.rationales.gates import Constraint, Extractor, energy, rerank

_BIAS = "bias"


class RationaleNetwork(LstmNetwork):
    def __init__(
        self,
        vectors: Tensor,
        hidden: int,
        classes: int,
        context: bool,
        dropout: float = 0,
        tune: bool = False,
    ) -> None:
        super().__init__(vectors, hidden, classes, dropout, tune)
        self.extractor = Extractor(vectors.shape[1], hidden, context)

    def energies(self, texts: Rows, rows: Tensor) -> Tensor:
        embedded, mask = self.embed(texts, rows)
        return energy(self.extractor(embedded, mask)) * mask

    def gated_features(self, embedded: Tensor, mask: Tensor, gates: Tensor) -> Tensor:
        return self.classifier.features(embedded * gates[..., None].to(embedded), mask)

    def gated_logits(self, embedded: Tensor, mask: Tensor, gates: Tensor) -> Tensor:
        return self.classifier.classify(self.gated_features(embedded, mask, gates))


@dataclass(frozen=True, eq=False)
class RationaleModel(TrainedModel):
    kind = "rationale"

    network: RationaleNetwork
    reader: WordReader
    scheme: LabelScheme
    bias: "RationaleModel | None" = None
    """The model whose classes are the groups. None in that model itself."""
    tolerance: float = 0.7
    budget: float | None = None
    """The share of a text that reranking leaves."""

    def gates(self, texts: Sequence[str]) -> list[Floats]:
        encoded = self.reader.rows(texts)
        gates = encoded.per_token(lambda rows: self._gates(encoded, rows))
        return [each.double().numpy() for each in gates]

    def bias_energies(self, texts: Rows) -> list[Tensor]:
        return texts.per_token(lambda rows: self._bias.network.energies(texts, rows))

    def sees_context(self) -> bool:
        return self.network.extractor.context

    def sensitive(self, texts: Sequence[str]) -> list[Bools]:
        constraint = Constraint(self.tolerance, 0)
        energies = self.bias_energies(self.reader.rows(texts))
        return [constraint.is_sensitive(each).numpy() for each in energies]

    def guess_groups(self, texts: Sequence[str]) -> list[str]:
        return [str(group) for group in self._bias.predict(texts)]

    def features(self, texts: Sequence[str]) -> Floats:
        encoded = self.reader.rows(texts)
        return self._features(encoded, lambda rows: self._gates(encoded, rows))

    def probabilities_under(self, texts: Sequence[str], gates: Sequence[Floats]) -> Floats:
        given = [torch.tensor(each) for each in gates]
        features = self._features(self.reader.rows(texts), lambda rows: padded_rows(given, rows))
        return self.network.classifier.probabilities(features)

    def _probabilities(self, texts: list[str]) -> Floats:
        return self.network.classifier.probabilities(self.features(texts))

    def caveats(self, texts: Sequence[str]) -> list[str]:
        return self.reader.caveats(texts)

    def reranked(self, budget: float) -> Self:
        return replace(self, budget=budget)

    def tolerating(self, tolerance: float) -> Self:
        return replace(self, tolerance=tolerance)

    def shifted(self, log_odds: float) -> Self:
        network = copy.deepcopy(self.network)
        network.shift(self.scheme.flagged, log_odds)
        return replace(self, network=network)

    def write(self, folder: Path) -> dict[str, Any]:
        write_network(self.network, folder)
        self.reader.vocabulary.write(folder)
        if self.bias is not None:
            save_model(self.bias, folder / _BIAS)
        return {
            "length": self.reader.length,
            "context": self.network.extractor.context,
            "has_bias": self.bias is not None,
            "tolerance": self.tolerance,
            "budget": self.budget,
        }

    @classmethod
    def read(cls, folder: Path, scheme: LabelScheme, settings: dict[str, Any], trust: bool) -> Self:
        def build(weights: dict[str, Tensor]) -> RationaleNetwork:
            return RationaleNetwork(*sizes_of(weights), settings["context"])

        reader = WordReader(Vocabulary.read(folder), settings["length"])
        bias = load_model(folder / _BIAS) if settings["has_bias"] else None
        if not isinstance(bias, RationaleModel | None):
            raise ValueError("its bias model is of another kind")
        network = read_network(folder, build)
        return cls(network, reader, scheme, bias, settings["tolerance"], settings["budget"])

    @property
    def _bias(self) -> "RationaleModel":
        return self.bias or self

    def _gates(self, texts: Rows, rows: Tensor) -> Tensor:
        embedded, mask = self.network.embed(texts, rows)
        gates = self.network.extractor.gates(embedded, mask)[0]
        if self.budget is None:
            return gates
        return rerank(gates, self._bias.network.energies(texts, rows).to(gates), mask, self.budget)

    def _features(self, texts: Rows, gates: Callable[[Tensor], Tensor]) -> Floats:
        def forward(rows: Tensor) -> Tensor:
            return self.network.gated_features(*self.network.embed(texts, rows), gates(rows))

        return in_batches(forward, texts.lengths).double().numpy()
