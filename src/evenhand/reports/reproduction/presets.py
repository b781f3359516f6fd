"""Every preset of `reproduce`, by name."""

from collections.abc import Callable

from evenhand.errors import InputError, listing
from evenhand.reports.reproduction import bold, obfuscation, rationales
from evenhand.reports.reproduction.document import Document
from evenhand.workflows.reproduce.request import Request

PRESETS: dict[str, Callable[[Request], Document]] = {
    "datasets": obfuscation.datasets,
    "mlp": obfuscation.mlp,
    "mlm": obfuscation.mlm,
    "viability": obfuscation.viability,
    "sensitivity": obfuscation.sensitivity,
    "bios": rationales.bios,
    "jigsaw": rationales.jigsaw,
    "bold": bold.bold,
}


def reproduce(name: str, request: Request) -> Document:
    if name not in PRESETS:
        raise InputError(f'There is no preset "{name}". The presets are: {listing(PRESETS, 30)}.')
    document = PRESETS[name](request)
    document.write(request.out, name)
    return document
