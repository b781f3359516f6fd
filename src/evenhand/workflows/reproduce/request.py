"""What the user asks a preset to run."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evenhand.errors import InputError, listing
from evenhand.specs import Spec

Settings = Mapping[str, Mapping[str, str]]
"""Options, by the name of the model, method or guide that they are for."""


@dataclass(frozen=True)
class Request:
    out: Path
    datasets: Sequence[str] = ()
    files: Mapping[str, Path] = field(default_factory=dict)
    """The datasets that users bring, by name."""
    classifiers: Sequence[str] = ()
    rows: Sequence[str] = ()
    methods: Sequence[str] = ()
    """More methods, to run beside the paper's."""
    options: Sequence[str] = ()
    """Specs whose options go to the model, method or guide of that name."""
    quick: bool = False
    runs: int = 10
    seed: int = 0
    jobs: int | None = None

    def settings(self, quick: Settings, targets: Collection[str]) -> Settings:
        """The user's options, on top of the `quick` ones if those were asked for."""
        merged = {name: dict(quick.get(name, {}) if self.quick else {}) for name in targets}
        for spec in map(Spec.parse, self.options):
            if spec.name not in merged or not spec.options:
                raise InputError(
                    f'Cannot use --set "{spec}". Write NAME,key=value, where NAME is one of: '
                    f"{listing(targets, len(targets))}."
                )
            merged[spec.name] |= spec.options
        return merged


def chosen(wanted: Sequence[str], offered: Collection[str], flag: str) -> list[str]:
    """The wanted names, in the order offered. None wanted means all."""
    names = {name.strip().lower() for name in wanted}
    if unknown := sorted(names - set(offered)):
        raise InputError(
            f'{flag} cannot be "{unknown[0]}" here. Pass one of: {listing(offered, len(offered))}.'
        )
    return [name for name in offered if name in names or not names]
