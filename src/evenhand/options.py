"""Each option is declared once, and serves Python, the command line and settings files.

An option is an `Annotated` type in a TypedDict. An `Interface` joins a command's options, and gives
its Python function a signature, defaults and a "Parameters" section. `cli/` builds the flags from
it. The options for reading rows are in `data/spec.py`, and each command's own are in
`workflows/options.py` and `papers/options.py`.
"""

import inspect
import operator
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from pkgutil import resolve_name
from typing import (
    Annotated,
    Any,
    ParamSpec,
    Protocol,
    Required,
    TypedDict,
    TypeVar,
    get_args,
    get_origin,
)

from evenhand.context import holding
from evenhand.errors import InputError, shorten
from evenhand.spelling import keyword_for, keywords

P = ParamSpec("P")
R = TypeVar("R")

SETTINGS_FILE = Path("evenhand.toml")
MAX_SEED = 2**32 - 1
_WANTED = {int: "a whole number", float: "a number"}
_PYTHON_TYPES = {bool: "bool", int: "int", float: "float", Path: "path", str: "str"}
_FLAG_IN_HELP = re.compile(r"(--[a-z-]+)(?:=([\w-]+))?")

_offered: ContextVar[frozenset[str]] = ContextVar("offered", default=frozenset())
"""The flags whose values a settings file offers, for use only where they apply."""


@dataclass(frozen=True)
class Option:
    usage: str
    """"--label COL", "--trust" for a switch, or "DATA" for an argument without a flag."""
    help: str
    """For both kinds of user. In Python's docs, a flag in it becomes its keyword."""
    heading: str = "Options"
    default: Any = None
    repeats: bool = False
    """It may be given several times."""
    has_commas: bool = False
    """One value may list several, as in "a,b"."""
    python_type: str = ""
    """For Python's docs, where it takes more than the command line can give."""
    python_help: str = ""
    replaces: tuple[str, ...] = ()
    """The flags that it is an alternative to, and so overrides in a settings file."""
    belongs_to: tuple[str, ...] = ()
    """Flags for a classifier. A settings file's value is for the one that stands beside it."""
    is_shared: bool = True
    """False if other commands mean something else by the same flag. A settings file then gives
    it only in the command's own table."""
    needs_consent: bool = False
    """It can run code, or choose where texts or keys go. Only a named settings file may set it."""
    is_required: bool = False
    is_required_as_flag: bool = False
    """A command needs it, though Python can do without."""
    kind: type = str
    """What a flag's text is read as. It follows from the annotation."""

    @classmethod
    def of(cls, hint: Any) -> "Option":
        if get_origin(hint) is Required:
            return replace(cls.of(get_args(hint)[0]), is_required=True)
        base, declared = get_args(hint)
        kinds = get_args(base) or (base,)
        kind = next((each for each in _PYTHON_TYPES if each in kinds), str)
        return replace(declared, kind=kind)  # type: ignore[no-any-return]

    @property
    def flag(self) -> str:
        return self.usage.partition(" ")[0]

    @property
    def metavar(self) -> str:
        return self.usage.partition(" ")[2]

    @property
    def is_argument(self) -> bool:
        return not self.usage.startswith("--")

    @property
    def is_column(self) -> bool:
        """It names columns or, in Python, may hold their values."""
        return self.metavar.startswith("COL")

    def read(self, texts: Sequence[str]) -> Any:
        """Its value, from each text that it was given. Unless it repeats, the last wins."""
        texts = texts if self.repeats else texts[-1:]
        if self.has_commas:
            texts = [part.strip() for text in texts for part in text.split(",") if part.strip()]
        values = [self._read_one(text) for text in texts]
        return values if self.repeats or self.has_commas else values[0]

    def _read_one(self, text: str) -> Any:
        try:
            return self.kind(text)
        except ValueError:
            raise InputError(
                f'{self.flag} cannot be "{shorten(text)}". Pass {_WANTED[self.kind]}.'
            ) from None

    def type_in_words(self) -> str:
        if self.python_type:
            words = self.python_type
        elif "|" in self.metavar:
            words = " or ".join(f'"{choice}"' for choice in self.metavar.split("|"))
        else:
            words = "column" if self.is_column else _PYTHON_TYPES[self.kind]
            words += ", or several" * (self.repeats or self.has_commas)
        if self.default is not None:
            return f"{words}, default {self.default!r}".replace("'", '"')
        return words if self.is_required else f"{words}, optional"


