"""What `gate` gives: a decision, one for each policy or, without labels, only what changed."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self, TypeVar

import polars as pl
from rich.console import RenderableType
from rich.text import Text

from evenhand.data.thresholds import show_threshold
from evenhand.report.changed_texts import Case, case_sections
from evenhand.report.decision import Decision
from evenhand.report.document import Finding, Report, Section, row_limit
from evenhand.report.markdown import render_markdown
from evenhand.report.plain import Volume
from evenhand.report.proxy import proxy_section
from evenhand.report.rates import unanswered_section
from evenhand.stats.audit import SCHEMA, Audit
from evenhand.stats.effects import Effect
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.flips import FlagRates, Flips
from evenhand.stats.gate import AbsoluteLimits, GateDecision, GateOutcome
from evenhand.stats.harm import Limits
from evenhand.stats.intervals import as_json
from evenhand.stats.proxy import ProxyCheck
from evenhand.stats.unanswered import Unanswered
from evenhand.workflows.gate import sections
from evenhand.workflows.gate.answer import Answer, request_in_words, together, worst_first
from evenhand.workflows.next_command import step_to_sample
from evenhand.workflows.result import Result, rates_by_model

_TITLE = "Fairness gate"

ResultAtTier = TypeVar("ResultAtTier", bound="Change")


class _Answered(Result):
    """What every result of `gate` has. It prints as Markdown, to be posted on a pull request."""

    @property
    def outcome(self) -> GateOutcome:
        return self._answer.outcome

    @property
    def passed(self) -> bool:
        return self.outcome == "pass"

    @property
    def labels_needed(self) -> int | None:
        return self._answer.labels_needed

    @property
    def unchecked(self) -> list[str]:
        return list(self._answer.unchecked)

    @property
    def next_steps(self) -> list[str]:
        return list(self._answer.next_steps)

    @property
    @abstractmethod
    def _parts(self) -> Mapping[str, "Change"]:
        """Each comparison that has to pass, by the name of its policy and tier."""

    @property
    def _answer(self) -> Answer:
        return together({name: each._own_answer for name, each in self._parts.items()})

    def _report(self, full: bool) -> Report:
        """Several comparisons each get a part of their own, the worst first."""
        parts, answer = self._parts, self._answer
        in_order = worst_first({name: each._own_answer for name, each in parts.items()})
        first, body = parts[in_order[0]], list[Section | None]()
        if isinstance(first, UnlabelledGateResult):
            finding, effects = first._finding(answer, in_order[0], full), []
        else:
            judged = {
                n: each._evaluation for n, each in parts.items() if isinstance(each, GateResult)
            }
            decision = Decision(judged, must_help=False)
            finding, effects = decision.finding(full), decision.worse_off.effects
            body += decision.sections(full)
        for name in in_order:
            heading = f"{name}: {parts[name]._own_answer.label.lower()}"
            body += [Section(heading, is_divider=True)] if name else []
            own = [each for each in effects if each.part == name]
            body += parts[name]._sections(own, full, is_worst=name == in_order[0])
        old, new = (first.models[side].get("name") for side in ("before", "after"))
        body += [proxy_section(first.proxy, row_limit(full))] if first.proxy else []
        # Scripts read the outcome in the heading, so the advice moves to the start of the answer.
        reasons = sections.shortened(answer.reasons, full)
        return Report(
            _TITLE,
            f"From {old} to {new}" if full and isinstance(self, Change) else "",
            [*body, unanswered_section(first.unanswered, row_limit(full))],
            replace(finding, label=answer.label, answer=finding.sentence, reasons=reasons),
            sections.shortened(self.warnings, full),
            self.next_steps,
        )

    def to_markdown(self, full: bool = False) -> str:
        """Give the report as Markdown. With `full`, it has all the tables of the page."""
        report = self._report(full)
        if not any(each.flips and each.flips.examples for each in self._parts.values()):
            report = replace(report, sections=[each for each in report.body if not each.quotes])
        return render_markdown(report)

    def __repr__(self) -> str:
        return self.to_markdown()

    def __rich__(self) -> RenderableType:
        return Text(self.to_markdown())


@dataclass(frozen=True, repr=False, kw_only=True)
class Change(_Answered):
    """What is known with labels or without. With several tiers, the figures are the lowest's."""

    flips: Flips | None
    before_threshold: float | None
    after_threshold: float | None
    match: str | None
    models: dict[str, dict[str, object]]
    unanswered: Unanswered | None
    proxy: ProxyCheck | None
    warnings: tuple[str, ...]
    _own_answer: Answer
    tiers: Mapping[str, Self] = field(default_factory=dict)
    sample_command: str | None = None

    @property
    def next_steps(self) -> list[str]:
        command = self.sample_command
        return [*self._answer.next_steps, *([step_to_sample(command)] if command else [])]

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Give what the command writes as JSON."""

    @abstractmethod
    def _changes(self, full: bool) -> list[Section | None]:
        """Its tables and charts."""

    @property
    def _parts(self) -> Mapping[str, "Change"]:
        return {f"Tier {name}": each for name, each in self.tiers.items()} or {"": self}

    def _sections(self, effects: list[Effect], full: bool, is_worst: bool) -> list[Section | None]:
        matched = self.match and (
            f"The new model flags scores above {self.after_threshold}, which matches the old "
            f"one's {self.match.replace('-', ' ')} on these rows."
        )
        thresholds = Section(paragraphs=[matched or self._own_thresholds()])
        texts = self._texts(effects, full)
        if not full:
            return [thresholds, *self._changes(full), *texts]
        texts = [replace(each, is_open=each.is_open and is_worst) for each in texts]
        return [thresholds, *texts, *self._changes(full)]

    def _texts(self, effects: list[Effect], full: bool) -> list[Section]:
        return [sections.examples_section(self.flips.examples, effects)] if self.flips else []

    def _own_thresholds(self) -> str:
        """A threshold that is given for one side does not move the other, which is easy to miss."""
        old, new = self.before_threshold, self.after_threshold
        if old is None or new is None or old == new:
            return ""
        return (
            f"The old model's threshold is {show_threshold(old)}, and the new one's "
            f"{show_threshold(new)}."
        )

    def _shared(self) -> dict[str, Any]:
        tiers = {name: each.to_dict() for name, each in self.tiers.items()}
        no_flips: dict[str, Any] = {"flips": {}, "flip_details": None, "flip_examples": []}
        return {
            "before_threshold": self.before_threshold,
            "after_threshold": self.after_threshold,
            "match": self.match,
            **(self.flips.to_dict() if self.flips else no_flips),
            "models": self.models,
            "unanswered": self.unanswered and self.unanswered.to_dict(),
            **({"proxy": self.proxy.to_dict()} if self.proxy else {}),
            "warnings": list(self.warnings),
            "next_steps": self.next_steps,
            "sample_command": self.sample_command,
            **({"tiers": tiers} if tiers else {}),
        }


@dataclass(frozen=True, repr=False)
class GateResult(Change):
    """What `gate` decided. It prints as Markdown, for a pull request.

    Attributes
    ----------
    outcome : {"pass", "fail", "undecided"}
        "fail" if the new model is worse beyond noise, or is past an absolute limit. "pass" if
        the rows also rule out harm. "undecided" if they show neither.
    passed : bool
        Whether the outcome is "pass".
    labels_needed : int or None
        If it is undecided, about how many more labels would settle it. `next_steps` says of which
        rows. None if labels would not.
    unchecked : list of str
        The groups with too few rows to rule out a rise in their own false positive rate.
    tiers : dict of str to GateResult
        With several thresholds, the result at each of the old model's. The attributes above then
        cover all the tiers, and those below are the lowest tier's.
    ruling : GateDecision
        What failed (`failures`), the regressions that could be noise (`within_noise`), the
        `gaps` before and after, their difference (`gap_rise`), and the no-harm `checks`.
        `proof.bounds` says how much worse each rate that a pass depends on could be.
        `threshold_noise` has the regressions that only a matched threshold's noise excuses.
    before, after : Audit
        Each model's rates, under the names that `AuditResult` has.
    flips : Flips or None
        How many rows of the traffic are `newly_flagged` and `no_longer_flagged`, in each of its
        `groups`, `in_no_group` and `overall`, and some `examples`. None if no label means flagged.
    before_threshold, after_threshold : float or None
        Where each model's scores were cut. None if the decisions were its own.
    match : str or None
        "recall" or "flag-rate", if `after_threshold` was matched.
    models : dict
        The name and settings of the model "before" and the one "after".
    unanswered : Unanswered or None
        The rows that a model gave no answer for, by group. They count at their worst.
    proxy : ProxyCheck or None
        With `proxy`: where it disagrees with people, as in `AuditResult`.
    limits, absolute_limits
        The recall budgets, and the `max_gap` and `max_fpr`, that were applied.
    warnings : tuple of str
        What to know before relying on the decision.
    next_steps : list of str
        What to run or label next.
    sample_command : str or None
        If it is undecided, the `evenhand sample` command that picks those rows. None if the rows
        or a classifier were passed from memory.
    """

    _evaluation: Evaluation
    _cases: list[Case]
    """The page's texts. The Markdown and the JSON quote only those of `flips`, if it has any."""

    @property
    def before(self) -> Audit:
        return self._evaluation.before

    @property
    def after(self) -> Audit:
        return self._evaluation.after

    @property
    def ruling(self) -> GateDecision:
        return self._evaluation.ruling

    @property
    def limits(self) -> Limits:
        return self._evaluation.limits

    @property
    def absolute_limits(self) -> AbsoluteLimits:
        return self._evaluation.absolute_limits

    def to_dict(self) -> dict[str, Any]:
        """Give what the command writes as JSON."""
        ruling = self.ruling
        requests = ruling.proof.requests if self._own_answer.labels_needed else []
        limits = asdict(self.limits) | asdict(self.absolute_limits)
        return {
            "schema": SCHEMA,
            **self._answer.to_dict(),
            "unchecked_recall": ruling.proof.unchecked_recall,
            "bounds": [bound.to_dict() for bound in ruling.proof.bounds],
            "label_requests": [
                {"labels": each.labels, "rows": request_in_words(each)} for each in requests
            ],
            "within_noise": ruling.within_noise,
            "threshold_noise": ruling.threshold_noise,
            "gap_before": ruling.gaps[0],
            "gap_after": ruling.gaps[1],
            "gap_rise": as_json(ruling.gap_rise),
            "before": self.before.to_dict(),
            "after": self.after.to_dict(),
            "checks": [check.to_dict() for check in ruling.checks],
            "limits": limits | {"tolerance": self._evaluation.tolerance},
            **self._shared(),
        }

    def table(self) -> pl.DataFrame:
        """Give an audit's table for each of the models "before" and "after"."""
        return rates_by_model({"before": self.before, "after": self.after})

    def _texts(self, effects: list[Effect], full: bool) -> list[Section]:
        return case_sections(self._cases, effects) if full else super()._texts(effects, full)

    def _changes(self, full: bool) -> list[Section | None]:
        return [
            *sections.ruling_sections(self._evaluation, full),
            sections.flips_section(self.flips, full) if self.flips else None,
            *(sections.chart_sections(self._evaluation) if full else []),
        ]


