"""The repair of a model that flags: words add risk, and each tier gets two cuts of that risk."""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from scipy.special import expit

from evenhand.arrays import Bools, Floats, Ints
from evenhand.methods.repair.cuts import Choice, Freedom, choose_cuts, facts_of, obstacle_of
from evenhand.methods.repair.fitting import (
    Features,
    fit_cues,
    fit_in_folds,
    log_count_ratios,
    stack,
)
from evenhand.methods.repair.problem import THRESHOLD, WORDS, Found, RepairProblem
from evenhand.models.repair.correction import Correction, Risks, Weights
from evenhand.models.repair.lexicon import Lexicon
from evenhand.models.repair.misspellings import SHORTEST_WORD, Speller
from evenhand.models.repair.score_scale import softened
from evenhand.progress import step
from evenhand.stats.safety import FEWEST_ROWS

# A word whose log-count ratio is lower is not worth disguising.
_LEAST_RATIO = 0.2
# How many groups get a cue, and how many of those are large enough to help predict a label.
_MOST_CUES, _CUES_IN_A_BLEND = 24, 8
# A group whose recall is in the way gets this much more risk at a time, and so many times in all.
_BOOST, _MOST_BOOSTS = 0.7, 8
# A boost has to lower the cost by more than noise in the cuts would.
_PRICE_OF_A_BOOST = 0.002


@dataclass(frozen=True)
class _Ranking:
    """Some weights, and what they make of each row when they are fitted without it."""

    weights: Weights
    risks: Floats
    """2 × rows: as each text is written, and as it is respelled."""
    cues: Floats
    """2 × rows × groups: how much each reads like each group's, from 0 to 1."""
    is_familiar: Bools

    @property
    def held_out(self) -> Risks:
        return Risks(self.risks[0], self.risks.max(axis=0), self.is_familiar)

    def boosted(self, group: int) -> "_Ranking":
        """With more risk for the texts that read like the group's."""
        amounts = self.weights.cue_amounts.copy()
        amounts[group] += _BOOST
        risks = self.risks + _BOOST * self.cues[..., group]
        return replace(self, weights=replace(self.weights, cue_amounts=amounts), risks=risks)


def repair_by_words(problem: RepairProblem, lexicon: Lexicon) -> Found[Correction]:
    with step("Reading the texts"):
        reading = lexicon.reading(problem.data.texts)
        features, is_familiar = Features.of_words(lexicon, reading), lexicon.is_familiar(reading)
        risky = _risky_words(lexicon, features, problem)
        # Only a flag can be kept by a second reading.
        speller, flags = Speller(lexicon.words, risky), problem.before > 0
        respelled = [
            speller.respelled(text) if is_flagged else ""
            for text, is_flagged in zip(problem.data.texts, flags, strict=True)
        ]
        second = Features.of_words(lexicon, lexicon.reading(respelled))
    names, members = _groups_with_cues(problem)
    fitted = _fitted(problem, (features, second), members, is_familiar)
    alone = _Ranking(
        Weights.without_cues(1, np.zeros((lexicon.size, 1)), np.zeros(1)),
        softened(problem.base).T,
        np.empty(0),
        is_familiar,
    )
    searches = {
        THRESHOLD: partial(_search, problem, alone, []),
        WORDS: partial(_search, problem, fitted, names),
    }
    with step("Testing the cuts"):
        found = {name: search() for name, search in searches.items()}
    choices = {name: choice for name, (_, choice) in found.items()}
    name = min(choices, key=lambda name: choices[name].cost)
    ranking, choice = found[name]
    correction = Correction(lexicon, ranking.weights, choice.cuts, risky if name == WORDS else ())

    def decide(others: Ints, own: Ints) -> Ints:
        ranking, choice = searches[name](others)
        return ranking.held_out.take(own).tiers_reached(problem.before[own], choice.cuts)

    return Found(
        correction if choice.changes_anything else None,
        obstacle_of(choices[WORDS]),
        facts_of(choices, name if choice.changes_anything else None, len(flags)),
        ranking.held_out.tiers_reached(problem.before, choice.cuts),
        cache(partial(problem.in_folds, decide)),
        Correction(lexicon, fitted.weights, (), risky),
        fitted.held_out.at_one_cut(problem.before)[:, None],
    )


