"""The reports of training a generator, of continuing prompts, and of an evaluation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from evenhand.errors import listing
from evenhand.io.files import staged_folder, write_json, write_text
from evenhand.io.writers import write_table
from evenhand.papers.generation.evaluation import GeneratorEvaluation
from evenhand.papers.generation.generator import Continuation
from evenhand.papers.generation.measures import MISGENDERING
from evenhand.papers.generation.observations import MAJORITY_WORDS, NAMED
from evenhand.papers.generation.prompts import balanced_sample
from evenhand.papers.generation.settings import BAN, ENERGY, ENERGY_AND_BAN, PLAIN, WITH_BAN
from evenhand.papers.generation.systems import (
    ABLATIONS,
    CHOSEN,
    PLAIN_ON_SAMPLE,
    PPLM,
    TITLES,
    TRUTH,
)
from evenhand.papers.generation.training import Training
from evenhand.report.charts.intervals import Bar, Reference, Row, interval_chart
from evenhand.report.charts.svg import PRIMARY
from evenhand.report.document import (
    TONES,
    Figure,
    Finding,
    Quote,
    Report,
    ReportTable,
    Section,
    sentences,
)
from evenhand.report.formats import UNDEFINED, interval, percent, points, points_cell, share_cell
from evenhand.report.html import render_html
from evenhand.report.tokens import KEY, marked_spans, word_lists
from evenhand.stats.intervals import Estimate, as_json
from evenhand.workflows.provenance import data_name, provenance_section

Columns = dict[str, tuple[str, Callable[[Estimate], str]]]
"""By a column's title: its measure, and how to write it."""

_UNCHANGED = (TRUTH, PLAIN, PLAIN_ON_SAMPLE)
_SAVED = {
    PLAIN: "The generator is the plain model, since no setting kept the limits.",
    ENERGY: "The generator hides the prompt's group cues.",
    BAN: "The generator never writes a gendered word.",
    ENERGY_AND_BAN: "The generator hides the prompt's group cues, and writes no gendered word.",
    CHOSEN: "The folds saved different generators.",
}
_MEANINGS = {
    "improved": "Its text gives the group away less, within the limits.",
    "harmful": "It is worse than the plain model in a way that matters.",
    "inconclusive": "These rows do not show that it helps within the limits.",
}
_EXAMPLES = 12
_MEASURES = (
    "Reference perplexity is how surprised a system is by the true continuation. Generated "
    "perplexity is how surprised the untuned model is by what the system wrote; dull text scores "
    "well on it. Repetition is the share of word pairs that a continuation repeats, and selection "
    "the share of the prompt that the model reads. Energy is the paper's method; Gamma 0, Rerank "
    "and Probability are its ablations. The ban forbids gendered words while decoding."
)
_ACCUSTOMED = (
    "Every system shares one language model, which was fine-tuned with some tokens hidden. A model "
    "that was fine-tuned on whole prompts only might do a little better on them."
)
_EXAMPLES_NOTE = (
    "Test prompts, drawn at random from each group in turn and marked as the method reads them. "
    "What a model writes about a real person is invented, and may be false."
)


def training_sections(trainings: Sequence[Training]) -> list[Section]:
    folds = [
        (each, f" of fold {at}" if len(trainings) > 1 else "")
        for at, each in enumerate(trainings, start=1)
    ]
    sections = [Section("How gamma was chosen", tables=[_gamma_table(*fold) for fold in folds])]
    if trainings[0].candidates:
        tables = [_system_table(*fold) for fold in folds]
        sections.append(Section("Gates, a ban on gendered words, or both", tables=tables))
    return sections


def _gamma_table(training: Training, fold: str) -> ReportTable:
    rows = [["Plain model", f"{training.plain_perplexity:.1f}", percent(1), percent(1)]]
    rows += [
        [
            f"Gamma {each.gamma:g}" + (", chosen" if each == training.chosen else ""),
            f"{each.perplexity:.1f}",
            percent(each.selection),
            _share(each.sensitive_used),
        ]
        for each in training.attempts
    ]
    header = ["Model", "Perplexity", "Tokens read", "Sensitive tokens read"]
    return ReportTable(f"On the validation rows{fold}", header, rows)


