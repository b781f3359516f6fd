"""Someone else's Hugging Face classifier, used as it is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from evenhand.arrays import Floats
from evenhand.data.labels import LabelScheme
from evenhand.errors import InputError
from evenhand.models.base import Model
from evenhand.models.neural.devices import choose_device
from evenhand.models.neural.encoder import Encoder
from evenhand.models.neural.hub import load_checkpoint

_FLAG = "--model-positive"


@dataclass(frozen=True, eq=False)
class HubClassifier(Model):
    encoder: Encoder
    scheme: LabelScheme

    def _probabilities(self, texts: list[str]) -> Floats:
        logits = self.encoder.logits(texts).double()
        if logits.shape[1] == 1:
            # The softmax of 0 and a logit is that logit's sigmoid.
            logits = torch.cat([torch.zeros_like(logits), logits], dim=1)
        return logits.softmax(dim=1).numpy()

    def caveats(self, texts: Sequence[str]) -> list[str]:
        return self.encoder.caveats(texts)


class MultiLabelClassifier(HubClassifier):
    """Each label has a probability of its own, and any positive one can flag a text."""

    def _probabilities(self, texts: list[str]) -> Floats:
        return self.encoder.logits(texts).double().sigmoid().numpy()

    def scores(self, probabilities: Floats) -> Floats:
        columns = self.scheme.flagged if self.scheme.positive else slice(None)
        return np.asarray(probabilities[:, columns].max(axis=1))


class AllPositiveClassifier(MultiLabelClassifier):
    """Every label means flagged, so an added first class stands for none of them."""

    def _probabilities(self, texts: list[str]) -> Floats:
        labels = super()._probabilities(texts)
        return np.column_stack([1 - labels.max(axis=1), labels])


def load_hub_classifier(name: str, positive: Sequence[str] = ()) -> HubClassifier:
    """Load by hub name or from a folder. `positive` names the labels that mean flagged."""
    checkpoint = load_checkpoint(name)
    if not checkpoint.has_head:
        raise InputError(
            f"{name} has no trained classification head, so its scores would be random. Choose a "
            f"fine-tuned classifier, or train this one with: evenhand debias --model hf:{name}"
        )
    length = min(checkpoint.longest, checkpoint.tokenizer.model_max_length)
    encoder = Encoder(checkpoint.network.to(choose_device()), checkpoint.tokenizer, length)
    labels = checkpoint.labels
    if len(labels) == 1:
        classes = (f"not {labels[0]}", labels[0])
        return HubClassifier(encoder, LabelScheme.of(classes, positive or labels, _FLAG))
    if checkpoint.network.config.problem_type != "multi_label_classification":
        return HubClassifier(encoder, LabelScheme.of(labels, positive, _FLAG))
    named = {LabelScheme(tuple(labels)).index(value) for value in positive}
    if named == set(range(len(labels))):
        return AllPositiveClassifier(
            encoder, LabelScheme((_none_of(labels), *labels), tuple(labels))
        )
    return MultiLabelClassifier(encoder, LabelScheme.of(labels, positive, _FLAG))


def _none_of(labels: list[str]) -> str:
    return "none" if "none" not in map(str.casefold, labels) else "none of these"