class Interface:
    """All that a command, and the Python function behind it, take.

    `keywords` is the TypedDict of the function's keyword-only options. `positional` has the rest of
    its parameters, in order. `command_line` has what only the command takes, such as `--json`.
    """

    def __init__(
        self,
        name: str,
        keywords: type,
        command_line: Mapping[str, Any] | None = None,
        /,
        **positional: Any,
    ) -> None:
        self.name = name
        self._positional = tuple(positional)
        self.python = _options_in(positional | keywords.__annotations__)
        self.options = self.python | _options_in(command_line or {})

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        """Decorate the public function. It receives every option, with the defaults filled in."""
        signature = inspect.Signature(
            [*map(self._parameter, self.python)],
            return_annotation=inspect.signature(function).return_annotation,
        )
        call: Callable[..., R] = function

        @wraps(function)
        def checked(*arguments: P.args, **named: P.kwargs) -> R:
            try:
                given = signature.bind_partial(*arguments, **named).arguments
            except TypeError as error:
                raise TypeError(f"{function.__name__}() {error}") from None
            with self.spelled(), self.configured(given) as options:
                return call(**{keyword: options[keyword] for keyword in self.python})

        vars(checked)["__signature__"] = signature
        checked.__doc__ = self._documented(inspect.getdoc(function) or "")
        return checked

    @contextmanager
    def spelled(self) -> Iterator[None]:
        """Errors name each option by this function's keyword for it."""
        with keywords(**{keyword: each.flag for keyword, each in self.python.items()}):
            yield

    @contextmanager
    def configured(
        self, given: Mapping[str, Any], announce: Callable[[str], None] | None = None
    ) -> Iterator[dict[str, Any]]:
        """Every option's value: as given, or else from the settings file, or else its default.

        Only the command line looks for a file that was not named, and it passes `announce` to
        say what it read.
        """
        values = {keyword: each.default for keyword, each in self.options.items()}
        offered = _offered.get()
        named = given.get("config")
        if named is not None or (announce and SETTINGS_FILE.is_file()):
            chosen = [self.options[keyword] for keyword, each in given.items() if each is not None]
            found = resolve_name("evenhand.settings:read_settings")(named, self, chosen)
            values |= found.values
            offered |= found.offered
            if announce:
                announce(found.summary)
        for keyword, value in given.items():
            values[keyword] = values[keyword] if value is None else value
        for keyword, each in self.options.items():
            is_required = each.is_required or (announce and each.is_required_as_flag)
            if is_required and values[keyword] is None:
                raise InputError(f"{keyword_for(each.usage)} is missing. {each.help}")
        if "config" in values:
            # A command passes its options on to its function, which must not read the file again.
            values["config"] = None
        with holding(_offered, offered):
            yield values

    def _parameter(self, keyword: str) -> inspect.Parameter:
        kinds, declared = inspect.Parameter, self.python[keyword]
        kind = kinds.POSITIONAL_OR_KEYWORD if keyword in self._positional else kinds.KEYWORD_ONLY
        default = kinds.empty if declared.is_required else declared.default
        return inspect.Parameter(keyword, kind, default=default)

    def _documented(self, docstring: str) -> str:
        by_flag = {each.flag: keyword for keyword, each in self.python.items()}

        def as_keyword(found: re.Match[str]) -> str:
            keyword = by_flag.get(found[1], found[1][2:].replace("-", "_"))
            return f'`{keyword}="{found[2]}"`' if found[2] else f"`{keyword}`"

        lines = ["Parameters", "----------"]
        for keyword, each in self.python.items():
            words = _FLAG_IN_HELP.sub(as_keyword, f"{each.help} {each.python_help}")
            lines.append(f"{keyword} : {each.type_in_words()}")
            lines += textwrap.wrap(
                words, 88, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False
            )
        return docstring.replace("\nReturns\n", "\n" + "\n".join(lines) + "\n\nReturns\n", 1)


def _options_in(hints: Mapping[str, Any]) -> dict[str, Option]:
    return {keyword: Option.of(hint) for keyword, hint in hints.items()}


def refuse_inapplicable(flag: str, message: str) -> None:
    """Refuse an option that cannot apply to this run.

    A shared key of a settings file is there for whichever runs can use it, so it is let through,
    and the caller must then leave it unused.
    """
    if flag not in _offered.get():
        raise InputError(message)


class RandomSource(Protocol):
    """numpy's RandomState and Generator."""

    def bytes(self, length: int, /) -> bytes: ...


def as_seed(seed: int | RandomSource | None) -> int:
    """A whole number, or one drawn from a numpy RandomState or Generator, which moves it on."""
    if draw := getattr(seed, "bytes", None):
        # 31 bits leave room for the seeds of later runs, which count up from this one.
        return int.from_bytes(draw(4)) >> 1
    try:
        return operator.index(0 if seed is None else seed)  # type: ignore[arg-type]
    except TypeError:
        raise InputError(
            f"The seed is {seed!r}. Pass a whole number, or a numpy RandomState."
        ) from None


def check_seed(seed: int) -> None:
    if not 0 <= seed <= MAX_SEED:
        raise InputError(f"The seed is {seed}. Pass a whole number from 0 to {MAX_SEED:,}.")


Seed = Annotated[
    int | RandomSource | None,
    Option(
        "--seed N",
        "The same rows and the same seed give the same result.",
        default=0,
        python_type="int, RandomState or Generator",
    ),
]


class SettingsOptions(TypedDict, total=False):
    config: Annotated[
        str | Path | None,
        Option(
            "--config FILE",
            "A TOML file of settings, for the options that are not given. Without it, a command "
            "reads evenhand.toml if the current folder has one.",
            "Settings",
            python_help="A Python function reads only a file that is named here.",
        ),
    ]
