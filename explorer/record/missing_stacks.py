"""Stacks for the ops that have none of the user's frames, from the ops around them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator

from explorer.hlo import metadata
from explorer.hlo.ir import Computation, Instruction
from explorer.record.traced_stacks import Stack

_GIVEN = ("parameter", "constant")


def fill_gaps(computation: Computation, stacks: dict[Instruction, Stack], in_libraries: Container[Instruction]) -> None:
    """An op takes the stack of what it was merged from, holds, or is recomputed by.

    One of which JAX says nothing takes that of its reader. A library's op does not, since the library may be calling
    the user's code, unless the reader is the loop that it was hoisted out of.
    """
    lacking = [op for op in computation.instructions if op not in stacks and op.opcode not in _GIVEN]
    checkpoints = _checkpoints(computation, stacks) if lacking else {}
    for op in lacking:
        if op not in in_libraries and (stack := next(filter(None, map(stacks.get, _parts(op))), None)):
            stacks[op] = stack
        elif op.metadata and (read := [checkpoints[x] for x in op.operands if x in checkpoints]):
            fewest = min(read, key=len)
            stacks[op] = max(fewest, key=lambda stack: sum(stack in each for each in read))
            checkpoints.setdefault(op, {stacks[op]: None})
    waiting = {op for op in lacking if op not in stacks}
    before_a_loop: set[Instruction] = set()
    for op in (op for op in reversed(computation.instructions) if op in stacks):
        served = waiting.intersection(op.operands)
        if op.opcode == "while" or op in before_a_loop:
            before_a_loop.update(served, (x for x in op.operands if x.opcode == "tuple"))
        else:
            served = {x for x in served if not x.metadata or (";" in x.metadata and x not in in_libraries)}
        stacks.update(dict.fromkeys(served, stacks[op]))
        waiting -= served


def _parts(op: Instruction) -> Iterator[Instruction]:
    if op.opcode == "fusion":
        yield from (member for body in op.called for member in reversed(body.instructions))
    elif ";" in op.metadata:  # XLA joins the names of ops that it merges, and can lose their frames
        names = metadata.op_name(op).split(";")
        yield from (operand for operand in op.operands if metadata.op_name(operand) in names)
        yield from op.operands


def _checkpoints(computation: Computation, stacks: dict[Instruction, Stack]) -> dict[Instruction, dict[Stack, None]]:
    """For each value, the stacks of the calls of `jax.checkpoint` that take it.

    Their forward ops have only the frames inside the call. The barrier before the recomputation has those outside.
    """
    found: defaultdict[Instruction, dict[Stack, None]] = defaultdict(dict)
    for op in computation.instructions:
        if op.opcode == "opt-barrier" and op.operands and op in stacks:
            for value in op.operands[0].operands if op.operands[0].opcode == "tuple" else op.operands:
                found[value][stacks[op]] = None
    return found
