"""An extractor and a classifier over one table of word vectors."""

from torch import Tensor

from evenhand.models.neural.lstm_model import LstmNetwork
from evenhand.models.neural.rationale.constraint import energy
from evenhand.models.neural.rationale.extractor import Extractor
from evenhand.models.neural.words import Rows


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
