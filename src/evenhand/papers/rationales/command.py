"""evenhand sweep"""

from pathlib import Path
from typing import Annotated

import evenhand
from evenhand.cli import options as o
from evenhand.cli.console import report, say
from evenhand.errors import InputError


def sweep(
    data: o.Data,
    out: Annotated[Path, o.option("DIR", "The folder to write. An earlier run there resumes.")],
    tolerance: Annotated[str, o.option("X,X", "The tolerances to try.")] = "0.3,0.7,0.9",
    selection: Annotated[str, o.option("X,X", "The selection rates to try.")] = "0.4,0.7",
    method: Annotated[
        str, o.option("SPEC", "`rationale` or `rationale-probability`, with its other options.")
    ] = "rationale,gamma=0.1",
    model: o.ModelSpec = None,
    group: o.Group = None,
    members: o.Members = None,
    infer: o.Infer = None,
    terms: o.Terms = None,
    minority: o.Minority = None,
    text: o.Text = "text",
    label: o.Label = "label",
    label_threshold: o.LabelThreshold = None,
    positive: o.Positive = None,
    gap: o.Gap = None,
    test: o.Test = None,
    split: o.Split = None,
    split_by: o.SplitBy = None,
    seed: o.Seed = 0,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
) -> None:
    """Try the rationale method at several settings, and plot what each costs and buys."""
    result = evenhand.sweep(
        data=data,
        texts=text,
        labels=label,
        groups=group,
        members=o.member_columns(members),
        infer=infer,
        terms=terms,
        minority=minority,
        positive=positive,
        label_threshold=label_threshold,
        gap=gap,
        test=test,
        split=split,
        split_by=split_by,
        seed=seed,
        encoding=encoding,
        delimiter=delimiter,
        tolerance=_numbers(tolerance, "--tolerance"),
        selection=_numbers(selection, "--selection"),
        method=method,
        model=model,
        out=out,
    )
    report(result)
    say(f"The plots and examples are in {out / 'sweep.html'}.")


def _numbers(text: str, flag: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError as error:
        raise InputError(f'{flag} cannot be "{text}". Pass numbers, as in 0.5,0.7.') from error
