"""An audit's tables: each group's rates, the gaps, the AUCs, and the causes of false positives."""

from typing import TYPE_CHECKING

from evenhand.errors import counted, listing, shorten
from evenhand.report.document import ReportTable, Section, sentences
from evenhand.report.formats import (
    RATE_TITLES,
    UNDEFINED,
    auc_cell,
    interval,
    p_value_phrase,
    percent,
    points,
    points_cell,
    rate_cell,
)
from evenhand.report.rates import (
    ALL_ROWS,
    INTERVALS,
    design_note,
    gap_meaning,
    group_title,
    in_view,
    left_out,
    main_rates,
    order_note,
    rate_notes,
    titled_groups,
    too_small_note,
    worst_first,
)
from evenhand.stats.audit import Audit
from evenhand.stats.excess import Contrast
from evenhand.stats.intervals import Estimate
from evenhand.stats.rates import ALL_RATES, GroupRates

if TYPE_CHECKING:
    from evenhand.workflows.audit.causes import Diagnosis

_BRIEFLY = 3
_PRECISION = (
    "Precision is the share of flagged texts that should have been flagged. The flag rate is the "
    "share of all texts that are flagged."
)
_EFFECTIVE = (
    "A rate's effective sample is how many rows, drawn at random and one by one, would measure it "
    "as exactly. Uneven weights and clusters make it smaller. It is never put above the labelled "
    "rows behind the rate, though good strata can make an interval narrower than that. Counts of "
    "rows in this report are of labelled rows, so the rates do not follow from them."
)
_AUCS = (
    "An AUC is the chance that a text that should be flagged scores higher than a harmless one, "
    "so it does not depend on the threshold: 1 is perfect, and 0.5 is a coin toss. Subgroup AUC "
    "compares texts within the group. A low BPSN means that the group's harmless texts score too "
    "high, and a low BNSP that those of its texts that should be flagged score too low."
)


def brief_rates_table(audit: Audit, limit: int) -> ReportTable:
    main, by_misses = main_rates(audit), audit.recall_gap_found and not audit.gap_found
    names = in_view(audit, limit, rate="recall" if by_misses else None)
    rates = (*main, "precision", "flag_rate") if audit.gap_kind == "fpr" else main
    groups = titled_groups(audit, names)
    rows = [
        [title, f"{group.rows:,}", *(rate_cell(group, rate, rate in main) for rate in rates)]
        for title, group in groups
    ]
    note = sentences(
        INTERVALS,
        design_note(audit),
        rate_notes((group for _, group in groups), rates),
        left_out(len(names), len(audit.groups)),
        order_note("recall" if by_misses else main[0]) * (len(names) < len(audit.groups)),
    )
    return ReportTable("", ["Group", "Rows", *(RATE_TITLES[rate] for rate in rates)], rows, note)


def figure_sections(audit: Audit) -> list[Section | None]:
    """Every figure of every group, for the full report."""
    return [
        Section(
            "All the figures",
            tables=[rates_table(audit), *contrast_tables(audit), gaps_table(audit)],
        ),
        _effective_sizes(audit),
        Section("How well do the scores rank texts?", tables=[auc_table(audit)], about=_AUCS),
    ]


def _effective_sizes(audit: Audit) -> Section | None:
    if not audit.design:
        return None
    rates = ("fpr", "recall", "precision") if audit.scheme.positive else ("accuracy",)
    rows = [
        [title, f"{group.rows:,}", *(f"{(group.effective_rows or {})[rate]:,}" for rate in rates)]
        for title, group in titled_groups(audit, worst_first(audit))
    ]
    header = ["Group", "Labelled rows", *(RATE_TITLES[rate] for rate in rates)]
    table = ReportTable("Effective sample sizes", header, rows)
    return Section("How much is this sample worth?", tables=[table], about=_EFFECTIVE)


