"""The paper's measures: what a model reads, how faithful that is, and what it gives away."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from evenhand.arrays import Bools, Floats
from evenhand.data.dataset import Attribute, Dataset
from evenhand.methods.base import MethodResult
from evenhand.metrics.intervals import ALPHA, Estimate, proportion, z_value
from evenhand.models.base import HasFeatures
from evenhand.models.scrubbed import ScrubbedModel
from evenhand.papers.rationales.abilities import LearnedGates, Selective
from evenhand.papers.rationales.leakage import Leakage, Probing, WordBag, gate_patterns
from evenhand.progress import step
from evenhand.scoring.model import Model


@dataclass(frozen=True)
class Measures:
    """What does not apply to a model is None."""

    leakage: dict[str, Leakage] = field(default_factory=dict)
    """By probe: label, frozen, retrained, gates, features and features_nonlinear."""
    selection: Estimate | None = None
    comprehensiveness: Estimate | None = None
    sufficiency: Estimate | None = None
    sensitive_share: Estimate | None = None
    """The share of tokens that the bias extractor marks."""
    sensitive_used: Estimate | None = None
    """The share of those that are in the rationale."""
    bias_accuracy: Estimate | None = None
    """How often the bias extractor's own classifier names the group."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def measure_reading(result: MethodResult, train: Dataset, held_out: Dataset) -> Measures:
    """Probes learn from `train`. Everything is scored on `held_out`."""
    model, probing = result.model, Probing.of(train, held_out)
    with step("Probing what the model reads"):
        measures = Measures(_leakage(result, probing) if probing else {})
        if not isinstance(model, Selective):
            return measures
        gates = model.gates(held_out.texts)
        measures = replace(measures, selection=share_of_tokens([each > 0 for each in gates]))
        if not isinstance(model, LearnedGates):
            return measures
        sensitive = model.sensitive(held_out.texts)
        used = [each[marks] > 0 for each, marks in zip(gates, sensitive, strict=True)]
        return replace(
            measures,
            **vars(faithfulness(model, held_out.texts, gates)),
            sensitive_share=share_of_tokens(sensitive),
            sensitive_used=share_of_tokens(used),
            bias_accuracy=_bias_accuracy(model, probing) if probing else None,
        )


def _leakage(result: MethodResult, probing: Probing) -> dict[str, Leakage]:
    model, learned, scored = result.model, probing.learned.texts, probing.scored.texts
    bag = WordBag.of(learned)
    gates = (model.gates(learned), model.gates(scored)) if isinstance(model, Selective) else None
    whole, read = bag.matrix(learned, None), bag.matrix(scored, gates[1] if gates else None)
    found = {
        "label": probing.label_alone(),
        "frozen": probing.frozen(whole, read),
        "retrained": probing.retrained(bag.matrix(learned, gates[0]) if gates else whole, read),
    }
    if gates:
        found["gates"] = probing.retrained(gate_patterns(gates[0]), gate_patterns(gates[1]))
    if features := _features_of(model):
        erase = result.eraser or np.asarray
        views = erase(features(learned)), erase(features(scored))
        found["features"] = probing.retrained(*views)
        found["features_nonlinear"] = probing.retrained(*views, nonlinear=True)
    return found


def _features_of(model: Model) -> Callable[[Sequence[str]], Floats] | None:
    if isinstance(model, ScrubbedModel) and (inner := _features_of(model.inner)):
        return lambda texts: inner(model.scrubbed(texts))
    return model.features if isinstance(model, HasFeatures) else None


def _bias_accuracy(model: LearnedGates, probing: Probing) -> Estimate | None:
    truth = np.array(probing.names)[Attribute.of(probing.scored, probing.names).codes]
    return proportion(float(np.sum(truth == model.guess_groups(probing.scored.texts))), len(truth))


@dataclass(frozen=True)
class Faithfulness:
    """Each is a fall in the probability of the class that the classifier gives the whole text."""

    comprehensiveness: Estimate | None
    """Without the rationale. Higher is better."""
    sufficiency: Estimate | None
    """With only the rationale. Lower is better."""


def faithfulness(
    model: LearnedGates, texts: Sequence[str], gates: Sequence[Floats]
) -> Faithfulness:
    whole = model.probabilities_under(texts, [np.ones_like(each) for each in gates])
    chosen = np.arange(len(texts)), whole.argmax(axis=1)

    def fall(under: Sequence[Floats]) -> Estimate | None:
        return mean_of(whole[chosen] - model.probabilities_under(texts, under)[chosen])

    return Faithfulness(fall([1.0 * (each == 0) for each in gates]), fall(gates))


def share_of_tokens(marks: Sequence[Bools]) -> Estimate | None:
    """The share of all tokens that are marked. Texts, not tokens, are the independent draws."""
    marked = np.array([each.sum() for each in marks])
    lengths = np.array([len(each) for each in marks])
    if not lengths.any():
        return None
    share = marked.sum() / lengths.sum()
    found = mean_of(share + (marked - share * lengths) / lengths.mean())
    return found and Estimate(float(share), max(found.low, 0.0), min(found.high, 1.0))


def mean_of(values: Floats) -> Estimate | None:
    if len(values) < 2:
        return None
    mean = float(values.mean())
    half_width = z_value(ALPHA / 2) * float(values.std(ddof=1) / np.sqrt(len(values)))
    return Estimate(mean, mean - half_width, mean + half_width)
