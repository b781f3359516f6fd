"""Writing that either finishes or leaves what was there, and the manifests of saved folders."""

import hashlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from evenhand._version import __version__
from evenhand.errors import InputError, first_line
from evenhand.spelling import option


def cache_folder() -> Path:
    """Where downloads and trained guides are kept between runs."""
    if chosen := os.environ.get("EVENHAND_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "evenhand"


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_text(path: Path, text: str) -> None:
    with staged_file(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """Yield a draft path, which takes the place of `path` if the block succeeds."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a file name.")
    with _naming_failures(path):
        if path.exists() and not path.is_file():
            # A pipe or a device, such as /dev/stdout, must be written to and never replaced.
            yield path
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f"{_draft_name()}{target.suffix}")
        try:
            yield draft
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def staged_folder(folder: Path, stale: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a draft folder, whose entries move into `folder` if the block succeeds.

    Entries named in `stale` are removed even when the draft has none. Others are left alone.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give the name of a folder.")
    is_new = not folder.exists()
    work = folder / _draft_name()
    with _naming_failures(folder):
        try:
            (work / "new").mkdir(parents=True)
            yield work / "new"
            _swap_in(work / "new", folder, work / "old", stale)
        finally:
            shutil.rmtree(work, ignore_errors=True)
            if is_new and folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()


@contextmanager
def staged_once(folder: Path) -> Iterator[Path]:
    """Yield a path to make a folder at. It becomes `folder`, unless another process was quicker."""
    draft = folder.with_name(_draft_name())
    try:
        yield draft
        # A rename is all or nothing. Of two processes that race, the second finds the name taken.
        draft.rename(folder)
    except OSError:
        if not folder.is_dir():
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Keep other runs out. The system holds the lock, so it ends however this process does."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give the name of a folder.")
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    with _naming_failures(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            import fcntl

            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Closing is not enough if a model has forked a process that lives on.
            stack.callback(fcntl.flock, handle, fcntl.LOCK_UN)
        except BlockingIOError:
            raise InputError(
                f"Another evenhand run is using {folder}. Wait for it to end, or choose another "
                f"{option('--out')}."
            ) from None
        except (ImportError, OSError):
            pass  # Windows and some network disks have no such lock, and a lone run needs none.
        try:
            yield
        finally:
            with suppress(OSError):
                for each in missing:
                    each.rmdir()  # only if nothing was written


@contextmanager
def scratch_file(output: Path) -> Iterator[IO[bytes]]:
    """A nameless file on the output's disk, which is likelier than /tmp to have room."""
    with _naming_failures(output):
        folder = next(each for each in output.resolve().parents if each.exists())
        is_device = output.exists() and not output.is_file()
        with tempfile.TemporaryFile(dir=None if is_device else folder) as file:
            yield file


def refuse_replacing(
    path: Path, inputs: Iterable[str | Path | None], is_ours: bool, command: str
) -> None:
    """A command may replace what an earlier run of its own wrote, unless it also reads that."""
    if any(Path(source).resolve().is_relative_to(path.resolve()) for source in inputs if source):
        raise InputError(
            f"{path} is an input, and would be replaced. Choose another {option('--out')}."
        )
    if path.exists() and not is_ours:
        raise InputError(
            f"{path} would be replaced, and it is not part of an earlier `evenhand {command}` "
            f"run. Move it, or choose another {option('--out')}."
        )


def refuse_overwriting(outputs: Iterable[Path | None], inputs: Iterable[str | Path | None]) -> None:
    taken = {Path(source).resolve() for source in inputs if source}
    for path in filter(None, outputs):
        if path.resolve() in taken and not path.is_char_device():
            raise InputError(f"{path} is named twice, and would be overwritten. Choose another.")
        taken.add(path.resolve())


def require_writable(folder: Path) -> None:
    """Find out before long work, and not after it."""
    with staged_folder(folder):
        pass


def _swap_in(draft: Path, folder: Path, retired: Path, stale: Iterable[str]) -> None:
    retired.mkdir()
    fresh = sorted(entry.name for entry in draft.iterdir())
    replaced = [name for name in sorted({*fresh, *stale}) if os.path.lexists(folder / name)]
    moves = [(folder / name, retired / name) for name in replaced]
    moves += [(draft / name, folder / name) for name in fresh]
    try:
        for source, target in moves:
            source.rename(target)
    except BaseException:
        for source, target in reversed(moves):
            if os.path.lexists(target) and not os.path.lexists(source):
                target.rename(source)
        raise


def _draft_name() -> str:
    return f".evenhand-draft-{uuid.uuid4().hex[:12]}"


@contextmanager
def _naming_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = error.strerror or first_line(error)
        raise InputError(
            f"Cannot write {path}: {cause}. Choose a place that is writable and has room."
        ) from error


def cached_folder(cache: str, settings: dict[str, object], fill: Callable[[Path], None]) -> Path:
    """The folder for these settings. If there is none yet, `fill` writes it."""
    key = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]
    folder = cache_folder() / cache / key
    if folder.is_dir():
        return folder
    try:
        with staged_once(folder) as draft:
            draft.mkdir(parents=True)
            fill(draft)
    except OSError as error:
        raise InputError(
            f"Cannot write to the cache in {folder.parent}: "
            f"{error.strerror or first_line(error)}. Set EVENHAND_CACHE to a writable folder."
        ) from error
    return folder


def identity(source: str) -> object:
    """Return a model's cache key: its hub name, or its files' paths, sizes and change times."""
    path = Path(source).expanduser()
    if not path.exists():
        return source
    files = sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]
    return [[str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns] for file in files]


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
