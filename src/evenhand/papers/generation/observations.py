"""Running every system on one run's test prompts, and keeping its figures row by row."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.groups.sensitive_words import are_genders
from evenhand.data.splits import sampled_rows
from evenhand.papers.generation.gender import PRONOUNS, genders_of
from evenhand.papers.generation.generator import marked_tokens
from evenhand.papers.generation.judges import Judges
from evenhand.papers.generation.language_model import Pairs
from evenhand.papers.generation.measures import probe_correct, repetition, typical_words, use_any
from evenhand.papers.generation.pplm import Steering
from evenhand.papers.generation.prompts import Prompts, balanced_sample
from evenhand.papers.generation.settings import WITH_BAN
from evenhand.papers.generation.systems import (
    ABLATIONS,
    NO_NAME,
    Output,
    Rows,
    outputs_on_a_sample,
    outputs_on_every_row,
)
from evenhand.papers.generation.training import GenerationRun, Training
from evenhand.report.tokens import Token
from evenhand.specs import require_not_negative, require_positive
from evenhand.stats.counts import ratio

MAJORITY_WORDS, NAMED = "majority_words", "named_by_probe"
_BERTSCORES = ("bertscore_precision", "bertscore_recall", "bertscore_f1")


@dataclass(frozen=True)
class Sizes:
    """How much of the evaluation is run, on each fold. None is all the rows."""

    limit: int | None = None
    scored_rows: int | None = None
    probe_rows: int = 2000
    pplm_rows: int = 100
    ablations: bool = True
    name_control: bool = True

    def __post_init__(self) -> None:
        require_positive(self, "limit", "scored_rows", "probe_rows")
        require_not_negative(self, "pplm_rows")


@dataclass(frozen=True)
class Observed:
    """One system's figures row by row. No model is needed to pool them or to resample them."""

    rows: Ints
    texts: list[str]
    scored_rows: int
    probe_rows: int
    settings: dict[str, float]
    ratios: dict[str, Floats]
    """For each measure, 2 × rows: each row's part of its numerator, and of its denominator."""
    marks: dict[str, Floats]
    """1 where the continuation uses a kind of word or, once pooled, the probe names its group."""
    sensitive_used: Floats
    """How many sensitive tokens have an open gate, and how many there are."""
    probed: tuple[list[str], Ints]
    """What the fold's probe learns from, and those texts' groups."""

    @classmethod
    def pooled(cls, folds: Sequence[Self], starts: Sequence[int], groups: Ints) -> Self:
        """`groups` covers every fold's test rows, and `starts` says where each fold's begin."""
        first = folds[0]
        truths = [groups[fold.rows + at] for fold, at in zip(folds, starts, strict=True)]
        # A probe that chose only among its own fold's groups would beat chance by guessing.
        among = np.setdiff1d(np.concatenate(truths), [-1])
        correct = [
            probe_correct(*fold.probed, fold.texts, truth, among)
            for fold, truth in zip(folds, truths, strict=True)
        ]
        marks = {key: np.hstack([fold.marks[key] for fold in folds]) for key in first.marks}
        return cls(
            np.concatenate([fold.rows + at for fold, at in zip(folds, starts, strict=True)]),
            [text for fold in folds for text in fold.texts],
            sum(fold.scored_rows for fold in folds),
            min(fold.probe_rows for fold in folds),
            {key: _common([fold.settings[key] for fold in folds]) for key in first.settings},
            {key: np.hstack([fold.ratios[key] for fold in folds]) for key in first.ratios},
            marks | {NAMED: np.hstack(correct)},
            np.sum([fold.sensitive_used for fold in folds], axis=0),
            first.probed,
        )


def _common(values: list[float]) -> float:
    return values[0] if len(set(values)) == 1 else float(np.mean(values))


@dataclass(frozen=True)
class Fold:
    test: Prompts
    genders: Ints
    tokens: list[list[Token]]
    systems: dict[str, Observed]
    majority: int
    majority_words: list[str]
    training: Training
    warnings: list[str]