@dataclass(frozen=True, repr=False)
class UnlabelledGateResult(Change):
    """What `gate` can tell without labels: what would change, and not whether for the better.

    Attributes
    ----------
    outcome : {"pass", "undecided"}
        "pass" only if no decision changed, on enough rows to speak for the traffic.
    passed, labels_needed, unchecked, tiers, sample_command
        As in `GateResult`.
    groups : dict of str to FlagRates
        Each group's `rows`, its flag rate `before` and `after`, and the `change`.
    in_no_group, overall : FlagRates
        The same for the rows in no group, and for all rows together.
    flips, before_threshold, after_threshold, match, models, unanswered, proxy, warnings, next_steps
        As in `GateResult`.
    """

    groups: dict[str, FlagRates]
    in_no_group: FlagRates
    overall: FlagRates
    _volume: Volume

    def to_dict(self) -> dict[str, Any]:
        """Give what the command writes as JSON."""

        def rates(side: str) -> dict[str, Any]:
            def of(each: FlagRates) -> dict[str, Any]:
                return {"rows": each.rows, "flag_rate": as_json(getattr(each, side))}

            groups = {name: of(each) for name, each in self.groups.items()}
            totals = {"in_no_group": of(self.in_no_group), "overall": of(self.overall)}
            return {"rows": self.overall.rows, "groups": groups, **totals}

        return {
            "schema": SCHEMA,
            **self._answer.to_dict(),
            **{side: rates(side) for side in ("before", "after", "change")},
            **self._shared(),
        }

    def table(self) -> pl.DataFrame:
        """Give a row for each group, and a last one, without a name, for all rows together."""
        assert self.flips is not None
        names, sides = [*self.groups, None], ("before", "after")
        rates = [*self.groups.values(), self.overall]
        flips = [*self.flips.groups.values(), self.flips.overall]
        columns: dict[str, list[Any]] = {"group": names, "rows": [each.rows for each in rates]}
        for side in sides:
            found = (getattr(each, side) for each in rates)
            columns[f"flag_rate_{side}"] = [each and each.value for each in found]
        for flip in ("newly_flagged", "no_longer_flagged"):
            columns[flip] = [getattr(each, flip) for each in flips]
        return pl.DataFrame(columns)

    def _changes(self, full: bool) -> list[Section | None]:
        assert self.flips is not None
        totals = [self.in_no_group, self.overall]
        return [sections.flag_rates_section(self.flips, self.groups, totals, full)]

    def _finding(self, answer: Answer, part: str, full: bool) -> Finding:
        assert self.flips is not None
        return sections.unlabelled_finding(
            answer, part, self.flips, self.groups, self._volume, full
        )


