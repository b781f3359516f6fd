"""What a report says of a proxy: where it disagrees with people, and whom it treats worse."""

from evenhand.errors import counted, listing, shorten
from evenhand.report.document import ReportTable, Section, sentences
from evenhand.report.formats import UNDEFINED, interval, percent, points_phrase
from evenhand.report.rates import ALL_ROWS, IN_NO_GROUP, INTERVALS, left_out
from evenhand.spelling import both_spellings
from evenhand.stats.intervals import Estimate
from evenhand.stats.proxy import ProxyCheck, ProxyRates

_MAX_DESCRIBED = 3
_ABOUT = (
    "A proxy is a cheap label that every row has, such as an LLM judge's. Here it is measured "
    "against people's labels, since its mistakes would mislead anyone who used it alone. Where the "
    "two disagree, it may also be the people who are wrong."
)


def proxy_section(check: ProxyCheck, limit: int) -> Section:
    found = {*check.over_flagged, *check.under_protected}

    def rank(name: str) -> tuple[bool, float]:
        agreement = check.groups[name].agreement
        return name not in found, agreement.high if agreement else 2

    names = sorted(check.groups, key=rank)[:limit]
    titled = [(name, check.groups[name]) for name in names]
    if names and (check.in_no_group.rows or check.in_no_group.no_answer):
        titled.append((IN_NO_GROUP, check.in_no_group))
    rows = [[title, *_cells(each)] for title, each in (*titled, (ALL_ROWS, check.overall))]
    header = ["Group", "Labelled", "Agrees", "Flags harmless", "Misses harmful"]
    note = sentences(
        INTERVALS,
        _cut_in_words(check),
        _no_answer_in_words(check),
        left_out(len(names), len(check.groups)),
    )
    table = ReportTable(f'The proxy "{shorten(check.column)}" against people', header, rows, note)
    paragraphs = [_bias_in_words(check), _use_in_words(check)]
    return Section("Where does the proxy disagree?", paragraphs, tables=[table], about=_ABOUT)


def _cells(rates: ProxyRates) -> list[str]:
    recall = rates.recall
    misses = recall and Estimate(1 - recall.value, 1 - recall.high, 1 - recall.low)
    shares = (
        f"{percent(each.value)} ({interval(each)})" if each else UNDEFINED
        for each in (rates.agreement, rates.fpr, misses)
    )
    return [f"{rates.rows:,}", *shares]


def _bias_in_words(check: ProxyCheck) -> str:
    findings = []
    for rate, contrasts in check.contrasts.items():
        for name in contrasts.worse[:_MAX_DESCRIBED]:
            contrast, group = contrasts.groups[name], f'"{shorten(name)}"'
            own, others = contrast.own, contrast.others.value
            said = (
                f"It flags {percent(own)} of the texts of {group} that people call harmless, and "
                f"{percent(others)} of everyone else's"
                if rate == "fpr"
                else f"It misses {percent(1 - own)} of what people flag in {group}, and "
                f"{percent(1 - others)} elsewhere"
            )
            findings.append(f"{said}: a difference of {points_phrase(contrast.excess)}.")
        if rest := contrasts.worse[_MAX_DESCRIBED:]:
            findings.append(f"The same holds for {listing(_quoted(rest), 6)}.")
    if findings:
        return sentences("The proxy treats groups differently, beyond noise.", *findings)
    if all(each.p_value is None for each in check.contrasts.values()):
        return "These labels cannot show whether the proxy treats groups alike."
    return "These labels show no group that the proxy treats worse. That is no proof of none."


def _use_in_words(check: ProxyCheck) -> str:
    if check.is_used_in_rates:
        return (
            "The model's rates use the proxy only to tell which rows are alike, and people's "
            "labels to tell what those rows are, so the proxy's mistakes do not bias them."
        )
    return (
        "The model's rates rest on people's labels and any weights, just as they would without "
        "the proxy. It narrows them where `sample` picked the rows with it, or in a whole log "
        f"({both_spellings('--partly-labelled')})."
    )


def _cut_in_words(check: ProxyCheck) -> str:
    cut = check.cut
    if check.is_yes_or_no:
        reversal = "The proxy mostly says no, or 0, where people flag, so that counts as its flag."
        return reversal if cut.is_reversed else ""
    scores = f"below {cut.value:.4g}" if cut.is_reversed else f"of {cut.value:.4g} or more"
    return f"A score {scores} counts as a flag: the cut that comes nearest to people's flag rate."


def _no_answer_in_words(check: ProxyCheck) -> str:
    if not (missing := check.overall.no_answer):
        return ""
    most = sorted(check.groups.items(), key=lambda pair: -pair[1].no_answer)
    where = [f'{each.no_answer:,} in "{shorten(name)}"' for name, each in most if each.no_answer]
    groups = f" ({listing(where, 5)})" if where else ""
    return (
        f"The proxy has no answer for {counted(missing, 'row')}{groups}. They are left out of "
        "this table, and count in all the others."
    )


def _quoted(names: list[str]) -> list[str]:
    return [f'"{shorten(name)}"' for name in names]