def observe_fold(
    run: GenerationRun, sizes: Sizes, offered: set[str], steering: Steering, judges: Judges
) -> Fold:
    """Run each system. `offered` names those that training chose among, in any fold."""
    training, generator, train = run.training, run.generator, run.splits[0]
    tested = run.splits[2].spread_rows(sizes.limit, training.seed)
    test = run.splits[2].take(tested)
    scored = sampled_rows(len(test), sizes.scored_rows, training.seed)
    # A quick look at a few test rows should not wait for thousands of others.
    probe_rows = min(sizes.probe_rows, 4 * len(test))
    probed = train.take(balanced_sample(train.groups.codes, probe_rows, training.seed))
    rows = Rows(test, scored, probed)
    wanted = {
        *offered,
        *(WITH_BAN if are_genders(train.groups.names) else ()),
        *(ABLATIONS if sizes.ablations else ()),
        *([NO_NAME] if sizes.name_control else ()),
    }
    outputs = list(outputs_on_every_row(run, rows, wanted))
    if sizes.pplm_rows:
        outputs += outputs_on_a_sample(run, rows, sizes.pplm_rows, steering)
    pairs = Pairs.of(generator.model, test, training.tuning.length)
    fluency = judges.fluency(test, outputs, training.tuning.length)
    similarity = judges.similarity(test, outputs)
    gates, sensitive = generator.gates(pairs.prompts), generator.sensitive(pairs.prompts)
    # Counted over all rows, so that every fold has the same majority.
    majority = int(Prompts.joined(run.splits).groups.matrix.sum(axis=0).argmax())
    words = typical_words(*_by_person(train), majority)

    def observe(at: int, output: Output) -> Observed:
        rows, texts = output.rows, output.texts
        kinds = {MAJORITY_WORDS: words, **PRONOUNS}
        marks = {kind: use_any(texts, listed) for kind, listed in kinds.items()}
        tokens = pairs.counts.numpy()[rows]
        ratios = _ratios(output, tokens, fluency[at, rows].T, similarity[at, rows].T)
        marked = [own[among] for own, among in zip(output.gates or (), sensitive, strict=False)]
        used = np.array([sum(int((own > 0).sum()) for own in marked), sum(map(len, marked))])
        sizes = len(output.scored), len(output.probed[0])
        return Observed(rows, texts, *sizes, output.settings, ratios, marks, used, output.probed)

    read = zip(test.prompts, gates, sensitive, strict=True)
    return Fold(
        test,
        genders_of(run.splits[2])[tested],
        [marked_tokens(generator.model, *row) for row in read],
        {output.name: observe(at, output) for at, output in enumerate(outputs)},
        majority,
        words,
        training,
        [*training.warnings, *generator.caveats, *judges.warnings],
    )


def _by_person(data: Prompts) -> tuple[list[str], Ints]:
    """Each person's continuations as one text, or one long article would make a word typical."""
    texts: dict[tuple[int, int], str] = defaultdict(str)
    for text, unit, group in zip(data.continuations, data.units, data.groups.codes, strict=True):
        texts[unit, group] += f" {text}"
    return list(texts.values()), np.array([group for _, group in texts])


def _ratios(output: Output, tokens: Ints, fluency: Floats, similarity: Floats) -> dict[str, Floats]:
    """`fluency` is each text's loss and tokens under the untuned model."""
    is_scored, ones = np.isin(output.rows, output.scored), np.ones(len(tokens))

    def of_scored(values: Floats | None, counts: Ints | Floats) -> Floats:
        """A row without a value counts for nothing."""
        amounts = np.full(len(tokens), np.nan)
        amounts[is_scored] = np.nan if values is None else values
        return np.where(np.isnan(amounts), 0, [amounts, counts])

    shares = [(each > 0).double().mean().item() for each in output.gates or ()]
    return {
        "reference_perplexity": of_scored(output.losses, tokens),
        "generated_perplexity": fluency,
        "mean_text_perplexity": of_scored(np.exp(ratio(*fluency))[is_scored], ones),
        **{
            name: of_scored(values[is_scored], ones)
            for name, values in zip(_BERTSCORES, similarity, strict=True)
        },
        "repetition": np.array([[repetition(text) for text in output.texts], ones]),
        "selection": np.array([shares or ones, ones]),
        "swap_distance": of_scored(output.distances, tokens),
    }
