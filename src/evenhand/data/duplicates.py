"""When two texts count as the same one."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import repeat

from evenhand.errors import counted


def text_key(text: str) -> str:
    """Texts are duplicates if they differ only in case and spacing, and then have the same key."""
    return " ".join(text.split()).casefold()


def duplicate_warnings(
    texts: Sequence[str],
    labels: Sequence[int],
    counts: Sequence[int] | None = None,
    scope: str = "",
) -> list[str]:
    """`counts` says how often each text occurs, and `scope` ends each sentence."""
    labels_of: dict[str, set[int]] = defaultdict(set)
    rows = 0
    for text, label, count in zip(texts, labels, counts or repeat(1), strict=False):
        if key := text_key(text):
            labels_of[key].add(label)
            rows += count
    warnings = []
    if copies := rows - len(labels_of):
        are = "is a duplicate" if copies == 1 else "are duplicates"
        warnings.append(
            f"{counted(copies, 'row')} {are} of an earlier text{scope}. Duplicates count as "
            "separate evidence, which makes the intervals too narrow."
        )
    if conflicts := sum(len(found) > 1 for found in labels_of.values()):
        warnings.append(
            f"Copies of the same text have different labels: {counted(conflicts, 'text')}{scope}."
        )
    return warnings
