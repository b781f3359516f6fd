"""Models that several methods on one problem need, so that each is trained once."""

import hashlib
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from shutil import rmtree

from evenhand.models.base import TrainedModel
from evenhand.models.store import is_model_folder, load_model, save_model


@dataclass(frozen=True)
class Shelf:
    folder: Path | None = None
    """Where other processes, and later ones, find the models. Without it they stay in memory."""
    held: dict[str, TrainedModel] = field(default_factory=dict)

    def get(self, plan: object, train: Callable[[], TrainedModel]) -> TrainedModel:
        """The model that `train` makes. The repr of `plan` must tell it from every other."""
        key = hashlib.sha256(repr(plan).encode()).hexdigest()[:16]
        if key not in self.held:
            self.held[key] = train() if self.folder is None else _kept(self.folder / key, train)
        return self.held[key]


def _kept(path: Path, train: Callable[[], TrainedModel]) -> TrainedModel:
    if is_model_folder(path):
        return load_model(path)
    model, draft = train(), path.with_name(f".draft-{uuid.uuid4().hex}")
    try:
        save_model(model, draft)
        # A rename is all or nothing. Of two workers that race, the second finds the name taken.
        draft.rename(path)
    except OSError:
        if not is_model_folder(path):
            raise
    finally:
        rmtree(draft, ignore_errors=True)
    return model
