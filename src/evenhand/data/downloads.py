"""Outside files: fetched once from a pinned commit, checked, and cached."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from evenhand.errors import InputError, first_line
from evenhand.files import cache_folder, sha256_of
from evenhand.progress import step

HOST = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class Upstream:
    folder: str
    repository: str
    commit: str
    checksums: Mapping[str, str]
    """The SHA-256 of each file, by its path in the repository."""

    def fetch(self, file: str) -> Path:
        """A checked local copy of `file`."""
        if local := os.environ.get("EVENHAND_DATA"):
            return self._checked(Path(local).expanduser() / self.folder / file, file)
        path = cache_folder() / "data" / self.folder / file
        if not path.is_file() or sha256_of(path) != self.checksums[file]:
            self._download(file, path)
        return path

    def _url(self, file: str) -> str:
        return f"{HOST}/{self.repository}/{self.commit}/{file}"

    def _checked(self, path: Path, file: str) -> Path:
        if not path.is_file():
            raise InputError(
                f"EVENHAND_DATA is set, but {path} is missing. Save {self._url(file)} there, "
                "or unset EVENHAND_DATA to have it downloaded."
            )
        if sha256_of(path) != self.checksums[file]:
            raise InputError(
                f"{path} is not the expected file: its SHA-256 differs. "
                f"Replace it with {self._url(file)}."
            )
        return path

    def _download(self, file: str, path: Path) -> None:
        import pooch

        pooch.get_logger().setLevel("WARNING")
        try:
            with step(f"Downloading {self.folder}/{file}"):
                pooch.retrieve(self._url(file), self.checksums[file], path.name, path.parent)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot download {self._url(file)} ({first_line(error)}). Try again, or save it "
                f"as FOLDER/{self.folder}/{file} and set EVENHAND_DATA=FOLDER."
            ) from error