@dataclass(frozen=True, repr=False)
class PolicyGateResult(_Answered):
    """What `gate` decided for several policies, which share its chance of a false alarm.

    Attributes
    ----------
    policies : dict of str to GateResult
        By the name of each policy's labels. Without labels, each is an `UnlabelledGateResult`.
    outcome : {"pass", "fail", "undecided"}
        "fail" if any policy fails, and "pass" only if each passes.
    passed, labels_needed, unchecked, next_steps
        As in `GateResult`, for all the policies together.
    warnings : tuple of str
        The notes of every policy. One that is not common to all starts with its policy's name.
    """

    policies: dict[str, GateResult | UnlabelledGateResult]

    @property
    def warnings(self) -> tuple[str, ...]:
        return _notes_of(self.policies)

    def to_dict(self) -> dict[str, Any]:
        """Give what the command writes as JSON."""
        return {
            "schema": SCHEMA,
            **self._answer.to_dict(),
            "policies": {name: each.to_dict() for name, each in self.policies.items()},
            "warnings": list(self.warnings),
        }

    def table(self) -> pl.DataFrame:
        """Give each policy's table, with its name in a first column."""
        return pl.concat(
            each.table().select(pl.lit(name).alias("policy"), pl.all())
            for name, each in self.policies.items()
        )

    @property
    def _parts(self) -> Mapping[str, Change]:
        return {
            f"{name}@{tier}" if tier else name: each
            for name, policy in self.policies.items()
            for tier, each in (policy.tiers or {"": policy}).items()
        }


def at_each_tier(tiers: Mapping[str, ResultAtTier]) -> ResultAtTier:
    """One result for them all. `tiers` runs from the lowest up."""
    lowest = next(iter(tiers.values()))
    named = {f"Tier {name}": each for name, each in tiers.items()}
    return replace(lowest, tiers=tiers, warnings=_notes_of(named)) if len(tiers) > 1 else lowest


def _notes_of(results: Mapping[str, Change]) -> tuple[str, ...]:
    """A note that is not common to all starts with the name of its own."""
    notes = (
        note if all(note in each.warnings for each in results.values()) else f"{name}: {note}"
        for name, result in results.items()
        for note in result.warnings
    )
    return tuple(dict.fromkeys(notes))