def _search(
    problem: RepairProblem, ranking: _Ranking, cued: list[str | None], rows: Ints | None = None
) -> tuple[_Ranking, Choice]:
    """Choose the cuts. Where one group's recall holds them back, try more risk for that group."""
    freedom: Freedom = "only unflag" if problem.only_unflag else "two cuts"
    path = [(ranking, choose_cuts(problem, ranking.held_out, freedom, rows))]
    while len(path) <= _MOST_BOOSTS:
        ranking, obstacle = path[-1][0], path[-1][1].obstacle
        if not obstacle or obstacle.scope == "overall" or obstacle.rate == "fpr":
            break
        if obstacle.group not in cued:
            break
        ranking = ranking.boosted(cued.index(obstacle.group))
        path.append((ranking, choose_cuts(problem, ranking.held_out, freedom, rows)))
    costs = [choice.cost + _PRICE_OF_A_BOOST * boosts for boosts, (_, choice) in enumerate(path)]
    return path[int(np.argmin(costs))]


def _fitted(
    problem: RepairProblem, readings: tuple[Features, Features], members: Bools, is_familiar: Bools
) -> _Ranking:
    """Fit on the texts as they are written, which is the first of the `readings`.

    A word can mean one thing in a flagged text and another elsewhere, as a community's slang does.
    So each side has weights of its own: a blend of a fit to all the rows, a fit to that side's, and
    the groups' cues, which add risk where a group's flags are more often right.
    """
    base, targets, flags = softened(problem.base), problem.targets, problem.before > 0
    fit = partial(fit_in_folds, readings[0], base, targets, fold_of=problem.fold_of, only_adds=True)
    shared, groups = fit(problem.taught), fit_cues(problem, readings[0], members, only_adds=True)
    cues = expit([groups.held_out(each) for each in readings])
    risks, sides = np.zeros((2, len(flags))), []
    for side in (~flags, flags):
        taught = problem.taught * side
        fits = [shared, fit(taught)]
        plain, second = (
            np.hstack([base, *(each.held_out(read) for each in fits), own[:, :_CUES_IN_A_BLEND]])
            for read, own in zip(readings, cues, strict=True)
        )
        amounts, offset = stack(list(plain.T[..., None]), targets, taught)
        risks[:, side] = [each[side] @ amounts + offset for each in (plain, second)]
        base_weight, of_fits, of_cues = np.split(amounts, [1, 1 + len(fits)])
        means = zip(*(each.mean for each in fits), strict=True)
        slopes, centre = (np.tensordot(of_fits, same, 1) for same in means)
        of_cues = np.pad(of_cues, (0, members.shape[1] - len(of_cues)))
        sides.append((base_weight, slopes, centre + offset, of_cues[:, None]))
    base_weights, slopes, offsets, cue_amounts = map(np.hstack, zip(*sides, strict=True))
    # An unflagged text has no second reading.
    risks[1, ~flags], cues[1, ~flags] = risks[0, ~flags], cues[0, ~flags]
    weights = Weights(base_weights, slopes, offsets, *groups.mean, cue_amounts)
    return _Ranking(weights, risks, cues, is_familiar)


def _groups_with_cues(problem: RepairProblem) -> tuple[list[str | None], Bools]:
    """Their names, the largest first, and the rows × those groups. None is the rows in no group."""
    groups = problem.data.groups
    names = [*groups.names, None]
    members = np.column_stack([groups.matrix, ~groups.in_any(groups.names)])
    sizes = members.sum(axis=0)
    kept = [at for at in np.argsort(-sizes, kind="stable")[:_MOST_CUES] if sizes[at] >= FEWEST_ROWS]
    return [names[at] for at in kept], members[:, kept]


def _risky_words(lexicon: Lexicon, features: Features, problem: RepairProblem) -> list[str]:
    """The words that go with abuse, most clearly first.

    A disguised word is not that word, so a row's own label has no say in how it is read.
    """
    words = [word for word in lexicon.single_words if len(word) >= SHORTEST_WORD]
    ratios = log_count_ratios(features, problem.targets, problem.taught)[:, 0]
    own = ratios[[lexicon.words[word] for word in words]]
    return [words[at] for at in np.argsort(-own, kind="stable") if own[at] > _LEAST_RATIO]
