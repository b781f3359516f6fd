"""What `gate` gives: a decision, one for each policy or, without labels, only what changed."""

from abc import abstractmethod
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl
from rich.console import RenderableType
from rich.text import Text

from evenhand.errors import listing
from evenhand.report.document import Finding, Report, Section, row_limit
from evenhand.report.rates import unanswered_section
from evenhand.stats.audit import SCHEMA, Audit
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.flips import FlagRates, Flips
from evenhand.stats.gate import AbsoluteLimits, GateDecision
from evenhand.stats.harm import Limits
from evenhand.stats.intervals import as_json
from evenhand.stats.unanswered import Unanswered
from evenhand.workflows.gate import sections
from evenhand.workflows.result import Result, rates_by_model

_TITLE = "Fairness gate"


class _PrintsMarkdown(Result):
    """A gate's result prints as Markdown, so that it can be posted on a pull request."""

    def __repr__(self) -> str:
        return self.to_markdown()

    def __rich__(self) -> RenderableType:
        return Text(self.to_markdown())


@dataclass(frozen=True, repr=False, kw_only=True)
class Change(_PrintsMarkdown):
    """What is known with labels or without."""

    flips: Flips | None
    before_threshold: float | None
    after_threshold: float | None
    match: str | None
    models: dict[str, dict[str, object]]
    unanswered: Unanswered | None
    warnings: tuple[str, ...]

    @property
    @abstractmethod
    def next_steps(self) -> list[str]: ...

    @abstractmethod
    def _finding(self, full: bool) -> Finding: ...

    @abstractmethod
    def _changes(self, full: bool) -> list[Section | None]: ...

    def _sections(self, full: bool) -> list[Section | None]:
        matched = self.match and (
            f"The new model flags scores above {self.after_threshold}, which matches the old "
            f"one's {self.match.replace('-', ' ')} on these rows."
        )
        return [Section(paragraphs=[matched or ""]), *self._changes(full)]

    def _report(self, full: bool) -> Report:
        old, new = (self.models[side].get("name") for side in ("before", "after"))
        return Report(
            _TITLE,
            f"From {old} to {new}" if full else "",
            [*self._sections(full), unanswered_section(self.unanswered, row_limit(full))],
            self._finding(full),
            sections.shortened(self.warnings, full),
            self.next_steps,
        )

    def _shared(self) -> dict[str, Any]:
        no_flips: dict[str, Any] = {"flips": {}, "flip_details": None, "flip_examples": []}
        return {
            "before_threshold": self.before_threshold,
            "after_threshold": self.after_threshold,
            "match": self.match,
            **(self.flips.to_dict() if self.flips else no_flips),
            "models": self.models,
            "unanswered": self.unanswered and self.unanswered.to_dict(),
            "warnings": list(self.warnings),
        }


