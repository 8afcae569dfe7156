"""Which arguments and which results of two programs stand for the same thing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from explorer.analysis.arguments import slots
from explorer.dtypes import TOKEN
from explorer.hlo.ir import Module
from explorer.hlo.shapes import leaves
from explorer.xla.signatures import ResultName, Staged


class Program(NamedTuple):
    module: Module
    staged: Staged | None  # None for text


class ResultPairs(NamedTuple):
    pairs: list[tuple[int, int]] | None  # by their numbers among the arrays of each result; None if none can be made
    doubt: str = ""  # why a difference may only mean that the wrong arrays were paired
    gap: str = ""  # what is left out, so that agreement proves too little


class _Result(NamedTuple):
    number: int
    type: tuple[Any, str]
    path: tuple[Any, ...]


def shared_parameters(a: Program, b: Program) -> dict[int, int] | None:
    """For the numbers of b's parameters, those of a's. None if the two take different arguments.

    JAX drops the arguments that a function does not use, so two modules can look alike and take different ones.
    """
    if a.staged and b.staged:
        count = 1 + max([*a.staged.kept, *b.staged.kept], default=-1)
        if a.staged.types[:count] != b.staged.types[:count]:
            return None
        numbers = {slot: number for number, slot in enumerate(slots(a.module, a.staged)) if slot is not None}
        return {number: numbers[slot] for number, slot in enumerate(slots(b.module, b.staged)) if slot in numbers}
    first, second = ([_types(op.shape) for op in each.module.entry.parameters] for each in (a, b))
    return {number: number for number in range(len(first))} if first == second else None


def paired_results(a: Program, b: Program) -> ResultPairs:
    """By name where both have the same names, and else in order. What a library adds is set apart from the rest."""
    if not (a.staged and b.staged):
        first, second = (_results(each._replace(staged=None))[0] for each in (a, b))
        if len(first) != len(second):  # text that was made from the function has the library's additions too
            first, second = (_results(each)[0] for each in (a, b))
        return ResultPairs(_in_order(first, second))
    (first, first_state), (second, second_state) = _results(a), _results(b)
    pairs, doubt = _by_name(first, second), ""
    if pairs is None:
        if (pairs := _in_order(first, second)) is None:
            return ResultPairs(None)
        is_plain = all(_names(x) == _names(y) for x, y in zip(first, second))
        is_only_way = [x.type for x in first] == [y.type for y in second] and len({x.type for x in first}) == len(first)
        doubt = "" if is_plain or is_only_way else "a and b name their results differently"
    state = _by_name(first_state, second_state)
    if state is None:
        first_state, second_state = _changed(a.module, first_state), _changed(b.module, second_state)
        if [x.type for x in first_state] != [y.type for y in second_state]:
            return ResultPairs(pairs, doubt, "a and b update different state")
    return ResultPairs([*pairs, *(state or _in_order(first_state, second_state) or ())], doubt)


def result_types(program: Program) -> list[tuple[Any, str]]:
    return [result.type for result in _results(program)[0]]


def _types(shape: Any) -> list[tuple[Any, str]]:
    return [(leaf.dtype, str(leaf.dims)) for leaf in leaves(shape)]


def _results(program: Program) -> tuple[list[_Result], list[_Result]]:
    """Those that the function returns, and the new state of its models. The tokens of effects come before both."""
    types = _types(program.module.entry.root.shape)
    if not program.staged or len(program.staged.results) > len(types):
        return [_Result(number, each, ()) for number, each in enumerate(types)], []
    added = len(types) - len(program.staged.results)
    tokens = sum(dtype is TOKEN for dtype, _ in types[:added])
    references = [ResultName("state", (str(k),)) for k in range(added - tokens)]  # the new content of each jax.Ref
    named = list(enumerate([*program.staged.results, *references], tokens))
    returned, state = (
        [_Result(number, types[number], name.path) for number, name in named if name.role == role]
        for role in ("returned", "state")
    )
    return returned, state


def _names(result: _Result) -> list[str]:
    return [key for key in result.path if not key.isdigit()]


def _by_name(first: Sequence[_Result], second: Sequence[_Result]) -> list[tuple[int, int]] | None:
    numbers = {result.path: result.number for result in second}
    if len(numbers) != len(second) or sorted(result.path for result in first) != sorted(numbers):
        return None
    return [(result.number, numbers[result.path]) for result in first]


def _in_order(first: Sequence[_Result], second: Sequence[_Result]) -> list[tuple[int, int]] | None:
    return [(x.number, y.number) for x, y in zip(first, second)] if len(first) == len(second) else None


def _changed(module: Module, state: Sequence[_Result]) -> list[_Result]:
    """`nnx.jit` also returns the arrays that the function leaves as they are."""
    root = module.entry.root
    return [each for each in state if root.opcode != "tuple" or root.operands[each.number].opcode != "parameter"]
