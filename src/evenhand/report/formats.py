"""How figures are written, everywhere."""

from collections.abc import Mapping

from evenhand.stats.intervals import Estimate
from evenhand.stats.rates import GroupRates

UNDEFINED = "n/a"
TOO_SMALL = "†"
RATE_TITLES = {
    "fpr": "False positive rate",
    "recall": "Recall",
    "f1": "Macro F1",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "flag_rate": "Flag rate",
}
SHORT_RATE_TITLES = RATE_TITLES | {"fpr": "FPR"}

_MAX_DECIMALS = 4


def points(share: float, signed: bool = False) -> str:
    """A share in percentage points. It gains decimals rather than be rounded to none or all."""
    value = 100 * share
    telling = (n for n in range(1, _MAX_DECIMALS + 1) if abs(round(value, n)) not in (0, 100))
    decimals = next(telling, 1)
    sign = "+" if signed and round(value, decimals) else ""
    return f"{value:{sign}z.{decimals}f}"


def percent(share: float) -> str:
    return f"{points(share)}%"


def interval(estimate: Estimate, signed: bool = False) -> str:
    return f"{points(estimate.low, signed)} to {points(estimate.high, signed)}"


def points_cell(estimate: Estimate | None, signed: bool = False) -> str:
    if estimate is None:
        return UNDEFINED
    return f"{points(estimate.value, signed)} ({interval(estimate, signed)})"


def points_phrase(estimate: Estimate) -> str:
    return f"{points(estimate.value)} points (95% interval {interval(estimate)})"


def rate_cell(group: GroupRates, rate: str, with_interval: bool = True) -> str:
    estimate: Estimate | None = getattr(group, rate)
    if estimate is None:
        return UNDEFINED
    value = percent(estimate.value) + (TOO_SMALL if rate in group.too_small else "")
    return f"{value} ({interval(estimate)})" if with_interval else value


def auc_cell(estimate: Estimate | None, is_small: bool) -> str:
    if estimate is None:
        return UNDEFINED
    mark = TOO_SMALL if is_small else ""
    return f"{estimate.value:.3f}{mark} ({estimate.low:.3f} to {estimate.high:.3f})"


def p_value_phrase(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def yes_no(answer: bool | None) -> str:
    return UNDEFINED if answer is None else "yes" if answer else "no"


def share_cell(estimate: Mapping[str, float] | None) -> str:
    if estimate is None:
        return UNDEFINED
    return f"{percent(estimate['value'])} ({points(estimate['low'])} to {points(estimate['high'])})"
