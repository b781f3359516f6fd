"""What `audit` gives for one policy, and its report.

Starting up is much of an audit's time, so what only some audits use is imported when it is used.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from evenhand.data.predictions import Predictions
from evenhand.errors import InputError, counted
from evenhand.report.document import BRIEF_ROWS, FULL_ROWS, Report, Section, row_limit
from evenhand.report.rates import class_gaps_section, design_note, group_notice, unanswered_section
from evenhand.spelling import option
from evenhand.stats.agreement import VoteCheck
from evenhand.stats.audit import Audit
from evenhand.workflows.audit.answer import headline, notice_of
from evenhand.workflows.audit.concerns import Part, concerns_of
from evenhand.workflows.audit.sections import (
    brief_causes,
    brief_rates_table,
    cause_sections,
    figure_sections,
)
from evenhand.workflows.provenance import Provenance, data_name, provenance_section
from evenhand.workflows.result import Result, rates_frame, write_rates

if TYPE_CHECKING:
    from evenhand.scan.swaps import SwapRun
    from evenhand.stats.proxy import ProxyCheck
    from evenhand.stats.swaps import SwapEffect
    from evenhand.stats.trend import Trend
    from evenhand.stats.unanswered import Unanswered
    from evenhand.workflows.audit.causes import Diagnosis

_BRIEF_CLASSES = 8


@dataclass(frozen=True, repr=False, kw_only=True)
class AuditResult(Audit, Result):
    """What `audit` found. Each estimate has a `value`, and a 95% interval from `low` to `high`.

    Attributes
    ----------
    groups : dict of str to GroupRates
        Each group's counts (`rows`, `tp`, `fp`, `tn`, `fn`) and estimates (`fpr`, `recall`,
        `f1`, `accuracy`, `precision`, `flag_rate`). A rate that is undefined is None.
    has_labels : bool
        If False, the only rate is `flag_rate`. The others are None, and so are the counts of
        mistakes, the gaps, `gap_found`, `over_flagged` and `under_protected`.
    overall, in_no_group : GroupRates
        The same for all rows together, and for the rows in no group.
    over_flagged, under_protected : list of str
        The groups whose FPR is higher than everyone else's, and those whose recall is lower,
        beyond noise and allowing for the number of groups. The headline names just these.
    gap_found, recall_gap_found : bool
        Whether there is any such group. False does not show that the groups are treated alike.
    contrasts : dict of str to Contrasts
        For "fpr" and "recall": each of the `groups`, with its `own` rate, that of the `others`,
        the `excess` by which its own is worse, and its `p_value`.
    gap : Estimate or None
        The most by which one group's FPR exceeds everyone else's. If you named a minority, how
        far its mean FPR lies from the other groups'. None with nobody to compare.
    tiers : dict of str to AuditResult
        With several thresholds, the audit at each. The other attributes are those of the lowest.
    languages : dict of str to AuditResult
        With `language`, each language's audit. "Everyone else" then means the other texts in the
        same languages, and every p-value allows for the number of languages.
    fault : Fault or None
        Set if the model flags nothing or everything, or its scores are reversed or on another
        scale. It has the `symptom`, the likely `cause` and the `remedy`.
    next_steps : list of str
        What to run or label next.
    why : Diagnosis or None
        The words and slices that go with the false positives, and the words that go with an
        under-protected group's misses. None without texts.
    design : SampleDesign or None
        How the rows were sampled. With one, each group also has the `effective_rows` of its
        rates, and the `bounds` of any that cannot be known.
    votes : VoteCheck or None
        The annotators' agreement, and whether the finding `holds` under other ways to label.
    proxy : ProxyCheck or None
        With `proxy`: its `agreement` with people, and its own `fpr` and `recall`, `overall` and in
        each of `groups`. `over_flagged` and `under_protected` name the groups that it treats worse.
    trend : Trend or None
        With `times`: the `periods`, and the groups that are `getting_worse`. Each of
        `groups[name]["fpr"]` and `["recall"]` has its estimates `by_period`, its `p_value`, and a
        `direction` of "rising", "falling" or None.
    swaps : dict of str to SwapEffect, or None
        With `swap`: for each community, how many `texts` were tried, how much they are
        `flagged_more` when they name it than another of its kind, and whether that `stands_out`.
    swap_run : SwapRun or None
        With `swap`: the communities `named`, `pairs` to read, the texts `skipped`, and the `calls`.
    unanswered : Unanswered or None
        With a hosted model: the rows that it gave no answer for, `overall` and in each of `groups`.
        They are left out of every rate.
    warnings : tuple of str
        What to know before relying on the figures.
    ungrouped : int
        How many rows are in no group.
    gap_kind : {"fpr", "tpr"}
        Which disparity the gap is.
    main_rate : {"fpr", "accuracy"}
        The rate that the groups are compared on.
    ungrouped_fare_worse : list of str
        The rates at which the rows in no group are clearly worse off than every group.
    unknown_groups : list of str
        The groups whose main rate cannot be known, for lack of labels.
    gap_p_value, recall_gap_p_value, tpr_p_value : float or None
        How often equal groups would differ this much by chance. The last is set under a TPR gap.
    spread, recall_gap
        The highest group's FPR less the lowest's, and the same for recall.
    minority, has_named_minority, minority_is_picked, bias, bias_exploratory
        The obfuscation paper's measure: the minority's mean FPR less the other groups'. Unless
        you named it, the minority is picked by its FPRs on these rows, which overstates the bias.
    tpr_gaps, rms_tpr_gap
        Each class's highest true positive rate less its lowest, and their root mean square.
    scheme, provenance, predictions, sample, mistakes
        The classes, how the audit was made, the rows as counted, some rows with their texts, and
        a few of each group's wrongly flagged and missed texts.
    """

    provenance: Provenance
    predictions: Predictions
    sample: Predictions | None = None
    mistakes: Predictions | None = None
    why: "Diagnosis | None" = None
    votes: VoteCheck | None = None
    proxy: "ProxyCheck | None" = None
    trend: "Trend | None" = None
    unanswered: "Unanswered | None" = None
    swap_run: "SwapRun | None" = None
    tiers: dict[str, "AuditResult"] = field(default_factory=dict)
    languages: dict[str, "AuditResult"] = field(default_factory=dict)

    __repr__ = Result.__repr__

    @property
    def next_steps(self) -> list[str]:
        with_gaps = [each for each in self.tiers.values() if _has_found(each)]
        steps = with_gaps[0].next_steps if with_gaps else super().next_steps
        if not self.trend:
            return steps
        from evenhand.workflows.audit.trend import trend_steps

        # The steps follow the order of the answer, at whichever tier a trend is.
        concerns = concerns_of(self._parts())
        worse = next((each.part.trend for each in concerns if each.trend), None)
        own = trend_steps(worse) if worse else []
        return [*own, *steps] if own and concerns[0].trend else [*steps, *own]

    @property
    def swaps(self) -> "dict[str, SwapEffect] | None":
        return self.swap_run.effects if self.swap_run else None

    def to_dict(self) -> dict[str, Any]:
        """Give what the command writes as JSON."""
        tiers = {name: each.to_dict() for name, each in self.tiers.items()}
        asked_for = {"votes": self.votes, "proxy": self.proxy, "trend": self.trend}
        return {
            **super().to_dict(),
            **{key: each.to_dict() for key, each in asked_for.items() if each},
            **(self.swap_run.to_dict() if self.swap_run else {}),
            "unanswered": self.unanswered.to_dict() if self.unanswered else None,
            "why": self.why.to_dict() if self.why else None,
            "provenance": self.provenance.to_dict(),
            **({"tiers": tiers} if tiers else {}),
            **({"languages": self._languages_as_dict()} if self.languages else {}),
        }

    def _languages_as_dict(self) -> dict[str, Any]:
        def against_others(name: str) -> dict[str, Any]:
            between = {rate: each.between_languages for rate, each in self.contrasts.items()}
            own = {rate: each and each.groups.get(name) for rate, each in between.items()}
            return {rate: each and each.to_dict() for rate, each in own.items()}

        return {
            name: each.to_dict() | {"against_other_languages": against_others(name)}
            for name, each in self.languages.items()
        }

    def language_table(self) -> pl.DataFrame:
        """Give a row for each language at each tier, and one without a name for all together."""
        from evenhand.workflows.audit.languages import language_frame

        if not self.languages:
            raise InputError(f"This audit has no languages. Pass {option('--language')} to it.")
        return pl.concat(
            language_frame(each, each.languages).select(
                *([pl.lit(tier).alias("threshold")] if tier else []), pl.all()
            )
            for tier, each in (self.tiers or {"": self}).items()
        )

    def to_csv(self, path: str | Path) -> list[str]:
        """Write `language_table` or, without languages, `table`. Returns any warnings."""
        return write_rates(self.language_table() if self.languages else self.table(), path)

    def table(self) -> pl.DataFrame:
        """Give a row for each group, and a last one, without a name, for all rows together."""
        return rates_frame(self)

    def _parts(self, policy: str = "") -> list[Part]:
        return [
            Part(
                each,
                each.predictions,
                each.mistakes,
                each.why,
                each.votes,
                each.trend,
                policy,
                tier,
                each.languages,
                each.swap_run,
            )
            for tier, each in (self.tiers or {"": self}).items()
        ]

    def _report(self, full: bool) -> Report:
        parts = self._parts()
        report = Report(
            "Does this classifier treat groups alike?",
            self._subtitle(),
            self._full_sections() if full else self._brief_sections(),
            headline(parts, full),
            self.warnings,
            self.next_steps,
        )
        return completed(report, parts, full)

    def _subtitle(self, subject: object = None) -> str:
        subject = subject or self.provenance.model.get("name", "a classifier")
        rows = f"{counted(self.overall.rows, 'row')} of {data_name(self.provenance)}"
        return f"An audit of {subject}, on {rows}" + ", without labels" * (not self.has_labels)

    def _brief_sections(self) -> list[Section | None]:
        return [
            *(
                self._tier_sections(BRIEF_ROWS)
                or [Section(tables=[brief_rates_table(self, BRIEF_ROWS)])]
            ),
            *self._optional_sections(full=False),
            *self._trend_sections(full=False),
            Section(paragraphs=brief_causes(self.why, self) if self.why else []),
        ]

    def _full_sections(self) -> list[Section | None]:
        from evenhand.report.sections import rate_sections, threshold_section
        from evenhand.workflows.audit.evidence import MORE, evidence_sections, example_sections

        notes = [design_note(self), group_notice(self.warnings)]
        return [
            *evidence_sections(self._parts()),
            MORE,
            *self._tier_sections(FULL_ROWS),
            *rate_sections({"Classifier": self}, notes=notes, with_tables=False),
            *self._trend_sections(full=True),
            *example_sections(self._parts()),
            *(cause_sections(self.why) if self.why else []),
            *self._optional_sections(full=True),
            threshold_section(self, self.predictions),
            *figure_sections(self),
            provenance_section(self.provenance),
        ]

    def _tier_sections(self, limit: int) -> list[Section]:
        if not self.tiers:
            return []
        tables = [
            replace(brief_rates_table(each, limit), title=f"At a threshold of {name}")
            for name, each in self.tiers.items()
        ]
        about = "The charts, causes and tables below are those of the lowest threshold."
        return [Section("Each tier", tables=tables, about=about)]

    def _optional_sections(self, full: bool) -> list[Section | None]:
        limit = row_limit(full)
        sections = [
            class_gaps_section({"TPR gap": self}, limit if full else _BRIEF_CLASSES),
            unanswered_section(self.unanswered, limit),
        ]
        if self.languages:
            from evenhand.workflows.audit.languages import languages_section

            sections.append(languages_section(self._parts(), full))
        if self.proxy:
            from evenhand.report.proxy import proxy_section

            sections.append(proxy_section(self.proxy, limit))
        if not self.votes:
            return sections
        from evenhand.workflows.audit.votes import votes_section

        return [*sections, votes_section(self, self.votes, len(self.groups) if full else limit)]

    def _trend_sections(self, full: bool) -> list[Section | None]:
        if not self.trend:
            return []
        from evenhand.workflows.audit.trend import trend_sections

        return trend_sections(self, self.trend, full)


def completed(report: Report, parts: Sequence[Part], full: bool) -> Report:
    """With what every kind of audit adds to its report: the notice, and any swaps."""
    # The terminal prints every warning, and so needs no notice.
    report = replace(report, notice=notice_of(parts)) if full else report
    if not parts[0].swap_run:
        return report
    from evenhand.workflows.audit.swaps import with_swaps

    return with_swaps(report, parts, full)


def _has_found(audit: Audit) -> bool:
    return audit.gap_found or audit.recall_gap_found
