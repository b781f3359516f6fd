"""What a model reads, how faithful that is, and what probes can tell of the group from it."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import chain, combinations, compress
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from evenhand.arrays import Bools, Floats, Ints
from evenhand.classifiers.model import Model
from evenhand.data.dataset import Attribute, Dataset
from evenhand.data.text import words_of
from evenhand.methods.base import MethodResult
from evenhand.models.base import HasFeatures
from evenhand.models.linear import logistic_regression
from evenhand.models.scrubbed import ScrubbedModel
from evenhand.papers.rationales.abilities import LearnedGates, Selective
from evenhand.progress import step
from evenhand.stats.counts import defined_mean, ratio
from evenhand.stats.intervals import ALPHA, Estimate, from_draws, proportion, z_value
from evenhand.stats.rates import auc

# A group with fewer rows than this is left out of the AUCs.
_MIN_ROWS = 5
# These two bound a probe's time: the rows that it sees, and its kernel's components.
_MAX_ROWS, _LANDMARKS = 20_000, 300
_BOOTSTRAP_SAMPLES = 1000
# A gate pattern holds this many gates from each end, runs of this length, and this many levels.
_END_GATES, _RUN, _LEVELS = 24, 4, 5

Probe = Callable[[Any], Floats]
"""Takes a matrix of features, and returns rows × groups probabilities."""


@dataclass(frozen=True)
class Sample:
    """Rows with one known group each."""

    features: Any
    groups: Ints
    labels: Ints

    def with_label(self, label: int) -> "Sample":
        rows = np.flatnonzero(self.labels == label)
        return Sample(self.features[rows], self.groups[rows], self.labels[rows])


@dataclass(frozen=True)
class ProbeScore:
    f1: Estimate | None
    """Macro-F1."""
    constant_f1: float
    """The macro-F1 of always naming the commonest group."""
    accuracy: Estimate | None
    constant_accuracy: float
    auc: Estimate | None
    """The mean over pairs of groups. A constant scores 0.5, however rare a group is."""


def fit_probe(sample: Sample, count: int, nonlinear: bool = False, balance: bool = False) -> Probe:
    """Logistic regression for `count` groups. If `nonlinear`, on an RBF kernel's features."""
    present = np.unique(sample.groups)
    if len(present) < 2:
        certain = np.isin(range(count), present) * 1.0
        return lambda features: np.tile(certain, (features.shape[0], 1))
    steps = [] if sparse.issparse(sample.features) else [StandardScaler()]
    if nonlinear:
        steps.append(Nystroem(n_components=min(_LANDMARKS, len(sample.groups)), random_state=0))
    solver = logistic_regression(
        30 if nonlinear else 1,
        class_weight="balanced" if balance else None,
        tol=1e-3,
        max_iter=300,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        pipeline = make_pipeline(*steps, solver).fit(sample.features, sample.groups)
    return lambda features: np.asarray(pipeline.predict_proba(features) @ np.eye(count)[present])


def score_probe(probe: Probe, sample: Sample) -> ProbeScore:
    probabilities, truth = probe(sample.features), sample.groups
    confusion = np.zeros((probabilities.shape[1],) * 2)
    np.add.at(confusion, (truth, probabilities.argmax(axis=1)), 1)
    sizes = confusion.sum(axis=1)
    constant = np.outer(sizes, np.arange(len(sizes)) == sizes.argmax())
    prior = np.outer(sizes > 0, sizes > 0) / len(sizes)
    resampled = np.random.default_rng(0).standard_gamma(
        confusion + prior, (_BOOTSTRAP_SAMPLES, *prior.shape)
    )
    return ProbeScore(
        from_draws(float(_macro_f1(confusion)), _macro_f1(resampled)),
        float(_macro_f1(constant)),
        proportion(float(np.trace(confusion)), len(truth)),
        float(sizes.max() / len(truth)),
        _pairwise_auc(probabilities, truth),
    )


def has_two_groups(sample: Sample) -> bool:
    return bool(np.count_nonzero(np.bincount(sample.groups) >= _MIN_ROWS) >= 2)


def mean_estimate(estimates: Iterable[Estimate | None]) -> Estimate | None:
    """The mean of the values and of the bounds, which errs on the wide side."""
    defined = [(each.value, each.low, each.high) for each in estimates if each]
    return Estimate(*np.mean(defined, axis=0).tolist()) if defined else None


def _macro_f1(confusion: Floats) -> Floats:
    correct = np.diagonal(confusion, axis1=-2, axis2=-1)
    return defined_mean(ratio(2 * correct, confusion.sum(axis=-1) + confusion.sum(axis=-2)))


def _pairwise_auc(probabilities: Floats, truth: Ints) -> Estimate | None:
    logs = np.log(probabilities.clip(min=1e-300))
    # Only the ten largest groups, since the pairs grow with the square.
    sizes = np.bincount(truth)
    groups = [group for group in np.argsort(-sizes)[:10] if sizes[group] >= _MIN_ROWS]

    def of_pair(first: int, second: int) -> Estimate | None:
        odds = logs[:, first] - logs[:, second]
        return auc(odds[truth == first], odds[truth == second])

    return mean_estimate(of_pair(*pair) for pair in combinations(groups, 2))


@dataclass(frozen=True)
class Leakage:
    overall: ProbeScore
    by_label: dict[str, ProbeScore]
    """Among rows of one label, which therefore cannot give the group away."""
    within_label_auc: Estimate | None
    """The mean of those AUCs."""

    @classmethod
    def of(cls, overall: ProbeScore, by_label: dict[str, ProbeScore]) -> Self:
        return cls(overall, by_label, mean_estimate(score.auc for score in by_label.values()))

    @property
    def auc(self) -> Estimate | None:
        """Within labels, if that is defined."""
        return self.within_label_auc or self.overall.auc


@dataclass(frozen=True)
class Probing:
    """Rows that probes learn from, and rows that they are scored on. Each has one known group."""

    names: tuple[str, ...]
    learned: Dataset
    scored: Dataset

    @classmethod
    def of(cls, learned: Dataset, scored: Dataset) -> "Probing | None":
        """None if there are fewer than two groups, or either dataset has no row in just one."""
        names = Attribute.of(learned).names
        if len(names) < 2:
            return None
        first, second = (_in_one_group(data, names) for data in (learned, scored))
        return cls(names, first, second) if len(first) and len(second) else None

    def frozen(self, full: object, scored: object) -> Leakage:
        """Fit one probe on `full`, the features of whole texts, and score it on `scored`."""
        probe = fit_probe(self._sample(self.learned, full), len(self.names))
        by_label = self._scores(dict.fromkeys(range(self._label_count), probe), scored)
        return Leakage.of(score_probe(probe, self._sample(self.scored, scored)), by_label)

    def retrained(self, learned: object, scored: object, nonlinear: bool = False) -> Leakage:
        """Fit a probe for all rows and one for each label, on the kind of features scored."""
        probe = fit_probe(self._sample(self.learned, learned), len(self.names), nonlinear)
        by_label = self._scores(self._probes_by_label(learned, nonlinear), scored)
        return Leakage.of(score_probe(probe, self._sample(self.scored, scored)), by_label)

    def retrained_auc(self, learned: object, scored: object) -> Estimate | None:
        """The `auc` of `retrained`, without the probe for all rows unless it is needed."""
        by_label = self._scores(self._probes_by_label(learned), scored)
        within = mean_estimate(score.auc for score in by_label.values())
        return within or self.retrained(learned, scored).auc

    def label_alone(self) -> Leakage:
        one_hot = np.eye(self._label_count)
        return self.frozen(one_hot[self.learned.labels], one_hot[self.scored.labels])

    @property
    def _label_count(self) -> int:
        return len(self.learned.scheme.classes)

    def _sample(self, data: Dataset, features: object) -> Sample:
        return Sample(features, Attribute.of(data, self.names).codes, data.labels)

    def _probes_by_label(self, learned: object, nonlinear: bool = False) -> dict[int, Probe]:
        sample = self._sample(self.learned, learned)
        return {
            label: fit_probe(subset, len(self.names), nonlinear, balance=True)
            for label in range(self._label_count)
            if has_two_groups(subset := sample.with_label(label))
        }

    def _scores(self, probes: dict[int, Probe], scored: object) -> dict[str, ProbeScore]:
        held_out = self._sample(self.scored, scored)
        return {
            str(self.scored.scheme.classes[label]): score_probe(probe, subset)
            for label, probe in probes.items()
            if has_two_groups(subset := held_out.with_label(label))
        }


def _in_one_group(data: Dataset, names: tuple[str, ...]) -> Dataset:
    rows = np.flatnonzero(Attribute.of(data, names).codes >= 0)
    return data.take(np.sort(np.random.default_rng(0).permutation(rows)[:_MAX_ROWS]))


@dataclass(frozen=True)
class WordBag:
    columns: dict[str, int]

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        words = dict.fromkeys(chain.from_iterable(map(words_of, texts)))
        return cls({word: column for column, word in enumerate(words)})

    def matrix(
        self, texts: Sequence[str], gates: Sequence[Floats | Bools] | None
    ) -> sparse.csr_array:
        """Which words are read. A gate that is open at all counts: a faint word is still there."""
        rows = []
        for at, text in enumerate(texts):
            words = words_of(text)
            read = words if gates is None else compress(words, (gates[at] > 0).tolist())
            rows.append(sorted({self.columns[word] for word in read if word in self.columns}))
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        columns = np.fromiter(chain.from_iterable(rows), np.int32)
        shape = len(texts), max(1, len(self.columns))
        return sparse.csr_array((np.ones(len(columns)), columns, starts), shape)


def gate_patterns(gates: Sequence[Floats]) -> Floats:
    """The gates without their words: those at each end, their levels, and their short runs."""
    return np.array([_pattern(each) for each in gates])


def _pattern(gates: Floats) -> Floats:
    ends = np.zeros((2, _END_GATES))
    ends[:, : len(gates)] = gates[:_END_GATES], gates[::-1][:_END_GATES]
    levels = np.bincount(np.ceil(gates * (_LEVELS - 1)).astype(np.int64), minlength=_LEVELS)
    windows = np.convolve(np.append(gates > 0, 0), 2 ** np.arange(_RUN))
    runs = np.bincount(windows, minlength=2**_RUN)
    counts = np.concatenate([levels, runs])
    return np.concatenate([ends.ravel(), counts / max(1, len(gates)), np.log1p(counts)])


@dataclass(frozen=True)
class Measures:
    """What does not apply to a model is None."""

    leakage: dict[str, Leakage] = field(default_factory=dict)
    """By probe: label, frozen, retrained, gates, features and features_nonlinear."""
    selection: Estimate | None = None
    comprehensiveness: Estimate | None = None
    """The fall in probability without the rationale. Higher is better."""
    sufficiency: Estimate | None = None
    """The fall with only the rationale. Lower is better."""
    sensitive_share: Estimate | None = None
    """The share of tokens that the bias extractor marks."""
    sensitive_used: Estimate | None = None
    """The share of those that are in the rationale."""
    bias_accuracy: Estimate | None = None
    """How often the bias extractor's own classifier names the group."""
    bias_check: dict[str, ProbeScore] = field(default_factory=dict)
    """A probe on the `sensitive` words alone, and one on the `full_text`. If they do equally
    well, the bias extractor has found what tells the group."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def measure_reading(result: MethodResult, train: Dataset, held_out: Dataset) -> Measures:
    """Probes learn from `train`. Everything is scored on `held_out`."""
    model, probing = result.model, Probing.of(train, held_out)
    with step("Probing what the model reads"):
        leakage = _leakage(result, probing) if probing else {}
        if not isinstance(model, Selective):
            return Measures(leakage)
        gates = model.gates(held_out.texts)
        selection = share_of_tokens([each > 0 for each in gates])
        if not isinstance(model, LearnedGates):
            return Measures(leakage, selection)
        sensitive = model.sensitive(held_out.texts)
        used = [each[marks] > 0 for each, marks in zip(gates, sensitive, strict=True)]
        return replace(
            faithfulness(model, held_out.texts, gates),
            leakage=leakage,
            selection=selection,
            sensitive_share=share_of_tokens(sensitive),
            sensitive_used=share_of_tokens(used),
            bias_accuracy=_bias_accuracy(model, probing) if probing else None,
            bias_check=_bias_check(model, probing) if probing else {},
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


def _bias_check(model: LearnedGates, probing: Probing) -> dict[str, ProbeScore]:
    bag, sides = WordBag.of(probing.learned.texts), (probing.learned.texts, probing.scored.texts)
    views = {
        "sensitive": [bag.matrix(texts, model.sensitive(texts)) for texts in sides],
        "full_text": [bag.matrix(texts, None) for texts in sides],
    }
    return {name: probing.frozen(*view).overall for name, view in views.items()}


def faithfulness(model: LearnedGates, texts: Sequence[str], gates: Sequence[Floats]) -> Measures:
    """How far the predicted class's probability falls without the rationale, and with only it."""
    whole = model.probabilities_under(texts, [np.ones_like(each) for each in gates])
    chosen = np.arange(len(texts)), whole.argmax(axis=1)

    def fall(under: Sequence[Floats]) -> Estimate | None:
        return mean_of(whole[chosen] - model.probabilities_under(texts, under)[chosen])

    without = [1.0 * (each == 0) for each in gates]
    return Measures(comprehensiveness=fall(without), sufficiency=fall(gates))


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
