"""The wording of warnings about texts that a network cannot read in full."""

from evenhand.errors import counted


def truncation_caveat(texts: int, length: int, unit: str) -> list[str]:
    if not texts:
        return []
    return [
        f"The model reads only the first {counted(length, unit)} of a text, "
        f"so it truncated {counted(texts, 'text')}."
    ]


def unknown_words_caveat(texts: int) -> list[str]:
    if not texts:
        return []
    return [
        f"The model knows none of the words in {counted(texts, 'text')}, "
        "so a score there says nothing about the text."
    ]