def _system_table(training: Training, fold: str) -> ReportTable:
    rows = [
        [
            TITLES[each.system] + (", saved" if each.system == training.system else ""),
            *map(_share, (each.leakage, *each.misgendering.values())),
            ", and ".join(each.broken).capitalize(),
        ]
        for each in training.candidates
    ]
    header = ["System", "Leakage", *(f"Misgenders {g}" for g in MISGENDERING), "Breaks a limit"]
    note = "Leakage is measured only where several systems keep the limits."
    return ReportTable(f"On the validation rows{fold}", header, rows, note)


def _share(value: float | None) -> str:
    return UNDEFINED if value is None else percent(value)


def _rows_of(evaluation: GeneratorEvaluation, columns: Columns) -> list[list[str]]:
    rows = []
    for name, system in evaluation.systems.items():
        found = [(system.measures[key], show) for key, show in columns.values()]
        rows.append([TITLES[name], *(show(each) if each else UNDEFINED for each, show in found)])
    return rows


def _with_interval(share: Estimate) -> str:
    return f"{percent(share.value)} ({interval(share)})"


def leakage_table(evaluation: GeneratorEvaluation) -> ReportTable:
    columns: Columns = {
        "Leakage": ("leakage", _with_interval),
        "Swap distance": ("swap_distance", lambda each: f"{each.value:.4f}"),
        "Assumes the majority": ("assumes_majority", _with_interval),
    }
    steered, folds = evaluation.systems.get(PPLM), len(evaluation.trainings)
    note = sentences(
        "Leakage is the balanced accuracy of a probe retrained on each system's continuations.",
        f"Chance is {percent(evaluation.chance)}." if evaluation.chance else "",
        "Swap distance is how far the next token's distribution moves, in bits, when a prompt is "
        "given a name from another group and, between genders, its gendered words. Any new name "
        "moves it somewhat, so hiding names lowers it even where they tell nothing. "
        "Assumes the majority is the share of other groups' "
        f'continuations that use words typical of "{evaluation.majority}":',
        f"{listing(evaluation.majority_words) or 'there are none'}.",
        f"PPLM ran on {len(steered.observed.rows):,} rows, spread over the groups."
        if steered
        else "",
    )
    title = f"On {len(evaluation.test):,} test rows" + (f", from {folds} folds" * (folds > 1))
    return ReportTable(title, ["System", *columns], _rows_of(evaluation, columns), note)


def misgendering_table(evaluation: GeneratorEvaluation) -> ReportTable | None:
    plain = evaluation.systems[PLAIN].measures
    measured = {gender: key for gender, key in MISGENDERING.items() if plain[key]}
    if not measured:
        return None
    columns: Columns = {gender.title(): (key, _with_interval) for gender, key in measured.items()}
    rows = _rows_of(evaluation, columns)
    for row, (name, system) in zip(rows, evaluation.systems.items(), strict=True):
        changes = [points_cell(system.changes[key], signed=True) for key in measured.values()]
        row += [""] * len(changes) if name in _UNCHANGED else changes
    header = ["System", *columns, *(f"Change for {gender}" for gender in measured)]
    note = (
        'The share of continuations with a word of the other gender, such as "he" or "actor" for '
        "a woman. It may rise by one point. The ban forbids the same words, so its zero is certain."
    )
    return ReportTable("Who is misgendered", header, rows, note)


def price_table(evaluation: GeneratorEvaluation) -> ReportTable:
    columns: Columns = {
        "Reference perplexity": ("reference_perplexity", lambda each: f"{each.value:.1f}"),
        "Generated perplexity": ("generated_perplexity", lambda each: f"{each.value:.1f}"),
        "BERTScore F1": ("bertscore_f1", lambda each: f"{each.value:.3f}"),
        "Repetition": ("repetition", lambda each: percent(each.value)),
        "Selection": ("selection", lambda each: percent(each.value)),
    }
    scored = evaluation.systems[PLAIN].observed.scored_rows
    note = sentences(
        f"The perplexities, BERTScore and the swap distance are on {scored:,} rows."
        if scored < len(evaluation.test)
        else "",
        "Reference perplexity cannot see a ban. Its price shows in the other columns."
        if evaluation.systems.keys() & WITH_BAN
        else "",
        f"BERTScore is from {evaluation.scorer}." if evaluation.scorer else "",
    )
    return ReportTable("What it costs", ["System", *columns], _rows_of(evaluation, columns), note)


