"""Finding out that a saved folder is damaged, before any of it is used."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from evenhand.errors import InputError, first_line
from evenhand.io.files import sha256_of

_ADVICE = "Restore the folder from a copy, or train the model again."


def checksums_of(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): sha256_of(path) for path in files}


def require_intact(folder: Path, checksums: Mapping[str, str]) -> None:
    for name, expected in checksums.items():
        if not (folder / name).is_file() or sha256_of(folder / name) != expected:
            raise InputError(f"{folder / name} is missing, cut short or altered. {_ADVICE}")


@contextmanager
def reading_manifest(path: Path) -> Iterator[None]:
    """Blame the manifest for what goes wrong inside: it is the one file without a checksum."""
    try:
        yield
    except InputError:
        raise
    except (AttributeError, KeyError, OSError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({first_line(error)}). {_ADVICE}") from error
