"""Generation in the terminal."""

from rich.console import Group, RenderableType
from rich.text import Text

from evenhand.reports.explanation import marked_text, word_lists
from evenhand.reports.generation.tables import generation_finding, measures_sheet
from evenhand.reports.plain_text import printable
from evenhand.reports.terminal import sheets_and_verdict
from evenhand.workflows.generation.continuing import Continuation
from evenhand.workflows.generation.evaluation import Evaluation


def continuation_view(result: Continuation) -> RenderableType:
    parts = [
        Text.assemble("Prompt: ", marked_text(result.prompt, result.tokens)),
        Text.assemble("Continuation: ", (printable(result.continuation.strip()), "bold")),
        Text(),
        *(Text(printable(line)) for line in word_lists(result.tokens)),
    ]
    if result.notice:
        parts += [Text(), Text(printable(f"Notice: {result.notice}"), "bold yellow")]
    return Group(*parts)


def evaluation_view(evaluation: Evaluation) -> RenderableType:
    finding = generation_finding(evaluation)
    report = sheets_and_verdict([measures_sheet(evaluation)], finding)
    return Group(report, *map(Text, finding.reasons))
