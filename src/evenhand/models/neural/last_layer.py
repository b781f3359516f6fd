"""Repairing a Hugging Face classifier inside its own last layer, so that it stays a checkpoint."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from evenhand._released import warn_of_old_repair
from evenhand.arrays import Floats
from evenhand.classifiers.model import Model
from evenhand.data.labels import LabelScheme
from evenhand.data.predictions import DEFAULT_THRESHOLD
from evenhand.errors import InputError
from evenhand.models.base import TrainedModel
from evenhand.models.neural.embeddings import Vectors, cached_vectors
from evenhand.models.neural.encoder import Encoder, HubClassifier, load_hub_classifier
from evenhand.models.neural.hub import output_layer, quiet
from evenhand.models.neural.transformer import TransformerModel

_PROBES = ["hello there", "what a truly awful idea"]


@dataclass(frozen=True)
class CachingEncoder(Encoder):
    """One pass over a text gives what the last layer reads, and its logits follow from that."""

    cache_key: object = None
    """Without one, the vectors are kept only in memory."""
    known: dict[str, Vectors] = field(default_factory=dict)

    def vectors(self, texts: Sequence[str]) -> Vectors:
        if new := [text for text in dict.fromkeys(texts) if text not in self.known]:
            key = ["last layer", self.cache_key, self.length]
            found = (
                cached_vectors(key, new, self._read_by) if self.cache_key else self._read_by(new)
            )
            self.known.update(zip(new, found, strict=True))
        return np.array([self.known[text] for text in texts])

    def logits(self, texts: Sequence[str]) -> Tensor:
        layer = output_layer(self.network)[1]
        with torch.no_grad():
            logits: Tensor = layer(torch.from_numpy(self.vectors(texts)).to(layer.weight.device))
        return logits.cpu()

    def _read_by(self, texts: list[str]) -> Vectors:
        return self.features(texts).numpy()


def with_cached_features(model: Model) -> HubClassifier | None:
    """The classifier on a CachingEncoder. None unless it ends in a linear layer with a bias."""
    if isinstance(model, RefittedClassifier):
        model = model.classifier
    if isinstance(model, TransformerModel) and model.encoder.cleaning == "none":
        model = HubClassifier(model.encoder, model.scheme, "softmax")
    if not isinstance(model, HubClassifier) or model.activation == "none":
        return None
    plain = model.encoder
    encoder = CachingEncoder(plain.network, plain.tokenizer, plain.length)
    try:
        found, wanted = encoder.logits(_PROBES), plain.logits(_PROBES)
    except (InputError, RuntimeError, ValueError):
        return None
    # Some heads go on after that layer, or apply it to every token.
    if found.shape != wanted.shape or not torch.allclose(found, wanted, atol=0.05, rtol=0.05):
        return None
    return replace(model, encoder=replace(encoder, cache_key=model.identity, known={}))


@dataclass(frozen=True, eq=False, repr=False)
class RefittedClassifier(TrainedModel):
    """Its folder is an ordinary checkpoint, with the labels and the architecture that it had."""

    kind = "last layer"

    classifier: HubClassifier
    scheme: LabelScheme
    cut: float | None = None
    """The user's threshold. None in format 1, which moved it to 0.5."""

    @property
    def threshold(self) -> float:
        return DEFAULT_THRESHOLD if self.cut is None else self.cut

    @property
    def hashes_outlines(self) -> bool:  # type: ignore[override]
        return self.cut is not None

    @property
    def is_multi_label(self) -> bool:  # type: ignore[override]
        return self.classifier.is_multi_label

    @classmethod
    def of(cls, classifier: HubClassifier, scheme: LabelScheme, cut: float) -> Self:
        encoder = classifier.encoder
        plain = Encoder(encoder.network, encoder.tokenizer, encoder.length)
        return cls(replace(classifier, encoder=plain, scheme=scheme, identity=None), scheme, cut)

    def changed(self, weights: Floats, intercepts: Floats) -> Self:
        """Add to each class's logit. `weights` is features × classes."""
        network = copy.deepcopy(self.classifier.encoder.network)
        layer = output_layer(network)[1]
        if len(intercepts) > layer.out_features:
            # The first class stands for "no label", and has no logit of its own.
            weights, intercepts = weights[:, 1:] - weights[:, :1], intercepts[1:] - intercepts[0]
        for own, change in ((layer.weight, weights.T), (layer.bias, intercepts)):
            own.data += torch.tensor(change).to(own)
        encoder = replace(self.classifier.encoder, network=network)
        return replace(self, classifier=replace(self.classifier, encoder=encoder))

    def shifted(self, log_odds: float) -> Self:
        size = output_layer(self.classifier.encoder.network)[1].in_features
        change = np.where(self.scheme.flagged, log_odds, 0.0)
        return self.changed(np.zeros((size, len(change))), change)

    def _probabilities(self, texts: list[str]) -> Floats:
        return self.classifier.predict_proba(texts)

    def caveats(self, texts: Sequence[str]) -> list[str]:
        return self.classifier.caveats(texts)

    def write(self, folder: Path) -> dict[str, Any]:
        encoder, activation = self.classifier.encoder, self.classifier.activation
        with quiet():
            encoder.network.save_pretrained(folder)
            encoder.tokenizer.save_pretrained(folder)
        return {"activation": activation, "length": encoder.length, "threshold": self.cut}

    @classmethod
    def read(cls, folder: Path, scheme: LabelScheme, settings: dict[str, Any], trust: bool) -> Self:
        positive = [str(label) for label in scheme.positive]
        found = load_hub_classifier(str(folder), positive, settings["activation"])
        if len(found.classes) != len(scheme.classes):
            raise ValueError("its classes are not the checkpoint's")
        encoder = replace(found.encoder, length=settings["length"])
        if (cut := settings.get("threshold")) is None:
            warn_of_old_repair()
        return cls(replace(found, encoder=encoder, scheme=scheme), scheme, cut)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.cut is None:
            warn_of_old_repair()