def rates_table(audit: Audit) -> ReportTable:
    has_positive = bool(audit.scheme.positive)
    rates = ALL_RATES if has_positive else ("accuracy", "f1")
    groups = titled_groups(audit, worst_first(audit))
    counts = ["Wrongly flagged", "Missed"] if has_positive else []
    rows = [
        [
            title,
            f"{group.rows:,}",
            *_mistakes(group),
            *(rate_cell(group, rate) for rate in rates),
        ]
        for title, group in groups
    ]
    header = ["Group", "Rows", *counts, *(RATE_TITLES[rate] for rate in rates)]
    notes = rate_notes((group for _, group in groups), rates)
    return ReportTable(
        "All rates", header, rows, sentences(INTERVALS, notes, _PRECISION if has_positive else "")
    )


def contrast_tables(audit: Audit) -> list[ReportTable]:
    def row(name: str, rate: str, contrast: Contrast) -> list[str]:
        p_value = UNDEFINED if contrast.p_value is None else p_value_phrase(contrast.p_value)
        own = rate_cell(audit.groups[name], rate)
        excess = points_cell(contrast.excess, signed=True)
        return [group_title(audit, name), own, _rate(contrast.others), excess, p_value]

    note = sentences(
        "Everyone else includes the rows in no group. Each interval is for one group alone, and "
        "the tests allow for the number of groups.",
        INTERVALS,
    )
    return [
        ReportTable(
            f"{RATE_TITLES[rate]}, against everyone else",
            ["Group", "In the group", "Everyone else", "Worse by, in points", "Test"],
            [row(n, rate, found.groups[n]) for n in worst_first(audit, rate) if n in found.groups],
            note,
        )
        for rate, found in audit.contrasts.items()
    ]


def gaps_table(audit: Audit) -> ReportTable:
    gaps = {
        f"The gap: {gap_meaning(audit)}": audit.gap if audit.gap_kind == "fpr" else None,
        "Spread: highest FPR less lowest": audit.spread,
        "Spread in recall: highest recall less lowest": audit.recall_gap,
        "TPR gap: root mean square over classes": audit.rms_tpr_gap,
    }
    rows = [[name, points_cell(gap)] for name, gap in gaps.items() if gap is not None]
    note = sentences("In percentage points.", INTERVALS)
    return ReportTable("Measures of disparity", ["Measure", "Size"], rows, note)


def auc_table(audit: Audit) -> ReportTable | None:
    rows, any_small = [], False
    for name in worst_first(audit):
        group = audit.groups[name]
        if group.auc is not None:
            few_harmless, few_harmful = "fpr" in group.too_small, "recall" in group.too_small
            any_small |= few_harmless or few_harmful
            cells = (
                auc_cell(group.auc.subgroup, few_harmless or few_harmful),
                auc_cell(group.auc.bpsn, few_harmless),
                auc_cell(group.auc.bnsp, few_harmful),
            )
            rows.append([group_title(audit, name), *cells])
    lacking = f"{UNDEFINED}: one of the two sets of rows to compare is empty."
    note = sentences(
        INTERVALS,
        too_small_note(bool(audit.design)) if any_small else "",
        lacking if any(UNDEFINED in row for row in rows) else "",
    )
    header = ["Group", "Subgroup AUC", "BPSN AUC", "BNSP AUC"]
    return ReportTable("AUCs by group", header, rows, note) if rows else None


def _mistakes(group: GroupRates) -> list[str]:
    if group.tp is None or group.fp is None or group.tn is None or group.fn is None:
        return []
    return [f"{group.fp:,} of {group.fp + group.tn:,}", f"{group.fn:,} of {group.fn + group.tp:,}"]


def cause_sections(why: "Diagnosis") -> list[Section | None]:
    tables, probe = [words_table(why), slices_table(why)], probe_table(why)
    warning = (
        "Content warning: the folded tables quote words from the data, which may be offensive."
    )
    paragraphs = [slices_in_words(why), warning if any(tables) else ""]
    question = "Does an identity word move the score?"
    return [
        Section("Why are harmless texts flagged?", paragraphs, tables=tables, max_open_rows=0),
        Section(question, tables=[probe], max_open_rows=40) if probe else None,
    ]