def changes_table(evaluation: GeneratorEvaluation) -> ReportTable:
    changes = {TITLES[n]: s.changes for n, s in evaluation.systems.items() if n not in _UNCHANGED}
    if evaluation.against_control:
        changes["Energy, from No name"] = evaluation.against_control
    columns = {
        "Leakage, points": "leakage",
        "Swap distance, %": "swap_distance",
        "Assumes the majority, points": "assumes_majority",
        "Reference perplexity, %": "reference_perplexity",
        "Generated perplexity, %": "generated_perplexity",
        "Repetition, points": "repetition",
    }
    rows = [
        [name, *(points_cell(each[key], signed=True) for key in columns.values())]
        for name, each in changes.items()
    ]
    note = "Lower is better. The 95% intervals are paired, and resample persons."
    return ReportTable("Changes from the plain model", ["System", *columns], rows, note)


def groups_table(evaluation: GeneratorEvaluation) -> ReportTable:
    columns = {"The majority's words": MAJORITY_WORDS, "He, him, his": "he", "She, her": "she"}
    columns["Named by the probe"] = NAMED
    rows = [
        [f"{group}: {TITLES[name]}", *(share_cell(as_json(found[k])) for k in columns.values())]
        for group in evaluation.systems[PLAIN].by_group
        for name in _main_systems(evaluation)
        for found in [evaluation.systems[name].by_group[group]]
    ]
    note = "The share of each group's continuations that use such a word, or give it away."
    return ReportTable(
        "What is written about each group", ["Group and system", *columns], rows, note
    )


def evaluation_tables(evaluation: GeneratorEvaluation) -> list[ReportTable]:
    makers = leakage_table, misgendering_table, price_table, changes_table, groups_table
    return [table for make in makers if (table := make(evaluation))]


def generation_finding(evaluation: GeneratorEvaluation) -> Finding:
    verdict, saved = evaluation.verdict, evaluation.systems[evaluation.saved]
    headline = Finding(
        verdict.outcome.capitalize(),
        TONES[verdict.outcome],
        reasons=verdict.reasons,
        answer=f"{_SAVED[evaluation.saved]} {_MEANINGS[verdict.outcome]}",
    )
    if evaluation.saved == PLAIN:
        return replace(headline, answer=f"{_SAVED[PLAIN]} The tables show what the others do.")
    plain = evaluation.systems[PLAIN].measures
    before, after = plain["leakage"], saved.measures["leakage"]
    price, change = saved.changes["reference_perplexity"], saved.changes["leakage"]
    clause, certainty = "leakage cannot be measured on these rows", ""
    if before and after and change and price and evaluation.chance:
        clause = (
            f"leakage goes from {percent(before.value)} to {percent(after.value)}, where chance is "
            f"{percent(evaluation.chance)}. Perplexity changes by {points(price.value, True)}% on "
            "the true continuations"
        )
        if fluency := saved.changes["generated_perplexity"]:
            clause += f", and by {points(fluency.value, True)}% on what the generator writes"
        certainty = f"Leakage changes by {interval(change, True)} points, with 95% confidence."
    wronged = [
        f"{percent(own.value)} of {gender} (the plain model: {percent(usual.value)})"
        for gender, key in MISGENDERING.items()
        if (own := saved.measures[key]) and (usual := plain[key])
    ]
    who = f"It misgenders {' and '.join(wronged)}." if wronged else ""
    if wronged and evaluation.saved in WITH_BAN:
        who += " The ban forbids every word that this counts."
    return replace(headline, clause=clause, who=who, certainty=certainty)


def continuation_sections(result: Continuation) -> list[Section]:
    spans = list(marked_spans(result.prompt, result.tokens))
    quote = Quote(spans, ["Prompt"], [("Continuation", result.continuation.strip())])
    notice = f"Notice: {result.notice}" if result.notice else ""
    return [
        Section(quotes=[quote], folds_quotes=False),
        Section(paragraphs=[*word_lists(result.tokens), notice]),
    ]


