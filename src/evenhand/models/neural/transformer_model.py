"""A fine-tuned transformer. Its saved folder is an ordinary Hugging Face checkpoint."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch

from evenhand.arrays import Floats
from evenhand.data.labels import LabelScheme
from evenhand.models.base import TrainedModel
from evenhand.models.neural.devices import choose_device
from evenhand.models.neural.encoder import Encoder
from evenhand.models.neural.heads import output_layer
from evenhand.models.neural.hub import load_checkpoint, quiet


@dataclass(frozen=True, eq=False)
class TransformerModel(TrainedModel):
    kind = "transformer"

    encoder: Encoder
    scheme: LabelScheme
    notes: Sequence[str] = ()
    """What the user should know about how it was trained."""

    def _probabilities(self, texts: list[str]) -> Floats:
        return self.encoder.logits(texts).double().softmax(dim=1).numpy()

    def caveats(self, texts: Sequence[str]) -> list[str]:
        return [*self.notes, *self.encoder.caveats(texts)]

    def shifted(self, log_odds: float) -> Self:
        network = copy.deepcopy(self.encoder.network)
        bias = output_layer(network)[1].bias
        bias.data += log_odds * torch.tensor(self.scheme.flagged, device=bias.device)
        return replace(self, encoder=replace(self.encoder, network=network))

    def features(self, texts: Sequence[str]) -> Floats:
        return self.encoder.features(texts).double().numpy()

    def with_head(self, weights: Floats, intercepts: Floats) -> Self:
        network = copy.deepcopy(self.encoder.network)
        head = {"weight": torch.tensor(weights), "bias": torch.tensor(intercepts)}
        output_layer(network)[1].load_state_dict(head)
        return replace(self, encoder=replace(self.encoder, network=network))

    def write(self, folder: Path) -> dict[str, Any]:
        encoder = self.encoder
        # So that a pipeline with truncation=True cuts a long text where evenhand does.
        encoder.tokenizer.model_max_length = encoder.length
        with quiet():
            encoder.network.save_pretrained(folder)
            encoder.tokenizer.save_pretrained(folder)
        return {"length": encoder.length, "clean": encoder.cleaning, "notes": list(self.notes)}

    @classmethod
    def read(cls, folder: Path, scheme: LabelScheme, settings: dict[str, Any], trust: bool) -> Self:
        checkpoint = load_checkpoint(str(folder))
        network = checkpoint.network.to(choose_device())
        encoder = Encoder(network, checkpoint.tokenizer, settings["length"], settings["clean"])
        return cls(encoder, scheme, settings["notes"])
