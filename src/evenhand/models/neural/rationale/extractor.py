"""The network that gives each token its gate."""

from torch import Tensor, nn

from evenhand.models.neural.rationale.hardkuma import HardKuma
from evenhand.models.neural.recurrent import BiLstm

_SHAPE_RANGE = (1e-6, 100.0)


class Extractor(nn.Module):
    """With `context` it is the paper's BiLSTM. Without, a gate depends on its own token alone.

    A gate that sees the whole text can signal a word that it drops through the ones it keeps.
    """

    def __init__(self, dim: int, hidden: int, context: bool = True) -> None:
        super().__init__()
        self.context = context
        self.encoder = BiLstm(dim, hidden) if context else nn.Linear(dim, 2 * hidden)
        self.shapes = nn.Linear(2 * hidden, 2)

    def forward(self, embedded: Tensor, mask: Tensor) -> HardKuma:
        """Rows × tokens distributions. Multiply their gates by `mask`, to shut the padding."""
        states = self.encoder(embedded, mask) if self.context else self.encoder(embedded).relu()
        shapes = nn.functional.softplus(self.shapes(states).float()).clamp(*_SHAPE_RANGE)
        return HardKuma(*shapes.unbind(dim=2))

    def gates(self, embedded: Tensor, mask: Tensor) -> tuple[Tensor, HardKuma]:
        """Gates, sampled in training and decided otherwise, and their distributions."""
        distribution: HardKuma = self(embedded, mask)
        gates = distribution.sample() if self.training else distribution.decide()
        return gates * mask, distribution
