"""The JSON file that says what a saved folder holds, and in which version of its format."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evenhand._version import __version__
from evenhand.errors import InputError, first_line
from evenhand.io.files import sha256_of, write_json


@dataclass(frozen=True)
class Manifest:
    """The manifest of one kind of folder."""

    file: str
    version: int
    """The format that is written. Folders in later ones are refused."""
    remedy: str = "Restore the folder from a copy, or train the model again."
    """What to do about a damaged folder."""

    def is_in(self, folder: Path) -> bool:
        return (folder / self.file).is_file()

    def write(self, folder: Path, content: Mapping[str, Any], with_checksums: bool = True) -> None:
        """Write it last, so that the checksums cover every other file in the folder."""
        header = {"format": self.version, "written_by": f"evenhand {__version__}"}
        checksums = {"sha256": _checksums_of(folder)} if with_checksums else {}
        write_json(folder / self.file, {**header, **content, **checksums})

    @contextmanager
    def opened(self, folder: Path) -> Iterator[dict[str, Any]]:
        """Yield its content. It has no checksum, so it is blamed for what fails in the block."""
        try:
            content = dict(json.loads((folder / self.file).read_bytes()))
            if content["format"] > self.version:
                raise InputError(
                    f"{folder} is in format {content['format']}, a newer format than evenhand "
                    f"{__version__} can read. Upgrade evenhand."
                )
            yield content
        except InputError:
            raise
        except (AttributeError, KeyError, OSError, TypeError, ValueError) as error:
            raise InputError(
                f"{folder / self.file} is damaged ({first_line(error)}). {self.remedy}"
            ) from error

    def require_intact(self, folder: Path, checksums: Mapping[str, str]) -> None:
        for name, expected in checksums.items():
            if not (folder / name).is_file() or sha256_of(folder / name) != expected:
                raise InputError(f"{folder / name} is missing, cut short or altered. {self.remedy}")


def _checksums_of(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): sha256_of(path) for path in files}
