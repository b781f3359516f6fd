"""A Hugging Face network and its tokenizer, as a function from texts to logits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from evenhand.data.cleaning import Cleaning, clean
from evenhand.models.neural.batches import in_batches, lengths_of, padded
from evenhand.models.neural.caveats import truncation_caveat, unknown_words_caveat
from evenhand.models.neural.devices import device_of, scoring_precision
from evenhand.models.neural.heads import output_layer

_TEXTS_TOKENISED_AT_ONCE = 2048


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
