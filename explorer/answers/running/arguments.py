"""The arguments of a run: those that the user gave, and made-up ones for the rest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from explorer.reference.made_up import Partner, complete_arguments
from explorer.runtime.compilation import Compilation

_MOST_NAMES = 4


class Arguments(NamedTuple):
    values: list[Any]  # one for each parameter
    made_up: str  # what the user did not give, in words; empty if nothing


def complete(compilation: Compilation, arguments: Sequence[Any] = (), partner: Partner | None = None) -> Arguments:
    """Every run of an answer starts here. What is made up also suits the `partner`."""
    values = complete_arguments(compilation.module, arguments, compilation.options.replicas, partner)
    return Arguments(values, what_is_made_up(compilation, arguments))


def what_is_made_up(compilation: Compilation, arguments: Sequence[Any]) -> str:
    parameters = enumerate(compilation.module.entry.parameters)
    names = [parameter.name for k, parameter in parameters if k >= len(arguments) or arguments[k] is None]
    if len(names) > _MOST_NAMES:
        names = [f"{len(names)} arguments"]
    if compilation.needs_made_up_constants:
        names.append("the constants that the text leaves out")
    return ", ".join(names)


def made_up_notes(made_up: str) -> list[str]:
    return [f"Made-up data: {made_up}."] if made_up else []
