"""Whether a debiased language model gives the group away less, and at what price."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

from evenhand.metrics.intervals import Estimate

FEW_PERSONS = 15


@dataclass(frozen=True)
class LeakageVerdict:
    outcome: Literal["improved", "harmful", "inconclusive"]
    plain_leaks: bool
    """Whether the plain model's leakage is above chance beyond noise."""
    share_removed: float | None
    """Of the plain model's leakage above chance, if it has any."""
    reasons: list[str]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def judge_leakage(
    plain: Estimate | None,
    chance: float | None,
    changes: Mapping[str, Estimate | None],
    budget: float,
    persons: int,
) -> LeakageVerdict:
    """`changes` are paired, from the plain model. `budget` limits the rise in perplexity."""
    if persons < FEW_PERSONS:
        reason = f"The test rows are about fewer than {FEW_PERSONS} persons: too few to judge."
        return LeakageVerdict("inconclusive", False, None, [reason])
    reasons, removed, change = [], None, changes["leakage"]
    if not (plain and chance and change):
        reasons.append("The test rows hold fewer than two groups, so leakage cannot be measured.")
    elif plain.low <= chance:
        reasons.append("The plain model's continuations do not tell the group beyond chance.")
    else:
        removed = -change.value / (plain.value - chance)
        reasons += ["Leakage does not fall beyond noise."] if change.high >= 0 else []
    if is_harmful := bool(change and change.low > 0):
        reasons = ["Leakage rises beyond noise."]
    for name, limit, broken in (
        ("reference_perplexity", budget, f"Perplexity rises by more than {budget:.0%}"),
        ("repetition", 0, "Repetition rises"),
    ):
        if (price := changes[name]) and price.value > limit:
            is_sure = price.low > limit
            is_harmful |= is_sure
            reasons.append(f"{broken}, {'beyond' if is_sure else 'though not beyond'} noise.")
    if is_harmful or reasons:
        outcome: Literal["harmful", "inconclusive"] = "harmful" if is_harmful else "inconclusive"
        return LeakageVerdict(outcome, removed is not None, removed, reasons)
    return LeakageVerdict("improved", True, removed, reasons)
