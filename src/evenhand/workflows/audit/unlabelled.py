"""An audit of a log that has no labels: its results, and the command that gets it some."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from evenhand.classifiers.logged import verdicts_as_scores
from evenhand.classifiers.model_classifier import ModelClassifier
from evenhand.data.design import SAMPLE_COLUMNS, is_from_sample
from evenhand.data.labelling import LABEL
from evenhand.data.meanings import UNNAMED
from evenhand.data.spec import TEXT, DataSpec
from evenhand.data.thresholds import show_threshold
from evenhand.io.table import name_key
from evenhand.report.document import Report, row_limit, sentences
from evenhand.report.rates import unanswered_section
from evenhand.scan.result import Scan
from evenhand.workflows.audit.flag_rates import flag_finding, flag_sections, leading_part
from evenhand.workflows.audit.languages import languages_section
from evenhand.workflows.audit.policies import PoliciesResult
from evenhand.workflows.audit.result import AuditResult, completed
from evenhand.workflows.next_command import FIRST_SIZE, sample_command
from evenhand.workflows.provenance import provenance_section

_TITLE = "Whose texts does this classifier flag?"
_LABEL_THESE = (
    "These rows come from `sample`, and have no labels yet. Label them from the top down, in {}, "
    "and audit the file again."
)
_NEW_COLUMN = 'a new column that you name with `--label`, since "label" holds the model\'s output'
_WITHOUT_A_FILE = (
    "To learn which flags are wrong, have some rows labelled. `evenhand sample`, or "
    f"`evenhand.sample` in Python, picks them: give it this log, classifier and groups, and a size "
    f"of {FIRST_SIZE}."
)
_WITHOUT_GROUPS = (
    "Say where the groups come from, with `--group`, `--members` or `--infer`, and audit again. "
    "The audit then gives the `evenhand sample` command that picks rows to label."
)
_THEN = (
    "Audit the labelled file with the same classifier and groups. That shows whose harmless texts "
    "are flagged, and whose abuse is missed."
)
_BY_LANGUAGE = (
    "Pass `--language` again then. The rows are picked by group, so a small language gets few."
)
_UNWEIGHTED = (
    "`sample` counts each row of the log once, so the labelled file's rates will not follow this "
    "audit's `--weight`."
)


@dataclass(frozen=True, repr=False, kw_only=True)
class UnlabelledResult(AuditResult):
    """What `audit` found in rows without labels. It is an `AuditResult` with flag rates alone.

    Whatever needs labels is None: the other rates, the counts of mistakes, the gaps, `gap_found`,
    `over_flagged` and `under_protected`.

    Attributes
    ----------
    flagged_more_often : list of str
        The groups whose flag rate is above everyone else's, beyond noise and allowing for the
        number of groups. That is no finding of bias: more of their texts may deserve a flag.
    sample_command : str or None
        The command that picks rows to label. None if the rows are not in a file.
    """

    sample_command: str | None = None
    steps: tuple[str, ...] = ()

    __repr__ = AuditResult.__repr__

    # False, or an empty list, would read as "no gap".
    over_flagged = under_protected = gap_found = recall_gap_found = None  # type: ignore[assignment]

    @property
    def flagged_more_often(self) -> list[str]:
        return self.worse_at("flag_rate")

    @property
    def next_steps(self) -> list[str]:
        return [*([self.fault.remedy] if self.fault else []), *self.steps]

    def to_dict(self) -> dict[str, Any]:
        own = {"flagged_more_often": self.flagged_more_often, "sample_command": self.sample_command}
        return super().to_dict() | own

    def _report(self, full: bool) -> Report:
        return _flag_report(self, self, self._subtitle(), full)


@dataclass(frozen=True, repr=False)
class UnlabelledPoliciesResult(PoliciesResult):
    """A `PoliciesResult` in which each policy's audit is an `UnlabelledResult`."""

    @property
    def leading(self) -> UnlabelledResult:
        """The policy that the report's answer is about."""
        found = self.policies[leading_part(self._parts()).policy]
        assert isinstance(found, UnlabelledResult)
        return found

    @property
    def sample_command(self) -> str | None:
        return self.leading.sample_command

    @property
    def next_steps(self) -> list[str]:
        others = "Each policy needs a sample of its own. The JSON report has the command for each."
        return [*self.leading.next_steps, *[others] * (len(self.policies) > 1)]

    def _report(self, full: bool) -> Report:
        policies = f"{len(self.policies)} policies" if len(self.policies) > 1 else "one policy"
        return _flag_report(self, self.leading, self.leading._subtitle(policies), full)


def _flag_report(
    result: AuditResult | PoliciesResult, leading: AuditResult, subtitle: str, full: bool
) -> Report:
    parts = result._parts()
    sections = [
        *flag_sections(parts, full),
        languages_section(parts, full),
        unanswered_section(leading.unanswered, row_limit(full)),
        provenance_section(leading.provenance) if full else None,
    ]
    finding = flag_finding(parts, full)
    report = Report(_TITLE, subtitle, sections, finding, result.warnings, result.next_steps)
    return completed(report, parts, full)


def how_to_get_labels(
    spec: DataSpec, tiers: list[Scan], policy: int, options: Mapping[str, Any]
) -> dict[str, Any]:
    """An UnlabelledResult's `sample_command` and `steps`. `options` are the audit's own."""
    rows = spec.first_rows([spec.text, *spec.grouping.columns, *SAMPLE_COLUMNS])
    is_taken = name_key(tiers[0].classifiers[0].column) == LABEL
    if is_from_sample(rows):
        return {"steps": (_LABEL_THESE.format(_NEW_COLUMN if is_taken else 'a column "label"'),)}
    options = {**options, **_classifier_options(spec, tiers, policy), "favour": "both"}
    options["texts"] = None if spec.text == TEXT else spec.text
    has_groups = bool(spec.grouping.columns or spec.grouping.infer)
    if not has_groups:
        if not (spec.language or rows.has(spec.text)):
            return {"steps": (_WITHOUT_GROUPS,)}
        options |= {"groups": spec.language} if spec.language else {"infer": "identity"}
    then = sentences(_THEN, _BY_LANGUAGE * bool(spec.language and has_groups))
    caveats = [*[f"Put the labels in {_NEW_COLUMN}."] * is_taken, then]
    caveats += [_UNWEIGHTED] * bool(spec.design.weight)
    if (command := sample_command(replace(spec, policies=()), options, None)) is None:
        return {"steps": (_WITHOUT_A_FILE, *caveats)}
    first = f"To learn which flags are wrong, label the rows that this picks: `{command}`"
    return {"sample_command": command, "steps": (first, *caveats)}


def _classifier_options(spec: DataSpec, tiers: list[Scan], policy: int) -> dict[str, Any]:
    """What `sample` must be told, that the audit learned from a policy or from `--positive`."""
    (lowest,) = tiers[0].classifiers
    if not spec.policies:
        if not isinstance(lowest, ModelClassifier):
            return {}
        model, flagged = lowest.handle.model, lowest.match.flagged
        if (flagged == model.scheme.flagged).all():
            return {}
        return {"model_positive": [c for c, yes in zip(model.classes, flagged, strict=True) if yes]}
    (output,) = spec.policies[policy].outputs
    own = {"threshold": [*map(show_threshold, output.tiers)]} if output.tiers else {}
    if isinstance(lowest, ModelClassifier):
        return own | {"model_positive": [output.name]}
    cells = spec.first_rows([output.name]).column(output.name, "--policy")
    if verdicts_as_scores(cells, UNNAMED) is cells:
        return own | {"scores": output.name}
    return {"y_pred": output.name, "threshold": None}
