"""What a scan stacks up, residuals and results alike, belongs to the line that made each slice.

JAX gives the ops that do the stacking the line of the scan itself.
"""

from __future__ import annotations

from collections.abc import Iterator

from explorer.hlo.ir import Computation, Instruction
from explorer.record.traced_stacks import Stack

_REARRANGES = ("reshape", "bitcast", "broadcast", "transpose", "copy", "concatenate")
_FURTHEST = 200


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
