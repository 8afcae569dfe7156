"""A command for each row of the table of answers, with the flags that its function's signature calls for."""

from __future__ import annotations

import inspect
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from inspect import Parameter
from typing import Any

from explorer.answers.kernels import list_of_kernels
from explorer.answers.table import ANSWERS
from explorer.api.trace import exploration_of
from explorer.base.tables import Displayed, as_text, shortened
from explorer.cli.commands import open_trace, warn
from explorer.cli.inputs import arguments_from
from explorer.cli.terminal import complain, say, say_json, with_flags, working

Function = Callable[..., Any]
_MOST_ROWS = 100


def numbers(text: str) -> list[int]:
    return [int(part) for part in text.split(",") if part]


def named_numbers(text: str) -> dict[str, int]:
    return {name.strip(): int(number) for name, number in (part.split("=") for part in text.split(","))}


# By a parameter's annotation: what reads it, and how the help shows it. Any other is taken as text.
_FORMS: dict[str, tuple[Function, str]] = {
    "int": (int, "N"),
    "float": (float, "X"),
    "int | Sequence[int]": (numbers, "I,J"),
    "Mapping[str, int]": (named_numbers, "NAME=N,NAME=N"),
}


def answer_commands() -> Iterator[tuple[str, str, Function]]:
    """The name of each, the first sentence of its description, and its function."""
    for name, (function, has_command) in ANSWERS.items():
        if has_command:
            sentence = " ".join((function.__doc__ or "").split()).partition(". ")[0].removesuffix(".").replace("`", "")
            yield name.replace("_", "-"), re.sub(r"^[A-Z][a-z]", lambda start: start[0].lower(), sentence), function


def add_answer_flags(parser: ArgumentParser, function: Function) -> None:
    """Its first parameter, and any that it needs, follow the file. The others are flags."""
    parser.set_defaults(job=_answer, function=function)
    for number, parameter in enumerate(_parameters(function)):
        name, default, flag = parameter.name, parameter.default, f"--{parameter.name.replace('_', '-')}"
        annotation = inspect.formatannotation(parameter.annotation).strip("'")
        read, form = _FORMS.get(annotation.removesuffix(" | None"), (str, name.upper()))
        purpose = f"as for trace.{function.__name__}()"
        if default is False:
            parser.add_argument(flag, action="store_true", help=purpose)
        elif default is Parameter.empty:
            parser.add_argument(name, type=read, metavar=name.upper(), help=purpose)
        elif number == 0 and read is str and parameter.kind is not Parameter.KEYWORD_ONLY:
            parser.add_argument(name, nargs="?", default=default, metavar=form, help=purpose)
        else:
            parser.add_argument(flag, type=read, default=default, metavar=form, help=purpose)


def _parameters(function: Function) -> list[Parameter]:
    """`--target` and `--inputs` go to the trace, whose own are then an answer's defaults."""
    _, *parameters = inspect.signature(function).parameters.values()
    return [each for each in parameters if each.name != "target" and each.kind is not Parameter.VAR_POSITIONAL]


def _answer(flags: Namespace) -> int:
    trace = open_trace(flags.file, flags)
    exploration = exploration_of(trace)
    if flags.inputs:
        exploration = exploration.with_arguments(arguments_from(flags.inputs, trace.module, flags.raw_inputs))
    warn(trace, shows_costs=flags.command in ("summary", "findings", "memory", "collectives"))
    with working(f"Finding {flags.command}"):
        found = flags.function(exploration, **{p.name: getattr(flags, p.name) for p in _parameters(flags.function)})
    _print(found, flags.json)
    return 0


def kernels(flags: Namespace) -> int:
    """No row of the table of answers, since `trace.kernels` is the record's own list."""
    warn(trace := open_trace(flags.file, flags), shows_costs=True)
    _print(list_of_kernels(exploration_of(trace)), flags.json)
    return 0


def _print(found: object, as_json: bool) -> None:
    if as_json:
        for note in getattr(found, "notes", ()) if isinstance(found, list) else ():  # a list has no place for them
            complain(with_flags(note), "dim")
        say_json(found)
    elif isinstance(found, Displayed):
        say(as_text(shortened(found.sections(), _MOST_ROWS, ", which --json has"), wraps_sentences=True))
    else:
        say(str(found).rstrip("\n"))
