"""The frames of each op's stack that belong to it.

JAX ends a stack at the jitted function that holds the op, so a call's stack carries on from there. But what it records
has other frames too: those of whatever started the tracing, and those of an earlier caller, for which it cached a
helper or the lowering of a primitive.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import takewhile
from typing import TypeVar

from explorer.hlo import metadata
from explorer.hlo.ir import Computation, Instruction, Module
from explorer.hlo.metadata import Frame
from explorer.record.python.files import is_in_explorer

Stack = tuple[Frame, ...]  # innermost first
Callers = Mapping[Computation, Sequence[Instruction]]

_Op = TypeVar("_Op")
_ENTRY_NAME = re.compile(r"p?jit\(([^()]*)\)")
_CALLEE_NAME = re.compile(r"\bp?jit\(([^()]*)\)+$")


def traced_stacks(module: Module, callers: Callers) -> dict[Instruction, Stack]:
    """For the ops that have any frames left."""
    stacks = without_first_uses(_as_recorded(module), metadata.primitive_name)
    traced: dict[Instruction, Stack] = {}
    for function, ops in _functions(module, callers).items():
        own = {stacks[op] for op in ops if op in stacks}
        if function is module.entry:
            kept = _of_the_entry(own, ops)
        else:
            kept = _of_a_callee(own, callers.get(function, ()), stacks)
        traced.update((op, stack) for op in ops if (stack := kept.get(stacks.get(op, ()))))
    return traced


def _as_recorded(module: Module) -> dict[Instruction, Stack]:
    read, interned = metadata.Stacks(module), dict[int, Stack]()
    stacks: dict[Instruction, Stack] = {}
    for op in (op for op in module.instructions if op.metadata):
        if frames := read.of(op):
            stacks[op] = interned.get(id(frames)) or interned.setdefault(id(frames), tuple(frames))
    return stacks


def without_first_uses(stacks: dict[_Op, Stack], primitive: Callable[[_Op], str]) -> dict[_Op, Stack]:
    """Where JAX lowers a primitive as several ops, each use has the stack of the first in front of its own.

    The first use gives itself away, since it has its own stack twice or more.
    """
    distinct = {id(stack): stack for stack in stacks.values()}
    repeats = {key: found for key, stack in distinct.items() if (found := _repeated(stack))}
    # By innermost frame and primitive, then by the stack of a first use: the frames that truly lie beyond it.
    first_uses: defaultdict[tuple[Frame, str], dict[Stack, set[Stack]]] = defaultdict(dict)
    for op, stack in stacks.items():
        if id(stack) in repeats:
            own, beyond = repeats[id(stack)]
            first_uses[stack[0], primitive(op)].setdefault(own, set()).add(beyond)
    heads = {frame for frame, _ in first_uses}
    stripped: dict[tuple[int, str], Stack] = {}
    for op, stack in stacks.items():
        if stack[0] in heads:
            if (key := (id(stack), primitive(op))) not in stripped:
                stripped[key] = _stripped(stack, key[1], first_uses)
            stacks[op] = stripped[key]
    return stacks


def _repeated(stack: Stack) -> tuple[Stack, Stack] | None:
    """The frames that it begins with more than once, and those that follow."""
    sizes = (n for n in range(1, len(stack) // 2 + 1) if stack[n] == stack[0] and stack[:n] == stack[n : 2 * n])
    if not (own := stack[: next(sizes, 0)]):
        return None
    while stack[: len(own)] == own:
        stack = stack[len(own) :]
    return own, stack


def _stripped(stack: Stack, primitive: str, first_uses: Mapping[tuple[Frame, str], dict[Stack, set[Stack]]]) -> Stack:
    while True:
        for first, beyond in first_uses.get((stack[0], primitive), {}).items():
            if stack[: len(first)] == first and (rest := stack[len(first) :]) and rest not in beyond:
                stack = rest
                break
        else:
            return stack


def _functions(module: Module, callers: Callers) -> dict[Computation, list[Instruction]]:
    """The ops of the entry and of each computation that is called, with those of their loops, branches and fusions."""
    functions: defaultdict[Computation, list[Instruction]] = defaultdict(list)
    holders: dict[Instruction, Computation] = {}
    for computation in reversed(module.computations):
        outer = [holders[op] for op in callers.get(computation, ()) if op.opcode != "call" and op in holders]
        function = outer[0] if outer else computation
        functions[function] += computation.instructions
        holders.update(dict.fromkeys(computation.instructions, function))
    return functions


def _of_the_entry(stacks: Collection[Stack], ops: Sequence[Instruction]) -> dict[Stack, Stack]:
    ours = {frame for frame in set().union(*stacks) if is_in_explorer(frame.file)}
    if ours:
        return {stack: _before(stack, ours) for stack in stacks}
    named = next(filter(None, (_ENTRY_NAME.match(metadata.op_name(op)) for op in ops)), None)
    if not (named and any(stack[0].function for stack in stacks)):
        return {stack: stack for stack in stacks}
    is_jitted_twice = any(op.opcode == "call" and _callee_name(op) == named[1] for op in ops)
    return inside_function(None if is_jitted_twice else named[1], stacks)


def _callee_name(call: Instruction) -> str | None:
    named = _CALLEE_NAME.search(metadata.op_name(call))
    return named[1] if named else None


def _of_a_callee(
    stacks: Collection[Stack], calls: Sequence[Instruction], of_ops: Mapping[Instruction, Stack]
) -> dict[Stack, Stack]:
    # JAX traces some functions of its own in the name of their first caller.
    of_calls, sizes = {of_ops.get(call, ()) for call in calls}, set(map(len, stacks))
    stacks = set(stacks) - {stack[:size] for stack in of_calls for size in sizes}
    name = _callee_name(calls[0]) if calls else None
    kept = inside_function(name, stacks) if name else {stack: stack for stack in stacks}
    ours = {frame for frame in set().union(*stacks) if is_in_explorer(frame.file)}
    return {stack: _before(inside, ours) for stack, inside in kept.items()}


def inside_function(name: str | None, stacks: Collection[Stack]) -> dict[Stack, Stack]:
    """Each stack as far out as the jitted function of this name. What lies beyond it is the same for all."""
    name = "__call__" if name == "<unnamed function>" else name

    def matches(stack: Stack) -> list[int]:
        return [n for n, frame in enumerate(stack) if frame.function.rpartition(".")[2] == name]

    from_outside = takewhile(lambda frames: len(set(frames)) == 1, zip(*map(reversed, stacks)))
    if shared := tuple(frames[0] for frames in from_outside)[::-1]:
        is_further_in = all(matches(stack[: -len(shared)]) for stack in stacks)
        beyond = len(shared) - (0 if is_further_in else next(iter(matches(shared)), -1) + 1)
        return {stack: stack[: len(stack) - beyond] for stack in stacks}
    # Stacks that JAX cut off at its limit share no end.
    ends = {stack: found[-1] + 1 for stack in stacks if (found := matches(stack))}
    outside = {frame for stack, end in ends.items() for frame in stack[end:]}
    outside -= {frame for stack, end in ends.items() for frame in stack[:end]}
    return {stack: _before(stack, outside) for stack in stacks}


def _before(stack: Stack, stops: Collection[Frame]) -> Stack:
    return stack[: next((n for n, frame in enumerate(stack) if frame in stops), len(stack))]
