"""Which arguments and which results of two programs stand for the same thing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from explorer.base.dtypes import TOKEN
from explorer.hlo.ir import Instruction, Module
from explorer.hlo.shapes import leaves
from explorer.sources.arguments import slots
from explorer.xla.signatures import ResultName, StagedFunction


class ComparedProgram(NamedTuple):
    module: Module
    staged: StagedFunction | None  # None for text


class ResultPairs(NamedTuple):
    pairs: list[tuple[int, int]] | None  # by their numbers among the arrays of each result; None if none can be made
    doubt: str = ""  # why a difference may only mean that the wrong arrays were paired
    gap: str = ""  # what is left out, so that agreement proves too little


class _Result(NamedTuple):
    number: int
    type: tuple[Any, str]
    path: tuple[Any, ...]
    replaces: tuple[int, ...] = ()


def shared_parameters(a: ComparedProgram, b: ComparedProgram) -> dict[int, int] | None:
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


def paired_results(a: ComparedProgram, b: ComparedProgram) -> ResultPairs:
    """By name where both have the same names, and else in order. What a library adds is set apart from the rest."""
    if not (a.staged and b.staged):
        first, second = (_results(each._replace(staged=None))[0] for each in (a, b))
        if len(first) != len(second):  # text that was made from the function has the library's additions too
            first, second = (_results(each)[0] for each in (a, b))
        return ResultPairs(_in_order(first, second))
    (first, first_state), (second, second_state) = _results(a), _results(b)
    pairs, doubt, gap = _by_name(first, second), "", ""
    if pairs is None:
        if (pairs := _in_order(first, second)) is None:
            return ResultPairs(None)
        is_plain = all(_names(x) == _names(y) for x, y in zip(first, second))
        is_only_way = [x.type for x in first] == [y.type for y in second] and len({x.type for x in first}) == len(first)
        doubt = "" if is_plain or is_only_way else "a and b name their results differently"
        if _is_displaced(first, second, b.staged) or _is_displaced(second, first, a.staged):
            doubt = gap = "a and b return their arrays in different places"
    state, is_whole = _paired_state(a, b) if shared_parameters(a, b) is not None else (None, False)
    if state is None:
        state = _by_name(first_state, second_state)
        is_whole = state is not None
    pairs = list(dict.fromkeys([*pairs, *(state or ())]))
    return ResultPairs(pairs, doubt, gap or ("" if is_whole else "a and b may update different state"))


def _is_displaced(ours: Sequence[_Result], theirs: Sequence[_Result], staged: StagedFunction) -> bool:
    """Whether the other side has None, or another array than its partner in order, in the place of one of ours."""
    nones, named = set(staged.results.nones), {result.path for result in theirs if _names(result)}
    return any(
        x.path != y.path and (x.path in named or any(x.path[:k] in nones for k in range(len(x.path) + 1)))
        for x, y in zip(ours, theirs)
    )


def _paired_state(a: ComparedProgram, b: ComparedProgram) -> tuple[list[tuple[int, int]], bool]:
    """By the argument that each array replaces, and else by name. Also whether that covers all that either changes."""
    (first, first_rest), (second, second_rest) = _new_values(a), _new_values(b)
    rest = _by_name(first_rest, second_rest)
    is_whole = rest is not None and _changed(a, first) <= second.keys() and _changed(b, second) <= first.keys()
    return [*((first[leaf], second[leaf]) for leaf in first if leaf in second), *(rest or ())], is_whole


def _new_values(program: ComparedProgram) -> tuple[dict[int, int], list[_Result]]:
    """For leaves of the arguments, the results that replace them; and the state that is not known to replace any."""
    returned, state = _results(program)
    numbers = {leaf: result.number for result in (*returned, *state) for leaf in result.replaces}
    return numbers, [result for result in state if not result.replaces]


def result_types(program: ComparedProgram) -> list[tuple[Any, str]]:
    return [result.type for result in _results(program)[0]]


def _types(shape: Any) -> list[tuple[Any, str]]:
    return [(leaf.dtype, str(leaf.dims)) for leaf in leaves(shape)]


def _results(program: ComparedProgram) -> tuple[list[_Result], list[_Result]]:
    """Those that the function returns, and the new state of its models. The tokens of effects come before both."""
    types = _types(program.module.entry.root.shape)
    if not program.staged or len(program.staged.results.names) > len(types):
        return [_Result(number, each, ()) for number, each in enumerate(types)], []
    added = len(types) - len(program.staged.results.names)
    tokens = sum(dtype is TOKEN for dtype, _ in types[:added])
    references = [ResultName("state", (str(k),)) for k in range(added - tokens)]  # the new content of each jax.Ref
    named = list(enumerate([*program.staged.results.names, *references], tokens))
    returned, state = (
        [_Result(number, types[number], name.path, name.replaces) for number, name in named if name.role == role]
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


def _changed(program: ComparedProgram, new_values: Mapping[int, int]) -> set[int]:
    """`nnx.jit` also returns the arrays that the function leaves as they are."""
    assert program.staged
    entry = program.module.entry
    results = list(map(_unmarked, entry.root.operands if entry.root.opcode == "tuple" else [entry.root]))
    parameters = dict(zip(slots(program.module, program.staged), entry.parameters))
    return {leaf for leaf, k in new_values.items() if k >= len(results) or results[k] is not parameters.get(leaf)}


def _unmarked(op: Instruction) -> Instruction:
    """JAX marks the sharding of a random key that it returns, and XLA copies a parameter that is a result."""
    while op.opcode == "copy" or (op.opcode == "custom-call" and "Sharding" in op["custom_call_target"]):
        op = op.operands[0]
    return op
