"""Which part of each array a kernel needs. A slice needs only its own elements, and an update in place only writes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from explorer.base.symbolic import Dim, minimum
from explorer.hlo.costs.arithmetic import is_elementwise
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import ArrayShape

_SLICES = ("slice", "dynamic-slice", "gather")
_RENAMING = ("bitcast", "reshape")
_REARRANGING = (*_RENAMING, "transpose", "reverse", "copy", "broadcast", "pad", "concatenate", "dynamic-update-slice")
_MOST_PARTS = 16  # of one array that are told apart, so that the work stays linear

_Parts: TypeAlias = Mapping[Hashable, Dim] | None
"""The elements that each slice takes, which count once by however many ways they are reached. None for all."""


class Needs(NamedTuple):
    elements: dict[Instruction, Dim | None]  # of each instruction that is needed. None for all of them
    outputs: list[Instruction]
    in_place: list[Instruction]  # the updates that write into an input, and leave the rest of it alone


def find_needs(
    instructions: Sequence[Instruction],
    root: Instruction,
    inputs: Collection[Instruction],
    of_fusion: Callable[[Instruction], Sequence[Dim | None]],
) -> Needs:
    """`of_fusion` gives what a fusion inside this one needs of each of its operands."""
    outputs, in_place = [], list[Instruction]()
    for output in dict.fromkeys(root.operands if root.opcode == "tuple" else [root]):
        updates = _updates_in_place(output, inputs)
        in_place += updates
        outputs += [] if updates else [output]
    needed: dict[Instruction, _Parts] = {root: None}
    writing = set(in_place)
    for op in reversed(instructions):
        if op in needed:
            wanted = _of_update(op) if op in writing else _of_operands(op, needed[op], of_fusion)
            for operand, parts in zip(op.operands, wanted):
                needed[operand] = _joined(operand, needed.get(operand, {}), parts)
    elements = {op: None if parts is None else _count(op, parts) for op, parts in needed.items()}
    return Needs(elements, outputs, list(dict.fromkeys(in_place)))


def updated(op: Instruction) -> list[tuple[Instruction, Instruction]]:
    """Each array that an update or a scatter changes, with what it is changed by."""
    if op.opcode == "dynamic-update-slice":
        return [(op.operands[0], op.operands[1])]
    count = len(op.operands) // 2 if op.opcode == "scatter" else 0
    return list(zip(op.operands[:count], op.operands[count + 1 :]))


def _updates_in_place(output: Instruction, inputs: Collection[Instruction]) -> list[Instruction]:
    """The chain of updates that leads from an input to this output, if there is one."""
    op, chain = output, []
    while op not in inputs:
        if updated(op):
            chain.append(op)
        elif op.opcode not in (*_RENAMING, "get-tuple-element"):
            return []
        op = op.operands[0]
    return chain


def _of_update(op: Instruction) -> Iterator[_Parts]:
    for _, update in updated(op):
        yield {op: update.array.size} if op.opcode == "scatter" else {}
    yield from (None for _ in op.operands)


def _of_operands(
    op: Instruction, parts: _Parts, of_fusion: Callable[[Instruction], Sequence[Dim | None]]
) -> Sequence[_Parts]:
    whole = [None] * len(op.operands)
    if op.opcode in _SLICES:
        return [{op: op.array.size} if parts is None else parts, *whole]
    if parts is not None and _keeps_elements_apart(op):
        return [parts] * len(op.operands)
    if op.opcode == "fusion":
        return [None if count is None else {(op, k): count} for k, count in enumerate(of_fusion(op))]
    if parts is not None and op.opcode == "reduce" and isinstance(op.shape, ArrayShape):
        each = op.operands[0].array.size // op.array.size if isinstance(op.array.size, int) and op.array.size else 0
        return [{reader: count * each for reader, count in parts.items()} if each else None, *whole]
    return whole


def _keeps_elements_apart(op: Instruction) -> bool:
    """Whether one element of its result needs at most one of each operand."""
    if op.opcode == "fusion":
        return all(not member.operands or _keeps_elements_apart(member) for member in op.called[0].instructions)
    if op.opcode in ("bitcast", "bitcast-convert"):
        return op.array.size == op.operands[0].array.size
    return is_elementwise(op) or op.opcode in _REARRANGING


def _joined(op: Instruction, first: _Parts, second: _Parts) -> _Parts:
    if first is None or second is None or not isinstance(op.shape, ArrayShape):
        return None
    parts = {**first, **second}
    return {op: _count(op, parts)} if len(parts) > _MOST_PARTS else parts


def _count(op: Instruction, parts: Mapping[Hashable, Dim]) -> Dim:
    return minimum(sum(parts.values()), op.array.size)
