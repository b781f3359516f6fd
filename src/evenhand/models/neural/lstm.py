"""Training the rationale paper's backbone: a BiLSTM over word vectors."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor

from evenhand.data.dataset import Dataset
from evenhand.models.abilities import AdversaryPlan, BiasPlan, TaskPlan, VectorEdit
from evenhand.models.base import TrainedModel
from evenhand.models.neural.adversary import Learner, train_against_adversary
from evenhand.models.neural.devices import choose_device, seeded
from evenhand.models.neural.lstm_model import LstmModel, LstmNetwork
from evenhand.models.neural.lstm_settings import Examples, LstmSettings
from evenhand.models.neural.rationale.bias_training import train_bias_model
from evenhand.models.neural.rationale.model import RationaleModel
from evenhand.models.neural.rationale.task_training import train_task_model
from evenhand.models.neural.vocabulary import FIRST_WORD
from evenhand.models.neural.words import WordReader

_EPOCHS_FROZEN_FOR_ONE_TUNED = 2


@dataclass(frozen=True)
class LstmTrainer(LstmSettings):
    def describe(self) -> dict[str, Any]:
        return {"name": "lstm", **asdict(self), "vectors": self.word_vectors.describe()}

    def fit(self, train: Dataset, validation: Dataset, seed: int) -> LstmModel:
        return self._fit(train, validation, None, seed)

    def fit_on_vectors(
        self, train: Dataset, validation: Dataset, edit: VectorEdit, seed: int
    ) -> LstmModel:
        # Frozen vectors learn more slowly, and must not lose for want of time.
        more = _EPOCHS_FROZEN_FOR_ONE_TUNED if self.tune else 1
        frozen = replace(self, tune=False, epochs=more * self.epochs, patience=more * self.patience)
        return frozen._fit(train, validation, edit, seed)

    def fit_bias(
        self, train: Dataset, validation: Dataset, plan: BiasPlan, seed: int
    ) -> RationaleModel:
        with seeded(seed, choose_device(self.device)):
            return train_bias_model(self, train, validation, plan)

    def fit_rationale(
        self, train: Dataset, validation: Dataset, bias: TrainedModel, plan: TaskPlan, seed: int
    ) -> RationaleModel:
        with seeded(seed, choose_device(self.device)):
            return train_task_model(self, train, validation, cast(RationaleModel, bias), plan)

    def fit_adversarial(
        self, train: Dataset, start: TrainedModel, plan: AdversaryPlan, seed: int
    ) -> LstmModel:
        model = cast(LstmModel, start)
        texts = model.reader.rows(train.texts)

        def forward(rows: Tensor) -> tuple[Tensor, Tensor]:
            features = network.features(texts, rows)
            return features, network.classifier.classify(features)

        with seeded(seed, choose_device(self.device)):
            network = self._network(model.network.vectors.detach().clone(), train)
            network.load_state_dict(model.network.state_dict())
            batches = partial(texts.epoch, self.batch, self.min_steps)
            learner = Learner(network, 2 * self.hidden, batches, forward, self.descent(network))
            train_against_adversary(learner, train, plan)
        return replace(model, network=network)

    def _fit(
        self, train: Dataset, validation: Dataset, edit: VectorEdit | None, seed: int
    ) -> LstmModel:
        def loss(examples: Examples, rows: Tensor) -> Tensor:
            return examples.loss(network.classifier(*network.embed(examples.rows, rows)), rows)

        reader = WordReader.of(train.texts, self.length)
        with seeded(seed, choose_device(self.device)):
            vectors = self.embeddings(reader)
            if edit is not None:
                edited = edit(reader.vocabulary.words, vectors[FIRST_WORD:].double().numpy())
                vectors[FIRST_WORD:] = torch.tensor(edited)
            network = self._network(vectors, train)
            examples = Examples.of(train, reader), Examples.of(validation, reader)
            self.train(network, loss, examples, "the LSTM")
        return LstmModel(network, reader, train.scheme)

    def _network(self, vectors: Tensor, train: Dataset) -> LstmNetwork:
        classes = len(train.scheme.classes)
        network = LstmNetwork(vectors, self.hidden, classes, self.dropout, self.tune)
        return network.to(choose_device(self.device))
