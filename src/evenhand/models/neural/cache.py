"""Folders in the user's cache for slow work, such as word vectors and trained guides."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path

from evenhand.errors import InputError, first_line
from evenhand.io.files import cache_folder


def cached_folder(cache: str, settings: dict[str, object], fill: Callable[[Path], None]) -> Path:
    """The folder for these settings. If there is none yet, `fill` writes it."""
    key = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]
    folder = cache_folder() / cache / key
    if folder.is_dir():
        return folder
    draft = folder.with_name(f".draft-{uuid.uuid4().hex}")
    try:
        draft.mkdir(parents=True)
        fill(draft)
        # A rename is all or nothing. Of two processes that race, the second finds the name taken.
        draft.rename(folder)
    except OSError as error:
        if not folder.is_dir():
            raise InputError(
                f"Cannot write to the cache in {folder.parent}: "
                f"{error.strerror or first_line(error)}. Set EVENHAND_CACHE to a writable folder."
            ) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return folder


def identity(source: str) -> object:
    """Return a model's cache key: its hub name, or its files' paths, sizes and change times."""
    path = Path(source).expanduser()
    if not path.exists():
        return source
    files = (
        sorted(entry for entry in path.iterdir() if entry.is_file()) if path.is_dir() else [path]
    )
    return [[str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns] for file in files]