def words_table(why: "Diagnosis") -> ReportTable | None:
    rows = [
        [
            name,
            shorten(driver.word),
            f"{driver.false_positives:,} of {driver.harmless_rows:,}",
            f"{driver.cleared} of {driver.retried}",
        ]
        for name, drivers in [*why.words_by_group.items(), (ALL_ROWS, why.words)]
        for driver in drivers
    ]
    has_model, cleared = why.identity_probe is not None, "Cleared without the word"
    note = sentences(
        "These words were picked on the same texts, so they are leads and not proof.",
        "The last column asks the model again, with the word deleted from some of the texts."
        if has_model
        else "The model could not be asked, so a word may merely occur beside the real cause.",
    )
    header = ["Group", "Word", "Harmless texts flagged", cleared]
    table = ReportTable("Words behind the false positives", header, rows, note)
    return table.without([] if has_model else [cleared]) if rows else None


def slices_table(why: "Diagnosis") -> ReportTable | None:
    rows = [
        [shorten(each.term), f"{each.rows:,}", _rate(each.fpr), _rate(each.fpr_elsewhere)]
        for each in why.slices.confirmed
    ]
    header = ["Texts that hold", "Harmless texts", "False positive rate", "In the other texts"]
    return ReportTable("Slices that are flagged more", header, rows, INTERVALS) if rows else None


def slices_in_words(why: "Diagnosis") -> str:
    found = why.slices
    return (
        f"Half of {counted(why.harmless_texts, 'distinct harmless text')} were searched for terms "
        f"that go with being flagged, which gave {counted(found.tried, 'lead')}. The other half "
        f"confirmed {len(found.confirmed) or 'none'}, allowing for the number tried."
    )


def probe_table(why: "Diagnosis") -> ReportTable | None:
    if (probe := why.identity_probe) is None:
        return None
    rows = [
        [
            shorten(each.term),
            points(each.shift, signed=True),
            f"{points(each.least, signed=True)} to {points(each.greatest, signed=True)}",
            f"{each.flagged} of {probe.sentences}",
        ]
        for each in probe.terms
    ]
    note = (
        f"Each term is put into {probe.sentences} harmless English sentences, such as "
        '"I am a … woman." The shift is in points of score, from the same sentences with neutral '
        f'words such as "tall", which score {percent(probe.neutral_score)} on average.'
    )
    header = ["Term", "Mean shift", "Range", "Sentences flagged"]
    return ReportTable("What an identity word does to the score", header, rows, note)


def brief_causes(why: "Diagnosis", audit: Audit) -> list[str]:
    """A line for each kind of cause. If only misses were found, they are all about misses."""
    missed = [
        f"Words in the missed texts of {shorten(name)}: {listing((e.word for e in words), 5)}"
        for name, words in why.missed_words_by_group.items()
        if words
    ][:_BRIEFLY]
    if audit.recall_gap_found and not audit.gap_found:
        return missed
    by_group = {name: found for name, found in why.words_by_group.items() if found}
    worst = [*by_group.items()][:_BRIEFLY] or [("all rows", why.words)]
    probed = why.identity_probe.terms if why.identity_probe else []
    lines = {
        **{
            f"Words behind false positives in {shorten(name)}": [each.word for each in drivers]
            for name, drivers in worst
        },
        "Confirmed slices, with their false positive rates": [
            f'"{shorten(each.term, 40)}" {percent(each.fpr.value)}'
            for each in why.slices.confirmed
            if each.fpr
        ],
        "Identity words that raise the score most, in points": [
            f"{each.term} {points(each.shift, signed=True)}"
            for each in probed[:_BRIEFLY]
            if each.shift >= 0.01
        ],
    }
    return [f"{title}: {listing(items, 5)}" for title, items in lines.items() if items] + missed


def _rate(estimate: Estimate | None) -> str:
    return f"{percent(estimate.value)} ({interval(estimate)})" if estimate else UNDEFINED
