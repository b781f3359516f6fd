"""Turns an `Interface` into a command: its flags, its help, and the settings file behind them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import click

from evenhand.cli.console import say, warn
from evenhand.context import holding
from evenhand.errors import shorten
from evenhand.options import Interface, Option
from evenhand.spelling import caller_warnings


class Command(click.Command):
    """click only splits the words. Each option reads its own, as it does in a settings file."""

    def __init__(self, interface: Interface, run: Callable[..., None]) -> None:
        self.interface, self.run = interface, run
        parameters = [_parameter(keyword, each) for keyword, each in interface.options.items()]
        super().__init__(run.__name__, params=parameters, help=run.__doc__)

    def invoke(self, ctx: click.Context) -> None:
        options, given, warnings = self.interface.options, {}, []
        for keyword, typed in ctx.params.items():
            option = options[keyword]
            if option.is_argument and not option.repeats:
                given[keyword] = None if typed is None else option.read([typed])
            elif typed:
                given[keyword] = typed[-1] if option.kind is bool else option.read(typed)
                warnings += [_repeated(option, typed)] * (len(typed) > 1 and not option.repeats)
        warn(warnings)
        with (
            holding(caller_warnings, tuple(warnings)),
            self.interface.configured(given, announce=say) as values,
        ):
            self.run(**values)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict[str, list[tuple[str, str]]](list, Arguments=[], Options=[])
        for option in self.interface.options.values():
            sections["Arguments" if option.is_argument else option.heading].append(_help(option))
        sections["Settings"] = sections.pop("Settings")
        sections["Settings"].append(("-h, --help", "Show this message and exit."))
        for heading in filter(sections.get, sections):
            with formatter.section(heading):
                formatter.write_dl(sections[heading])


def command(interface: Interface) -> Callable[[Callable[..., None]], Command]:
    """Make a command of a function, with its name and its docstring. It receives every option."""
    return lambda run: Command(interface, run)


def _parameter(keyword: str, option: Option) -> click.Parameter:
    if option.is_argument:
        is_required, count = not option.usage.startswith("["), -1 if option.repeats else 1
        return click.Argument([keyword], metavar=option.usage, required=is_required, nargs=count)
    if option.kind is bool:
        flags = f"{option.flag}/{_negated(option)}"
        return click.Option([flags, keyword], multiple=True, default=())
    return click.Option([option.flag, keyword], multiple=True)


def _negated(option: Option) -> str:
    """Every switch has one, so that a flag can win over a settings file."""
    return f"--no-{option.flag.removeprefix('--')}"


def _help(option: Option) -> tuple[str, str]:
    words = option.help + " Repeatable." * (option.repeats and not option.is_argument)
    if option.default is True:
        return f"{option.flag} / {_negated(option)}", f"{words}  [default: {option.flag}]"
    if option.is_required_as_flag or (option.is_required and not option.is_argument):
        words += "  [required]"
    elif option.default is not None and option.kind is not bool:
        defaults = option.default if option.has_commas else [option.default]
        words += f"  [default: {','.join(map(str, defaults))}]"
    return option.usage, words


def _repeated(option: Option, typed: Sequence[Any]) -> str:
    flags, used = option.flag, f'{option.flag} "{shorten(str(typed[-1]), 200)}"'
    if option.kind is bool:
        flags += f" or {_negated(option)}" * (not all(typed))
        used = option.flag if typed[-1] else _negated(option)
    return f"{flags} was given {len(typed)} times, and only the last was used: {used}."
