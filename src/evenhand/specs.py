"""Specs, `NAME[,key=value...]`, which choose and configure models and methods."""

import dataclasses
import math
import re
import types
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeVar, Union, get_args, get_origin, get_type_hints

from evenhand.errors import InputError, listing

T = TypeVar("T")

# Only a comma before `key=` starts an option, so that paths and group names may hold commas.
_OPTION_START = re.compile(r",\s*(?=[\w-]+\s*=)")
_SWITCHES = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_WANTED = {bool: "true or false", int: "a whole number", float: "a number"}


@dataclass(frozen=True)
class Spec:
    name: str
    options: Mapping[str, str]

    @classmethod
    def parse(cls, text: str) -> Self:
        name, *pairs = _OPTION_START.split(text.strip())
        options: dict[str, str] = {}
        for pair in pairs:
            key, _, value = (part.strip() for part in pair.partition("="))
            key = key.replace("-", "_")
            if key in options:
                raise InputError(f'"{text}" sets {key} twice. Keep one.')
            options[key] = value
        return cls(name.strip(), options)

    def __str__(self) -> str:
        return ",".join([self.name, *(f"{key}={value}" for key, value in self.options.items())])

    def plus(self, options: Mapping[str, str]) -> Self:
        return dataclasses.replace(self, options={**self.options, **options})

    def build(self, kind: type[T], **fixed: object) -> T:
        """Make the dataclass `kind`, reading each option as its field's type."""
        hints = get_type_hints(kind)
        fields = dataclasses.fields(kind)  # type: ignore[arg-type]
        known = [field.name for field in fields if field.init and field.name not in fixed]
        values = {}
        for key, text in self.options.items():
            if key not in known:
                offer = f"Its options are: {listing(known, 30)}." if known else "It takes none."
                raise InputError(f'{self.name} has no option "{key}". {offer}')
            values[key] = self._read(key, text, hints[key])
        return kind(**fixed, **values)

    def _read(self, key: str, text: str, hint: Any) -> object:
        if get_origin(hint) in (Union, types.UnionType):
            hint = next(option for option in get_args(hint) if option is not type(None))
        if get_origin(hint) is Literal:
            if text in get_args(hint):
                return text
            wanted = f"one of: {listing(get_args(hint))}"
        else:
            try:
                value = _SWITCHES[text.lower()] if hint is bool else hint(text)
            except (KeyError, ValueError):
                value = None
            if value is not None and (hint is not float or math.isfinite(value)):
                return value
            wanted = _WANTED[hint]
        raise InputError(f'{self.name} cannot use {key}="{text}". It must be {wanted}.')


def require_positive(options: object, *names: str) -> None:
    """Refuse an option that is set to zero or less."""
    for name in names:
        value = getattr(options, name)
        if value is not None and value <= 0:
            raise InputError(f"The option {name}={value} must be above zero.")


def require_not_negative(options: object, *names: str) -> None:
    for name in names:
        if (value := getattr(options, name)) < 0:
            raise InputError(f"The option {name}={value} must be zero or more.")


def require_fraction(options: object, name: str) -> None:
    if not 0 <= (value := getattr(options, name)) < 1:
        raise InputError(f"The option {name}={value} must be at least 0 and below 1.")


def require_share(options: object, *names: str) -> None:
    for name in names:
        value = getattr(options, name)
        if value is not None and not 0 < value < 1:
            raise InputError(f"The option {name}={value} must be above 0 and below 1.")
