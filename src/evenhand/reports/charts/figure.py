"""A drawing, with the words that go round it."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

Entry = tuple[Markup, str]
"""A swatch, and what it stands for."""


@dataclass(frozen=True)
class Figure:
    """The words stay outside the drawing, where a page can wrap them to its width."""

    title: str
    drawing: Markup
    legend: Sequence[Entry] = ()
    caption: str = ""
    key: Sequence[Entry] = ()
    """Under the drawing: the names of dots that had room only for a number."""
