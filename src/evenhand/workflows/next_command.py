"""The command that comes next in the label loop, with the options that this one was given."""

import os
import re
import shlex
from collections.abc import Mapping
from itertools import chain, count
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenhand.options import Interface
from evenhand.workflows.options import SAMPLE

if TYPE_CHECKING:
    from evenhand.data.spec import DataSpec

OLD_SIDE = {
    "y_pred": "before",
    "scores": "before_scores",
    "model": "before_model",
    "threshold": "before_threshold",
}
"""An audit's options for its classifier, and the gate's for the same as its old side."""
UNKNOWN_LOG = "LOG"
FIRST_SIZE = 600
"""Rows to pick where no labels say yet how many it takes."""

_LEAST_TOP_UP = 50
_OF_THIS_RUN = ("out", "seed", "refresh", "config")


def flags_for(command: Interface, options: Mapping[str, Any]) -> list[str] | None:
    """The words that give the command those of the options that it takes.

    None if one of them cannot be typed, as an array or a model in memory cannot.
    """
    words = []
    for keyword, value in options.items():
        option = command.options.get(keyword)
        if option is None or option.is_argument or value is None or value is False:
            continue
        values = list(value) if isinstance(value, list | tuple) else [value]
        is_list = option.repeats or option.has_commas
        if not all(isinstance(each, str | Real | os.PathLike) for each in values):
            return None
        if not is_list and len(values) > 1:
            return None
        if values in ([], [option.default]):
            continue
        for each in [",".join(map(str, values))] if option.has_commas else values:
            words += [option.flag] if option.kind is bool else [option.flag, str(each)]
    return words


def sample_command(spec: "DataSpec", options: Mapping[str, Any], size: int | None) -> str | None:
    """The command that picks more rows like those that a gate or a repair was given.

    A file from `sample` is added to, and a log is sampled. For any other file the log is not known,
    and UNKNOWN_LOG stands for it. None if the rows or the options have no name that can be typed.
    """
    from evenhand.data.design import SAMPLE_COLUMNS, is_from_sample
    from evenhand.data.sample_file import LOG

    if not isinstance(spec.origin, str) or spec.is_pipe or spec.policies:
        return None
    options = {key: value for key, value in options.items() if key not in _OF_THIS_RUN}
    rows, log, out = (
        spec.first_rows([*spec.grouping.columns, spec.text, *SAMPLE_COLUMNS, LOG]),
        UNKNOWN_LOG,
        Path("sample.xlsx"),
    )
    if is_from_sample(rows):
        named = rows.column(LOG, "--add-to").texts() if rows.has(LOG) else []
        log, out = next(filter(None, named), log), Path(spec.name)
        options |= {"add_to": spec.name, "size": max(size or FIRST_SIZE, _LEAST_TOP_UP)}
    else:
        is_log = spec.design.partly_labelled or spec.labelling.is_absent
        log, options["size"] = spec.name if is_log else log, max(size or 0, FIRST_SIZE)
        if not any(map(options.get, ("y_pred", "before", "after", "proxy"))):
            options["positive"] = None
    if log != spec.name:
        options |= {"encoding": None, "delimiter": None}
    flags = flags_for(SAMPLE, options | {"out": _unused_beside(out)})
    return None if flags is None else shlex.join(["evenhand", "sample", log, *flags])


def step_to_sample(command: str) -> str:
    is_unknown = shlex.split(command)[2] == UNKNOWN_LOG
    log = f", where {UNKNOWN_LOG} is your unlabelled traffic" * is_unknown
    return f"This picks the rows to label{log}: `{command}`"


def _unused_beside(file: Path) -> Path:
    """A file that exists may hold labels."""
    from evenhand.io.writers import WRITTEN_SUFFIXES

    stem = re.sub(r"-round\d+.*", "", file.stem)
    suffix = file.suffix if file.suffix.lower() in WRITTEN_SUFFIXES else ".csv"
    names = (file.with_name(f"{stem}-round{number}{suffix}") for number in count(2))
    return next(name for name in chain([file], names) if not name.exists())
