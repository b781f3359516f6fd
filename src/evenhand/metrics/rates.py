"""One group's counts and rates."""

from dataclasses import asdict, dataclass

from evenhand.metrics.auc import GroupAucs
from evenhand.metrics.intervals import Estimate, from_draws, proportion
from evenhand.metrics.tallies import MIN_ROWS, Tallies

RATES = ("fpr", "recall", "f1", "accuracy")

_LACKS = {"fpr": "no harmless rows", "recall": "no rows that should be flagged"}
_Confusion = tuple[int | None, int | None, int | None, int | None]


@dataclass(frozen=True)
class GroupRates:
    rows: int
    tp: int | None
    fp: int | None
    tn: int | None
    fn: int | None
    fpr: Estimate | None
    recall: Estimate | None
    f1: Estimate | None
    accuracy: Estimate | None
    too_small: list[str]
    """The rates that rest on too few rows to judge."""
    undefined: dict[str, str]
    """Why each undefined rate is so."""
    auc: GroupAucs | None = None

    def to_dict(self) -> dict[str, object]:
        return asdict(self)


def group_rates(observed: Tallies, drawn: Tallies) -> list[GroupRates]:
    """The rates of each group, and last of all rows together."""
    fractions = {rate: observed.fraction(rate) for rate in ("fpr", "recall", "accuracy")}
    sizes = {rate: observed.rows_under(rate) for rate in RATES}
    f1, drawn_f1 = observed.rate("f1"), drawn.rate("f1")
    has_positive = observed.positive.any()
    result = []
    for at, rows in enumerate(sizes["accuracy"]):
        counts = {
            rate: (int(hits[at]), int(total[at])) for rate, (hits, total) in fractions.items()
        }
        (fp, harmless), (tp, harmful) = counts["fpr"], counts["recall"]
        confusion: _Confusion = (None, None, None, None)
        if has_positive:
            confusion = (tp, fp, harmless - fp, harmful - tp)
        reasons = _LACKS if has_positive else dict.fromkeys(_LACKS, "no class means flagged")
        result.append(
            GroupRates(
                int(rows),
                *confusion,
                fpr=proportion(*counts["fpr"]),
                recall=proportion(*counts["recall"]),
                f1=from_draws(f1[at], drawn_f1[:, at]),
                accuracy=proportion(*counts["accuracy"]),
                too_small=[rate for rate in RATES if 0 < sizes[rate][at] < MIN_ROWS],
                undefined={
                    rate: reasons[rate] if rows else "no rows"
                    for rate in RATES
                    if sizes[rate][at] == 0
                },
            )
        )
    return result
