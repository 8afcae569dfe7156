"""What a function's call donates, and the same program with other arguments donated, as `what_if` asks for it."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import takewhile
from typing import Any

from explorer.base.dtypes import TOKEN
from explorer.base.errors import did_you_mean
from explorer.hlo import donation
from explorer.hlo.ir import Module, PassedArguments
from explorer.hlo.shapes import leaves
from explorer.runtime.compilation import CompilerSettings
from explorer.xla import jaxlib_api
from explorer.xla.options import OptionError, XlaOptions
from explorer.xla.signatures import StagedFunction

DONATION = _NUMBERS, _NAMES = "donate_argnums", "donate_argnames"
"""The settings that say what is donated. They are no options of XLA's."""
Donation = Mapping[str, tuple[Any, ...]]


def passed_arguments(function: StagedFunction, module: Module) -> PassedArguments | None:
    """Of a Lowered or a Compiled. None if its parameters cannot be matched with the function's arrays."""
    stage, parameters = function.stage, module.entry.parameters
    tokens = len(list(takewhile(lambda op: [leaf.dtype for leaf in leaves(op.shape)] == [TOKEN], parameters)))
    given = jaxlib_api.jax().tree.leaves(stage.args_info)
    if tokens + len(function.kept) != len(parameters) or max(function.kept, default=-1) >= len(given):
        return None
    # A jitted function's own tree has a None for each static argument, and a plain function's for each such leaf.
    own: Any = function.traced and function.traced.structure
    tree = own if getattr(own, "num_leaves", None) == len(given) else stage.in_tree
    positional = tree.children()[0].children()
    positions = [position for position, each in enumerate(positional) for _ in range(each.num_leaves)]
    return PassedArguments(
        [*[None] * tokens, *(positions[k] if k < len(positions) else None for k in function.kept)],
        counts_static=function.traced is not None and function.held.isdisjoint(range(len(positions))),
        donated=[number for number, k in enumerate(function.kept, tokens) if given[k].donated],
    )


def parse_donation(given: Mapping[str, object]) -> Donation:
    parsed = {}
    for name, kind, wanted in ((_NUMBERS, int, "a number from 0"), (_NAMES, str, "a name")):
        if (value := given.get(name)) is not None:
            items: list[Any] = list(value) if isinstance(value, list | tuple | set | range) else [value]
            if not all(type(item) is kind and not str(item).startswith("-") for item in items):
                raise OptionError(f"{name} must be {wanted} or a list of them, not {value!r:.80}")
            parsed[name] = tuple(sorted(set(items)))
    return parsed


def apart(settings: CompilerSettings) -> tuple[Donation, XlaOptions]:
    """Those that say what is donated, and XLA's options."""
    wanted = {name: settings[name] for name in DONATION if name in settings}
    return wanted, {name: value for name, value in settings.items() if name not in wanted}


def donating_module(module: Module, wanted: Donation, is_sharded: bool) -> Module:
    """Itself if nothing is wanted."""
    if not wanted:
        return module
    arguments, donors = donation.arguments_of(module), set[int]()
    for name in wanted.get(_NAMES, ()):
        if not (named := [each for each in arguments if each.name == name]):
            hint = did_you_mean(name, [each.name for each in arguments])
            raise OptionError(f"{module.name} reads no array argument {name!r}", hint=hint)
        donors.update(*(each.parameters for each in named))
    numbered = {each.position: each for each in arguments if each.position is not None}
    for position in wanted.get(_NUMBERS, ()):
        if position not in numbered:
            known = ", ".join(f"{number} ({each.name})" for number, each in list(numbered.items())[:10])
            hint = f"It reads {known}." if known else "No positions are known, so give donate_argnames."
            raise OptionError(f"{module.name} reads no array argument at position {position}", hint=hint)
        donors.update(numbered[position].parameters)
    return donation.donating(module, sorted(donors), is_sharded)


def donating_lowered(lowered: Any, module: Module) -> Any:
    """A copy that donates as `module`, its HLO, now says."""
    return jaxlib_api.with_donations(lowered, donation.aliases(module), donation.donated(module))
