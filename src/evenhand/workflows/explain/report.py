"""One decision's words, in the terminal and as a page."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from evenhand.errors import listing, shorten
from evenhand.render.html import render
from evenhand.render.page import Page, Quote, Section, Span
from evenhand.render.table import ReportTable
from evenhand.render.terminal import TableView
from evenhand.render.text import printable
from evenhand.workflows.explain.run import Explanation, Token

KEY = Quote(
    [
        ("used", "used"),
        ("kept", "   not used   "),
        ("dropped", "sensitive, not used"),
        ("kept", "   "),
        ("needed", "sensitive and used"),
    ],
    ["The key"],
)

_STYLES = {"used": "bold blue", "dropped": "red strike", "needed": "bold black on yellow"}
_METHODS = {
    "rationale": "Explained by its rationale: the model's classifier reads only the used words. "
    "Sensitive words are those from which it learned to tell a text's group.",
    "occlusion": "Explained by occlusion: each token was deleted in turn. That is an estimate, "
    "which misses words that stand in for each other. Sensitive words come from a list.",
}
_STRONGEST = 10
_LISTED = 60


def marked_spans(text: str, tokens: list[Token]) -> Iterator[Span]:
    """The whole text, in order."""
    done = 0
    for token in tokens:
        if token.selected or token.sensitive:
            yield "kept", _spaced(text[done : token.start])
            if not token.sensitive:
                yield "used", token.text
            else:
                yield "needed" if token.selected else "dropped", token.text
            done = token.end
    yield "kept", _spaced(text[done:])


def decision_of(explanation: Explanation) -> str:
    scored = "being flagged" if explanation.scored is None else f'"{explanation.scored}"'
    return (
        f'Predicted "{explanation.prediction}". The score for {scored} is {explanation.score:.3f}.'
    )


def marked_text(text: str, tokens: list[Token]) -> Text:
    spans = marked_spans(text, tokens)
    return Text.assemble(*((printable(part), _STYLES.get(kind, "")) for kind, part in spans))


def explanation_view(explanation: Explanation) -> RenderableType:
    text = marked_text(explanation.text, explanation.tokens)
    parts: list[RenderableType] = [Text(printable(decision_of(explanation)), "bold"), Text(), text]
    # The lists say in words what the colours say, for a pipe or a reader without them.
    parts += [Text(), *(Text(printable(line)) for line in word_lists(explanation.tokens))]
    if (table := _strongest(explanation)).rows:
        parts += [Text(), TableView(table)]
    parts += [Text(), Text(_METHODS[explanation.method])]
    if explanation.notice:
        parts += [Text(), Text(printable(f"Notice: {explanation.notice}"), "bold yellow")]
    return Group(*parts)


def explanation_page(explanation: Explanation) -> str:
    quotes = [Quote(list(marked_spans(explanation.text, explanation.tokens)), []), KEY]
    sections = [
        Section("", [_METHODS[explanation.method]], quotes=quotes, folds_quotes=False),
        Section("", word_lists(explanation.tokens)[1:], tables=[_strongest(explanation)]),
    ]
    warnings = [*filter(None, [explanation.notice]), *explanation.warnings]
    title = "Which words did the decision use?"
    return render(Page(title, decision_of(explanation), sections, None, warnings))


def _spaced(text: str) -> str:
    return text.translate({ord(space): " " for space in "\r\n\t"})


def word_lists(every: list[Token]) -> list[str]:
    def words(tokens: list[Token]) -> str:
        return listing(dict.fromkeys(f'"{token.text}"' for token in tokens), _LISTED) or "none"

    used = [token for token in every if token.selected]
    sensitive = [token for token in every if token.sensitive]
    return [
        f"Used, {len(used):,} of {len(every):,} tokens: {words(used)}",
        f"Sensitive and used: {words([token for token in sensitive if token.selected])}",
        f"Sensitive, not used: {words([token for token in sensitive if not token.selected])}",
    ]


def _strongest(explanation: Explanation) -> ReportTable:
    """Empty for a rationale, whose gates say what was read and not how much it counted."""
    used = [t for t in explanation.tokens if t.selected and explanation.method == "occlusion"]
    rows = [
        [shorten(token.text), f"{100 * token.weight:+.2f}", "yes" if token.sensitive else "no"]
        for token in sorted(used, key=lambda token: -abs(token.weight))[:_STRONGEST]
    ]
    note = "The effect is how many points the prediction's probability falls without the token."
    return ReportTable("The strongest tokens", ["Token", "Effect", "Sensitive"], rows, note)
