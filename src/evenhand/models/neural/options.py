"""Checks on the options that the neural trainers share."""

from evenhand.errors import InputError


def require_not_negative(options: object, *names: str) -> None:
    for name in names:
        if (value := getattr(options, name)) < 0:
            raise InputError(f"The option {name}={value} must be zero or more.")


def require_share(options: object, name: str) -> None:
    if not 0 <= (value := getattr(options, name)) < 1:
        raise InputError(f"The option {name}={value} must be at least 0 and below 1.")
