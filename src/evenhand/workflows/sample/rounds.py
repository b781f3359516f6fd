"""One round of sampling, from a counted log and any earlier file to the rows of the new file."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenhand.arrays import Bools, Floats, Ints
from evenhand.classifiers.classifier import Classifier
from evenhand.classifiers.model_classifier import ModelClassifier
from evenhand.errors import InputError, note_if_any
from evenhand.scan.learned import rows_learned_from
from evenhand.spelling import option
from evenhand.workflows.sample.cells import Cells
from evenhand.workflows.sample.draw import Picks, SamplingFrame
from evenhand.workflows.sample.earlier import EarlierFile
from evenhand.workflows.sample.log import Log
from evenhand.workflows.sample.plan import Drawn, Plan, Round, earlier_bands, first_bands
from evenhand.workflows.sample.strata import ANY

_LEARNED = (
    "The new model learned from {} of the earlier sample, so the gate will set those aside. The "
    "new rows are planned without them."
)
_BLANK = (
    "The earlier sample has no label in {}. The new rows are planned as if those will get one, so "
    "label them too."
)
_NO_PROXY = (
    "The earlier rows were picked with a proxy. Without it their labels count for less, and the "
    "gate needs more. Before you label, run this again with {}."
)


class OtherStrataError(InputError):
    """An earlier sample was not drawn from the strata that the options give."""


@dataclass(frozen=True)
class Sample:
    """All the rounds' rows, the earlier ones first. Each array has an entry for each row."""

    rows: pl.DataFrame
    """With the log's columns, and any that people added."""
    positions: Ints
    rounds: Ints
    weights: Floats
    strata: list[str]
    cell_of: Ints
    cells: Cells
    added: int
    is_parted: Bools
    """Whether all the log's rows in the row's stratum have its pair of decisions."""
    warnings: list[str]


@dataclass(frozen=True)
class Sampler:
    log: Log
    favour: str
    seed: int
    new_classifier: Classifier | None
    """Set for a comparison."""

    def first_round(self, size: int) -> Sample:
        frame, size = SamplingFrame(self.log), min(size, self.log.scored.rows)
        aim = "comparison" if self.new_classifier else "proxy" if self.log.spec.proxy else "audit"
        bands, nothing = first_bands(frame.cells, size, self.favour, aim), Drawn()
        plan = self._plan(frame.cells, bands, nothing, size)
        picks = frame.draw(plan, np.random.default_rng(self.seed), nothing.cells)
        rows = self.log.fetch(picks.positions)
        return _sample(rows, frame.cells, nothing, nothing.cells, plan, picks)

    def top_up(self, earlier: EarlierFile, size: int) -> Sample:
        log, spec = self.log, self.log.spec
        title, read = spec.name or "this log", [*log.columns, spec.text]
        taken = earlier.positions(log, title)
        own = log.fetch(taken)
        # People may correct a row's group, but the log's texts and scores are the ones that count.
        unedited = [name for name in read if name not in spec.grouping.columns]
        earlier.check_against(own, unedited, title)

        frame, rounds = SamplingFrame(log), earlier.rounds
        is_learned = np.zeros(len(taken), dtype=bool)
        if isinstance(new := self.new_classifier, ModelClassifier):
            texts = replace(earlier.table, frame=own).column(new.column, "--text").texts()
            is_learned = rows_learned_from(new.handle.model, texts, rounds)
        drawn = Drawn(frame.cells_at(taken), earlier.strata, earlier.weights, rounds, is_learned)
        if (bands := earlier_bands(frame.cells, drawn)) is None:
            raise OtherStrataError(
                f"The strata of {earlier.title} are not those that these options give for {title}. "
                "Name the same groups, classifier and lowest threshold as in its first round. In a "
                f"comparison that classifier is the old one, as in {option('--before-score')}."
            )
        labelled, is_positive = earlier.labels(spec.labelling.meanings)
        # Where a model changed the decision on a row that it learned from, it is right too often.
        is_fair = ~(is_learned & frame.cells.changed[drawn.cells])[labelled]
        cells = frame.cells.learning_from(drawn.cells[labelled][is_fair], is_positive[is_fair])

        plan = self._plan(cells, bands, drawn, min(size, log.scored.rows - len(drawn)))
        # Each round needs random numbers of its own, also where the file has lost count of them.
        turn = drawn.next_round + (0 if earlier.has_rounds else len(drawn))
        picks = frame.draw(plan, np.random.default_rng([self.seed, turn]), taken)
        rows = earlier.joined(own, log.fetch(picks.positions), unedited)
        warnings = [*earlier.table.warnings, *note_if_any(_LEARNED, int(is_learned.sum()), "row")]
        warnings += note_if_any(_BLANK, earlier.blank_labels, "row")
        if not spec.proxy and any(each.proxy != ANY for each in drawn.strata):
            warnings.append(_NO_PROXY.format(option("--proxy")))
        return replace(_sample(rows, cells, drawn, taken, plan, picks), warnings=warnings)

    def _plan(self, cells: Cells, bands: Ints, drawn: Drawn, size: int) -> Plan:
        return Round(cells, bands, drawn, size, self.favour, bool(self.new_classifier)).plan()


def _sample(
    rows: pl.DataFrame, cells: Cells, drawn: Drawn, taken: Ints, plan: Plan, picks: Picks
) -> Sample:
    added = len(picks.positions)
    return Sample(
        rows,
        np.append(taken, picks.positions),
        np.append(drawn.rounds, np.full(added, drawn.next_round)),
        np.append(plan.earlier_weights, plan.weights[picks.strata]),
        [*plan.earlier_names, *(plan.names[at] for at in picks.strata)],
        np.append(drawn.cells, picks.cells),
        cells,
        added,
        np.append(plan.earlier_is_parted, plan.is_parted[picks.strata]),
        [],
    )
