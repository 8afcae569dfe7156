"""Stacks for the ops to which JAX gives no fitting one, from the ops around them.

Some have none of the user's frames. The ops that stack up a scan's residuals and results have the line of the scan
itself, but belong to the line that made each slice.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator

from explorer.hlo import metadata
from explorer.hlo.ir import Computation, Instruction
from explorer.record.python.traced_stacks import Stack

_GIVEN = ("parameter", "constant")
_REARRANGES = ("reshape", "bitcast", "broadcast", "transpose", "copy", "concatenate")
_FURTHEST = 200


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


def credit_stacked_values(computation: Computation, stacks: dict[Instruction, Stack]) -> list[Instruction]:
    """Changes `stacks` for the loops of one computation, and gives the ops that do their stacking. Loops inside them
    must have had their turn.
    """
    updates = []
    credited: dict[tuple[Instruction, object], Stack] = {}
    for op in computation.instructions:
        if op.opcode == "while":
            for index, update, value in _updates(op):
                is_the_scans_own = stacks.get(update, ())[:1] == stacks.get(op, ())[:1]
                if is_the_scans_own and (stack := _stack_of_maker(value, op, stacks)):
                    stacks[update] = credited[op, index] = stack
                    updates.append(update)
        elif op.operands and (picked := (op.operands[0], op.attributes.get("index"))) in credited:
            stacks[op] = credited[picked]
    return updates


def _updates(loop: Instruction) -> Iterator[tuple[int, Instruction, Instruction]]:
    """The parts of the state that get a slice each step: the index, the op that writes it, and the slice."""
    body = loop.attributes.get("body")
    if not isinstance(body, Computation) or body.root.opcode != "tuple":
        return
    for index, op in enumerate(body.root.operands):
        write = op.called[0].root if op.opcode == "call" and op.called else op
        if write.opcode == "dynamic-update-slice" and len(op.operands) > 1:
            array = op.operands[0]
            if array.opcode == "get-tuple-element" and array.attributes.get("index") == index:
                yield index, op, op.operands[1]


def _stack_of_maker(op: Instruction, loop: Instruction, stacks: dict[Instruction, Stack]) -> Stack:
    """Follows a value of the loop's body back through calls, tuples and the scan's own reshapes."""
    calls: list[Instruction] = []
    for _ in range(_FURTHEST):
        read = op.operands[0] if op.operands else op
        if op.opcode == "get-tuple-element" and read.opcode == "call" and read.called:
            calls.append(read)
            made = _element(read.called[0].root, op)
        elif op.opcode == "get-tuple-element" and read in loop["body"].parameters:
            made = _element(loop["body"].root, op)  # by the step before
        elif op.opcode == "call" and op.called:
            calls.append(op)
            made = op.called[0].root
        elif op.opcode == "parameter" and calls:
            made = _at(calls.pop().operands, op.attributes.get("number"))
        elif op.opcode in _REARRANGES and op.operands and stacks.get(op, ())[:1] == stacks.get(loop, ())[:1]:
            made = read
        else:
            return tuple(frame for each in (op, *reversed(calls)) for frame in stacks.get(each, ()))
        if made is None:
            break
        op = made
    return ()


def _element(root: Instruction, pick: Instruction) -> Instruction | None:
    return _at(root.operands, pick.attributes.get("index")) if root.opcode == "tuple" else None


def _at(operands: tuple[Instruction, ...], index: object) -> Instruction | None:
    return operands[index] if isinstance(index, int) and 0 <= index < len(operands) else None
