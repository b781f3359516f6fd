"""The settings file: TOML whose keys are the flags' names, shared or in a command's table."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

from evenhand.errors import InputError, first_line, listing, shorten
from evenhand.options import SETTINGS_FILE, Interface, Option

_DECLARED_IN = ("evenhand.workflows.options", "evenhand.papers.options")
# One of our own models or methods, with numbers for options. It names no file, code or address.
_BUILT_IN_SPEC = re.compile(r"[a-z-]+(, ?[a-z_-]+ ?= ?([\d.e+-]+|true|false))*")


@dataclass(frozen=True)
class Settings:
    """What a file sets for one run."""

    values: dict[str, Any]
    """By keyword."""
    offered: frozenset[str]
    """The flags to pass over if they cannot apply: shared keys, and alternatives to typed flags."""
    summary: str


def read_settings(
    named: str | Path | None, command: Interface, given: Sequence[Option]
) -> Settings:
    """From the file that was `named`, or else from the current folder's.

    The options that were `given` win over the command's table, and that wins over the shared keys.
    """
    path = SETTINGS_FILE if named is None else Path(named).expanduser()
    tables = dict(_tables_in(_parsed(path)))
    _check_keys(path, tables)
    takes, stronger = _by_key(command), list(given)
    values, used, offered = {}, [], set()
    for name in (command.name, ""):
        table = {
            key: takes[key]
            for key in tables.get(name, {})
            if key in takes and (name or takes[key][1].is_shared)
        }
        outranking, beside = list(stronger), {option.flag for _, option in table.values()}
        for key, (keyword, option) in table.items():
            if _is_overridden(option, outranking, beside):
                continue
            values[keyword] = _value(path, key, tables[name][key], option)
            if named is None:
                _require_harmless(path, key, values[keyword], option)
            used.append(key)
            stronger.append(option)
            if not name or any(each.flag in option.replaces for each in outranking):
                offered.add(option.flag)
    summary = f"Settings from {path}: {listing(used, 50) or 'none for this run'}."
    if unused := [key for key in tables[""] if key not in takes or not takes[key][1].is_shared]:
        summary += f" Shared keys that {command.name} does not take: {listing(unused, 50)}."
    return Settings(values, frozenset(offered), summary)


def _is_overridden(option: Option, stronger: Sequence[Option], beside: set[str]) -> bool:
    """`beside` has the flags that its own table sets."""
    if any(option.flag in (each.flag, *each.replaces) for each in stronger):
        return True
    # A threshold for a column of scores says nothing about a model's scale.
    own = beside.intersection(option.belongs_to)
    return bool(own) and any(each.flag in set(option.belongs_to) - own for each in stronger)


def _parsed(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"Cannot read the settings in {path}: {error.strerror}. Check the file's name."
        ) from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not in UTF-8, as TOML must be. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {first_line(error)}. Text goes in quotes, as in "
            '`group = "community"`, and a Windows path in single quotes.'
        ) from error


def _tables_in(table: Mapping[str, Any], name: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Each table's own keys. The shared ones are under "", and [a.b] is under "a b"."""
    own = {key: value for key, value in table.items() if not isinstance(value, dict)}
    # [generate.train] implies a table [generate], which is no command.
    if own or not (name and table):
        yield name, own
    for key in (key for key in table if key not in own):
        yield from _tables_in(table[key], f"{name} {key}".strip())


def _by_key(command: Interface) -> dict[str, tuple[str, Option]]:
    """Each key that the command takes, with its keyword and its option."""
    return {
        prefix + option.flag.removeprefix("--"): (keyword, option)
        for keyword, option in command.options.items()
        if not option.is_argument and keyword != "config"
        for prefix in (("", "no-") if option.kind is bool else ("",))
    }


def _check_keys(path: Path, tables: Mapping[str, Mapping[str, Any]]) -> None:
    """All of them, and not only this command's, so that a mistake shows at the first run."""
    commands = {
        each.name: _by_key(each)
        for module in _DECLARED_IN
        for each in vars(import_module(module)).values()
        if isinstance(each, Interface) and "config" in each.options
    }
    shared = {key for keys in commands.values() for key, (_, o) in keys.items() if o.is_shared}
    for name, table in tables.items():
        if name and name not in commands:
            raise InputError(
                f"{path} has a table {_header(name)}, and there is no such command. The nearest "
                f"is {_header(_nearest(name, commands))}."
            )
        known = commands[name] if name else shared
        for key in (key for key in table if key not in known):
            where = f"under {_header(name)}" if name else "among its shared keys"
            owners = [_header(each) for each, keys in commands.items() if key in keys]
            raise InputError(
                f'{path} has an unknown key "{shorten(key)}" {where}. The nearest is '
                f'"{_nearest(key, known)}".'
                + (f" Or move it under a command that takes it: {listing(owners)}." * bool(owners))
            )


def _header(command: str) -> str:
    return f"[{shorten(command).replace(' ', '.')}]"


def _nearest(name: str, known: Iterable[str]) -> str:
    return difflib.get_close_matches(name.lower(), sorted(known), n=1, cutoff=0)[0]


def _value(path: Path, key: str, value: Any, option: Option) -> Any:
    if option.kind is bool:
        if not isinstance(value, bool):
            raise InputError(
                f'In {path}, "{key}" is a switch. Write true or false, without quotes.'
            )
        return value != key.startswith("no-")
    items = value if isinstance(value, list) else [value]
    takes_many = option.repeats or option.has_commas
    if any(isinstance(each, list | dict) for each in items) or not (takes_many or len(items) == 1):
        wanted = "a value, or a list of values" if takes_many else "one value"
        raise InputError(f'In {path}, "{key}" is {shorten(str(value))}. Give it {wanted}.')
    try:
        return option.read(
            [str(each).lower() if each is bool(each) else str(each) for each in items]
        )
    except InputError as error:
        raise InputError(f"In {path}, {str(error).removeprefix('--')}") from None


def _require_harmless(path: Path, key: str, value: Any, option: Option) -> None:
    """A file that was only found may have come with a download, or with a pull request."""
    values = value if isinstance(value, list) else [value]
    if option.metavar.startswith("SPEC") and all(map(_BUILT_IN_SPEC.fullmatch, values)):
        return
    if option.needs_consent and value is not False:
        risk = "can run code, or choose where texts or keys are sent"
    elif option.metavar in ("FILE", "DIR", "PATH") and _leaves_the_folder(Path(value)):
        risk = "leads out of this folder, or into a hidden part of it"
    elif key in ("json", "html") and Path(value).suffix.lower() != f".{key}":
        risk = "would replace a file of another kind"
    else:
        return
    raise InputError(
        f'{path} sets "{key}", which {risk}. A file that was found, and not named, may not do '
        f"that. If you trust it, pass --config {path}. Or pass {option.flag} yourself."
    )


def _leaves_the_folder(path: Path) -> bool:
    """By its name, or through a link at it or inside it."""
    if any(part.startswith((".", "~")) for part in path.parts):
        return True
    inside = path.rglob("*") if path.is_dir() else ()
    return not all(each.resolve().is_relative_to(Path.cwd()) for each in chain([path], inside))
