"""The frames of each op's stack that belong to it.

JAX ends a stack at the jitted function that holds the op, so a call's stack carries on from there. But what it records
has other frames too: those of whatever started the tracing, and those of an earlier caller, for which it cached a
helper or the lowering of a primitive.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import takewhile

from explorer.hlo import metadata
from explorer.hlo.ir import Computation, Instruction, Module
from explorer.hlo.metadata import Frame
from explorer.trace.python_files import is_ours

Stack = tuple[Frame, ...]  # innermost first
Callers = Mapping[Computation, Sequence[Instruction]]

_ENTRY_NAME = re.compile(r"p?jit\(([^()]*)\)")
_CALLEE_NAME = re.compile(r"\bp?jit\(([^()]*)\)+$")


def traced_stacks(module: Module, callers: Callers) -> dict[Instruction, Stack]:
    """For the ops that have any frames left."""
    stacks = _without_first_uses(module)
    traced: dict[Instruction, Stack] = {}
    for function, ops in _functions(module, callers).items():
        own = {stacks[op] for op in ops if op in stacks}
        if function is module.entry:
            kept = _of_the_entry(own, ops)
        else:
            kept = _of_a_callee(own, callers.get(function, ()), stacks)
        traced.update((op, stack) for op in ops if (stack := kept.get(stacks.get(op, ()))))
    return traced


def _without_first_uses(module: Module) -> dict[Instruction, Stack]:
    """Where JAX lowers a primitive as several ops, each use has the stack of the first in front of its own.

    The first use gives itself away, since it has its own stack twice.
    """
    read, interned = metadata.Stacks(module), dict[int, Stack]()
    stacks: dict[Instruction, Stack] = {}
    for op in (op for computation in module.computations for op in computation.instructions if op.metadata):
        if frames := read.of(op):
            stacks[op] = interned.get(id(frames)) or interned.setdefault(id(frames), tuple(frames))
    doubled = {id(stack): half for stack in interned.values() if (half := _doubled(stack))}
    # By innermost frame and primitive, then by the stack of a first use: the frames that truly lie beyond it.
    first_uses: defaultdict[tuple[Frame, str], dict[Stack, set[Stack]]] = defaultdict(dict)
    for op, stack in stacks.items():
        if half := doubled.get(id(stack)):
            first_uses[stack[0], _primitive(op)].setdefault(half, set()).add(stack[2 * len(half) :])
    heads = {frame for frame, _ in first_uses}
    for op, stack in stacks.items():
        if stack[0] in heads:
            for half, beyond in first_uses.get((stack[0], _primitive(op)), {}).items():
                if stack[: len(half)] == half and (rest := stack[len(half) :]) and rest not in beyond:
                    stacks[op] = rest
    return stacks


def _doubled(stack: Stack) -> Stack:
    """The frames that it begins with twice over."""
    sizes = (n for n in range(1, len(stack) // 2 + 1) if stack[n] == stack[0] and stack[:n] == stack[n : 2 * n])
    return stack[: next(sizes, 0)]


def _primitive(op: Instruction) -> str:
    return metadata.op_name(op).rpartition("/")[2]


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


def _of_the_entry(stacks: Collection[Stack], ops: Iterable[Instruction]) -> dict[Stack, Stack]:
    ours = {frame for frame in set().union(*stacks) if is_ours(frame.file)}
    if ours:
        return {stack: _before(stack, ours) for stack in stacks}
    named = next(filter(None, (_ENTRY_NAME.match(metadata.op_name(op)) for op in ops)), None)
    has_functions = any(stack[0].function for stack in stacks)
    return _inside(named[1], stacks) if named and has_functions else {stack: stack for stack in stacks}


def _of_a_callee(
    stacks: Collection[Stack], calls: Sequence[Instruction], of_ops: Mapping[Instruction, Stack]
) -> dict[Stack, Stack]:
    if len(stacks) == 1:  # as when JAX traces a function of its own in the name of its first caller
        (only,) = stacks
        if any(of_ops.get(call, ())[: len(only)] == only for call in calls):
            return {}
    named = _CALLEE_NAME.search(metadata.op_name(calls[0])) if calls else None
    kept = _inside(named[1], stacks) if named else {stack: stack for stack in stacks}
    ours = {frame for frame in set().union(*stacks) if is_ours(frame.file)}
    return {stack: _before(inside, ours) for stack, inside in kept.items()}


def _inside(name: str, stacks: Collection[Stack]) -> dict[Stack, Stack]:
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
