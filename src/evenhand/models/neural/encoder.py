"""A Hugging Face network as a function from texts to logits, and as a ready classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evenhand.arrays import Floats
from evenhand.data.labels import LabelScheme
from evenhand.data.text import Cleaning, clean
from evenhand.errors import InputError
from evenhand.models.neural.hub import load_checkpoint, output_layer
from evenhand.models.neural.training import (
    choose_device,
    device_of,
    in_batches,
    lengths_of,
    padded,
    scoring_precision,
)
from evenhand.models.neural.vocabulary import truncation_caveat, unknown_words_caveat
from evenhand.options import option
from evenhand.scoring.model import Model

_TEXTS_TOKENISED_AT_ONCE = 2048
_FLAG = "--model-positive"


@dataclass(frozen=True)
class Encoder:
    network: Any
    tokenizer: Any
    length: int
    """The most tokens that it reads of a text, special ones included."""
    cleaning: Cleaning = "none"

    def token_ids(self, texts: Sequence[str]) -> list[list[int]]:
        # Some tokenizers give nothing for an empty text, and a network needs a token to read.
        return [ids or [self._padding] for ids in self._tokenise(texts, self.length)]

    def batch_logits(self, token_ids: Sequence[list[int]], rows: Tensor) -> Tensor:
        batch = [token_ids[row] for row in rows.tolist()]
        lengths, device = lengths_of(batch), device_of(self.network)
        width = int(lengths.max())
        logits: Tensor = self.network(
            input_ids=padded(batch, width, self._padding).to(device),
            attention_mask=(torch.arange(width) < lengths[:, None]).long().to(device),
        ).logits
        return logits

    def logits(self, texts: Sequence[str]) -> Tensor:
        """Any number of texts, in batches and without gradients."""
        token_ids = self.token_ids(texts)
        with scoring_precision():
            found = in_batches(partial(self.batch_logits, token_ids), lengths_of(token_ids))
        return found.float()

    def batch_features(self, token_ids: Sequence[list[int]], rows: Tensor) -> tuple[Tensor, Tensor]:
        """What the last layer reads, and the logits."""
        read: list[Tensor] = []
        last = output_layer(self.network)[1]
        with last.register_forward_pre_hook(lambda layer, inputs: read.append(inputs[0])):
            logits = self.batch_logits(token_ids, rows)
        return read[0], logits

    def features(self, texts: Sequence[str]) -> Tensor:
        ids = self.token_ids(texts)
        return in_batches(lambda rows: self.batch_features(ids, rows)[0], lengths_of(ids))

    def caveats(self, texts: Sequence[str]) -> list[str]:
        token_ids = self._tokenise(texts, self.length + 1)
        special = set(self.tokenizer.all_special_ids)
        cut = sum(len(ids) > self.length for ids in token_ids)
        unread = sum(special.issuperset(ids) for ids in token_ids)
        return truncation_caveat(cut, self.length, "token") + unknown_words_caveat(unread)

    @property
    def _padding(self) -> int:
        return int(self.network.config.pad_token_id)

    def _tokenise(self, texts: Sequence[str], length: int) -> list[list[int]]:
        token_ids: list[list[int]] = []
        for start in range(0, len(texts), _TEXTS_TOKENISED_AT_ONCE):
            # Half of a surrogate pair, as a cut-off emoji leaves, makes the tokenizer raise.
            chunk = [
                clean(text, self.cleaning).encode(errors="replace").decode()
                for text in texts[start : start + _TEXTS_TOKENISED_AT_ONCE]
            ]
            token_ids += self.tokenizer(chunk, truncation=True, max_length=length)["input_ids"]
        return token_ids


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
            f"fine-tuned classifier, or train this one with debias and "
            f"{option('--model', f'hf:{name}')}."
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
        none = "none of these" if "none" in map(str.casefold, labels) else "none"
        return AllPositiveClassifier(encoder, LabelScheme((none, *labels), tuple(labels)))
    return MultiLabelClassifier(encoder, LabelScheme.of(labels, positive, _FLAG))
