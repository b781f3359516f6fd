"""The wording of warnings about texts that a network cannot read in full."""

from evenhand.errors import counted
from evenhand.notes import note_if_any


def truncation_caveat(texts: int, length: int, unit: str) -> list[str]:
    start = f"The model reads only the first {counted(length, unit)} of a text, "
    return note_if_any(start + "so it truncated {}.", texts, "text")


def unknown_words_caveat(texts: int) -> list[str]:
    template = (
        "The model knows none of the words in {}, so a score there says nothing about the text."
    )
    return note_if_any(template, texts, "text")
