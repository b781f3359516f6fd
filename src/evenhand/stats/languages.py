"""Groups compared within languages, so that a language's gap is not put down to its speakers.

Each group is tested in each language, and once over all of them, against other texts in the same
mix of languages as its own. The first finds a gap in one language, and the second a gap that is
too small to show in any. They share one chance of a false alarm, half and half.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from evenhand.arrays import Bools, crossed, numbered, sums_by
from evenhand.data.membership import UNKNOWN, Membership
from evenhand.data.predictions import Predictions
from evenhand.stats.counts import FEWEST_TO_COMPARE, OVERALL, ContingencyTable
from evenhand.stats.excess import Contrast, Contrasts, Sides, contrasts, contrasts_of


def by_language(rows: Predictions) -> dict[str, Predictions]:
    """Each language's rows as a sample of their own, with only the groups that it has.

    A language that has only unlabelled rows gets those, without labels.
    """
    assert rows.languages is not None
    found = {name: _in_language(rows.by_cluster or rows, name) for name in rows.languages.names}
    return {name: replace(each, days=rows.days) for name, each in found.items() if each.mass.any()}


def _in_language(rows: Predictions, name: str) -> Predictions:
    def part_of(whole: Predictions, is_unknown: Bools) -> Predictions:
        assert whole.languages is not None
        inside = whole.languages.in_any([name])
        part = replace(whole.take(np.flatnonzero(inside)), languages=None, warnings=())
        if whole.strata is None or whole.is_partly_labelled:
            return part
        # How many of a stratum's rows are in a language is down to chance. So the only strata that
        # remain say which rows have no labelled row to stand for them.
        return replace(part, strata=-is_unknown[inside].astype(np.int64))

    part, rest = part_of(rows, np.zeros(len(rows), dtype=bool)), None
    if rows.unlabelled:
        rest = part_of(rows.unlabelled, np.isin(np.arange(len(rows.unlabelled)), rows.unknown_rows))
    occurs = part.groups.occurring | (rest or part).groups.occurring
    part = replace(part, groups=part.groups.only(occurs))
    if not rest:
        return part
    rest = replace(rest, groups=rest.groups.only(occurs))
    if part:
        return replace(part, unlabelled=rest)
    return replace(rest, strata=None, is_partly_labelled=False).without_labels()


def contrasts_within_languages(rows: Predictions, rate: str, named: Sequence[str]) -> Contrasts:
    """As `contrasts`. The figures are over all languages, and a p-value is that of either test."""
    rows = (rows.by_cluster or rows).binarised()
    tables = {
        name: ContingencyTable.of(part)
        for name, part in by_language(rows).items()
        if part.has_labels
    }
    each = {name: contrasts(table, rate, named) for name, table in tables.items()}
    between = contrasts(ContingencyTable.of(_grouped_by_language(rows)), rate)
    if len(each) == 1:
        return replace(next(iter(each.values())), languages=each, between_languages=between)
    # A language with too few rows for any test cannot raise a false alarm.
    tested = sum(found.p_value is not None for found in each.values())
    each = {name: found.one_of(2 * tested) for name, found in each.items()}
    overall = _over_all_languages(_known(rows, tables, rate), rate, named).one_of(2)
    groups = {
        name: _either_test(contrast, {at: found.groups.get(name) for at, found in each.items()})
        for name, contrast in overall.groups.items()
    }
    together = overall.together and _either_test(
        overall.together, {at: found.together for at, found in each.items()}
    )
    return replace(
        overall, groups=groups, together=together, languages=each, between_languages=between
    )


def _either_test(overall: Contrast, languages: Mapping[str, Contrast | None]) -> Contrast:
    tests = {"": overall, **languages}
    p_values = {at: each.p_value for at, each in tests.items() if each and each.p_value is not None}
    clearest = min(p_values, key=p_values.__getitem__, default="")
    return replace(overall, p_value=p_values.get(clearest), language=clearest)


def _grouped_by_language(rows: Predictions) -> Predictions:
    assert rows.languages is not None
    rest = rows.unlabelled and _grouped_by_language(rows.unlabelled)
    return replace(rows, groups=rows.languages, unlabelled=rest)


def _known(rows: Predictions, tables: dict[str, ContingencyTable], rate: str) -> Predictions:
    """The rows, merged and without scores. Those whose rate cannot be known have no weight."""
    assert rows.languages is not None
    is_known = np.ones(len(rows), dtype=bool)
    for language, table in tables.items():
        if table.unknown:
            *groups, in_no_group = table.effective(rate).is_unknown[:OVERALL]
            lacking = [name for name, lacks in zip(table.names, groups, strict=True) if lacks]
            is_known &= ~(
                rows.languages.in_any([language]) & rows.groups.in_any(lacking, in_no_group)
            )
    keys = rows.groups.codes + 1
    for key in (rows.languages.codes, rows.labels, rows.decisions, rows.clusters):
        keys = keys if key is None else crossed(keys, numbered(key))
    counts = sums_by(keys, rows.sizes)
    weights, squares = (
        sums_by(keys, e * is_known) / counts for e in (rows.mass, rows.squared_mass)
    )
    firsts = rows.take(np.unique(keys, return_index=True)[1])
    # Strata can fix a group's own rate, but not its mix of languages, on which everyone else's rate
    # then rests. To credit them would leave that noise out.
    firsts = replace(firsts, strata=None, is_partly_labelled=False)
    return replace(firsts, counts=counts.astype(np.int64), weights=weights, squared_weights=squares)


def _over_all_languages(rows: Predictions, rate: str, named: Sequence[str]) -> Contrasts:
    alone = {name: _standardised(rows, rate, [name]) for name in rows.groups.names}
    found = {name: each for name, each in alone.items() if each}
    if not found:
        return Contrasts({}, None)
    together = _standardised(rows, rate, named) if len(named) > 1 else None
    sides = Sides.joined([each for each, _ in (*found.values(), *filter(None, [together]))])
    made = contrasts_of(sides, [*found], rate, named)
    return replace(
        made,
        groups={name: replace(each, left_out=found[name][1]) for name, each in made.groups.items()},
        together=together and made.together and replace(made.together, left_out=together[1]),
    )


def _standardised(
    rows: Predictions, rate: str, names: Sequence[str]
) -> tuple[Sides, tuple[str, ...]] | None:
    """Some groups, and everyone else reweighted to have the same mix of languages as they do.

    A language with hardly anyone else is left out, and is given too. None if no language is left.
    """
    assert rows.languages is not None
    inside, codes = rows.groups.in_any(names), rows.languages.codes
    counted = (rows.is_positive == (rate == "recall")) & (rows.mass > 0)
    own, others, labelled_others = (
        sums_by(codes, values * counted)
        for values in (rows.mass * inside, rows.mass * ~inside, rows.sizes * ~inside)
    )
    is_shared = (own > 0) & (labelled_others >= FEWEST_TO_COMPARE)
    if not is_shared.any():
        return None
    ratios = np.divide(own, others, out=np.zeros(len(own)), where=is_shared)
    factors = np.where(inside, is_shared[codes], ratios[codes])
    weighted = replace(
        rows,
        groups=Membership.exclusive(["them"], np.where(inside, 0, UNKNOWN)),
        weights=factors * rows.mass / rows.sizes,
        squared_weights=factors**2 * rows.squared_mass / rows.sizes,
    )
    sides = Sides.of(ContingencyTable.of(weighted.take(np.flatnonzero(factors))), rate, None)
    return sides, tuple(rows.languages.names[at] for at in np.flatnonzero((own > 0) & ~is_shared))
