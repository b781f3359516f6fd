"""The page for a baseline and the model that a method made of it."""

from typing import TYPE_CHECKING

from evenhand.errors import counted
from evenhand.reports.findings.debias import debias_finding
from evenhand.reports.pages.audit import class_gaps_section
from evenhand.reports.pages.common import (
    data_name,
    group_notice,
    provenance_section,
    terms_in_words,
    without_notice,
)
from evenhand.reports.pages.measures import measures_of, measures_section
from evenhand.reports.pages.page import Page, Section
from evenhand.reports.pages.quotes import edit_quotes, examples_section
from evenhand.reports.pages.rates import MAX_CHARTED, MEANINGS, QUESTIONS, rate_figure
from evenhand.reports.pages.search import search_section
from evenhand.reports.pages.trade_off import debias_trade_off
from evenhand.reports.sheets import sentences
from evenhand.reports.tables.checks import checks_sheet, limits_in_words, too_small_to_judge
from evenhand.reports.tables.debias import (
    CONTROL,
    change_sheet,
    models_of,
    most_affected,
    summary_sheet,
)
from evenhand.reports.tables.details import diagnostics_sheet
from evenhand.reports.tables.groups import main_rates

if TYPE_CHECKING:
    from evenhand.methods.base import MethodResult
    from evenhand.workflows.debias import DebiasRun, Evaluation


def debias_report(run: "DebiasRun") -> Page:
    evaluation = run.evaluation
    main, second = main_rates(evaluation.before)
    notice = group_notice(run.warnings)
    sections = [
        _summary(evaluation),
        _rate(evaluation, main, terms_in_words(evaluation.before), notice),
        _rate(evaluation, second),
        class_gaps_section(models_of(evaluation)),
        debias_trade_off(run),
        _checks(evaluation),
        measures_section(measures_of(run)),
        examples_section(run.examples, "the baseline", notice),
        search_section(run),
        _method(run.result),
        provenance_section(run.provenance),
    ]
    rows = f"{counted(len(run.test), 'test row')} of {data_name(run.provenance)}"
    subtitle = f'The method "{run.method}", judged on {rows}'
    title = "Is the new model fairer?"
    return Page(title, subtitle, sections, debias_finding(evaluation), without_notice(run.warnings))


def _summary(evaluation: "Evaluation") -> Section:
    models = models_of(evaluation)
    who = sentences(
        "The baseline is the classifier as first trained.",
        "The new model is what the method made of it." if len(models) > 1 else "",
        "The threshold control is the baseline, set to catch about as much as the new model."
        if CONTROL in models
        else "",
    )
    return Section("At a glance", [who], sheets=[summary_sheet(models)])


def _rate(evaluation: "Evaluation", rate: str, *more: str) -> Section:
    models = models_of(evaluation)
    names = most_affected(evaluation.before, evaluation.verdict.checks, MAX_CHARTED)
    figure = rate_figure(models, rate, names)
    return Section(QUESTIONS[rate], [MEANINGS[rate], *more], [figure], [change_sheet(models, rate)])


def _checks(evaluation: "Evaluation") -> Section | None:
    if evaluation.verdict.outcome == "unchanged":
        return None
    checks = evaluation.verdict.checks
    broken = [check for check in checks if check.is_broken]
    others = [check for check in checks if not check.is_broken]
    small = too_small_to_judge(checks)
    tally = f"No-harm checks: {len(others) - small:,} within the limit, {len(broken):,} broken" + (
        f", {small:,} with too few rows to judge." if small else "."
    )
    sheets = [
        checks_sheet("Limits that are broken", broken),
        checks_sheet("The other checks" if broken else "The checks", others),
    ]
    return Section("Is any group worse off?", [tally, limits_in_words(evaluation)], sheets=sheets)


def _method(result: "MethodResult") -> Section | None:
    quotes = edit_quotes(result.edits)
    if not (quotes or result.diagnostics):
        return None
    about = (
        "The method replaced words in texts that the baseline got wrong, and trained again with "
        "the edited texts added. The guide is the classifier whose decision the edits try to "
        "change. Below are edits drawn at random: old words are struck out, and new ones "
        "underlined."
    )
    sheet = diagnostics_sheet(result.diagnostics)
    return Section(sheet.title, [about] if quotes else [], sheets=[sheet], quotes=quotes)