@dataclass(frozen=True, repr=False)
class GateResult(Change):
    """What `gate` decided. It prints as Markdown, for a pull request.

    Attributes
    ----------
    passed : bool
        False if the new model is worse beyond noise, or is past an absolute limit.
    ruling : GateDecision
        The reasons (`failures`), the regressions that could be noise (`within_noise`), the
        `gaps` before and after, their difference (`gap_rise`), and the no-harm `checks`.
        `threshold_noise` has the regressions that only a matched threshold's noise excuses.
    before, after : Audit
        Each model's rates, under the names that `AuditResult` has.
    flips : Flips or None
        How many rows are `newly_flagged` and `no_longer_flagged`, in each of its `groups`,
        `in_no_group` and `overall`, and some `examples`. None if no label means flagged.
    before_threshold, after_threshold : float or None
        Where each model's scores were cut. None if the decisions were its own.
    match : str or None
        "recall" or "flag-rate", if `after_threshold` was matched.
    models : dict
        The name and settings of the model "before" and the one "after".
    unanswered : Unanswered or None
        With a hosted model, the rows that were left out for lack of an answer, by group.
    limits, absolute_limits
        The recall budgets, and the `max_gap` and `max_fpr`, that were applied.
    warnings : tuple of str
        What to know before relying on the decision.
    next_steps : list of str
        What to run or label next.
    """

    _evaluation: Evaluation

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

    @property
    def passed(self) -> bool:
        return self.ruling.passed

    @property
    def next_steps(self) -> list[str]:
        if self.passed and self.ruling.threshold_noise and not self.after.fault:
            rows = "rows that should be flagged" if self.match == "recall" else "rows"
            return [f"Do not ship this threshold yet. Label more {rows}, and match it again."]
        return sections.gate_steps(self.ruling, self.after)

    def to_dict(self) -> dict[str, Any]:
        """Give what the command writes as JSON."""
        ruling = self.ruling
        return {
            "schema": SCHEMA,
            "passed": ruling.passed,
            "reasons": ruling.failures,
            "within_noise": ruling.within_noise,
            "threshold_noise": ruling.threshold_noise,
            "gap_before": ruling.gaps[0],
            "gap_after": ruling.gaps[1],
            "gap_rise": as_json(ruling.gap_rise),
            "before": self.before.to_dict(),
            "after": self.after.to_dict(),
            "checks": [check.to_dict() for check in ruling.checks],
            "limits": asdict(self.limits) | asdict(self.absolute_limits),
            **self._shared(),
            "next_steps": self.next_steps,
        }

    def table(self) -> pl.DataFrame:
        """Give an audit's table for each of the models "before" and "after"."""
        return rates_by_model({"before": self.before, "after": self.after})

    def _finding(self, full: bool) -> Finding:
        return sections.ruling_finding(self._evaluation, full)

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
    passed : None
        Nothing was judged.
    groups : dict of str to FlagRates
        Each group's `rows`, its flag rate `before` and `after`, and the `change`.
    in_no_group, overall : FlagRates
        The same for the rows in no group, and for all rows together.
    flips, before_threshold, after_threshold, match, models, unanswered, warnings, next_steps
        As in `GateResult`.
    """

    groups: dict[str, FlagRates]
    in_no_group: FlagRates
    overall: FlagRates

    @property
    def passed(self) -> None:
        return None

    @property
    def next_steps(self) -> list[str]:
        return [
            "Pick rows to label with `evenhand sample`, then run `evenhand gate` on them, with "
            "`--weight weight --strata stratum` and without `--unlabelled`."
        ]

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
            "passed": None,
            "reasons": [],
            **{side: rates(side) for side in ("before", "after", "change")},
            **self._shared(),
            "next_steps": self.next_steps,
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

    def _finding(self, full: bool) -> Finding:
        return sections.NOT_JUDGED

    def _changes(self, full: bool) -> list[Section | None]:
        assert self.flips is not None
        totals = [self.in_no_group, self.overall]
        return [sections.flag_rates_section(self.flips, self.groups, totals, full)]


@dataclass(frozen=True, repr=False)
class PolicyGateResult(_PrintsMarkdown):
    """What `gate` decided for several policies, which share its chance of a false alarm.

    Attributes
    ----------
    policies : dict of str to GateResult
        By the name of each policy's labels. Without labels, each is an `UnlabelledGateResult`.
    passed : bool or None
        False if any policy fails. None without labels.
    warnings : tuple of str
        The notes of every policy. One that is not common to all starts with its policy's name.
    """

    policies: dict[str, GateResult | UnlabelledGateResult]

    @property
    def passed(self) -> bool | None:
        outcomes = [each.passed for each in self.policies.values()]
        return None if None in outcomes else all(outcomes)

    @property
    def warnings(self) -> tuple[str, ...]:
        results = self.policies.values()
        notes = (
            note if all(note in each.warnings for each in results) else f"{name}: {note}"
            for name, result in self.policies.items()
            for note in result.warnings
        )
        return tuple(dict.fromkeys(notes))

    def to_dict(self) -> dict[str, Any]:
        """Give what the command writes as JSON."""
        return {
            "schema": SCHEMA,
            "passed": self.passed,
            "policies": {name: each.to_dict() for name, each in self.policies.items()},
            "warnings": list(self.warnings),
        }

    def table(self) -> pl.DataFrame:
        """Give each policy's table, with its name in a first column."""
        return pl.concat(
            each.table().select(pl.lit(name).alias("policy"), pl.all())
            for name, each in self.policies.items()
        )

    def _report(self, full: bool) -> Report:
        """The policies' own reports as one, those that failed first."""
        failed = [name for name, each in self.policies.items() if each.passed is False]
        in_order = sorted(self.policies, key=lambda name: name not in failed)
        parts: list[Section | None] = []
        for name in in_order:
            each = self.policies[name]
            own = each._finding(full)
            heading = name if each.passed is None else Report(name, finding=own).headline
            parts += [Section(heading, items=own.reasons, is_divider=True), *each._sections(full)]
        first = self.policies[in_order[0]]
        return Report(
            _TITLE,
            "",
            [*parts, unanswered_section(first.unanswered, row_limit(full))],
            self._finding(failed),
            sections.shortened(self.warnings, full),
            first.next_steps,
        )

    def _finding(self, failed: list[str]) -> Finding:
        if self.passed is None:
            return sections.NOT_JUDGED
        count = len(self.policies)
        clause = f"the {count} policies share one gate's chance of a false alarm" * (count > 1)
        if failed:
            return Finding(f"Failed on {listing(failed)}", "bad", clause)
        return Finding("Passed", "good", clause)