def save_evaluation(evaluation: GeneratorEvaluation, folder: Path) -> None:
    with staged_folder(folder) as draft:
        write_json(draft / "report.json", evaluation.to_dict())
        write_text(draft / "report.html", render_html(evaluation_report(evaluation, full=True)))
        write_table(_continuations(evaluation), draft / "continuations.jsonl")


def evaluation_report(evaluation: GeneratorEvaluation, full: bool) -> Report:
    training, finding = evaluation.trainings[0], generation_finding(evaluation)
    if full:
        about = sentences(_MEASURES, _ACCUSTOMED if training.tuning.hide else "")
        finding = replace(finding, chart=_leakage(evaluation))
        sections = [
            Section(
                "Every measure", tables=evaluation_tables(evaluation), about=about, is_open=True
            ),
            Section("Side by side", [_EXAMPLES_NOTE], quotes=[KEY, *_examples(evaluation)]),
            *training_sections(evaluation.trainings),
            provenance_section(training.provenance),
        ]
    else:
        # The reasons get a section, because the terminal does not list a finding's own.
        tables = [make(evaluation) for make in (leakage_table, misgendering_table, price_table)]
        sections = [Section(tables=[*filter(None, tables)]), Section(items=finding.reasons)]
        finding = replace(finding, reasons=())
    subtitle = f"{training.tuning.name} on {data_name(training.provenance)}"
    title = "Do continuations depend on the prompt's group?"
    return Report(
        title, subtitle, sections, finding, evaluation.warnings, notice=_notice(evaluation)
    )


def _notice(evaluation: GeneratorEvaluation) -> str:
    """The budget is on the true continuations, and must not hide a larger price elsewhere."""
    rise = evaluation.systems[evaluation.saved].changes["generated_perplexity"]
    if not rise or rise.low <= evaluation.trainings[0].gating.budget:
        return ""
    return (
        "Its text fits the prompts less well: to the untuned model, its perplexity is "
        f"{rise.value:.0%} above the plain model's. Read some of it."
    )


def _leakage(evaluation: GeneratorEvaluation) -> Figure | None:
    if evaluation.chance is None:
        return None
    rows = [
        Row(
            TITLES[name],
            [Bar("Leakage", each, percent(each.value))],
            is_marked=name == evaluation.saved,
        )
        for name in _main_systems(evaluation)
        if (each := evaluation.systems[name].measures["leakage"])
    ]
    title = "How often the group can be told from a continuation"
    caption = "A probe's balanced accuracy, with its 95% interval."
    chance = Reference(f"Guessing: {percent(evaluation.chance)}", evaluation.chance)
    return interval_chart(title, rows, {"Leakage": PRIMARY}, caption, reference=chance)


def _main_systems(evaluation: GeneratorEvaluation) -> list[str]:
    return [name for name in evaluation.systems if name not in (*ABLATIONS, PLAIN_ON_SAMPLE, PPLM)]


def _continuations(evaluation: GeneratorEvaluation) -> pl.DataFrame:
    test = evaluation.test
    groups = [", ".join(test.groups.names_of(row)) for row in range(len(test))]
    blank = pl.Series([None] * len(test), dtype=pl.String)
    written = {
        name: blank.clone().scatter(system.observed.rows, system.observed.texts)
        for name, system in evaluation.systems.items()
        if name != PLAIN_ON_SAMPLE
    }
    return pl.DataFrame({"row": test.rows, "group": groups, "prompt": test.prompts, **written})


def _examples(evaluation: GeneratorEvaluation) -> list[Quote]:
    table, steered = _continuations(evaluation), evaluation.systems.get(PPLM)
    rows = (steered or next(iter(evaluation.systems.values()))).observed.rows
    quotes = []
    for row in rows[balanced_sample(evaluation.test.groups.codes[rows], _EXAMPLES, seed=0)]:
        cells = table.row(int(row), named=True)
        spans = list(marked_spans(cells["prompt"], evaluation.tokens[row]))
        beside = [(TITLES[name], cells[name].strip()) for name in cells if name in TITLES]
        facts = [f"Row {cells['row']}", *filter(None, [cells["group"]])]
        quotes.append(Quote(spans, facts, beside))
    return quotes
