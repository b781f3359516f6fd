"""An overview of groups by policies, or by anything else, with a sign in each cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from markupsafe import Markup

from evenhand.report.document import Figure
from evenhand.report.markup import column_runs, element, prose

Mark = Literal["bad", "low", "both", "unsure", "good", "none"]

_SIGNS: dict[Mark, tuple[str, str]] = {
    "bad": ("▲", "bad"),
    "low": ("▼", "bad"),
    "both": ("▲▼", "bad"),
    "unsure": ("?", "neutral"),
    "good": ("✓", "good"),
    "none": ("–", "unmeasured"),
}
"""Each mark's sign, which carries its meaning, and its tone, which only draws the eye."""
_MAX_COLUMNS, _MAX_ROOMY_COLUMNS = 7, 3


@dataclass(frozen=True)
class Cell:
    text: str
    """A short figure, such as "12%". It may be empty."""
    mark: Mark


def grid_chart(
    title: str,
    columns: Sequence[str],
    rows: Sequence[tuple[str, Sequence[Cell]]],
    legend: Mapping[Mark, str],
    caption: str = "",
) -> Figure:
    """`legend` says what each mark means. Only the marks that the grid has are listed."""
    tables = [
        _table([at - 1 for at in run], columns, rows, legend)
        for run in column_runs(1 + len(columns), _MAX_COLUMNS)
    ]
    used = {cell.mark for _, cells in rows for cell in cells}
    if "both" in used and "both" not in legend:
        used |= {"bad", "low"}
    entries = [(_sign(mark, aria_hidden="true"), legend[mark]) for mark in legend if mark in used]
    return Figure(title, Markup("").join(tables), entries, caption)


def _table(
    shown: Sequence[int],
    columns: Sequence[str],
    rows: Sequence[tuple[str, Sequence[Cell]]],
    legend: Mapping[Mark, str],
) -> Markup:
    names = (element("th", element("span", _heading(columns[at])), scope="col") for at in shown)
    body = (
        element(
            "tr",
            element("th", prose(name), scope="row"),
            *(_cell(cells[at], legend) for at in shown),
        )
        for name, cells in rows
    )
    return element(
        "table",
        element("thead", element("tr", element("td"), *names)),
        element("tbody", *body),
        class_="grid crowded" if len(shown) > _MAX_ROOMY_COLUMNS else "grid",
    )


def _heading(name: str) -> Markup:
    """Vendors name policies such as "violence/graphic", which a narrow column must break."""
    return Markup("/<wbr>").join(map(prose, name.split("/")))


def _cell(cell: Cell, legend: Mapping[Mark, str]) -> Markup:
    both = ", ".join(words for mark, words in legend.items() if mark in ("bad", "low"))
    meaning = legend.get(cell.mark, both if cell.mark == "both" else "")
    sign = _sign(cell.mark, role="img", aria_label=meaning) if meaning else _sign(cell.mark)
    return element("td", sign, f" {cell.text}".rstrip(), class_=_SIGNS[cell.mark][1])


def _sign(mark: Mark, **attributes: str) -> Markup:
    sign, tone = _SIGNS[mark]
    return element("span", sign, class_=f"sign {tone}", **attributes)
